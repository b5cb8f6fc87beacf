//! The command's terminal as a pane: with scrollback, search and selection.

use std::io;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use super::cell::{Glyph, flag};
use super::child_terminal::{ChildTerminal, EffectHook};
use super::input::{Mouse, MouseAction, Token};
use super::screen::{Screen, Size};
use super::scrollback::{Scroll, Scrollback};
use super::select::{PaneText, TextPosition, columns};
use super::signals::{Signals, readable};
use super::user_tty::UserTty;
use crate::event::Bus;
use crate::redact::Redactor;

const WHEEL_LINES: isize = 3;
const DOUBLE_CLICK: Duration = Duration::from_millis(400);

/// A press of the left button.
#[derive(Clone, Copy)]
struct Click {
    place: TextPosition,
    at: Instant,
    /// Consecutive clicks: two select a word, and three a line.
    count: u8,
}

pub struct Pane {
    pub(super) child: ChildTerminal,
    scrollback: Scrollback,
    /// The redactor's generation when the scrollback was last scanned.
    generation: u64,
    click: Option<Click>,
    selection: Option<Range<TextPosition>>,
    query: String,
    found: Option<Range<TextPosition>>,
    /// What is shown instead of the live screen, when scrolled back or highlighted.
    view: Option<Screen>,
    changed: bool,
}

impl Pane {
    /// Without `redact`, secrets show live. The recording is masked either way.
    pub fn new(master: OwnedFd, size: Size, redactor: Redactor, redact: bool) -> io::Result<Self> {
        Ok(Self {
            generation: redactor.generation(),
            child: ChildTerminal::new(master, size, redactor, redact)?,
            scrollback: Scrollback::default(),
            click: None,
            selection: None,
            query: String::new(),
            found: None,
            view: None,
            changed: true,
        })
    }

    /// Records the moments of the user's prompts, and with the session's `folder` also the screen.
    pub fn record(&mut self, folder: Option<&Path>, bus: Bus) -> io::Result<()> {
        self.child.record(folder, bus)
    }

    /// Has `hook` called with each title, bell and notification of the command.
    pub fn on_effect(&mut self, hook: EffectHook) {
        self.child.on_effect = Some(hook);
    }

    /// Takes the command's output while no terminal shows it. Returns once `waker` is written to,
    /// one of `watched` can be read, `until` passes, or signals come, which it returns.
    pub fn run_unseen(
        &mut self,
        signals: &mut Signals,
        waker: BorrowedFd<'_>,
        watched: [Option<BorrowedFd<'_>>; 2],
        until: Option<Instant>,
    ) -> io::Result<Vec<i32>> {
        loop {
            let now = Instant::now();
            self.advance(None, now);
            self.child.redacted.record(now);
            let deadline = self.child.deadline().into_iter().chain(until).min();
            let [first, second] = watched.map(|fd| fd.map(readable));
            let woken =
                signals.wait(Some(waker), [self.child.pty.poll(), first, second], deadline)?;
            let [has_output, watched @ ..] = woken.ready;
            if has_output {
                self.read();
            }
            let is_due = until.is_some_and(|until| until <= Instant::now());
            if woken.waker || watched.contains(&true) || is_due || !woken.signals.is_empty() {
                return Ok(woken.signals);
            }
        }
    }

    /// Reads the last output and completes the recording, once the command has ended.
    pub fn finish(&mut self) {
        self.child.finish(&mut self.scrollback);
        self.changed = true;
    }

    /// The command's screen, wherever the pane is scrolled to.
    pub fn live_screen(&self) -> &Screen {
        self.child.redacted.screen()
    }

    /// What the pane shows.
    pub fn screen(&self) -> &Screen {
        self.view.as_ref().unwrap_or(self.child.redacted.screen())
    }

    pub fn position(&self) -> Scroll {
        self.scrollback.position()
    }

    /// Scrolls by `lines`; a positive number goes back in time.
    pub fn scroll(&mut self, lines: isize) {
        self.scrollback.scroll(lines);
        self.changed = true;
    }

    /// Returns to the live screen, with nothing highlighted.
    pub fn follow(&mut self) {
        if self.view.is_some() || self.changed {
            (self.selection, self.found, self.query) = Default::default();
            self.scroll(isize::MIN);
        }
    }

    /// Highlights `query` and brings its next match into view. Returns whether there is one.
    pub fn search(&mut self, query: &str, backwards: bool) -> bool {
        let (top, height) = (self.scrollback.top(), self.screen().rows.len());
        let edge = if backwards {
            (top + height - 1, usize::MAX)
        } else {
            (top.saturating_sub(1), usize::MAX)
        };
        let from = match self.found.take().map(|found| found.start) {
            Some(start) if query == self.query => start,
            // While the query is being typed, the match stays where it is as long as it can.
            Some((line, column)) if backwards => (line, column + 1),
            Some((line, 0)) => (line.saturating_sub(1), usize::MAX),
            Some((line, column)) => (line, column - 1),
            None => edge,
        };
        (self.query, self.changed) = (query.to_owned(), true);
        self.found =
            (!query.is_empty()).then(|| self.lines().find(query, from, backwards)).flatten();
        let Some(line) = self.found.as_ref().map(|found| found.start.0) else { return false };
        if !(top..top + height).contains(&line) {
            self.scroll((top + height / 2) as isize - line as isize);
        }
        true
    }

    fn lines(&self) -> PaneText<'_> {
        PaneText(&self.scrollback, self.child.redacted.screen())
    }

    pub(super) fn read(&mut self) {
        self.child.read(&mut self.scrollback);
    }

    pub(super) fn resize(&mut self, size: Size) {
        let old = self.child.redacted.screen().size();
        if size.columns != old.columns {
            (self.selection, self.found) = (None, None);
        }
        self.child.resize(size, &mut self.scrollback);
        self.changed |= size != old;
    }

    /// Passes input to the command. Typing returns to the live screen.
    pub(super) fn send(&mut self, token: Token, bytes: &[u8]) {
        if matches!(token, Token::Key(_) | Token::PasteStart) {
            self.follow();
        }
        self.child.send(token, bytes);
    }

    /// Takes a mouse report with its place in the pane, where `beyond` is -1 or 1 if the pointer is
    /// above or below it. Returns the text that was selected, when the button is released.
    pub(super) fn mouse(&mut self, mouse: Mouse, beyond: isize) -> Option<String> {
        let (modes, live) = (self.child.modes(), self.position().back == 0);
        if modes.mouse != 0 && live {
            self.child.send(Token::Mouse(mouse), b"");
            return None;
        }
        let place = (self.scrollback.top() + usize::from(mouse.row), usize::from(mouse.column));
        let up = mouse.action == MouseAction::WheelUp;
        match mouse.action {
            MouseAction::WheelUp | MouseAction::WheelDown
                if live && self.child.redacted.state().grid.alternate =>
            {
                let key = [
                    0x1b,
                    if modes.cursor_keys { b'O' } else { b'[' },
                    if up { b'A' } else { b'B' },
                ];
                let count = if modes.no_wheel_keys { 0 } else { WHEEL_LINES as usize };
                self.child.pty.send(&key.repeat(count));
            }
            MouseAction::WheelUp => self.scroll(WHEEL_LINES),
            MouseAction::WheelDown => self.scroll(-WHEEL_LINES),
            MouseAction::Press => {
                let again = self
                    .click
                    .filter(|last| last.place == place && last.at.elapsed() < DOUBLE_CLICK);
                let count = again.map_or(1, |last| last.count % 3 + 1);
                self.click = Some(Click { place, at: Instant::now(), count });
                self.select((count > 1).then_some(place));
            }
            MouseAction::Drag => {
                self.scroll(-beyond);
                self.select(Some(place));
            }
            MouseAction::Release => return Some(self.lines().text(self.selection.as_ref()?)),
            MouseAction::Move | MouseAction::Other => {}
        }
        None
    }

    /// Selects from the last click `to` a place.
    fn select(&mut self, to: Option<TextPosition>) {
        let in_word = |glyph: Glyph| {
            !glyph.base().is_some_and(|character| " \"'`()[]{}<>|│┃".contains(character))
        };
        self.selection = self.click.zip(to).map(|(click, to)| {
            let unit = |place: TextPosition| match click.count {
                1 => place..(place.0, place.1 + 1),
                2 => self.lines().around(place, in_word),
                _ => self.lines().around(place, |_| true),
            };
            unit(click.place.min(to)).start..unit(click.place.max(to)).end
        });
        self.changed = true;
    }

    /// Runs the terminal's timers and rebuilds the view. Returns whether [`Self::screen`] has
    /// changed.
    pub(super) fn advance(&mut self, tty: Option<&mut UserTty>, now: Instant) -> bool {
        if !self.child.advance(tty, &mut self.scrollback, now) && !self.changed {
            return false;
        }
        let plain = self.position().back == 0 && self.selection.is_none() && self.query.is_empty();
        if let Some(generation) = self.child.redacted.live_redactor().map(Redactor::generation)
            && !plain
            && std::mem::replace(&mut self.generation, generation) != generation
        {
            self.scrollback.mask_again(&mut self.child.redacted);
        }
        (self.view, self.changed) = ((!plain).then(|| self.compose()), false);
        true
    }

    fn compose(&self) -> Screen {
        let (lines, top) = (self.lines(), self.scrollback.top());
        let mut view = lines.1.clone();
        view.cursor.visible &= self.position().back == 0;
        let numbers = top.saturating_sub(1)..top + view.rows.len();
        let matches = numbers.flat_map(|number| lines.matches(number, &self.query));
        let inverted = matches.chain(self.selection.clone()).map(|span| (span, flag::INVERSE));
        let marks: Vec<_> = inverted
            .chain(self.found.clone().map(|span| (span, flag::BOLD | flag::UNDERLINED)))
            .collect();
        for (number, row) in (top..).zip(&mut view.rows) {
            *row = lines.row(number).unwrap_or_default().into_owned();
            for (span, flags) in &marks {
                let marked = columns(span, number);
                row.cells
                    .iter_mut()
                    .take(marked.end)
                    .skip(marked.start)
                    .for_each(|cell| cell.style.flags ^= flags);
            }
            row.restamp();
        }
        view
    }
}
