//! Arguments, and a file per command. One definition gives help, man page and completions.

mod audit;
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
mod reconstruct;
mod replay;
mod report;
#[cfg(target_os = "linux")]
mod review;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
mod secret;
mod tui;
#[cfg(target_os = "linux")]
mod verify;
mod why_denied;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::{Exit, Failure};

/// Run a coding agent in a kernel sandbox, see what it touches, and keep a checkable record
#[derive(Parser)]
#[command(name = "vetto", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a command beside a live pane of what it does; with no command, browse sessions
    Tui(tui::Args),
    /// Run a command in the sandbox without panes: for pipes, CI and plain terminals
    #[cfg(target_os = "linux")]
    Run(run::Args),
    /// Needs Linux
    #[cfg(not(target_os = "linux"))]
    #[command(visible_aliases = ["review", "secret", "verify", "doctor"])]
    Run {
        #[arg(allow_hyphen_values = true, hide = true)]
        rest: Vec<std::ffi::OsString>,
    },
    /// Play a session back through the live widgets
    Replay(replay::Args),
    /// Print a session's events
    Events(events::Args),
    /// List sessions, look into one, or check its chain
    Audit(audit::Args),
    /// Write a session's report, compare two, or check a signature
    Report(report::Args),
    /// Say which rule refused a path or host, and how to allow it
    WhyDenied(why_denied::Args),
    /// Rebuild a session's process tree or policy from its events
    Reconstruct(reconstruct::Args),
    /// Show, explain or trust this project's policy
    Policy(policy::Args),
    /// Show, apply or discard changes that were held back from the host
    #[cfg(target_os = "linux")]
    Review(review::Args),
    /// Store keys that the relay adds outside the sandbox
    #[cfg(target_os = "linux")]
    Secret(secret::Args),
    /// Probe a real sandbox against canaries and report what holds
    #[cfg(target_os = "linux")]
    Verify(verify::Args),
    /// Try each step of a launch, and name the cause and the fix of any that fails
    #[cfg(target_os = "linux")]
    Doctor(doctor::Args),
    /// Delete old sessions
    Prune(prune::Args),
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
    let exit: Exit = match Cli::parse().command {
        Command::Tui(args) => tui::run(args),
        #[cfg(target_os = "linux")]
        Command::Run(args) => run::run(args),
        #[cfg(not(target_os = "linux"))]
        Command::Run { .. } => Err(Failure::new(
            failure::FAILED,
            "a session needs Linux; here vetto only reads records",
        )),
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
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man(),
    };
    ExitCode::from(exit.unwrap_or_else(Failure::print))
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
