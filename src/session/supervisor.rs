//! The main thread of a `vetto tui` session. It owns the agent's terminal, and shows it on the
//! terminal of whichever client is attached.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::Session;
use super::api::{Call, Command, Connection, Departure, PauseCause, Server, Terminal, Update};
use crate::policy::OnHangup;
use crate::term::{App, AppEvent, AppRequest, Display, Interruption, Pane, Signals};

/// How long a session stays paused after a hang-up before it is ended.
const ABANDONED: Duration = Duration::from_hours(24);

/// The screen that a supervisor shows. It is updated only while a terminal is attached, and asks to
/// quit once the command has ended.
pub trait Frontend: App {
    fn agent_pane(&mut self) -> &mut Pane;

    fn attached(&mut self);

    fn detached(&mut self);

    /// The command has ended and the record is closed, but the screen stays open. `error` says what
    /// could not be closed.
    fn hold(&mut self, code: i32, error: Option<String>);
}

struct Client {
    connection: Connection,
    terminal: Terminal,
    /// Absent while the client is suspended.
    display: Option<Display>,
}

pub struct Supervisor<'a, F> {
    session: &'a mut Session,
    server: &'a Server,
    frontend: F,
    client: Option<Client>,
    /// Whether to keep the screen open after the command has ended.
    hold: bool,
    /// The command was told that its terminal shows any RGB colour.
    truecolor: bool,
    is_over: bool,
}

impl<'a, F: Frontend> Supervisor<'a, F> {
    pub fn new(session: &'a mut Session, server: &'a Server, frontend: F, hold: bool) -> Self {
        let truecolor = Terminal::own().truecolor;
        Self { session, server, frontend, client: None, hold, truecolor, is_over: false }
    }

    /// Runs until the command has ended. `first` is the client that started the session. Returns
    /// the client that is attached at the end, whose terminal is restored by then.
    pub fn run(
        mut self,
        mut signals: Signals,
        first: Connection,
    ) -> (Option<Connection>, io::Result<()>) {
        self.server.handle().set_watched(false);
        first.send(&Update::Started { name: self.server.handle().name.clone() });
        if let Some((Command::Attach(terminal), fds)) = first.receive_with() {
            self.attach(first, terminal, fds);
        }
        let mut result = Ok(());
        while result.is_ok() && !self.is_over {
            result = self.turn(&mut signals);
        }
        let pane = self.frontend.agent_pane();
        pane.finish();
        let connection = self.client.map(|Client { connection, display, .. }| {
            if let Some(display) = display {
                let restored = display.leave_with_last_screen(pane);
                connection.send(&Update::Left { why: Departure::Ending, restored });
            }
            connection
        });
        (connection, result)
    }

    fn turn(&mut self, signals: &mut Signals) -> io::Result<()> {
        let (waker, calls) = (self.session.waker(), Some(self.server.has_calls()));
        let interruption = match &mut self.client {
            Some(Client { display: Some(display), connection, .. }) => {
                let watched = [calls, Some(connection.as_fd())];
                display.run(&mut self.frontend, signals, Some(waker), watched)?
            }
            _ if self.session.exited().is_some() => Interruption::Request(AppRequest::Quit),
            client => {
                let watched = [calls, client.as_ref().map(|client| client.connection.as_fd())];
                let until = time_to_live(self.server).map(|left| Instant::now() + left);
                let pane = self.frontend.agent_pane();
                Interruption::Signals(pane.run_unseen(signals, waker, watched, until)?)
            }
        };
        match interruption {
            Interruption::Request(AppRequest::Suspend) => self.suspend(true),
            Interruption::Request(AppRequest::Detach { to_list }) => {
                self.detach(if to_list { Departure::ToList } else { Departure::Detached });
            }
            Interruption::Request(_) => self.command_ended(),
            Interruption::Closed => self.hang_up(),
            Interruption::Signals(caught) => {
                if caught.iter().any(|it| [SIGTERM, SIGINT, SIGQUIT, SIGHUP].contains(it)) {
                    self.end();
                }
            }
            Interruption::Watched => {}
        }
        if !self.is_shown() && self.server.handle().has_stopped_itself() {
            self.server.handle().pauses.pause(PauseCause::Suspended);
        }
        if time_to_live(self.server) == Some(Duration::ZERO) {
            self.end();
        }
        self.hear_client();
        self.server.take_calls().into_iter().for_each(|call| self.answer(call));
        Ok(())
    }

    fn is_shown(&self) -> bool {
        self.client.as_ref().is_some_and(|client| client.display.is_some())
    }

    fn hear_client(&mut self) {
        let Some(client) = &mut self.client else { return };
        if !client.connection.is_ready_within(Duration::ZERO) {
            return;
        }
        match (client.connection.receive_with(), &mut client.display) {
            (Some((Command::Attach(terminal), fds)), None) => {
                let connection = client.connection.clone();
                self.client = None;
                self.attach(connection, terminal, fds);
            }
            (Some((Command::Repaint, _)), Some(display)) => {
                if display.repaint().is_err() {
                    self.hang_up();
                }
            }

            (Some((Command::Suspend, _)), Some(_)) => self.suspend(false),
            (Some((Command::HangUp, _)), _) => self.hang_up(),
            (Some((Command::Stop, _)), _) => self.end(),
            (Some(_), _) => {}
            (None, Some(display)) if display.has_hung_up() => self.hang_up(),
            (None, display) => {
                display.iter_mut().for_each(Display::give_up_keyboard);
                self.detach(Departure::Detached);
            }
        }
    }

    fn answer(&mut self, call: Call) {
        match call {
            Call::Attach(connection, ..) if connection.has_peer_gone() => {}
            Call::Attach(connection, terminal, fds) => {
                self.detach(Departure::TakenOver);
                self.attach(connection, terminal, fds);
            }
            Call::Preview(connection) => {
                let screen = self.frontend.agent_pane().live_screen();
                let (size, output) = (screen.size(), screen.to_ansi());
                connection.send(&Update::Preview {
                    columns: size.columns,
                    rows: size.rows,
                    output,
                });
            }
            Call::Stop => self.end(),
        }
    }

    fn attach(&mut self, connection: Connection, terminal: Terminal, fds: Vec<OwnedFd>) {
        let entered = <[OwnedFd; 2]>::try_from(fds)
            .map_err(|_| io::Error::other("no terminal came with the request"))
            .and_then(|[keyboard, screen]| {
                Display::enter(keyboard, screen, self.truecolor && !terminal.truecolor)
            });
        let mut display = match entered {
            Ok(display) => display,
            Err(error) => return connection.send(&Update::Refused { reason: error.to_string() }),
        };
        connection.send(&Update::Attached);
        let handle = self.server.handle();
        if handle.pauses.paused().is_some_and(|(cause, _)| cause != PauseCause::User) {
            handle.pauses.resume();
        }
        handle.set_watched(true);
        self.frontend.attached();
        display.introduce(self.frontend.agent_pane());
        display.update(&mut self.frontend, AppEvent::Wake);
        self.client = Some(Client { connection, terminal, display: Some(display) });
    }

    /// Gives the client its terminal back, and tells it `why`.
    fn release(&mut self, why: Departure) {
        let Some(client) = &mut self.client else { return };
        let mut restored = true;
        if let Some(display) = client.display.take() {
            restored = display.leave(Some(self.frontend.agent_pane()));
            self.frontend.detached();
            self.server.handle().set_watched(false);
        }
        client.connection.send(&Update::Left { why, restored });
    }

    fn detach(&mut self, why: Departure) {
        self.release(why);
        self.client = None;
    }

    /// Lets the client stop. If the command has stopped itself, so does the client's whole job.
    fn suspend(&mut self, by_command: bool) {
        if by_command {
            self.server.handle().pauses.pause(PauseCause::Suspended);
        }
        self.release(Departure::Suspended { whole_job: by_command });
    }

    fn hang_up(&mut self) {
        let is_remote = self.client.as_ref().is_some_and(|client| client.terminal.remote);
        let usual = if is_remote { OnHangup::Continue } else { OnHangup::Pause };
        match self.session.context.policy.on_hangup.unwrap_or(usual) {
            OnHangup::Pause => self.server.handle().pauses.pause(PauseCause::HangUp),
            OnHangup::Continue => {}
            OnHangup::End => self.end(),
        }
        self.detach(Departure::HungUp);
    }

    fn end(&mut self) {
        self.hold = false;
        self.is_over |= self.session.is_finished();
        self.server.handle().end();
    }

    fn command_ended(&mut self) {
        match self.session.exited() {
            Some(code) if self.is_shown() && std::mem::take(&mut self.hold) => {
                self.frontend.agent_pane().finish();
                let error = self.session.finish().err();
                self.frontend.hold(code, error.map(|error| error.to_string()));
                if let Some(Client { display: Some(display), .. }) = &mut self.client {
                    display.update(&mut self.frontend, AppEvent::Wake);
                }
            }
            _ => self.is_over = true,
        }
    }
}

/// How long a session that a hang-up has paused may still wait for the user.
fn time_to_live(server: &Server) -> Option<Duration> {
    let (cause, since) = server.handle().pauses.paused()?;
    let waited = Timestamp::now().duration_since(since).unsigned_abs();
    (cause == PauseCause::HangUp).then(|| ABANDONED.saturating_sub(waited))
}
