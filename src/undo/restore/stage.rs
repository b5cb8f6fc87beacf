//! Writes the new files of a restore under their temporary names.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use rustix::fs::{Mode, OFlags};

use super::intent::set_mode;
use crate::fs::{hard_link, open_no_symlinks, parent_and_name};
use crate::undo::contents::{Contents, Source, open_version};
use crate::undo::error::{Error, cannot};
use crate::undo::node::{FileState, Node, SMALL};
use crate::undo::plan::Edit;

/// Fewer files than this are not worth a thread of their own.
const MIN_SHARE: usize = 200;
const MAX_THREADS: usize = 8;

pub struct Staged<'a> {
    pub path: &'a Path,
    pub edit: &'a Edit,
    pub at: &'a Path,
    /// The file is still in the project, under a name that it is about to lose.
    pub is_moved: bool,
}

/// Writes `all`, in which a folder comes before its entries. Gives what each has become.
pub fn stage(contents: &Contents, all: &[Staged]) -> Result<Vec<Node>, Error> {
    let mut nodes = Vec::from_iter(all.iter().map(|it| it.edit.to.node.clone()));
    // Names that shared an inode do so again.
    let (mut firsts, mut links, mut files) = (HashMap::default(), Vec::new(), Vec::new());
    for (staged, node) in all.iter().zip(&mut nodes) {
        match *node {
            Node::File(file) if file.linked && firsts.contains_key(&(file.version, file.mode)) => {
                links.push((staged, node, firsts[&(file.version, file.mode)]));
            }
            Node::File(file) => {
                firsts.extend(file.linked.then_some(((file.version, file.mode), staged.at)));
                files.push((staged, node));
            }
            _ => write_other(staged.at, node).map_err(cannot("restore", staged.path))?,
        }
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let share = files.len().div_ceil(threads).max(MIN_SHARE);
    let write_share = |share: &mut [(&Staged, &mut Node)]| {
        share.iter_mut().try_for_each(|(staged, node)| {
            let written =
                write_file(contents, staged, node).map_err(cannot("restore", staged.path));
            written.map(|file| **node = Node::File(file))
        })
    };
    std::thread::scope(|scope| {
        let threads =
            Vec::from_iter(files.chunks_mut(share).map(|share| scope.spawn(|| write_share(share))));
        threads
            .into_iter()
            .try_for_each(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    for (staged, node, first) in links {
        let linked = open_no_symlinks(first, OFlags::PATH).and_then(|file| link(&file, staged.at));
        *node = Node::File(linked.map_err(cannot("restore", staged.path))?);
    }
    Ok(nodes)
}

fn write_other(at: &Path, node: &mut Node) -> io::Result<()> {
    let (parent, name) = parent_and_name(at)?;
    let parent = open_no_symlinks(parent, OFlags::PATH | OFlags::DIRECTORY)?;
    match node {
        Node::Folder(mode) => {
            rustix::fs::mkdirat(&parent, name, Mode::RWXU)?;
            set_mode(at, *mode | 0o700)
        }
        Node::Link(target) => Ok(rustix::fs::symlinkat(&*target, &parent, name)?),
        Node::Ref { value, packed } => {
            *packed = false;
            create(at)?.write_all(format!("{value}\n").as_bytes())
        }
        _ => Err(io::Error::other("it is neither a file, a link nor a folder")),
    }
}

fn write_file(contents: &Contents, staged: &Staged, node: &Node) -> io::Result<FileState> {
    let (Staged { edit, at, .. }, FileState { mode, version, known_by_time, .. }) =
        (staged, node.file().ok_or(io::ErrorKind::InvalidInput)?);
    if let Some(Source::Live(path)) = edit.to.source.as_ref().filter(|_| staged.is_moved) {
        return link(&open_version(path, version, OFlags::PATH)?, at);
    }
    let mut file = create(at)?;
    file.set_permissions(Permissions::from_mode(*mode & 0o777))?;
    contents.open(&edit.to)?.copy_to(&mut file)?;
    if *mode > 0o777 {
        file.set_permissions(Permissions::from_mode(*mode))?;
    }
    // A source file that is put back must look newer than what was built from its replacement.
    if !edit.to.is_merged() && (edit.now.file().is_none() || version.len > SMALL || *known_by_time)
    {
        file.set_modified(
            SystemTime::UNIX_EPOCH + Duration::from_nanos(version.modified.max(0) as u64),
        )?;
    }
    Ok(FileState::of(&file.metadata()?))
}

fn create(path: &Path) -> io::Result<File> {
    open_no_symlinks(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)
}

fn link(file: &File, at: &Path) -> io::Result<FileState> {
    let (parent, name) = parent_and_name(at)?;
    hard_link(file, &open_no_symlinks(parent, OFlags::PATH | OFlags::DIRECTORY)?, name.as_ref())?;
    Ok(FileState::of(&file.metadata()?))
}
