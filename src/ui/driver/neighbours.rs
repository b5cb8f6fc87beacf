//! Tells the user of one session when another asks or waits.

use std::collections::HashSet;
use std::io;

use jiff::Timestamp;

use crate::session::api::{Handle, Roster, State, Status};
use crate::state::Tone;

/// More sessions than this in one state are counted, not named.
const MAX_NAMED: usize = 2;

pub struct Neighbours {
    roster: Roster,
    /// A session that was already waiting then is no news.
    since: Timestamp,
    /// The notices that stand, each with the id of its request if it has one.
    announced: HashSet<(String, u64)>,
}

impl Neighbours {
    pub fn follow(handle: &Handle) -> io::Result<Self> {
        let roster = Roster::beside(handle.registry(), &handle.name).follow(handle.waker())?;
        Ok(Self { roster, since: Timestamp::now(), announced: HashSet::new() })
    }

    /// The words for the status line, and those of them that are new.
    pub fn poll(&mut self) -> (Vec<(String, Tone)>, Vec<String>) {
        let (running, ended) = self.roster.sessions();
        let running = Vec::from_iter(running.into_iter().filter_map(|(_, watched)| watched.status));
        let all = || running.iter().map(|status| &**status).chain(&ended);
        let is_news = |status: &Status| !status.attached && status.since > self.since;
        let (mut chips, mut news, mut announced) = (Vec::new(), Vec::new(), HashSet::new());
        for (state, one, many, tone) in [
            (State::Asks, "asks", "ask", Tone::Bad),
            (State::Waiting, "waits", "wait", Tone::Warn),
            (State::Ended, "has ended", "have ended", Tone::Warn),
        ] {
            let found =
                all().filter(|it| it.state == state && (state == State::Asks || is_news(it)));
            let mut notices = Vec::new();
            for status in found {
                let notice = format!("{} {one}", status.name);
                let ids = status.requests.iter().map(|request| request.id);
                let about = Vec::from_iter(ids.chain([0]).map(|id| (notice.clone(), id)));
                let is_new = about.iter().any(|about| !self.announced.contains(about));
                news.extend(is_new.then(|| notice.clone()));
                announced.extend(about);
                notices.push((notice, tone));
            }
            if notices.len() > MAX_NAMED {
                notices = vec![(format!("{} sessions {many}", notices.len()), tone)];
            }
            chips.extend(notices);
        }
        self.announced = announced;
        (chips, news)
    }
}
