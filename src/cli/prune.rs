//! `vetto prune`: the only way in which a session is ever deleted.

use std::time::Duration;

use super::Exit;
use super::audit::print;
use crate::policy::{units, vetto_home};
use crate::state::{bytes, plural};
use crate::store::prune;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub struct Args {
    /// Delete the sessions whose last event is older than this, such as 30d
    #[arg(long, value_name = "AGE", group = "which", value_parser = age)]
    older_than: Option<Duration>,
    /// Delete the oldest sessions until the rest take at most this much, such as 500M
    #[arg(long, value_name = "SIZE", group = "which", value_parser = size)]
    max_size: Option<u64>,
    /// List what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

/// Requires a unit: a bare `30`, meant as days or megabytes but read as seconds or bytes, would
/// delete everything.
fn with_unit<'a>(text: &'a str, example: &str) -> Result<&'a str, String> {
    let has_unit = text.contains(|c: char| c.is_ascii_alphabetic());
    if has_unit { Ok(text) } else { Err(format!("give a unit, as in {example}")) }
}

fn age(text: &str) -> Result<Duration, String> {
    if text.ends_with('M') {
        return Err("M could be minutes or months; write 30m or 180d".into());
    }
    units::seconds(with_unit(text, "30d")?).map(Duration::from_secs)
}

fn size(text: &str) -> Result<u64, String> {
    units::bytes(with_unit(text, "500M")?)
}

pub fn run(args: Args) -> Exit {
    let home = vetto_home()?;
    let plan = prune::plan(&home, args.older_than, args.max_size);
    if !args.dry_run {
        plan.execute(&home)?;
    }
    let mut text: String = plan
        .to_delete
        .iter()
        .map(|one| format!("{}  {}\n", one.session.id, bytes(one.bytes)))
        .collect();
    text += &format!(
        "{} {} ({}), which leaves {}; chain heads stay in history.jsonl\n",
        if args.dry_run { "would delete" } else { "deleted" },
        plural(plan.to_delete.len() as u64, "session"),
        bytes(plan.to_delete.iter().map(|one| one.bytes).sum()),
        bytes(plan.kept_bytes),
    );
    if plan.still_running > 0 {
        text += &format!("kept {}\n", plural(plan.still_running, "running session"));
    }
    print(&text, 0)
}
