//! `vetto diff`, `vetto undo` and `vetto redo`.

mod databases;
mod disks;
mod files;
mod git;
mod limits;
mod random;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::Value;

use crate::support::{VETTO, World, wait_for};

/// Each path outside git's folder, with its kind, its mode and its content.
type Tree = BTreeMap<PathBuf, String>;

fn tree(world: &World) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![world.project.clone()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let found = path.symlink_metadata().unwrap();
            let content = if path.ends_with(".git") {
                continue;
            } else if found.is_file() {
                let bytes = fs::read(&path).unwrap_or_default();
                let text = || String::from_utf8_lossy(&bytes).into_owned();
                if bytes.len() < 2000 {
                    text()
                } else {
                    vetto::event::Digest::of(&bytes).to_string()
                }
            } else {
                folders.extend(found.is_dir().then(|| path.clone()));
                format!("{:?}", fs::read_link(&path).ok())
            };
            let name = path.strip_prefix(&world.project).unwrap().to_owned();
            tree.insert(name, format!("{:o} {content}", found.mode()));
        }
    }
    tree
}

/// The refs, the stash and the index, once `git fsck` has passed.
#[track_caller]
fn git_state(world: &World) -> String {
    let script = "git fsck --no-dangling >&2 && cat .git/HEAD && git for-each-ref && git stash list && git ls-files -s";
    world.outside(script).ok()
}

/// The folder of the latest session's saved content.
fn store(world: &World) -> PathBuf {
    world.home.join(".vetto/undo-1").join(world.latest().file_name().unwrap())
}

/// What the latest session's record says of each step's changes.
fn changes(world: &World) -> Vec<Value> {
    let events = world.events_of("step_changed").into_iter().map(|event| event["meta"].clone());
    BTreeMap::from_iter(events.map(|meta| (meta["step"].as_u64(), meta))).into_values().collect()
}

/// A session whose shell reads its commands from the test.
struct Live {
    vetto: Child,
    output: BufReader<ChildStdout>,
}

impl Live {
    fn start(world: &World, options: &[&str]) -> Self {
        let mut command = world.command(VETTO);
        command
            .arg("run")
            .args(options)
            .args(["--", "sh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut vetto = command.stderr(Stdio::null()).spawn().unwrap();
        Self { output: BufReader::new(vetto.stdout.take().unwrap()), vetto }
    }

    /// Sends a command that prints one line, and gives that.
    fn send(&mut self, command: &str) -> String {
        writeln!(self.vetto.stdin.as_ref().unwrap(), "{command}").unwrap();
        let mut line = String::new();
        assert!(self.output.read_line(&mut line).unwrap() > 0, "the session ended at {command}");
        line.trim().to_owned()
    }

    /// Runs `script` as a step, and gives the pid of its shell.
    fn step(&mut self, script: &str) -> String {
        let script = format!("{{ {script}; }} </dev/null >/dev/null 2>&1; echo $$");
        self.send(&format!("sh -c {}", shlex::try_quote(&script).unwrap()))
    }

    fn end(mut self) {
        drop(self.vetto.stdin.take());
        assert!(self.vetto.wait().unwrap().success());
    }

    fn kill(mut self) {
        self.vetto.kill().unwrap();
        self.vetto.wait().unwrap();
    }
}

/// Waits until the journal in `store` has the end of every change.
fn await_settled(store: &Path) {
    wait_for("the journal to settle", || {
        let text = fs::read_to_string(store.join("journal.jsonl")).unwrap_or_default();
        let mut open = BTreeMap::new();
        for line in text.lines().flat_map(serde_json::from_str::<Value>) {
            for (kind, is_open) in [("before", true), ("after", false)] {
                open.extend(line[kind]["path"].as_str().map(|path| (path.to_owned(), is_open)));
            }
        }
        open.values().all(|is_open| !is_open).then_some(())
    });
}
