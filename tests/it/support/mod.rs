//! A throwaway home with a project in it, and ways to run commands inside and outside the sandbox.

mod ran;
mod spawn;
pub mod tmux;
pub mod user;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use ran::Ran;
use serde_json::Value;

pub const VETTO: &str = env!("CARGO_BIN_EXE_vetto");

/// A made-up token, joined at run time so that no scanner takes this file for a leak.
pub fn token() -> String {
    ["ghp", "_", "Zk3vQ8mW1xT6bN4rJ9cY2hL7dF5sA0pE8uGi"].concat()
}

/// Polls until `ready` gives a value. The limit only ends a test that would hang.
pub fn wait_for<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The events of the session whose folder is `session`, as far as they are written.
#[track_caller]
fn events_in(session: &Path) -> Vec<Value> {
    let log = fs::read_to_string(session.join("events.jsonl")).unwrap();
    let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub struct World {
    root: tempfile::TempDir,
    pub home: PathBuf,
    pub project: PathBuf,
}

impl World {
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("vt").tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        let project = home.join("project");
        fs::create_dir_all(&project).unwrap();
        Self { root, home, project }
    }

    /// The folder above the home.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// `~/x` is in the home; any other relative path is in the project.
    pub fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| self.project.join(path), |rest| self.home.join(rest))
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// `program` in the project, with a plain environment and no input.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.project).stdin(Stdio::null());
        command.env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("LANG", "C.UTF-8").env("TERM", "xterm-256color").env("SHELL", "/bin/sh");
        command
    }

    #[track_caller]
    pub fn vetto(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(VETTO).args(args))
    }

    /// `script` with no sandbox.
    #[track_caller]
    pub fn outside(&self, script: &str) -> Ran {
        Ran::of(self.command("sh").args(["-c", script]))
    }

    /// `vetto run OPTIONS -- sh -c SCRIPT`, ready to start.
    pub fn session(&self, options: &[&str], script: &str) -> Command {
        let mut command = self.command(VETTO);
        command.arg("run").args(options).args(["--", "sh", "-c", script]);
        command
    }

    /// A session that vetto must refuse to start.
    #[track_caller]
    pub fn refused(&self, options: &[&str], script: &str) -> Ran {
        Ran::refused(&mut self.session(options, script))
    }

    /// `script` in the sandbox. The test fails if it did not run there.
    #[track_caller]
    pub fn inside(&self, options: &[&str], script: &str) -> Ran {
        Ran::of(&mut self.session(options, script))
    }

    /// Makes the project a repository with one commit.
    pub fn git_init(&self) {
        self.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        self.write("README", "hello\n");
        self.outside("git init -q -b main && git add README && git commit -qm first").ok();
    }

    /// The folder of the latest session.
    #[track_caller]
    pub fn latest(&self) -> PathBuf {
        let sessions = fs::read_dir(self.home.join(".vetto/sessions")).unwrap();
        sessions.map(|entry| entry.unwrap().path()).max().unwrap()
    }

    /// The latest session's events.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        events_in(&self.latest())
    }

    /// The latest session's events of one type.
    #[track_caller]
    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["type"] == kind).collect()
    }

    /// The latest session's denials that no preset foresaw.
    #[track_caller]
    pub fn alarms(&self) -> Vec<Value> {
        let alarm =
            |event: &Value| event["decision"] == "deny" && event["meta"]["expected"] != true;
        self.events().into_iter().filter(alarm).collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // A session outlives its terminal.
        for entry in fs::read_dir(self.home.join(".vetto/live")).into_iter().flatten().flatten() {
            if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".sock") {
                let _ = self.command(VETTO).current_dir("/").args(["stop", name]).output();
            }
        }
        // Sessions leave folders that their owner cannot enter, such as an overlay's work folder.
        if fs::remove_dir_all(self.root()).is_err() {
            let _ = Command::new("chmod").args(["-Rf", "u+rwx"]).arg(self.root()).status();
        }
    }
}
