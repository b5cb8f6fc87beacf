//! What `vetto run` and `vetto tui` share: starting a session, and ending with its code.

use std::ffi::OsString;
use std::io::{self, Write};

use super::failure::{FAILED, say};
use super::fallback::with_fallback;
use super::{Exit, Failure};
use crate::event::meta::ProbeVerdict;
use crate::session::{Error, Options, Session, Setup, Stdio};

/// Starts `command`, or only prints the plan for `--dry-run`. `attended` says that the user can be asked.
pub fn start(
    options: Options,
    command: Vec<OsString>,
    attended: bool,
    stdio: Stdio<'_>,
) -> Result<Option<Session>, Failure> {
    let mut setup = Setup::new(options, command, attended).map_err(failure)?;
    setup.notes.iter().for_each(|note| say(note));
    if setup.options.dry_run {
        let (plan, notes) = setup.plan().map_err(failure)?;
        notes.iter().for_each(|note| say(note));
        io::stdout().write_all(setup.redactor.redact(&plan.to_string()).as_bytes())?;
        return Ok(None);
    }
    if setup.options.verify {
        let verified = with_fallback(&mut setup, attended, Setup::verify)?;
        let failed =
            verified.findings.iter().filter(|finding| finding.result.verdict != ProbeVerdict::Pass);
        failed.for_each(|finding| say(&super::verify::line(finding)));
        if !verified.holds {
            return Err(Failure::new(FAILED, super::verify::summary(&verified)));
        }
        setup.verified = verified.findings.into_iter().map(|finding| finding.result).collect();
    }
    let session = with_fallback(&mut setup, attended, |setup| setup.start(stdio.clone()))?;
    session.parts.view.load().notes().iter().for_each(|note| say(note));
    Ok(Some(session))
}

/// Closes the record, prints the recap, and gives the exit code. The terminal must be restored by now.
pub fn finish(session: &mut Session) -> Exit {
    let finished = session.finish().map_err(failure)?;
    finished.recap.iter().for_each(|line| say(line));
    Ok(finished.code)
}

pub fn failure(error: Error) -> Failure {
    Failure::new(error.exit_code(), error.to_string())
}
