//! What `vetto run` and `vetto tui` share: starting a session, and ending with its code.

use std::ffi::OsString;
use std::io::{self, Write};

use super::failure::{FAILED, NOT_FOUND, say};
use super::fallback::with_fallback;
use super::{Exit, Failure};
use crate::event::meta::ProbeVerdict;
use crate::fs::create_private_dir;
use crate::policy::{Places, vetto_home};
use crate::session::api::{Connection, Ending, Registry, RegistryError, Server};
use crate::session::{Error, Options, Session, Setup, Stdio};

/// A running session, and the server on its socket.
pub struct Started {
    pub session: Session,
    pub server: Server,
}

/// Starts `command`, or only prints the plan for `--dry-run`. `attended` says that the user can be asked.
pub fn start(
    options: Options,
    command: Vec<OsString>,
    attended: bool,
    stdio: Stdio<'_>,
) -> Result<Option<Started>, Failure> {
    let tip = tip_for_missing(&command);
    launch(options, command, attended, stdio).map_err(|failure| match tip {
        Some(tip) if failure.code() == NOT_FOUND => failure.and(tip),
        _ => failure,
    })
}

/// A hint at the likely mistake on the command line, for when `command` is not found.
fn tip_for_missing(command: &[OsString]) -> Option<&'static str> {
    if command.iter().any(|word| word == "--") {
        return Some("if that was meant for an option, repeat the option for each value");
    }
    let is_shell = command.first()?.to_string_lossy().contains([' ', '=', '|', ';']);
    is_shell.then_some("vetto starts no shell; for a command line, use `-- sh -c '…'`")
}

fn launch(
    mut options: Options,
    command: Vec<OsString>,
    attended: bool,
    stdio: Stdio<'_>,
) -> Result<Option<Started>, Failure> {
    // A name that is taken is refused before a worktree is made.
    let unclaimed = |error: RegistryError| failure(Error::Part(error.into()));
    let named = match options.name.as_deref().filter(|_| !options.dry_run) {
        Some(name) => {
            let places = Places::find().map_err(|error| failure(error.into()))?;
            Some(Registry::new(&places.vetto_home).claim(name).map_err(unclaimed)?)
        }
        None => None,
    };
    super::worktree::enter(&mut options, attended)?;
    let mut setup = Setup::new(options, command, attended).map_err(failure)?;
    setup.notes.iter().for_each(|note| say(note));
    if setup.options.dry_run {
        let (plan, notes) = setup.plan().map_err(failure)?;
        notes.iter().for_each(|note| say(note));
        io::stdout().write_all(setup.redactor.redact(&plan).as_bytes())?;
        return Ok(None);
    }
    let by_project = || Registry::new(&setup.places.vetto_home).claim_for(&setup.places.project);
    let claim = named.map_or_else(by_project, Ok).map_err(unclaimed)?;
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
    setup.options.name = Some(claim.name.clone());
    let session = with_fallback(&mut setup, attended, |setup| setup.start(stdio.clone()))?;
    session.context.view.load().findings.notes.iter().for_each(|note| say(note));
    let handle = session.handle(claim.name.clone(), !attended);
    Ok(Some(Started { server: Server::start(claim, handle)?, session }))
}

/// Closes the record, prints the recap, and gives the exit code. The terminal must be restored by now.
pub fn finish(started: Started) -> Exit {
    Ok(super::attach::print_recap(&close(started, None, None)))
}

/// Closes the record and the socket, and tells the `attached` client how the session ended. `error`
/// is why it could not go on.
pub fn close(started: Started, error: Option<io::Error>, attached: Option<Connection>) -> Ending {
    let Started { mut session, server } = started;
    let failed = |failure: Failure| Ending {
        code: failure.code(),
        recap: vec![failure.into_message()],
        waits_as: None,
    };
    let mut ending = session.finish().map_err(failure).unwrap_or_else(failed);
    drop(session);
    if let Some(error) = error {
        ending.code = FAILED;
        ending.recap.push(error.to_string());
    }
    server.close(ending, attached)
}

pub fn failure(error: Error) -> Failure {
    let failure = Failure::new(error.exit_code(), error.to_string());
    // If `$VETTO_HOME` is unwritable, the error names only one file in it, so add the real cause.
    if failure.code() == FAILED
        && let Some(cause) = unwritable_home()
    {
        return failure.and(&cause);
    }
    failure
}

/// Why nothing can be written to `$VETTO_HOME`, with the way out.
pub fn unwritable_home() -> Option<String> {
    let home = vetto_home().ok()?;
    let write = || tempfile::tempfile_in(&home)?.write_all(b"\n");
    let error = create_private_dir(&home).and_then(|()| write()).err()?;
    let fix = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "make room, as with `vetto prune`, or set"
        }
        _ => "set",
    };
    let (home, cause) = (home.display(), error.kind());
    Some(format!("cannot write in {home}: {cause}\nfix: {fix} VETTO_HOME to another folder"))
}
