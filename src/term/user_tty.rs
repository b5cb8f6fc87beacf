//! The user's terminal: raw mode, its modes, its input, and putting it all back.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use crossterm::terminal::{
    BeginSynchronizedUpdate, EnableLineWrap, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{Command, QueueableCommand, cursor};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::termios::{
    LocalModes, OptionalActions, OutputModes, Termios, tcgetattr, tcgetpgrp, tcgetwinsize,
    tcsetattr,
};

use super::emulator::{Modes, SideEffect};
use super::input::{Framer, Token};
use super::screen::Size;
use crate::redact::Redactor;
use crate::sys::lock;

/// How long to wait for the terminal to answer a query. If it does not, it gets no more queries
/// until it has.
const ANSWER_WAIT: Duration = Duration::from_secs(1);
/// Frames up to this many bytes reach the terminal in one piece, so they need no synchronized
/// update.
const SMALL_FRAME: usize = 128;
/// Writes of more than this many bytes go through [`UserTty::write_bulk`].
const BULK: usize = 4 << 10;

/// How long a terminal may take no output while it is being restored.
const STALL: Duration = Duration::from_secs(1);
/// While more than this many bytes wait for the terminal, titles and bells are dropped.
const MAX_BACKLOG: usize = 1 << 20;

/// The message of a panic, kept until the terminal is restored and can show it.
static PANIC: Mutex<Option<String>> = Mutex::new(None);
thread_local!(static HOLDS_TERMINAL: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// The size of `terminal`, or 80x24 if it reports none.
pub fn size_of(terminal: impl AsFd) -> Size {
    let known = tcgetwinsize(terminal).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    known.map_or_else(Size::default, |size| {
        Size { columns: size.ws_col, rows: size.ws_row }.clamped()
    })
}

/// Whether `modes` has line editing and echo on.
pub fn is_line_mode(modes: &Termios) -> bool {
    modes.local_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
}

fn translates_newlines(modes: &Termios) -> bool {
    modes.output_modes.contains(OutputModes::OPOST | OutputModes::ONLCR)
}

/// The user's terminal. Dropping it restores the terminal's original modes.
pub struct UserTty {
    keyboard: Option<OwnedFd>,
    display: OwnedFd,
    /// The terminal's own settings, while it is in raw mode.
    saved: Option<Termios>,
    modes: Modes,
    alternate: bool,
    cursor_hidden: bool,
    title_saved: bool,
    out: Vec<u8>,
    /// Queries for the terminal. They are sent after `out`, so that the answers reflect the modes
    /// set there.
    queries: Vec<u8>,
    framer: Framer,
    /// When questions were sent whose answers have not all come.
    asked_at: Option<Instant>,
    /// The terminal has not answered the last query in time.
    unresponsive: bool,
    /// The terminal was closed.
    pub closed: bool,
    /// Whether [`Self::flush`] waits for a terminal that takes no more output. If not, the rest
    /// stays queued, so that a dead connection cannot stall the session.
    pub waits: bool,
}

impl UserTty {
    pub fn new(keyboard: Option<OwnedFd>, display: OwnedFd) -> Self {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let usual = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                if HOLDS_TERMINAL.get() {
                    *lock(&PANIC) = Some(panic.to_string())
                } else {
                    usual(panic)
                }
            }));
        });
        HOLDS_TERMINAL.set(true);
        Self {
            keyboard,
            display,
            saved: None,
            modes: Modes::default(),
            alternate: false,
            cursor_hidden: false,
            title_saved: false,
            out: Vec::new(),
            queries: Vec::new(),
            framer: Framer::default(),
            asked_at: None,
            unresponsive: false,
            closed: false,
            waits: true,
        }
    }

    pub fn size(&self) -> Size {
        size_of(&self.display)
    }

    pub fn keyboard(&self) -> Option<BorrowedFd<'_>> {
        if self.closed { None } else { self.keyboard.as_ref().map(AsFd::as_fd) }
    }

    /// While output is queued, what to poll for room in the terminal.
    pub fn backlog(&self) -> Option<PollFd<'_>> {
        (!self.out.is_empty()).then(|| PollFd::new(&self.display, PollFlags::OUT))
    }

    /// Whether the terminal is gone, even if no read or write has failed yet.
    pub fn has_hung_up(&self) -> bool {
        self.closed || tcgetattr(&self.display).is_err()
    }

    /// Stops reading the keyboard, which the user's shell has taken back. If that shell has already
    /// set the terminal up for itself, its settings stay.
    pub fn give_up_keyboard(&mut self) {
        self.asked_at = None;
        let is_ours = |modes: Termios| !modes.local_modes.contains(LocalModes::ISIG);
        if !tcgetattr(&self.display).is_ok_and(is_ours) {
            self.saved = None;
        }
    }

    /// False in a background job, which reading the keyboard or changing its modes would stop.
    pub fn in_foreground(&self) -> bool {
        let own = rustix::process::getpgrp();
        self.keyboard()
            .is_some_and(|keyboard| tcgetpgrp(keyboard).map_or(true, |group| group == own))
    }

    pub fn is_raw(&self) -> bool {
        self.saved.is_some()
    }

    /// Whether the terminal has line editing and echo on, as a shell leaves it for a command.
    pub fn is_line_mode(&self) -> bool {
        self.keyboard()
            .is_some_and(|keyboard| tcgetattr(keyboard).is_ok_and(|modes| is_line_mode(&modes)))
    }

    /// Whether the kernel puts a carriage return before each line feed.
    pub fn translates_newlines(&self) -> bool {
        tcgetattr(&self.display).is_ok_and(|modes| translates_newlines(&modes))
    }

    /// Enters raw mode. Unless vetto has the `whole_screen`, output processing stays on, since
    /// other programs may still write lines to the terminal.
    pub fn enter_raw_mode(&mut self, whole_screen: bool) -> io::Result<()> {
        let Some(keyboard) = &self.keyboard else { return Ok(()) };
        let saved = self.saved.take().map_or_else(|| tcgetattr(keyboard), Ok)?;
        let mut raw = saved.clone();
        raw.make_raw();
        if !whole_screen {
            raw.output_modes = saved.output_modes;
        }
        self.saved = Some(saved);
        Ok(tcsetattr(keyboard, OptionalActions::Now, &raw)?)
    }

    pub fn leave_raw_mode(&mut self) {
        self.set_modes(Modes::default());
        self.drain();
        // Wait for outstanding answers, which would otherwise arrive as input to the shell.
        while let (Some(asked_at), Some(keyboard)) = (self.asked_at, self.keyboard()) {
            let left = Timespec::try_from(ANSWER_WAIT.saturating_sub(asked_at.elapsed()))
                .unwrap_or_default();
            if poll(&mut [PollFd::new(&keyboard, PollFlags::IN)], Some(&left)) == Ok(1) {
                self.read();
            }
            while self.next_input(Instant::now()).is_some() {}
        }
        // If another program has already restored line mode, keep its settings.
        if let Some(saved) = self.saved.take()
            && !self.is_line_mode()
            && let Some(keyboard) = &self.keyboard
        {
            let _ = tcsetattr(keyboard, OptionalActions::Now, &saved);
        }
    }

    /// Leaves the terminal as it was found.
    pub fn restore(&mut self) {
        self.set_alternate(false);
        if std::mem::take(&mut self.cursor_hidden) {
            self.queue(cursor::Show);
        }
        if std::mem::take(&mut self.title_saved) {
            self.out.extend(b"\x1b[23;0t");
        }
        self.leave_raw_mode();
    }

    fn queue(&mut self, command: impl Command) {
        // Writing to a vector cannot fail.
        let _ = self.out.queue(command);
    }

    pub fn set_modes(&mut self, modes: Modes) {
        if modes != self.modes {
            self.modes.change_to(modes, &mut self.out);
        }
    }

    pub fn set_alternate(&mut self, alternate: bool) {
        if std::mem::replace(&mut self.alternate, alternate) != alternate {
            // Each screen has keyboard flags of its own.
            self.set_modes(Modes { keyboard: 0, ..self.modes });
            if alternate {
                self.queue(EnterAlternateScreen);
            } else {
                self.queue(EnableLineWrap);
                self.queue(LeaveAlternateScreen);
            }
        }
    }

    /// Queues a painter's output as one frame, which the terminal shows all at once.
    pub fn frame(&mut self, painted: &mut Vec<u8>, cursor_visible: bool) {
        let large = painted.len() > SMALL_FRAME;
        if large {
            self.queue(BeginSynchronizedUpdate);
        }
        if (large || !cursor_visible) && !self.cursor_hidden {
            self.queue(cursor::Hide);
            self.cursor_hidden = true;
        }
        self.out.append(painted);
        if cursor_visible && std::mem::take(&mut self.cursor_hidden) {
            self.queue(cursor::Show);
        }
        if large {
            self.queue(EndSynchronizedUpdate);
        }
    }

    pub fn send_effect(&mut self, effect: &SideEffect, redactor: Option<&Redactor>) {
        if self.out.len() > MAX_BACKLOG {
            return;
        }
        if matches!(effect, SideEffect::Title(_)) && !std::mem::replace(&mut self.title_saved, true)
        {
            self.out.extend(b"\x1b[22;0t");
        }
        self.out.extend(effect.encode(redactor).bytes());
    }

    pub fn flush(&mut self) {
        self.out.append(&mut self.queries);
        if self.out.len() > BULK
            && self.is_raw()
            && let Ok(modes) = tcgetattr(&self.display)
            && translates_newlines(&modes)
        {
            self.write_bulk(&modes);
        } else {
            self.write();
        }
    }

    /// Writes all that is queued. A terminal that stalls counts as closed.
    fn drain(&mut self) {
        self.flush();
        while let Some(room) = self.backlog() {
            let patience = Timespec::try_from(STALL).unwrap_or_default();
            self.closed |= poll(&mut [room], Some(&patience)) == Ok(0);
            self.write();
        }
    }

    /// The kernel adds carriage returns one line at a time, which takes it several times as long
    /// as the rest of a write. So they are added here, with the terminal's `modes` set aside.
    fn write_bulk(&mut self, modes: &Termios) {
        let mut plain = modes.clone();
        plain.output_modes.remove(OutputModes::OPOST);
        if tcsetattr(&self.display, OptionalActions::Now, &plain).is_ok() {
            let (mut returned, mut start) = (Vec::with_capacity(2 * self.out.len()), 0);
            for end in memchr::memchr_iter(b'\n', &self.out) {
                returned.extend_from_slice(&self.out[std::mem::replace(&mut start, end)..end]);
                returned.push(b'\r');
            }
            returned.extend_from_slice(&self.out[start..]);
            self.out = returned;
        }
        self.write();
        let _ = tcsetattr(&self.display, OptionalActions::Now, modes);
    }

    fn write(&mut self) {
        let mut rest = &self.out[..];
        while !rest.is_empty() && !self.closed {
            match rustix::io::write(&self.display, rest) {
                Ok(count) => rest = &rest[count..],
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) if !self.waits => {
                    let written = self.out.len() - rest.len();
                    self.out.drain(..written);
                    return;
                }
                // Another program left the terminal non-blocking.
                Err(Errno::AGAIN) => {
                    _ = poll(&mut [PollFd::new(&self.display, PollFlags::OUT)], None)
                }
                Err(_) => self.closed = true,
            }
        }
        self.out.clear();
    }

    /// Queues `queries`, followed by a device attributes query. Every terminal answers that one,
    /// which marks the end of the answers.
    pub fn ask(&mut self, queries: &str, now: Instant) {
        if self.is_raw() && !self.unresponsive {
            self.queries.extend(queries.bytes().chain(*b"\x1b[c"));
            self.asked_at = Some(now);
        }
    }

    pub fn is_asking(&self) -> bool {
        self.asked_at.is_some()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.asked_at.map(|at| at + ANSWER_WAIT).into_iter().chain(self.framer.deadline()).min()
    }

    /// Reads the keyboard, which must be ready, for [`Self::next_input`].
    pub fn read(&mut self) {
        let (Some(keyboard), mut buffer) = (self.keyboard(), [0; 4096]) else { return };
        match rustix::io::read(keyboard, &mut buffer) {
            Err(Errno::INTR | Errno::AGAIN) => {}
            Ok(0) | Err(_) => self.closed = true,
            Ok(count) => self.framer.push(&buffer[..count], Instant::now()),
        }
    }

    /// The next input with its bytes. Answers that nobody waits for are left out.
    pub fn next_input(&mut self, now: Instant) -> Option<(Token, Vec<u8>)> {
        while let Some((token, bytes)) = self.framer.next(now) {
            match token {
                Token::LastAnswer => (self.asked_at, self.unresponsive) = (None, false),
                Token::Answer if !self.is_asking() || bytes.starts_with(b"\x1b]52") => {}
                Token::ColorScheme if self.is_asking() => return Some((Token::Answer, bytes)),
                _ => return Some((token, bytes)),
            }
        }
        self.unresponsive |= self.asked_at.take_if(|at| *at + ANSWER_WAIT <= now).is_some();
        None
    }
}

/// Restores a terminal that another process set up and could not restore. `saved` is what its
/// settings were.
pub fn reset(terminal: OwnedFd, saved: Termios) {
    let Ok(keyboard) = terminal.try_clone() else { return };
    let mut tty = UserTty::new(Some(keyboard), terminal);
    (tty.saved, tty.modes) = (Some(saved), Modes::ALL);
    (tty.alternate, tty.cursor_hidden) = (true, true);
    // CAN ends a sequence that was cut short.
    tty.out.extend(b"\x18\x1b[0m");
    tty.queue(EndSynchronizedUpdate);
}

impl Drop for UserTty {
    fn drop(&mut self) {
        self.restore();
        HOLDS_TERMINAL.set(false);
        if let Some(message) = lock(&PANIC).take() {
            let _ = writeln!(self.out, "vetto {}", Redactor::default().redact(&message));
            self.drain();
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

    use super::*;

    #[test]
    fn a_panic_restores_the_terminal() {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        unlockpt(&master).unwrap();
        let slave = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let panic = std::panic::catch_unwind(|| {
            let mut tty = UserTty::new(Some(slave()), slave());
            tty.enter_raw_mode(true).unwrap();
            tty.set_alternate(true);
            std::panic::panic_any(tty.is_line_mode());
        });
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&false));
        assert!(is_line_mode(&tcgetattr(&master).unwrap()));
        let mut sent = Vec::new();
        io::Read::read_to_end(&mut std::fs::File::from(master), &mut sent).unwrap_err();
        assert!(String::from_utf8_lossy(&sent).contains("\x1b[?1049lvetto panicked"));
    }
}
