//! A step in words, the same in the pane, the recap and the reports. All text is escaped.

use std::path::Path;
use std::time::Duration;

use super::Step;
use crate::event::Operational;
use crate::event::meta::{ChangeKind, FileChange, FolderChange, RefChange, StepChanged};
use crate::state::{DenialKind, Tone, duration, join, number, plural};

/// A step that took less is not worth timing.
const NOTABLE_TIME: Duration = Duration::from_secs(1);

/// `+14 −3`, or as much of it as is not zero.
pub fn line_counts(added: u64, removed: u64) -> String {
    let part = |sign, count| (count > 0).then(|| format!("{sign}{}", number(count)));
    part('+', added).into_iter().chain(part('−', removed)).collect::<Vec<_>>().join(" ")
}

/// `first`, or `first and 2 more`.
fn first_of(first: impl std::fmt::Display, count: u64) -> String {
    match count {
        0 | 1 => first.to_string(),
        _ => format!("{first} and {} more", number(count - 1)),
    }
}

impl FileChange {
    /// `src/cart.ts +14 −3`, `deleted notes.md`, `old.rs → new.rs`.
    pub fn words(&self) -> String {
        let (path, lines) = (&self.path, line_counts(self.added, self.removed));
        match (self.kind, &self.from) {
            (ChangeKind::Deleted, _) => format!("deleted {path}"),
            (ChangeKind::Created, _) => format!("new {path} {lines}"),
            (ChangeKind::Mode, _) => format!("mode of {path}"),
            (_, Some(from)) => format!("{from} → {path} {lines}"),
            _ => format!("{path} {lines}"),
        }
        .trim_end()
        .to_owned()
    }
}

impl FolderChange {
    /// `node_modules (1,204 files)`.
    pub fn words(&self) -> String {
        let noun = if self.files == 1 { "file" } else { "files" };
        format!("{} ({} {noun})", self.path, number(self.files))
    }
}

impl RefChange {
    /// `main → 3fa9c1e`, `deleted topic`.
    pub fn words(&self) -> String {
        match &self.to {
            Some(to) => format!("{} → {to}", self.name),
            None => format!("deleted {}", self.name),
        }
    }
}

impl StepChanged {
    /// What is gone that git cannot bring back.
    pub fn destruction(&self) -> Vec<String> {
        let files = self.destroyed.first().map(|path| {
            if Path::new(path.as_str()).parent().is_some_and(|it| it.iter().any(|it| it == ".git"))
            {
                return format!("damaged {}", first_of(path, self.destroyed_count));
            }
            let paths = first_of(path, self.destroyed_count);
            match self.overwritten_count() {
                Some(0) => format!("deleted {paths}, not in git"),
                Some(count) if count == self.destroyed_count => {
                    format!("overwrote uncommitted content in {paths}")
                }
                _ => format!("deleted or overwrote {paths}, not in git"),
            }
        });
        let refs = self.refs.iter().filter(|change| change.dropped).map(|change| {
            let name = change.name.as_str();
            if name.split(' ').next() == Some("stash") {
                name.replacen("stash", "dropped stashes", 1)
            } else {
                format!("dropped commits of {}", change.name)
            }
        });
        files.into_iter().chain(refs).collect()
    }

    /// How many of the destroyed paths still have a file, if the lists are whole enough to tell.
    fn overwritten_count(&self) -> Option<u64> {
        let listed = self.files.iter().filter(|change| self.destroyed.contains(&change.path));
        let is_known = self.files.len() as u64 == self.file_count
            || listed.clone().count() as u64 == self.destroyed_count;
        let counted = listed.filter(|change| change.kind != ChangeKind::Deleted).count() as u64;
        self.overwritten.or(is_known.then_some(counted))
    }

    /// Everything else that changed.
    fn ordinary(&self) -> Vec<String> {
        let others = self.files.iter().filter(|change| !self.destroyed.contains(&change.path));
        let others: Vec<_> = others.take(2).collect();
        let mut parts = match self.file_count.saturating_sub(self.destroyed_count) {
            0 => Vec::new(),
            count @ (1 | 2) if others.len() as u64 == count => {
                others.iter().map(|change| change.words()).collect()
            }
            count => {
                let files = others.first().map_or(plural(count, "file"), |first| {
                    let verb = if first.kind == ChangeKind::Deleted { "deleted " } else { "" };
                    format!("{verb}{}", first_of(&first.path, count))
                });
                vec![format!("{files} {}", line_counts(self.added, self.removed)).trim_end().into()]
            }
        };
        parts.splice(..0, self.folders.iter().take(2).map(FolderChange::words));
        parts
            .extend(self.refs.first().map(|first| first_of(first.words(), self.refs.len() as u64)));
        parts.extend((self.staged && parts.is_empty()).then(|| "changed git's index".into()));
        parts
    }
}

impl Step {
    /// Built only from program names and the words of vetto's own table.
    pub fn name(&self) -> String {
        match &self.shell {
            _ if self.programs.omitted > 0 => format!("{}, …", join(self.programs.iter())),
            _ if !self.programs.is_empty() => join(self.programs.iter()),
            _ if self.is_own() && self.has_edited() => "edit".into(),
            Some(shell) => shell.to_string(),
            None if self.is_own() => "a process".into(),
            None => "subshell".into(),
        }
    }

    /// The command line if it was recorded, and otherwise the name.
    pub fn title(&self) -> String {
        self.command.as_ref().map_or_else(|| self.name(), ToString::to_string)
    }

    fn failed(&self) -> bool {
        self.exit_code.is_some_and(|code| code != 0)
            && !self.ended_with_session
            && !self.stopped_at_exit
    }

    /// Whether it still runs, in a session that `is_over` or not.
    pub fn is_open(&self, is_over: bool) -> bool {
        self.running > 0 && !is_over
    }

    /// One character for how it ended, and its tone.
    pub fn mark(&self, is_over: bool) -> (&'static str, Tone) {
        match self.exit_code {
            _ if self.undone => ("↶", Tone::Dim),
            _ if self.is_open(is_over) => ("…", Tone::Plain),
            _ if self.failed() || self.denials > 0 => ("✗", Tone::Warn),
            Some(0) => ("✓", Tone::Good),
            None if self.is_own() => ("✓", Tone::Good),
            _ => ("·", Tone::Dim),
        }
    }

    pub fn took(&self) -> Option<Duration> {
        Some(self.ended?.duration_since(self.started).unsigned_abs())
    }

    /// How it ended: `exit 1`, `running`. Empty for the agent's own step.
    pub fn ending(&self, is_over: bool) -> String {
        match self.exit_code {
            None if self.is_own() => String::new(),
            _ if self.ended_with_session => "ended with the session".into(),
            Some(0) if self.is_open(is_over) => "running in the background".into(),
            Some(code) if self.stopped_at_exit => format!("exit {code} as the session ended"),
            Some(code) => format!("exit {code}"),
            None if self.is_open(is_over) => "running".into(),
            None => "its end was not seen".into(),
        }
    }

    /// What it destroyed, for the pane and the recap.
    pub fn destruction(&self) -> Vec<String> {
        let mut all: Vec<_> =
            self.changes.iter().flat_map(|changes| changes.destruction()).collect();
        if self.force_push {
            // After a push that worked, another program may have failed.
            let only_pushes = self.programs.iter().all(|it| it.as_str().starts_with("git push"));
            all.push(
                if self.failed() && only_pushes { "tried a force push" } else { "force push" }
                    .into(),
            );
        }
        all
    }

    /// What came of it, most alarming first. `short` shortens a path.
    pub fn results(
        &self,
        is_over: bool,
        short: impl Fn(&Operational) -> String,
    ) -> Vec<(String, Tone)> {
        let mut parts = Vec::new();
        let mut add = |text: String, tone| parts.push((text, tone));
        if self.undone {
            add("undone".into(), Tone::Good);
        }
        for what in self.destruction() {
            add(format!("! {what}"), if self.is_alarming() { Tone::Bad } else { Tone::Dim });
        }
        if let Some(denial) = &self.first_denial {
            let verb = if denial.kind == DenialKind::Secret { "SECRET" } else { "DENIED" };
            add(format!("{verb} {}", first_of(short(&denial.target), self.denials)), Tone::Bad);
        }
        if let Some(first) = self.held.first() {
            let more = if self.held.total() > 1 { " and more" } else { "" };
            add(format!("HELD {}{more}", short(first)), Tone::Warn);
        } else if !self.held.is_unused() {
            add(format!("HELD {}", plural(self.held.total(), "file")), Tone::Warn);
        }
        let succeeded = self.exit_code.map_or(self.is_own(), |code| code == 0);
        if !succeeded || self.is_open(is_over) {
            add(self.ending(is_over), if self.failed() { Tone::Warn } else { Tone::Dim });
        }
        if let Some(changes) = &self.changes {
            if let Some(first) = changes.unsaved.first() {
                add(
                    format!("not saved: {}", first_of(&first.path, changes.unsaved_count)),
                    Tone::Warn,
                );
            }
            for what in changes.ordinary() {
                add(what, if self.undone { Tone::Dim } else { Tone::Plain });
            }
        }
        if let Some(first) = self.attempted.first() {
            let more = if self.attempted.total() > 1 { " and more" } else { "" };
            add(format!("touched {}{more}", first.path), Tone::Plain);
        }
        if let Some(port) = self.port {
            add(format!("port {port}"), Tone::Plain);
        }
        match (&self.hosts[..], self.hosts.omitted) {
            ([], _) => {}
            ([host], _) => add(host.to_string(), Tone::Dim),
            (hosts, 0) => add(plural(hosts.len() as u64, "host"), Tone::Dim),
            (hosts, _) => add(format!("over {} hosts", hosts.len()), Tone::Dim),
        }
        if let Some(took) = self.took().filter(|took| *took >= NOTABLE_TIME) {
            add(duration(took), Tone::Dim);
        }
        parts
    }
}
