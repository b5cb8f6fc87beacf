//! Saves git worktrees that a session made in its temporary folders, which end with it.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::fs::Folder;
use crate::policy::Places;
use crate::sys::HostPid;

const PRIVATE: [&str; 2] = ["/tmp", "/var/tmp"];

/// The temporary folders of a sandbox, each with its path inside. Without mounts there are none,
/// and a path inside is the host's.
#[derive(Default)]
pub struct TemporaryFolders(Vec<(PathBuf, Folder)>);

impl TemporaryFolders {
    /// The private folders of the sandbox whose command `pid` has not yet begun. Holding them open
    /// keeps their content after the sandbox has gone.
    pub fn mounted(pid: HostPid) -> io::Result<Self> {
        let open = |path| {
            Ok((PathBuf::from(path), Folder::trusted(format!("/proc/{pid}/root{path}").as_ref())?))
        };
        PRIVATE.into_iter().map(open).collect::<io::Result<_>>().map(Self)
    }

    fn open(&self, path: &Path) -> io::Result<Folder> {
        if self.0.is_empty() {
            return Folder::open(path);
        }
        let within =
            self.0.iter().find_map(|(top, folder)| Some((folder, path.strip_prefix(top).ok()?)));
        let (folder, rest) = within.ok_or(io::ErrorKind::NotFound)?;
        folder.subfolder(rest)
    }

    /// Copies each worktree of the project's repository that `is_temporary`. Returns a note for each.
    pub fn keep_worktrees(
        &self,
        places: &Places,
        is_temporary: impl Fn(&Path) -> bool,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        for path in places.linked_worktrees().into_iter().filter(|path| is_temporary(path)) {
            // One that cannot be opened was removed, or is an earlier session's.
            let Ok(worktree) = self.open(&path) else { continue };
            let kept = places.shared_store().join(format!("home-1/kept/{}", uuid::Uuid::now_v7()));
            let kept = kept.join(path.file_name().unwrap_or_default());
            let (path, at) = (path.display(), kept.display());
            notes.push(match Folder::trusted(&kept).and_then(|kept| copy(&worktree, &kept)) {
                Ok(()) => format!("the worktree {path} ended with the session; its files are kept at {at}"),
                Err(error) => format!("the worktree {path} ended with the session; only a part is kept at {at}: {error}"),
            });
        }
        notes
    }
}

/// Leaves out every `.git`, by which git on the host could be made to run the session's commands.
fn copy(from: &Folder, to: &Folder) -> io::Result<()> {
    let mut result = Ok(());
    for (name, kind) in from.list()?.into_iter().filter(|(name, _)| name != ".git") {
        result = result.and(match kind {
            FileType::Directory => from
                .writable_subfolder(&name)
                .and_then(|from| copy(&from, &to.ensure_subfolder(&name)?)),
            FileType::RegularFile => {
                from.open_file(&name).and_then(|file| to.copy(name.as_ref(), file))
            }
            _ => from.read_link(&name).map_or(Ok(()), |target| to.symlink(&name, &target)),
        });
    }
    result
}
