//! Counts of connections and bytes per host, and the quota.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

use crate::event::meta::{NetEgress, NetRequest, QuotaExceeded};
use crate::event::{Body, Bus, Proc};
use crate::policy::Rule;
use crate::policy::hosts::Target;
use crate::sys::lock;

const INTERVAL: Duration = Duration::from_secs(1);
/// With this many hosts and processes counted, the counts are written early.
const MAX_COUNTS: usize = 4096;

/// Fewer bytes than this are a keep-alive or a window update, not a request or its answer.
const LEAST_MESSAGE: usize = 128;

pub struct Meter {
    bus: Bus,
    quota: Option<u64>,
    used: AtomicU64,
    spent: AtomicBool,
    counts: Mutex<Counts>,
    active: Notify,
    /// When a message last went to or came from the agent's model.
    model_traffic_at: Mutex<Option<Timestamp>>,
    exchanges: ModelExchange,
}

/// A request to the agent's model whose answer is not complete. The [`Meter`] counts the clones.
#[derive(Clone, Default)]
pub struct ModelExchange(Arc<()>);

#[derive(Default)]
struct Counts {
    requests: HashMap<(Target, &'static str, Option<Proc>), NetRequest>,
    flows: HashMap<Target, Arc<Flow>>,
}

#[derive(Clone, Copy)]
pub enum Direction {
    /// From the sandbox to the server.
    Out,
    In,
}

/// The bytes of all connections to one host and port.
pub struct Flow {
    meter: Arc<Meter>,
    target: Target,
    /// Indexed by [`Direction`].
    bytes: [AtomicU64; 2],
    /// The agent itself uses this host, so it counts as its model's.
    is_model: AtomicBool,
    /// The latest message went to the model, which has not answered.
    awaits_model: AtomicBool,
}

impl Meter {
    pub fn new(bus: Bus, quota: Option<u64>) -> Arc<Self> {
        let (used, spent, counts, active, model_traffic_at, exchanges) = Default::default();
        Arc::new(Self { bus, quota, used, spent, counts, active, model_traffic_at, exchanges })
    }

    pub fn begin_exchange(&self) -> ModelExchange {
        self.exchanges.clone()
    }

    /// When the agent last talked to its model. That is now, while it waits for an answer.
    pub fn model_traffic_at(&self) -> Option<Timestamp> {
        let awaits =
            |flow: &Arc<Flow>| flow.awaits_model.load(Relaxed) && Arc::strong_count(flow) > 1;
        if Arc::strong_count(&self.exchanges.0) > 1 || lock(&self.counts).flows.values().any(awaits)
        {
            return Some(Timestamp::now());
        }
        *lock(&self.model_traffic_at)
    }

    pub fn is_spent(&self) -> bool {
        self.spent.load(Relaxed)
    }

    /// Counts an allowed connection. A process's first connection to a host is recorded at once,
    /// and its later ones are summed until the next flush.
    pub fn request(
        self: &Arc<Self>,
        target: &Target,
        rule: &Rule,
        protocol: &'static str,
        proc: Option<&Proc>,
    ) -> Arc<Flow> {
        if lock(&self.counts).requests.len() >= MAX_COUNTS {
            self.flush();
        }
        let mut counts = lock(&self.counts);
        match counts.requests.entry((target.clone(), protocol, proc.cloned())) {
            Entry::Occupied(mut seen) => seen.get_mut().count += 1,
            Entry::Vacant(new) => {
                let request = new.insert(NetRequest {
                    host: target.host.to_string().into(),
                    port: target.port,
                    protocol: protocol.into(),
                    rule: rule.value.as_str().into(),
                    source: rule.source,
                    count: 0,
                });
                let first = NetRequest { count: 1, ..request.clone() };
                self.bus.emit(Body::NetRequest(first).by(proc.cloned()));
                self.active.notify_one();
            }
        }
        let new = || {
            let (bytes, is_model, awaits_model) = Default::default();
            Flow { meter: self.clone(), target: target.clone(), bytes, is_model, awaits_model }
        };
        counts.flows.entry(target.clone()).or_insert_with(|| new().into()).clone()
    }

    /// Records what was counted since the last time, and says whether anything is still open.
    pub fn flush(&self) -> bool {
        let mut counts = lock(&self.counts);
        counts.requests.retain(|(_, _, proc), request| {
            let repeated = request.count > 0;
            if repeated {
                self.bus.emit(Body::NetRequest(request.clone()).by(proc.clone()));
            }
            request.count = 0;
            repeated
        });
        counts.flows.retain(|Target { host, port }, flow| {
            let open = Arc::strong_count(flow) > 1;
            let [bytes_tx, bytes_rx] = flow.bytes.each_ref().map(|bytes| bytes.swap(0, Relaxed));
            if bytes_tx + bytes_rx > 0 {
                let host = host.to_string().into();
                let egress = NetEgress { host, port: *port, bytes_tx, bytes_rx };
                self.bus.emit(Body::NetEgress(egress).into());
            }
            open
        });
        !counts.requests.is_empty() || !counts.flows.is_empty()
    }

    /// Flushes at intervals while there is traffic.
    pub async fn report(self: Arc<Self>) {
        loop {
            self.active.notified().await;
            loop {
                tokio::time::sleep(INTERVAL).await;
                if !self.flush() {
                    break;
                }
            }
        }
    }
}

impl Flow {
    pub fn count_as_model(&self) {
        self.is_model.store(true, Relaxed);
    }

    /// Fails if `count` more bytes would pass the quota. From then on, no byte passes.
    fn admit(&self, count: usize) -> io::Result<()> {
        let meter = &self.meter;
        let used = meter.used.load(Relaxed) + count as u64;
        let Some(limit) = meter.quota.filter(|limit| used > *limit || meter.is_spent()) else {
            return Ok(());
        };
        if !meter.spent.swap(true, Relaxed) {
            let host = Some(self.target.host.to_string().into());
            let exceeded = QuotaExceeded { quota: "net-quota".into(), limit, used, host };
            meter.bus.emit(Body::QuotaExceeded(exceeded).into());
        }
        Err(io::Error::new(io::ErrorKind::QuotaExceeded, "the network quota is used up"))
    }

    /// Counts bytes that are about to be passed on, if the quota has room for them.
    pub fn charge(&self, direction: Direction, count: usize) -> io::Result<()> {
        self.admit(count)?;
        self.meter.used.fetch_add(count as u64, Relaxed);
        self.bytes[direction as usize].fetch_add(count as u64, Relaxed);
        if count >= LEAST_MESSAGE && self.is_model.load(Relaxed) {
            self.awaits_model.store(matches!(direction, Direction::Out), Relaxed);
            *lock(&self.meter.model_traffic_at) = Some(Timestamp::now());
        }
        Ok(())
    }
}

/// A stream to the outside whose bytes are counted.
pub struct Metered<S> {
    pub stream: S,
    pub flow: Arc<Flow>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Metered<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let charged = self.flow.charge(Direction::In, buffer.filled().len() - before);
        Poll::Ready(charged.inspect_err(|_| buffer.set_filled(before)))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Metered<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.flow.admit(bytes.len())?;
        let written = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
        Poll::Ready(self.flow.charge(Direction::Out, written).map(|()| written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
