//! A live command's terminal, whether it is drawn in a pane or inline: its output on the way to a
//! screen, its input, its questions, and when to paint.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use super::cast::Recorder;
use super::emulator::{Modes, Reply, Signal};
use super::host::Host;
use super::input::{MouseAction, PASTE_END, PASTE_START, Token};
use super::mirror::{Mirror, Viewer};
use super::pty::Pty;
use super::screen::Size;
use crate::event::Bus;
use crate::redact::Redactor;

/// Output is read for at most this long before input gets its turn.
const TURN: Duration = Duration::from_micros(100);
/// The time between frames while output keeps coming, and the same when it pours in.
const FRAME: Duration = Duration::from_millis(8);
const FLOOD_FRAME: Duration = Duration::from_millis(33);
/// The bytes since the last frame that make a flood.
const FLOOD: usize = 48 << 10;
/// How much of the time without frames is saved up, for frames that then need not wait.
const BURST: Duration = Duration::from_millis(64);
/// Output that has paused for this long is painted whatever the pace.
const LULL: Duration = Duration::from_millis(4);
/// A shell echoes within this, and going to sleep for it would add a tenth to the wait.
const ECHO: Duration = Duration::from_micros(200);
/// How long after a key or a click the command may write the clipboard.
const CLIPBOARD_WINDOW: Duration = Duration::from_secs(2);
/// The most input that waits for a command that does not read: pasted, and answers.
const MAX_BACKLOG: usize = 16 << 20;
const MAX_ANSWER_BACKLOG: usize = 64 << 10;

pub struct Program {
    pub pty: Pty,
    pub mirror: Mirror,
    /// The bytes of output since the last frame.
    unpainted: usize,
    read_at: Instant,
    /// When the pace allows the next frame. It lies up to [`BURST`] in the past.
    next_frame: Instant,
    used_at: Option<Instant>,
    /// Within a paste: whether the command was told that it began.
    pasting: Option<bool>,
}

impl Program {
    pub fn new(master: OwnedFd, size: Size, redactor: Redactor, redact: bool) -> io::Result<Self> {
        Ok(Self {
            pty: Pty::new(master)?,
            mirror: Mirror::new(size, redactor, redact),
            unpainted: 0,
            read_at: Instant::now(),
            next_frame: Instant::now() - BURST,
            used_at: None,
            pasting: None,
        })
    }

    /// Records the screen in `folder`.
    pub fn record(&mut self, folder: &Path, bus: Bus) -> io::Result<()> {
        self.mirror.recorder = Some(Recorder::create(folder, self.mirror.screen().size(), bus)?);
        Ok(())
    }

    pub fn modes(&self) -> Modes {
        self.mirror.state().modes
    }

    pub fn has_room(&self) -> bool {
        self.pty.backlog() < MAX_BACKLOG
    }

    /// Reads the output that waits, for one turn. Returns whether more may be left.
    pub fn read(&mut self, viewer: &mut impl Viewer) -> bool {
        let start = Instant::now();
        loop {
            let count = self.pty.read(|output| self.mirror.feed(output, viewer));
            (self.unpainted, self.read_at) = (self.unpainted + count, Instant::now());
            // A short read has emptied the kernel's buffer.
            if count < 1024 || self.read_at > start + TURN {
                return count > 0;
            }
        }
    }

    /// Reads what the command left behind, and completes the screen and the recording.
    pub fn finish(&mut self, viewer: &mut impl Viewer) {
        // The kernel holds less than this. Whatever still writes after that is not waited for.
        let limit = self.unpainted + (1 << 20);
        while self.read(viewer) && self.unpainted < limit {}
        self.mirror.feed(self.pty.release(), viewer);
        self.mirror.finish(viewer);
    }

    pub fn resize(&mut self, size: Size, viewer: &mut impl Viewer) {
        if size != self.mirror.screen().size() {
            self.mirror.resize(size, viewer);
            self.pty.resize(size);
            self.unpainted += 1;
        }
    }

    /// Passes on input that is meant for the command, if it has asked for that kind.
    pub fn send(&mut self, token: Token, bytes: &[u8]) {
        let modes = self.modes();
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
            (self.used_at, self.next_frame) = (Some(now), now - BURST);
        }
    }

    /// Does what is due. Returns whether the screen has a new frame to paint.
    pub fn advance(&mut self, host: &mut Host, viewer: &mut impl Viewer, now: Instant) -> bool {
        if self.pty.held_until().is_some_and(|until| until <= now) {
            self.mirror.feed(self.pty.release(), viewer);
            self.unpainted += 1;
        }
        self.answer(host, now);
        self.pty.flush();
        let due = self.frame_deadline().is_some_and(|deadline| deadline <= now);
        if due {
            self.mirror.refresh(viewer);
            self.pass_signals(host);
            let pace =
                if std::mem::take(&mut self.unpainted) < FLOOD { FRAME } else { FLOOD_FRAME };
            self.next_frame = self.next_frame.clamp(now - BURST, now) + pace;
        }
        due
    }

    fn frame_deadline(&self) -> Option<Instant> {
        match self.unpainted {
            0 => self.mirror.update_deadline(),
            _ => Some(self.next_frame.min(self.read_at + LULL)),
        }
    }

    /// When [`Self::advance`] or the recorder next has something to do. While an echo is about to
    /// come, that is now.
    pub fn deadline(&self) -> Option<Instant> {
        if let Some(at) = self.used_at.filter(|at| self.read_at < *at && at.elapsed() < ECHO) {
            std::thread::yield_now();
            return Some(at);
        }
        let recording = self.mirror.recorder.as_ref().and_then(Recorder::deadline);
        [self.frame_deadline(), self.pty.held_until(), recording].into_iter().flatten().min()
    }

    /// Answers in the order of the questions, so one for the user's terminal holds up the rest.
    fn answer(&mut self, host: &mut Host, now: Instant) {
        let replies = &mut self.mirror.state_mut().replies;
        while !host.is_asking() && self.pasting.is_none() && self.pty.backlog() < MAX_ANSWER_BACKLOG
        {
            let mut questions = String::new();
            while let Some(Reply::Ask(question)) =
                replies.pop_front_if(|reply| matches!(reply, Reply::Ask(_)))
            {
                questions += &question;
            }
            if !questions.is_empty() {
                host.ask(&questions, now);
            } else if let Some(Reply::Answer(answer)) = replies.pop_front() {
                self.pty.send(answer.as_bytes());
            } else {
                break;
            }
        }
    }

    pub fn pass_signals(&mut self, host: &mut Host) {
        for signal in std::mem::take(&mut self.mirror.state_mut().signals) {
            let just_used = self.used_at.is_some_and(|at| at.elapsed() < CLIPBOARD_WINDOW);
            if just_used || !matches!(signal, Signal::Clipboard(_)) {
                host.signal(&signal, self.mirror.live_redactor());
            }
        }
    }
}
