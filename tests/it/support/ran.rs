//! Runs a command to its end, and proves that what a test meant to try was tried.
//!
//! "The secret did not show" and "the write failed" also hold if vetto never started or the script
//! has a typo. So [`Ran::of`] fails the test in those cases, and a test that expects vetto to
//! refuse must say so with [`Ran::refused`].

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use super::{VETTO, World, events_in};

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    /// Runs `command`. If it is a `vetto run`, the record must show that the sandbox ran it.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let (ran, recorded) = Self::with_proof(command);
        assert!(recorded || !is_session(command), "vetto did not run {command:?}: {ran:#?}");
        let is_typo = |line: &str| {
            [": not found", ": command not found"].iter().any(|end| line.ends_with(end))
                || ["Syntax error", "syntax error", "SyntaxError"]
                    .iter()
                    .any(|it| line.contains(it))
        };
        assert!(!ran.stderr.lines().any(is_typo), "the script is broken: {command:?}: {ran:#?}");
        ran
    }

    /// Runs a vetto that must end with an error, and start no command in a sandbox.
    #[track_caller]
    pub fn refused(command: &mut Command) -> Self {
        let (ran, recorded) = Self::with_proof(command);
        assert!(!recorded && ran.code != 0, "vetto did not refuse {command:?}: {ran:#?}");
        assert!(!ran.stderr.contains("panicked"), "{ran:#?}");
        ran
    }

    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    /// Also says whether a new session's log shows a sandbox that was built and ended in order.
    fn with_proof(command: &mut Command) -> (Self, bool) {
        let earlier = sessions(command);
        let ran = Self::from(command.output().unwrap());
        let is_complete = |session: &PathBuf| {
            let events = events_in(session);
            let has = |kind: &str| events.iter().any(|event| event["type"] == kind);
            // `--verify` first runs vetto's own probes, as a session of their own.
            let is_probe = events.first().is_some_and(|first| first["meta"]["argv0"] == "vetto");
            !is_probe
                && has("enforcement_constructed")
                && has("session_ended")
                && !has("backend_error")
        };
        (ran, sessions(command).difference(&earlier).any(is_complete))
    }
}

fn is_session(command: &Command) -> bool {
    let words = Vec::from_iter([command.get_program()].into_iter().chain(command.get_args()));
    words.windows(2).any(|pair| pair == [VETTO, "run"])
        && !words.iter().any(|word| *word == "--dry-run" || *word == "--help")
}

/// The session folders in the `$VETTO_HOME` of `command`, if it starts a session.
fn sessions(command: &Command) -> HashSet<PathBuf> {
    let variable =
        |name: &str| command.get_envs().find(|(key, _)| *key == OsStr::new(name))?.1.map(Path::new);
    let Some(home) = variable("HOME").filter(|_| is_session(command)) else {
        return HashSet::new();
    };
    let store = variable("VETTO_HOME").unwrap_or(Path::new("~/.vetto"));
    let from_cwd = |_| command.get_current_dir().unwrap_or(home).join(store);
    let folder = store.strip_prefix("~").map_or_else(from_cwd, |it| home.join(it)).join("sessions");
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.join("events.jsonl").exists()).collect()
}

#[test]
#[should_panic = "vetto did not run"]
fn a_session_that_never_starts_fails_its_test() {
    let world = World::new();
    world.inside(&[], "true").ok();
    world.write("~/.vetto/policy.toml", "typo = 1\n");
    world.inside(&[], "cat .env");
}

#[test]
#[should_panic = "the script is broken"]
fn a_misspelt_program_fails_its_test() {
    World::new().inside(&[], "cta .env; true");
}

#[test]
#[should_panic = "vetto did not refuse"]
fn a_command_that_fails_is_no_refusal() {
    World::new().refused(&[], "echo no >&2; exit 125");
}
