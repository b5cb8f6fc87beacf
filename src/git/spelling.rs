//! Git's own names on a file system that ignores case.

use crate::fs::fold_case;

/// The names that the functions of this module's parent compare.
const NAMES: &str = "HEAD alternates commondir config config.worktree exclude hooks index info logs \
    modules objects packed-refs refs reftable worktrees";

/// The absolute `path` with git's own names spelled as git spells them. `is_bare` decides for a
/// folder whose name does not show it to be git's.
pub fn respell(path: &[u8], is_bare: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let (mut spelled, mut inside) = (Vec::with_capacity(path.len()), false);
    for name in path.split(|&byte| byte == b'/').skip(1) {
        let folded = fold_case(name);
        let own = NAMES.split(' ').map(str::as_bytes).find(|it| it.eq_ignore_ascii_case(&folded));
        let own = own.filter(|_| inside || is_bare(&spelled));
        let is_git_dir = folded.ends_with(b".git");
        spelled.push(b'/');
        match own {
            Some(own) => spelled.extend(own),
            None if is_git_dir && !name.ends_with(b".git") => spelled.extend(&folded),
            None => spelled.extend(name),
        }
        // `site.git/src` is a folder of a working tree.
        inside = is_git_dir || own.is_some() || (inside && super::is_named_git_dir(&spelled));
    }
    spelled
}
