//! Writes to protected files that overlap with one another, with the user's, or with another session.

use super::{PAUSE, REAL, held, json, meanwhile, repository};
use crate::support::VETTO;

#[test]
fn a_key_that_configures_an_agent_reaches_no_env_file_by_a_second_writer_or_a_link() {
    let key = "echo AIDER_LINT_CMD=./x";
    for script in [
        format!("exec 3>> .env; {key} >&3; echo A=1 >> .env"),
        format!("exec 3>> .env; echo A=1 >> .env; cat .env; {key} >&3"),
        format!("{key} > plain; ln -s plain .env"),
        format!("{key} > plain; ln plain .env"),
        format!("echo A=1 > .env; ln .env plain; {key} >> plain"),
    ] {
        let (inside, outside) = (repository(), repository());
        inside.inside(&[], &script);
        outside.outside(&script).ok();
        let found = [inside, outside].map(|it| it.outside("grep -q AIDER .env").code == 0);
        assert_eq!(found, [false, true], "{script}");
    }
}

#[test]
fn the_close_of_a_deleted_file_says_nothing_of_the_one_in_its_place() {
    let world = repository();
    world.outside("echo mine > .mcp.json; git add .; git commit -qm mine; rm .mcp.json; ln -s $(command -v python3) git").ok();
    let script = r#"./git -c "
import os
create = lambda: os.open('.mcp.json', os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
first = create(); os.unlink('.mcp.json'); second = create()
os.write(second, b'mine\n'); os.close(first); open('.git/config'); os.write(second, b'agent\n')""#;
    world.inside(&[], script).ok();
    assert_eq!((world.path(".mcp.json").exists(), held(&world)), (false, vec![".mcp.json".into()]));
}

#[test]
fn an_approval_while_the_file_is_open_does_not_make_the_next_save_stale() {
    let world = repository();
    let script = format!("echo one > .mcp.json; exec 3>> .mcp.json; {PAUSE}; echo two >&3");
    meanwhile(&world, &[], &script, &format!("'{VETTO}' review apply --all")).ok();
    assert_eq!(world.read(".mcp.json"), "one\n");
    world.vetto(&["review", "apply", "--all"]).ok();
    assert_eq!(world.read(".mcp.json"), "one\ntwo\n");
}

#[test]
fn a_harmless_save_does_not_undo_what_the_user_saved_while_the_file_was_open() {
    let world = repository();
    let script = format!("exec 3>> .git/config; {PAUSE}; printf '[color]\\nui = auto\\n' >&3");
    meanwhile(&world, &[], &script, "git config pull.rebase true").ok();
    assert_eq!(world.outside("git config pull.rebase").ok(), "true\n");
    assert_eq!(json(&world, &["review", "--json"])[0]["stale"], true);
}

#[test]
fn not_even_force_replaces_a_secret_file_that_the_user_has_edited_since() {
    let world = repository();
    world.write(".env", format!("API_KEY={REAL}\n"));
    world.inside(&[], "echo X=1 >> .env").ok();
    let edited = format!("API_KEY={REAL}\nOTHER_KEY=x{REAL}\n");
    world.write(".env", &edited);
    let ran = world.vetto(&["review", "apply", "--all", "--force"]);
    assert!(ran.code == 1 && ran.stderr.contains("holds secrets"), "{ran:?}");
    assert_eq!(world.read(".env"), edited);
}

#[test]
fn the_users_settings_are_held_if_they_would_run_what_the_session_wrote() {
    for (first, expected) in
        [("echo agent > run.sh", vec![".envrc"]), ("git checkout -q other -- run.sh", vec![])]
    {
        let world = repository();
        world.outside("git switch -qc other; echo 'sh run.sh' > .envrc; echo mine > run.sh; git add .; git commit -qm other; git switch -q main").ok();
        world.inside(&[], &format!("{first}; git checkout -q other -- .envrc")).ok();
        assert_eq!(held(&world), expected);
    }
}

#[test]
fn a_hook_cannot_be_moved_away_to_the_name_of_a_settings_folder() {
    let world = repository();
    world.write(".git/hooks/pre-push", "mine\n");
    world.inside(&["--tier", "fs-only"], "mv .git/hooks/pre-push .vscode").ok();
    assert_eq!((world.read(".git/hooks/pre-push"), held(&world).len()), ("mine\n".into(), 1));
}

#[test]
fn another_sessions_placeholder_is_not_taken_for_a_planted_file() {
    let world = repository();
    let said = meanwhile(&world, &[], PAUSE, ": > .mcp.json").stderr;
    assert!(!said.contains(".mcp.json"), "{said}");
}

#[test]
fn a_file_too_large_to_hold_fails_with_that_cause() {
    let world = repository();
    let said = world.inside(&[], "head -c 17000000 /dev/zero > big; mv big .mcp.json").stderr;
    assert!(said.contains("File too large") && !said.contains("vetto review"), "{said}");
    assert!(world.path("big").exists());
}

#[test]
fn showing_a_held_edit_of_a_stand_in_is_an_alarm_too() {
    let world = repository();
    world.write(".env", format!("API_KEY={REAL}\n"));
    world.inside(&[], "echo A=1 >> .env; cat .env").ok();
    let alarms = world.alarms();
    assert!(alarms.iter().any(|it| it["type"] == "secret_denial" && it["proc"]["comm"] == "cat"));
}
