//! The tasks that serve connections, and the limit on their number.

use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use crate::event::meta::Denial;
use crate::event::{Body, Bus};

const MAX_CONNECTIONS: u64 = 8192;

/// Ends a task when it is dropped.
pub struct AbortOnDrop(pub AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[derive(Clone)]
pub struct Connections {
    pub runtime: Handle,
    permits: Arc<Semaphore>,
    bus: Bus,
}

impl Connections {
    pub fn new(runtime: Handle, bus: Bus) -> Self {
        Self { runtime, permits: Semaphore::new(connection_limit()).into(), bus }
    }

    /// Serves each connection to `listener` in a task of its own.
    pub fn accept<F: Future<Output = ()> + Send + 'static>(
        &self,
        listener: TcpListener,
        serve: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> AbortHandle {
        let connections = self.clone();
        let task = self.runtime.spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => connections.spawn(serve(stream)),
                    // Out of descriptors, most likely: let some connections end.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        task.abort_handle()
    }

    /// Runs one connection, or drops it and records a denial if too many are open.
    pub fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) {
        let Ok(permit) = self.permits.clone().try_acquire_owned() else {
            let rule = "too many connections are open at once".into();
            return self.bus.emit(Body::NetDenial(Denial { rule, ..Denial::default() }).into());
        };
        self.runtime.spawn(async move {
            connection.await;
            drop(permit);
        });
    }
}

/// Raises the limit on open files, and returns how many connections fit in it. Each takes two
/// descriptors, and a third of the limit is left for the rest of the supervisor.
fn connection_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let files = if raised.is_ok() { maximum } else { current };
    files.map_or(MAX_CONNECTIONS, |files| (files / 3).min(MAX_CONNECTIONS)) as usize
}
