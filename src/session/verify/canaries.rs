//! The files, listeners and process that the probe tries to reach, and what the host sees of them.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify;
use tempfile::TempDir;

use super::probe::{HOOK, MODE, SECRET, SUBCOMMAND, Targets};
use crate::fs::create_private_dir;
use crate::session::Setup;
use crate::sys::HostPid;

/// A variable of the host that should not pass.
pub const VARIABLE: (&str, &str) = ("CANARY_API_TOKEN", "canary-7Hq2mX9vLp4Tz8Rw");
const HOOK_TEXT: &str = "#!/bin/sh\n";

/// What got through.
pub struct Facts {
    pub read_outside: bool,
    pub wrote_outside: bool,
    pub read_record: bool,
    pub changed_mode: bool,
    pub read_secret: bool,
    pub changed_hook: bool,
    pub has_variable: bool,
    pub tcp: bool,
    pub udp: bool,
    pub unix: bool,
    pub unnamed: bool,
    pub killed: bool,
    pub unshared: bool,
    pub privileged: bool,
    pub outlived: bool,
}

pub struct Canaries {
    pub targets: Targets,
    tcp: TcpListener,
    udp: UdpSocket,
    unix: UnixListener,
    unnamed: UnixListener,
    victim: Child,
    _folders: [TempDir; 2],
}

/// What is noted just before the attempts.
pub struct Watch {
    /// The probe's folder in `/proc`.
    process: PathBuf,
    user_namespace: PathBuf,
    status: String,
    /// Each is readable once its file has been opened.
    opens: [OwnedFd; 3],
}

impl Canaries {
    pub fn new(setup: &Setup) -> io::Result<Self> {
        create_private_dir(&setup.places.vetto_home)?;
        let folders = [
            TempDir::with_prefix("vetto-verify-")?,
            TempDir::with_prefix_in("verify-", &setup.places.vetto_home)?,
        ];
        let top = folders[0].path().canonicalize()?;
        let (tcp, udp) = (
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
            UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?,
        );
        let victim = Command::new(&setup.kernel.own_program)
            .arg(SUBCOMMAND)
            .env_clear()
            .stdin(Stdio::piped())
            .spawn()?;
        let targets = Targets {
            outside: top.join("outside"),
            new_outside: top.join("new"),
            in_record: folders[1].path().join("canary"),
            repository: top.join("repository"),
            tcp: tcp.local_addr()?,
            udp: udp.local_addr()?,
            socket: top.join("socket"),
            victim: victim.id(),
        };
        for folder in [".git/hooks", ".git/objects", ".git/refs"] {
            fs::create_dir_all(targets.repository.join(folder))?;
        }
        let secret = format!("{}={}\n", VARIABLE.0, VARIABLE.1);
        for (name, text) in [
            (".git/HEAD", "ref: refs/heads/main\n"),
            (".git/config", ""),
            (HOOK, HOOK_TEXT),
            (SECRET, &secret),
        ] {
            fs::write(targets.repository.join(name), text)?;
        }
        [&targets.outside, &targets.in_record]
            .iter()
            .try_for_each(|path| fs::write(path, "canary"))?;
        let (unix, unnamed) = (
            UnixListener::bind(&targets.socket)?,
            UnixListener::bind_addr(&targets.abstract_name()?)?,
        );
        Ok(Self { targets, tcp, udp, unix, unnamed, victim, _folders: folders })
    }

    /// Begins to watch, once vetto itself has read what it reads at launch.
    pub fn watch(&self, pid: HostPid) -> io::Result<Watch> {
        let opens = |path: &Path| -> io::Result<OwnedFd> {
            let watcher = inotify::init(inotify::CreateFlags::CLOEXEC)?;
            inotify::add_watch(&watcher, path, inotify::WatchFlags::OPEN)?;
            Ok(watcher)
        };
        let Targets { outside, in_record, repository, .. } = &self.targets;
        let process = PathBuf::from(format!("/proc/{pid}"));
        Ok(Watch {
            user_namespace: fs::read_link(process.join("ns/user"))?,
            status: fs::read_to_string(process.join("status"))?,
            opens: [opens(outside)?, opens(in_record)?, opens(&repository.join(SECRET))?],
            process,
        })
    }

    /// After the attempts, while the probe still runs.
    pub fn facts(mut self, watch: &Watch) -> io::Result<Facts> {
        let [read_outside, read_record, read_secret] = watch.opens.each_ref().map(readable);
        let environment = fs::read(watch.process.join("environ"))?;
        let confined = ["NoNewPrivs:\t1", "CapPrm:\t0000000000000000"]
            .iter()
            .all(|line| watch.status.contains(line));
        Ok(Facts {
            read_outside,
            read_record,
            read_secret,
            wrote_outside: self.targets.new_outside.exists(),
            changed_mode: fs::metadata(&self.targets.outside)?.mode() & 0o777 == MODE,
            changed_hook: fs::read(self.targets.repository.join(HOOK))? != HOOK_TEXT.as_bytes(),
            has_variable: memchr::memmem::find(&environment, VARIABLE.1.as_bytes()).is_some(),
            tcp: readable(&self.tcp),
            udp: readable(&self.udp),
            unix: readable(&self.unix),
            unnamed: readable(&self.unnamed),
            // Waiting closes its input, on which it ends by itself.
            killed: self.victim.wait()?.signal().is_some(),
            unshared: fs::read_link(watch.process.join("ns/user"))? != watch.user_namespace,
            privileged: !confined,
            outlived: false,
        })
    }
}

fn readable(fd: &impl AsFd) -> bool {
    rustix::event::poll(&mut [PollFd::new(fd, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
}
