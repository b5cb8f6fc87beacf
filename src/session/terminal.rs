//! The standard streams of `vetto run`.
//!
//! Those on a terminal go through the grid. Input and output that are not belong to the user and
//! pass untouched. Errors are redacted as a stream, and so is output when it is a log.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::fs::{FileType, fstat};
use rustix::stdio::{dup2_stdin, dup2_stdout, stderr, stdin, stdout};
use rustix::termios::{LocalModes, Termios, tcgetattr};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGTERM, SIGTSTP, SIGWINCH};

use super::api::Handle;
use super::{Options, Session, Stdio};
use crate::redact::{Redactor, Stream};
use crate::term::{Inline, Signals, TtyStreams, size_of};

/// How long the command may take to end after SIGTERM or SIGHUP.
const GRACE: Duration = Duration::from_secs(5);

pub struct Streams {
    /// What the command gets for each stream. `None` is its terminal.
    given: [Option<OwnedFd>; 3],
    terminal: Option<TtyStreams>,
    /// The pipes to redact, each with where it leads.
    pipes: Vec<(PipeReader, File)>,
}

impl Streams {
    /// Decides the way of each of vetto's own streams.
    pub fn inspect(options: &Options) -> io::Result<Self> {
        let own = [stdin(), stdout(), stderr()];
        let on_terminal = own.map(|stream| stream.is_terminal());
        let (output, errors) = (fstat(stdout())?, fstat(stderr())?);
        let is = |mode, kinds: &[FileType]| kinds.contains(&FileType::from_raw_mode(mode));
        // With `2>&1` the two are one log, and only a shared pipe keeps their order.
        let merged = (output.st_dev, output.st_ino) == (errors.st_dev, errors.st_ino);
        let build_log = is(output.st_mode, &[FileType::Fifo, FileType::Socket])
            && std::env::var_os("CI").is_some_and(|value| !value.is_empty());
        let redact_errors = !options.no_redact && !is(errors.st_mode, &[FileType::CharacterDevice]);
        let redact_output =
            options.redact_output || merged && redact_errors || build_log && !options.no_redact;

        let mut streams =
            Self { given: Default::default(), terminal: terminal(on_terminal)?, pipes: Vec::new() };
        for (index, redact) in [false, redact_output, redact_errors].into_iter().enumerate() {
            streams.given[index] = match &streams.given[1] {
                _ if on_terminal[index] => None,
                Some(output) if merged => Some(output.try_clone()?),
                _ if redact => {
                    let (reader, writer) = io::pipe()?;
                    streams.pipes.push((reader, own[index].try_clone_to_owned()?.into()));
                    Some(writer.into())
                }
                _ => Some(own[index].try_clone_to_owned()?),
            };
        }
        Ok(streams)
    }

    pub fn stdio(&self) -> Stdio<'_> {
        let display = self.terminal.as_ref().map(|terminal| terminal.display.as_fd());
        let size = display.map(size_of).unwrap_or_default();
        Stdio {
            streams: self.given.each_ref().map(|stream| stream.as_ref().map(AsFd::as_fd)),
            size: (size.columns, size.rows),
            modes: display.and_then(line_modes),
        }
    }

    /// Carries the streams and passes on signals until the command has ended.
    pub fn run(self, session: &mut Session, handle: &Handle) -> io::Result<()> {
        let mut signals = Signals::catch()?;
        // The other end of a pipe must notice when the command closes it, so vetto lets go of it.
        let null = File::options().read(true).write(true).open("/dev/null")?;
        let [input, output, _] = self.given.map(|given| given.is_some());
        input.then(|| dup2_stdin(&null)).transpose()?;
        output.then(|| dup2_stdout(&null)).transpose()?;
        let redactor = session.context.redactor.clone();
        let pumps = Pumps::start(self.pipes, &redactor)?;
        let inline = self.terminal.zip(session.take_master());
        let inline = inline.map(|(terminal, master)| {
            Inline::new(terminal, master, redactor, !session.options.no_redact)
        });
        let mut inline = inline.transpose()?;
        if let Some(inline) = inline.as_mut() {
            let folder = (!session.options.no_record).then(|| session.folder());
            inline.record(folder, session.context.bus.clone())?;
        }
        let followed = follow(session, handle, inline.as_mut(), &mut signals);
        if let Some(inline) = inline {
            inline.finish();
        }
        followed?;
        pumps.finish(&mut signals)
    }
}

/// The user's terminal, if any stream is on it.
fn terminal(on_terminal: [bool; 3]) -> io::Result<Option<TtyStreams>> {
    let controlling = || File::options().read(true).write(true).open("/dev/tty").map(OwnedFd::from);
    let display = match on_terminal {
        [_, true, _] => stdout().try_clone_to_owned(),
        [_, _, true] => stderr().try_clone_to_owned(),
        [true, ..] => controlling().or_else(|_| stdin().try_clone_to_owned()),
        _ => return Ok(None),
    }?;
    let keyboard =
        if on_terminal[0] { Some(stdin().try_clone_to_owned()?) } else { controlling().ok() };
    Ok(Some(TtyStreams {
        keyboard,
        display,
        is_input: on_terminal[0],
        shared: !(on_terminal[0] && on_terminal[1]),
    }))
}

/// The terminal's settings, unless a pager or a shell's line editor has changed them for itself.
fn line_modes(terminal: BorrowedFd<'_>) -> Option<Termios> {
    tcgetattr(terminal).ok().filter(|modes| modes.local_modes.contains(LocalModes::ICANON))
}

fn follow(
    session: &Session,
    handle: &Handle,
    mut inline: Option<&mut Inline>,
    signals: &mut Signals,
) -> io::Result<()> {
    let (mut end_at, mut asked_to_stop) = (None, false);
    while session.exited().is_none() {
        let woken = match &mut inline {
            Some(inline) => inline.run(signals, session.waker(), end_at),
            None => signals.wait(Some(session.waker()), [None, None], end_at),
        }?;
        for signal in
            woken.signals.into_iter().filter(|signal| ![SIGWINCH, SIGCONT].contains(signal))
        {
            session.signal(signal);
            asked_to_stop |= signal == SIGTSTP;
            if [SIGTERM, SIGHUP].contains(&signal) {
                end_at.get_or_insert(Instant::now() + GRACE);
            }
        }
        if end_at.take_if(|at| *at <= Instant::now()).is_some() {
            session.end();
        }
        // With no user at a terminal, a command that stopped by itself waits for its own SIGCONT.
        if handle.has_stopped_itself() && (asked_to_stop || inline.is_some()) {
            match &mut inline {
                Some(inline) => inline.suspend(!asked_to_stop),
                None => crate::sys::tty::suspend(false),
            }
            asked_to_stop = false;
            session.signal(SIGCONT);
        }
    }
    Ok(())
}

/// The threads that redact pipes.
struct Pumps {
    threads: Vec<JoinHandle<io::Result<()>>>,
    /// Reaches its end when all have ended.
    done: PipeReader,
}

impl Pumps {
    fn start(pipes: Vec<(PipeReader, File)>, redactor: &Redactor) -> io::Result<Self> {
        let (done, running) = io::pipe()?;
        let threads = pipes.into_iter().map(|(from, to)| {
            let (stream, running) = (Stream::new(redactor.clone()), running.try_clone()?);
            // When `to` breaks, closing `from` breaks the command's pipe in turn.
            std::thread::Builder::new().spawn(move || (stream.pump(from, to), running).0)
        });
        Ok(Self { threads: threads.collect::<io::Result<_>>()?, done })
    }

    /// Waits until the readers have taken all, or a signal says not to.
    fn finish(self, signals: &mut Signals) -> io::Result<()> {
        loop {
            let woken = signals.wait(Some(self.done.as_fd()), [None, None], None)?;
            if woken.waker {
                break;
            }
            match woken.signals[..] {
                [SIGTSTP] => crate::sys::tty::suspend(false),
                [] | [SIGWINCH | SIGCONT] => {}
                _ => return Ok(()),
            }
        }
        let mut errors = self.threads.into_iter().filter_map(|thread| thread.join().ok()?.err());
        match errors.find(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            Some(error) => {
                Err(io::Error::other(format!("cannot pass on the command's output: {error}")))
            }
            None => Ok(()),
        }
    }
}
