//! Decides watched calls on secret files. The host's secrets get their stand-in, even if they came
//! or changed after the start.

mod cache;
mod exclusions;
mod reads;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use rustix::io::Errno;

pub use exclusions::with_exclusions;

use super::examine::{Examined, Secret};
use super::ownership::{Ownership, Writer};
use super::remembered::Remembered;
use super::{Kind, git_crypt, git_files, leftovers, readers, scan};
use crate::event::meta::{SecretMasked, Standing};
use crate::event::{Body, Bus};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::{Access, Error, Masked, Refusal, Scan, Verdict, View};
use crate::redact::Redactor;
use crate::sandbox::Control;

/// Past this many, what is remembered of files is dropped and found out again.
const MAX_REMEMBERED: usize = 10_000;
/// The clock of file times is coarse, so two changes within this time may get the same one.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub struct Guard {
    view: Arc<ArcSwap<View>>,
    bus: Bus,
    redactor: Redactor,
    control: Control,
    started: SystemTime,
    examined: HashMap<PathBuf, (cache::Stamp, Option<Arc<Examined>>)>,
    ownership: Ownership,
    /// The secrets that came after the start.
    later: Vec<Masked>,
    /// The files and programs whose harmless reads have been recorded.
    listed: HashSet<(PathBuf, String)>,
    /// A made-up value may have been read.
    gave_stand_in: bool,
}

impl Guard {
    pub fn start(
        view: Arc<ArcSwap<View>>,
        bus: Bus,
        redactor: Redactor,
        control: Control,
    ) -> Result<Self, Error> {
        let first = view.load();
        Remembered::add_covered(&first.places, &first.findings.masked)?;
        Ok(Self {
            view,
            bus,
            redactor,
            control,
            started: SystemTime::now() - CLOCK_TICK,
            examined: HashMap::new(),
            ownership: Ownership::default(),
            later: Vec::new(),
            listed: HashSet::new(),
            gave_stand_in: !first.capabilities.intercepts_calls
                && !first.findings.masked.is_empty(),
        })
    }

    /// Rules on a call whose path is one of the host's secrets, and records any denial.
    ///
    /// Gives `None` if the call is for `protect` to decide: the path is no secret, or the call
    /// writes or replaces a file that has a stand-in (see [`Self::stand_in_of`]).
    pub fn decide(&mut self, attempt: &Guarded) -> Option<Ruling> {
        if let Some(list) = self.exclusions_for(attempt) {
            return Some(Ruling::give_content(&list));
        }
        let path = &attempt.path;
        let refusal = match &attempt.verdict {
            Verdict::Covered(refusal) => refusal,
            Verdict::Protected(refusal)
                if attempt.access() != Access::Read || git_files::is_config(path) =>
            {
                refusal
            }
            _ => return None,
        };
        if let Some(real) = self.view.load().hidden_behind(path) {
            if real.exists() && !path.exists() {
                self.bus.emit(Guarded { path: real, ..attempt.clone() }.denial(refusal, false));
            }
            return Some(Ruling::Proceed);
        }
        if attempt.has(libc::O_PATH) {
            return None;
        }
        let name = attempt.link.as_deref().unwrap_or(path);
        let Some(examined) = self.examine(path, name) else {
            return self.on_plain_file(attempt);
        };
        let secret = &examined.secret;
        self.add_later(path, name, secret);
        let mut refusal = Refusal { rule: secret.rule.clone(), secret: true, ..refusal.clone() };
        let reads = attempt.access() == Access::Read;
        // Git never commits its own configuration.
        let by_version_control =
            examined.kind != Some(Kind::GitConfig) && readers::is_version_control(attempt);
        let saves = matches!(attempt.call, Call::Open { .. } | Call::RenameOnto { .. });
        match (&secret.stand_in, secret.tracked) {
            // Without its keys, git-crypt could not write back a file that git has taken away.
            (None, true) if by_version_control && (reads || secret.rule != git_crypt::rule()) => {
                self.note_writer(attempt);
                return None;
            }
            _ if attempt.call == Call::MakeDir || attempt.has(libc::O_CREAT | libc::O_EXCL) => {
                return Some(Ruling::Fail(Errno::EXIST));
            }
            // Version control would commit a stand-in, which a later checkout would put in the real
            // file's place.
            (Some(content), tracked)
                if reads && (!by_version_control || refusal.expected || tracked) =>
            {
                let mounted = reads::mounted(attempt, content);
                // It would also pair the content with the size that `stat` gave it before the mount.
                let is_in_doubt = by_version_control && tracked && mounted.is_none();
                let file = mounted.or_else(|| self.mount(attempt, &secret.rule, content));
                if !is_in_doubt {
                    self.record_read(attempt, &examined, refusal);
                    return Some(file.map_or_else(
                        || Ruling::give_content(content),
                        |it| Ruling::Give(it.into()),
                    ));
                }
                if file.is_some() {
                    refusal.fix = Some("run the command again; the file is covered now".into());
                }
            }
            (Some(_), false) if saves && !by_version_control => return None,
            (Some(_), false) if by_version_control => {
                refusal.fix = Some("add it to .gitignore, so that no stand-in is committed".into());
            }
            _ => {}
        }
        // What a program expects to read, it misses if the read fails.
        refusal.expected &= secret.stand_in.is_some();
        self.bus.emit(attempt.denial(&refusal, false));
        Some(Ruling::Fail(Errno::ACCESS))
    }

    /// What the sandbox reads at `path`, if the host has a secret there that has a stand-in.
    pub fn stand_in_of(&mut self, path: &Path) -> Option<Vec<u8>> {
        self.examine(path, path)?.secret.stand_in.clone()
    }

    /// Notes the sandbox's own files for later sessions, and returns what to tell the user.
    pub fn finish(&mut self) -> Vec<String> {
        let view = self.view.load();
        // What was written while a secret was in sight may be a copy of it.
        if !view.rules.uncovers_any()
            && let Err(error) = Remembered::add_own(&view.places, self.ownership.own_files())
        {
            self.bus.emit(Body::error("remember the sandbox's own files", error).into());
        }
        let note = if self.gave_stand_in { leftovers::note(&view, self.started) } else { None };
        note.iter().for_each(|note| self.bus.emit(Body::notice("stand-in", note).into()));
        Vec::from_iter(note)
    }

    /// The covered files that git does not track.
    pub fn untracked(&self) -> Vec<PathBuf> {
        let view = self.view.load();
        let all = view.findings.masked.iter().chain(&self.later);
        all.filter(|it| !it.tracked).map(|it| it.path.clone()).collect()
    }

    /// Rules on a file that has a secret's name but is none of the host's secrets.
    fn on_plain_file(&mut self, attempt: &Guarded) -> Option<Ruling> {
        let (view, path) = (self.view.load(), &attempt.path);
        if !matches!(attempt.verdict, Verdict::Covered(_)) && view.rules.secret_name(path).is_none()
        {
            return None;
        }
        match path.symlink_metadata() {
            // The kernel would look again, and the host may have saved the file by then. A
            // protected file may still have a held change to read.
            Err(error)
                if attempt.access() == Access::Read
                    && view.rules.protected_by(path, 0).is_none() =>
            {
                return Some(Ruling::failure(&error));
            }
            // The user has committed the edit that the mount kept out of sight.
            Ok(_)
                if view
                    .findings
                    .masked
                    .iter()
                    .chain(&self.later)
                    .any(|it| it.path == *path && it.tracked) =>
            {
                while reads::is_covered_inside(attempt) && self.control.uncover(path).is_ok() {}
            }
            _ => {}
        }
        self.note_writer(attempt);
        None
    }

    fn note_writer(&self, attempt: &Guarded) {
        let writer = || {
            if readers::is_version_control(attempt) {
                Writer::VersionControl
            } else {
                Writer::Other
            }
        };
        // A file that cannot be followed counts as the host's, which is the safe side.
        let _ = match &attempt.call {
            Call::Open { flags, .. } if flags & libc::O_ACCMODE != libc::O_RDONLY => {
                self.ownership.claim(&attempt.path, attempt.host_pid, writer())
            }
            Call::RenameOnto { from } => self.ownership.adopt(from, writer()),
            _ => Ok(()),
        };
    }

    /// Records, once, a secret that the scan at the start did not find.
    fn add_later(&mut self, path: &Path, name: &Path, secret: &Secret) {
        let view = self.view.load();
        if self.later.len() >= MAX_REMEMBERED
            || view.findings.masked.iter().chain(&self.later).any(|it| it.path == path)
        {
            return;
        }
        let event = SecretMasked {
            path: path.into(),
            rule: secret.rule.value.as_str().into(),
            source: secret.rule.source,
            standing: Standing::Observed,
        };
        self.bus.emit(Body::SecretMasked(event).into());
        let masked = scan::masked(path, name, secret, false);
        if let Err(error) = Remembered::add_covered(&view.places, std::slice::from_ref(&masked)) {
            self.bus.emit(Body::error("remember a secret", error).into());
        }
        self.later.push(masked);
        if name != path {
            // No rule goes by the target's own name, so only the tree can bring its calls here.
            self.view.rcu(|view| {
                let mut next = Scan::resume(view);
                scan::cover(&mut next, path, name, secret.clone());
                next.finish().map_or_else(|_| view.clone(), Arc::new)
            });
        }
    }
}
