//! Decides watched calls on secret files. The host's secrets get their stand-in, even if they came
//! or changed after the start.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::examine::{Candidate, Examined, Examiner, Secret};
use super::ownership::{Ownership, Writer};
use super::remembered::Remembered;
use super::{Kind, git_crypt, git_files, leftovers, readers, scan};
use crate::event::meta::{SecretMasked, Standing};
use crate::event::{Body, Bus};
use crate::fs::{changed_at, open_beneath, relative};
use crate::git::Repository;
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::{Access, Entry, Error, Exposure, Masked, Refusal, Scan, Verdict, View};
use crate::redact::Redactor;
use crate::sandbox::Control;

/// Past this many, what is remembered of files is dropped and found out again.
const MAX_REMEMBERED: usize = 10_000;
/// The clock of file times is coarse, so two changes within this time may get the same one.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Changes whenever what a file is may have changed.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    changed: SystemTime,
    /// When git's index changed.
    staged: Option<SystemTime>,
    uncovered_keys: usize,
}

pub struct Guard {
    view: Arc<ArcSwap<View>>,
    bus: Bus,
    redactor: Redactor,
    control: Control,
    started: SystemTime,
    examined: HashMap<PathBuf, (Stamp, Option<Arc<Examined>>)>,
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
            // file's place. And without a mount, it would pair the content with the real file's size.
            (Some(content), tracked)
                if reads
                    && (!by_version_control
                        || refusal.expected
                        || tracked && self.control.has_mounts()) =>
            {
                self.record_read(attempt, &examined, refusal);
                return Some(match self.mounted_stand_in(attempt, secret, content) {
                    Some(file) => Ruling::Give(file.into()),
                    None => Ruling::give_content(content),
                });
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

    /// The host's secret at `path`, which was reached by `name`.
    fn examine(&mut self, path: &Path, name: &Path) -> Option<Arc<Examined>> {
        let (view, found) = (self.view.load(), path.symlink_metadata().ok()?);
        let writer = self.ownership.writer(path);
        if writer == Some(Writer::Other) && !git_files::is_config(path) {
            return None;
        }
        let index =
            Repository::around(path).and_then(|it| it.git_dir.join("index").metadata().ok());
        let stamp = Stamp {
            inode: found.ino(),
            changed: changed_at(&found),
            staged: index.as_ref().map(changed_at),
            uncovered_keys: view.rules.uncovered_keys(path).count(),
        };
        if let Some((_, known)) = self.examined.get(name).filter(|(known, _)| *known == stamp) {
            return known.clone();
        }
        let is_settled = stamp.changed.elapsed().is_ok_and(|age| age > CLOCK_TICK);
        let file = Candidate { path, name, checked_out: writer.is_some() };
        let examined = Examiner::new(&self.redactor).examine(&view, file).map(Arc::new);
        if self.examined.len() >= MAX_REMEMBERED {
            self.examined.clear();
        }
        if is_settled {
            self.examined.insert(name.to_owned(), (stamp, examined.clone()));
        }
        examined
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
                while self.is_covered_inside(attempt) && self.control.uncover(path).is_ok() {}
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

    /// Records the read of a stand-in: as an alarm if the file is shown, and once if it is loaded.
    fn record_read(&mut self, attempt: &Guarded, examined: &Examined, mut refusal: Refusal) {
        let name = attempt.link.as_ref().unwrap_or(&attempt.path).file_name().unwrap_or_default();
        let shows = || readers::shows(attempt, &name.to_string_lossy());
        let view = self.view.load();
        let is_agent =
            || view.policy.agent.as_ref().is_some_and(|it| readers::is_agent(attempt, it));
        refusal.expected |= match examined.kind {
            Some(_) if examined.hidden.is_empty() => true,
            Some(Kind::Values(_)) => !shows() && !is_agent(),
            Some(Kind::Mcp(_)) => !shows(),
            Some(Kind::GitConfig) => true,
            _ => examined.secret.tracked,
        };
        self.gave_stand_in |= !examined.hidden.is_empty();
        let reader = (attempt.path.clone(), attempt.proc.comm.as_str().to_owned());
        if refusal.expected && (self.listed.len() >= MAX_REMEMBERED || !self.listed.insert(reader))
        {
            return;
        }
        let mut keys: Vec<_> =
            examined.hidden.iter().map(|it| &*it.key).filter(|it| !it.is_empty()).collect();
        keys.dedup();
        if let (Some(fix), false) = (&mut refusal.fix, keys.is_empty()) {
            let more = if keys.len() > 5 { ", ..." } else { "" };
            *fix += &format!(
                ", or with :KEY for one of {}{more}",
                keys[..keys.len().min(5)].join(", ")
            );
        }
        self.bus.emit(attempt.denial(&refusal, true));
    }

    /// The file as the process's own mounts show it.
    fn open_inside(attempt: &Guarded, flags: OFlags) -> Option<File> {
        let root = File::open(format!("/proc/{}/root", attempt.host_pid)).ok()?;
        open_beneath(&root, relative(&attempt.path), flags).ok()
    }

    fn is_covered_inside(&self, attempt: &Guarded) -> bool {
        let inside = Self::open_inside(attempt, OFlags::PATH).and_then(|it| it.metadata().ok());
        let both = inside.zip(attempt.path.metadata().ok());
        both.is_some_and(|(inside, real)| (inside.dev(), inside.ino()) != (real.dev(), real.ino()))
    }

    /// The stand-in as it is mounted, so that `cp` and `tar` get the file that they saw in `stat`.
    /// Mounts it first if the real file or an older stand-in shows.
    fn mounted_stand_in(&self, attempt: &Guarded, secret: &Secret, content: &[u8]) -> Option<File> {
        if !self.control.has_mounts() {
            return None;
        }
        let mounted = || {
            let (mut file, mut shown) = (Self::open_inside(attempt, OFlags::RDONLY)?, Vec::new());
            (&file).take(content.len() as u64 + 1).read_to_end(&mut shown).ok()?;
            (shown == content && file.rewind().is_ok()).then_some(file)
        };
        if self.is_covered_inside(attempt)
            && let Some(file) = mounted()
        {
            return Some(file);
        }
        let exposure = Exposure::StandIn(content.into());
        let entry = Entry { path: attempt.path.clone(), exposure, rule: secret.rule.clone() };
        self.control.expose(&[entry]).ok()?;
        mounted()
    }

    /// Records, once, a secret that the scan at the start did not find.
    pub fn report_masked(&mut self, path: &Path, secret: &Secret) {
        self.add_later(path, path, secret);
    }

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
