//! The files on the command line of a program that gives up on them after a `stat`.
//!
//! `stat` is too frequent to watch, so `cp ~/notes .` would fail with no denial and no request.
//! Instead, such a program's operands are looked up while its `exec` is stopped.

use std::path::Path;

use libc::AT_FDCWD;

use super::arguments;
use super::intent::IntentReader;
use super::intercepted::InterceptedCall;
use super::resolve::Resolved;
use crate::sys::trace::PathArgs;

/// Programs that read each operand, and those whose last operand is where they write.
const READERS: [&str; 11] =
    ["diff", "du", "fd", "file", "find", "readlink", "realpath", "rg", "stat", "tar", "zip"];
const COPIERS: [&str; 4] = ["cp", "install", "mv", "rsync"];
/// Later arguments are not looked at.
const MAX_ARGUMENTS: usize = 64;

pub struct Operands {
    pub program: &'static str,
    /// Those that the sandbox does not have, last first.
    pub missing: Vec<Resolved>,
}

impl Operands {
    /// For the `exec` of `file`, whose path is the argument `name`. `None` for any other program.
    pub fn of(
        reader: &mut IntentReader,
        call: &InterceptedCall,
        name: PathArgs,
        file: &Resolved,
    ) -> Option<Self> {
        // One binary may be many programs, each by the name of a link to it.
        let called = Path::file_name(file.link.as_ref().unwrap_or(&file.path))?;
        let mut known = READERS.into_iter().chain(COPIERS).chain(["git", "node"]);
        let program = known.find(|program| file.exists && called == *program)?;
        let mut words = arguments::strings(call.tid, call.syscall.args[name.next()], MAX_ARGUMENTS);
        if program == "git" && words.get(1).is_none_or(|word| word != b"clone") {
            return None;
        }
        if COPIERS.contains(&program) {
            words.pop();
        } else if program == "node" {
            // What follows the script is the script's own.
            words.truncate(2);
        }
        if program == "find" {
            words.truncate(words.iter().position(|it| it.starts_with(b"-")).unwrap_or(words.len()));
        } else if ["rg", "fd"].contains(&program) && !words.iter().any(|it| it == b"--files") {
            // The first operand is the pattern.
            if let Some(at) = words.iter().skip(1).position(|it| !it.starts_with(b"-")) {
                words.remove(at + 1);
            }
        }
        let may_lead_out = |word: &&Vec<u8>| word.starts_with(b"/") || word.starts_with(b"../");
        let files = words.iter().skip(1).rev().filter(may_lead_out);
        let files = files.filter_map(|word| reader.resolve(AT_FDCWD, word, true));
        Some(Self { program, missing: files.filter(|file| !file.exists).collect() })
    }
}
