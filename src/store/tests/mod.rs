//! Sessions written by the real writer in a folder of their own, and read back.

mod reading;
mod steps;
mod writing;

use std::fs;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tempfile::TempDir;

use super::*;
use crate::event::meta::*;
use crate::event::{Body, Digest, Draft, Event, Proc};
use crate::policy::Access;
use crate::redact::Redactor;
use crate::state::{ChainStatus, SessionState};

fn writer() -> (TempDir, Writer, SessionFiles) {
    let home = TempDir::new().unwrap();
    let identity =
        SessionIdentity { policy_hash: Digest::of(b"policy"), backend: "linux/full".into() };
    let writer = Writer::create(home.path(), identity, Redactor::default(), Vec::new()).unwrap();
    let session = SessionFiles::in_folder(writer.folder(), None);
    (home, writer, session)
}

/// Writes `drafts` a millisecond apart.
fn write(writer: &mut Writer, drafts: impl IntoIterator<Item = Draft>) {
    for (n, draft) in (0..).zip(drafts) {
        writer.stage(Timestamp::from_millisecond(n).unwrap(), draft);
    }
    writer.commit();
}

fn read(path: impl Into<String>) -> Draft {
    Body::FileObserved(FileObserved {
        path: path.into().into(),
        access: Some(Access::Read),
        to: None,
    })
    .into()
}

fn denial(path: impl Into<String>) -> Denial {
    Denial { path: Some(path.into().into()), access: Some(Access::Read), ..Denial::default() }
}

fn ended() -> Body {
    Body::SessionEnded(SessionEnded::default())
}

fn events(session: &SessionFiles) -> Vec<Event> {
    fs::read_to_string(&session.log)
        .unwrap()
        .lines()
        .map(|line| Event::parse(line).unwrap())
        .collect()
}

/// The limit only ends a test that would hang.
#[track_caller]
fn wait_until(mut ready: impl FnMut() -> bool) {
    let start = Instant::now();
    while !ready() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting");
        std::thread::sleep(Duration::from_millis(2));
    }
}
