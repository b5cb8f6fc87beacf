//! The full-screen loop behind the live screen, replay and the browser.
//!
//! It does all terminal I/O on one thread, and sleeps until something happens. An [`App`] only
//! updates its state and draws its widgets. Keys for the command and the command's output pass
//! without the app being called.

mod compose;
mod route;

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use rustix::event::{PollFd, PollFlags};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGTSTP, SIGWINCH};

use self::compose::Composer;
use self::route::Router;
use super::emulator::{Modes, SideEffect};
use super::input::{Key, Mouse};
use super::paint::{Addressing, Painter};
use super::pane::Pane;
use super::screen::{Screen, Size};
use super::signals::Signals;
use super::user_tty::{UserTty, size_of};

/// The least time between two [`AppEvent::Wake`]s.
const WAKE_INTERVAL: Duration = Duration::from_millis(33);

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
    /// vetto was continued after [`AppRequest::Suspend`].
    Resumed,
    /// A signal that asks vetto to end. A closed terminal gives SIGHUP.
    Signal(i32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AppRequest {
    Quit,
    /// Sends the key of this event to the command, as its original bytes.
    Forward,
    Bell,
    /// Returns to the shell until `fg`.
    Suspend,
}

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

    /// Runs `app` until it quits. Then the terminal is as before, with a live pane's last screen in it.
    pub fn run(&self, app: &mut impl App, waker: Option<BorrowedFd<'_>>) -> io::Result<()> {
        let signals = Signals::catch()?;
        let keyboard = io::stdin().as_fd().try_clone_to_owned()?;
        let tty = UserTty::new(Some(keyboard), io::stdout().as_fd().try_clone_to_owned()?);
        let composer = Composer::new(tty.size());
        let mut event_loop =
            EventLoop { app, tty, signals, composer, router: Router::default(), quit: false };
        event_loop.enter()?;
        event_loop.run(waker)?;
        event_loop.leave();
        Ok(())
    }
}

struct EventLoop<'a, A> {
    app: &'a mut A,
    tty: UserTty,
    signals: Signals,
    composer: Composer,
    router: Router,
    quit: bool,
}

impl<A: App> EventLoop<'_, A> {
    fn enter(&mut self) -> io::Result<()> {
        self.tty.enter_raw_mode(true)?;
        self.tty.set_alternate(true);
        self.composer = Composer::new(self.tty.size());
        Ok(())
    }

    fn leave(mut self) {
        let mut painter = Painter::new(self.tty.size(), Addressing::Relative);
        if let Some(pane) = self.app.pane() {
            pane.finish();
            pane.child.forward_effects(&mut self.tty);
            painter.print(pane.child.redacted.screen().used_rows());
        }
        self.tty.set_alternate(false);
        self.tty.frame(&mut painter.out, true);
    }

    fn run(&mut self, waker: Option<BorrowedFd<'_>>) -> io::Result<()> {
        let (mut next_wake, mut hung_up) = (Instant::now(), false);
        while !self.quit {
            let now = Instant::now();
            self.present(now)?;
            if self.tty.closed && !std::mem::replace(&mut hung_up, true) {
                self.update(AppEvent::Signal(SIGHUP))?;
                continue;
            }
            let throttled_until = (next_wake > now).then_some(next_wake);
            let redraw = self.composer.outdated.then_some(now);
            let deadlines = [self.app.deadline(), self.tty.deadline(), throttled_until, redraw];
            let child = self.app.pane().map(|pane| &pane.child);
            let deadline = deadlines
                .into_iter()
                .flatten()
                .chain(child.and_then(|child| child.deadline()))
                .min();
            let has_room = child.is_none_or(|child| child.has_room());
            let keyboard = if has_room { self.tty.keyboard() } else { None };
            let keyboard =
                keyboard.map(|keyboard| PollFd::from_borrowed_fd(keyboard, PollFlags::IN));
            let others = [keyboard, child.and_then(|child| child.pty.poll())];
            let waker = if throttled_until.is_some() { None } else { waker };
            let woken = self.signals.wait(waker, others, deadline)?;

            if woken.ready[0] {
                self.tty.read();
            }
            let now = Instant::now();
            while !self.quit
                && let Some((token, bytes)) = self.tty.next_input(now)
            {
                self.route(token, &bytes)?;
            }
            if let Some(pane) = self.app.pane() {
                pane.child.pty.flush();
                if woken.ready[1] {
                    pane.read();
                }
            }
            for signal in woken.signals {
                match signal {
                    SIGWINCH | SIGCONT => self.enter()?,
                    SIGTSTP => self.suspend(false)?,
                    _ => self.update(AppEvent::Signal(signal))?,
                }
            }
            if woken.waker {
                next_wake = now + WAKE_INTERVAL;
                self.update(AppEvent::Wake)?;
            }
            if self.app.deadline().is_some_and(|deadline| deadline <= now) {
                self.update(AppEvent::Tick)?;
            }
        }
        Ok(())
    }

    /// Brings the user's terminal up to date.
    fn present(&mut self, now: Instant) -> io::Result<()> {
        let redrawn = self.composer.redraw(|buffer| self.app.draw(buffer));
        let (mut changed, mut modes, mut scroll) = (redrawn, Modes::default(), None);
        if let Some(pane) = self.app.pane() {
            if let Some(area) = self.composer.layout.pane.filter(|area| redrawn && !area.is_empty())
            {
                pane.resize(area.into());
            }
            changed |= pane.advance(&mut self.tty, now);
            (modes, scroll) = (pane.child.modes(), Some(pane.position()));
        }
        // The wheel, selection and pastes are needed whatever the command has asked for.
        self.tty.set_modes(Modes {
            paste: true,
            sgr_mouse: true,
            mouse: modes.mouse.max(1002),
            ..modes
        });
        if changed {
            let typing = self.app.focus() != Focus::Ui;
            match self.app.screen() {
                Some(screen) => self.composer.paint(Some(screen), false, &mut self.tty),
                None => self.composer.paint(
                    self.app.pane().map(|pane| pane.screen()),
                    typing,
                    &mut self.tty,
                ),
            }
        }
        self.tty.flush();
        if let Some(pane) = self.app.pane() {
            pane.child.redacted.record(now);
        }
        let place = scroll.map_or((0, 0), |scroll| (scroll.back, scroll.unseen));
        if changed && std::mem::replace(&mut self.router.scrolled_to, place) != place {
            self.update(AppEvent::Pane)?;
        }
        Ok(())
    }

    fn update(&mut self, event: AppEvent) -> io::Result<()> {
        self.update_with(event, &[])
    }

    /// Updates the app and carries out its requests. For a key, `bytes` is what the terminal sent.
    fn update_with(&mut self, event: AppEvent, bytes: &[u8]) -> io::Result<()> {
        let mut requests = Vec::new();
        self.app.update(event, Instant::now(), &mut requests);
        self.composer.outdated = true;
        for request in requests {
            match request {
                AppRequest::Quit => self.quit = true,
                AppRequest::Forward => {
                    if let Some(pane) = self.app.pane() {
                        pane.child.pty.send(bytes);
                    }
                }
                AppRequest::Bell => self.tty.send_effect(&SideEffect::Bell, None),
                AppRequest::Suspend => self.suspend(true)?,
            }
        }
        Ok(())
    }

    fn suspend(&mut self, whole_job: bool) -> io::Result<()> {
        self.tty.restore();
        crate::sys::tty::suspend(whole_job);
        self.enter()?;
        self.update(AppEvent::Resumed)
    }
}
