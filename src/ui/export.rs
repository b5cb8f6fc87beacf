//! Saves what is shown. Exports go under vetto's home, where no agent can read or redirect them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::view::text::{Paths, number};
use super::viewer::Message;
use crate::fs::{create_private, create_private_dir};
use crate::redact::escape;
use crate::state::Tone;
use crate::store::Log;

#[derive(Debug, PartialEq)]
pub enum Export {
    /// Rows of the log, saved as JSON lines.
    Rows(Vec<usize>),
    Text(Vec<String>),
}

impl Export {
    /// Writes a new file, and says where it is or why not.
    pub fn save(&self, log: &Log, vetto_home: &Path) -> Message {
        let (extension, count) = match self {
            Self::Rows(rows) => ("jsonl", rows.len()),
            Self::Text(lines) => ("txt", lines.len()),
        };
        let name = format!("{}.{extension}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f"));
        let path = PathBuf::from_iter([vetto_home, "exports".as_ref(), name.as_ref()]);
        let shown = Paths::from_home().short(&escape(&path.to_string_lossy()));
        match self.write(log, &path) {
            Ok(()) => {
                Message::new(format!("{} saved in {shown}", number(count as u64)), Tone::Good)
            }
            Err(error) => Message::new(escape(&format!("not saved: {error}")), Tone::Bad),
        }
    }

    fn write(&self, log: &Log, path: &Path) -> io::Result<()> {
        path.parent().map_or(Ok(()), create_private_dir)?;
        match self {
            Self::Rows(rows) => {
                log.export(rows.iter().copied(), path).map(drop).map_err(io::Error::other)
            }
            Self::Text(lines) => writeln!(create_private(path)?, "{}", lines.join("\n")),
        }
    }
}
