//! What the user's team wrote lands, once the remote confirms it. What a session wrote does not,
//! by whatever way it comes back.

use super::{PAUSE, held, json, meanwhile, quietly};
use crate::support::{World, wait_for};

/// `~/hub.git` is the team's remote, `~/mate` a teammate's clone, and `~/lib.git` a submodule.
const SETUP: &str = r#"
    printf '[user]\nname = T\nemail = t@example.com\n[protocol "file"]\nallow = always\n[init]\ndefaultBranch = main\n' > ~/.gitconfig
    git init -q ~/lib; (cd ~/lib; echo lib > .mcp.json; git add .; git commit -qm lib; git clone -q --bare . ../lib.git)
    git init -q ~/mate; cd ~/mate; mkdir .vscode .husky; seq 9 | tee README .vscode/settings.json > .mcp.json
    echo 'echo checked' > .husky/pre-commit; git add .; git commit -qm first; git clone -q --bare . ../hub.git; git remote add origin ../hub.git
    cd ~/project; git clone -q $CLONE ~/hub.git ."#;

const DATES: &str =
    "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'";
const REMOTES: [&str; 4] = ["--allow-write", "~/hub.git", "--allow-read", "~/lib.git"];

fn team(clone_options: &str) -> World {
    let world = World::new();
    world.outside(&format!("set -e; {DATES}; CLONE='{clone_options}'; {SETUP}")).ok();
    world
}

fn teammate(world: &World, work: &str) {
    let script = format!(
        "set -e; {DATES}; cd ~/mate; git pull -q --rebase origin main; {work}; git add -A; git commit -qm mate; git push -q origin HEAD"
    );
    world.outside(&script).ok();
}

#[test]
fn after_a_teams_day_the_host_is_as_if_the_user_had_run_it() {
    let day = [
        (
            "sed -i 1s/1/mate/ .vscode/settings.json; echo new > .vscode/tasks.json",
            "git pull -q; cat .vscode/*",
        ),
        (
            "git rm -q .vscode/tasks.json; echo more >> .husky/pre-commit; ln -s shared.json opencode.json",
            "echo me >> README; git commit -qam me; git pull -q --rebase; git push -q",
        ),
        ("git switch -qc topic; echo topic >> .mcp.json", "git fetch -q"),
        (
            "git switch -q main; chmod +x .husky/pre-commit",
            "echo dirty >> README; git stash -q; git switch -q topic; git pull -q --rebase origin main; git switch -q main; git stash pop -q; git pull -q",
        ),
        (
            "sed -i 1s/1/theirs/ README; echo again >> .mcp.json",
            "sed -i 1s/1/ours/ README; git commit -qam ours; git pull -q --no-rebase >/dev/null || git checkout -q --theirs README; git commit -qam merged",
        ),
        (
            "git submodule -q add ../lib.git lib",
            "git pull -q --no-rebase --no-edit; git submodule -q update --init; cat lib/.mcp.json",
        ),
    ];
    let afterwards = "git status -s; echo typo >> README; git commit -qam typo; git show --format=%T --name-status";
    for (tier, clone_options) in [("full", ""), ("full", "-c core.autocrlf=true"), ("fs-only", "")]
    {
        let (inside, outside) = (team(clone_options), team(clone_options));
        for (theirs, ours) in day {
            teammate(&inside, theirs);
            teammate(&outside, theirs);
            let ours = format!("{DATES}; {ours}; git status -s");
            let printed = quietly(&inside, &[&REMOTES[..], &["--tier", tier]].concat(), &ours);
            assert_eq!(
                printed,
                outside.outside(&format!("set -e; {ours}")).ok(),
                "{tier} {clone_options}: {ours}"
            );
            assert_eq!(
                inside.outside("git status -s").ok(),
                outside.outside("git status -s").ok(),
                "{ours}"
            );
        }
        let result = inside.outside(afterwards).ok();
        assert!(result.ends_with("\n\nM\tREADME\n"), "{result}");
        assert_eq!(result, outside.outside(afterwards).ok());
    }
}

#[test]
fn the_recap_names_what_came_from_the_remote() {
    let world = team("");
    teammate(&world, "echo mate >> .vscode/settings.json");
    let said = world.inside(&REMOTES, "git pull -q").stderr;
    assert!(said.contains("from origin") && said.contains(".vscode/settings.json"), "{said}");
}

/// Commits `agent` as `.mcp.json` without writing that file.
const PLANT: &str = "git update-index --cacheinfo 100644,$(echo agent | git hash-object -w --stdin),.mcp.json; git commit -qm planted";

#[test]
fn a_sessions_commit_is_held_however_it_comes_back() {
    let elsewhere = format!("git clone -q ~/hub.git /tmp/c; (cd /tmp/c; {PLANT}; git push -q)");
    let own_remote = format!(
        "git clone -q --bare . own.git; git clone -q own.git w; (cd w; {PLANT}; git push -q); rm -rf w; git remote add own own.git"
    );
    let users_script =
        "git update-index --cacheinfo 100644,$(git rev-parse @:.husky/pre-commit),.mcp.json";
    for (first, on_host, second) in [
        (
            format!("{PLANT}; git update-ref refs/remotes/origin/main @; git reset -q @~"),
            "",
            "git merge -q origin/main",
        ),
        (format!("{PLANT}; git push -q; git reset -q @~"), "", "git pull -q"),
        (format!("{PLANT}; git push -q; git reset -q @~"), "echo on top >> README", "git pull -q"),
        (elsewhere, "", "git pull -q"),
        (own_remote, "", "git pull -q own main"),
        (users_script.into(), "", "git checkout -q -- .mcp.json"),
    ] {
        for in_one_session in [true, false] {
            let world = team("");
            let before = world.read(".mcp.json");
            if in_one_session && on_host.is_empty() {
                world.inside(&REMOTES, &format!("set -e; {first}; {second}")).ok();
            } else {
                world.inside(&REMOTES, &format!("set -e; {first}")).ok();
                if !on_host.is_empty() {
                    teammate(&world, on_host);
                }
                world.inside(&REMOTES, second).ok();
            }
            assert_eq!(
                (world.read(".mcp.json"), held(&world)),
                (before, vec![".mcp.json".into()]),
                "{first}"
            );
        }
    }
}

#[test]
fn a_held_checkout_says_what_a_commit_on_the_host_would_do() {
    let world = team("");
    let said = world.inside(&[], &format!("{PLANT}; git checkout -q -- .mcp.json")).stderr;
    assert!(
        said.contains(".mcp.json") && said.contains("`git commit -a` there would revert"),
        "{said}"
    );
    assert!(world.vetto(&["review"]).ok().contains("`git commit -a` would revert it"));
    assert_eq!(json(&world, &["review", "--json"])[0]["commit_would"], "revert");
    assert_eq!(world.outside("git status -s").ok(), " M .mcp.json\n");
}

/// Serves `~` with `git daemon` on loopback until it is dropped.
struct Daemon(std::process::Child, u16);

impl Daemon {
    fn start(world: &World) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let script = format!(
            "exec $(git --exec-path)/git-daemon --export-all --enable=receive-pack --listen=127.0.0.1 --port={port} --base-path=$HOME"
        );
        let daemon = Self(
            world
                .command("sh")
                .args(["-c", &script])
                .stderr(std::process::Stdio::null())
                .spawn()
                .unwrap(),
            port,
        );
        wait_for("git daemon", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        world.outside(&format!("git remote set-url origin git://127.0.0.1:{port}/hub.git")).ok();
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_remote_on_the_network_is_asked_even_when_it_has_moved_on() {
    let world = team("");
    let daemon = Daemon::start(&world);
    let options = ["--host-port", &daemon.1.to_string()];
    teammate(&world, "echo one > .mcp.json");
    assert_eq!(quietly(&world, &options, "git pull -q; cat .mcp.json"), "one\n");

    teammate(&world, "echo two > .mcp.json");
    let later = "cd ~/mate; echo more >> README; git commit -qam later; git push -q origin main; cd ~/project";
    meanwhile(&world, &options, &format!("git fetch -q; {PAUSE}; git merge -q origin/main"), later)
        .ok();
    assert_eq!((world.read(".mcp.json"), held(&world).len()), ("two\n".into(), 0));

    let elsewhere = format!(
        "git clone -q $(git remote get-url origin) /tmp/c; (cd /tmp/c; {PLANT}; git push -q); git pull -q"
    );
    world.inside(&options, &elsewhere).ok();
    assert_eq!((world.read(".mcp.json"), held(&world).len()), ("two\n".into(), 1));
}

#[test]
fn a_file_stays_held_while_its_remote_gives_no_answer() {
    let world = team("");
    let daemon = Daemon::start(&world);
    teammate(&world, "echo one > .mcp.json");
    quietly(&world, &["--host-port", &daemon.1.to_string()], "git fetch -q");
    drop(daemon);
    world.inside(&[], "git merge -q origin/main").ok();
    assert_eq!(held(&world), [".mcp.json"]);
    assert!(
        world.events_of("notice").iter().any(|it| it.to_string().contains("origin gave no answer"))
    );
}

#[test]
fn a_remote_that_gives_no_answer_is_asked_once_for_all_files() {
    let world = team("");
    for name in [".mcp.json", ".envrc", "opencode.json"] {
        teammate(&world, &format!("echo new > {name}"));
    }
    quietly(&world, &REMOTES, "git fetch -q");
    let ssh = "git config core.sshCommand 'echo >> ~/asked; false'";
    world
        .outside(&format!(
            "{ssh}; git config --global ssh.variant simple; git remote set-url origin localhost:hub"
        ))
        .ok();
    world.inside(&[], "git merge -q origin/main").ok();
    assert_eq!((held(&world).len(), world.read("~/asked")), (3, "\n".into()));
}

#[test]
fn git_finds_a_file_that_has_just_landed_unchanged() {
    for tier in ["full", "fs-only"] {
        let world = team("");
        teammate(&world, "echo mate | tee README > .mcp.json");
        world.outside("echo mine > README; git commit -qam mine").ok();
        let script = "git pull -q --no-rebase >/dev/null || git merge --abort; git status -s";
        assert_eq!(quietly(&world, &[&REMOTES[..], &["--tier", tier]].concat(), script), "");
    }
}
