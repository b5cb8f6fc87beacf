//! Moving bytes between two sockets, through the kernel's pipes where one is free.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::meter::{Direction, Flow};
use super::wire::{MAX_MESSAGE, ParseError, Parsed};
use crate::policy::hosts::Invalid;
use crate::sys::lock;

const PIPE_SIZE: usize = 512 * 1024;
/// Pipes count against a limit that all of the user's programs share, so the pool is small. A
/// connection keeps a pipe only while it has bytes in it, and copies through a buffer if none is free.
const MAX_PIPES: usize = 16;
const BUFFER_SIZE: usize = 32 * 1024;
/// How long a connection may be silent before its peers are asked whether they are still there.
const PROBE_AFTER: Duration = Duration::from_secs(60);

static PIPES: AtomicUsize = AtomicUsize::new(0);
static EMPTY_PIPES: Mutex<Vec<Pipe>> = Mutex::new(Vec::new());

struct Pipe {
    read: OwnedFd,
    write: OwnedFd,
}

impl Pipe {
    fn take() -> Option<Self> {
        lock(&EMPTY_PIPES).pop().or_else(|| {
            if PIPES.load(Relaxed) >= MAX_PIPES {
                return None;
            }
            let (read, write) = pipe_with(PipeFlags::CLOEXEC).ok()?;
            // A pipe of the usual size works too.
            let _ = fcntl_setpipe_size(&write, PIPE_SIZE);
            PIPES.fetch_add(1, Relaxed);
            Some(Self { read, write })
        })
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        PIPES.fetch_sub(1, Relaxed);
    }
}

/// Moves what `from` has ready, and gives the count. 0 is the end of the stream.
async fn move_ready(
    from: &TcpStream,
    to: &TcpStream,
    charge: impl Fn(usize) -> io::Result<()>,
) -> io::Result<usize> {
    let Some(pipe) = Pipe::take() else {
        let mut buffer = Vec::with_capacity(BUFFER_SIZE);
        let count = from.try_read_buf(&mut buffer)?;
        charge(count)?;
        return send(to, &buffer).await.map(|()| count);
    };
    let flags = SpliceFlags::NONBLOCK;
    let fill = || Ok(splice(from, None, &pipe.write, None, PIPE_SIZE, flags)?);
    let filled = from.try_io(Interest::READABLE, fill);
    if let Ok(mut left @ 1..) = filled {
        charge(left)?;
        while left > 0 {
            let drain = move |pipe: &Pipe| Ok(splice(&pipe.read, None, to, None, left, flags)?);
            left -= to.async_io(Interest::WRITABLE, || drain(&pipe)).await?;
        }
    }
    lock(&EMPTY_PIPES).push(pipe);
    filled
}

/// Copies until `from` ends, then ends `to`'s sending side.
pub async fn copy(
    from: &TcpStream,
    to: &TcpStream,
    meter: Option<(&Flow, Direction)>,
) -> io::Result<()> {
    let charge = |count| meter.map_or(Ok(()), |(flow, direction)| flow.charge(direction, count));
    loop {
        from.readable().await?;
        match move_ready(from, to, charge).await {
            Ok(0) => break,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => tokio::task::coop::consume_budget().await,
        }
    }
    // The peer may be gone already; the other direction finds that out.
    let _ = rustix::net::shutdown(to, rustix::net::Shutdown::Write);
    Ok(())
}

/// Joins a client to a server in the sandbox. Nothing leaves the machine, so nothing is counted.
pub async fn join(client: &TcpStream, server: &TcpStream) {
    let (there, back) = (copy(client, server, None), copy(server, client, None));
    duplex([client, server], there, back).await;
}

/// Runs both directions of a connection. A direction whose reader has gone lets the other finish:
/// a server may answer and close before it has read all. Any other failure resets both ends, so
/// that a cut stream never looks complete.
pub async fn duplex(
    ends: [&TcpStream; 2],
    there: impl Future<Output = io::Result<()>>,
    back: impl Future<Output = io::Result<()>>,
) {
    let there = async {
        match there.await {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    };
    let failed = tokio::select! {
        biased;
        ended = async { tokio::try_join!(there, back) } => ended.is_err(),
        () = peer_vanished(ends) => true,
    };
    if failed {
        ends.into_iter().for_each(reset);
    }
}

/// Returns when keep-alive probes find that a peer has gone. After a peer has shut down its sending
/// side, no read would show that.
async fn peer_vanished(ends: [&TcpStream; 2]) {
    tokio::time::sleep(PROBE_AFTER).await;
    for end in ends {
        let _ = set_tcp_keepidle(end, PROBE_AFTER).and(set_socket_keepalive(end, true));
    }
    tokio::select! {
        _ = ends[0].ready(Interest::ERROR) => {}
        _ = ends[1].ready(Interest::ERROR) => {}
    }
}

/// Makes closing `stream` send a TCP reset, which its peer sees as an error.
pub fn reset(stream: &TcpStream) {
    let _ = stream.set_zero_linger();
}

pub async fn send(to: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let write = || Ok(rustix::net::send(to, bytes, rustix::net::SendFlags::NOSIGNAL)?);
        bytes = &bytes[to.async_io(Interest::WRITABLE, write).await?..];
    }
    Ok(())
}

/// Reads into `buffer` until it starts with a whole message, and takes that out. [`ParseError::Incomplete`]
/// means that the stream ended first.
pub async fn receive<T>(
    from: &TcpStream,
    buffer: &mut Vec<u8>,
    parse: impl Fn(&[u8]) -> Parsed<T>,
) -> Result<T, ParseError> {
    loop {
        match parse(buffer) {
            Ok((message, length)) => {
                buffer.drain(..length);
                return Ok(message);
            }
            Err(ParseError::Incomplete) if buffer.len() < MAX_MESSAGE => {}
            Err(ParseError::Incomplete) => {
                return Err(ParseError::for_host("")(Invalid("longer than 64 KiB")));
            }
            Err(error) => return Err(error),
        }
        loop {
            from.readable().await.map_err(|_| ParseError::Incomplete)?;
            buffer.reserve(4096);
            match from.try_read_buf(buffer) {
                Ok(1..) => break,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => return Err(ParseError::Incomplete),
            }
        }
    }
}
