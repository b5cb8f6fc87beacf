//! `vetto reset`: clears this project's private home and its layers of the caches.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};

use super::audit::print;
use super::prune::disk_usage;
use super::{Exit, Failure};
use crate::home::stored_homes;
use crate::policy::Places;
use crate::redact::escape;
use crate::state::bytes;

#[derive(clap::Args)]
pub struct Args {
    /// Say what would go, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args) -> Exit {
    let places = Places::find()?;
    let mut homes = stored_homes(&places.vetto_home).into_iter();
    let Some(home) = homes.find(|home| places.shared_store().ends_with(home.name())) else {
        return print("this project has no private home\n", 0);
    };
    if home.is_in_use() {
        let why = "the private home is in use; end this project's sessions, or after a killed one \
                   run `vetto run -- true`, which saves its files";
        return Err(Failure::new(1, why));
    }
    let parts = home.parts();
    let entries = parts.iter().filter(|part| part.ends_with("files")).flat_map(|it| it.read_dir());
    let names = entries.flatten().flatten().map(|it| format!("~/{}", it.file_name().display()));
    // Any other name is only the place where the project or a grant is mounted.
    let names = names.filter(|name| name.starts_with("~/."));
    let names = Vec::from_iter(BTreeSet::from_iter(names)).join(" ");
    print(
        &format!(
            "This project's private home and its downloads take {}: {}\n\
             Settings, logins and conversations that exist only inside go with them, such as \
             opencode's. The host's files, records and held changes stay.\n",
            bytes(disk_usage(parts)),
            escape(&names),
        ),
        0,
    )?;
    if args.dry_run {
        return Ok(0);
    }
    if !args.yes && !is_confirmed()? {
        return Err(Failure::new(1, "nothing was deleted; confirm on a terminal, or add --yes"));
    }
    home.delete()
        .map_err(crate::store::cannot("clear the private home in", &places.shared_store()))?;
    print("deleted\n", 0)
}

fn is_confirmed() -> io::Result<bool> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        eprint!("Delete them? [y/N] ");
        io::stdin().read_line(&mut answer)?;
    }
    Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}
