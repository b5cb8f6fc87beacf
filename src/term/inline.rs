//! The command's terminal drawn in the flow of the user's own, as `vetto run` does.
//!
//! Output goes through the grid and its masks like a pane's, but is painted from where the cursor
//! was, and what scrolls away enters the user's own scrollback.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::termios::{SpecialCodeIndex, tcgetattr};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGWINCH};

use super::emulator::{Modes, Wipe};
use super::host::{Host, takes_lines};
use super::mirror::Viewer;
use super::paint::{Moves, Painter};
use super::program::Program;
use super::row::Row;
use super::screen::Screen;
use super::signals::{Signals, Woken};
use crate::event::Bus;
use crate::redact::Redactor;

/// How often vetto looks who should have the keyboard, while it does not have it.
const GLANCE: Duration = Duration::from_millis(100);
/// Rows that have scrolled by are written without waiting for a frame once they take this many bytes.
/// A write that fits in the terminal's buffer does not hold up the command.
const BATCH: usize = 4 << 10;
/// What a stopped command can have left in its terminal, once painted.
const LEFT_BEHIND: usize = 32 << 10;
const CLEAR: &str = "\x1b[H\x1b[2J";

/// The user's terminal.
pub struct Terminal {
    /// `None` if it cannot be read.
    pub keyboard: Option<OwnedFd>,
    pub display: OwnedFd,
    /// Another program of a pipeline, such as a pager, may want the keyboard. vetto then passes on
    /// only whole lines, until the command itself asks for single keys or a password.
    pub shared: bool,
    /// It is the command's standard input. If not, a line is left for the shell unless the command
    /// is waiting for one on `/dev/tty`.
    pub is_input: bool,
}

/// Paints what leaves the screen as it leaves.
struct Flow {
    /// For the main screen and the alternate one.
    painters: [Painter; 2],
    /// Finished output, each part with the screen that it is for.
    parts: Vec<(bool, Vec<u8>)>,
    alternate: bool,
}

impl Flow {
    fn painter(&mut self) -> &mut Painter {
        &mut self.painters[usize::from(self.alternate)]
    }

    fn send(&mut self, host: &mut Host, cursor_visible: bool) {
        for (alternate, mut part) in self.parts.drain(..) {
            host.set_alternate(alternate);
            host.frame(&mut part, cursor_visible);
        }
        host.set_alternate(self.alternate);
        host.frame(&mut self.painter().out, cursor_visible);
    }
}

impl Viewer for Flow {
    fn scrolled(&mut self, row: &Row) {
        self.painters[0].scroll(row);
    }

    fn wiping(&mut self, wipe: Wipe, screen: &Screen) {
        let (size, was) = (screen.size(), self.alternate);
        if !was && wipe != Wipe::Scrollback {
            self.painter().paint(screen);
        }
        self.alternate = match wipe {
            Wipe::Switch { alternate, .. } => alternate,
            Wipe::Reset => false,
            Wipe::Screen | Wipe::Scrollback => was,
        };
        if self.alternate != was {
            self.parts.push((was, std::mem::take(&mut self.painters[usize::from(was)].out)));
            self.painters[1].out.clear();
            self.painters[1].restart(size, Moves::Absolute, CLEAR);
        }
        match wipe {
            Wipe::Screen | Wipe::Reset if !self.alternate => {
                self.painter().restart(size, Moves::Relative, CLEAR)
            }
            Wipe::Scrollback if !self.alternate => self.painter().out.extend(b"\x1b[3J"),
            _ => {}
        }
    }
}

pub struct Inline {
    program: Program,
    host: Host,
    flow: Flow,
    shared: bool,
    is_input: bool,
    /// The keyboard is someone else's, and is not polled before this.
    yielded_until: Option<Instant>,
    hung_up: bool,
}

impl Inline {
    pub fn new(
        terminal: Terminal,
        master: OwnedFd,
        redactor: Redactor,
        redact: bool,
    ) -> io::Result<Self> {
        let host = Host::new(terminal.keyboard, terminal.display);
        let size = host.size();
        let program = Program::new(master, size, redactor, redact)?;
        program.pty.resize(size);
        let mut painters =
            [Moves::Relative, Moves::Absolute].map(|moves| Painter::new(size, moves));
        if host.adds_returns() {
            painters[0].newline = b"\n";
        }
        let flow = Flow { painters, parts: Vec::new(), alternate: false };
        Ok(Self {
            program,
            host,
            flow,
            shared: terminal.shared,
            is_input: terminal.is_input,
            yielded_until: None,
            hung_up: false,
        })
    }

    /// Records the screen in the session's `folder`.
    pub fn record(&mut self, folder: &Path, bus: Bus) -> io::Result<()> {
        self.program.record(folder, bus)
    }

    /// Carries input and output until `waker` is written to, a signal for the command comes, or
    /// `until` passes.
    pub fn run(
        &mut self,
        signals: &mut Signals,
        waker: BorrowedFd<'_>,
        until: Option<Instant>,
    ) -> io::Result<Woken> {
        loop {
            let now = Instant::now();
            self.claim_keyboard()?;
            self.present(now);
            let glance =
                (!self.host.is_raw() && self.host.keyboard().is_some()).then(|| now + GLANCE);
            let deadline = [self.program.deadline(), self.host.deadline(), glance, until]
                .into_iter()
                .flatten()
                .min();
            let listening =
                self.program.has_room() && self.yielded_until.is_none_or(|until| until <= now);
            let keyboard = self.host.keyboard().filter(|_| listening);
            let keyboard =
                keyboard.map(|keyboard| PollFd::from_borrowed_fd(keyboard, PollFlags::IN));
            let mut woken =
                signals.wait(Some(waker), [keyboard, self.program.pty.poll()], deadline)?;

            match (woken.ready[0], self.host.is_raw()) {
                (true, true) => self.host.read(),
                (true, false) => self.pass_line(),
                (false, _) => {}
            }
            while let Some((token, bytes)) = self.host.next_input(Instant::now()) {
                self.program.send(token, &bytes);
            }
            self.program.pty.flush();
            if woken.ready[1] {
                self.program.read(&mut self.flow);
            }
            if woken.signals.contains(&SIGWINCH) {
                self.resize();
            }
            if woken.signals.contains(&SIGCONT) && self.host.is_raw() && self.host.in_foreground() {
                self.host.enter_raw_mode(false)?;
            }
            woken.signals.retain(|signal| ![SIGWINCH, SIGCONT].contains(signal));
            if self.host.gone && !std::mem::replace(&mut self.hung_up, true) {
                woken.signals.push(SIGHUP);
            }
            if woken.waker || !woken.signals.is_empty() || until.is_some_and(|until| until <= now) {
                return Ok(woken);
            }
        }
    }

    /// Returns to the shell until `fg` or `bg`.
    pub fn suspend(&mut self, whole_job: bool) {
        while self.program.read(&mut self.flow) && self.flow.painter().out.len() < LEFT_BEHIND {}
        self.program.mirror.end_update();
        self.paint();
        self.host.restore();
        crate::sys::tty::suspend(whole_job);
        self.program.resize(self.host.size(), &mut ());
        // The shell has written its lines, and left the cursor at the start of a new one.
        if !self.flow.alternate && self.program.mirror.screen().cursor.column > 0 {
            self.program.mirror.feed(b"\r\n", &mut ());
        }
        self.assume_shown();
        self.paint();
    }

    /// Shows the last output and restores the terminal.
    pub fn finish(mut self) {
        self.program.finish(&mut self.flow);
        self.program.pass_signals(&mut self.host);
        self.paint();
    }

    fn claim_keyboard(&mut self) -> io::Result<()> {
        let wants_keys = || self.program.pty.termios().is_some_and(|modes| !takes_lines(&modes));
        if self.host.is_raw() {
            if self.shared && !wants_keys() {
                self.host.leave_raw_mode();
            }
        } else if (!self.shared && self.host.takes_lines() || wants_keys())
            && self.host.in_foreground()
        {
            self.host.enter_raw_mode(false)?;
        }
        Ok(())
    }

    /// Passes on a line that the user's terminal has edited and echoed, unless it is another's.
    fn pass_line(&mut self) {
        let Some(keyboard) = self.host.keyboard() else { return };
        let modes = tcgetattr(keyboard);
        self.host.gone |= modes.is_err();
        let wanted = self.is_input || self.program.pty.is_being_read();
        let ours =
            modes.ok().filter(|modes| wanted && takes_lines(modes) && self.host.in_foreground());
        self.yielded_until = ours.is_none().then(|| Instant::now() + GLANCE);
        let (Some(modes), Some(keyboard), mut line) = (ours, self.host.keyboard(), [0; 4096])
        else {
            return;
        };
        let Ok(length) = rustix::io::read(keyboard, &mut line) else { return };
        self.program.pty.send(&line[..length]);
        self.flow.painter().echoed(&line[..length]);
        if !line[..length].ends_with(b"\n") {
            self.program.pty.send(&[modes.special_codes[SpecialCodeIndex::VEOF]]);
        }
    }

    /// The user's terminal has broken its lines anew just as the grid does, so nothing is repainted.
    fn resize(&mut self) {
        self.program.mirror.end_update();
        self.paint();
        self.program.resize(self.host.size(), &mut ());
        self.assume_shown();
    }

    /// Takes the main screen as painted. The alternate one is painted anew.
    fn assume_shown(&mut self) {
        let main = self.program.mirror.main_screen();
        self.flow.painters[0].assume(&main);
        self.flow.painters[1].restart(main.size(), Moves::Absolute, CLEAR);
    }

    fn present(&mut self, now: Instant) {
        if self.program.advance(&mut self.host, &mut self.flow, now) {
            self.paint();
        } else if self.flow.painter().out.len() > BATCH {
            self.flow.send(&mut self.host, false);
        }
        if self.host.is_raw() {
            let modes = self.program.modes();
            self.host.set_modes(Modes { sgr_mouse: modes.mouse != 0, ..modes });
        }
        self.host.flush();
        self.program.mirror.record(now);
    }

    fn paint(&mut self) {
        self.program.mirror.refresh(&mut self.flow);
        let screen = self.program.mirror.screen();
        if self.program.mirror.update_deadline().is_none() || self.flow.alternate {
            self.flow.painter().paint(screen);
        }
        self.flow.send(&mut self.host, screen.cursor.visible);
    }
}
