//! Takes this project's transcripts both ways, so that a conversation resumes on either side.
//! A transcript only ever grows: nothing that the host has is changed or removed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::folder::{Folder, name_for};
use super::store::Store;
use crate::policy::agent::Transcripts;

const MAX_FIRST_LINE: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    In,
    Out,
}

impl Store {
    pub fn carry_transcripts(&self, kind: &Transcripts, way: Way) -> io::Result<()> {
        let top = self.inside(&kind.path);
        let inside = self.files.make(&top)?;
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
        let Some((mark, within)) = &kind.marked_by else {
            return self.carry_all(from, to, kind, way);
        };
        for name in self.marked(from, mark)? {
            let Ok(from) = from.view(&name.join(within)) else { continue };
            let name = self.marked(to, mark)?.into_iter().min();
            let name = name.map_or_else(|| self.make_marked(to, mark), Ok)?;
            self.carry_all(&from, &to.make(name.join(within))?, kind, way)?;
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
        top.write(name.join(mark), cwd, 0, None).map(|()| name)
    }

    fn carry_all(
        &self,
        from: &Folder,
        to: &Folder,
        kind: &Transcripts,
        way: Way,
    ) -> io::Result<()> {
        let mut outcome = Ok(());
        for path in from.files(Path::new(""))? {
            if path.extension().is_some_and(|kind| kind == "jsonl") && !path.starts_with("memory") {
                outcome = outcome.and(self.carry(&path, from, to, kind, way));
            }
        }
        outcome
    }

    fn carry(
        &self,
        path: &Path,
        from: &Folder,
        to: &Folder,
        kind: &Transcripts,
        way: Way,
    ) -> io::Result<()> {
        let mut new = from.file(path)?;
        let (found, known) = (new.metadata()?, to.metadata(path));
        let stamp = |file: &std::fs::Metadata| (file.len(), file.modified().ok());
        if known.as_ref().is_some_and(|known| stamp(known) == stamp(&found))
            || !self.is_ours(&mut new, kind)?
        {
            return Ok(());
        }
        if let Some(known) = known {
            let same = same_start(&mut to.file(path)?, &mut new, known.len().min(found.len()))?;
            if !same && way == Way::Out {
                let name = path.display();
                return Err(io::Error::other(format!(
                    "{name} differs from the host's, which is kept"
                )));
            }
            if !same || known.len() >= found.len() {
                return Ok(());
            }
            // An agent on the host may have the file open, so it is added to and not replaced.
            let mut old = to.append(path)?;
            io::copy(&mut new, &mut old)?;
            return old.set_modified(found.modified()?);
        }
        let is_in_the_way = |up: &&Path| to.metadata(up).is_some_and(|found| !found.is_dir());
        if let Some(up) = path.ancestors().skip(1).find(is_in_the_way) {
            return Err(io::Error::other(format!("{} is not a plain folder", up.display())));
        }
        to.write(path, new, 0, found.modified().ok())
    }

    fn is_ours(&self, file: &mut File, kind: &Transcripts) -> io::Result<bool> {
        let Some(pointer) = &kind.folder_at else { return Ok(true) };
        let mut line = Vec::new();
        BufReader::new(Read::by_ref(file).take(MAX_FIRST_LINE)).read_until(b'\n', &mut line)?;
        file.rewind()?;
        let first: Value = serde_json::from_slice(&line).unwrap_or_default();
        let folder = first.pointer(pointer).and_then(Value::as_str).map(Path::new);
        let project = &self.host.places.project;
        Ok(folder.is_some_and(|folder| {
            let beneath =
                folder.starts_with(project) && !self.host.places.home.starts_with(project);
            folder == project || beneath && !folder.iter().any(|name| name == "..")
        }))
    }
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
