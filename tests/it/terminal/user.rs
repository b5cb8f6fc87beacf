//! The test as the user's terminal: it sees each byte that vetto sends, and types any.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, OutputModes, Winsize, tcgetattr, tcsetwinsize};
use vetto::term::{Screen, Size};

use crate::support::{VETTO, World, wait_for};

const SIZE: Size = Size { columns: 140, rows: 30 };

pub struct User<'a> {
    world: &'a World,
    master: File,
    slave: OwnedFd,
    child: Child,
    received: Arc<Mutex<Vec<u8>>>,
}

impl<'a> User<'a> {
    /// Runs `vetto ARGUMENTS -- sh -c SCRIPT`.
    pub fn start(world: &'a World, arguments: &str, script: &str) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        tcsetwinsize(
            &master,
            Winsize { ws_row: SIZE.rows, ws_col: SIZE.columns, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
        let slave = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut command = world.command("setsid");
        command.args(["--ctty", VETTO]).args(arguments.split(' ')).args(["--", "sh", "-c", script]);
        let child = command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();
        let (slave, received) = (slave(), Arc::new(Mutex::new(Vec::new())));
        let (mut reader, sink, mut chunk) =
            (master.try_clone().unwrap(), received.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = reader.read(&mut chunk) {
                sink.lock().unwrap().extend(&chunk[..count]);
            }
        });
        Self { world, master, slave, child, received }
    }

    /// Runs a command that sends `setup` to its terminal and then saves all its input.
    pub fn with_listener(world: &'a World, arguments: &str, setup: &str) -> Self {
        world.write("setup", setup);
        world.write("input", "");
        let user = Self::start(
            world,
            arguments,
            "stty raw -echo; cat setup; echo listening; exec cat >input",
        );
        user.sees("listening");
        user
    }

    pub fn types(&self, bytes: &str) {
        (&self.master).write_all(bytes.as_bytes()).unwrap();
    }

    /// Asserts that the listener's input becomes `expected`.
    #[track_caller]
    pub fn delivered(&self, expected: &str) {
        let input = || {
            Some(self.world.read("input"))
                .filter(|input| input.len() >= expected.len() || !expected.starts_with(input))
        };
        assert_eq!(wait_for("the command's input", input), expected);
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.received.lock().unwrap()).into_owned()
    }

    pub fn receives(&self, bytes: &str) {
        wait_for(&format!("{bytes:?}"), || self.bytes().contains(bytes).then_some(()));
    }

    /// It is masked anew, so look for leaks in [`Self::bytes`].
    pub fn screen(&self) -> String {
        Screen::from_ansi(SIZE, self.bytes().as_bytes()).text()
    }

    /// The column and row of `text`, from one, once it shows.
    pub fn sees(&self, text: &str) -> (usize, usize) {
        wait_for(text, || {
            let place = |(row, line): (usize, &str)| {
                Some((line[..line.find(text)?].chars().count() + 1, row + 1))
            };
            self.screen().lines().enumerate().find_map(place)
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// vetto's exit code, once all its output is in.
    pub fn exit_code(&mut self) -> Option<i32> {
        let status = wait_for("vetto's exit", || self.child.try_wait().unwrap());
        rustix::io::write(&self.slave, b"\0\0").unwrap();
        self.receives("\0\0");
        status.code()
    }

    pub fn is_in_line_mode(&self) -> bool {
        tcgetattr(&self.slave).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
    }

    pub fn adds_returns(&self) -> bool {
        tcgetattr(&self.slave).unwrap().output_modes.contains(OutputModes::OPOST)
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
