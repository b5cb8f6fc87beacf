//! Keeps denials from flooding the log: repeats are merged, and new ones have a budget.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use crate::event::meta::Denial;
use crate::event::{Body, Draft, Operational};
use crate::state::DenialKind;

/// Beyond this many the known denials are forgotten, and each is a first occurrence again.
const MAX_KNOWN: usize = 2048;
/// How many distinct denials of one type are recorded at once, and how many more each second.
/// Secrets have no budget: they are never dropped.
pub(super) const BURST: u32 = 100_000;
const PER_SECOND: f64 = 100.0;

pub(super) enum Admission {
    Record(Draft),
    Merged,
    OverBudget(Body),
}

#[derive(Default)]
pub(super) struct DenialLimiter {
    burst: u32,
    hasher: RandomState,
    /// The `corr` of each known denial, and its place in `pending` if it has one.
    known: HashMap<u64, (Operational, Option<usize>)>,
    pending: Vec<Draft>,
    issued: u64,
    /// For each kind of denial: how much of its budget is spent, and when that was computed.
    spent: [Option<(f64, Instant)>; 5],
}

fn denial_mut(body: &mut Body) -> Option<&mut Denial> {
    match body {
        Body::FsDenial(denial)
        | Body::SecretDenial(denial)
        | Body::SyscallDenial(denial)
        | Body::NetDenial(denial) => Some(denial),
        _ => None,
    }
}

impl DenialLimiter {
    pub fn new(burst: u32) -> Self {
        Self { burst, ..Self::default() }
    }

    pub fn admit(&mut self, mut draft: Draft) -> Admission {
        let Some(denial) = draft.body.denial() else { return Admission::Record(draft) };
        let Denial { path, access, syscall, host, port, rule, expected, covered, count, .. } =
            denial;
        let what = (draft.body.kind(), path, access, syscall, host, port, rule, expected, covered);
        let key = self.hasher.hash_one((what, &draft.proc, &draft.corr));
        let times = count.unwrap_or(1);
        if let Some((corr, place)) = self.known.get_mut(&key) {
            let place = *place.get_or_insert_with(|| {
                draft.corr = Some(corr.clone());
                denial_mut(&mut draft.body).into_iter().for_each(|denial| denial.count = None);
                self.pending.push(draft);
                self.pending.len() - 1
            });
            if let Some(merged) = denial_mut(&mut self.pending[place].body) {
                *merged.count.get_or_insert(0) += times;
            }
            return Admission::Merged;
        }
        if !self.take_budget(DenialKind::of(draft.body.kind())) {
            return Admission::OverBudget(draft.body);
        }
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        self.issued += 1;
        let corr = draft.corr.get_or_insert_with(|| format!("denial-{}", self.issued).into());
        self.known.insert(key, (corr.clone(), None));
        Admission::Record(draft)
    }

    fn take_budget(&mut self, kind: DenialKind) -> bool {
        let now = Instant::now();
        let (spent, since) = self.spent[kind as usize].get_or_insert((0.0, now));
        *spent = (*spent - (now - *since).as_secs_f64() * PER_SECOND).max(0.0);
        *since = now;
        let affordable = kind == DenialKind::Secret || *spent + 1.0 <= self.burst.into();
        *spent += f64::from(affordable);
        affordable
    }

    /// Whether so many merged repeats are pending that they should be written now.
    pub fn is_full(&self) -> bool {
        self.pending.len() >= MAX_KNOWN
    }

    /// One draft for each denial that was repeated since the last call, with its count.
    pub fn take(&mut self) -> Vec<Draft> {
        self.known.values_mut().for_each(|(_, place)| *place = None);
        std::mem::take(&mut self.pending)
    }
}
