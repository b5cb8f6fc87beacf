//! `vetto policy`.

#[cfg(target_os = "linux")]
pub(super) mod explain;
mod show;

use std::ffi::OsString;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::failure::say;
use super::{Exit, Failure};
use crate::agent;
use crate::event::Json;
use crate::event::field::Field;
use crate::policy::{Layer, Options, Places, ProjectFile, Resolved, TrustedRules, resolve};
use crate::redact::{Redactor, escape};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: PolicyCommand,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum PolicyCommand {
    /// Print the policy in force here, layer by layer
    Show(SessionArgs),
    /// Say what a session here could reach, or which rule decides one path or host
    #[cfg(target_os = "linux")]
    Explain {
        /// A path, or a host with an optional port
        #[arg(value_name = "PATH|HOST")]
        target: Option<String>,
        #[command(flatten)]
        session: SessionArgs,
    },
    /// Accept what this project's vetto.toml allows, until the file changes
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
}

// The session that is asked about.
#[derive(clap::Args)]
struct SessionArgs {
    /// The command, which chooses the preset
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

/// A subcommand's output, as text and as JSON.
pub(super) struct PolicyOutput {
    pub lines: Vec<String>,
    pub json: Value,
}

pub fn run(args: Args) -> Exit {
    let places = Places::find()?;
    let answer = match args.action {
        PolicyCommand::Show(session) => show::answer(&session.resolve(&places)?)?,
        #[cfg(target_os = "linux")]
        PolicyCommand::Explain { target, session } => {
            explain::answer(&session.resolve(&places)?.effective, &places, target.as_deref())?
        }
        PolicyCommand::Trust { revoke } => trust(&places, !revoke)?,
    };
    let (redactor, mut out) = (Redactor::default(), io::stdout().lock());
    if args.json {
        let mut json = Json(answer.json);
        json.scrub(&redactor).map_err(|_| Failure::usage("the policy holds a private key"))?;
        writeln!(out, "{:#}", json.0)?;
    } else {
        answer
            .lines
            .iter()
            .try_for_each(|line| writeln!(out, "{}", escape(&redactor.redact(line))))?;
    }
    Ok(0)
}

impl SessionArgs {
    fn resolve(&self, places: &Places) -> Result<Resolved, Failure> {
        let mut resolved = resolve(&self.options, places, true)?;
        agent::apply(&mut resolved, places, &self.command)?;
        resolved.notes.iter().for_each(|note| say(note));
        Ok(resolved)
    }
}

fn trust(places: &Places, trusted: bool) -> Result<PolicyOutput, Failure> {
    let files = ProjectFile::all(places)?;
    let dropped = TrustedRules::dropped(places, &files)?;
    if files.is_empty() && dropped.is_empty() {
        return Err(Failure::usage(format!("{} has no vetto.toml", places.project.display())));
    }
    let mut lines = Vec::new();
    for found in &files {
        let path = found.file.path.display();
        if trusted {
            Layer::parse(&found.file)?;
            lines.push(format!("Trusted {path} until its content changes:"));
            lines.extend(found.file.text.lines().map(|line| format!("    {line}")));
        } else {
            lines.push(format!("{path} can now only tighten the policy."));
        }
        found.set_trust(places, trusted)?;
    }
    if trusted {
        TrustedRules::replace(places, &files)?;
    }
    for (path, TrustedRules { deny, protect }) in dropped {
        let fate = if trusted { "no longer apply" } else { "stay until you trust it again" };
        let (path, rules) = (path.display(), [deny, protect].concat().join(", "));
        lines.push(format!("The rules that {path} used to have {fate}: {rules}"));
    }
    let paths: Vec<_> = files.iter().map(|found| found.file.path.to_string_lossy()).collect();
    Ok(PolicyOutput { lines, json: json!({ "trusted": trusted, "files": paths }) })
}
