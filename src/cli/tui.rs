//! `vetto tui`: a session beside its event pane, or the dashboard.

use std::ffi::OsString;

use super::{Exit, Failure};
use crate::policy::vetto_home;
use crate::term::Console;
use crate::ui::{Settings, StartOptions};

#[derive(clap::Args)]
#[command(mut_args = needing_a_command, override_usage = "vetto tui [OPTIONS] [-- COMMAND...]")]
pub struct Args {
    /// The command and its arguments
    #[arg(trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    screen: ScreenOptions,
    /// Stay open after the command has ended
    #[arg(long)]
    hold: bool,
    /// Start it in the background and print its name; `vetto attach` shows it
    #[arg(long, conflicts_with = "hold")]
    detach: bool,
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    options: crate::session::Options,
}

/// The dashboard takes only the options of a [`ScreenOptions`].
fn needing_a_command(option: clap::Arg) -> clap::Arg {
    match option.get_id().as_str() {
        "command" | "filter" | "zoom" | "theme" => option,
        _ => option.requires("command"),
    }
}

// The options of every screen.
#[derive(Default, clap::Args)]
pub struct ScreenOptions {
    #[command(flatten)]
    pub start: StartOptions,
    /// terminal, dark, light, high-contrast, or a theme of your own by name or path
    #[arg(long, value_name = "NAME")]
    theme: Option<String>,
}

impl ScreenOptions {
    pub fn settings(&self) -> Result<Settings, crate::policy::Error> {
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Settings::load(&vetto_home()?, self.theme.as_deref(), no_colour)
    }
}

pub fn console(instead: &str) -> Result<Console, Failure> {
    let words = format!("this needs a terminal; without one, {instead}");
    Console::open().map_err(|_| Failure::usage(words))
}

#[cfg(target_os = "linux")]
pub fn run(Args { command, screen, hold, detach, options }: Args) -> Exit {
    if command.is_empty() {
        return super::dashboard::run(&screen, None);
    }
    super::supervise::run(super::supervise::Launch { command, options, screen, hold, detach })
}

#[cfg(not(target_os = "linux"))]
pub fn run(args: Args) -> Exit {
    use crate::ui::{Browser, WakePipe};

    if !args.command.is_empty() {
        let words = "a session needs Linux; here vetto only reads records";
        return Err(Failure::new(super::failure::FAILED, words));
    }
    let (settings, wake) = (args.screen.settings()?, WakePipe::new()?);
    let mut browser = Browser::new(vetto_home()?, settings, args.screen.start, wake.waker.clone())?;
    console("`vetto audit` lists the sessions")?.run(&mut browser, Some(wake.fd()))?;
    Ok(0)
}
