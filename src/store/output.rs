//! A file that the user asked for, which may lie where the agent can write.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::{Error, cannot};
use crate::fs::{Destination, FileMode, normalize, parent_and_name};
use crate::policy::expand_home;

pub struct Output {
    pub path: PathBuf,
    destination: Destination,
}

impl Output {
    /// Reads an option that names such a file.
    pub fn option() -> impl TypedValueParser<Value = PathBuf> {
        PathBufValueParser::new().try_map(|path| {
            if path == Path::new("-") {
                return Err("name a file; without one, `vetto report` and `vetto events --json` print to stdout");
            }
            Ok(expand_home(path))
        })
    }

    /// Checks that `path` can be written and is no link, FIFO or device. Nothing is created yet.
    pub fn prepare(path: &Path) -> Result<Self, Error> {
        let prepare = || {
            let (folder, _) = parent_and_name(path)?;
            if !folder.as_os_str().is_empty() {
                refuse_link_out_of_cwd(folder)?;
            }
            let destination = Destination::open(path)?;
            destination.check_writable()?;
            io::Result::Ok(Self { path: path.into(), destination })
        };
        prepare().map_err(cannot("write", path))
    }

    /// Puts a new 0600 file with `content` at the name, all at once, and returns it open.
    pub fn replace(&self, mut content: impl Read) -> Result<File, Error> {
        self.replace_with(|file| io::copy(&mut content, file).map(drop))
    }

    pub fn replace_with(
        &self,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<File, Error> {
        self.destination.replace(FileMode::Private, fill).map_err(cannot("write", &self.path))
    }
}

/// An earlier session could have left a link in the current folder, in place of `folder`.
fn refuse_link_out_of_cwd(folder: &Path) -> io::Result<()> {
    let here = match std::env::current_dir() {
        // A deleted folder holds no link.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        here => here?,
    };
    if normalize(&here.join(folder)).starts_with(&here)
        && let real = folder.canonicalize()?
        && !real.starts_with(&here)
    {
        let real = real.display();
        return Err(io::Error::other(format!(
            "a symbolic link leads out of the current folder; name its target, {real}"
        )));
    }
    Ok(())
}
