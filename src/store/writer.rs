//! The one writer of a log: it redacts, numbers, chains and writes, and folds what it wrote.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use uuid::Uuid;

use super::head::HeadFile;
use super::{EVENTS, Error, HEAD, LogCopy, cannot, sessions_folder};
use crate::event::meta::{EventsLost, PolicySnapshot};
use crate::event::{Body, Decision, Digest, Draft, Event, Operational};
use crate::fs::{create_private_dir, open_private};
use crate::redact::Redactor;
use crate::state::SessionState;
use crate::sys::lock;

/// What every event of a session carries.
pub struct SessionIdentity {
    pub policy_hash: Digest,
    pub backend: Operational,
}

/// The next `seq`, and the hash of the line before it.
#[derive(Clone, Copy, Default)]
struct ChainTip {
    seq: u64,
    hash: Digest,
}

pub struct Writer {
    id: String,
    folder: PathBuf,
    path: PathBuf,
    log: File,
    inode: u64,
    /// The bytes written so far.
    pub(super) size: u64,
    head: File,
    identity: SessionIdentity,
    redactor: Redactor,
    copies: Vec<Box<dyn LogCopy>>,
    state: Arc<Mutex<SessionState>>,
    written: ChainTip,
    staged: ChainTip,
    events: Vec<Event>,
    lines: Vec<u8>,
    clock: Timestamp,
    lost: EventsLost,
    /// Failures of the record itself that are not yet written to it.
    unreported_errors: Vec<Body>,
    /// Why the session must not go on.
    pub(super) failure: Option<String>,
}

/// Ids sort by time, down to a quarter of a millisecond.
fn new_id() -> String {
    let now = Timestamp::now();
    let fraction = i64::from(now.subsec_nanosecond()) * 0x1000 / 1_000_000_000;
    let random = Uuid::now_v7().as_u128() & 0xf_ffff;
    format!("{}-{fraction:03x}{random:05x}", now.strftime("%Y%m%dT%H%M%S"))
}

/// Opens the log and takes the lock by which readers know that the session is running.
fn open_log(path: &Path) -> io::Result<(File, u64)> {
    let log = open_private(path, OpenOptions::new().read(true).append(true).create(true))?;
    log.lock()?;
    let inode = log.metadata()?.ino();
    Ok((log, inode))
}

fn open_head(path: &Path) -> io::Result<File> {
    open_private(path, OpenOptions::new().write(true).create(true))
}

impl Writer {
    /// Makes the folder and the empty log of a new session.
    pub fn create(
        vetto_home: &Path,
        identity: SessionIdentity,
        redactor: Redactor,
        copies: Vec<Box<dyn LogCopy>>,
    ) -> Result<Self, Error> {
        let (id, sessions) = (new_id(), sessions_folder(vetto_home));
        let folder = sessions.join(&id);
        create_private_dir(&sessions).map_err(cannot("create", &sessions))?;
        // The folder is renamed into place last, so that a kill cannot leave a session whose log
        // seems deleted.
        let make = || {
            let unnamed = sessions.join(format!(".{id}"));
            DirBuilder::new().mode(0o700).create(&unnamed)?;
            let files = (open_log(&unnamed.join(EVENTS))?, open_head(&unnamed.join(HEAD))?);
            std::fs::rename(unnamed, &folder).map(|()| files)
        };
        let ((log, inode), head) = make().map_err(cannot("create", &folder))?;
        let path = folder.join(EVENTS);
        Ok(Self {
            head,
            id,
            folder,
            path,
            log,
            inode,
            size: 0,
            identity,
            redactor,
            copies,
            state: Arc::default(),
            written: ChainTip::default(),
            staged: ChainTip::default(),
            events: Vec::new(),
            lines: Vec::new(),
            clock: Timestamp::MIN,
            lost: EventsLost::default(),
            unreported_errors: Vec::new(),
            failure: None,
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The fold of all that was written.
    pub fn state(&self) -> Arc<Mutex<SessionState>> {
        Arc::clone(&self.state)
    }

    /// Redacts an event and adds it to the next write.
    pub fn stage(&mut self, ts: Timestamp, draft: Draft) {
        let mut event = self.next_event(ts, draft);
        event.scrub(&self.redactor);
        self.chain(event);
    }

    /// Adds the policy snapshot to the next write. The caller has redacted it already, since it
    /// contains its own hashes.
    pub fn stage_snapshot(&mut self, snapshot: PolicySnapshot) {
        let event = self.next_event(Timestamp::now(), Body::PolicySnapshot(snapshot.into()).into());
        self.chain(event);
    }

    fn next_event(&mut self, ts: Timestamp, Draft { body, proc, corr }: Draft) -> Event {
        // Replay needs times that never go back, whatever the clock does.
        self.clock = self.clock.max(Timestamp::from_microsecond(ts.as_microsecond()).unwrap_or(ts));
        let seconds = self.clock.as_second().unsigned_abs();
        let time = uuid::Timestamp::from_unix(
            uuid::NoContext,
            seconds,
            self.clock.subsec_nanosecond().unsigned_abs(),
        );
        Event {
            event_id: Uuid::new_v7(time),
            seq: self.staged.seq,
            ts: self.clock,
            session_id: self.id.as_str().into(),
            policy_hash: Some(self.identity.policy_hash),
            backend: Some(self.identity.backend.clone()),
            severity: body.severity(),
            decision: body.decision(),
            evidence_tier: body.evidence(),
            body,
            proc,
            corr,
            prev_hash: Some(self.staged.hash),
        }
    }

    fn chain(&mut self, event: Event) {
        let start = self.lines.len();
        if let Err(error) = event.write(&mut self.lines) {
            self.lines.truncate(start);
            return self.lose(&event.body, &error.to_string());
        }
        self.staged = ChainTip { seq: event.seq + 1, hash: Digest::of(&self.lines[start..]) };
        self.lines.push(b'\n');
        self.events.push(event);
    }

    /// Counts an event that will not be written.
    pub(super) fn lose(&mut self, body: &Body, reason: &str) {
        let (missed, denials) = match body {
            Body::EventsLost(lost) => (lost.missed, lost.denials),
            _ => (1, u64::from(body.decision() == Some(Decision::Deny))),
        };
        self.lost.missed += missed;
        self.lost.denials += denials;
        if self.lost.reason.as_str() != reason {
            self.lost.reason = reason.into();
        }
    }

    /// Whether [`Self::stage_unreported`] has anything to add.
    pub(super) fn has_unreported(&self) -> bool {
        self.lost.missed > 0 || !self.unreported_errors.is_empty()
    }

    /// Stages the record's own failures and losses.
    pub(super) fn stage_unreported(&mut self) {
        for error in std::mem::take(&mut self.unreported_errors) {
            self.stage(Timestamp::now(), error.into());
        }
        if self.lost.missed > 0 {
            let lost = std::mem::take(&mut self.lost);
            self.staged.seq += lost.missed;
            self.stage(Timestamp::now(), Body::EventsLost(lost).into());
        }
    }

    /// Writes what is staged, whole or not at all. Says whether there was anything.
    pub fn commit(&mut self) -> bool {
        if self.events.is_empty() {
            return false;
        }
        let written = self.append();
        let mut events = std::mem::take(&mut self.events);
        match written {
            Ok(()) => self.publish(&events),
            Err(error) => {
                self.staged = self.written;
                self.fail(format!("cannot write {}: {error}", self.path.display()));
                for event in events.drain(..) {
                    match event.body {
                        Body::BackendError(_) if self.unreported_errors.len() < 8 => {
                            self.unreported_errors.push(event.body)
                        }
                        _ => self.lose(&event.body, "the log could not be written"),
                    }
                }
            }
        }
        events.clear();
        self.events = events;
        self.lines.clear();
        true
    }

    fn append(&mut self) -> io::Result<()> {
        let len = match fs::symlink_metadata(&self.path) {
            Ok(found) if found.ino() == self.inode => found.len(),
            found => self.reattach(found.is_ok())?,
        };
        self.log.write_all(&self.lines).inspect_err(|_| {
            // If truncating fails too, readers report the partial line as cut off.
            let _ = self.log.set_len(len);
        })
    }

    /// Reopens the log after it was replaced or deleted, and returns its new length. A replacement,
    /// such as an editor's save, is appended to, so that the chain shows what changed. A deleted
    /// log is restored from the open descriptor.
    fn reattach(&mut self, replaced: bool) -> io::Result<u64> {
        if replaced {
            self.unreported_errors.push(Body::error("record", "another program replaced the log"));
        } else {
            self.fail(format!("{} was deleted", self.path.display()));
            create_private_dir(&self.folder)?;
            self.head = open_head(&self.folder.join(HEAD))?;
        }
        let (mut log, inode) = open_log(&self.path)?;
        if !replaced {
            self.log.rewind()?;
            io::copy(&mut self.log, &mut log)?;
        }
        (self.log, self.inode) = (log, inode);
        Ok(self.log.metadata()?.len())
    }

    fn publish(&mut self, events: &[Event]) {
        self.written = self.staged;
        self.size += self.lines.len() as u64;
        let denials = {
            let mut state = lock(&self.state);
            events.iter().for_each(|event| state.apply(event));
            state.denial_counts()
        };
        if let Err(error) =
            HeadFile::new(self.written.seq - 1, self.written.hash, denials).write(&self.head)
        {
            self.fail(format!("cannot write {}: {error}", self.folder.join(HEAD).display()));
        }
        self.copies.retain_mut(|copy| {
            let copied = copy.copy(&self.lines, events);
            copied
                .map_err(|error| self.unreported_errors.push(Body::error(copy.name(), error)))
                .is_ok()
        });
    }

    fn fail(&mut self, cause: String) {
        if self.failure.is_none() {
            let cause = self.redactor.redact(&cause).into_owned();
            self.unreported_errors.push(Body::error("record", &cause));
            lock(&self.state).unrecorded = Some(cause.as_str().into());
            self.failure = Some(cause);
        }
    }

    /// The `seq` and the hash of the last line that was written.
    pub fn head(&self) -> Option<(u64, Digest)> {
        Some((self.written.seq.checked_sub(1)?, self.written.hash))
    }
}

/// A forked child shares the lock, so closing the file might not release it.
impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.log.unlock();
    }
}
