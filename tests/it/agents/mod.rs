//! The private home, agents' state and toolchains, with `sh` standing in for an agent.
//! The real agents and toolchains are tested by tests/agents/run.

mod desktop;
mod home;
mod login;
mod programs;
mod setup;
mod state;
mod told;
mod without_mounts;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Child, Command};

use serde_json::Value;

use crate::support::{World, wait_for};

const CLAUDE: &[&str] = &["--agent", "claude"];

fn script(world: &World, path: &str, content: &str) {
    fs::set_permissions(world.write(path, content), fs::Permissions::from_mode(0o755)).unwrap();
}

fn link(world: &World, path: &str, target: &str) {
    let path = world.path(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    symlink(target, path).unwrap();
}

/// A session that runs `before`, waits until [`resume`] and then runs `after`.
fn paused(world: &World, options: &[&str], before: &str, after: &str) -> Child {
    pause(world, |script| world.session(options, script), before, after)
}

fn pause(world: &World, session: impl Fn(&str) -> Command, before: &str, after: &str) -> Child {
    let script = format!(
        "set -e; {before}; touch paused; until [ -e resume ]; do sleep 0.05; done; {after}"
    );
    let child = session(&script).spawn().unwrap();
    wait_for("the session to pause", || world.path("paused").exists().then_some(()));
    child
}

fn resume(world: &World, mut session: Child) {
    world.write("resume", "");
    assert!(session.wait().unwrap().success());
}

/// A command that saves `content` by rename.
fn save(path: &str, content: &Value) -> String {
    format!("echo '{content}' > {path}.tmp && mv {path}.tmp {path}")
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// The names of the files whose changes the latest session held.
fn held(world: &World) -> Vec<String> {
    let name = |event: &Value| {
        event["meta"]["path"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
    };
    let mut names = Vec::from_iter(world.events_of("change_held").iter().map(name));
    names.sort();
    names
}
