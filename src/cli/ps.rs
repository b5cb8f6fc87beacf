//! `vetto ps` and `vetto stop`: the running sessions.

use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;

use super::failure::{FAILED, say};
use super::{Exit, Failure, attach};
use crate::policy::{Places, vetto_home};
use crate::session::api::{Command, Found, Registry, Roster, Status, Update};
use crate::ui::RunningTable;

/// How long the sessions get to answer.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array, with an object for each session
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct StopArgs {
    /// A name or an id [default: the only one, or this project's only one]
    session: Option<String>,
}

/// The running sessions, oldest first, and then those whose recap waits.
fn statuses(registry: &Registry) -> Vec<Status> {
    let roster = Roster::read(registry.clone(), PATIENCE);
    roster.take_notes().iter().for_each(|note| say(note));
    let mut statuses = Vec::new();
    let (running, ended) = roster.sessions();
    for (name, watched) in running {
        match watched.status {
            Some(status) => statuses.push(Status::clone(&status)),
            None => say(&format!("the session {name} does not answer")),
        }
    }
    statuses.sort_by_key(|status| status.started);
    statuses.extend(ended);
    statuses
}

pub fn list(args: Args) -> Exit {
    let (statuses, mut out) = (statuses(&Registry::new(&vetto_home()?)), io::stdout().lock());
    if args.json {
        writeln!(out, "{}", crate::event::inert_json(&serde_json::to_string(&statuses)?))?;
    } else if statuses.is_empty() {
        say("no session is running; `vetto audit` lists the past ones");
    } else {
        let table = RunningTable::new(&statuses, usize::MAX, Timestamp::now());
        table.text().iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    Ok(0)
}

/// The session that the user named for `vetto COMMAND`, or else the only one that can be meant.
pub fn choose(
    registry: &Registry,
    named: Option<String>,
    command: &str,
) -> Result<(String, Found), Failure> {
    if let Some(named) = named {
        return Ok(registry.find(&named)?);
    }
    let mut candidates = statuses(registry);
    let mut prefer = |is_wanted: &dyn Fn(&Status) -> bool| {
        if candidates.iter().any(is_wanted) {
            candidates.retain(is_wanted);
        }
    };
    prefer(&|status| status.ending.is_none());
    prefer(&|status| command != "attach" || !status.foreground);
    if let Ok(places) = Places::find() {
        prefer(&|status| status.project == places.shorten(&places.project));
    }
    match &candidates[..] {
        [] => Err(Failure::new(
            FAILED,
            "no session is running; start one with `vetto tui -- COMMAND`",
        )),
        [only] if only.ending.is_none() => Ok(registry.find(&only.name)?),
        [latest, ..] if latest.ending.is_some() => Ok(registry.find(&latest.id)?),
        several => {
            let names = crate::state::join(several.iter().map(|status| &status.name));
            Err(Failure::usage(format!(
                "say which session: `vetto {command} NAME`, with one of {names}"
            )))
        }
    }
}

pub fn stop(args: StopArgs) -> Exit {
    let registry = Registry::new(&vetto_home()?);
    let (name, found) = choose(&registry, args.session, "stop")?;
    let ending = match found {
        Found::Ended(status) => {
            say(&format!("{name} had already ended"));
            status.ending.unwrap_or_default()
        }
        Found::Running(connection) => {
            connection.send(&Command::Stop);
            match connection.receive() {
                Some(Update::Ended(ending)) => {
                    say(&format!("stopped {name}"));
                    ending
                }
                Some(Update::Refused { reason }) => {
                    return Err(Failure::new(FAILED, format!("cannot stop {name}: {reason}")));
                }
                _ => {
                    say(&format!("{name} has ended; `vetto audit {name}` shows what it did"));
                    return Ok(0);
                }
            }
        }
    };
    attach::print_recap(&ending);
    Ok(0)
}
