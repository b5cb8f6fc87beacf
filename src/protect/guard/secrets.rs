//! Calls on secret files. The host's get their stand-in, even if they came or changed after the
//! start. Those that the sandbox wrote itself are no secret to it, until the host writes them.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::closes::Watch;
use super::{Guard, State, failure, give};
use crate::event::Body;
use crate::event::meta::{SecretMasked, Standing};
use crate::fs::{changed_at, open_beneath, open_no_symlinks, relative};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::{Access, Entry, Exposure, Masked, Refusal, Secret};

/// Past this many, what is remembered of files is dropped and found out again.
const MAX_REMEMBERED: usize = 10_000;

type Identity = (u64, u64);

fn identity(found: &Metadata) -> Identity {
    (found.dev(), found.ino())
}

#[derive(Default)]
pub struct Secrets {
    /// What each file was, by its inode and time of change.
    examined: HashMap<PathBuf, ((u64, SystemTime), Option<Secret>)>,
    /// The sandbox's own files by folder and name, each with the number of its saves that have
    /// not been seen to end. A save beyond those is the host's.
    own: HashMap<(Identity, OsString), u32>,
    folders: HashMap<Watch, Identity>,
    /// What git wrote. Its index may not list them yet.
    checked_out: HashSet<PathBuf>,
    /// The secrets that came after the start.
    pub later: Vec<Masked>,
}

impl Secrets {
    /// Someone has finished writing `name` in a watched folder.
    pub fn saved(&mut self, folder: Watch, name: &OsStr) {
        let Some(key) = self.folders.get(&folder).map(|&folder| (folder, name.to_owned())) else {
            return;
        };
        match self.own.get_mut(&key) {
            Some(0) => drop(self.own.remove(&key)),
            Some(unfinished) => *unfinished -= 1,
            None => {}
        }
    }

    pub fn disown_all(&mut self) {
        self.own.clear();
    }

    fn is_own(&self, path: &Path) -> bool {
        let key =
            || Some((identity(&path.parent()?.metadata().ok()?), path.file_name()?.to_owned()));
        !self.own.is_empty() && key().is_some_and(|key| self.own.contains_key(&key))
    }
}

impl Guard {
    /// The host's secret at `path`, if that is what the file is now.
    pub(super) fn secret_at(&self, secrets: &mut Secrets, path: &Path) -> Option<Secret> {
        let found = path.symlink_metadata().ok().filter(|_| !secrets.is_own(path))?;
        let stamp = (found.ino(), changed_at(&found));
        if let Some((_, secret)) = secrets.examined.get(path).filter(|(known, _)| *known == stamp) {
            return secret.clone();
        }
        if secrets.examined.len() >= MAX_REMEMBERED {
            secrets.examined.clear();
        }
        let secret = self.0.parts.view.load().secret(path);
        secrets.examined.insert(path.to_owned(), (stamp, secret.clone()));
        secret
    }

    pub(super) fn on_secret(
        &self,
        state: &mut State,
        attempt: &Guarded,
        refusal: &Refusal,
    ) -> Ruling {
        let path = &attempt.path;
        if let Some(real) = self.0.parts.view.load().store_behind(path) {
            if real.exists() && !path.exists() {
                self.report_denial(&Guarded { path: real, ..attempt.clone() }, refusal, false);
            }
            return Ruling::Proceed;
        }
        if attempt.has(libc::O_PATH)
            || (attempt.is_git() && state.secrets.checked_out.contains(path))
        {
            return Ruling::Proceed;
        }
        let Some(secret) = self.secret_at(&mut state.secrets, path) else {
            return self.on_no_secret(state, attempt);
        };
        let refusal = &Refusal { rule: secret.rule.clone(), ..refusal.clone() };
        self.report_masked(&mut state.secrets, path, &secret);
        match (&secret.stand_in, attempt.access()) {
            _ if secret.tracked && attempt.is_git() => Ruling::Proceed,
            _ if attempt.call == Call::MakeDir || attempt.has(libc::O_CREAT | libc::O_EXCL) => {
                Ruling::Fail(Errno::EXIST)
            }
            // Git would commit the stand-in, and a later checkout would put it in the real file's place.
            (Some(content), Access::Read) if !attempt.is_git() || refusal.expected => {
                self.report_denial(attempt, refusal, true);
                self.mounted_stand_in(attempt, &secret, content)
                    .map_or_else(|| give(content), |file| Ruling::Give(file.into()))
            }
            _ => self.refuse(attempt, refusal),
        }
    }

    fn on_no_secret(&self, state: &mut State, attempt: &Guarded) -> Ruling {
        if attempt.access() == Access::Read
            && let Some(checkout) = self.read_checkout(&mut state.changes.checkouts, attempt)
        {
            return checkout;
        }
        let found = attempt.path.symlink_metadata();
        match (&attempt.call, attempt.access(), &found) {
            // The kernel would look again, and the host may have saved the file by then.
            (_, Access::Read, Err(error)) => return failure(error),
            (_, _, Ok(found)) if found.is_dir() || attempt.has(libc::O_EXCL) => {}
            (Call::Open { .. }, Access::Write, _)
                if attempt.is_git() && state.secrets.checked_out.len() < MAX_REMEMBERED =>
            {
                state.secrets.checked_out.insert(attempt.path.clone());
            }
            (Call::Open { .. }, Access::Write, Err(_)) if !attempt.has(libc::O_CREAT) => {}
            (Call::Open { .. }, Access::Write, _) | (Call::RenameOnto { .. }, ..) => {
                // A file that cannot be followed counts as the host's, which is the safe side.
                let _ = self.own(state, &attempt.path);
            }
            _ => {}
        }
        Ruling::Proceed
    }

    fn own(&self, state: &mut State, path: &Path) -> io::Result<()> {
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        if state.secrets.own.len() >= MAX_REMEMBERED {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let folder = open_no_symlinks(folder, OFlags::PATH | OFlags::DIRECTORY)?;
        let id = identity(&folder.metadata()?);
        state.secrets.folders.insert(self.watch(&mut state.closes, &folder)?, id);
        *state.secrets.own.entry((id, name.to_owned())).or_default() += 1;
        Ok(())
    }

    /// The stand-in as the process's own mounts show it, so that `cp` and `tar` get the file that
    /// they saw in `stat`. Mounts it first if the real file shows.
    fn mounted_stand_in(&self, attempt: &Guarded, secret: &Secret, content: &[u8]) -> Option<File> {
        let (path, control) = (&attempt.path, &self.0.parts.control);
        if secret.tracked || !control.has_mounts() {
            return None;
        }
        let root = File::open(format!("/proc/{}/root", attempt.host_pid)).ok()?;
        let open = || open_beneath(&root, relative(path), OFlags::RDONLY).ok();
        let mut file = open()?;
        if identity(&file.metadata().ok()?) == identity(&path.metadata().ok()?) {
            let exposure = Exposure::StandIn(content.into());
            control
                .expose(&[Entry { path: path.clone(), exposure, rule: secret.rule.clone() }])
                .ok()?;
            file = open()?;
        }
        let mut shown = Vec::new();
        (&file).take(content.len() as u64 + 1).read_to_end(&mut shown).ok()?;
        (shown == content && file.rewind().is_ok()).then_some(file)
    }

    pub(super) fn report_masked(&self, secrets: &mut Secrets, path: &Path, secret: &Secret) {
        let (view, bus) = (self.0.parts.view.load(), &self.0.parts.bus);
        if secrets.later.len() >= MAX_REMEMBERED
            || view.masked().iter().chain(&secrets.later).any(|it| it.path == path)
        {
            return;
        }
        let (rule, tracked) = (secret.rule.clone(), secret.tracked);
        let masked = SecretMasked {
            path: path.into(),
            rule: rule.value.as_str().into(),
            source: rule.source,
            standing: Standing::Observed,
        };
        bus.emit(Body::SecretMasked(masked).into());
        let masked = Masked { path: path.to_owned(), rule, enforced: false, tracked };
        if let Err(error) = view.remember(std::slice::from_ref(&masked)) {
            bus.emit(Body::error("remember a secret", error).into());
        }
        secrets.later.push(masked);
    }
}
