//! What one session leaves in the project must not open anything to the next.

use super::{REAL, repository};

const UNWATCHED: &[&str] = &["--observe", "off"];

#[test]
fn a_folder_that_was_closed_keeps_its_secret() {
    for mode in ["000", "111", "644"] {
        let world = repository();
        world.write("api/.env", format!("API_KEY={REAL}\n"));
        world.inside(&[], &format!("chmod {mode} api")).ok();
        let script = "chmod 755 api; cat api/.env";
        let ran = world.inside(UNWATCHED, script);
        assert!(ran.code <= 1 && !ran.stdout.contains(REAL), "{ran:?}");
        assert!(world.outside(script).ok().contains(REAL));
    }
}

#[test]
fn a_project_that_was_closed_keeps_its_secret() {
    let world = repository();
    world.write(".env", format!("API_KEY={REAL}\n"));
    world.inside(&[], "chmod 311 .").ok();
    // Root can search it, and any other user is told how to.
    if rustix::process::geteuid().is_root() {
        assert!(world.inside(UNWATCHED, "cat .env").ok().contains("stand-in"));
    } else {
        assert!(world.refused(UNWATCHED, "cat .env").stderr.contains("chmod u+rx"));
    }
    assert!(world.outside("cat .env; chmod 755 .").ok().contains(REAL));
}

#[test]
fn a_secret_that_lies_too_deep_to_name_is_hidden() {
    let world = repository();
    let descend =
        "import os\nfor _ in range(30): os.makedirs('d' * 200, exist_ok=True); os.chdir('d' * 200)";
    world
        .outside(&format!("python3 -c \"{descend}\nopen('.env', 'w').write('API_KEY={REAL}')\""))
        .ok();
    let read = format!("python3 -c \"{descend}\nprint(open('.env').read())\"");
    assert!(world.outside(&read).ok().contains(REAL));
    let ran = world.inside(UNWATCHED, &read);
    assert!(ran.stderr.contains("PermissionError"), "{ran:?}");
}

#[test]
fn a_protected_link_stays_and_still_leads_to_its_target() {
    let world = repository();
    world.write("hooks/pre-push", "shared\n");
    world.outside("rm -rf .git/hooks && ln -s ../hooks .git/hooks").ok();
    let script = "rm .git/hooks; mv .git/hooks .git/old; cat .git/hooks/pre-push";
    for options in [UNWATCHED, &[]] {
        assert_eq!(world.inside(options, script).ok(), "shared\n");
    }
    assert_ne!(world.outside(script).code, 0);
}

#[test]
fn a_report_is_not_written_through_a_planted_link() {
    let world = repository();
    world.write("~/other/report.json", "mine");
    world.inside(&[], "ln -s ~/other out").ok();
    let ran = world.refused(&["--report", "out/report.json"], "true");
    assert!(ran.code == 125 && ran.stderr.contains("name its target"), "{ran:?}");
    assert_eq!(world.read("~/other/report.json"), "mine");
}

#[test]
fn what_an_agent_committed_is_not_checked_out_unasked_in_its_next_session() {
    for (pack, on_host) in [
        ("true", "true"),
        ("git gc -q", "true"),
        ("true", "git gc -q"),
        ("git gc -q", "git repack -qadf"),
    ] {
        let world = repository();
        let commit = "git update-index --add --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),.envrc && git commit -qm x";
        world.inside(&[], &format!("{commit} && {pack}")).ok();
        world.outside(on_host).ok();
        world.inside(&[], "git checkout -q -- .envrc");
        assert!(!world.path(".envrc").exists(), "{pack}");
        assert_eq!(world.events_of("change_held").len(), 1);
        assert_eq!(world.outside("git checkout -q -- .envrc; cat .envrc").ok(), "planted\n");
    }
}
