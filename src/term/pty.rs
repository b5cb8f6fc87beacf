//! The master side of the command's terminal. No call here blocks.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::termios::{Termios, Winsize, tcgetattr, tcsetwinsize};

use super::screen::Size;

/// The most bytes that the kernel returns from one read of a terminal.
const READ: usize = 4096;
/// A read of this many bytes is probably part of a longer write, and may end in the middle of a
/// secret.
const BULK: usize = 512;
/// The last word of such a read is held back this long, in case its rest follows.
const HOLD: Duration = Duration::from_millis(8);

pub struct Pty {
    master: OwnedFd,
    /// Output that is held back, then room for one read.
    buffer: Vec<u8>,
    held: usize,
    held_until: Option<Instant>,
    /// Input that the command has had no room for.
    unsent: VecDeque<u8>,
    closed: bool,
}

impl Pty {
    pub fn new(master: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&master, true)?;
        let buffer = vec![0; BULK + READ];
        Ok(Self {
            master,
            buffer,
            held: 0,
            held_until: None,
            unsent: VecDeque::new(),
            closed: false,
        })
    }

    pub fn poll(&self) -> Option<PollFd<'_>> {
        let writing = if self.unsent.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        (!self.closed)
            .then(|| PollFd::from_borrowed_fd(self.master.as_fd(), PollFlags::IN | writing))
    }

    /// Passes the next output to `take`, and returns how many bytes were read.
    pub fn read(&mut self, take: impl FnOnce(&[u8])) -> usize {
        let count = match rustix::io::read(&self.master, &mut self.buffer[self.held..][..READ]) {
            Err(Errno::AGAIN | Errno::INTR) => return 0,
            Ok(0) | Err(_) => {
                self.closed = true;
                return 0;
            }
            Ok(count) => count,
        };
        let length = self.held + count;
        let in_word = |byte: &&u8| byte.is_ascii_graphic() && **byte != b'[';
        let word = self.buffer[..length].iter().rev().take(BULK).take_while(in_word).count();
        // Fewer than 8 bytes may be the end of a control sequence, which must not be delayed.
        let hold = (count >= BULK || self.held > 0) && (8..BULK).contains(&word);
        self.held = if hold { word } else { 0 };
        self.held_until = hold.then(|| Instant::now() + HOLD);
        take(&self.buffer[..length - self.held]);
        self.buffer.copy_within(length - self.held..length, 0);
        count
    }

    pub fn held_until(&self) -> Option<Instant> {
        self.held_until
    }

    /// The output that was held back.
    pub fn release(&mut self) -> &[u8] {
        self.held_until = None;
        &self.buffer[..std::mem::take(&mut self.held)]
    }

    pub fn send(&mut self, input: &[u8]) {
        self.unsent.extend(input);
    }

    /// The bytes of input that wait.
    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    pub fn flush(&mut self) {
        while !self.unsent.is_empty() {
            match rustix::io::write(&self.master, self.unsent.as_slices().0) {
                Ok(count) if !self.closed => drop(self.unsent.drain(..count)),
                Err(Errno::AGAIN | Errno::INTR) if !self.closed => return,
                _ => self.unsent.clear(),
            }
        }
        self.unsent.shrink_to(READ);
    }

    pub fn resize(&self, size: Size) {
        let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        // It fails only when the command has gone.
        let _ = tcsetwinsize(&self.master, size);
    }

    /// Whether a process is blocked in a read of the terminal. Linux lets one reader in at a time,
    /// and turns away a second that will not wait, even if it asks for no bytes.
    pub fn is_being_read(&self) -> bool {
        #[cfg(target_os = "linux")]
        {
            use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};
            if let Ok(slave) = ioctl_tiocgptpeer(
                &self.master,
                OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC,
            ) && rustix::io::ioctl_fionbio(&slave, true).is_ok()
            {
                return rustix::io::read(&slave, &mut [0; 0]).is_err();
            }
        }
        true
    }

    /// The modes that the command has set.
    pub fn termios(&self) -> Option<Termios> {
        tcgetattr(&self.master).ok()
    }
}
