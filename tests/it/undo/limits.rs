//! Limits, damage and interruptions. Each is named, and none loses anything.

use std::os::unix::process::ExitStatusExt;

use super::{store, tree};
use crate::support::{Ran, VETTO, World};

fn levels(world: &World) -> Vec<String> {
    let level = |event: &serde_json::Value| event["meta"]["level"].as_str().unwrap().to_owned();
    world.events_of("undo_status").iter().map(level).collect()
}

#[test]
fn what_cannot_be_undone_says_why() {
    let world = World::new();
    let told = |args: &[&str]| Ran::refused(world.command(VETTO).args(args)).stderr;
    assert!(told(&["undo"]).contains("no session has run in"));
    for (options, cause) in
        [("--no-undo", "off (--no-undo)"), ("--observe=partial", "--observe full")]
    {
        world.inside(&[options], "touch a").ok();
        assert_eq!(levels(&world), ["off"]);
        assert!(told(&["diff"]).contains(cause));
    }
    world.inside(&[], "cat a; true").ok();
    assert!(world.vetto(&["undo"]).ok().contains("changed no file"));
    assert!(!world.path("~/.vetto/undo-1").exists());
    assert!(told(&["undo", "--step", "9"]).contains("has no step 9"));
    assert!(told(&["undo", "a"]).contains("write `-- a`"));
    world.write("vetto.toml", "undo-size = '1K'\n");
    world.vetto(&["policy", "trust"]);
    let ran = world.inside(&[], "seq 9999 > a; rm a");
    assert!(ran.stderr.contains("cannot set undo-size") && levels(&world) == ["on"], "{ran:#?}");
    assert!(told(&["undo", "--", "typo"]).contains("has no saved change of"));
}

#[test]
fn the_oldest_content_makes_room_and_what_does_not_fit_is_named() {
    let world = World::new();
    world.outside("for f in a b c; do yes $f | head -c 2000000 > $f; done; cat a b c > huge").ok();
    let mut ids = Vec::new();
    for name in ["a", "b", "c"] {
        world.inside(&["--undo-size=5M"], &format!("rm {name}")).ok();
        ids.push(world.latest().file_name().unwrap().to_str().unwrap().to_owned());
    }
    let ran = world.inside(&["--undo-size=5M"], "rm huge");
    assert!(ran.stderr.contains("could not save huge: `undo-size`"), "{ran:#?}");
    assert_eq!(levels(&world), ["on", "partial"]);
    assert!(
        world
            .vetto(&["undo"])
            .stdout
            .contains("left huge alone: its earlier content was not saved")
    );
    assert!(world.vetto(&["undo", &ids[0]]).stderr.contains("is gone"));
    ids[1..].iter().for_each(|id| drop(world.vetto(&["undo", id]).ok()));
    assert_eq!(world.outside("ls | xargs").ok(), "b c\n");
}

#[test]
fn damaged_content_is_not_restored() {
    let world = World::new();
    world.outside("echo small > a; yes | head -c 2000000 > b; echo sound > c").ok();
    world.inside(&[], "rm a b c").ok();
    let in_store =
        |script: &str| world.outside(&format!("cd {} && {script}", store(&world).display())).ok();
    in_store("sed -i s/small/SMALL/ pack; printf x | dd of=0 conv=notrunc");
    let ran = world.vetto(&["undo"]);
    assert!(ran.code == 1 && ran.stdout.matches("is damaged").count() == 2, "{ran:#?}");
    assert_eq!(world.outside("ls").ok(), "c\n");
    in_store("sed -i 's|project/a|project/z|' journal.jsonl");
    assert!(world.vetto(&["undo"]).stderr.contains("does not match the session's record"));
}

#[test]
fn a_restore_that_runs_out_of_space_or_is_killed_leaves_nothing_half_done() {
    let world = World::new();
    world.git_init();
    world.outside("mkdir d; yes | head -c 2000000 > d/big; seq 9 > a").ok();
    let before = tree(&world);
    world.inside(&[], "rm -r d; echo agent > a; git add a; git commit -qm a").ok();
    let after = tree(&world);
    // Past this limit a write fails, or with SIGXFSZ not ignored, kills.
    let limited = |first: &str| {
        world
            .command("sh")
            .args(["-c", &format!("{first}; ulimit -f 1000; exec {VETTO} undo")])
            .output()
            .unwrap()
    };
    let full = Ran::from(limited("trap '' XFSZ"));
    assert!(full.code == 125 && full.stderr.contains("nothing was changed"), "{full:#?}");
    assert_eq!(tree(&world), after);
    assert_eq!(limited(":").status.signal(), Some(libc::SIGXFSZ));
    assert!(world.path(".git/index.lock").exists());
    let session = world.latest();
    assert!(world.inside(&[], "git status").stderr.contains("interrupted"));
    assert_eq!((tree(&world), world.path(".git/index.lock").exists()), (after, false));
    world.vetto(&["undo", session.file_name().unwrap().to_str().unwrap()]).ok();
    assert_eq!(tree(&world), before);
}

#[test]
fn prune_deletes_saved_content_and_private_homes_and_counts_their_size() {
    let world = World::new();
    world.outside("yes | head -c 4000000 > big").ok();
    world.inside(&[], "mkdir ~/.tool; cp big ~/.tool; rm big").ok();
    world.outside("cd ~/.vetto/projects/*/home-1; mkdir -p kept/1; echo mine > kept/1/notes").ok();
    let megabytes =
        || world.outside("du -sm ~/.vetto | cut -f1; true").ok().trim().parse::<u32>().unwrap();
    let listed = world.vetto(&["prune", "--max-size", "1K", "--dry-run"]).ok();
    for item in ["saved content of", "private home of"] {
        let line = listed.lines().find(|line| line.starts_with(item)).unwrap();
        assert!(line.ends_with(" MB"), "{listed}");
    }
    assert!(megabytes() >= 8);
    world.vetto(&["prune", "--max-size", "1K"]).ok();
    assert_eq!(megabytes(), 1);
    assert_eq!(world.outside("cat ~/.vetto/projects/*/home-1/kept/*/notes").ok(), "mine\n");
    assert_eq!(world.inside(&[], "ls -A ~/.tool 2>/dev/null; echo runs").ok(), "runs\n");
}

#[test]
fn a_renamed_project_is_told_its_former_name() {
    let world = World::new();
    world.write("a", "mine\n");
    world.inside(&[], "rm a").ok();
    let id = world.latest().file_name().unwrap().to_str().unwrap().to_owned();
    world.outside("mv ~/project ~/renamed").ok();
    for args in [&["undo"][..], &["undo", &id]] {
        let ran =
            Ran::refused(world.command(VETTO).args(args).current_dir(world.path("~/renamed")));
        assert!(ran.stderr.contains("this folder was ~/project"), "{ran:#?}");
    }
    std::fs::rename(world.path("~/renamed"), &world.project).unwrap();
    world.vetto(&["undo"]).ok();
    assert_eq!(world.read("a"), "mine\n");
}

#[test]
fn the_journal_stops_at_the_limit_and_what_it_holds_is_undone() {
    let world = World::new();
    world.write("a", "mine\n");
    let ran = world.inside(&["--undo-size=100K"], "rm a; seq 3000 | xargs mkdir; true");
    assert!(ran.stderr.contains("could not save any more changes: `undo-size`"), "{ran:#?}");
    assert_eq!(levels(&world), ["on", "partial"]);
    assert!(store(&world).join("journal.jsonl").metadata().unwrap().len() < 200_000);
    world.vetto(&["undo", "--step", "1"]).ok();
    assert_eq!(world.read("a"), "mine\n");
    let ran = world.vetto(&["undo"]);
    assert!(ran.code == 1 && ran.stdout.contains("no room for the changes from step"), "{ran:#?}");
    assert!(!world.path("1").exists() && world.path("3000").exists());
}

#[test]
fn only_a_step_that_went_back_whole_counts_as_undone() {
    let world = World::new();
    world.outside("echo a > a; echo b > b").ok();
    world.inside(&[], "sed -i s/a/A/ a; rm b; true").ok();
    world.write("b", "the user's new file\n");
    assert_eq!(world.vetto(&["undo"]).code, 1);
    let audit = world.vetto(&["audit", "--latest"]).ok();
    assert!(audit.contains("1 ↶") && audit.contains("2 ✓"), "{audit}");
    assert!(world.vetto(&["diff"]).stderr.contains("step 1, which was undone"));
}

#[test]
fn the_alarm_tells_deleted_from_overwritten_however_many_files_change() {
    for (script, alarm) in [
        ("rm -r old z", "deleted old/1 and 200 more, not in git"),
        ("touch $(seq -f new%g 200); : > z", "overwrote uncommitted content in z"),
        ("rm old/1; : > z", "deleted or overwrote old/1 and 1 more, not in git"),
    ] {
        let world = World::new();
        world.outside("mkdir old; for n in $(seq 200); do echo $n > old/$n; done; seq 9 > z").ok();
        let recap = world.inside(&[], &format!("sh -c '{script}'; true")).stderr;
        assert!(recap.contains(alarm), "{script}: {recap}");
    }
}
