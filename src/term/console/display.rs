//! A terminal that shows an [`App`], and the loop that serves it.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use super::compose::Composer;
use super::route::Router;
use super::{App, AppEvent, AppRequest, Focus};
use crate::term::emulator::{Modes, SideEffect};
use crate::term::paint::{Addressing, Painter};
use crate::term::pane::Pane;
use crate::term::signals::{Signals, readable};
use crate::term::user_tty::UserTty;

/// The least time between two [`AppEvent::Wake`]s.
const WAKE_INTERVAL: Duration = Duration::from_millis(33);

/// Why [`Display::run`] returned.
#[derive(Debug, PartialEq, Eq)]
pub enum Interruption {
    /// The app asked to quit, suspend or detach.
    Request(AppRequest),
    /// The terminal was closed.
    Closed,
    Signals(Vec<i32>),
    /// One of the watched descriptors can be read.
    Watched,
}

/// Dropping it restores the terminal.
pub struct Display {
    pub(super) tty: UserTty,
    pub(super) composer: Composer,
    pub(super) router: Router,
    /// The screen has changed, but the terminal had no room for a frame.
    unpainted: bool,
    next_wake: Instant,
    interruption: Option<Interruption>,
}

impl Display {
    /// Takes over a terminal. With `indexed`, every colour is sent as one of 256. If the descriptors
    /// do not block, a terminal that takes no output only misses frames.
    pub fn enter(keyboard: OwnedFd, screen: OwnedFd, indexed: bool) -> io::Result<Self> {
        let mut tty = UserTty::new(Some(keyboard), screen);
        tty.waits = false;
        tty.enter_raw_mode(true)?;
        tty.set_alternate(true);
        let mut composer = Composer::new(tty.size());
        composer.indexed = indexed;
        let (router, next_wake) = (Router::default(), Instant::now());
        Ok(Self { tty, composer, router, unpainted: false, next_wake, interruption: None })
    }

    /// Starts afresh, after the terminal was resized or another program may have used it.
    pub fn repaint(&mut self) -> io::Result<()> {
        let indexed = self.composer.indexed;
        self.composer = Composer::new(self.tty.size());
        self.composer.indexed = indexed;
        self.tty.enter_raw_mode(true)
    }

    /// Introduces this terminal to a pane that has run without one.
    pub fn introduce(&mut self, pane: &mut Pane) {
        pane.child.attached(&mut self.tty, Instant::now());
    }

    pub fn has_hung_up(&self) -> bool {
        self.tty.has_hung_up()
    }

    /// Stops reading the keyboard, which the user's shell has taken back.
    pub fn give_up_keyboard(&mut self) {
        self.tty.give_up_keyboard();
    }

    /// Restores the terminal, and tells a `pane` that goes on without it. Returns whether the
    /// terminal took all of that output.
    pub fn leave(mut self, pane: Option<&mut Pane>) -> bool {
        pane.into_iter().for_each(|pane| pane.child.detached());
        self.tty.restore();
        !self.tty.closed
    }

    /// As [`Self::leave`], but the last screen of `pane`, whose command has ended, stays in view.
    pub fn leave_with_last_screen(mut self, pane: &mut Pane) -> bool {
        let mut painter = Painter::new(self.tty.size(), Addressing::Relative);
        pane.child.forward_effects(Some(&mut self.tty));
        painter.print(pane.live_screen().used_rows());
        self.tty.set_alternate(false);
        self.tty.frame(&mut painter.out, true);
        self.leave(None)
    }

    /// Shows `app` and gives it the input, until something needs the caller.
    pub fn run(
        &mut self,
        app: &mut impl App,
        signals: &mut Signals,
        waker: Option<BorrowedFd<'_>>,
        watched: [Option<BorrowedFd<'_>>; 2],
    ) -> io::Result<Interruption> {
        loop {
            if let Some(interruption) = self.interruption.take() {
                return Ok(interruption);
            }
            let now = Instant::now();
            self.present(app, now);
            if self.tty.closed {
                return Ok(Interruption::Closed);
            }
            let throttled_until = (self.next_wake > now).then_some(self.next_wake);
            let is_behind = self.composer.outdated || self.unpainted;
            let redraw = (is_behind && self.tty.backlog().is_none()).then_some(now);
            let deadlines = [app.deadline(), self.tty.deadline(), throttled_until, redraw];
            let child = app.pane().map(|pane| &pane.child);
            let deadlines = deadlines.into_iter().flatten();
            let deadline = deadlines.chain(child.and_then(|child| child.deadline())).min();
            let has_room = child.is_none_or(|child| child.has_room());
            let keyboard = if has_room { self.tty.keyboard().map(readable) } else { None };
            let (output, [first, second]) =
                (child.and_then(|child| child.pty.poll()), watched.map(|fd| fd.map(readable)));
            let waker = if throttled_until.is_some() { None } else { waker };
            let polled = [keyboard, output, self.tty.backlog(), first, second];
            let woken = signals.wait(waker, polled, deadline)?;
            let [has_input, has_output, _, watched @ ..] = woken.ready;

            // What is watched may say that the keyboard is no longer ours.
            let is_watched = watched.contains(&true);
            if has_input && !is_watched {
                self.tty.read();
            }
            let now = Instant::now();
            while self.interruption.is_none()
                && let Some((token, bytes)) = self.tty.next_input(now)
            {
                self.route(app, token, &bytes);
            }
            if let Some(pane) = app.pane() {
                pane.child.pty.flush();
                if has_output {
                    pane.read();
                }
            }
            if woken.waker {
                self.next_wake = now + WAKE_INTERVAL;
                self.update(app, AppEvent::Wake);
            }
            if app.deadline().is_some_and(|deadline| deadline <= now) {
                self.update(app, AppEvent::Tick);
            }
            if !woken.signals.is_empty() {
                return Ok(Interruption::Signals(woken.signals));
            } else if is_watched {
                return Ok(Interruption::Watched);
            }
        }
    }

    /// Brings the user's terminal up to date.
    fn present(&mut self, app: &mut impl App, now: Instant) {
        // The app must not take a request for shown while the terminal is too far behind to show it.
        let has_room = self.tty.backlog().is_none();
        let redrawn = has_room && self.composer.redraw(|buffer| app.draw(buffer));
        let (mut changed, mut modes, mut scroll) = (redrawn, Modes::default(), None);
        if let Some(pane) = app.pane() {
            if let Some(area) = self.composer.layout.pane.filter(|area| redrawn && !area.is_empty())
            {
                pane.resize(area.into());
            }
            changed |= pane.advance(Some(&mut self.tty), now);
            (modes, scroll) = (pane.child.modes(), Some(pane.position()));
        }
        self.unpainted |= changed;
        if has_room {
            // The wheel, selection and pastes are needed whatever the command has asked for.
            let mouse = modes.mouse.max(1002);
            self.tty.set_modes(Modes { paste: true, sgr_mouse: true, mouse, ..modes });
        }
        if has_room && std::mem::take(&mut self.unpainted) {
            let typing = app.focus() != Focus::Ui;
            match app.screen() {
                Some(screen) => self.composer.paint(Some(screen), false, &mut self.tty),
                None => {
                    self.composer.paint(app.pane().map(|pane| pane.screen()), typing, &mut self.tty)
                }
            }
        }
        self.tty.flush();
        if let Some(pane) = app.pane() {
            pane.child.redacted.record(now);
        }
        let place = scroll.map_or((0, 0), |scroll| (scroll.back, scroll.unseen));
        if changed && std::mem::replace(&mut self.router.scrolled_to, place) != place {
            self.update(app, AppEvent::Pane);
        }
    }

    /// Updates `app` and carries out its requests.
    pub fn update(&mut self, app: &mut impl App, event: AppEvent) {
        self.update_with(app, event, &[]);
    }

    /// As [`Self::update`]. For a key, `bytes` is what the terminal sent.
    pub(super) fn update_with(&mut self, app: &mut impl App, event: AppEvent, bytes: &[u8]) {
        let mut requests = Vec::new();
        app.update(event, Instant::now(), &mut requests);
        self.composer.outdated = true;
        for request in requests {
            match request {
                AppRequest::Forward => {
                    app.pane().into_iter().for_each(|pane| pane.child.pty.send(bytes));
                }
                AppRequest::Bell => self.tty.send_effect(&SideEffect::Bell, None),
                AppRequest::Notify(text) => {
                    self.tty
                        .send_effect(&SideEffect::Notification { head: "9".into(), text }, None);
                }
                AppRequest::Quit | AppRequest::Suspend | AppRequest::Detach { .. } => {
                    self.interruption.get_or_insert(Interruption::Request(request));
                }
            }
        }
    }
}
