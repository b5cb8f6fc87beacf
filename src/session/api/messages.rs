//! What passes over a session's socket.
//!
//! A supervisor may be older or newer than its client. So a variant or a field is never renamed, a
//! new field has a default, and each side passes over a message that it does not know.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::approval::Pending;
use crate::policy::{Grant, Scope};
use crate::redact::{Redactor, escape};
use crate::state::DenialCounts;

/// From a client to the supervisor.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Command {
    /// Show the session on the terminal whose input and output come with this message.
    Attach(Terminal),
    /// From the attached client: its terminal has another size, or must be painted again.
    Repaint,
    /// From the attached client: it is about to stop, as for SIGTSTP.
    Suspend,
    /// From the attached client: its terminal was closed.
    HangUp,
    /// Send the [`Status`], and again whenever it changes.
    Watch,
    /// Send the agent's screen.
    Preview,
    /// Approve a request for `scope`, or deny it. A `choice` above 0 is one of its `wider` targets.
    Answer {
        request: u64,
        choice: usize,
        scope: Option<Scope>,
    },
    /// Let the host reach the server on `port`, for the rest of the session.
    Publish {
        port: u16,
    },
    Pause {
        paused: bool,
    },
    /// If this is the session `id`, pause it for an undo until the connection closes.
    Hold {
        id: String,
    },
    /// End the session, and send its [`Ending`].
    Stop,
    #[default]
    #[serde(other)]
    Unknown,
}

/// From the supervisor to a client.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(tag = "update", rename_all = "snake_case")]
pub enum Update {
    /// To the client that started the session: the command runs.
    Started {
        name: String,
    },
    /// The supervisor has taken the terminal.
    Attached,
    /// The supervisor has let go of the terminal. Unless it is `restored`, the client must do that.
    Left {
        why: Departure,
        restored: bool,
    },
    Status(Box<Status>),
    /// A screen of this size, as the output that draws it.
    Preview {
        columns: u16,
        rows: u16,
        output: String,
    },
    /// The answer to [`Command::Hold`].
    Held,
    /// A command could not be carried out.
    Refused {
        reason: String,
    },
    Ended(Ending),
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terminal {
    /// It is at the far end of an ssh connection, so a hang-up is no sign that the user closed it.
    pub remote: bool,
    /// It says that it shows any RGB colour.
    pub truecolor: bool,
}

impl Terminal {
    /// The terminal of this process, by its variables.
    pub fn own() -> Self {
        let value = |name: &str| std::env::var(name).unwrap_or_default().to_lowercase();
        // A multiplexer outlives the connection, so a hang-up in one is the user's doing.
        let is_multiplexed = ["TMUX", "STY", "ZELLIJ"].iter().any(|name| !value(name).is_empty());
        Self {
            remote: !value("SSH_CONNECTION").is_empty() && !is_multiplexed,
            truecolor: matches!(&*value("COLORTERM"), "truecolor" | "24bit")
                || value("TERM").ends_with("-direct"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Departure {
    /// The user asked for the list of sessions.
    ToList,
    /// The client is to stop, and with `whole_job` the rest of its process group too.
    Suspended {
        whole_job: bool,
    },
    /// Another client has attached.
    TakenOver,
    HungUp,
    /// The command has ended, and [`Update::Ended`] follows.
    Ending,
    #[serde(other)]
    Detached,
}

/// How a session ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// For vetto to exit with.
    pub code: u8,
    /// Lines for the user. None after a clean, fully observed session.
    pub recap: Vec<String>,
    /// The id under which the recap waits in the list, until a client has shown it.
    pub waits_as: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A request waits for the user.
    Asks,
    /// It is the user's turn.
    Waiting,
    Paused,
    Ended,
    /// A step is open, or the agent is talking to its model.
    #[default]
    #[serde(other)]
    Working,
}

/// A session at one moment. All text is redacted and escaped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub name: String,
    pub id: String,
    /// The supervisor's process.
    pub pid: u32,
    pub agent: String,
    pub project: String,
    pub branch: Option<String>,
    pub started: Timestamp,
    pub state: State,
    /// When it came into that state.
    pub since: Timestamp,
    /// The step that is being worked on, or else the latest.
    pub step: Option<String>,
    /// Absent with undo off, where only attempts are known.
    pub changed_files: Option<u64>,
    pub denials: DenialCounts,
    /// A terminal shows it.
    pub attached: bool,
    /// It is a `vetto run`, which keeps its own terminal.
    pub foreground: bool,
    /// Oldest first.
    pub requests: Vec<Request>,
    /// Those that listen now, oldest first.
    pub servers: Vec<InnerServer>,
    pub ending: Option<Ending>,
}

/// A server in the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InnerServer {
    pub port: u16,
    /// Where the host reaches it. Absent until it is published.
    pub url: Option<String>,
}

/// A request in the words that the user is asked in. All text is redacted and escaped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub id: u64,
    /// The process that asks, if it is known.
    pub who: Option<String>,
    /// Such as `connect to`, and `example.com:443`.
    pub verb: String,
    pub target: String,
    /// Folders around the target that can be allowed in its place, narrowest first.
    pub wider: Vec<String>,
    /// What allowing it means.
    pub consequence: String,
    /// For a change to a protected file, the lines of its diff.
    pub diff: Vec<String>,
    pub scopes: Vec<Scope>,
    pub expires: Timestamp,
}

impl Request {
    pub fn of(pending: &Pending, redactor: &Redactor) -> Self {
        let Pending { id, grant, proc, expires, scopes, wider, .. } = pending;
        let safe = |text: &str| escape(&redactor.redact(text)).into_owned();
        let diff =
            if let Grant::Change { diff, .. } = grant { redactor.redact(diff) } else { "".into() };
        let line = |line: &str| escape(&line.replace('\t', "    ")).into_owned();
        Self {
            id: *id,
            who: proc.as_ref().map(|it| format!("{} (pid {})", safe(it.comm.as_str()), it.pid)),
            verb: verb(grant).into(),
            target: safe(&grant.target()),
            wider: wider.iter().map(|grant| safe(&grant.target())).collect(),
            consequence: grant.consequence().into(),
            diff: diff.split_terminator('\n').map(line).collect(),
            scopes: scopes.clone(),
            expires: *expires,
        }
    }
}

fn verb(grant: &Grant) -> &'static str {
    match grant {
        Grant::Read(_) => "read",
        Grant::Write(_) => "write in",
        Grant::Uncover(_) => "uncover",
        Grant::Host { .. } => "connect to",
        Grant::HostPort(_) => "connect to your",
        Grant::Publish(_) => "publish",
        Grant::GitOverSsh { push: true, .. } => "push to",
        Grant::GitOverSsh { push: false, .. } => "fetch from",
        Grant::Credential(_) => "send",
        Grant::RegistryWrite(_) => "write to",
        Grant::Change { .. } => "change",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are the first release's messages. Its supervisors may still be running.
    #[test]
    fn older_and_newer_messages_are_read() {
        let update = |text| serde_json::from_str::<Update>(text).unwrap();
        assert!(matches!(update(r#"{"update":"attached"}"#), Update::Attached));
        assert!(matches!(
            update(r#"{"update":"left","why":{"suspended":{"whole_job":true}},"restored":true}"#),
            Update::Left { why: Departure::Suspended { whole_job: true }, restored: true }
        ));
        assert!(matches!(
            update(r#"{"update":"ended","code":3,"recap":[],"later":1}"#),
            Update::Ended(Ending { code: 3, .. })
        ));
        let Update::Status(status) = update(r#"{"update":"status","name":"a","state":"later"}"#)
        else {
            panic!()
        };
        assert_eq!((&*status.name, status.state), ("a", State::Working));
        assert!(matches!(update(r#"{"update":"later","x":[1]}"#), Update::Unknown));

        let command = |text| serde_json::from_str::<Command>(text).unwrap();
        assert!(matches!(
            command(r#"{"command":"attach","remote":true,"later":1}"#),
            Command::Attach(Terminal { remote: true, truecolor: false })
        ));
        assert!(matches!(command(r#"{"command":"later"}"#), Command::Unknown));
    }
}
