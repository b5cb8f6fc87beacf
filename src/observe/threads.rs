//! Starts the observer's threads, and ends the session if one fails: it must not go on unwatched.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::event::{Body, Bus};
use crate::store::Waker;

#[derive(Clone)]
pub struct ThreadSpawner {
    pub bus: Bus,
    /// Ends the session.
    pub fail: Waker,
}

impl ThreadSpawner {
    pub fn spawn(
        &self,
        name: &'static str,
        work: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let spawner = self.clone();
        let run = move || {
            let panicked = |_| Err(io::Error::other("it panicked"));
            if let Err(cause) = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked) {
                spawner.fail(name, cause);
            }
        };
        std::thread::Builder::new().name(name.into()).spawn(run).map(drop)
    }

    pub fn fail(&self, name: &str, cause: io::Error) {
        self.bus.emit(Body::error("observe", format!("the {name} stopped: {cause}")).into());
        (self.fail)();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};

    use super::*;
    use crate::event::Collector;

    #[test]
    fn a_thread_that_fails_or_panics_is_recorded_and_ends_the_session() {
        let (events, (failed, failures)) = (Arc::new(Collector::default()), mpsc::channel());
        let spawner =
            ThreadSpawner { bus: events.clone(), fail: Arc::new(move || failed.send(()).unwrap()) };
        spawner.spawn("tracer", || Err(io::Error::other("lost"))).unwrap();
        failures.recv().unwrap();
        spawner.spawn("waiter", || panic!("on purpose")).unwrap();
        failures.recv().unwrap();
        spawner.spawn("poller", || Ok(())).unwrap();
        drop(spawner);
        assert!(failures.recv().is_err());
        let causes = ["the tracer stopped: lost", "the waiter stopped: it panicked"];
        assert_eq!(events.take(), causes.map(|cause| Body::error("observe", cause).into()));
    }
}
