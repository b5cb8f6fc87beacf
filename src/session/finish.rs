//! The end of a session: its parts stop in order, the record closes, and the exit code follows.

use std::path::Path;

use super::api::Ending;
use super::lifecycle::{Status, exceeded};
use super::live::Running;
use super::record::Summary;
use super::{Error, Session, SessionContext};
use crate::event::Body;
use crate::event::meta::{CleanupReport, SessionEnded};
use crate::observe::Observer;
use crate::policy::Access;
use crate::policy::view::Zone;
use crate::sandbox::{Cgroup, Quota};

const TIMED_OUT: u8 = 124;
const FAILED: u8 = 125;
const BLOCKED: u8 = 126;

impl Session {
    /// Ends what still runs and closes the record. A second call only renews the recap.
    pub fn finish(&mut self) -> Result<Ending, Error> {
        if let Some(running) = self.running.take() {
            self.finished = Some(self.close(running)?);
        }
        let unclosed = || std::io::Error::other("the record could not be closed");
        let mut ending = self.finished.clone().ok_or_else(unclosed)?;
        ending.recap.splice(..0, self.record.recap());
        Ok(ending)
    }

    fn close(&mut self, running: Running) -> Result<Ending, Error> {
        let Running { home, began, .. } = running;
        self.end();
        self.wait();
        self.sandbox.shut_down();
        self.observer.iter().for_each(Observer::finish);
        self.approvals.close();
        self.grants.network.get().iter().for_each(|network| network.finish());
        // The observer has already reported a refused fork, if it watched.
        let watched = self.context.policy.capabilities().intercepts_calls;
        let reached = self.cgroup.iter().flat_map(Cgroup::reached);
        for (quota, limit) in reached.filter(|(quota, _)| !watched || *quota == Quota::Memory) {
            self.context.bus.emit(exceeded(quota, limit, limit).into());
        }
        let mut notes = self.end_temporary_folders(home.temporary());
        let outcome = home.finish();
        notes.extend(outcome.notes);
        notes.iter().for_each(|note| self.context.bus.emit(Body::notice("home", note).into()));
        if let Some(guard) = self.guard.take() {
            notes.extend(guard.finish(outcome.held));
        }
        notes.extend(self.context.saver.iter().flat_map(|saver| saver.finish()));

        let status = *self.lifecycle.status();
        let cleanup = status.end.and_then(|end| end.cleanup).map(|cleanup| CleanupReport {
            killed: cleanup.killed,
            reaped: cleanup.reaped,
            survivors: cleanup.survivors,
            budget_ms: cleanup.budget_ms,
        });
        let (exit_code, signaled) = match (status.refused, status.end) {
            (None, Some(end)) => (end.exit_code, end.signaled),
            (refused, _) => (refused.unwrap_or(FAILED).into(), false),
        };
        let ended =
            SessionEnded { exit_code, signaled, duration_ms: began.elapsed().as_millis() as u64 };
        let summary =
            self.record.finish(cleanup.unwrap_or_default(), ended).map_err(Error::part)?;
        let code = self.exit_code(exit_code as u8, status, &summary);
        notes.extend(summary.failure.map(|failure| failure.to_string()));
        if self.options.worktree.is_some() {
            notes.extend(super::worktrees::recap(&self.context.places));
        }
        if self.options.fail_on_block && exit_code == 0 && code != 0 {
            let why = if summary.alarms > 0 {
                "there was an unexpected denial"
            } else {
                "denials could not all be observed"
            };
            notes.push(format!("--fail-on-block: exit {code}, since {why}"));
        }
        Ok(Ending { code, recap: notes, waits_as: None })
    }

    /// Keeps the worktrees in them, and removes the session's entries from the host's `/tmp`.
    fn end_temporary_folders(&mut self, tmpdir: Option<&Path>) -> Vec<String> {
        let SessionContext { view, places, host_tmp, .. } = &self.context;
        let view = view.load();
        let is_temporary = |path: &Path| match view.tree.zone(path) {
            Zone::Scratch if view.has_mounts() => true,
            Zone::Scratch => host_tmp.as_ref().is_some_and(|it| it.allows(path, Access::Read)),
            _ => tmpdir.is_some_and(|tmpdir| path.starts_with(tmpdir)),
        };
        let mut notes = std::mem::take(&mut self.temporary).keep_worktrees(places, is_temporary);
        if let Some(Err(error)) = host_tmp.as_ref().map(|host_tmp| host_tmp.clear()) {
            notes.push(format!("cannot remove the session's files from /tmp: {error}"));
        }
        notes
    }

    fn exit_code(&self, own: u8, status: Status, summary: &Summary) -> u8 {
        match own {
            _ if status.failed || summary.failure.is_some() => FAILED,
            _ if status.timed_out => TIMED_OUT,
            0 if self.options.fail_on_block && summary.alarms > 0 => BLOCKED,
            0 if self.options.fail_on_block && !summary.denials_observable => FAILED,
            own => own,
        }
    }
}
