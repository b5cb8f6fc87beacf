//! The programs that a stopped rebase, `am` or cherry-pick would run when the user continues it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{MAX_BYTES, config};
use crate::fs::{changed_at, read_no_symlinks};

/// Takes the commands out of a file's bytes. `None` stands for no file.
type Strip = fn(&[u8]) -> Option<Vec<u8>>;

const STATE: [(&str, &str, Strip); 5] = [
    ("rebase-merge", "git-rebase-todo", without_exec),
    ("rebase-merge", "strategy", built_in_strategy),
    ("rebase-apply", "strategy", built_in_strategy),
    ("rebase-apply", "apply-opt", plain_apply_options),
    ("sequencer", "opts", without_strategy),
];

/// Each file that names a program and changed after `since`, in `git_dirs` and their worktrees:
/// its path, and its content without the commands, or `None` if the whole file must go.
pub fn left_with_commands(
    git_dirs: &[&Path],
    since: SystemTime,
) -> Vec<(PathBuf, Option<Vec<u8>>)> {
    let worktrees = git_dirs.iter().flat_map(|it| it.join("worktrees").read_dir()).flatten();
    let mut all: BTreeSet<_> = worktrees.flatten().map(|entry| entry.path()).collect();
    all.extend(git_dirs.iter().map(|it| it.to_path_buf()));
    let is_new = |path: &Path| path.symlink_metadata().is_ok_and(|it| changed_at(&it) >= since);
    let mut found = Vec::new();
    for git_dir in &all {
        for (folder, name, strip) in STATE {
            let folder = git_dir.join(folder);
            let path = if folder.is_symlink() { folder.clone() } else { folder.join(name) };
            if !is_new(&path) && !is_new(&folder) {
                continue;
            }
            match read_no_symlinks(&path, MAX_BYTES) {
                Ok(bytes) if strip(&bytes).as_ref() == Some(&bytes) => {}
                Ok(bytes) => found.push((path, strip(&bytes))),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                // What cannot be read may hold anything.
                Err(_) => found.push((path, None)),
            }
        }
    }
    found.dedup();
    found
}

fn without_exec(todo: &[u8]) -> Option<Vec<u8>> {
    let is_exec = |line: &[u8]| {
        matches!(line.trim_ascii().split(u8::is_ascii_whitespace).next(), Some(b"exec" | b"x"))
    };
    let lines = todo.split_inclusive(|&byte| byte == b'\n');
    Some(lines.filter(|line| !is_exec(line)).flatten().copied().collect())
}

/// For any other strategy, git runs the program `git-merge-NAME`.
fn built_in_strategy(name: &[u8]) -> Option<Vec<u8>> {
    let mut known = "ort recursive resolve octopus ours subtree".split(' ');
    known.any(|it| it.as_bytes() == name.trim_ascii_end()).then(|| name.to_vec())
}

fn without_strategy(options: &[u8]) -> Option<Vec<u8>> {
    let settings = config::parse(&String::from_utf8_lossy(options))?;
    let mut strategies = config::values(&settings, "options.strategy");
    strategies.all(|it| built_in_strategy(it.as_bytes()).is_some()).then(|| options.to_vec())
}

/// Other options of `git apply` choose where it writes.
fn plain_apply_options(options: &[u8]) -> Option<Vec<u8>> {
    let plain =
        ["-C", "-p", "-q", "--whitespace=", "--ignore-", "--reject", "--exclude=", "--include="];
    let words = shlex::split(str::from_utf8(options).ok()?)?;
    words.iter().all(|word| plain.iter().any(|it| word.starts_with(it))).then(|| options.to_vec())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;

    #[test]
    fn commands_are_taken_out_and_the_rest_stays() {
        let folder = tempfile::tempdir().unwrap();
        let git_dir = folder.path().canonicalize().unwrap();
        for (name, text) in [
            ("rebase-merge/git-rebase-todo", "pick 1 exec x\n\t x\t./a\r\n# exec\nexec ./b"),
            ("rebase-merge/strategy", "ort\n"),
            ("rebase-apply/apply-opt", " '-p1'\n"),
            ("worktrees/w/rebase-merge/strategy", "mine\n"),
            ("worktrees/w/sequencer/opts", "[options]\n\tStrategy = mine\n"),
        ] {
            fs::create_dir_all(git_dir.join(name).parent().unwrap()).unwrap();
            fs::write(git_dir.join(name), text).unwrap();
        }
        let found = left_with_commands(&[&git_dir], SystemTime::UNIX_EPOCH);
        let kept = Vec::from_iter(found.iter().map(|(path, kept)| {
            (
                path.strip_prefix(&git_dir).unwrap().to_str().unwrap(),
                kept.as_deref().unwrap_or_default(),
            )
        }));
        let expected: [(_, &[u8]); 3] = [
            ("rebase-merge/git-rebase-todo", b"pick 1 exec x\n# exec\n"),
            ("worktrees/w/rebase-merge/strategy", b""),
            ("worktrees/w/sequencer/opts", b""),
        ];
        assert_eq!(kept, expected);
        let later = SystemTime::now() + Duration::from_secs(60);
        assert_eq!(left_with_commands(&[&git_dir], later), []);
    }
}
