//! Decides watched calls on secret files. The host's secrets get their stand-in, even if they came
//! or changed after the start.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::ArcSwap;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::examine::{Examiner, Secret};
use super::ownership::Ownership;
use super::remembered::Remembered;
use crate::event::meta::{SecretMasked, Standing};
use crate::event::{Body, Bus};
use crate::fs::{changed_at, open_beneath, relative};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::{Access, Entry, Error, Exposure, Masked, Refusal, Verdict, View};
use crate::redact::Redactor;
use crate::sandbox::Control;

/// Past this many, what is remembered of files is dropped and found out again.
const MAX_REMEMBERED: usize = 10_000;

pub struct Guard {
    view: Arc<ArcSwap<View>>,
    bus: Bus,
    redactor: Redactor,
    control: Control,
    /// What each file was, by its inode and ctime.
    examined: HashMap<PathBuf, ((u64, SystemTime), Option<Secret>)>,
    ownership: Ownership,
    /// What git wrote. Its index may not list them yet.
    checked_out: HashSet<PathBuf>,
    /// The secrets that came after the start.
    later: Vec<Masked>,
}

impl Guard {
    pub fn start(
        view: Arc<ArcSwap<View>>,
        bus: Bus,
        redactor: Redactor,
        control: Control,
    ) -> Result<Self, Error> {
        let first = view.load();
        Remembered::update(&first.places, &first.findings.masked)?;
        Ok(Self {
            view,
            bus,
            redactor,
            control,
            examined: HashMap::new(),
            ownership: Ownership::default(),
            checked_out: HashSet::new(),
            later: Vec::new(),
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
            Verdict::Protected(refusal) if attempt.access() != Access::Read => refusal,
            _ => return None,
        };
        if let Some(real) = self.view.load().hidden_behind(path) {
            if real.exists() && !path.exists() {
                self.bus.emit(Guarded { path: real, ..attempt.clone() }.denial(refusal, false));
            }
            return Some(Ruling::Proceed);
        }
        if attempt.has(libc::O_PATH) || (attempt.is_git() && self.checked_out.contains(path)) {
            return None;
        }
        let Some(secret) = self.secret_at(path) else {
            return self.on_plain_file(attempt);
        };
        let refusal = &Refusal { rule: secret.rule.clone(), secret: true, ..refusal.clone() };
        self.report_masked(path, &secret);
        let saves = matches!(attempt.call, Call::Open { .. } | Call::RenameOnto { .. });
        Some(match (&secret.stand_in, attempt.access()) {
            _ if secret.tracked && attempt.is_git() => return None,
            _ if attempt.call == Call::MakeDir || attempt.has(libc::O_CREAT | libc::O_EXCL) => {
                Ruling::Fail(Errno::EXIST)
            }
            // Git would commit the stand-in, and a later checkout would put it in the real file's place.
            (Some(content), Access::Read) if !attempt.is_git() || refusal.expected => {
                self.bus.emit(attempt.denial(refusal, true));
                match self.mounted_stand_in(attempt, &secret, content) {
                    Some(file) => Ruling::Give(file.into()),
                    None => Ruling::give_content(content),
                }
            }
            (Some(_), Access::Write | Access::Rename) if saves && !attempt.is_git() => return None,
            _ => {
                self.bus.emit(attempt.denial(refusal, false));
                Ruling::Fail(Errno::ACCESS)
            }
        })
    }

    /// What the sandbox reads at `path`, if the host has a secret there that has a stand-in.
    pub fn stand_in_of(&mut self, path: &Path) -> Option<Vec<u8>> {
        self.secret_at(path)?.stand_in
    }

    /// The covered files that git does not track.
    pub fn untracked(&self) -> Vec<PathBuf> {
        let view = self.view.load();
        let all = view.findings.masked.iter().chain(&self.later);
        all.filter(|it| !it.tracked).map(|it| it.path.clone()).collect()
    }

    fn secret_at(&mut self, path: &Path) -> Option<Secret> {
        let found = path.symlink_metadata().ok()?;
        if self.ownership.is_own(path) {
            return None;
        }
        let stamp = (found.ino(), changed_at(&found));
        if let Some((_, secret)) = self.examined.get(path).filter(|(known, _)| *known == stamp) {
            return secret.clone();
        }
        if self.examined.len() >= MAX_REMEMBERED {
            self.examined.clear();
        }
        let secret = Examiner::new(&self.redactor).secret_at(&self.view.load(), path);
        self.examined.insert(path.to_owned(), (stamp, secret.clone()));
        secret
    }

    /// Notes who writes a file that has a secret's name but is none of the host's secrets.
    fn on_plain_file(&mut self, attempt: &Guarded) -> Option<Ruling> {
        if !matches!(attempt.verdict, Verdict::Covered(_)) {
            return None;
        }
        let found = attempt.path.symlink_metadata();
        match (&attempt.call, attempt.access(), &found) {
            // The kernel would look again, and the host may have saved the file by then.
            (_, Access::Read, Err(error)) => return Some(Ruling::failure(error)),
            (_, _, Ok(found)) if found.is_dir() || attempt.has(libc::O_EXCL) => {}
            (Call::Open { .. }, Access::Write, _)
                if attempt.is_git() && self.checked_out.len() < MAX_REMEMBERED =>
            {
                self.checked_out.insert(attempt.path.clone());
            }
            (Call::Open { .. }, Access::Write, Err(_)) if !attempt.has(libc::O_CREAT) => {}
            (Call::Open { .. }, Access::Write, _) | (Call::RenameOnto { .. }, ..) => {
                // A file that cannot be followed counts as the host's, which is the safe side.
                let _ = self.ownership.claim(&attempt.path);
            }
            _ => {}
        }
        None
    }

    /// The stand-in as the process's own mounts show it, so that `cp` and `tar` get the file that
    /// they saw in `stat`. Mounts it first if the real file shows.
    fn mounted_stand_in(&self, attempt: &Guarded, secret: &Secret, content: &[u8]) -> Option<File> {
        let path = &attempt.path;
        if secret.tracked || !self.control.has_mounts() {
            return None;
        }
        let root = File::open(format!("/proc/{}/root", attempt.host_pid)).ok()?;
        let open = || open_beneath(&root, relative(path), OFlags::RDONLY).ok();
        let mut file = open()?;
        let (inside, real) = (file.metadata().ok()?, path.metadata().ok()?);
        if (inside.dev(), inside.ino()) == (real.dev(), real.ino()) {
            let exposure = Exposure::StandIn(content.into());
            let entry = Entry { path: path.clone(), exposure, rule: secret.rule.clone() };
            self.control.expose(&[entry]).ok()?;
            file = open()?;
        }
        let mut shown = Vec::new();
        (&file).take(content.len() as u64 + 1).read_to_end(&mut shown).ok()?;
        (shown == content && file.rewind().is_ok()).then_some(file)
    }

    /// Records, once, a secret that the scan at the start did not find.
    pub fn report_masked(&mut self, path: &Path, secret: &Secret) {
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
        let masked = secret.masked_at(path, false);
        if let Err(error) = Remembered::update(&view.places, std::slice::from_ref(&masked)) {
            self.bus.emit(Body::error("remember a secret", error).into());
        }
        self.later.push(masked);
    }
}
