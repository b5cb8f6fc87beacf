//! `vetto tui -- COMMAND`: forks the session's supervisor, and becomes its first client.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal, WaitOptions, set_parent_process_death_signal, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::attach::{Parting, attend};
use super::failure::{FAILED, say};
use super::launch::{self, Started};
use super::tui::{ScreenOptions, console};
use super::{Exit, Failure, dashboard};
use crate::session::api::{Connection, Update};
use crate::session::supervisor::Supervisor;
use crate::session::{Options, Stdio, logout};
use crate::sys::process::{SingleThreaded, adopt_inherited};
use crate::term::{Pane, Signals, size_of};
use crate::ui::{Live, Settings, StartOptions};

pub struct Launch {
    pub command: Vec<OsString>,
    pub options: Options,
    pub screen: ScreenOptions,
    pub hold: bool,
    pub detach: bool,
}

pub fn run(launch: Launch) -> Exit {
    let (settings, detach) = (launch.screen.settings()?, launch.detach);
    if launch.options.dry_run {
        return launch::start(launch.options, launch.command, true, Stdio::default()).map(|_| 0);
    }
    if !detach {
        console("use `vetto run`, or `--detach`")?;
    }
    let (supervisor, (own_end, other_end, launch)) = SingleThreaded::check()?.fork(
        UnixStream::pair().map(|(own_end, other_end)| (own_end, other_end, launch))?,
        |(clients_end, own_end, launch)| {
            drop(clients_end);
            supervise(launch, settings, own_end).unwrap_or_else(Failure::print).into()
        },
    )?;
    drop(other_end);
    let connection = Connection::new(own_end)?;
    let parting = if detach {
        leave(&connection)?
    } else {
        attend(&connection, String::new(), Some(supervisor))?
    };
    drop(connection);
    match parting {
        Parting::NotStarted => exit_code(supervisor),
        Parting::ToList(name) => dashboard::run(&launch.screen, Some(name)),
        Parting::Exit(code) => Ok(code),
    }
}

/// Waits until the command runs, and prints the session's name.
fn leave(connection: &Connection) -> Result<Parting, Failure> {
    let Some(Update::Started { name }) = connection.receive() else {
        return Ok(Parting::NotStarted);
    };
    if io::stdout().is_terminal() {
        say(&format!("{name} is running; go to it with `vetto attach {name}`"));
    }
    writeln!(io::stdout(), "{name}")?;
    Ok(Parting::Exit(0))
}

fn exit_code(supervisor: Pid) -> Exit {
    let status = rustix::io::retry_on_intr(|| waitpid(Some(supervisor), WaitOptions::empty()))?;
    let code =
        status.and_then(|(_, it)| it.exit_status().or(it.terminating_signal().map(|it| 128 + it)));
    Ok(code.map_or(FAILED, |code| code as u8))
}

/// The supervisor's whole life. Until the command runs, it still has the client's streams for its
/// questions and errors, and it dies with the client.
fn supervise(launch: Launch, settings: Settings, client: UnixStream) -> Exit {
    set_parent_process_death_signal(Some(Signal::TERM))?;
    rustix::process::setsid()?;
    // An option may name one, as in `--policy <(...)`. After that, it would only keep a pipe open.
    let inherited = adopt_inherited(&SingleThreaded::check()?);
    logout::enter_own_scope();
    let (client, start) = (Connection::new(client)?, launch.screen.start);
    let size = Live::agent_size(size_of(io::stdout()), start);
    let stdio = Stdio { size: (size.columns, size.rows), ..Stdio::default() };
    let Some(mut started) = launch::start(launch.options, launch.command, true, stdio)? else {
        return Ok(0);
    };
    drop(inherited);
    let (signals, live) = match open_screen(&mut started, settings, start, size) {
        Ok(opened) => opened,
        Err(error) => return launch::finish(started).and(Err(error.into())),
    };
    let Started { session, server } = &mut started;
    let (attached, shown) =
        Supervisor::new(session, server, live, launch.hold).run(signals, client);
    launch::close(started, shown.err(), attached);
    Ok(0)
}

/// Makes the agent's pane and the screen around it, and lets go of the client's streams.
fn open_screen(
    Started { session, server }: &mut Started,
    settings: Settings,
    start: StartOptions,
    size: crate::term::Size,
) -> io::Result<(Signals, Live)> {
    let signals = Signals::catch()?;
    let master =
        session.take_master().ok_or_else(|| io::Error::other("the sandbox has no terminal"))?;
    let (context, options, handle) = (&session.context, &session.options, server.handle().clone());
    let mut pane = Pane::new(master, size, context.redactor.clone(), !options.no_redact)?;
    pane.record((!options.no_record).then(|| session.folder()), context.bus.clone())?;
    pane.on_effect(Box::new(move |effect| handle.hear(effect)));
    let live = Live::new(server.handle().clone(), session.undoer(), pane, settings, start)?;

    set_parent_process_death_signal(None)?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null))?;
    Ok((signals, live))
}
