//! A file that the user asked for, which may lie where the agent can write.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use super::{Error, cannot};
use crate::fs::normalize;
use crate::policy::expand_home;

/// A name in a folder that is held open, so that a link planted later leads nowhere.
pub struct Output {
    pub path: PathBuf,
    folder: File,
    name: OsString,
}

impl Output {
    /// Reads an option that names such a file.
    pub fn option() -> impl TypedValueParser<Value = PathBuf> {
        PathBufValueParser::new().try_map(|path| match path == Path::new("-") {
            true => Err("name a file; without one, `vetto report` and `vetto events --json` print to stdout"),
            false => Ok(expand_home(path)),
        })
    }

    /// Checks that `path` can be written and is no link, FIFO or device. Nothing is created yet.
    pub fn prepare(path: &Path) -> Result<Self, Error> {
        let prepare = || {
            let name = path.file_name().ok_or_else(|| io::Error::other("it names no file"))?;
            let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
            parent.map_or(Ok(()), refuse_way_out)?;
            let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
            let folder =
                File::from(rustix::fs::open(parent.unwrap_or(".".as_ref()), flags, Mode::empty())?);
            rustix::fs::accessat(&folder, ".", rustix::fs::Access::WRITE_OK, AtFlags::empty())?;
            if let Ok(found) = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                let refused = match FileType::from_raw_mode(found.st_mode) {
                    FileType::RegularFile if found.st_nlink == 1 => None,
                    FileType::RegularFile => Some("a file with several hard links"),
                    FileType::Symlink => Some("a symbolic link"),
                    _ => Some("something that is not a regular file"),
                };
                if let Some(what) = refused {
                    return Err(io::Error::other(format!("refusing to write to {what}")));
                }
            }
            Ok(Self { path: path.into(), folder, name: name.into() })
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
        let draft = format!(".vetto-{}", uuid::Uuid::now_v7().simple());
        let replace = || {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(rustix::fs::openat(
                &self.folder,
                &draft,
                flags,
                Mode::RUSR | Mode::WUSR,
            )?);
            fill(&mut file)?;
            rustix::fs::renameat(&self.folder, &draft, &self.folder, &self.name)?;
            Ok(file)
        };
        replace().map_err(cannot("write", &self.path)).inspect_err(|_| {
            // The first error is the one to report.
            let _ = rustix::fs::unlinkat(&self.folder, &draft, AtFlags::empty());
        })
    }
}

/// An earlier session could have left a link in the current folder, in place of `folder`.
fn refuse_way_out(folder: &Path) -> io::Result<()> {
    let here = std::env::current_dir()?;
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
