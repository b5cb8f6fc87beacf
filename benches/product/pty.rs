//! A command on a terminal of its own, with the benchmark as its user.

use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use filedescriptor::{POLLIN, poll, pollfd};
use portable_pty::MasterPty;

use crate::spawn::on_terminal;

/// Dropping it kills the command.
pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    display: Box<dyn Read + Send>,
    pub keyboard: Box<dyn Write + Send>,
    pub child: Child,
}

impl Pty {
    /// Starts `command` on a terminal of 200x50. `None` if it cannot start, as when a peer is missing.
    pub fn start(command: &Command) -> Option<Self> {
        let (master, child) = on_terminal(command, 200, 50).ok()?;
        let (display, keyboard) =
            (master.try_clone_reader().unwrap(), master.take_writer().unwrap());
        Some(Self { master, display, keyboard, child })
    }

    fn has_output_within(&self, time: Duration) -> bool {
        let fd = self.master.as_raw_fd().unwrap();
        matches!(poll(&mut [pollfd { fd, events: POLLIN, revents: 0 }], Some(time)), Ok(1))
    }

    /// Reads until `text` has come. False if the command ends first, or is silent for 20 s.
    pub fn wait_for(&mut self, text: &str) -> bool {
        let (mut seen, mut chunk) = (Vec::new(), vec![0; 1 << 16]);
        while memchr::memmem::find(&seen, text.as_bytes()).is_none() {
            seen.drain(..seen.len().saturating_sub(text.len()));
            let ready = self.has_output_within(Duration::from_secs(20));
            match ready.then(|| self.display.read(&mut chunk)) {
                Some(Ok(count @ 1..)) => seen.extend_from_slice(&chunk[..count]),
                _ => return false,
            }
        }
        true
    }

    /// Reads until the command has been silent for 50 ms.
    pub fn drain(&mut self) {
        while self.has_output_within(Duration::from_millis(50))
            && self.display.read(&mut [0; 1 << 14]).is_ok_and(|count| count > 0)
        {}
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The seconds from starting `command` on a terminal until that shows `text`.
pub fn first_frame(command: &Command, text: &str) -> f64 {
    let start = Instant::now();
    let mut pty = Pty::start(command);
    let came = pty.as_mut().is_some_and(|pty| pty.wait_for(text));
    let seconds = start.elapsed().as_secs_f64();
    drop(pty);
    // A session notices that its client has gone.
    std::thread::sleep(Duration::from_millis(50));
    if came { seconds } else { f64::NAN }
}
