//! Takes this project's transcripts both ways, so that a conversation resumes on either side.
//! A transcript only ever grows: nothing that the host has is changed or removed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::name_for;
use super::store::Store;
use crate::agent::Transcripts;
use crate::fs::changed_at;
use crate::fs::{FileMode, Folder, regular_files};
use crate::policy::Places;

const MAX_FIRST_LINE: u64 = 1 << 20;
/// Holds, for each of the host's folders, the list of other projects' transcripts in it.
const FOREIGN: &str = "foreign";
/// Holds, for each of the host's folders, an empty file with the time when transcripts last went there.
const CARRIED: &str = "carried";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    In,
    Out,
}

impl Store {
    pub fn carry_transcripts(&self, kind: &Transcripts, way: Way) -> io::Result<()> {
        let top = self.inside(&kind.path);
        let inside = self.files.ensure_subfolder(&top)?;
        let host = match self.source(&top) {
            Some(real) => real,
            None if way == Way::In || inside.list()?.is_empty() => return Ok(()),
            // Where the host has it but it may not be brought in, nothing goes out either.
            None => match self.on_host(&top) {
                path if path.symlink_metadata().is_ok() => return Ok(()),
                path => path,
            },
        };
        let host = Folder::trusted(&host)?;
        let (from, to) = if way == Way::In { (&host, &inside) } else { (&inside, &host) };
        let carry_all = if way == Way::In { Self::carry_in } else { Self::carry_out };
        let Some((mark, within)) = &kind.marked_by else {
            return carry_all(self, from, to, kind);
        };
        for name in self.marked(from, mark)? {
            let Ok(from) = from.subfolder(&name.join(within)) else { continue };
            let name = self.marked(to, mark)?.into_iter().min();
            let name = name.map_or_else(|| self.make_marked(to, mark), Ok)?;
            carry_all(self, &from, &to.ensure_subfolder(name.join(within))?, kind)?;
        }
        Ok(())
    }

    /// The folders in `top` whose file `mark` names the working folder.
    fn marked(&self, top: &Folder, mark: &str) -> io::Result<Vec<PathBuf>> {
        let cwd = self.host.places.cwd.as_os_str().as_encoded_bytes();
        let is_ours = |name: &PathBuf| {
            top.read(name.join(mark)).ok().flatten().is_some_and(|text| text.trim_ascii() == cwd)
        };
        Ok(top.list()?.into_iter().map(|(name, _)| name.into()).filter(is_ours).collect())
    }

    /// Makes such a folder. The agent finds it by its mark, whatever its name.
    fn make_marked(&self, top: &Folder, mark: &str) -> io::Result<PathBuf> {
        let cwd = self.host.places.cwd.as_os_str().as_encoded_bytes();
        let name = PathBuf::from(&name_for(cwd)[..16]);
        top.write(name.join(mark), cwd).map(|()| name)
    }

    /// A folder that projects share is sorted only once: a transcript's first line never changes.
    fn carry_in(&self, host: &Folder, inside: &Folder, kind: &Transcripts) -> io::Result<()> {
        let list = Path::new(FOREIGN).join(name_for(host.path().as_os_str().as_encoded_bytes()));
        let known = self.top.read(&list)?.unwrap_or_default();
        let known: BTreeSet<PathBuf> = serde_json::from_slice(&known).unwrap_or_default();
        let mut foreign = BTreeSet::new();
        let outcome = each_transcript(host, |path| {
            if known.contains(&path) {
                foreign.insert(path);
            } else if stamp(inside, &path) != stamp(host, &path) {
                match self.is_ours(host, &path, kind)? {
                    Some(true) => drop(carry(&path, host, inside)?),
                    Some(false) => drop(foreign.insert(path)),
                    None => {}
                }
            }
            Ok(())
        });
        if foreign != known {
            self.top.write(list, &serde_json::to_vec(&foreign)?[..])?;
        }
        outcome
    }

    /// Only what has changed since the last time goes out, so what the user removed stays removed.
    fn carry_out(&self, inside: &Folder, host: &Folder, kind: &Transcripts) -> io::Result<()> {
        let sides = [inside.path(), host.path()].map(|path| path.as_os_str().as_encoded_bytes());
        let mark = Path::new(CARRIED).join(name_for(sides.concat()));
        let last = self.top.metadata(&mark).and_then(|found| found.modified().ok());
        // A file's times come from a coarser clock.
        let began = SystemTime::now() - Duration::from_millis(20);
        let mut differing = None;
        each_transcript(inside, |path| {
            if inside.metadata(&path).map(|found| changed_at(&found)) >= last
                && stamp(inside, &path) != stamp(host, &path)
                && self.is_ours(inside, &path, kind)? == Some(true)
                && !carry(&path, inside, host)?
            {
                differing =
                    Some(format!("{} differs from the host's, which is kept", path.display()));
            }
            Ok(())
        })?;
        self.top.write_with(mark, io::empty(), FileMode::Private, Some(began))?;
        differing.map_or(Ok(()), |why| Err(io::Error::other(why)))
    }

    /// `None` if its first line does not say, or not yet.
    fn is_ours(
        &self,
        folder: &Folder,
        path: &Path,
        kind: &Transcripts,
    ) -> io::Result<Option<bool>> {
        let Some(pointer) = &kind.folder_at else { return Ok(Some(true)) };
        let mut line = Vec::new();
        BufReader::new(folder.open_file(path)?.take(MAX_FIRST_LINE))
            .read_until(b'\n', &mut line)?;
        let first: Value = serde_json::from_slice(&line).unwrap_or_default();
        let Places { project, home, .. } = &self.host.places;
        Ok(first.pointer(pointer).and_then(Value::as_str).map(Path::new).map(|folder| {
            let beneath = folder.starts_with(project) && !home.starts_with(project);
            folder == project || beneath && !folder.iter().any(|name| name == "..")
        }))
    }
}

/// One that fails does not stop the others.
fn each_transcript(
    folder: &Folder,
    visit: impl FnMut(PathBuf) -> io::Result<()>,
) -> io::Result<()> {
    let is_one = |path: &PathBuf| {
        path.extension().is_some_and(|kind| kind == "jsonl") && !path.starts_with("memory")
    };
    regular_files(&folder, Path::new(""))?
        .into_iter()
        .filter(is_one)
        .map(visit)
        .fold(Ok(()), Result::and)
}

/// A copy has its original's.
fn stamp(folder: &Folder, path: &Path) -> Option<(u64, SystemTime)> {
    folder.metadata(path).and_then(|found| Some((found.len(), found.modified().ok()?)))
}

/// Gives `to` what it lacks of the transcript at `path`. False if the two have parted ways.
fn carry(path: &Path, from: &Folder, to: &Folder) -> io::Result<bool> {
    let mut new = from.open_file(path)?;
    let found = new.metadata()?;
    let Some(known) = to.metadata(path) else {
        let is_in_the_way = |up: &&Path| to.metadata(up).is_some_and(|found| !found.is_dir());
        if let Some(up) = path.ancestors().skip(1).find(is_in_the_way) {
            return Err(io::Error::other(format!("{} is not a plain folder", up.display())));
        }
        return to.write_with(path, new, FileMode::Private, found.modified().ok()).map(|()| true);
    };
    let same = same_start(&mut to.open_file(path)?, &mut new, known.len().min(found.len()))?;
    if same && known.len() < found.len() {
        // An agent on the host may have the file open, so it is added to and not replaced.
        let mut old = to.append(path)?;
        io::copy(&mut new, &mut old)?;
        old.set_modified(found.modified()?)?;
    }
    Ok(same)
}

/// Whether the next `length` bytes of both files are equal.
fn same_start(a: &mut File, b: &mut File, mut length: u64) -> io::Result<bool> {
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
