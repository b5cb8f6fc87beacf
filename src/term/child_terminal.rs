//! A live command's terminal, whether it is drawn in a pane or inline: its output on the way to a
//! screen, its input, its questions, and when to paint.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use super::cast::CastRecorder;
use super::emulator::{Modes, QueryReply, SideEffect};
use super::input::{MouseAction, PASTE_END, PASTE_START, Token};
use super::prompts::PromptDetector;
use super::pty::Pty;
use super::redacted_screen::{RedactedScreen, ScrollSink};
use super::screen::Size;
use super::user_tty::UserTty;
use crate::event::Bus;
use crate::redact::Redactor;

/// Output is read for at most this long before input gets its turn.
const READ_SLICE: Duration = Duration::from_micros(100);
/// The time between frames while output keeps coming: normally, and during a flood.
const FRAME: Duration = Duration::from_millis(8);
const FLOOD_FRAME: Duration = Duration::from_millis(33);
/// The bytes since the last frame that make a flood.
const FLOOD: usize = 48 << 10;
/// Up to this much idle time is credited to later frames, which can then be painted without
/// waiting.
const BURST: Duration = Duration::from_millis(64);
/// Once output has paused for this long, it is painted regardless of the frame rate.
const IDLE_FLUSH: Duration = Duration::from_millis(4);
/// After a key, poll without sleeping for this long. A shell echoes within it, and sleeping would
/// add a tenth to the latency.
const ECHO: Duration = Duration::from_micros(200);
/// How long after a key or a click the command may write the clipboard.
const CLIPBOARD_WINDOW: Duration = Duration::from_secs(2);
/// The most bytes queued for a command that is not reading: of the user's input, and of answers to
/// its queries.
const MAX_BACKLOG: usize = 16 << 20;
const MAX_ANSWER_BACKLOG: usize = 64 << 10;

pub struct ChildTerminal {
    pub pty: Pty,
    pub redacted: RedactedScreen,
    /// The bytes of output since the last frame.
    unpainted: usize,
    read_at: Instant,
    /// When the frame rate allows the next frame. It lies up to [`BURST`] in the past.
    next_frame: Instant,
    /// When the user last pressed a key or clicked.
    last_input_at: Option<Instant>,
    /// Within a paste: whether the command was told that it began.
    pasting: Option<bool>,
    prompts: Option<PromptDetector>,
    /// The latest title, for a terminal that is attached later.
    title: Option<SideEffect>,
    /// Called with each of the command's side effects, whether a terminal shows it or not.
    pub on_effect: Option<EffectHook>,
}

pub type EffectHook = Box<dyn Fn(&SideEffect)>;

impl ChildTerminal {
    pub fn new(master: OwnedFd, size: Size, redactor: Redactor, redact: bool) -> io::Result<Self> {
        Ok(Self {
            pty: Pty::new(master)?,
            redacted: RedactedScreen::new(size, redactor, redact),
            unpainted: 0,
            read_at: Instant::now(),
            next_frame: Instant::now() - BURST,
            last_input_at: None,
            pasting: None,
            prompts: None,
            title: None,
            on_effect: None,
        })
    }

    /// Records the moments of the user's prompts, and with a `folder` also the screen.
    pub fn record(&mut self, folder: Option<&Path>, bus: Bus) -> io::Result<()> {
        self.prompts = Some(PromptDetector::new(bus.clone()));
        let size = self.redacted.screen().size();
        self.redacted.recorder =
            folder.map(|folder| CastRecorder::create(folder, size, bus)).transpose()?;
        Ok(())
    }

    pub fn modes(&self) -> Modes {
        self.redacted.state().modes
    }

    pub fn has_room(&self) -> bool {
        self.pty.backlog() < MAX_BACKLOG
    }

    /// Reads the output that waits, for one turn. Returns whether more may be left.
    pub fn read(&mut self, sink: &mut impl ScrollSink) -> bool {
        let start = Instant::now();
        loop {
            let count = self.pty.read(|output| self.redacted.feed(output, sink));
            (self.unpainted, self.read_at) = (self.unpainted + count, Instant::now());
            // A short read has emptied the kernel's buffer.
            if count < 1024 || self.read_at > start + READ_SLICE {
                return count > 0;
            }
        }
    }

    /// Reads what the command left behind, and completes the screen and the recording.
    pub fn finish(&mut self, sink: &mut impl ScrollSink) {
        // The kernel buffers less than this, so any more output is from a process that is still
        // writing. Do not wait for it.
        let limit = self.unpainted + (1 << 20);
        while self.read(sink) && self.unpainted < limit {}
        self.redacted.feed(self.pty.release(), sink);
        self.redacted.finish(sink);
    }

    pub fn resize(&mut self, size: Size, sink: &mut impl ScrollSink) {
        if size != self.redacted.screen().size() {
            self.redacted.resize(size, sink);
            self.pty.resize(size);
            self.unpainted += 1;
        }
    }

    /// Passes on input that is meant for the command, if it has asked for that kind.
    pub fn send(&mut self, token: Token, bytes: &[u8]) {
        let modes = self.modes();
        self.prompts.iter_mut().for_each(|prompts| prompts.feed(token, bytes));
        match token {
            Token::Key(_) | Token::Release(_) | Token::Unnamed | Token::Pasted | Token::Answer => {
                self.pty.send(bytes);
            }
            Token::Mouse(mouse) => self.pty.send(&mouse.encode(&modes)),
            Token::Focus if modes.focus => self.pty.send(bytes),
            Token::ColorScheme if modes.color_scheme => self.pty.send(bytes),
            Token::PasteStart => {
                self.pasting = Some(modes.paste);
                self.pty.send(if modes.paste { PASTE_START } else { b"" });
            }
            Token::PasteEnd if self.pasting.take() == Some(true) => self.pty.send(PASTE_END),
            _ => {}
        }
        let clicked = |action| matches!(action, MouseAction::Press | MouseAction::Release);
        if matches!(token, Token::Key(_))
            || matches!(token, Token::Mouse(mouse) if clicked(mouse.action))
        {
            let now = Instant::now();
            (self.last_input_at, self.next_frame) = (Some(now), now - BURST);
        }
    }

    /// Tells a terminal that has just been attached of the title, and the command of that terminal.
    pub fn attached(&mut self, tty: &mut UserTty, now: Instant) {
        self.title.iter().for_each(|title| tty.send_effect(title, self.redacted.live_redactor()));
        self.send(Token::Focus, b"\x1b[I");
        if self.modes().color_scheme {
            tty.ask("\x1b[?996n", now);
        }
    }

    /// Tells the command that nobody looks, and ends a paste that was cut short.
    pub fn detached(&mut self) {
        self.send(Token::PasteEnd, b"");
        self.send(Token::Focus, b"\x1b[O");
    }

    /// Releases held output, answers queries and flushes input. Returns whether there is a new
    /// frame to paint.
    pub fn advance(
        &mut self,
        mut tty: Option<&mut UserTty>,
        sink: &mut impl ScrollSink,
        now: Instant,
    ) -> bool {
        if self.pty.held_until().is_some_and(|until| until <= now) {
            self.redacted.feed(self.pty.release(), sink);
            self.unpainted += 1;
        }
        self.answer(tty.as_deref_mut(), now);
        self.pty.flush();
        let due = self.frame_deadline().is_some_and(|deadline| deadline <= now);
        if due {
            self.redacted.refresh(sink);
            self.forward_effects(tty);
            let pace =
                if std::mem::take(&mut self.unpainted) < FLOOD { FRAME } else { FLOOD_FRAME };
            self.next_frame = self.next_frame.clamp(now - BURST, now) + pace;
        }
        due
    }

    fn frame_deadline(&self) -> Option<Instant> {
        match self.unpainted {
            0 => self.redacted.update_deadline(),
            _ => Some(self.next_frame.min(self.read_at + IDLE_FLUSH)),
        }
    }

    /// When [`Self::advance`] or the recorder next has something to do. While an echo is about to
    /// come, that is now.
    pub fn deadline(&self) -> Option<Instant> {
        if let Some(at) = self.last_input_at.filter(|at| self.read_at < *at && at.elapsed() < ECHO)
        {
            std::thread::yield_now();
            return Some(at);
        }
        let recording = self.redacted.recorder.as_ref().and_then(CastRecorder::deadline);
        [self.frame_deadline(), self.pty.held_until(), recording].into_iter().flatten().min()
    }

    /// Answers the command's queries in order, so one that the user's terminal must answer delays
    /// the rest. With no terminal, such a query gets no answer.
    fn answer(&mut self, mut tty: Option<&mut UserTty>, now: Instant) {
        let replies = &mut self.redacted.state_mut().replies;
        while !tty.as_ref().is_some_and(|tty| tty.is_asking())
            && self.pasting.is_none()
            && self.pty.backlog() < MAX_ANSWER_BACKLOG
        {
            let mut queries = String::new();
            while let Some(QueryReply::Ask(question)) =
                replies.pop_front_if(|reply| matches!(reply, QueryReply::Ask(_)))
            {
                queries += &question;
            }
            if !queries.is_empty() {
                tty.iter_mut().for_each(|tty| tty.ask(&queries, now));
            } else if let Some(QueryReply::Answer(answer)) = replies.pop_front() {
                self.pty.send(answer.as_bytes());
            } else {
                break;
            }
        }
    }

    pub fn forward_effects(&mut self, mut tty: Option<&mut UserTty>) {
        for effect in std::mem::take(&mut self.redacted.state_mut().effects) {
            self.on_effect.iter().for_each(|hook| hook(&effect));
            let just_used = self.last_input_at.is_some_and(|at| at.elapsed() < CLIPBOARD_WINDOW);
            if let Some(tty) = &mut tty
                && (just_used || !matches!(effect, SideEffect::Clipboard(_)))
            {
                tty.send_effect(&effect, self.redacted.live_redactor());
            }
            if matches!(effect, SideEffect::Title(_)) {
                self.title = Some(effect);
            }
        }
    }
}
