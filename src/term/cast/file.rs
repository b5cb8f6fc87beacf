//! Writes the recording's lines, and emits the checkpoint events that put their hashes in the log.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::Header;
use crate::event::meta::{BackendError, ScreenCheckpoint};
use crate::event::{Body, Bus, Digest};
use crate::term::screen::Size;

pub struct CastFile {
    /// `None` once a write has failed.
    file: Option<File>,
    path: PathBuf,
    bus: Bus,
    pub length: u64,
    /// The hash of the bytes written since the last checkpoint.
    digest: Sha256,
    line: Vec<u8>,
}

impl CastFile {
    pub fn create(folder: &Path, size: Size, bus: Bus) -> io::Result<Self> {
        let path = folder.join(crate::store::CAST);
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let file = Some(crate::fs::create_private(&path).map_err(named)?);
        let now = jiff::Timestamp::now();
        let header = Header {
            version: 2,
            width: size.columns,
            height: size.rows,
            timestamp: now.as_second(),
            started: Some(now),
        };
        let line = serde_json::to_vec(&header)?;
        let mut created = Self { file, path, bus, length: 0, digest: Sha256::new(), line };
        created.write_line();
        Ok(created)
    }

    pub fn event(&mut self, time: f64, code: char, data: &str) {
        // Writing to a vector cannot fail.
        let _ = write!(self.line, "[{time:.3}, \"{code}\", ");
        let _ = serde_json::to_writer(&mut self.line, data);
        self.line.push(b']');
        self.write_line();
    }

    /// Emits an event with the hash of everything written since the last checkpoint.
    pub fn checkpoint(&mut self, time: f64) {
        let digest = Digest(self.digest.finalize_reset().into());
        let time = (time * 1e3).round() / 1e3;
        self.bus.emit(
            Body::ScreenCheckpoint(ScreenCheckpoint { offset: self.length, time, digest }).into(),
        );
    }

    fn write_line(&mut self) {
        self.line.push(b'\n');
        match self.file.as_mut().map(|file| file.write_all(&self.line)) {
            None => {}
            Some(Ok(())) => {
                self.digest.update(&self.line);
                self.length += self.line.len() as u64;
            }
            Some(Err(error)) => {
                // Cut off a torn line, so that the last checkpoint still matches the file.
                let _ = self.file.take().map(|file| file.set_len(self.length));
                let cause = format!("{}: {error}", self.path.display()).into();
                let failure = BackendError { step: "record the screen".into(), cause, fix: None };
                self.bus.emit(Body::BackendError(failure).into());
            }
        }
        self.line.clear();
    }
}
