//! Sessions that outlive their terminal: detach, attach, hang-ups, the dashboard and the socket.

mod attach;
mod dashboard;
mod hang_up;
mod names;
mod random;
mod socket;

use serde_json::Value;

use crate::support::{World, wait_for};

/// The prefix and `b`.
const DETACH: &str = "\x1cb";

/// Starts `script` with no terminal, under `name`.
#[track_caller]
fn detached(world: &World, name: &str, options: &[&str], script: &str) {
    let arguments = [&["tui", "--detach", "--name", name], options, &["--", "sh", "-c", script]];
    assert_eq!(world.vetto(&arguments.concat()).ok(), format!("{name}\n"));
}

fn ps(world: &World) -> Vec<Value> {
    serde_json::from_str(&world.vetto(&["ps", "--json"]).ok()).unwrap()
}

/// The status of the session `name`, once its `field` has `value`.
#[track_caller]
fn status_with(world: &World, name: &str, field: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    wait_for(&format!("{name} to have {field} = {value}"), || {
        ps(world).into_iter().find(|status| status["name"] == name && status[field] == value)
    })
}
