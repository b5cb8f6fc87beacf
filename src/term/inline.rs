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

use super::child_terminal::ChildTerminal;
use super::emulator::{Modes, Wipe};
use super::paint::{Addressing, Painter};
use super::redacted_screen::ScrollSink;
use super::row::Row;
use super::screen::Screen;
use super::signals::{Signals, Woken};
use super::user_tty::{UserTty, is_line_mode};
use crate::event::Bus;
use crate::redact::Redactor;

/// While another program has the keyboard, how often to check whether vetto should take it.
const KEYBOARD_POLL: Duration = Duration::from_millis(100);
/// Rows that have scrolled by are written without waiting for a frame once they take this many bytes.
/// A write that fits in the terminal's buffer does not hold up the command.
const BATCH: usize = 4 << 10;
/// Before suspending, pending output is read until this many bytes have been painted.
const MAX_DRAIN: usize = 32 << 10;
const CLEAR: &str = "\x1b[H\x1b[2J";

/// The descriptors of the user's terminal, and how they are shared.
pub struct TtyStreams {
    /// The input side. `None` if the terminal cannot be read.
    pub keyboard: Option<OwnedFd>,
    pub display: OwnedFd,
    /// Another program of a pipeline, such as a pager, may want the keyboard. vetto then passes on
    /// only whole lines, until the command itself asks for single keys or a password.
    pub shared: bool,
    /// The terminal is the command's standard input. If it is not, a typed line is left for the
    /// shell, unless the command is reading `/dev/tty`.
    pub is_input: bool,
}

/// Paints each row as it scrolls off the grid, so that it enters the user's scrollback.
struct InlinePainter {
    /// For the main screen and the alternate one.
    painters: [Painter; 2],
    /// Finished output, each part with the screen that it is for.
    parts: Vec<(bool, Vec<u8>)>,
    alternate: bool,
}

impl InlinePainter {
    fn painter(&mut self) -> &mut Painter {
        &mut self.painters[usize::from(self.alternate)]
    }

    fn send(&mut self, tty: &mut UserTty, cursor_visible: bool) {
        for (alternate, mut part) in self.parts.drain(..) {
            tty.set_alternate(alternate);
            tty.frame(&mut part, cursor_visible);
        }
        tty.set_alternate(self.alternate);
        tty.frame(&mut self.painter().out, cursor_visible);
    }
}

impl ScrollSink for InlinePainter {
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
            self.painters[1].restart(size, Addressing::Absolute, CLEAR);
        }
        match wipe {
            Wipe::Screen | Wipe::Reset if !self.alternate => {
                self.painter().restart(size, Addressing::Relative, CLEAR)
            }
            Wipe::Scrollback if !self.alternate => self.painter().out.extend(b"\x1b[3J"),
            _ => {}
        }
    }
}

pub struct Inline {
    child: ChildTerminal,
    tty: UserTty,
    flow: InlinePainter,
    shared: bool,
    is_input: bool,
    /// Another program is reading the keyboard, so do not poll it before this time.
    yielded_until: Option<Instant>,
    hung_up: bool,
}

impl Inline {
    pub fn new(
        terminal: TtyStreams,
        master: OwnedFd,
        redactor: Redactor,
        redact: bool,
    ) -> io::Result<Self> {
        let tty = UserTty::new(terminal.keyboard, terminal.display);
        let size = tty.size();
        let child = ChildTerminal::new(master, size, redactor, redact)?;
        child.pty.resize(size);
        let mut painters =
            [Addressing::Relative, Addressing::Absolute].map(|moves| Painter::new(size, moves));
        if tty.translates_newlines() {
            painters[0].newline = b"\n";
        }
        let flow = InlinePainter { painters, parts: Vec::new(), alternate: false };
        Ok(Self {
            child,
            tty,
            flow,
            shared: terminal.shared,
            is_input: terminal.is_input,
            yielded_until: None,
            hung_up: false,
        })
    }

    /// Records the moments of the user's prompts, and with the session's `folder` also the screen.
    pub fn record(&mut self, folder: Option<&Path>, bus: Bus) -> io::Result<()> {
        self.child.record(folder, bus)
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
                (!self.tty.is_raw() && self.tty.keyboard().is_some()).then(|| now + KEYBOARD_POLL);
            let deadline = [self.child.deadline(), self.tty.deadline(), glance, until]
                .into_iter()
                .flatten()
                .min();
            let listening =
                self.child.has_room() && self.yielded_until.is_none_or(|until| until <= now);
            let keyboard = if listening { self.tty.keyboard() } else { None };
            let keyboard =
                keyboard.map(|keyboard| PollFd::from_borrowed_fd(keyboard, PollFlags::IN));
            let mut woken =
                signals.wait(Some(waker), [keyboard, self.child.pty.poll()], deadline)?;

            if woken.ready[0] && self.tty.is_raw() {
                self.tty.read();
            } else if woken.ready[0] {
                self.pass_line();
            }
            while let Some((token, bytes)) = self.tty.next_input(Instant::now()) {
                self.child.send(token, &bytes);
            }
            self.child.pty.flush();
            if woken.ready[1] {
                self.child.read(&mut self.flow);
            }
            if woken.signals.contains(&SIGWINCH) {
                self.resize();
            }
            if woken.signals.contains(&SIGCONT) && self.tty.is_raw() && self.tty.in_foreground() {
                self.tty.enter_raw_mode(false)?;
            }
            woken.signals.retain(|signal| ![SIGWINCH, SIGCONT].contains(signal));
            if self.tty.closed && !std::mem::replace(&mut self.hung_up, true) {
                woken.signals.push(SIGHUP);
            }
            if woken.waker || !woken.signals.is_empty() || until.is_some_and(|until| until <= now) {
                return Ok(woken);
            }
        }
    }

    /// Returns to the shell until `fg` or `bg`.
    pub fn suspend(&mut self, whole_job: bool) {
        while self.child.read(&mut self.flow) && self.flow.painter().out.len() < MAX_DRAIN {}
        self.child.redacted.end_update();
        self.paint();
        self.tty.restore();
        crate::sys::tty::suspend(whole_job);
        self.child.resize(self.tty.size(), &mut ());
        // The shell has written its lines, and left the cursor at the start of a new one.
        if !self.flow.alternate && self.child.redacted.screen().cursor.column > 0 {
            self.child.redacted.feed(b"\r\n", &mut ());
        }
        self.assume_shown();
        self.paint();
    }

    /// Shows the last output and restores the terminal.
    pub fn finish(mut self) {
        self.child.finish(&mut self.flow);
        self.child.forward_effects(Some(&mut self.tty));
        self.paint();
    }

    fn claim_keyboard(&mut self) -> io::Result<()> {
        let wants_keys = || self.child.pty.termios().is_some_and(|modes| !is_line_mode(&modes));
        if self.tty.is_raw() {
            if self.shared && !wants_keys() {
                self.tty.leave_raw_mode();
            }
        } else if (!self.shared && self.tty.is_line_mode() || wants_keys())
            && self.tty.in_foreground()
        {
            self.tty.enter_raw_mode(false)?;
        }
        Ok(())
    }

    /// Forwards a line that the user's terminal has edited and echoed, unless another program
    /// should get it.
    fn pass_line(&mut self) {
        let Some(keyboard) = self.tty.keyboard() else { return };
        let modes = tcgetattr(keyboard);
        self.tty.closed |= modes.is_err();
        let wanted = self.is_input || self.child.pty.is_being_read();
        let ours =
            modes.ok().filter(|modes| wanted && is_line_mode(modes) && self.tty.in_foreground());
        self.yielded_until = ours.is_none().then(|| Instant::now() + KEYBOARD_POLL);
        let (Some(modes), Some(keyboard), mut line) = (ours, self.tty.keyboard(), [0; 4096]) else {
            return;
        };
        let Ok(length) = rustix::io::read(keyboard, &mut line) else { return };
        self.child.pty.send(&line[..length]);
        self.flow.painter().echoed(&line[..length]);
        if !line[..length].ends_with(b"\n") {
            self.child.pty.send(&[modes.special_codes[SpecialCodeIndex::VEOF]]);
        }
    }

    /// Resizes the grid. The user's terminal has reflowed its lines the same way, so nothing is
    /// repainted.
    fn resize(&mut self) {
        self.child.redacted.end_update();
        self.paint();
        self.child.resize(self.tty.size(), &mut ());
        self.assume_shown();
    }

    /// Assumes that the terminal already shows the main screen. The alternate one will be
    /// repainted.
    fn assume_shown(&mut self) {
        let main = self.child.redacted.main_screen();
        self.flow.painters[0].assume(&main);
        self.flow.painters[1].restart(main.size(), Addressing::Absolute, CLEAR);
    }

    fn present(&mut self, now: Instant) {
        if self.child.advance(Some(&mut self.tty), &mut self.flow, now) {
            self.paint();
        } else if self.flow.painter().out.len() > BATCH {
            self.flow.send(&mut self.tty, false);
        }
        if self.tty.is_raw() {
            let modes = self.child.modes();
            self.tty.set_modes(Modes { sgr_mouse: modes.mouse != 0, ..modes });
        }
        self.tty.flush();
        self.child.redacted.record(now);
    }

    fn paint(&mut self) {
        self.child.redacted.refresh(&mut self.flow);
        let screen = self.child.redacted.screen();
        if self.child.redacted.update_deadline().is_none() || self.flow.alternate {
            self.flow.painter().paint(screen);
        }
        self.flow.send(&mut self.tty, screen.cursor.visible);
    }
}
