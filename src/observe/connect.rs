//! Decides `connect`, and notes `listen`.
//!
//! With namespaces the kernel confines a connection, and the call goes on. Without them it never
//! does, since the process could change the address after the check: the supervisor connects a
//! socket of its own to the address that it checked, and puts that in the place of the process's.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::arguments::Address;
use super::call::Call;
use super::intent::{Reader, Step};
use super::resolve::Links;
use super::supervisor::{Caught, Supervisor};
use super::{Done, sockets};
use crate::agent;
use crate::event::Ticket;
use crate::policy::{Access, Refusal, Rule, Verdict};
use crate::sys::HostPid;
use crate::sys::procfs::{self, own_name};
use crate::sys::socket::Route;
use crate::sys::trace::Answer;

/// How many ticks a new server is looked for: its `listen` has not run when it is answered.
const LOOKS: u32 = 10;

impl Supervisor {
    pub fn listen(self: &Arc<Self>, caught: &Caught) {
        let inode = sockets::inode(caught.tid, caught.int(0));
        let inode = inode.filter(|inode| self.sockets.listens(*inode, &caught.process));
        let may_be_tcp = protocol(caught).is_none_or(|name| name.starts_with(b"TCP"));
        self.answer(caught, Answer::Continue);
        if let Some(inode) = inode.filter(|_| may_be_tcp) {
            let (this, process, mut looks) = (self.clone(), caught.process.clone(), 0..LOOKS);
            self.desk.watch(move || {
                let found = this.sockets.listening_at(inode);
                found.inspect(|at| this.hooks.listening(&process.proc, *at)).is_none()
                    && looks.next().is_some()
            });
        }
    }

    pub fn connect(self: &Arc<Self>, links: &mut Links, caught: &Caught) {
        let Some(inode) = sockets::inode(caught.tid, caught.int(0)) else {
            return self.leave(caught, Errno::NOTSOCK);
        };
        if self.capabilities.own_network {
            self.sockets.connects(inode, &caught.process);
            self.processes.with_thread(caught.tid, |thread| {
                thread.latest.iter_mut().for_each(|latest| latest.socket = Some(inode));
            });
        } else if self.sockets.is_client(inode) {
            return self.fail(caught, Errno::ISCONN);
        }
        match Address::read(caught.tid, caught.syscall.args[1], caught.int(2)) {
            // A datagram socket sends nothing as it connects: that is how programs pick a route.
            Ok(Address::Ip(_))
                if protocol(caught).is_some_and(|name| !name.starts_with(b"TCP")) =>
            {
                self.leave(caught, Errno::AFNOSUPPORT);
            }
            Ok(Address::Ip(to)) => self.connect_ip(caught, to),
            Ok(Address::Path(name)) => self.connect_path(links, caught, &name),
            Ok(_) if self.capabilities.own_network => self.answer(caught, Answer::Continue),
            Ok(Address::Abstract(name)) => self.connect_abstract(caught, &name),
            // Such a socket talks to the kernel whether it is connected or not.
            Ok(Address::Netlink) => self.answer(caught, Answer::Return(0)),
            Ok(Address::Other) => self.fail(caught, Errno::AFNOSUPPORT),
            Err(errno) => self.leave(caught, errno),
        }
    }

    /// Leaves the call to the kernel where that is safe, and else fails it.
    fn leave(&self, caught: &Caught, errno: Errno) {
        self.answer(
            caught,
            if self.capabilities.own_network { Answer::Continue } else { Answer::Fail(errno) },
        );
    }

    fn connect_ip(self: &Arc<Self>, caught: &Caught, to: SocketAddr) {
        let ask = |done| self.hooks.connect(&caught.process.proc, to, done);
        self.hold(caught, ask, move |this, caught, route| match route {
            Some(Route::AsAsked) if this.capabilities.own_network => {
                this.answer(caught, Answer::Continue)
            }
            Some(Route::AsAsked) => {
                this.hold(caught, aside(move || dial_ip(to)), |this, caught, socket| {
                    this.inject(caught, socket.unwrap_or(Err(Errno::AGAIN)));
                })
            }
            Some(Route::Socket(socket)) => this.inject(caught, Ok(socket)),
            Some(Route::Fail(errno)) => this.fail(caught, errno),
            None => this.fail(caught, Errno::CONNREFUSED),
        });
    }

    fn connect_path(self: &Arc<Self>, links: &mut Links, caught: &Caught, name: &[u8]) {
        let mut reader = Reader::new(self, links, caught);
        let Some(file) = reader.resolve(libc::AT_FDCWD, name, true) else {
            return match reader.blind.get() {
                Some(cause) => self.refuse_blind(caught, cause),
                None => self.leave(caught, Errno::NOENT),
            };
        };
        let (view, step) = (self.view.load(), Step::new(file, Access::Connect, Call::Other));
        let path = &step.file.path;
        let verdict = view.check(path, step.access, caught.process.proc.comm.as_str());
        let granted = view.entry(path).is_some();
        match (&verdict, self.refused_with(&view, &step, &verdict)) {
            (Verdict::Refuse(refusal) | Verdict::Unseen(refusal), Some(errno)) => {
                self.deny(caught, path, step.access, refusal, errno);
            }
            (Verdict::Allow { .. }, _) if !granted && self.is_the_hosts(path) => {
                self.deny_host_socket(caught, path)
            }
            (Verdict::Allow { .. }, _) if !self.capabilities.own_network => {
                // Opened through no link, so it is the file that was checked.
                let pinned = self.root.open(path, OFlags::empty());
                match pinned.and_then(|file| Ok((SocketAddrUnix::new(own_name(&file))?, file))) {
                    Ok((address, file)) => {
                        self.connect_unix(caught, path, address, Some(file), granted)
                    }
                    Err(errno) => self.fail(caught, errno),
                }
            }
            _ => self.leave(caught, Errno::NOENT),
        }
    }

    /// Whether a server of the host listens at a path that the sandbox may use, going by the names
    /// that sockets were bound to. Without namespaces the check of the peer is what holds.
    fn is_the_hosts(&self, path: &Path) -> bool {
        if !self.capabilities.own_network {
            return self.sockets.has_bound(path.as_os_str().as_bytes()) == Some(false);
        }
        let (inside, outside) = (self.root.stat(path), rustix::fs::lstat(path));
        let shared = inside
            .ok()
            .zip(outside.ok())
            .is_some_and(|(a, b)| (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino));
        shared && self.sockets.only_host_has(path.file_name().unwrap_or_default().as_bytes())
    }

    fn connect_abstract(self: &Arc<Self>, caught: &Caught, name: &[u8]) {
        let shown = format!("@{}", String::from_utf8_lossy(name));
        match (
            self.sockets.has_bound(&[b"\0", name].concat()),
            SocketAddrUnix::new_abstract_name(name),
        ) {
            (Some(true), Ok(address)) => {
                self.connect_unix(caught, shown.as_ref(), address, None, false)
            }
            // After this errno, X clients try the socket's path, which can be granted.
            (Some(false), _) if !name.starts_with(agent::X11_SOCKETS.as_bytes()) => {
                self.deny_host_socket(caught, shown.as_ref())
            }
            _ => self.fail(caught, Errno::CONNREFUSED),
        }
    }

    /// `pinned` is the descriptor that `address` names. Unless it was `granted` by name, its server must be inside.
    fn connect_unix(
        self: &Arc<Self>,
        caught: &Caught,
        shown: &Path,
        address: SocketAddrUnix,
        pinned: Option<OwnedFd>,
        granted: bool,
    ) {
        let shown = shown.to_owned();
        let dial = move || {
            let _open = pinned;
            // Only the socket's own type can connect to its peer, and kernels differ in how they name it.
            dial_unix(&address, SocketType::STREAM).or_else(|errno| match errno {
                Errno::PROTOTYPE | Errno::CONNREFUSED => dial_unix(&address, SocketType::SEQPACKET),
                _ => Err(errno),
            })
        };
        self.hold(caught, aside(dial), move |this, caught, socket| {
            let is_inside = |socket: &OwnedFd| {
                let peer = nix::sys::socket::getsockopt(
                    socket,
                    nix::sys::socket::sockopt::PeerCredentials,
                );
                peer.is_ok_and(|peer| this.sockets.is_server(HostPid(peer.pid() as u32)))
            };
            match socket.unwrap_or(Err(Errno::AGAIN)) {
                Ok(socket) if !granted && !is_inside(&socket) => {
                    this.deny_host_socket(caught, &shown)
                }
                socket => this.inject(caught, socket),
            }
        });
    }

    fn deny_host_socket(&self, caught: &Caught, shown: &Path) {
        let rule = Rule { value: "no sockets of the host".into(), ..Rule::default() };
        let refusal =
            Refusal { rule, secret: false, expected: false, grant: None, prompt: false, fix: None };
        self.deny(caught, shown, Access::Connect, &refusal, Errno::ACCESS);
    }

    /// Ends the call with `socket` in the place of the process's own, which passes on its flags.
    fn inject(&self, caught: &Caught, socket: Result<OwnedFd, Errno>) {
        let injected = socket.and_then(|socket| {
            let fd = caught.int(0);
            let flags = procfs::descriptor_flags(caught.tid, fd).ok_or(Errno::BADF)?;
            rustix::io::ioctl_fionbio(&socket, flags.contains(OFlags::NONBLOCK))?;
            self.sockets.connects(rustix::fs::fstat(&socket)?.st_ino, &caught.process);
            self.listener.give(caught.id, socket.as_fd(), Some(fd), flags.contains(OFlags::CLOEXEC))
        });
        self.answer(caught, injected.map_or_else(Answer::Fail, |_| Answer::Return(0)));
    }
}

/// The kernel's name for the protocol of the call's socket, such as `TCPv6`.
fn protocol(caught: &Caught) -> Option<[u8; 32]> {
    let mut name = [0; 32];
    let socket = format!("/proc/{}/fd/{}", caught.tid, caught.int(0));
    rustix::fs::getxattr(socket, "system.sockprotoname", &mut name).ok()?;
    Some(name)
}

/// Does `work`, which may block, on a thread of its own.
fn aside<T: 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl FnOnce(Done<T>) -> Option<Ticket> {
    |done| {
        let thread = std::thread::Builder::new().spawn(move || done(work()));
        thread.ok().map(|thread| Box::new(thread) as Ticket)
    }
}

fn dial_ip(to: SocketAddr) -> Result<OwnedFd, Errno> {
    // Options set before the call are lost with the socket, and this is the one that programs miss.
    let stream =
        TcpStream::connect(to).and_then(|stream| stream.set_nodelay(true).map(|()| stream));
    stream.map(Into::into).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}

fn dial_unix(address: &SocketAddrUnix, kind: SocketType) -> Result<OwnedFd, Errno> {
    let socket = net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
    rustix::io::retry_on_intr(|| net::connect(&socket, address))?;
    Ok(socket)
}
