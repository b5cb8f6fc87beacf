//! Works out which grant a denial, a server or a pasted path calls for.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Handle, Request};
use crate::approval::{Grantor, Pending};
use crate::event::{Body, Event};
use crate::policy::hosts::Target;
use crate::policy::{Access, Grant, Refusal, Scan, Scope, Verdict, View};
use crate::{agent, secrets};

/// Dragging files onto a terminal pastes all their paths. At most this many get an offer.
const MAX_PATHS: usize = 8;

/// How many of a secret file's keys are offered for one denial.
const MAX_KEYS: usize = 8;

/// A grant that no call waits for, with the words in which to ask the user about it.
pub struct Offer {
    pub grant: Grant,
    pub request: Request,
}

/// Each of these may walk folders, and gives only what this session can grant.
impl Handle {
    fn offers(&self, grants: impl IntoIterator<Item = Grant>) -> Vec<Offer> {
        let offer = |grant: Grant| {
            let mut scopes = self.grants.scopes(&grant);
            scopes.retain(|&scope| scope > Scope::Once);
            let (now, wider) = (Timestamp::now(), Vec::new());
            let pending = Pending {
                id: 0,
                grant,
                proc: None,
                waiting: 0,
                asked_at: now,
                expires: now,
                scopes,
                wider,
            };
            let request = Request::of(&pending, self.redactor());
            (!request.scopes.is_empty()).then_some(Offer { grant: pending.grant, request })
        };
        grants.into_iter().filter(|_| self.exited().is_none()).filter_map(offer).collect()
    }

    /// What would allow the denial `event`, or publish the server that it tells of.
    pub fn offers_for_event(&self, event: &Event) -> Result<Vec<Offer>, String> {
        if let Body::Notice(notice) = &event.body
            && let Some(port) = notice.port
        {
            return Ok(self.offers_for_port(port));
        }
        let view = self.context.view.load();
        let grant = for_denial(event, &view)?;
        let keys = match &grant {
            Grant::Uncover(path) => secrets::keys_to_uncover(&view, path),
            _ => Vec::new(),
        };
        Ok(self.offers(keys.into_iter().take(MAX_KEYS).chain([grant])))
    }

    pub fn offers_for_port(&self, port: u16) -> Vec<Offer> {
        self.offers([Grant::Publish(port)])
    }

    /// Whether a new server on `port` is worth an offer that the user has not asked for.
    pub fn is_worth_publishing(&self, port: u16) -> bool {
        // Without its own network namespace, the server already listens on the host.
        let policy = &self.context.policy;
        policy.capabilities().own_network && !agent::may_be_own_port(policy, port)
    }

    /// Read grants for the files in `pasted` that the agent cannot see. Secrets get no offer.
    pub fn offers_for_paste(&self, pasted: &str) -> Vec<Offer> {
        let (view, paths) = (self.context.view.load(), paths(pasted, &self.context.places.home));
        let files = paths.into_iter().filter_map(|path| path.canonicalize().ok());
        let refusals = files.filter_map(|path| refusal(&view, &path, Access::Read, ""));
        let grants = refusals.filter(|refusal| !refusal.secret).filter_map(|refusal| refusal.grant);
        self.offers(grants.filter(|grant| Scan::widen(&view, grant).is_ok()))
    }

    /// What goes with `granted`, which the user has just given.
    pub fn offers_after(&self, granted: &Grant) -> Vec<Offer> {
        let Grant::HostPort(port) = granted else { return Vec::new() };
        self.offers(secrets::keys_for_port(&self.context.view.load(), *port))
    }
}

fn refusal(view: &View, path: &Path, access: Access, program: &str) -> Option<Refusal> {
    match view.check(path, access, program) {
        Verdict::Allow { .. } => None,
        Verdict::Refuse(refusal)
        | Verdict::Unseen(refusal)
        | Verdict::Covered(refusal)
        | Verdict::Protected(refusal) => Some(refusal),
    }
}

/// What would allow the denial `event`, or why nothing would.
fn for_denial(event: &Event, view: &View) -> Result<Grant, String> {
    let denial = event.body.denial().ok_or("select a denial or a server first")?;
    let option = denial.fix.as_ref().and_then(|fix| fix.as_str().split_once(' '));
    let grant = match (&denial.path, option) {
        (Some(path), ..) => {
            let program = event.proc.as_ref().map_or("", |proc| proc.comm.as_str());
            let access = denial.access.unwrap_or(Access::Read);
            let refusal = refusal(view, Path::new(path.as_str()), access, program);
            refusal.ok_or("that is allowed by now")?.grant
        }
        (_, Some(("--host-port", port))) => port.parse().ok().map(Grant::HostPort),
        // Where a name leads to a private address, it is the address that needs allowing.
        (_, Some(("--allow-host", host))) => Target::parse(host, denial.port.or(Some(443)))
            .ok()
            .map(|target| Grant::Host { name: target.host.to_string(), port: target.port }),
        _ => None,
    };
    grant.ok_or_else(|| format!("no key allows this: {}", crate::state::how_to_allow(denial)))
}

/// The paths in `pasted`, if it holds only paths, quoted as terminals quote a dragged file.
fn paths(pasted: &str, home: &Path) -> Vec<PathBuf> {
    let path = |word: &str| match (word.strip_prefix("file://"), word.strip_prefix("~/")) {
        (Some(url), _) => {
            let path = percent_encoding::percent_decode_str(&url[url.find('/')?..]);
            Some(PathBuf::from(OsString::from_vec(path.collect())))
        }
        (_, Some(rest)) => Some(home.join(rest)),
        _ => (word.len() > 1 && word.starts_with('/')).then(|| word.into()),
    };
    let pasted = pasted.replace('\r', "\n");
    let words =
        shlex::split(&pasted).and_then(|words| words.iter().map(|word| path(word)).collect());
    let mut paths: Vec<_> =
        words.or_else(|| pasted.trim().lines().map(path).collect()).unwrap_or_default();
    paths.truncate(MAX_PATHS);
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_file_is_known_in_each_spelling() {
        let found = |text| paths(text, Path::new("/h"));
        for text in [
            "/h/a b.png",
            "'/h/a b.png' ",
            r"/h/a\ b.png",
            "file:///h/a%20b.png\r\n",
            "\"~/a b.png\"",
        ] {
            assert_eq!(found(text), [Path::new("/h/a b.png")], "{text}");
        }
        assert_eq!(found("/a /b"), [Path::new("/a"), Path::new("/b")]);
        assert_eq!(found("look at /etc/hosts"), [] as [PathBuf; 0]);
    }
}
