//! `--worktree`: moves this process into the worktree, which is made first if need be.

use super::Failure;
use super::failure::say;
use super::fallback::with_fallback;
use super::launch::failure;
use crate::session::Options;
use crate::session::worktrees::Worktree;

pub fn enter(options: &mut Options, attended: bool) -> Result<(), Failure> {
    let Some(worktree) = Worktree::lock(options).map_err(failure)? else { return Ok(()) };
    let mut notes = Vec::new();
    if let Some(mut setup) = worktree.preparation(options).map_err(failure)? {
        notes = with_fallback(&mut setup, attended, |setup| worktree.create(setup, options))?;
    }
    notes.extend(worktree.enter(options).map_err(failure)?);
    notes.iter().for_each(|note| say(note));
    Ok(())
}
