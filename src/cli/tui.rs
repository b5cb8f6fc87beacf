//! `vetto tui`: a session beside its event pane, or the list of sessions.

use std::ffi::OsString;

use super::Exit;
use crate::policy::vetto_home;
use crate::term::Console;
use crate::ui::{Browser, Settings, StartOptions, WakePipe};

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
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    options: crate::session::Options,
}

/// The browser takes only the options of a [`ScreenOptions`].
fn needing_a_command(option: clap::Arg) -> clap::Arg {
    match option.get_id().as_str() {
        "command" | "filter" | "zoom" | "theme" => option,
        _ => option.requires("command"),
    }
}

// The options of every screen.
#[derive(clap::Args)]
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

pub fn run(args: Args) -> Exit {
    let settings = args.screen.settings()?;
    if !args.command.is_empty() {
        return live(args, settings);
    }
    let (console, wake) = (console("`vetto audit` lists the sessions")?, WakePipe::new()?);
    let mut browser = Browser::new(vetto_home()?, settings, args.screen.start, wake.waker.clone())?;
    console.run(&mut browser, Some(wake.fd()))?;
    Ok(0)
}

fn console(instead: &str) -> Result<Console, super::Failure> {
    let words = format!("`vetto tui` needs a terminal; without one, {instead}");
    Console::open().map_err(|_| super::Failure::usage(words))
}

#[cfg(target_os = "linux")]
fn live(args: Args, settings: Settings) -> Exit {
    use std::os::fd::AsFd;

    use super::launch;
    use crate::session::Stdio;
    use crate::term::Pane;
    use crate::ui::Live;

    if args.options.dry_run {
        return launch::start(args.options, args.command, true, Stdio::default()).map(|_| 0);
    }
    let console = console("use `vetto run`")?;
    let size = Live::agent_size(console.size(), args.screen.start);
    let stdio = Stdio { size: (size.columns, size.rows), ..Stdio::default() };
    let Some(mut session) = launch::start(args.options, args.command, true, stdio)? else {
        return Ok(0);
    };
    let master = session
        .take_master()
        .ok_or_else(|| std::io::Error::other("the sandbox has no terminal"))?;
    let mut pane =
        Pane::new(master, size, session.context.redactor.clone(), !session.options.no_redact)?;
    let folder = (!session.options.no_record).then(|| session.folder());
    pane.record(folder, session.context.bus.clone())?;
    let waker = session.waker().try_clone_to_owned()?;
    let shown = Live::new(&mut session, &mut pane, settings, args.screen.start, args.hold)
        .and_then(|mut live| console.run(&mut live, Some(waker.as_fd())));
    pane.finish();
    let code = launch::finish(&mut session)?;
    Ok(shown.map(|()| code)?)
}

#[cfg(not(target_os = "linux"))]
fn live(_: Args, _: Settings) -> Exit {
    Err(super::Failure::new(
        super::failure::FAILED,
        "a session needs Linux; here vetto only reads records",
    ))
}
