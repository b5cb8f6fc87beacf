//! Saves what is shown. Exports go under vetto's home, where no agent can read or redirect them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::fs::{create_private, create_private_dir};
use crate::redact::escape;
use crate::state::Tone;
use crate::store::Log;
use crate::ui::panel::Export;
use crate::ui::split_screen::Message;
use crate::ui::view::text::{PathShortener, number};

/// Writes `export` to a new file. Returns a message with its path, or with the error.
pub fn save(export: &Export, log: &Log, vetto_home: &Path) -> Message {
    let (extension, count) = match export {
        Export::Rows(rows) => ("jsonl", rows.len()),
        Export::Text(lines) => ("txt", lines.len()),
    };
    let name = format!("{}.{extension}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f"));
    let path = PathBuf::from_iter([vetto_home, "exports".as_ref(), name.as_ref()]);
    let shown = PathShortener::under_home(&std::env::home_dir().unwrap_or_default())
        .short(&escape(&path.to_string_lossy()));
    match write(export, log, &path) {
        Ok(()) => Message::new(format!("{} saved in {shown}", number(count as u64)), Tone::Good),
        Err(error) => Message::new(escape(&format!("not saved: {error}")), Tone::Bad),
    }
}

fn write(export: &Export, log: &Log, path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_private_dir)?;
    match export {
        Export::Rows(rows) => {
            log.export(rows.iter().copied(), path).map(drop).map_err(io::Error::other)
        }
        Export::Text(lines) => writeln!(create_private(path)?, "{}", lines.join("\n")),
    }
}
