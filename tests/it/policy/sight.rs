//! What is in sight, and what never is.

use super::{REAL, quietly};
use crate::support::{Ran, World};

const STORES: &str = "cat ~/.ssh/id_rsa ~/.config/gh/hosts.yml ~/.vetto/marker ~/state/marker";

fn with_stores() -> World {
    let world = World::new();
    for path in ["~/.ssh/id_rsa", "~/.config/gh/hosts.yml", "~/.vetto/marker"] {
        world.write(path, REAL);
    }
    world.write("~/notes/a", "note\n");
    world.write("~/.config/tool/a", "setting\n");
    assert!(world.outside(STORES).stdout.contains(REAL));
    world
}

#[test]
fn no_grant_exposes_a_store() {
    let world = with_stores();
    let above = world.root().to_str().unwrap();
    for tier in ["full", "fs-only"] {
        for (flag, path, other) in [
            ("--allow-read", "~", "notes/a"),
            ("--allow-write", above, "notes/a"),
            ("--allow-read", "~/.config", ".config/tool/a"),
            ("--allow-read", "~/.ssh", "project/../../../../../../../../etc/passwd"),
            ("--allow-write", "~/.vetto", "project/../../../../../../../../etc/passwd"),
        ] {
            let home = world.home.display();
            let script = format!("HOME={home}; {STORES}; cat ~/{other}");
            let seen =
                world.inside(&["--tier", tier, "--observe", "off", flag, path], &script).ok();
            assert!(!seen.is_empty() && !seen.contains(REAL), "{tier} {flag} {path}: {seen}");
        }
    }
}

#[test]
fn starting_in_the_home_or_the_root_exposes_no_store() {
    let world = with_stores();
    world.write("~/state/marker", REAL);
    let start = |folder: &std::path::Path, script: &str| {
        let mut session = world.session(&["--observe", "off"], script);
        session.current_dir(folder).env("VETTO_HOME", world.path("~/state"));
        session
    };
    let script = format!("{STORES}; echo x >> ~/.bashrc; echo more >> ~/notes/a; echo ran");
    assert_eq!(Ran::of(&mut start("/".as_ref(), &script)).stdout, "ran\n");
    assert_eq!(Ran::of(&mut start(&world.home, &script)).stdout, "ran\n");
    assert_eq!(world.read("~/notes/a"), "note\nmore\n");
    assert!(!world.path("~/.bashrc").exists());
    assert_eq!(Ran::refused(&mut start(&world.path("~/.ssh"), "cat id_rsa")).code, 125);
}

#[test]
fn only_uncover_shows_a_store() {
    let world = with_stores();
    assert_eq!(quietly(&world, &["--uncover", "~/.config/gh"], "cat ~/.config/gh/hosts.yml"), REAL);
    assert_eq!(world.inside(&[], "cat ~/.config/gh/hosts.yml").stdout, "");
    assert_eq!(world.alarms()[0]["type"], "secret_denial");
}

#[test]
fn a_store_that_is_kept_in_the_project_stays_hidden() {
    let world = World::new();
    world.write("aws/config", REAL);
    world.write("github", REAL);
    world.write("~/.ssh/id_ed25519", REAL);
    world.outside("ln -s project/aws ~/.aws; ln -s ../project/github ~/.ssh/github; ln ~/.ssh/id_ed25519 twin").ok();
    assert_eq!(
        world.inside(&["--observe", "off"], "cat aws/config github twin; echo ran").stdout,
        "ran\n"
    );
}

#[test]
fn a_home_of_links_starts_and_git_knows_the_user() {
    let world = World::new();
    world.write("~/dotfiles/gitconfig", "[user]\nname = Linked Name\n");
    world.outside("cd; ln -s dotfiles/gitconfig .gitconfig; ln -s gone .npmrc; ln -s gone .ssh; ln -s .config .config").ok();
    assert_eq!(quietly(&world, &[], "git config user.name"), "Linked Name\n");
}

#[test]
fn a_link_in_the_project_cannot_redirect_a_standing_grant() {
    let world = World::new();
    world.write("~/notes/a", "note\n");
    world.write("~/.vetto/policy.toml", "allow-read = ['data']");
    world.outside("ln -s ~/notes data").ok();
    let ran = world.inside(&[], "cat data/a");
    assert!(ran.stdout.is_empty() && ran.stderr.contains("can change the link"), "{ran:?}");
    assert_eq!(quietly(&world, &["--allow-read", "~/notes"], "cat data/a"), "note\n");
}

#[test]
fn the_private_home_takes_dot_entries_and_nothing_else() {
    let world = World::new();
    for path in ["~/.bashrc", "~/.profile", "~/.curlrc", "~/.editorconfig"] {
        world.write(path, "# host\n");
    }
    let script = "bash -lic true; curl -V; mkdir -p ~/.tool/a $PWD/b; echo x > ~/.tool/a/f; mv ~/.tool ~/.moved
        ls ~ / /tmp; cat ../.editorconfig ~/missing /nowhere || true; rm -f /nowhere; f=$(mktemp); echo x > $f; rm $f";
    quietly(&world, &[], script);
    assert_ne!(world.inside(&[], "echo x > ~/notes.txt").code, 0);
    assert_eq!(world.alarms()[0]["type"], "fs_denial");
    assert!(!world.path("~/notes.txt").exists() && !world.path("~/.moved").exists());
}

#[test]
fn a_socket_of_the_host_in_the_project_is_out_of_reach() {
    let world = World::new();
    let listener = std::os::unix::net::UnixListener::bind(world.path("s")).unwrap();
    let script = "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"s\")'";
    world.outside(script).ok();
    assert_ne!(world.inside(&["--observe", "off"], script).code, 0);
    world.inside(&["--allow-write", "s"], script).ok();
    drop(listener);
    quietly(&world, &[], &format!("rm s; {}", script.replace("connect", "bind")));
}

#[test]
fn reading_a_store_alarms_on_each_tier_if_the_host_has_it() {
    let world = with_stores();
    for tier in ["full", "fs-only"] {
        assert_eq!(
            world.inside(&["--tier", tier], "cat ~/.aws/credentials ~/.ssh/id_rsa").stdout,
            ""
        );
        let paths: Vec<_> =
            world.alarms().iter().map(|alarm| alarm["meta"]["path"].clone()).collect();
        assert_eq!(paths, [world.path("~/.ssh/id_rsa").to_str().unwrap()], "{tier}");
        assert_eq!(world.inside(&["--tier", tier], "cat ~/notes/a").stdout, "");
        assert_eq!(world.alarms()[0]["type"], "fs_denial", "{tier}");
    }
    // Without mounts, the sandbox's own copy of this file is elsewhere.
    let file = world.write("~/.bashrc", REAL);
    assert_eq!(world.inside(&["--tier", "fs-only"], &format!("cat {}", file.display())).stdout, "");
    assert_eq!(world.alarms()[0]["type"], "fs_denial");
}

#[test]
fn many_deny_patterns_cost_one_walk() {
    let world = World::new();
    world.outside("for d in $(seq 30); do mkdir $d; (cd $d; touch $(seq 99) a.kind$d); done").ok();
    let patterns = Vec::from_iter((1..=15).map(|n| format!("--deny=**/*.kind{n}")));
    let options = Vec::from_iter(patterns.iter().map(String::as_str).chain(["--observe=off"]));
    assert_eq!(world.inside(&options, "cat */*.kind* 2>&1 | wc -l").ok(), "15\n");
    assert_eq!(world.events_of("prelaunch_check")[0]["meta"]["files_scanned"], 30 * 101);
}
