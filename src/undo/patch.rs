//! A file's change in the form that `git apply` takes.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::diff::{DiffBody, FileDiff};
use crate::git::Oid;

const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

impl FileDiff {
    /// Writes the patch, with `name` for the file's path. A binary file's content is written only if
    /// `id_len`, the length of the repository's object names, is given.
    pub fn write_patch(
        &self,
        out: &mut impl Write,
        name: &Path,
        id_len: Option<usize>,
    ) -> io::Result<()> {
        let is_empty = matches!(&self.body, DiffBody::Hunks(hunks) if hunks.is_empty());
        if matches!(self.body, DiffBody::NotShown(_)) || is_empty && self.modes[0] == self.modes[1]
        {
            return Ok(());
        }
        let [a, b] =
            ["a", "b"].map(|side| quoted(Path::new(side).join(name).as_os_str().as_bytes()));
        writeln!(out, "diff --git {a} {b}")?;
        match self.modes {
            [None, Some(mode)] => writeln!(out, "new file mode {mode:o}")?,
            [Some(mode), None] => writeln!(out, "deleted file mode {mode:o}")?,
            [Some(old), Some(new)] if old != new => {
                writeln!(out, "old mode {old:o}\nnew mode {new:o}")?
            }
            _ => {}
        }
        let side = |mode: Option<u32>, name| if mode.is_some() { name } else { "/dev/null" };
        let (a, b) = (side(self.modes[0], &a), side(self.modes[1], &b));
        match (&self.body, id_len) {
            (DiffBody::Hunks(hunks), _) if !is_empty => {
                // A tab ends a name that has spaces in it.
                let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
                writeln!(out, "--- {a}{}\n+++ {b}{}", end(a), end(b))?;
                out.write_all(hunks)
            }
            (DiffBody::Binary { old, new }, Some(len)) => {
                let id = |mode: Option<u32>, content| match mode {
                    Some(_) => Oid::of("blob", content, len).to_string(),
                    None => "00".repeat(len),
                };
                let (from, to) = (id(self.modes[0], old), id(self.modes[1], new));
                writeln!(out, "index {from}..{to}\nGIT binary patch")?;
                write_literal(out, new).and_then(|()| write_literal(out, old))
            }
            (DiffBody::Binary { .. }, None) => writeln!(out, "Binary files {a} and {b} differ"),
            _ => Ok(()),
        }
    }
}

/// A name as git quotes it.
fn quoted(name: &[u8]) -> String {
    let is_plain = |c: char| !c.is_control() && c != '"' && c != '\\';
    if let Ok(text) = str::from_utf8(name)
        && text.chars().all(is_plain)
    {
        return text.to_owned();
    }
    let escape = |&byte: &u8| match char::from(byte) {
        c if c.is_ascii() && is_plain(c) => c.to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", String::from_iter(name.iter().map(escape)))
}

/// A whole content: deflated, then in lines of base 85 that each start with their length.
fn write_literal(out: &mut impl Write, content: &[u8]) -> io::Result<()> {
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(content)?;
    writeln!(out, "literal {}", content.len())?;
    for chunk in deflated.finish()?.chunks(52) {
        let mut line = vec![BASE85[9 + chunk.len()]];
        for group in chunk.chunks(4) {
            let number = u32::from_be_bytes(std::array::from_fn(|at| *group.get(at).unwrap_or(&0)));
            line.extend(
                (0..5).rev().map(|place| BASE85[(number / 85u32.pow(place) % 85) as usize]),
            );
        }
        line.push(b'\n');
        out.write_all(&line)?;
    }
    writeln!(out)
}
