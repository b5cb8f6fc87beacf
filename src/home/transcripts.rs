//! Copies this project's transcripts in and out, so that a conversation resumes on either side.
//! A transcript only ever grows: nothing that the host has is changed or removed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::context::hashed_name;
use super::host::HostFiles;
use crate::agent::Transcripts;
use crate::fs::{FileMode, Folder, changed_at, regular_files};
use crate::policy::Places;

const MAX_FIRST_LINE: u64 = 1 << 20;
/// Holds, for each of the host's folders, the list of other projects' transcripts in it.
const FOREIGN: &str = "foreign";
/// Holds, for each of the host's folders, an empty file whose mtime is that of the last export.
const EXPORTED: &str = "carried";
/// How far a file's times can lag, since the kernel takes them from a coarse clock.
const CLOCK_LAG: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

/// Whose a transcript is.
#[derive(PartialEq, Eq)]
enum Owner {
    ThisProject,
    OtherProject,
    /// Its first line does not say, or not yet.
    Unknown,
}

/// One folder of transcripts. On the host it writes only beneath that folder.
pub struct TranscriptSync<'a> {
    pub kind: &'a Transcripts,
    pub host: HostFiles<'a>,
    /// The home inside.
    pub files: &'a Folder,
    /// Where [`FOREIGN`] and [`EXPORTED`] are.
    pub notes: &'a Folder,
}

impl TranscriptSync<'_> {
    pub fn sync(&self, direction: Direction) -> io::Result<()> {
        let top = self.host.inside(&self.kind.path);
        let inside = self.files.ensure_subfolder(&top)?;
        let host = match self.host.source(&top) {
            Some(real) => real,
            None if direction == Direction::In || inside.list()?.is_empty() => return Ok(()),
            None => {
                let missing = self.host.location(&top);
                if missing.symlink_metadata().is_ok() {
                    // The host's folder exists but may not be copied in, so nothing goes out either.
                    return Ok(());
                }
                missing
            }
        };
        let host = Folder::trusted(&host)?;
        let (from, to) =
            if direction == Direction::In { (&host, &inside) } else { (&inside, &host) };
        let copy = if direction == Direction::In { Self::import } else { Self::export };
        let Some((marker, subfolder)) = &self.kind.marked_by else { return copy(self, from, to) };
        for name in self.marked_folders(from, marker)? {
            let target = |inner: &String| {
                let own = match self.marked_folders(to, marker)?.into_iter().min() {
                    Some(own) => own,
                    None => self.create_marked_folder(to, marker, direction, &name)?,
                };
                to.ensure_subfolder(own.join(inner))
            };
            if let Ok(from) = from.subfolder(name.join(subfolder)) {
                copy(self, &from, &target(subfolder)?)?;
            }
            if let (Direction::In, Some(memory)) = (direction, &self.kind.memory)
                && let Ok(from) = from.subfolder(name.join(memory))
            {
                copy_newer(&from, &target(memory)?)?;
            }
        }
        Ok(())
    }

    /// The folders in `top` whose file `marker` names the working folder.
    fn marked_folders(&self, top: &Folder, marker: &str) -> io::Result<Vec<PathBuf>> {
        let cwd = self.host.places.cwd.as_os_str().as_encoded_bytes();
        let is_ours = |name: &PathBuf| {
            top.read(name.join(marker)).ok().flatten().is_some_and(|text| text.trim_ascii() == cwd)
        };
        Ok(top.list()?.into_iter().map(|(name, _)| name.into()).filter(is_ours).collect())
    }

    /// The agent finds the folder by its marker, so any name will do. It tells its model the name,
    /// so inside that is the host's `original`.
    fn create_marked_folder(
        &self,
        top: &Folder,
        marker: &str,
        direction: Direction,
        original: &Path,
    ) -> io::Result<PathBuf> {
        let cwd = self.host.places.cwd.as_os_str().as_encoded_bytes();
        let keeps_name = direction == Direction::In && top.metadata(original).is_none();
        let name =
            if keeps_name { original.into() } else { PathBuf::from(&hashed_name(cwd)[..16]) };
        top.write_with(name.join(marker), cwd, FileMode::Private, None)?;
        Ok(name)
    }

    /// Remembers which transcripts are other projects', so that each of those is read only once.
    fn import(&self, host: &Folder, inside: &Folder) -> io::Result<()> {
        let list = Path::new(FOREIGN).join(hashed_name(host.path().as_os_str().as_encoded_bytes()));
        let known = self.notes.read(&list)?.unwrap_or_default();
        let known: BTreeSet<PathBuf> = serde_json::from_slice(&known).unwrap_or_default();
        let mut foreign = BTreeSet::new();
        let result = self.for_each_transcript(host, |path| {
            if known.contains(&path) {
                foreign.insert(path);
            } else if size_and_mtime(inside, &path) != size_and_mtime(host, &path) {
                match self.owner(host, &path)? {
                    Owner::ThisProject => _ = append_missing(&path, host, inside)?,
                    Owner::OtherProject => _ = foreign.insert(path),
                    Owner::Unknown => {}
                }
            }
            Ok(())
        });
        if foreign != known {
            self.notes.write(list, &serde_json::to_vec(&foreign)?)?;
        }
        result
    }

    /// Only what has changed since the last export goes out, so what the user removed stays removed.
    fn export(&self, inside: &Folder, host: &Folder) -> io::Result<()> {
        let sides = [inside, host].map(|side| side.path().as_os_str().as_encoded_bytes());
        let marker = Path::new(EXPORTED).join(hashed_name(sides.concat()));
        let last_export = self.notes.metadata(&marker).and_then(|found| found.modified().ok());
        let began = SystemTime::now() - CLOCK_LAG;
        let mut diverged = None;
        self.for_each_transcript(inside, |path| {
            if inside.metadata(&path).map(|found| changed_at(&found)) >= last_export
                && size_and_mtime(inside, &path) != size_and_mtime(host, &path)
                && self.owner(inside, &path)? == Owner::ThisProject
                && !append_missing(&path, inside, host)?
            {
                diverged =
                    Some(format!("{} differs from the host's, which is kept", path.display()));
            }
            Ok(())
        })?;
        self.notes.write_with(marker, io::empty(), FileMode::Private, Some(began))?;
        diverged.map_or(Ok(()), |why| Err(io::Error::other(why)))
    }

    fn owner(&self, folder: &Folder, path: &Path) -> io::Result<Owner> {
        let Some(pointer) = &self.kind.folder_at else { return Ok(Owner::ThisProject) };
        let mut line = Vec::new();
        BufReader::new(folder.open_file(path)?.take(MAX_FIRST_LINE))
            .read_until(b'\n', &mut line)?;
        let first: Value = serde_json::from_slice(&line).unwrap_or_default();
        let Some(cwd) = first.pointer(pointer).and_then(Value::as_str).map(Path::new) else {
            return Ok(Owner::Unknown);
        };
        let Places { project, home, .. } = self.host.places;
        // A project that contains the home does not own the projects beneath it.
        let is_beneath = cwd.starts_with(project)
            && !home.starts_with(project)
            && !cwd.iter().any(|name| name == "..");
        Ok(if cwd == project || is_beneath { Owner::ThisProject } else { Owner::OtherProject })
    }

    /// Visits every transcript even if one fails, and returns the first error.
    fn for_each_transcript(
        &self,
        folder: &Folder,
        visit: impl FnMut(PathBuf) -> io::Result<()>,
    ) -> io::Result<()> {
        let is_transcript = |path: &PathBuf| {
            path.extension().is_some_and(|kind| kind == "jsonl")
                && !self.kind.skip.iter().any(|skipped| path.starts_with(skipped))
        };
        let files = regular_files(folder, Path::new(""))?;
        files.into_iter().filter(is_transcript).map(visit).fold(Ok(()), Result::and)
    }
}

/// These are equal for a file and our copy of it.
fn size_and_mtime(folder: &Folder, path: &Path) -> Option<(u64, SystemTime)> {
    folder.metadata(path).and_then(|found| Some((found.len(), found.modified().ok()?)))
}

/// Copies each file that `to` lacks, or has in an older version.
fn copy_newer(from: &Folder, to: &Folder) -> io::Result<()> {
    for path in regular_files(from, Path::new(""))? {
        let mtime = |folder| size_and_mtime(folder, &path).map(|(_, mtime)| mtime);
        if mtime(from) > mtime(to) {
            to.write_with(&path, from.open_file(&path)?, FileMode::Private, mtime(from))?;
        }
    }
    Ok(())
}

/// Gives `to` what it lacks of the transcript at `path`. Returns false if the two have diverged.
fn append_missing(path: &Path, from: &Folder, to: &Folder) -> io::Result<bool> {
    let mut source = from.open_file(path)?;
    let found = source.metadata()?;
    let Some(existing) = to.metadata(path) else {
        let is_in_the_way = |up: &&Path| to.metadata(up).is_some_and(|found| !found.is_dir());
        if let Some(up) = path.ancestors().skip(1).find(is_in_the_way) {
            return Err(io::Error::other(format!("{} is not a plain folder", up.display())));
        }
        to.write_with(path, source, FileMode::Private, found.modified().ok())?;
        return Ok(true);
    };
    if !start_alike(&mut to.open_file(path)?, &mut source, existing.len().min(found.len()))? {
        return Ok(false);
    }
    if existing.len() < found.len() {
        // An agent on the host may have the file open, so it is appended to and not replaced.
        let mut target = to.append(path)?;
        io::copy(&mut source, &mut target)?;
        target.set_modified(found.modified()?)?;
    }
    Ok(true)
}

/// Whether the next `length` bytes of both files are equal.
fn start_alike(a: &mut File, b: &mut File, mut length: u64) -> io::Result<bool> {
    let (mut left, mut right) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    while length > 0 {
        let size = length.min(left.len() as u64) as usize;
        a.read_exact(&mut left[..size])?;
        b.read_exact(&mut right[..size])?;
        if left[..size] != right[..size] {
            return Ok(false);
        }
        length -= size as u64;
    }
    Ok(true)
}
