//! Drives a replay: reads the log and the screen recording, and plays them on one timeline through
//! the same widgets as the live screen.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;

use super::export;
#[cfg(target_os = "linux")]
use super::undo::UndoControl;
use crate::redact::escape;
#[cfg(target_os = "linux")]
use crate::session::undo::{Undoer, mark_undone};
use crate::state::{RowSet, SessionState, Tone};
use crate::store::{self, Log, SessionFiles, Waker};
use crate::term::{
    App, AppEvent, AppRequest, Focus, Layout, Mouse, MouseAction, Player, Screen, Size,
};
use crate::ui::action::{Action, KeyContext};
use crate::ui::clock::Clock;
use crate::ui::layout::take_bottom;
use crate::ui::panel::SessionData;
use crate::ui::prompt::is_ctrl_c;
use crate::ui::split_screen::{Message, SplitScreen};
use crate::ui::view::help::Overlay;
use crate::ui::view::scrubber::Scrubber;
#[cfg(target_os = "linux")]
use crate::ui::view::sheet::Paragraph;
use crate::ui::view::status::Chip;
use crate::ui::view::{blank, hint_line, inset};
use crate::ui::{Settings, StartOptions};

const FRAME: Duration = Duration::from_millis(16);
/// The least that the scrubber needs where it shares the status line.
const SCRUBBER_COLUMNS: usize = 36;
/// The first rows of a log give the policy and the tier, which the badges need, so they are always
/// applied.
const OPENING_ROWS: usize = 3;

pub struct Replay {
    split_screen: SplitScreen,
    log: Log,
    session: SessionFiles,
    /// Made when it is first needed, since that reads the whole log.
    #[cfg(target_os = "linux")]
    undo: Option<UndoControl>,
    #[cfg(target_os = "linux")]
    waker: Waker,
    player: Option<Player>,
    clock: Clock,
    /// How many rows have happened, and the state after them.
    reached: usize,
    state: SessionState,
    /// The state after the last row that is indexed.
    whole: SessionState,
    /// Keep the position at the end as more of the log is indexed.
    at_end: bool,
    /// The time that the screen shows: the clock's, or that of an opened event.
    shown: Duration,
    /// The time of the first event.
    origin: Timestamp,
    scrubber: Scrubber,
    vetto_home: PathBuf,
    now: Instant,
    /// The user went back from the outermost page.
    pub(super) closed: bool,
}

impl Replay {
    /// Opens `session`, paused at its start.
    pub fn open(
        session: &SessionFiles,
        vetto_home: PathBuf,
        settings: Rc<Settings>,
        start: StartOptions,
        waker: Waker,
    ) -> Result<Self, store::Error> {
        let (log, now) = (Log::open(session, waker.clone())?, Instant::now());
        let mut split_screen = SplitScreen::new(settings, start);
        let player = session.cast().and_then(|cast| {
            let words = |error| escape(&format!("no screen: {error}")).into_owned();
            Player::open(&cast)
                .map_err(|error| {
                    split_screen.show_message(Message::new(words(error), Tone::Warn), now)
                })
                .ok()
        });
        split_screen.pane_focused = player.is_none() || start.filter.is_some() && !start.zoom;
        let mut replay = Self {
            split_screen,
            log,
            session: session.clone(),
            #[cfg(target_os = "linux")]
            undo: None,
            #[cfg(target_os = "linux")]
            waker,
            player,
            clock: Clock::new(1.0),
            reached: 1,
            state: SessionState::default(),
            whole: SessionState::default(),
            at_end: false,
            shown: Duration::ZERO,
            origin: Timestamp::default(),
            scrubber: Scrubber::default(),
            vetto_home,
            now,
            closed: false,
        };
        replay.refresh();
        Ok(replay)
    }

    pub fn start(&mut self, speed: f64, paused: bool) {
        self.clock = Clock::new(speed);
        if !paused {
            self.clock.play(self.now);
        }
    }

    /// Jumps to the end of the session, and gives its steps the focus.
    pub(super) fn show_outcome(&mut self) {
        (self.at_end, self.split_screen.pane_focused) = (true, true);
        self.refresh();
    }

    fn view<T>(&mut self, act: impl FnOnce(&mut SplitScreen, &SessionData) -> T) -> T {
        act(
            &mut self.split_screen,
            &SessionData {
                state: &self.state,
                whole: &self.whole,
                log: &self.log,
                reached: Some(self.reached),
            },
        )
    }

    fn time_of(&self, row: usize) -> Option<Duration> {
        Some(self.log.time(row)?.duration_since(self.origin).try_into().unwrap_or_default())
    }

    /// How many rows had happened by `time`.
    fn rows_by(&self, time: Duration) -> usize {
        self.log.row_at(self.origin.checked_add(time).unwrap_or(Timestamp::MAX))
    }

    /// How many seconds after the first event the recording began.
    fn recording_lag(&self) -> f64 {
        let started = self.player.as_ref().and_then(Player::started);
        started.map_or(0.0, |started| started.duration_since(self.origin).as_secs_f64())
    }

    fn length(&self) -> Duration {
        let events = self.time_of(self.log.len().saturating_sub(1)).unwrap_or_default();
        let player = if self.log.indexed() { self.player.as_ref() } else { None };
        let screen = player.map(|player| player.duration() + self.recording_lag());
        events.max(screen.and_then(|end| Duration::try_from_secs_f64(end).ok()).unwrap_or_default())
    }

    /// When the next event comes or the screen next changes.
    fn next_change(&self) -> Option<Duration> {
        let screen = self.player.as_ref().and_then(|player| {
            let lag = self.recording_lag();
            let next = player.next_change_after(self.clock.position().as_secs_f64() - lag)?;
            // Rounded up, so that the change is past once the clock is there.
            Duration::try_from_secs_f64(next + lag + 1e-6).ok()
        });
        screen.into_iter().chain(self.time_of(self.reached)).min()
    }

    fn seek(&mut self, time: Duration) {
        let time = time.min(self.length());
        self.clock.seek(time, self.now);
        (self.reached, self.at_end) = (self.rows_by(time), false);
    }

    /// Stops just after the event in `row`.
    fn stop_at(&mut self, row: usize) {
        if let Some(time) = self.time_of(row) {
            self.clock.pause();
            self.clock.seek(time, self.now);
            (self.reached, self.at_end) = (row + 1, false);
        }
    }

    fn play_on(&mut self) {
        match self.next_change() {
            Some(next) if self.clock.advance(next, self.now) => {
                let stepped = self.time_of(self.reached).is_some_and(|time| time <= next);
                self.reached =
                    self.rows_by(self.clock.position()).max(self.reached + usize::from(stepped));
            }
            None if self.log.indexed() && !self.log.running() => self.clock.pause(),
            _ => {}
        }
    }

    /// Moves the state, the event pane and the recorded screen to the clock's position. Call it at
    /// the end of each update.
    fn refresh(&mut self) {
        self.origin = self.log.time(0).unwrap_or_default();
        if self.at_end {
            self.clock.seek(self.length(), self.now);
            self.reached = self.log.len();
        } else if self.clock.playing() {
            self.play_on();
        }
        self.reached = self.reached.min(self.log.len()).max(1);
        self.log.seek(&mut self.state, self.reached.max(OPENING_ROWS));
        if self.whole.rows != self.log.len() as u64 {
            self.whole = self.log.state_at(self.log.len());
            #[cfg(target_os = "linux")]
            mark_undone(&mut self.whole, &self.vetto_home);
        }
        if self.state.rows == self.whole.rows {
            // At the end, what was undone after the session counts too.
            self.state.steps = self.whole.steps.clone();
        }
        let (now, row) = (self.now, self.reached - 1);
        let opened = self.view(|split_screen, data| {
            split_screen.refresh(data, now);
            split_screen.panel.select_row(row, data);
            let panel = &split_screen.panel;
            if panel.on_timeline() { None } else { panel.selected_event(data) }
        });
        let opened =
            if self.clock.playing() { None } else { opened.and_then(|row| self.time_of(row)) };
        self.shown = opened.unwrap_or(self.clock.position().min(self.length()));
        let lag = self.recording_lag();
        if let Some(player) = &mut self.player {
            player.seek(self.shown.as_secs_f64() - lag);
            self.split_screen.split.recorded = Some(player.screen().size().columns);
        }
    }

    /// After the user has moved in the event pane: the timeline goes to the selected event.
    fn follow_selection(&mut self) {
        self.clock.pause();
        let row = self.view(|split_screen, data| {
            let panel = &split_screen.panel;
            if panel.on_timeline() { panel.selected_event(data) } else { None }
        });
        if let Some(row) = row {
            self.stop_at(row);
        }
    }

    fn act(&mut self, action: Action, requests: &mut Vec<AppRequest>) {
        let stride = (self.length() / 20).min(Duration::from_secs(60));
        match action {
            Action::Quit => requests.push(AppRequest::Quit),
            Action::Help => {
                self.split_screen.overlay =
                    Some(Overlay::help(&[KeyContext::Replay], &self.split_screen.settings.keymap));
            }
            Action::Play if self.clock.playing() => self.clock.pause(),
            Action::Play => {
                if self.next_change().is_none() && !self.log.running() {
                    self.seek(Duration::ZERO);
                }
                self.at_end = false;
                self.clock.play(self.now);
            }
            Action::StepForward => self.stop_at(self.reached),
            Action::StepBack => self.stop_at(self.reached.saturating_sub(2)),
            // The session goes on after its last step.
            Action::Bottom if self.split_screen.panel.on_steps() => {
                self.stop_at(self.log.len().saturating_sub(1));
            }
            Action::Faster => self.clock.scale(2.0),
            Action::Slower => self.clock.scale(0.5),
            Action::SeekForward => self.seek(self.shown + stride),
            Action::SeekBack => self.seek(self.shown.saturating_sub(stride)),
            #[cfg(target_os = "linux")]
            Action::Undo | Action::UndoFrom | Action::Redo => {
                if let Err(reason) = self.ask_to_undo(action) {
                    self.split_screen.show_message(Message::new(reason, Tone::Warn), self.now);
                }
            }
            Action::Export => {
                let export = self.view(|split_screen, data| split_screen.panel.export(data));
                self.split_screen
                    .show_message(export::save(&export, &self.log, &self.vetto_home), self.now);
            }
            _ => self.act_in_pane(action),
        }
    }

    fn act_in_pane(&mut self, action: Action) {
        let jumps = matches!(action, Action::NextDenial | Action::PreviousDenial);
        let done = self.view(|split_screen, data| split_screen.act(action, data));
        match action {
            Action::Out => self.closed = !done,
            _ if jumps && !done => self
                .split_screen
                .show_message(Message::new("no more denials that way", Tone::Plain), self.now),
            _ if jumps || action.motion().is_some() => self.follow_selection(),
            Action::Focus | Action::Zoom | Action::Wider | Action::Narrower => {}
            _ => {
                self.split_screen.pane_focused = true;
                if action == Action::In {
                    self.clock.pause();
                }
            }
        }
    }

    /// A warning for the status line if the recorded screen does not fit in `area`.
    fn cut_chip(&self, area: Rect) -> Option<Chip> {
        let screen = self.screen()?;
        let Size { columns, rows } = screen.size();
        let cut = columns > area.width || screen.used_height() > usize::from(area.height);
        let theme = &self.split_screen.settings.theme;
        cut.then(|| Chip::new(format!("cut from {columns}x{rows}"), Tone::Warn, theme))
    }

    fn mouse(&mut self, mouse: Mouse) {
        let pressed = matches!(mouse.action, MouseAction::Press | MouseAction::Drag);
        if pressed && let Some(time) = self.scrubber.time_at(Position::new(mouse.column, mouse.row))
        {
            self.seek(time);
        } else {
            let before = self.view(|split_screen, data| split_screen.panel.selected_event(data));
            let moved = self.view(|split_screen, data| {
                split_screen.mouse(mouse, data)
                    && !split_screen.panel.following()
                    && split_screen.panel.selected_event(data) != before
            });
            if moved {
                self.follow_selection();
            }
        }
    }
}

#[cfg(target_os = "linux")]
impl Replay {
    fn open_undo(&mut self) -> Result<UndoControl, String> {
        let open = || {
            Undoer::of_record(&self.session)
                .map(|undoer| UndoControl::new(undoer, None, self.waker.clone()))
        };
        self.undo
            .take()
            .map_or_else(open, Ok)
            .map_err(|error| escape(&error.to_string()).into_owned())
    }

    fn ask_to_undo(&mut self, action: Action) -> Result<(), String> {
        if self.log.running() {
            return Err("the session is running; undo in its own screen, which pauses it".into());
        }
        let mut undo = self.open_undo()?;
        let asked = self.view(|split_screen, data| undo.ask(action, None, split_screen, data));
        self.undo = Some(undo);
        asked
    }

    /// Carries out a confirmed undo, and reads the diff of a step that was opened.
    fn serve_undo(&mut self) {
        let now = self.now;
        if self.undo.as_mut().is_some_and(|undo| undo.advance(&mut self.split_screen, now)) {
            mark_undone(&mut self.whole, &self.vetto_home);
            self.split_screen.panel.invalidate_steps();
            self.refresh();
        }
        if let Some(step) = self.split_screen.panel.wanted_diff() {
            let diff = match self.open_undo() {
                Ok(undo) => self.undo.insert(undo).diff(step),
                Err(reason) => {
                    Some(vec![Paragraph::Text(format!("No diff: {reason}"), Tone::Warn)])
                }
            };
            let Some(diff) = diff else { return };
            self.view(|split_screen, data| split_screen.panel.show_diff(diff, data, now));
        }
    }
}

impl App for Replay {
    fn update(&mut self, event: AppEvent, now: Instant, requests: &mut Vec<AppRequest>) {
        self.now = now;
        match event {
            AppEvent::Key(key) if is_ctrl_c(key) && self.split_screen.prompt.is_none() => {
                requests.push(AppRequest::Quit)
            }
            AppEvent::Key(key) => {
                if let Some(action) = self.split_screen.key(key, KeyContext::Replay) {
                    self.act(action, requests);
                }
            }
            AppEvent::Mouse(mouse) => self.mouse(mouse),
            AppEvent::Paste(text) => self.split_screen.paste(&text),
            _ => {}
        }
        self.refresh();
        #[cfg(target_os = "linux")]
        self.serve_undo();
    }

    fn draw(&mut self, buf: &mut Buffer) -> Layout {
        let (mut body, settings) = (buf.area, self.split_screen.settings.clone());
        let status = take_bottom(&mut body, 1);
        // A screen replayed at its recorded size leaves no row free, so the scrubber then shares
        // the status line.
        let tall = self.screen().is_some_and(|screen| screen.size().rows >= body.height);
        let own_line = (!tall || body.width < 115).then(|| take_bottom(&mut body, 1));
        let mut layout = self.split_screen.arrange(body, self.player.is_some());
        let (pane, hidden) =
            (self.split_screen.areas.pane, self.split_screen.areas.pane.is_empty());
        let chips = Vec::from_iter(layout.pane.and_then(|area| self.cut_chip(area)));
        let wanted = if own_line.is_some() { "? help".len() + 2 } else { SCRUBBER_COLUMNS };
        let rest = self.view(|split_screen, data| {
            let hints: &[_] = if split_screen.panel.on_timeline() {
                &[Action::Play, Action::NextDenial]
            } else {
                &[]
            };
            split_screen.draw_pane(buf, pane, Some(hints), data);
            split_screen.draw_status(buf, status, chips, wanted, data)
        });
        if let Some(line) = own_line {
            blank(buf, line, settings.theme.bar);
            let hints = hint_line(
                if hidden { &[Action::Focus] } else { &[Action::Quit] },
                rest.width,
                &settings,
            );
            if hints.width() <= usize::from(rest.width) {
                hints.right_aligned().render(rest, buf);
            }
        }
        let mut scrubber = std::mem::take(&mut self.scrubber);
        let (place, times) = (own_line.map_or(rest, inset), (self.shown, self.length()));
        let alarms_by = |time| self.log.rank(RowSet::Alarms, self.rows_by(time));
        scrubber.draw(buf, place, times, &self.clock, alarms_by, &settings.theme);
        self.scrubber = scrubber;
        self.split_screen.draw_over(buf, body, status, &mut layout);
        layout
    }

    fn focus(&self) -> Focus {
        Focus::Ui
    }

    fn deadline(&self) -> Option<Instant> {
        let due = self.clock.playing().then(|| self.clock.due(self.next_change()?)).flatten();
        let finished =
            self.clock.playing() && due.is_none() && self.log.indexed() && !self.log.running();
        let next = due.or(finished.then_some(self.now)).map(|due| due.max(self.now + FRAME));
        next.into_iter().chain(self.split_screen.deadline()).min()
    }

    fn screen(&self) -> Option<&Screen> {
        self.player.as_ref().map(Player::screen)
    }
}
