//! Answers a read with a stand-in, and records it.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;

use memchr::memmem;
use rustix::fs::OFlags;

use super::{Guard, MAX_REMEMBERED};
use crate::fs::{open_beneath, relative};
use crate::observe::Guarded;
use crate::policy::{Entry, Exposure, Refusal, Rule, Verdict};
use crate::secrets::examine::Examined;
use crate::secrets::{Kind, MARK, readers};

impl Guard {
    /// Records the read of a held edit of a stand-in like that of the stand-in, and mounts nothing.
    pub fn record_read_of_draft(&mut self, attempt: &Guarded) {
        let name = attempt.link.as_deref().unwrap_or(&attempt.path);
        if let Verdict::Covered(refusal) = &attempt.verdict
            && !attempt.has(libc::O_PATH)
            && let Some(examined) = self.examine(&attempt.path, name)
        {
            let rule = examined.secret.rule.clone();
            self.record_read(attempt, &examined, Refusal { rule, secret: true, ..refusal.clone() });
        }
    }

    /// Records the read of a stand-in: as an alarm if the file is shown, and once if it is loaded.
    pub(super) fn record_read(
        &mut self,
        attempt: &Guarded,
        examined: &Examined,
        mut refusal: Refusal,
    ) {
        let name = attempt.link.as_ref().unwrap_or(&attempt.path).file_name().unwrap_or_default();
        let shows = || readers::shows(attempt, &name.to_string_lossy());
        let view = self.view.load();
        let is_agent =
            || view.policy.agent.as_ref().is_some_and(|it| readers::is_agent(attempt, it));
        refusal.expected |= match examined.kind {
            Some(_) if examined.hidden.is_empty() => true,
            // The user has chosen what the sandbox gets of this file.
            Some(_) if view.rules.uncovered_keys(&attempt.path).next().is_some() => true,
            Some(Kind::Values(_)) => !shows() && !is_agent(),
            Some(Kind::Mcp(_)) => !shows(),
            Some(Kind::GitConfig) => true,
            _ => examined.secret.tracked,
        };
        let has_mark = |content: &Vec<u8>| memmem::find(content, MARK.as_bytes()).is_some();
        self.gave_stand_in |= examined.secret.stand_in.as_ref().is_some_and(has_mark);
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

    /// Mounts `content` over the real file, or over an older stand-in.
    pub(super) fn mount(&self, attempt: &Guarded, rule: &Rule, content: &[u8]) -> Option<File> {
        if !self.control.has_mounts() {
            return None;
        }
        let exposure = Exposure::StandIn(content.into());
        let entry = Entry { path: attempt.path.clone(), exposure, rule: rule.clone() };
        self.control.expose(&[entry]).ok()?;
        mounted(attempt, content)
    }
}

/// The file as the process's own mounts show it.
fn open_inside(attempt: &Guarded, flags: OFlags) -> Option<File> {
    let root = File::open(format!("/proc/{}/root", attempt.host_pid)).ok()?;
    open_beneath(&root, relative(&attempt.path), flags).ok()
}

pub fn is_covered_inside(attempt: &Guarded) -> bool {
    let inside = open_inside(attempt, OFlags::PATH).and_then(|it| it.metadata().ok());
    let both = inside.zip(attempt.path.metadata().ok());
    both.is_some_and(|(inside, real)| (inside.dev(), inside.ino()) != (real.dev(), real.ino()))
}

/// The mounted stand-in, if it holds `content`. `cp` and `tar` need the file that they saw in `stat`.
pub fn mounted(attempt: &Guarded, content: &[u8]) -> Option<File> {
    if !is_covered_inside(attempt) {
        return None;
    }
    let (mut file, mut shown) = (open_inside(attempt, OFlags::RDONLY)?, Vec::new());
    (&file).take(content.len() as u64 + 1).read_to_end(&mut shown).ok()?;
    (shown == content && file.rewind().is_ok()).then_some(file)
}
