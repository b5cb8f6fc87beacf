//! The full-screen loop behind the live screen, replay and the browser.
//!
//! It does all terminal I/O on one thread, and sleeps until something happens. An [`App`] only
//! updates its state and draws its widgets. Keys for the command and the command's output pass
//! without the app being called.

mod compose;
mod display;
mod route;

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use signal_hook::consts::{SIGCONT, SIGTSTP, SIGWINCH};

pub use self::display::{Display, Interruption};
use super::input::{Key, Mouse};
use super::pane::Pane;
use super::screen::{Screen, Size};
use super::signals::Signals;
use super::user_tty::size_of;

pub trait App {
    /// Handles `event`, which happened at `now`.
    fn update(&mut self, event: AppEvent, now: Instant, requests: &mut Vec<AppRequest>);

    /// Draws into a blank buffer of the terminal's size. Called only after an update or a resize.
    fn draw(&mut self, buffer: &mut Buffer) -> Layout;

    fn focus(&self) -> Focus;

    /// When the next [`AppEvent::Tick`] is wanted.
    fn deadline(&self) -> Option<Instant>;

    /// The live pane, even while it is hidden.
    fn pane(&mut self) -> Option<&mut Pane> {
        None
    }

    /// A screen to show in place of the live pane.
    fn screen(&self) -> Option<&Screen> {
        None
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Where the pane is painted. A live one takes that size, and keeps its size while hidden.
    pub pane: Option<Rect>,
    /// Where the app's widgets lie above the pane.
    pub covers: Vec<Rect>,
    /// The app's own cursor, in place of the pane's.
    pub cursor: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    /// Every key but `prefix` goes to the command.
    Agent {
        prefix: Key,
    },
    Ui,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AppEvent {
    Key(Key),
    /// A mouse event outside the pane or on a widget that covers it, or part of a drag that began
    /// there. While the app has the focus, also a press in the pane.
    Mouse(Mouse),
    /// The first few kilobytes of a paste. If the command has the focus, it has already received
    /// the whole paste.
    Paste(String),
    /// The waker was written to.
    Wake,
    Tick,
    /// The pane's scroll position has changed.
    Pane,
    /// This many characters were selected and copied.
    Copied(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AppRequest {
    Quit,
    /// Sends the key of this event to the command, as its original bytes.
    Forward,
    Bell,
    /// A desktop notification with this text.
    Notify(String),
    /// Returns to the shell until `fg`.
    Suspend,
    /// Leaves the session running, for the shell or for the list of sessions.
    Detach {
        to_list: bool,
    },
}

/// This process's own terminal.
pub struct Console(());

impl Console {
    /// Checks that there is a terminal, and leaves it untouched.
    pub fn open() -> io::Result<Self> {
        let usable = io::stdin().is_terminal() && io::stdout().is_terminal();
        if !usable {
            return Err(io::Error::other("standard input and output must be a terminal"));
        }
        Ok(Self(()))
    }

    pub fn size(&self) -> Size {
        size_of(io::stdout())
    }

    /// Runs `app` until it quits or a signal ends it. Then the terminal is as before. Returns
    /// whether the app quit by itself.
    pub fn run(&self, app: &mut impl App, waker: Option<BorrowedFd<'_>>) -> io::Result<bool> {
        let mut signals = Signals::catch()?;
        let enter = || {
            let own = |stream: BorrowedFd<'_>| stream.try_clone_to_owned();
            Display::enter(own(io::stdin().as_fd())?, own(io::stdout().as_fd())?, false)
        };
        let mut display = enter()?;
        loop {
            let caught = match display.run(app, &mut signals, waker, [None, None])? {
                Interruption::Signals(caught) => caught,
                other => return Ok(other != Interruption::Closed),
            };
            for signal in caught {
                match signal {
                    SIGWINCH | SIGCONT => display.repaint()?,
                    SIGTSTP => {
                        display.leave(None);
                        crate::sys::tty::suspend(false);
                        display = enter()?;
                    }
                    _ => return Ok(false),
                }
            }
        }
    }
}
