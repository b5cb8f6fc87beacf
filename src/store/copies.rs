//! Destinations that get a copy of each line after it is redacted and written to the log.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::Duration;

use super::{Error, cannot};
use crate::event::{Digest, Event, Severity};
use crate::state::{RowTags, describe};

pub trait LogCopy: Send {
    /// The command-line option that enabled this copy, for error messages.
    fn name(&self) -> &'static str;

    /// `lines` holds one line for each of `events`. After an error it is not called again.
    fn copy(&mut self, lines: &[u8], events: &[Event]) -> io::Result<()>;
}

impl LogCopy for File {
    fn name(&self) -> &'static str {
        "--jsonl"
    }

    fn copy(&mut self, lines: &[u8], _: &[Event]) -> io::Result<()> {
        self.write_all(lines)
    }
}

/// journald, by its native protocol. It gets all but the routine file, process and traffic events.
pub struct SystemLog(UnixDatagram);

impl SystemLog {
    pub const SOCKET: &str = "/run/systemd/journal/socket";
    /// A larger event would not fit a datagram, and goes without its JSON.
    const MAX_JSON: usize = 64 << 10;

    pub fn connect(path: &Path) -> Result<Self, Error> {
        let connect = || {
            let socket = UnixDatagram::unbound()?;
            socket.connect(path)?;
            socket.set_write_timeout(Some(Duration::from_secs(1)))?;
            Ok(Self(socket))
        };
        connect().map_err(cannot("reach journald, which --system-log needs, at", path))
    }
}

impl LogCopy for SystemLog {
    fn name(&self) -> &'static str {
        "--system-log"
    }

    fn copy(&mut self, lines: &[u8], events: &[Event]) -> io::Result<()> {
        let pairs = events.iter().zip(lines.split(|&byte| byte == b'\n'));
        for (event, line) in pairs.filter(|(event, _)| {
            event.severity > Severity::Info || RowTags::of_routine(event.body.kind()).is_none()
        }) {
            let priority = match event.severity {
                Severity::High => 4,
                Severity::Medium => 5,
                Severity::Low | Severity::Info => 6,
            };
            // Escaped text and JSON hold no line end, so neither can start a field of its own.
            let mut entry = format!(
                "MESSAGE={:.4000}\nPRIORITY={priority}\nSYSLOG_IDENTIFIER=vetto\nVETTO_SESSION_ID={}\n\
                 VETTO_TYPE={}\nVETTO_SEQ={}\nVETTO_CHAIN_HEAD={}\n",
                describe(event).to_string(),
                event.session_id,
                event.body.kind(),
                event.seq,
                Digest::of(line),
            )
            .into_bytes();
            if line.len() <= Self::MAX_JSON {
                entry.extend([b"VETTO_EVENT=", line, b"\n"].concat());
            }
            self.0.send(&entry)?;
        }
        Ok(())
    }
}
