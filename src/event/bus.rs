//! The interface through which any part of a session sends events to the log's writer.

use std::sync::Arc;

use super::{Body, Operational, Proc};

/// An event before the writer has redacted, numbered and chained it.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub body: Body,
    pub proc: Option<Proc>,
    pub corr: Option<Operational>,
}

impl From<Body> for Draft {
    fn from(body: Body) -> Self {
        Self { body, proc: None, corr: None }
    }
}

/// Takes events from any thread.
pub trait Sink: Send + Sync {
    /// Records `draft`, in the order of the calls. A denial's first occurrence is in the log when
    /// this returns; the sink merges repeats, so callers report every one.
    fn emit(&self, draft: Draft);
}

pub type Bus = Arc<dyn Sink>;

/// A sink that keeps its drafts in memory.
#[cfg(test)]
#[derive(Default)]
pub struct Collector(std::sync::Mutex<Vec<Draft>>);

#[cfg(test)]
impl Collector {
    /// The drafts since the last call.
    pub fn take(&self) -> Vec<Draft> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[cfg(test)]
impl Sink for Collector {
    fn emit(&self, draft: Draft) {
        self.0.lock().unwrap().push(draft);
    }
}
