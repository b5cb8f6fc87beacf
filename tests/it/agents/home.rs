//! The private home: what lasts, what comes in, and what never gets out.

use serde_json::Value;

use super::{link, paused, resume};
use crate::support::{Ran, World, token};

const TIERS: [&[&str]; 2] = [&[], &["--tier", "fs-only"]];
const NONE: [Value; 0] = [];

#[test]
fn dot_entries_last_for_the_project_and_never_reach_the_host() {
    for tier in TIERS {
        let world = World::new();
        let save = "cd; mkdir .tool.lock && echo one > .tool.tmp && mv .tool.tmp .tool && rmdir .tool.lock";
        world.inside(tier, &format!("{save} && mkdir -p .cache/x .new && echo two > .cache/x/y && echo three > .new/z")).ok();
        assert_eq!(world.alarms(), NONE);
        assert_eq!(
            world.inside(tier, "cd; cat .tool .cache/x/y .new/z; rm .tool").ok(),
            "one\ntwo\nthree\n"
        );
        world.inside(tier, "test ! -e ~/.tool").ok();
        assert_eq!(world.outside("ls -A ~").ok(), ".vetto\nproject\n");

        world.write("~/other/file", "");
        let mut other = world.session(tier, "test ! -e ~/.new/z");
        Ran::of(other.current_dir(world.path("~/other"))).ok();
    }
}

#[test]
fn two_sessions_at_once_both_keep_their_state() {
    let world = World::new();
    world.inside(&[], r#"echo '{"base":1}' > ~/.state.json"#).ok();
    let write = |name| {
        format!(
            r#"mkdir -p ~/.new; echo {name} > ~/.new/{name}; echo '{{"base":1,"{name}":1}}' > ~/.state.json"#
        )
    };
    let first = paused(&world, &[], &write("a"), "true");
    world.inside(&[], &write("b")).ok();
    resume(&world, first);
    let state = world.inside(&[], "cat ~/.new/a ~/.new/b ~/.state.json").ok();
    assert_eq!(state.replace(['\n', ' '], ""), r#"ab{"base":1,"a":1,"b":1}"#);
}

#[test]
fn a_write_elsewhere_in_the_home_that_got_through_is_kept_and_reported() {
    let world = World::new();
    let ran = world.inside(&["--observe", "off"], "echo mine > ~/report.txt");
    assert!(ran.stderr.contains("~/report.txt was written inside"), "{ran:?}");
    assert_eq!(world.outside("cat ~/.vetto/projects/*/home-1/kept/*/report.txt").ok(), "mine\n");
    assert!(!world.path("~/report.txt").exists());
    world.inside(&[], "test ! -e ~/report.txt").ok();
}

#[test]
fn links_and_locked_folders_left_in_the_home_do_no_harm() {
    let world = World::new();
    let victim = world.write("~/victim/file", "host\n").parent().unwrap().display().to_string();
    let plant = format!(
        "cd; mkdir -p .config .shut/in; echo x > .shut/in/f; chmod 0 .shut/in .shut; ln -s {victim} .config/git; ln -s {victim}/file .gitconfig; mkfifo .fifo"
    );
    world.inside(&["--observe", "off"], &plant).ok();
    world.write("~/.config/git/ignore", "*.log\n");
    world.write("~/.gitconfig", "[user]\nname = Test\n");
    assert_eq!(
        world.inside(&[], "git config user.name; cat ~/.config/git/ignore").ok(),
        "Test\n*.log\n"
    );
    assert_eq!(
        world.outside("ls ~/victim; cat ~/victim/file; chmod -R u+rwx ~/.vetto").ok(),
        "file\nhost\n"
    );
}

#[test]
fn a_home_made_of_links_starts_and_git_knows_the_user() {
    for tier in TIERS {
        let world = World::new();
        let secret = token();
        let config = format!(
            "[include]\npath = ~/dotfiles/who\n[core]\nexcludesFile = ~/dotfiles/ignore\n[url \"https://me:{secret}@example.com/\"]\ninsteadOf = ex:\n[http]\nextraHeader = Authorization: Bearer {secret}\n"
        );
        world.write("~/dotfiles/gitconfig", config);
        world.write(
            "~/dotfiles/who",
            format!(
                "[user]\r\nname = Test\r\nemail = t@example.com\r\n[github]\r\ntoken = {secret}\r\n"
            ),
        );
        world.write("~/dotfiles/ignore", "*.log\n");
        world.write("~/dotfiles/config/git/attributes", "*.x text\n");
        super::script(&world, "~/disk/cargo/bin/tool", "#!/bin/sh\necho tool\n");
        link(&world, "~/.gitconfig", "dotfiles/gitconfig");
        link(&world, "~/.config", "dotfiles/config");
        link(&world, "~/.cargo", "disk/cargo");
        link(&world, "~/.npmrc", "dotfiles/gone");
        link(&world, "~/.cache", "gone");
        world.write("a.log", "");
        let work = "git init -q && git add . && git commit -q --allow-empty -m x && git log --format=%an && git ls-files && ~/.cargo/bin/tool && touch ~/.cargo/lock";
        for _ in 0..2 {
            assert!(world.inside(tier, work).ok().ends_with("Test\ntool\n"));
            assert_eq!(world.alarms(), NONE);
        }
        assert!(world.outside("git config --list").ok().contains(&secret));
        assert!(!world.inside(tier, "git config --list").ok().contains(&secret));
    }
}

#[test]
fn tools_keep_their_settings_and_lose_their_tokens() {
    let (world, secret) = (World::new(), token());
    let files = [
        ("~/.npmrc", format!("registry=https://mirror.example/\n//mirror.example/:_authToken={secret}\n")),
        ("~/.config/pip/pip.conf", format!("[global]\nindex-url = https://me:{secret}@mirror.example/\n")),
        ("~/.cargo/config.toml", format!("[registries.x]\nindex = \"sparse+https://mirror.example/\"\ntoken = \"{secret}\"\n")),
        ("~/.yarnrc.yml", format!("npmRegistryServer: https://mirror.example/\nnpmAuthToken: {secret}\n")),
        ("~/.gradle/gradle.properties", "repoUrl=https://mirror.example/\nrepoPassword=hunter2hunter2\n".into()),
        ("~/.gemrc", format!(":sources:\n- https://me:{secret}@mirror.example/\n")),
        ("~/.vimrc", format!("let g:url = 'https://mirror.example/'\nlet g:api_token = '{secret}'\n")),
        ("~/.m2/settings.xml", "<settings><url>https://mirror.example/</url>\n<server><password>hunter2hunter2</password></server></settings>\n".into()),
    ];
    for (path, content) in files {
        world.write(path, content);
        let shown = world.inside(&[], &format!("cat {path}")).ok();
        assert!(
            shown.contains("mirror.example/")
                && !shown.contains(&secret)
                && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[test]
fn a_link_planted_in_a_project_of_dotfiles_brings_nothing_in() {
    let world = World::new();
    world.write("~/diary", "[user]\nname = private words\n");
    world.write("gitconfig", "[user]\nname = Test\n");
    link(&world, "~/.gitconfig", "project/gitconfig");
    assert_eq!(world.inside(&[], "git config user.name").ok(), "Test\n");
    // The file is protected, so only a session that is not observed could plant this.
    world.outside("ln -sf ../diary gitconfig").ok();
    assert_eq!(world.outside("git config user.name").ok(), "private words\n");
    assert_eq!(world.inside(&[], "git config user.name").stdout, "");
}

#[test]
fn the_hosts_cache_shows_through_and_stays_unchanged() {
    let world = World::new();
    world.write("~/.cargo/registry/old", "host\n");
    let change = "cd ~/.cargo/registry; cat old; echo more >> old; echo new > new";
    assert_eq!(world.inside(&[], change).ok(), "host\n");
    assert_eq!(world.alarms(), NONE);
    world.write("~/.cargo/registry/later", "later\n");
    assert_eq!(
        world.inside(&[], "cd ~/.cargo/registry; cat old new later").ok(),
        "host\nmore\nnew\nlater\n"
    );
    assert_eq!(world.outside("cd ~/.cargo/registry; ls; cat old").ok(), "later\nold\nhost\n");

    let first = paused(&world, &[], "true", "test -s ~/.cargo/registry/new");
    assert_eq!(
        world.inside(&[], "cd ~/.cargo/registry; echo x > second; cat later").ok(),
        "later\n"
    );
    resume(&world, first);
}

#[test]
fn a_cache_that_a_variable_moved_is_found() {
    let world = World::new();
    world.write("~/disk/cargo/registry/old", "host\n");
    let mut session =
        world.session(&["--env", "CARGO_*"], "cat ${CARGO_HOME:-~/.cargo}/registry/old");
    assert_eq!(Ran::of(session.env("CARGO_HOME", world.path("~/disk/cargo"))).ok(), "host\n");
}

#[test]
fn a_cache_with_a_denied_part_stays_out() {
    for tier in ["full", "fs-only"] {
        let world = World::new();
        world.write("~/.m2/repository/corp/jar", "private\n");
        let read = |options: &[&str]| world.inside(options, "cat ~/.m2/repository/corp/jar").stdout;
        assert_eq!(read(&["--tier", tier]), "private\n");
        assert_eq!(read(&["--tier", tier, "--deny", "~/.m2/repository/corp"]), "");
    }
}

#[test]
fn the_user_adds_a_toolchain() {
    for tier in TIERS {
        let world = World::new();
        let added =
            "read = ['~/.zig']\ncaches = ['~/.cache/zig']\nconfig = ['~/.zigrc']\nset.ZIG = 'd'";
        world.write("~/.zig/lib", "a");
        world.write("~/.cache/zig/old", "b");
        world.write("~/.zigrc", "c\n");
        let read = "cat ~/.zig/lib ~/.cache/zig/old ~/.zigrc; echo $ZIG";
        assert_eq!(world.inside(tier, read).stdout, "\n");
        world.write("~/.vetto/toolchains.toml", added);
        assert_eq!(world.inside(tier, read).ok(), "abc\nd\n");
        for (bad, cause) in [("cache = []", "cache"), ("caches = ['~/a/../..']", "~/a/../..")] {
            world.write("~/.vetto/toolchains.toml", bad);
            let said = world.refused(tier, "true").stderr;
            assert!(said.contains("toolchains.toml") && said.contains(cause), "{said}");
        }
    }
}

#[test]
fn a_folder_of_links_and_empty_files_lasts() {
    let world = World::new();
    world.write("~/.local/lib/python/x", "");
    let trust =
        "mkdir -p ~/.local/state/mise ~/.marks; ln -s $PWD ~/.local/state/mise/a; : > ~/.marks/b";
    world.inside(&[], trust).ok();
    world.inside(&[], "test -L ~/.local/state/mise/a && test -f ~/.marks/b").ok();
}

#[test]
fn reset_clears_this_projects_home_after_saying_what_goes() {
    let world = World::new();
    world.write("~/.npm/_cacache/index", "host\n");
    world.inside(&[], "echo broken > ~/.npm/_cacache/index; echo x > ~/.state").ok();
    let read = || world.inside(&[], "cat ~/.npm/_cacache/index ~/.state").stdout;
    let asked = world.vetto(&["reset"]);
    assert!(asked.code != 0 && asked.stderr.contains("--yes"), "{asked:?}");
    let said = world.vetto(&["reset", "--dry-run"]).ok();
    assert!(said.contains("~/.state") && !said.contains("~/project"), "{said}");
    assert_eq!(read(), "broken\nx\n");

    let running = paused(&world, &[], "true", "true");
    assert!(world.vetto(&["reset", "--yes"]).stderr.contains("in use"));
    resume(&world, running);
    world.vetto(&["doctor"]).ok();
    world.vetto(&["reset", "--yes"]).ok();
    assert_eq!(read(), "host\n");
}

#[test]
fn a_grant_leaves_no_empty_copy_for_a_later_session() {
    for granted in ["~/.config/guard/rules", "~/.config/guard"] {
        let world = World::new();
        world.write("~/.config/guard/rules", "alpha\n");
        let ran = world.inside(&["--allow-read", granted], "cat ~/.config/guard/rules");
        assert_eq!(ran.ok(), "alpha\n");
        world.inside(&[], "test ! -e ~/.config/guard").ok();
    }

    // The folder around it is stored only at the session's end.
    let world = World::new();
    world.write("~/.tool/conf", "alpha\n");
    world.inside(&["--allow-read", "~/.tool/conf"], "echo 1 > ~/.tool/cache").ok();
    assert_eq!(world.inside(&[], "cat ~/.tool/cache; test ! -e ~/.tool/conf").ok(), "1\n");
}
