//! `vetto replay`: a recorded session through the live widgets, or as text without a terminal.

use std::io::{self, Write};

use super::audit::locate;
use super::tui::ScreenOptions;
use super::{Exit, events};
use crate::policy::vetto_home;
use crate::redact::escape;
use crate::term::{Console, Player};
use crate::ui::{Replay, WakePipe};

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or its start or last eight digits, a session folder or a JSONL file [default: the latest]
    session: Option<String>,
    /// How many times faster than it happened
    #[arg(long, value_name = "N", default_value = "1", value_parser = speed)]
    speed: f64,
    /// Wait at the first event
    #[arg(long)]
    paused: bool,
    #[command(flatten)]
    screen: ScreenOptions,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    let speed = text.trim_end_matches(['x', 'X']).parse::<f64>().ok();
    speed
        .filter(|speed| speed.is_finite() && *speed > 0.0)
        .ok_or("write a number above 0, like 4 or 0.5")
}

pub fn run(args: Args) -> Exit {
    let (session, settings) = (locate(args.session.as_deref())?, args.screen.settings()?);
    let Ok(console) = Console::open() else {
        events::print(&session, args.screen.start.filter, false, false)?;
        return match session.cast() {
            Some(cast) if args.screen.start.filter.is_none() => last_screen(&cast),
            _ => Ok(0),
        };
    };
    let wake = WakePipe::new()?;
    let mut replay = Replay::open(
        &session,
        vetto_home()?,
        settings.into(),
        args.screen.start,
        wake.waker.clone(),
    )?;
    replay.start(args.speed, args.paused);
    console.run(&mut replay, Some(wake.fd()))?;
    Ok(0)
}

fn last_screen(cast: &std::path::Path) -> Exit {
    let mut player = Player::open(cast)?;
    player.seek(player.duration());
    let (text, mut out) = (player.screen().text(), io::stdout().lock());
    writeln!(out, "\nthe last screen, as the command drew it:")?;
    // The margin keeps the command's text from passing for events.
    text.trim_end().lines().try_for_each(|line| writeln!(out, "| {}", escape(line)))?;
    Ok(0)
}
