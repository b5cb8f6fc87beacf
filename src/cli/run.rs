//! `vetto run`: a session without panes.

use std::ffi::OsString;

use super::{Exit, launch};
use crate::session::Options;
use crate::session::terminal::Streams;

#[derive(clap::Args)]
#[command(override_usage = "vetto run [OPTIONS] -- COMMAND...")]
pub struct Args {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Exit {
    let streams = Streams::inspect(&args.options)?;
    let Some(mut started) = launch::start(args.options, args.command, false, streams.stdio())?
    else {
        return Ok(0);
    };
    let carried = streams.run(&mut started.session, started.server.handle());
    let exit = launch::finish(started);
    carried?;
    exit
}
