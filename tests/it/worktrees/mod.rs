//! Several sessions in one repository, each in a git worktree.

mod included;
mod making;
mod own;
mod sharing;

use crate::support::World;

/// A repository with one commit, and then whatever `script` does on the host.
fn repository(script: &str) -> World {
    let world = World::new();
    world.git_init();
    world.outside(&format!("set -e\n{script}")).ok();
    world
}

/// What `script` prints on the host, in the worktree `name`.
#[track_caller]
fn outside_in(world: &World, name: &str, script: &str) -> String {
    world.outside(&format!("cd ../project.worktrees/{name} && {script}")).ok()
}
