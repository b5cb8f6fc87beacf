//! The test as the user's terminal: it sees each byte that vetto sends, and types any.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use portable_pty::{MasterPty, PtySize};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, OutputModes, tcgetattr};
use vetto::term::{Screen, Size};

use super::spawn::on_terminal;
use crate::support::{VETTO, World, wait_for};

pub const SIZE: Size = Size { columns: 140, rows: 30 };

pub struct User<'a> {
    world: &'a World,
    keyboard: Mutex<Box<dyn Write + Send>>,
    master: Mutex<Box<dyn MasterPty + Send>>,
    slave: OwnedFd,
    /// While it is locked, the terminal takes no output.
    pub reading: Arc<Mutex<()>>,
    child: Child,
    received: Arc<Mutex<Vec<u8>>>,
}

impl<'a> User<'a> {
    /// Runs `vetto ARGUMENTS -- sh -c SCRIPT`.
    pub fn start(world: &'a World, arguments: &str, script: &str) -> Self {
        let mut command = world.command(VETTO);
        command.args(arguments.split(' ')).args(["--", "sh", "-c", script]);
        Self::run(world, &command, SIZE)
    }

    pub fn attach(world: &'a World, name: &str, size: Size) -> Self {
        Self::run(world, world.command(VETTO).args(["attach", name]), size)
    }

    pub fn run(world: &'a World, command: &Command, size: Size) -> Self {
        let (master, child) = on_terminal(command, size.columns, size.rows).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(master.tty_name().unwrap(), flags, Mode::empty()).unwrap();
        let (keyboard, received) =
            (Mutex::new(master.take_writer().unwrap()), Arc::new(Mutex::new(Vec::new())));
        let (mut reader, sink, mut chunk) =
            (master.try_clone_reader().unwrap(), received.clone(), [0; 4096]);
        let reading = Arc::new(Mutex::new(()));
        let turn = reading.clone();
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = reader.read(&mut chunk) {
                sink.lock().unwrap().extend(&chunk[..count]);
                drop(turn.lock());
            }
        });
        Self { world, keyboard, master: Mutex::new(master), slave, reading, child, received }
    }

    pub fn resize(&self, Size { columns, rows }: Size) {
        self.master
            .lock()
            .unwrap()
            .resize(PtySize { rows, cols: columns, ..PtySize::default() })
            .unwrap();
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
        self.keyboard.lock().unwrap().write_all(bytes.as_bytes()).unwrap();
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

    /// The text on the terminal. vetto's own emulator draws and masks it, so a test for leaks must
    /// use [`Self::bytes`].
    pub fn screen(&self) -> String {
        let size = self.master.lock().unwrap().get_size().unwrap();
        Screen::from_ansi(Size { columns: size.cols, rows: size.rows }, self.bytes().as_bytes())
            .text()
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
