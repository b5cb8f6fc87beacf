//! `vetto attach`, and the client's side of every attached session.
//!
//! The client hands its terminal to the supervisor, and then only passes on signals.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGWINCH};

use super::failure::{FAILED, say};
use super::{Exit, Failure, dashboard, ps, tui};
use crate::policy::vetto_home;
use crate::session::api::{
    Command, Connection, Departure, Ending, Found, Registry, Terminal, Update,
};
use crate::sys::procfs::own_name;
use crate::term::{self, Signals, readable};

const HUNG_UP: u8 = 128 + SIGHUP as u8;

#[derive(clap::Args)]
pub struct Args {
    /// A name or an id [default: the only one, or this project's only one]
    session: Option<String>,
}

pub fn run(args: Args) -> Exit {
    let registry = Registry::new(&vetto_home()?);
    let (name, found) = ps::choose(&registry, args.session, "attach")?;
    match found {
        Found::Running(connection) => {
            tui::console("`vetto ps` lists the sessions")?;
            dashboard::after(attend(&connection, name, None)?)
        }
        Found::Ended(status) => {
            let ending = status.ending.unwrap_or_default();
            say(&format!("{name} ended with exit code {} while nobody was attached", ending.code));
            Ok(print_recap(&ending))
        }
    }
}

/// Prints the recap, which then no longer waits in the list. Returns the exit code.
pub fn print_recap(ending: &Ending) -> u8 {
    ending.recap.iter().for_each(|line| say(line));
    if let (Some(id), Ok(vetto_home)) = (&ending.waits_as, vetto_home()) {
        Registry::new(&vetto_home).dismiss(id);
    }
    ending.code
}

/// What the client does once it has its terminal back.
pub enum Parting {
    Exit(u8),
    /// The user has left the session of this name for the list.
    ToList(String),
    /// The supervisor exited without starting the command, and has said why.
    NotStarted,
}

/// Shows the session on this terminal until it ends or is detached. `starting` is its supervisor, if
/// that has only just been forked.
pub fn attend(
    connection: &Connection,
    mut name: String,
    mut starting: Option<Pid>,
) -> Result<Parting, Failure> {
    let mut signals = Signals::catch()?;
    let mut saved = hand_over(connection)?;
    let (mut is_taken, mut wants_back) = (false, false);
    loop {
        let deadline = wants_back.then(Instant::now);
        let woken = signals.wait(None, [Some(readable(connection.as_fd()))], deadline)?;
        for signal in woken.signals {
            match (signal, starting) {
                (SIGWINCH | SIGCONT, _) => connection.send(&Command::Repaint),
                (SIGTSTP, _) => connection.send(&Command::Suspend),
                // It may be waiting for the answer to a question.
                (_, Some(supervisor)) => {
                    Signal::from_named_raw(signal)
                        .map(|it| kill_process(supervisor, it))
                        .transpose()?;
                }
                // The user has only given up waiting, which must not end the agent.
                (SIGINT | SIGQUIT, None) if !is_taken => {
                    return Ok(Parting::Exit(128 + signal as u8));
                }
                (SIGHUP, None) => {
                    connection.send(&Command::HangUp);
                    wants_back = false;
                }
                (_, None) => {
                    connection.send(&Command::Stop);
                    wants_back = false;
                }
            }
        }
        if !woken.ready[0] {
            if std::mem::take(&mut wants_back) {
                saved = hand_over(connection).inspect_err(|_| connection.send(&Command::HangUp))?;
            }
            continue;
        }
        let reset = |saved: &Termios| {
            io::stdout().as_fd().try_clone_to_owned().map(|own| term::reset(own, saved.clone()))
        };
        let why = match connection.receive() {
            Some(Update::Started { name: given }) => {
                (name, starting) = (given, None);
                continue;
            }
            Some(Update::Attached) => {
                is_taken = true;
                continue;
            }
            Some(Update::Left { why, restored }) => {
                is_taken = false;
                (!restored).then(|| reset(&saved)).transpose()?;
                why
            }
            Some(Update::Ended(ending)) => return Ok(Parting::Exit(print_recap(&ending))),
            Some(Update::Refused { reason }) => {
                return Err(Failure::new(FAILED, format!("cannot attach to {name}: {reason}")));
            }
            Some(_) => continue,
            None if starting.is_some() => return Ok(Parting::NotStarted),
            None => {
                is_taken.then(|| reset(&saved)).transpose()?;
                let words = format!(
                    "the supervisor of {name} was killed, and the session with it\n`vetto audit {name}` shows what it did"
                );
                return Err(Failure::new(FAILED, words));
            }
        };
        match why {
            Departure::Ending => continue,
            Departure::Suspended { whole_job } => {
                crate::sys::tty::suspend(whole_job);
                // First see whether the shell woke this process only to end it.
                wants_back = true;
                continue;
            }
            Departure::ToList => return Ok(Parting::ToList(name)),
            Departure::HungUp => return Ok(Parting::Exit(HUNG_UP)),
            Departure::Detached => {
                say(&format!("{name} keeps running; return with `vetto attach {name}`"))
            }
            Departure::TakenOver => say(&format!(
                "{name} is now attached in another terminal; take it back with `vetto attach {name}`"
            )),
        }
        return Ok(Parting::Exit(0));
    }
}

/// Sends this terminal to the supervisor, and returns the settings that it had.
fn hand_over(connection: &Connection) -> io::Result<Termios> {
    // In a background job this stops the process until `fg`.
    tcsetattr(io::stdin(), OptionalActions::Now, &tcgetattr(io::stdin())?)?;
    let saved = tcgetattr(io::stdin())?;
    let [keyboard, screen] = [reopen(io::stdin().as_fd())?, reopen(io::stdout().as_fd())?];
    connection.send_with(&Command::Attach(Terminal::own()), &[keyboard.as_fd(), screen.as_fd()]);
    Ok(saved)
}

/// A descriptor for `terminal` that does not block, and that the user's shell does not share. After
/// `su` the terminal belongs to someone else, and can be opened only as `/dev/tty`, if at all.
fn reopen(terminal: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let open = |path: &str| rustix::fs::open(path, flags, Mode::empty());
    let as_controlling = |_| rustix::termios::tcgetsid(terminal).and_then(|_| open("/dev/tty"));
    open(&own_name(&terminal)).or_else(as_controlling).or_else(|_| terminal.try_clone_to_owned())
}
