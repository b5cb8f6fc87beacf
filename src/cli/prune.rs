//! `vetto prune`: deletes old sessions, content saved for undo, and private homes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Exit;
use super::audit::print;
use crate::policy::{units, vetto_home};
use crate::state::{bytes, plural};
use crate::store::prune::{self, StoredSession};
#[cfg(target_os = "linux")]
use crate::{home, undo};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub struct Args {
    /// Delete what was last used longer ago than this, such as 30d
    #[arg(long, value_name = "AGE", group = "which", value_parser = age)]
    older_than: Option<Duration>,
    /// Delete the oldest until the rest takes at most this much, such as 500M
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

/// Something that is deleted as a whole.
enum Item {
    Session(StoredSession),
    #[cfg(target_os = "linux")]
    Saved(undo::Stored),
    #[cfg(target_os = "linux")]
    Home(home::StoredHome),
}

impl Item {
    /// Every item, oldest first.
    fn all(home: &Path) -> Vec<Self> {
        let all = prune::sessions(home).into_iter().map(Self::Session);
        #[cfg(target_os = "linux")]
        let all = all
            .chain(undo::stored(home).into_iter().map(Self::Saved))
            .chain(home::stored_homes(home).into_iter().map(Self::Home));
        let mut all = Vec::from_iter(all);
        all.sort_by_cached_key(|item| (item.used(), item.name()));
        all
    }

    fn used(&self) -> SystemTime {
        match self {
            Self::Session(stored) => stored.written,
            #[cfg(target_os = "linux")]
            Self::Saved(stored) => stored.written,
            #[cfg(target_os = "linux")]
            Self::Home(stored) => stored.used,
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Session(stored) => stored.session.id.to_string(),
            #[cfg(target_os = "linux")]
            Self::Saved(stored) => format!(
                "saved content of {}",
                stored.folder.file_name().unwrap_or_default().display()
            ),
            #[cfg(target_os = "linux")]
            Self::Home(stored) => format!("private home of {}", stored.name()),
        }
    }

    fn paths(&self) -> Vec<PathBuf> {
        match self {
            Self::Session(stored) => stored.files(),
            #[cfg(target_os = "linux")]
            Self::Saved(stored) => vec![stored.folder.clone()],
            #[cfg(target_os = "linux")]
            Self::Home(stored) => stored.parts(),
        }
    }

    fn is_in_use(&self) -> bool {
        match self {
            Self::Session(stored) => stored.session.running(),
            #[cfg(target_os = "linux")]
            Self::Saved(stored) => stored.is_in_use(),
            #[cfg(target_os = "linux")]
            Self::Home(stored) => stored.is_in_use(),
        }
    }
}

/// The space that `paths` and all beneath them take on the disk.
pub fn disk_usage(mut paths: Vec<PathBuf>) -> u64 {
    let mut total = 0;
    while let Some(path) = paths.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        // A package manager links one file into several places.
        total += found.blocks() * 512 / if found.is_dir() { 1 } else { found.nlink().max(1) };
        if found.is_dir() {
            paths.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    total
}

pub fn run(args: Args) -> Exit {
    let home = vetto_home()?;
    let all =
        Vec::from_iter(Item::all(&home).into_iter().map(|item| (disk_usage(item.paths()), item)));
    let (mut kept, mut in_use, mut chosen) =
        (all.iter().map(|(size, _)| size).sum::<u64>(), 0, Vec::new());
    for (size, item) in &all {
        let is_old =
            args.older_than.is_some_and(|limit| item.used().elapsed().is_ok_and(|age| age > limit));
        if !is_old && args.max_size.is_none_or(|most| kept <= most) {
            break;
        } else if item.is_in_use() {
            in_use += size;
        } else {
            kept -= size;
            chosen.push((*size, item));
        }
    }
    let mut sessions = Vec::new();
    for (_, item) in &chosen {
        match item {
            Item::Session(stored) => sessions.push(stored),
            #[cfg(target_os = "linux")]
            Item::Saved(stored) if !args.dry_run => undo::delete_store(&stored.folder)
                .map_err(crate::store::cannot("delete", &stored.folder))?,
            #[cfg(target_os = "linux")]
            Item::Home(stored) if !args.dry_run => stored.delete().map_err(
                crate::store::cannot("delete the private home of", stored.name().as_ref()),
            )?,
            #[cfg(target_os = "linux")]
            _ => {}
        }
    }
    if !args.dry_run {
        prune::delete(&home, &sessions)?;
    }
    let mut text: String =
        chosen.iter().map(|(size, item)| format!("{}  {}\n", item.name(), bytes(*size))).collect();
    let others = match chosen.len() - sessions.len() {
        0 => String::new(),
        count => format!(" and {}", plural(count as u64, "other item")),
    };
    text += &format!(
        "{} {}{others} ({}), which leaves {}; chain heads stay in history.jsonl\n",
        if args.dry_run { "would delete" } else { "deleted" },
        plural(sessions.len() as u64, "session"),
        bytes(chosen.iter().map(|(size, _)| size).sum()),
        bytes(kept),
    );
    if in_use > 0 {
        text += &format!("kept {} that is in use\n", bytes(in_use));
    }
    print(&text, 0)
}
