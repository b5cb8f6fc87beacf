//! The policy through the real binary: layers, what is in sight, secrets, git, and files that the
//! host runs later.

mod approved;
mod checkouts;
mod drafts;
mod earlier;
mod everyday;
mod git;
mod large_trees;
mod layers;
mod named;
mod overlaps;
mod protected;
mod review;
mod secrets;
mod sight;
mod sweep;
mod team;

use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::{Ran, World, wait_for};

/// A value that no pattern of the redactor knows.
const REAL: &str = "plum7orchard4lantern9";

/// In a script: lets the host act, and waits until it has.
const PAUSE: &str = "touch ready; until [ -e go ]; do sleep 0.01; done; rm ready go";

/// Starts `script`, and returns once it has reached [`PAUSE`].
fn paused(world: &World, options: &[&str], script: &str) -> Child {
    let mut session = world.session(options, script);
    let child = session.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_for("the script to pause", || world.path("ready").exists().then_some(()));
    child
}

/// Runs `script` inside, and `host` outside while it is at [`PAUSE`].
fn meanwhile(world: &World, options: &[&str], script: &str, host: &str) -> Ran {
    let child = paused(world, options, script);
    world.outside(&format!("{host}\ntouch go")).ok();
    child.wait_with_output().unwrap().into()
}

fn json(world: &World, args: &[&str]) -> Value {
    serde_json::from_str(&world.vetto(args).ok()).unwrap()
}

/// The paths of the held changes, from the top of the project, sorted.
fn held(world: &World) -> Vec<String> {
    let top = format!("{}/", world.project.display());
    let changes = json(world, &["review", "--json"]);
    let paths =
        changes.as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap().replace(&top, ""));
    let mut paths: Vec<_> = paths.collect();
    paths.sort();
    paths
}

/// Runs `script` inside, where it must succeed with no alarm and nothing held.
#[track_caller]
fn quietly(world: &World, options: &[&str], script: &str) -> String {
    let stdout = world.inside(options, &format!("set -e; {script}")).ok();
    assert_eq!(world.alarms(), [] as [Value; 0]);
    assert_eq!(held(world), [] as [String; 0]);
    stdout
}

fn repository() -> World {
    let world = World::new();
    world.git_init();
    world
}
