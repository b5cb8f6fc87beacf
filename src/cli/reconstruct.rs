//! `vetto reconstruct`: a session's process tree or policy, from its events alone.

use super::Exit;
use super::audit::{locate, print};
use crate::report::{self, Report, reconstruct};
use crate::state::SessionState;
use crate::store;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// Every process beneath its parent; one that no event links is an orphan
    #[arg(long, group = "what")]
    tree: bool,
    /// The policy as requested and as in force, and what was granted on top of it
    #[arg(long, group = "what")]
    policy: bool,
    /// A name, an id or its start or last eight digits, a session folder or a JSONL file [default: the latest]
    session: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Exit {
    let session = locate(args.session.as_deref())?;
    let mut state =
        if args.tree { SessionState::with_every_process() } else { SessionState::default() };
    let chain = store::fold(&session, &mut state, |_| {})?;
    let report = Report::of(&session, &state, chain);
    let text = match (args.policy, args.json) {
        (false, false) => reconstruct::tree_text(&state, &report),
        (false, true) => report::json(&reconstruct::tree_json(&state, &report))?,
        (true, false) => reconstruct::policy_text(&report),
        (true, true) => report::json(&reconstruct::policy_json(&report))?,
    };
    print(&text, 0)
}
