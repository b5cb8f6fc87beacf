//! Arguments, and a file per command. One definition gives help, man page and completions.
//!
//! A doc comment on a struct of options would replace its command's description, so those structs
//! have plain comments.

#[cfg(target_os = "linux")]
mod attach;
mod audit;
#[cfg(target_os = "linux")]
mod dashboard;
#[cfg(target_os = "linux")]
mod diff;
#[cfg(target_os = "linux")]
mod doctor;
mod events;
mod failure;
#[cfg(target_os = "linux")]
mod fallback;
#[cfg(target_os = "linux")]
mod launch;
mod manual;
mod policy;
mod prune;
#[cfg(target_os = "linux")]
mod ps;
mod reconstruct;
mod replay;
mod report;
#[cfg(target_os = "linux")]
mod reset;
#[cfg(target_os = "linux")]
mod review;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
mod secret;
#[cfg(target_os = "linux")]
mod supervise;
mod tui;
#[cfg(target_os = "linux")]
mod undo;
#[cfg(target_os = "linux")]
mod verify;
mod why_denied;
#[cfg(target_os = "linux")]
mod worktree;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, Subcommand};

use failure::{Exit, Failure};

const EXAMPLES: &str = "Examples:
  vetto tui -- claude       Run an agent in this project; Ctrl-\\ ? shows the keys
  vetto run -- make test    The same sandbox, without panes
  vetto audit --latest      What the last session did and was refused
  vetto undo --step 3       Take back one of its steps";

/// Run a coding agent in a kernel sandbox, see what it touches, and keep a checkable record
#[derive(Parser)]
#[command(name = "vetto", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run an agent in the sandbox, beside a list of its steps; alone, show all sessions
    Tui(tui::Args),
    /// Run a command in the sandbox with no pane and no questions, for scripts and CI
    #[cfg(target_os = "linux")]
    Run(run::Args),
    /// Needs Linux
    #[cfg(not(target_os = "linux"))]
    #[command(visible_aliases = ["attach", "ps", "stop", "diff", "undo", "redo", "review", "reset", "secret", "verify", "doctor"])]
    Run {
        #[arg(allow_hyphen_values = true, hide = true)]
        rest: Vec<std::ffi::OsString>,
    },
    /// Show a running session in this terminal
    #[cfg(target_os = "linux")]
    Attach(attach::Args),
    /// List the running sessions, and what each is doing
    #[cfg(target_os = "linux")]
    Ps(ps::Args),
    /// End a running session
    #[cfg(target_os = "linux")]
    Stop(ps::StopArgs),
    /// Show what a session or one of its steps changed, as a patch
    #[cfg(target_os = "linux")]
    Diff(diff::Args),
    /// Take back what a session or one of its steps changed
    #[cfg(target_os = "linux")]
    Undo(undo::Args),
    /// Take back this project's latest undo
    #[cfg(target_os = "linux")]
    Redo(undo::RedoArgs),
    /// Play back a session's screen and events
    Replay(replay::Args),
    /// Print a session's events
    Events(events::Args),
    /// List past sessions, show what one did, or check that its record is intact
    Audit(audit::Args),
    /// Write a session's report, compare two, or check a signature
    Report(report::Args),
    /// Say which rule refused a path or host, and how to allow it
    WhyDenied(why_denied::Args),
    /// Rebuild a session's process tree or policy from its events
    Reconstruct(reconstruct::Args),
    /// Show, explain or trust this project's policy
    Policy(policy::Args),
    /// Approve or discard held changes to git hooks, agent settings and the like
    #[cfg(target_os = "linux")]
    Review(review::Args),
    /// Store API keys that the agent can use but not read
    #[cfg(target_os = "linux")]
    Secret(secret::Args),
    /// Try to break out of this project's sandbox, and report what was stopped
    #[cfg(target_os = "linux")]
    Verify(verify::Args),
    /// Check that this machine can run the sandbox, and say how to fix it if not
    #[cfg(target_os = "linux")]
    Doctor(doctor::Args),
    /// Delete old sessions, saved content and private homes
    Prune(prune::Args),
    /// Clear this project's private home and caches
    #[cfg(target_os = "linux")]
    Reset(reset::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

/// Runs the command line.
pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(code) = run_internal() {
        return code;
    }
    let cli = Cli::try_parse().unwrap_or_else(|error| with_better_tips(error).exit());
    let exit: Exit = match cli.command {
        Command::Tui(args) => tui::run(args),
        #[cfg(target_os = "linux")]
        Command::Run(args) => run::run(args),
        #[cfg(not(target_os = "linux"))]
        Command::Run { .. } => Err(Failure::new(
            failure::FAILED,
            "a session needs Linux; here vetto only reads records",
        )),
        #[cfg(target_os = "linux")]
        Command::Attach(args) => attach::run(args),
        #[cfg(target_os = "linux")]
        Command::Ps(args) => ps::list(args),
        #[cfg(target_os = "linux")]
        Command::Stop(args) => ps::stop(args),
        #[cfg(target_os = "linux")]
        Command::Diff(args) => diff::run(args),
        #[cfg(target_os = "linux")]
        Command::Undo(args) => undo::undo(args),
        #[cfg(target_os = "linux")]
        Command::Redo(args) => undo::redo(args),
        Command::Replay(args) => replay::run(args),
        Command::Events(args) => events::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Report(args) => report::run(args),
        Command::WhyDenied(args) => why_denied::run(args),
        Command::Reconstruct(args) => reconstruct::run(args),
        Command::Policy(args) => policy::run(args),
        #[cfg(target_os = "linux")]
        Command::Review(args) => review::run(args),
        #[cfg(target_os = "linux")]
        Command::Secret(args) => secret::run(args),
        #[cfg(target_os = "linux")]
        Command::Verify(args) => verify::run(args),
        #[cfg(target_os = "linux")]
        Command::Doctor(args) => doctor::run(args),
        Command::Prune(args) => prune::run(args),
        #[cfg(target_os = "linux")]
        Command::Reset(args) => reset::run(args),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man(),
    };
    ExitCode::from(exit.unwrap_or_else(Failure::print))
}

fn with_better_tips(mut error: clap::Error) -> clap::Error {
    // clap's tip would have a mistyped option run as the command.
    if error.kind() == ErrorKind::UnknownArgument {
        error.remove(ContextKind::Suggested);
    }
    let first = std::env::args_os().skip(1).find(|word| word != "--");
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
        && error.kind() == ErrorKind::InvalidSubcommand
        && first.is_some_and(|first| first == **word)
    {
        let tip = "to run a program in the sandbox, use 'vetto tui -- COMMAND'";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Runs one of the subcommands with which vetto calls itself, if that is what this is.
#[cfg(target_os = "linux")]
fn run_internal() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    match arguments.next()?.to_str()? {
        crate::sandbox::SUBCOMMAND => Some(crate::sandbox::main()),
        crate::session::verify::SUBCOMMAND => Some(crate::session::verify::main(arguments.next())),
        "__ssh" => Some(crate::net::ssh::inside(arguments.collect()).into()),
        _ => None,
    }
}
