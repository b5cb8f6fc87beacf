//! What earlier releases stored about protected files: held changes, journals, and whose objects
//! a repository has.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::{SAMPLES, STORE, V0_0_1, V0_0_2, World, in_place, run_in_place};

/// The held changes, by their paths from the project's top.
fn held(world: &World) -> Vec<String> {
    let changes: Vec<Value> =
        serde_json::from_str(&in_place(world, &["review", "--json"])).unwrap();
    let path = |change: &Value| {
        change["path"].as_str().unwrap().replace("/var/tmp/demo/home/project/", "")
    };
    changes.iter().map(path).collect()
}

fn assert_held(world: &World, paths: &[&str]) {
    let held = held(world);
    assert!(paths.iter().all(|path| held.iter().any(|it| it == path)), "{held:?}");
}

#[test]
fn held_changes_of_each_kind_are_listed_and_apply() {
    let world = V0_0_2.restore();
    world.outside(&format!("rm -r {STORE}/unswept")).ok();
    world.write(".git/hooks/pre-push", "mine\n");
    world.write(".cursor/mcp.json", "edited\n");
    assert_eq!(held(&world).len(), 8);
    let shown = in_place(&world, &["review"]);
    for line in ["+echo held", "-mine", "+pulled", "../docs", "+swept", "-edited"] {
        assert!(shown.contains(line), "no {line} in {shown}");
    }

    // The way back from an edit is applied only by name.
    in_place(&world, &["review", "apply", "--all"]);
    assert_eq!(held(&world), [".cursor/mcp.json"]);
    in_place(&world, &["review", "apply", ".cursor/mcp.json"]);
    let look = "cat .git/hooks/pre-commit .vscode/tasks.json .gemini/settings.json .cursor/mcp.json
        readlink .claude/skills; test ! -e .git/hooks/pre-push";
    assert_eq!(world.outside(look).ok(), "echo held\npulled\nswept\nmine\n../docs\n");
}

#[test]
fn git_inside_takes_a_held_checkout_for_checked_out() {
    let world = V0_0_2.restore();
    world.write(".vscode/tasks.json", "pulled\n");
    world.outside("git add .; git commit -qm pulled; rm .vscode/tasks.json").ok();
    assert_eq!(
        run_in_place(&world, &[], "git status -s .vscode; cat .vscode/tasks.json"),
        "pulled\n"
    );
}

#[test]
fn the_journal_of_a_killed_session_is_swept_by_each_kind_of_note() {
    let world = V0_0_2.restore();
    world.outside("git init -q nested").ok();
    world.write(".mcp.json", "open\n");
    world.write("app/.vscode/tasks.json", "moved\n");
    world.write("lib/.vscode/tasks.json", "the user's\n");
    // No copy keeps inodes and birth times, so the journal gets those of this one.
    let journal = format!("{STORE}/unswept/session-RxN57s");
    let folder = world.path("app/.vscode").metadata().unwrap();
    let renumber = |line: &str| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        if let Some(began) = line.get_mut("began") {
            *began = json!(SystemTime::now());
        } else if let Some(place) = line.get_mut("Written") {
            (place[1], place[2]) = (json!(folder.ino()), json!(folder.created().ok()));
        }
        format!("{line}\n")
    };
    world.write(&journal, String::from_iter(world.read(&journal).lines().map(renumber)));

    // The journal's first note is `Settled`: the notes after it count only if it can be read.
    assert_held(&world, &[".mcp.json", "app/.vscode/tasks.json", "nested/.git/hooks/pre-push"]);
    assert!(!world.path(".mcp.json").exists() && !world.path("app/.vscode/tasks.json").exists());
    assert_eq!(world.read("nested/.git/hooks/pre-push"), "mine\n");
    assert_eq!(world.read("lib/.vscode/tasks.json"), "the user's\n");
    assert!(!world.path(&journal).exists());
}

/// Whether a session's checkout of a committed `.envrc` with `content` reaches the host.
fn checkout_passes(world: &World, content: &str) -> bool {
    world.write(".envrc", content);
    world.outside("git add .envrc && git commit -qm envrc && rm .envrc").ok();
    assert_eq!(run_in_place(world, &[], "git checkout -q .envrc && cat .envrc"), content);
    world.path(".envrc").exists()
}

#[test]
fn what_a_session_added_to_git_is_held_unless_the_user_approved_it() {
    for (content, passes) in [("mine\n", true), ("gained\n", false), ("approved\n", true)] {
        let world = V0_0_2.restore();
        world.outside(&format!("rm -r {STORE}/unswept")).ok();
        assert_eq!(checkout_passes(&world, content), passes, "{content}");
    }
}

/// 0.0.1 kept no list of objects, only the times at which its sessions ran.
#[test]
fn what_git_gained_during_a_session_of_the_first_release_is_held() {
    let (world, spans) = (V0_0_1.restore(), format!("{STORE}/spans-1.jsonl"));
    let stretched =
        world.read(&spans).replace("1798885785", "0").replace("1798885789", "9000000000");
    world.write(&spans, stretched);
    assert!(!checkout_passes(&world, "mine\n"));
    assert!(checkout_passes(&V0_0_1.restore(), "mine\n"));
}

/// The sample is what 0.0.1 left of a killed `vetto run --observe off` in the stored project.
#[test]
fn the_journal_of_the_first_release_is_swept() {
    let world = V0_0_1.restore();
    world.write(".mcp.json", "planted\n");
    let journal = fs::read(format!("{SAMPLES}/journal-of-0.0.1")).unwrap();
    let journal = world.write(&format!("{STORE}/unswept/session-killed"), journal);
    assert_held(&world, &[".mcp.json"]);
    assert!(!world.path(".mcp.json").exists() && !journal.exists());
    assert!(world.path("vetto.toml").exists());
}
