//! Full disks and second file systems, which are small tmpfs mounts, and a kill among the renames.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use super::tree;
use crate::support::{Ran, VETTO, World};

/// Runs `script` outside the sandbox, with `megabytes` of tmpfs at `folder`. There, `same NAME` checks
/// the project against the copy that `keep NAME` made, and `fill FOLDER KB` leaves that much free.
#[track_caller]
fn with_tmpfs(world: &World, folder: &str, megabytes: u64, script: &str) -> Ran {
    let helpers = format!(
        "set -e; cd ~/project; vetto() {{ '{VETTO}' \"$@\"; }}
        list() {{ find . -printf '%p %m %y %l\\n' | sort; find . -type f | sort | xargs cksum; }}
        keep() {{ list > ~/$1.list; }}; same() {{ list | diff ~/$1.list - >&2; }}
        fill() {{ cat /dev/zero 2>/dev/null > $1/filler || truncate -s -$2K $1/filler; }}"
    );
    let size = (megabytes << 20).to_string();
    let mut bwrap = world.command("bwrap");
    bwrap.args(["--dev-bind", "/", "/", "--unshare-user", "--perms", "700", "--size", &size]);
    bwrap.arg("--tmpfs").arg(world.path(folder)).args([
        "sh",
        "-c",
        &format!("{helpers}\n{script}"),
    ]);
    let ran = Ran::of(&mut bwrap);
    assert_eq!(ran.code, 0, "{ran:#?}");
    ran
}

#[test]
fn the_project_and_the_saved_content_may_be_on_different_file_systems() {
    for folder in ["~/.vetto", "~/project"] {
        let script = "mkdir d; seq 400 | (cd d; split -l1); yes | head -c 2000000 | tee big d/big > moved
            keep first; vetto run -- sh -c 'rm -r d; mv moved to; mv to big; echo x >> big; true'; keep last
            [ ! -e d ]; vetto undo; same first; vetto redo; same last; vetto undo; same first";
        let ran = with_tmpfs(&World::new(), folder, 64, script);
        assert!(!ran.stderr.contains("could not save"), "{ran:#?}");
    }
}

#[test]
fn saving_leaves_the_floor_of_free_space_and_names_what_does_not_fit() {
    // The floor is 2 MB, so `big` would fit on the disk but not above the floor.
    let script = "echo mine > small; yes | head -c 3000000 > big; fill ~/.vetto 4500
        vetto run -- sh -c 'rm small big; true'; [ $(stat -fc %a ~/.vetto) -gt 512 ]
        if vetto undo; then exit 1; fi; grep -q mine small";
    let ran = with_tmpfs(&World::new(), "~/.vetto", 40, script);
    assert!(ran.stderr.contains("could not save big: less than 2"), "{ran:#?}");
    assert!(ran.stdout.contains("left big alone: its earlier content was not saved"), "{ran:#?}");
}

#[test]
fn a_disk_that_fills_up_while_saving_loses_nothing_that_was_saved() {
    let script = "seq 3 > early; seq 99999 > late; seq 5 > last; keep first; mkfifo ~/in ~/out
        vetto run -- sh < ~/in > ~/out & exec 3> ~/in 4< ~/out
        step() { echo \"$1; echo\" >&3; read done <&4; }
        step 'rm early'; fill ~/.vetto/undo-1 0; step 'rm late'; step 'seq 99 | xargs mkdir'
        rm ~/.vetto/undo-1/filler; step 'rm last'; exec 3>&-; wait $!
        if vetto undo; then exit 1; fi; [ \"$(ls | xargs)\" = 'early last' ]";
    let world = World::new();
    world.outside("mkdir -m 700 ~/.vetto").ok();
    let ran = with_tmpfs(&world, "~/.vetto/undo-1", 64, script);
    assert!(ran.stderr.contains("could not save late: No space left"), "{ran:#?}");
    assert!(ran.stdout.contains("left late alone"), "{ran:#?}");
}

#[test]
fn an_undo_on_a_full_disk_changes_nothing_and_works_once_there_is_room() {
    for (folder, free) in [("~/project", 0), ("~/project", 900), ("~/.vetto", 0), ("~/.vetto", 100)]
    {
        let script = format!(
            "mkdir d; yes | head -c 2000000 > d/big; seq 9 > a; keep first
            vetto run -- sh -c 'rm -r d; seq 99999 > a'; fill {folder} {free}; keep last
            if vetto undo; then exit 1; fi; same last; rm {folder}/filler; vetto undo; same first"
        );
        let ran = with_tmpfs(&World::new(), folder, 32, &script);
        let said = ["No space left", "nothing was changed"];
        assert!(said.iter().all(|text| ran.stderr.contains(text)), "{folder}: {ran:#?}");
    }
}

#[test]
fn an_undo_that_is_killed_among_its_renames_is_completed() {
    let world = World::new();
    world.outside("seq 1000 | split -dl1 -a3").ok();
    let first = tree(&world);
    world.inside(&[], "for f in x*; do echo agent > $f; done").ok();
    let (last, is_back) = (tree(&world), |name| world.read(name) != "agent\n");
    // The last name is renamed first. An undo that ends before the kill is taken back and tried again.
    for attempt in 0.. {
        assert!(attempt < 50, "no kill came in time");
        let mut undo = world.command(VETTO).arg("undo").stdout(Stdio::null()).spawn().unwrap();
        while !is_back("x999") && undo.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        undo.kill().unwrap();
        if undo.wait().unwrap().signal().is_some() && !is_back("x000") {
            break;
        }
        world.vetto(&["redo"]).ok();
    }
    assert!(world.vetto(&["diff"]).stderr.contains("completed an undo"));
    assert_eq!(tree(&world), first);
    world.vetto(&["redo"]).ok();
    assert_eq!(tree(&world), last);
}
