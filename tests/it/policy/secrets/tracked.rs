//! Secret files that git tracks.

use super::super::{PAUSE, REAL, meanwhile, quietly, repository};
use super::dotenv;
use crate::support::{World, token};

const PLACEHOLDER: &str = "PORT=3000\nAPI_KEY=fill-me-in\n";

fn with_committed(content: &str) -> World {
    let world = repository();
    world.write(".env", content);
    world.outside("git add .env; git commit -qm env").ok();
    world
}

#[test]
fn a_credential_in_an_uncommitted_edit_is_neither_shown_nor_lost() {
    let script = "git diff; echo x >> README; git commit -qam all; git stash -q; git checkout -q .
        git reset -q --hard; git rm -qf .env; git reset -q; echo A=1 > .env; git log -p; cat .env";
    for options in [["--observe", "off"], ["--observe", "full"], ["--tier", "fs-only"]] {
        let world = with_committed(PLACEHOLDER);
        world.write(".env", dotenv());
        let ran = world.inside(&options, script);
        assert!(!ran.stdout.contains(REAL) && ran.stdout.ends_with(PLACEHOLDER), "{ran:?}");
        assert_eq!(world.outside("git show HEAD:.env").ok(), PLACEHOLDER, "{options:?}");
        assert!(world.outside("git diff").ok().contains(REAL), "{options:?}");
    }
}

#[test]
fn every_program_sees_the_committed_file_in_the_place_of_such_an_edit() {
    let world = with_committed(PLACEHOLDER);
    world.write(".env", dotenv());
    let script = "git status -s; git diff; git checkout -q .; git show HEAD:.env | cmp - .env; stat -c %s .env";
    assert_eq!(quietly(&world, &[], script), format!("{}\n", PLACEHOLDER.len()));
}

#[test]
fn an_edit_that_comes_during_the_session_is_kept_out_of_git_too() {
    let world = with_committed(PLACEHOLDER);
    world.write("~/real", dotenv());
    let script = format!(
        "{PAUSE}; git checkout -q .; git diff; git commit -qam all; git status -s; cat .env"
    );
    let shown = meanwhile(&world, &[], &script, "cat ~/real > .env").ok();
    assert!(shown.ends_with(PLACEHOLDER) && !shown.contains(REAL), "{shown}");
    assert_eq!(
        world.outside("git log --format=%s -1; cat .env").ok(),
        format!("env\n{}", dotenv())
    );
}

#[test]
fn a_committed_credential_is_shown_and_named() {
    let world = with_committed(&dotenv());
    world
        .outside(
            "echo TZ=UTC >> .env; git switch -qc other; git commit -qam tz; git switch -q main",
        )
        .ok();
    let script = "cat .env; git switch -q other; echo B_KEY=mine >> .env; cat .env";
    let ran = world.inside(&[], script);
    assert!(ran.stderr.contains(".env is committed with API_KEY"), "{ran:?}");
    assert_eq!(ran.ok(), format!("{0}{0}TZ=UTC\nB_KEY=mine\n", dotenv()));
    assert_eq!(quietly(&world, &[], "tail -1 .env"), "B_KEY=mine\n");
}

#[test]
fn a_committed_token_of_a_provider_is_only_for_version_control() {
    let world = with_committed(&format!("A={}\n", token()));
    world
        .outside("git switch -qc other; echo B=2 >> .env; git commit -qam b; git switch -q main")
        .ok();
    let script = "cat .env; git switch -q other; cat .env; touch .env; git status -s; git branch --show-current";
    assert_eq!(world.inside(&[], script).ok(), "other\n");
    assert!(world.read(".env").ends_with("B=2\n"));
    assert_eq!(world.inside(&["--uncover", ".env"], "cat .env").ok(), world.read(".env"));
}

#[test]
fn what_git_crypt_has_decrypted_is_refused_like_its_keys() {
    let world = repository();
    world.write(".gitattributes", "config/** filter=git-crypt diff=git-crypt\n");
    world.write("config/prod.ini", "\0GITCRYPT\0ciphertext");
    world.write("config/plain.ini", "plain\n");
    world.outside("git add .; git commit -qm config").ok();
    world.write("config/prod.ini", REAL);
    world.write(".git/git-crypt/keys/default", REAL);
    let script = "cat config/* .git/git-crypt/keys/default; git checkout -q config";
    assert_eq!(world.inside(&[], script).stdout, "plain\n");
    assert_eq!(world.outside(script).stdout, format!("plain\n{REAL}{REAL}"));
}

#[test]
fn a_value_of_a_tracked_sample_is_plain() {
    let world = repository();
    world.write(".env.example", "DB_PASSWORD=postgres\nAPI_KEY=\n");
    world.write(".env.local", "DB_PASSWORD=postgres\nAPI_KEY=postgres\n");
    let shown = || world.inside(&[], "grep = .env.local").ok();
    assert_eq!(shown(), "DB_PASSWORD=vetto-stand-in\nAPI_KEY=vetto-stand-in\n");
    world.outside("git add .env.example").ok();
    assert_eq!(shown(), "DB_PASSWORD=postgres\nAPI_KEY=vetto-stand-in\n");
}

#[test]
fn the_start_says_that_git_still_prints_a_denied_folder() {
    let world = World::new();
    world.git_init();
    world.write("customers/a", "list\n");
    let run = || world.inside(&["--deny", "customers/"], "git show HEAD:customers/a");
    assert!(!run().stderr.contains("can still print"));
    world.outside("git add . && git commit -qm more").ok();
    let ran = run();
    assert!(ran.stdout == "list\n" && ran.stderr.contains("`git show` can still print"), "{ran:?}");
}

#[test]
fn a_read_of_a_file_with_an_uncovered_key_is_no_alarm() {
    let world = World::new();
    world.write(".env", "A_KEY=sunshine\nB_KEY=moonshine\n");
    let shown = world.inside(&["--uncover", ".env:A_KEY"], "cat .env").ok();
    assert!(shown.contains("sunshine") && !shown.contains("moonshine"), "{shown}");
    assert_eq!(world.alarms().len(), 0);
    assert!(world.vetto(&["events", "--filter", "net"]).stderr.contains("no event"));
}
