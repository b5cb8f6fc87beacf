//! A SQLite database and the files beside it come back together or not at all.

use super::tree;
use crate::support::World;

/// Adds a row. Unless it `closes`, the row stays in the write-ahead log, as after a crash.
fn insert(row: u32, closes: bool) -> String {
    let end = if closes { "d.close()" } else { "os._exit(0)" };
    format!(
        "python3 -Sc 'import os, sqlite3; d = sqlite3.connect(\"db\"); d.executescript(\"pragma \
         journal_mode = wal; create table if not exists t (n); insert into t values ({row})\"); {end}'"
    )
}

/// The rows, read from a copy.
fn rows(world: &World) -> String {
    let script = "cd $(mktemp -dp ~) && cp ~/project/db* . && python3 -Sc 'import sqlite3
print(*(n for n, in sqlite3.connect(\"db\").execute(\"select n from t\")))'";
    world.outside(script).ok().trim().to_owned()
}

#[test]
fn a_database_that_was_used_since_is_left_whole_or_forced_back_whole() {
    for closes in (0..8).map(|bits| [1, 2, 4].map(|bit| bits & bit != 0)) {
        let world = World::new();
        world.outside(&insert(1, closes[0])).ok();
        let first = tree(&world);
        world.inside(&[], &insert(2, closes[1])).ok();
        world.outside(&insert(3, closes[2])).ok();
        let last = tree(&world);
        assert_eq!(world.vetto(&["undo"]).code, 1, "{closes:?}");
        assert_eq!(tree(&world), last, "{closes:?}");
        let ran = world.vetto(&["undo", "--force"]);
        assert!(tree(&world) == first && rows(&world) == "1", "{closes:?}: {ran:#?}");
        world.vetto(&["redo"]).ok();
        assert_eq!(rows(&world), "1 2 3", "{closes:?}");
    }
}

#[test]
fn naming_one_file_of_a_database_names_them_all() {
    for name in ["db", "db-wal"] {
        let world = World::new();
        world.outside(&format!("{}; echo a | tee my > my-journal", insert(1, false))).ok();
        world.inside(&[], &format!("{}; rm my my-journal", insert(2, true))).ok();
        world.vetto(&["undo", "--", name, "my"]).ok();
        assert_eq!(world.outside("ls | xargs").ok(), "db db-shm db-wal my\n");
        assert_eq!(rows(&world), "1");
    }
}

#[test]
fn a_session_that_only_read_a_database_takes_nothing_from_it() {
    for closes in [true, false] {
        let world = World::new();
        world.outside(&insert(1, true)).ok();
        let read = "python3 -Sc 'import sqlite3
sqlite3.connect(\"file:db?mode=ro\", uri=True).execute(\"select n from t\")'";
        world.inside(&[], read).ok();
        world.outside(&insert(2, closes)).ok();
        world.vetto(&["undo"]).ok();
        world.vetto(&["undo", "--force"]).ok();
        assert_eq!(rows(&world), "1 2");
    }
}

#[test]
fn a_database_that_is_open_is_left_even_with_force() {
    let world = World::new();
    world.outside(&insert(1, true)).ok();
    world.inside(&[], &insert(2, true)).ok();
    let open = std::fs::File::options().write(true).open(world.project.join("db")).unwrap();
    let ran = world.vetto(&["undo", "--force"]);
    assert!(format!("{ran:?}").contains("has the database open"), "{ran:#?}");
    assert_eq!(rows(&world), "1 2");
    drop(open);
    world.vetto(&["undo"]).ok();
    assert_eq!(rows(&world), "1");
}
