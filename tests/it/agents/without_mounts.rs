//! What takes the place of the overlays, the private `/tmp` and `/dev/pts` on tier `fs-only`.

use super::{paused, resume};
use crate::support::World;

const FS_ONLY: &[&str] = &["--tier", "fs-only"];

#[test]
fn every_kind_of_change_to_a_cache_stays_with_the_project() {
    let world = World::new();
    for name in ["append", "mode", "move", "remove", "link", "deep/er/keep", "tree/file"] {
        world.write(&format!("~/.m2/repository/a/{name}"), format!("{name}\n"));
    }
    let listing = || world.outside("find ~/.m2 -printf '%p %m %s %C@\\n'").ok();
    let before = listing();
    let change = "cd ~/.m2/repository; echo more >> a/append; chmod +x a/mode; mv a/move a/deep/moved;
        rm a/remove; rm -r a/tree; ln a/link linked; mkdir a/deep/er/new; echo new > a/deep/er/new/file";
    world.inside(FS_ONLY, &format!("set -e; {change}")).ok();
    assert_eq!((world.alarms(), listing()), (vec![], before));
    let read = "cd ~/.m2/repository; test -x a/mode -a ! -L linked && ls a &&
        cat a/append a/deep/moved linked a/deep/er/keep a/deep/er/new/file";
    let seen = world.inside(FS_ONLY, read).ok().replace('\n', " ");
    assert_eq!(seen, "append deep link mode append more move link deep/er/keep new ");

    let modes = "stat -c %a ~/.m2/repository/a/link";
    assert_eq!(world.inside(FS_ONLY, modes).ok(), world.outside(modes).ok());

    let hosts = world.path("~/.m2/repository/a/link");
    assert_ne!(world.inside(FS_ONLY, &format!("echo x >> {}", hosts.display())).code, 0);
    assert_eq!(world.read("~/.m2/repository/a/link"), "link\n");
}

#[test]
fn a_cache_follows_the_host_and_takes_downloads_unwatched_too() {
    let world = World::new();
    world.write("~/.m2/repository/a/gone", "");
    let run =
        |options, script| world.inside(options, &format!("cd ~/.m2/repository; {script}")).ok();
    run(FS_ONLY, "mkdir a/both; touch a/both/own");
    world
        .outside("cd ~/.m2/repository; rm a/gone; mkdir a/both b; touch a/both/later b/later")
        .ok();
    assert_eq!(run(FS_ONLY, "echo */* */*/*"), "a/both b/later a/both/later a/both/own\n");
    let unwatched = &["--tier", "fs-only", "--observe", "off"];
    assert_eq!(
        run(unwatched, "mkdir -p b; touch b/own; echo */* */*/*"),
        "a/both b/own a/both/own\n"
    );
    assert_eq!(run(FS_ONLY, "echo b/*"), "b/later b/own\n");
}

#[test]
fn a_new_terminal_opens_and_the_users_others_do_not() {
    let world = World::new();
    let own = "import pty; pty.spawn(['sh', '-c', 'echo hi > \\$(tty); echo there > /dev/tty'])";
    assert_eq!(world.inside(FS_ONLY, &format!("python3 -c \"{own}\"")).ok(), "hi\r\nthere\r\n");

    // The user's new terminal usually gets the number that the session has just given up.
    let before = "python3 -c 'import os; os.openpty()'";
    let session = paused(&world, FS_ONLY, before, "! (echo typed > $(cat name))");
    let users = nix::pty::openpty(None, None).unwrap();
    let name = nix::unistd::ttyname(&users.slave).unwrap();
    world.write("name", name.to_str().unwrap());
    world.outside("echo typed > $(cat name)").ok();
    resume(&world, session);
}

#[test]
fn a_killed_sessions_temporary_folder_goes_at_the_next_start() {
    let world = World::new();
    let fill = "echo $TMPDIR > name; mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a";
    let mut session = paused(&world, FS_ONLY, fill, "true");
    session.kill().unwrap();
    session.wait().unwrap();
    let exists = || std::path::Path::new(world.read("name").trim()).exists();
    assert_eq!(world.outside("stat -c %a $(cat name)").ok(), "700\n");
    world.inside(&[], "true").ok();
    assert!(!exists());
    world.inside(FS_ONLY, fill).ok();
    assert!(!exists());
}

#[test]
fn a_grant_covers_the_projects_own_folder_only_while_it_is_given() {
    let world = World::new();
    world.write("~/.tool/state", "host\n");
    world.inside(FS_ONLY, "mkdir ~/.tool; echo own > ~/.tool/state").ok();
    let granted = &["--tier", "fs-only", "--allow-read", "~/.tool"];
    let first = paused(&world, granted, "grep -q host ~/.tool/state", "grep -q host ~/.tool/state");
    world.inside(FS_ONLY, "true").ok();
    resume(&world, first);
    assert_eq!(world.inside(FS_ONLY, "cat ~/.tool/state").ok(), "own\n");
}

#[test]
fn a_database_in_a_cache_takes_writes_and_follows_the_host() {
    let world = World::new();
    let code = "import sqlite3, sys
index = sqlite3.connect(sys.argv[1])
index.executescript(f'pragma journal_mode = wal; create table {sys.argv[2]} (x)')
print(*(name for name, in index.execute('select name from sqlite_master')))
index.close()";
    world.write("add.py", code);
    world.write("~/.local/share/pnpm/store/v11/files/x", "");
    let add = |name: &str| format!("python3 add.py ~/.local/share/pnpm/store/v11/index.db {name}");
    world.outside(&add("first")).ok();
    assert_eq!(world.inside(FS_ONLY, &add("own")).ok(), "first own\n");
    assert_eq!(world.outside(&add("later")).ok(), "first later\n");
    assert_eq!(world.inside(FS_ONLY, &add("own")).ok(), "first later own\n");
}
