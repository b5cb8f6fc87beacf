//! Work that may take long, on a thread of its own, so that the screen goes on meanwhile.

use std::sync::mpsc::{Receiver, sync_channel};

use crate::store::Waker;

/// Dropping it drops the result, but does not stop the work.
pub struct Job<T>(Receiver<Result<T, String>>);

impl<T: Send + 'static> Job<T> {
    /// Calls `waker` once the result is there.
    pub fn start(waker: &Waker, work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Self {
        let (waker, (done, result)) = (waker.clone(), sync_channel(1));
        let failed = done.clone();
        let spawned = std::thread::Builder::new().name("job".into()).spawn(move || {
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            // Nobody may want the result any more.
            let _ = done.send(result.unwrap_or_else(|_| Err("vetto failed at that".into())));
            waker();
        });
        if let Err(error) = spawned {
            let _ = failed.send(Err(format!("cannot start a thread: {error}")));
        }
        Self(result)
    }

    /// The result, once.
    pub fn poll(&self) -> Option<Result<T, String>> {
        self.0.try_recv().ok()
    }

    /// Waits until the work is done.
    pub fn wait(self) {
        let _ = self.0.recv();
    }
}
