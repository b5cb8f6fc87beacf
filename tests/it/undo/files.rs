//! What is saved, what is not, and what an undo does with the user's later edits.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{Live, await_settled, changes, store, tree};
use crate::support::{World, token, wait_for};

#[test]
fn work_that_passes_through_git_is_destroyed_only_if_nothing_leads_to_it() {
    for (script, destroyed) in [
        ("git add -A; git reset -q --hard", json!(["README", "notes"])),
        ("git stash -qu; git stash drop -q", json!(["README", "notes"])),
        ("git stash -qu", json!(null)),
        ("git switch -qc other; git add -A; git commit -qm work; git switch -q -", json!(null)),
    ] {
        let world = World::new();
        world.git_init();
        world.outside("echo mine >> README; echo mine > notes").ok();
        world.inside(&[], &format!("sh -c '{script}'; true")).ok();
        assert_eq!(changes(&world).last().unwrap()["destroyed"], destroyed, "{script}");
    }
}

#[test]
fn every_tier_brings_back_untracked_and_ignored_files() {
    for tier in ["full", "fs-only", "seccomp"] {
        let world = World::new();
        world.git_init();
        world
            .outside("echo data > .gitignore; mkdir data notes; seq 9 > data/x; seq 5 > notes/y")
            .ok();
        let before = tree(&world);
        world.inside(&["--tier", tier], "sed -i s/hello/bye/ README; git clean -fdxq; true").ok();
        let [edit, clean] = &changes(&world)[..] else { panic!("{:#?}", changes(&world)) };
        assert_eq!(
            edit["files"],
            json!([{"path": "README", "kind": "modified", "added": 1, "removed": 1}])
        );
        assert_eq!(clean["destroyed"], json!([".gitignore", "data/x", "notes/y"]));
        let step = clean["step"].to_string();
        let listed = world.vetto(&["undo", "--step", &step, "--dry-run"]).ok();
        assert_eq!(listed, "restore .gitignore\nrestore data/x\nrestore notes/y\n");
        world.vetto(&["undo", "--step", &step]).ok();
        assert_eq!(world.outside("cat README; wc -l < data/x").ok(), "bye\n9\n");
        world.vetto(&["undo"]).ok();
        assert_eq!(tree(&world), before);
    }
}

#[test]
fn a_later_edit_is_merged_or_left_and_force_can_be_taken_back() {
    let world = World::new();
    world.outside("seq 20 > merged; seq 3 > clash").ok();
    world.inside(&[], "sed -i 's/^2$/agent/' merged clash; echo agent > new").ok();
    world.outside("echo user >> merged; sed -i s/agent/user/ clash; echo user >> new").ok();
    let ran = world.vetto(&["undo"]);
    assert!(
        ran.code == 1
            && ran.stdout.contains("left clash alone")
            && ran.stdout.contains("left new alone"),
        "{ran:#?}"
    );
    world.outside("(seq 20; echo user) | cmp - merged && grep -q user clash new").ok();
    let merged = tree(&world);
    world.vetto(&["undo", "--force", "--", "clash", "new"]).ok();
    assert_eq!(world.outside("cat clash; ls").ok(), "1\n2\n3\nclash\nmerged\n");
    world.vetto(&["redo"]).ok();
    assert_eq!(tree(&world), merged);
    world.vetto(&["redo"]).ok();
    world.outside("grep -q agent merged && grep -q user merged").ok();
    assert!(world.vetto(&["redo"]).stderr.contains("no undo to take back"));
}

#[test]
fn an_edit_during_a_step_is_not_taken_for_the_steps() {
    let world = World::new();
    world.outside("seq 20 > a").ok();
    let mut live = Live::start(&world, &[]);
    live.send("echo agent >> a; echo");
    await_settled(&store(&world));
    world.outside("sed -i 1s/1/user/ a").ok();
    live.send("echo again >> a; echo");
    live.end();
    world.vetto(&["undo"]).ok();
    world.outside("(echo user; seq 2 20) | cmp - a").ok();
}

#[test]
fn git_applies_the_diff() {
    let world = World::new();
    let setup =
        "seq 30 > text; printf 'a\\r\\nb\\rc' > crlf; echo x > gone; echo x > mode; echo x > type
        head -c 5000 /dev/urandom > binary; ln -s text link; echo x > 'a b'; echo x > 'q\"é'";
    world.outside(setup).ok();
    let script = "sed -i '2d;25s/$/x/' text; printf d >> crlf; rm gone type; chmod +x mode; ln -s x type
        printf '\\0' >> binary; ln -sfn crlf link; echo y | tee -a 'a b' 'q\"é'; mkdir d; : > d/empty
        printf '\\377\\n' > \"$(printf 'd/\\377')\"; printf '\\0' > d/zero; echo t > tmp; rm tmp";
    world.inside(&[], script).ok();
    let after = tree(&world);
    world.outside(&format!("{} diff > ~/patch", crate::support::VETTO)).ok();
    let stat = world.vetto(&["diff", "--stat", "--", "text", "gone"]).ok();
    assert_eq!(stat, "deleted  gone +0 -1\nmodified text +1 -2\n2 files changed, +1 -3\n");
    world.vetto(&["undo"]).ok();
    world.outside("git apply ~/patch").ok();
    assert_eq!(tree(&world), after);
}

#[test]
fn a_secret_is_neither_saved_nor_shown() {
    let world = World::new();
    world.write("app/.env", format!("TOKEN={}\n", token()));
    world.write("app/main", "x\n");
    world
        .inside(
            &["--tier", "fs-only"],
            "echo x >> app/.env; mv app/.env y; mv app web; rm -r web; true",
        )
        .ok();
    assert_eq!(world.outside(&format!("grep -rl {} ~/.vetto/undo-1; true", token())).ok(), "");
    world.inside(&[], &format!("echo key {} > leak", token())).ok();
    let json = world.vetto(&["diff", "--json"]).ok();
    assert!(json.contains("+key") && !json.contains(&token()), "{json}");
}

#[test]
fn only_folders_that_a_tool_can_make_again_are_skipped() {
    let world = World::new();
    world.git_init();
    let setup = "mkdir -p node_modules/a target notes docs kept/node_modules; touch target/CACHEDIR.TAG
        for d in node_modules/a target notes docs kept/node_modules; do echo $d > $d/x; done; git add kept";
    world.outside(setup).ok();
    let script = "rm -r node_modules target kept; touch notes/CACHEDIR.TAG; rm notes/x
        mv docs __pycache__; rm -r __pycache__; mkdir venv; touch venv/early venv/pyvenv.cfg venv/late";
    world.inside(&[], script).ok();
    let said = world.vetto(&["undo"]).ok();
    let skipped = Vec::from_iter(
        said.lines().filter_map(|line| line.strip_prefix("not covered: ")?.split(',').next()),
    );
    assert_eq!(skipped, ["node_modules/", "target/", "venv/"]);
    let found = world.outside("find docs kept notes venv -type f | sort | xargs").ok();
    assert_eq!(found, "docs/x kept/node_modules/x notes/x venv/early venv/late venv/pyvenv.cfg\n");
}

#[test]
fn large_trees_move_and_go_without_being_copied() {
    let world = World::new();
    world
        .outside(
            "mkdir data; cd data; seq 400 | split -l1; yes | head -c 3000000 > big; cp big edited",
        )
        .ok();
    let (before, inode) = (tree(&world), world.path("data/big").metadata().unwrap().ino());
    let size = || {
        world
            .outside(&format!("du -sb {} | cut -f1", store(&world).display()))
            .ok()
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    world.inside(&[], "mv data moved; echo more >> moved/edited").ok();
    assert!((3_000_000..4_000_000).contains(&size()));
    let after = tree(&world);
    for (command, expected) in [("undo", &before), ("redo", &after), ("undo", &before)] {
        world.vetto(&[command]).ok();
        assert_eq!(tree(&world), *expected);
    }
    assert_eq!(world.path("data/big").metadata().unwrap().ino(), inode);
    world.inside(&[], "rm -r data").ok();
    assert!(
        fs::read_dir(store(&world))
            .unwrap()
            .any(|it| it.unwrap().metadata().unwrap().ino() == inode)
    );
    world.vetto(&["undo"]).ok();
    assert_eq!(tree(&world), before);
    assert_eq!(world.outside("find data -type f -links +1").ok(), "");
}

#[test]
fn a_saved_file_shares_nothing_with_a_name_or_descriptor_that_lives_on() {
    let world = World::new();
    world
        .outside("mkdir locked; yes | head -c 2000000 | tee locked/big > open; chmod 555 locked")
        .ok();
    let before = tree(&world);
    let mut writer = fs::OpenOptions::new().append(true).open(world.path("open")).unwrap();
    let script = "rm -f locked/big open; echo more >> locked/big; stat -c %h locked/big";
    assert_eq!(world.inside(&[], script).ok(), "1\n");
    std::io::Write::write_all(&mut writer, b"late").unwrap();
    world.vetto(&["undo"]).ok();
    assert_eq!(tree(&world), before);
}

#[test]
fn a_restore_follows_no_planted_link_and_covers_writable_grants() {
    let world = World::new();
    world.outside("mkdir d ~/elsewhere ~/granted; echo mine | tee d/x > ~/granted/y").ok();
    let script = "rm d/x ~/granted/y; rmdir d; ln -s ~/elsewhere d; true";
    world.inside(&["--allow-write", "~/granted"], script).ok();
    let ran = world.vetto(&["undo", "--step", "1", "--force"]);
    assert!(ran.code == 1 && ran.stdout.contains("left d/x alone"), "{ran:#?}");
    assert_eq!(world.outside("ls ~/elsewhere; cat ~/granted/y").ok(), "mine\n");
    world.vetto(&["undo"]).ok();
    assert_eq!(world.outside("ls ~/elsewhere; cat d/x").ok(), "mine\n");
}

#[test]
fn two_sessions_in_one_project_are_undone_apart() {
    let world = World::new();
    world.outside("seq 20 > a").ok();
    let mut first = Live::start(&world, &[]);
    first.step("sed -i 1s/1/first/ a");
    let id = world.latest().file_name().unwrap().to_str().unwrap().to_owned();
    await_settled(&store(&world));
    world.inside(&[], "echo second >> a").ok();
    world.vetto(&["undo", &id]).ok();
    world.outside("(seq 20; echo second) | cmp - a").ok();
    first.end();
    world.vetto(&["undo"]).ok();
    world.outside("seq 20 | cmp - a").ok();
}

#[test]
fn force_leaves_what_the_session_did_not_change() {
    let world = World::new();
    world.outside("echo old | tee opened > edited").ok();
    world.inside(&[], ": >> opened; echo x > notes; rm notes; echo agent > edited").ok();
    world.outside("echo user | tee opened notes > edited").ok();
    world.vetto(&["undo", "--force"]).ok();
    assert_eq!(world.outside("cat opened notes edited").ok(), "user\nuser\nold\n");
}

#[test]
fn a_moved_file_comes_back_after_a_later_session_is_undone() {
    let world = World::new();
    world.outside("yes | head -c 2000000 > big").ok();
    let before = tree(&world);
    world.inside(&[], "mv big moved").ok();
    let first = world.latest().file_name().unwrap().to_str().unwrap().to_owned();
    world.inside(&[], "rm moved").ok();
    world.vetto(&["undo"]).ok();
    world.vetto(&["undo", &first]).ok();
    assert_eq!(tree(&world), before);
}

#[test]
fn an_edit_that_keeps_the_length_and_the_time_is_undone() {
    let world = World::new();
    world.outside("yes | head -c 2000000 | tee big > other; touch -d @9 big other").ok();
    let before = tree(&world);
    let edit = "for f in big moved moved; do echo $$$f 1<> $f; touch -d @9 $f; done";
    world.inside(&[], &format!("mv other moved; {edit}")).ok();
    let after = tree(&world);
    for (command, expected) in [("undo", &before), ("redo", &after)] {
        world.vetto(&[command]).ok();
        assert_eq!(tree(&world), *expected);
    }
}

#[test]
fn a_redo_can_be_taken_back_if_the_sessions_content_is_gone() {
    let world = World::new();
    world.write("notes", "mine\n");
    world.inside(&[], "rm notes").ok();
    world.vetto(&["undo"]).ok();
    fs::remove_dir_all(store(&world)).unwrap();
    world.vetto(&["redo"]).ok();
    assert!(!world.path("notes").exists());
    world.vetto(&["redo"]).ok();
    assert_eq!(world.read("notes"), "mine\n");
}

#[test]
fn secrets_and_skipped_folders_go_back_with_their_folder() {
    let world = World::new();
    world.write("app/.env", format!("TOKEN={}\n", token()));
    world.write("app/web/node_modules/a/x", "x\n");
    world.write("app/main", "x\n");
    let before = tree(&world);
    world.inside(&[], "mv app second; mv second a-third").ok();
    let after = tree(&world);
    for (command, expected) in [("undo", &before), ("redo", &after), ("undo", &before)] {
        world.vetto(&[command]).ok();
        assert_eq!(tree(&world), *expected);
    }
    assert_eq!(world.outside(&format!("grep -rl {} ~/.vetto/undo-1; true", token())).ok(), "");
}

#[test]
fn a_change_through_a_hard_link_in_a_skipped_folder_is_undone() {
    for (setup, script) in [
        ("ln a node_modules/x", "echo agent >> node_modules/x"),
        ("ln a node_modules/x", "chmod 700 node_modules/x"),
        (":", "ln a node_modules/x; mv a b; echo agent > node_modules/x"),
        ("ln a b", "mv b node_modules/x; echo agent > node_modules/x"),
    ] {
        let world = World::new();
        world.outside(&format!("mkdir node_modules; echo mine > a; chmod 644 a; {setup}")).ok();
        world.inside(&[], &format!("set -e; {script}")).ok();
        let state = || world.outside("cat a; stat -c %a a; true").stdout;
        assert_ne!(state(), "mine\n644\n", "{script}");
        world.vetto(&["undo"]).ok();
        assert_eq!(state(), "mine\n644\n", "{script}");
    }
}

#[test]
fn a_conflict_keeps_each_file_of_a_chain_of_renames() {
    let world = World::new();
    world.outside("echo first > a; echo second > b").ok();
    world.inside(&[], "mv b c; mv a b").ok();
    world.outside("echo user > a").ok();
    assert_eq!(world.vetto(&["undo"]).code, 1);
    assert_eq!(world.outside("cat a b c").ok(), "user\nfirst\nsecond\n");
}

#[test]
fn an_edit_after_a_kill_is_not_shown_as_the_sessions() {
    let world = World::new();
    world.write("a", "old\n");
    let mut live = Live::start(&world, &[]);
    live.send("exec 3>> a; echo");
    live.kill();
    let journal = fs::File::open(store(&world).join("journal.jsonl")).unwrap();
    journal.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    world.outside("echo USER >> a").ok();
    let ran = world.vetto(&["diff"]);
    assert!(ran.stdout.is_empty() && ran.stderr.contains("a is left out"), "{ran:#?}");
}

#[test]
fn an_append_to_a_dotenv_file_destroys_nothing() {
    let world = World::new();
    world.inside(&[], "echo T_KEY=mine12345abcdefgh > .env.test").ok();
    world.inside(&[], "echo Y=2 >> .env.test").ok();
    assert!(world.read(".env.test").ends_with("Y=2\n"));
    let [change] = &changes(&world)[..] else { panic!("{:#?}", changes(&world)) };
    assert_eq!(change["destroyed"], json!(null));
}

#[test]
fn a_step_that_keeps_writing_does_not_hold_back_its_alarm() {
    let world = World::new();
    world.write("notes", "mine\n");
    let mut live = Live::start(&world, &[]);
    live.send("sh -c 'rm notes; echo; until [ -e stop ]; do : > busy; sleep .1; done'");
    wait_for("the alarm", || (changes(&world).first()?["destroyed"][0] == "notes").then_some(()));
    world.write("stop", "");
    live.end();
}
