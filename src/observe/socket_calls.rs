//! Decides `connect`, and reports `listen`.
//!
//! With namespaces the kernel confines a connection, and the call goes on. Without them it never
//! does, since the process could change the address after the check: the supervisor connects a
//! socket of its own to the address that it checked, and puts that in the place of the process's.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::arguments::Address;
use super::call::Call;
use super::denial::denial_errno;
use super::hooks::{Done, Hooks};
use super::intent::{IntentReader, PathAccess};
use super::intercepted::InterceptedCall;
use super::pending::PendingCalls;
use super::resolve::{LinkCache, SandboxRoot};
use super::responder::Responder;
use super::setup::Setup;
use super::sockets::{self, Sockets};
use crate::agent;
use crate::event::Ticket;
use crate::policy::{Access, Refusal, Rule, Verdict, View};
use crate::sys::HostPid;
use crate::sys::procfs::{self, own_name};
use crate::sys::socket::Route;
use crate::sys::trace::{Answer, deafen};

/// For how many ticks to look for a new server. Its `listen` runs only after it is answered.
const SERVER_POLLS: u32 = 10;

pub struct SocketCalls {
    responder: Arc<Responder>,
    pending: Arc<PendingCalls>,
    root: Arc<SandboxRoot>,
    sockets: Sockets,
    view: Arc<ArcSwap<View>>,
    hooks: Arc<dyn Hooks>,
    own_network: bool,
}

impl SocketCalls {
    pub fn new(
        responder: &Arc<Responder>,
        pending: &Arc<PendingCalls>,
        root: &Arc<SandboxRoot>,
        sockets: &Sockets,
        setup: &Setup,
    ) -> Arc<Self> {
        Arc::new(Self {
            responder: responder.clone(),
            pending: pending.clone(),
            root: root.clone(),
            sockets: sockets.clone(),
            view: setup.view.clone(),
            hooks: setup.hooks.clone(),
            own_network: setup.capabilities.own_network,
        })
    }

    pub fn listen(self: &Arc<Self>, call: &InterceptedCall) {
        let inode = sockets::inode(call.tid, call.int(0));
        let is_new = inode.is_some_and(|inode| self.sockets.add_server(inode, &call.process));
        let may_be_tcp = protocol(call).is_none_or(|name| name.starts_with(b"TCP"));
        self.responder.answer(call, Answer::Continue);
        if let Some(inode) = inode
            && is_new
            && may_be_tcp
        {
            let (this, process, mut polls) = (self.clone(), call.process.clone(), 0..SERVER_POLLS);
            self.pending.poll(move || {
                let Some(at) = this.sockets.listening_at(inode) else {
                    return polls.next().is_some();
                };
                this.hooks.listening(&process.proc, at);
                false
            });
        }
    }

    pub fn connect(self: &Arc<Self>, links: &mut LinkCache, call: &InterceptedCall) {
        let Some(inode) = sockets::inode(call.tid, call.int(0)) else {
            return self.continue_or_fail(call, Errno::NOTSOCK);
        };
        if self.own_network {
            self.sockets.add_client(inode, &call.process);
            self.sockets.processes().with_thread(call.tid, |thread| {
                thread.latest.iter_mut().for_each(|latest| latest.socket = Some(inode));
            });
        } else if self.sockets.is_client(inode) {
            return self.responder.fail(call, Errno::ISCONN);
        }
        match Address::read(call.tid, call.syscall.args[1], call.int(2)) {
            // A datagram socket sends nothing as it connects: that is how programs pick a route.
            Ok(Address::Ip(_)) if protocol(call).is_some_and(|name| !name.starts_with(b"TCP")) => {
                self.continue_or_fail(call, Errno::AFNOSUPPORT);
            }
            Ok(Address::Ip(to)) => self.connect_ip(call, to),
            Ok(Address::Path(name)) => self.connect_path(links, call, &name),
            Ok(_) if self.own_network => self.responder.answer(call, Answer::Continue),
            Ok(Address::Abstract(name)) => self.connect_abstract(call, &name),
            // Such a socket talks to the kernel whether it is connected or not.
            Ok(Address::Netlink) => self.responder.answer(call, Answer::Return(0)),
            Ok(Address::Other) => self.responder.fail(call, Errno::AFNOSUPPORT),
            Err(errno) => self.continue_or_fail(call, errno),
        }
    }

    /// Answers Java's refused call for a UDP socket with one that can neither send nor receive.
    /// Java needs one to list the network's interfaces, and Gradle binds one before it takes a lock.
    /// Other programs fall back to TCP only if they get none. Returns whether it answered.
    pub fn give_inert_socket(&self, call: &InterceptedCall) -> bool {
        let flags = SocketFlags::from_bits_truncate(call.int(1) as u32);
        let is_udp = call.rule.number == libc::SYS_socket
            && matches!(call.int(0), libc::AF_INET | libc::AF_INET6)
            && call.int(1) & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == libc::SOCK_DGRAM
            && matches!(call.int(2), 0 | libc::IPPROTO_UDP);
        if !is_udp || call.process.proc.comm.as_str() != "java" {
            return false;
        }
        let family = AddressFamily::from_raw(call.int(0) as u16);
        let made = net::socket_with(family, SocketType::DGRAM, flags | SocketFlags::CLOEXEC, None);
        let Ok(socket) = made else { return false };
        // On a socket that is not connected this fails, and yet forbids all sending for good.
        let is_mute = net::shutdown(&socket, net::Shutdown::Write) == Err(Errno::NOTCONN);
        if !is_mute || deafen(socket.as_fd()).is_err() {
            return false;
        }
        self.responder.return_file(call, socket, flags.contains(SocketFlags::CLOEXEC));
        true
    }

    /// Answers a refused call for a pair of datagram sockets with a pair of packet sockets. Those
    /// keep messages apart too, but send only to each other. Returns whether it answered.
    pub fn give_packet_pair(&self, call: &InterceptedCall) -> bool {
        let flags = SocketFlags::from_bits_truncate(call.int(1) as u32);
        let is_pair = call.rule.number == libc::SYS_socketpair
            && call.int(0) == libc::AF_UNIX
            && call.int(1) & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == libc::SOCK_DGRAM;
        if !is_pair {
            return false;
        }
        let own = flags | SocketFlags::CLOEXEC;
        let made = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, own, None);
        let Ok(pair) = made else { return false };
        let cloexec = flags.contains(SocketFlags::CLOEXEC);
        self.responder.return_pair(call, pair.into(), call.syscall.args[3], cloexec);
        true
    }

    /// Lets the kernel run the call if a network namespace confines it, and else fails it.
    fn continue_or_fail(&self, call: &InterceptedCall, errno: Errno) {
        self.responder
            .answer(call, if self.own_network { Answer::Continue } else { Answer::Fail(errno) });
    }

    fn connect_ip(self: &Arc<Self>, call: &InterceptedCall, to: SocketAddr) {
        let ask = |done| self.hooks.connect(&call.process.proc, to, done);
        let this = self.clone();
        self.pending.wait_for(call, ask, move |call, route| match route {
            Some(Route::AsAsked) if this.own_network => {
                this.responder.answer(call, Answer::Continue)
            }
            Some(Route::AsAsked) => {
                let (pending, dial) = (this.pending.clone(), on_own_thread(move || dial_ip(to)));
                pending.wait_for(call, dial, move |call, socket| {
                    this.replace_socket(call, socket.unwrap_or(Err(Errno::AGAIN)));
                })
            }
            Some(Route::Socket(socket)) => this.replace_socket(call, Ok(socket)),
            Some(Route::Fail(errno)) => this.responder.fail(call, errno),
            None => this.responder.fail(call, Errno::CONNREFUSED),
        });
    }

    fn connect_path(self: &Arc<Self>, links: &mut LinkCache, call: &InterceptedCall, name: &[u8]) {
        let mut reader = IntentReader::new(&self.root, links, call);
        let Some(file) = reader.resolve(libc::AT_FDCWD, name, true) else {
            return match reader.unreadable.get() {
                Some(cause) => self.responder.deny_unreadable(call, cause),
                None => self.continue_or_fail(call, Errno::NOENT),
            };
        };
        let (view, attempt) =
            (self.view.load(), PathAccess::new(file, Access::Connect, Call::Other));
        let path = &attempt.file.path;
        let verdict = view.check(path, attempt.access, call.process.proc.comm.as_str());
        let granted = view.entry(path).is_some();
        match (&verdict, denial_errno(&self.root, &view, &attempt, &verdict)) {
            (Verdict::Refuse(refusal) | Verdict::Unseen(refusal), Some(errno)) => {
                self.responder.deny_path(call, path, attempt.access, refusal, errno);
            }
            (Verdict::Allow { .. }, _) if !granted && self.is_host_socket(path) => {
                self.deny_host_socket(call, path)
            }
            (Verdict::Allow { .. }, _) if !self.own_network => {
                // Opened through no link, so it is the file that was checked.
                let pinned = self.root.open(path, OFlags::empty());
                match pinned.and_then(|file| Ok((SocketAddrUnix::new(own_name(&file))?, file))) {
                    Ok((address, file)) => {
                        self.connect_unix(call, path, address, Some(file), granted)
                    }
                    Err(errno) => self.responder.fail(call, errno),
                }
            }
            _ => self.continue_or_fail(call, Errno::NOENT),
        }
    }

    /// Whether the socket at `path` belongs to a server of the host, judged by the names that
    /// sockets were bound to. Without namespaces, [`Self::connect_unix`] also checks the peer,
    /// which is exact.
    fn is_host_socket(&self, path: &Path) -> bool {
        if !self.own_network {
            return self.sockets.has_bound(path.as_os_str().as_bytes()) == Some(false);
        }
        let (inside, outside) = (self.root.stat(path), rustix::fs::lstat(path));
        let shared = inside
            .ok()
            .zip(outside.ok())
            .is_some_and(|(a, b)| (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino));
        shared && self.sockets.only_host_has(path.file_name().unwrap_or_default().as_bytes())
    }

    fn connect_abstract(self: &Arc<Self>, call: &InterceptedCall, name: &[u8]) {
        let shown = format!("@{}", String::from_utf8_lossy(name));
        match (
            self.sockets.has_bound(&[b"\0", name].concat()),
            SocketAddrUnix::new_abstract_name(name),
        ) {
            (Some(true), Ok(address)) => {
                self.connect_unix(call, shown.as_ref(), address, None, false)
            }
            // After this errno, X clients try the socket's path, which can be granted.
            (Some(false), _) if !name.starts_with(agent::X11_SOCKETS.as_bytes()) => {
                self.deny_host_socket(call, shown.as_ref())
            }
            _ => self.responder.fail(call, Errno::CONNREFUSED),
        }
    }

    /// Connects to `address` for the process. `pinned` keeps open the descriptor that the address
    /// names. The server must be in the sandbox, unless the socket's path was `granted`.
    fn connect_unix(
        self: &Arc<Self>,
        call: &InterceptedCall,
        shown: &Path,
        address: SocketAddrUnix,
        pinned: Option<OwnedFd>,
        granted: bool,
    ) {
        let shown = shown.to_owned();
        let dial = move || {
            let _open = pinned;
            // Try both types of socket. Kernels differ in the errno that they give for the wrong
            // one.
            dial_unix(&address, SocketType::STREAM).or_else(|errno| match errno {
                Errno::PROTOTYPE | Errno::CONNREFUSED => dial_unix(&address, SocketType::SEQPACKET),
                _ => Err(errno),
            })
        };
        let this = self.clone();
        self.pending.wait_for(call, on_own_thread(dial), move |call, socket| {
            let is_inside = |socket: &OwnedFd| {
                let peer = nix::sys::socket::getsockopt(
                    socket,
                    nix::sys::socket::sockopt::PeerCredentials,
                );
                peer.is_ok_and(|peer| this.sockets.is_server(HostPid(peer.pid() as u32)))
            };
            match socket.unwrap_or(Err(Errno::AGAIN)) {
                Ok(socket) if !granted && !is_inside(&socket) => {
                    this.deny_host_socket(call, &shown)
                }
                socket => this.replace_socket(call, socket),
            }
        });
    }

    fn deny_host_socket(&self, call: &InterceptedCall, shown: &Path) {
        let rule = Rule { value: "no sockets of the host".into(), ..Rule::default() };
        let refusal = Refusal {
            needs_file: false,
            rule,
            secret: false,
            expected: false,
            grant: None,
            prompt: false,
            fix: None,
        };
        self.responder.deny_path(call, shown, Access::Connect, &refusal, Errno::ACCESS);
    }

    /// Ends the call with `socket` in the place of the process's own, with the same flags.
    fn replace_socket(&self, call: &InterceptedCall, socket: Result<OwnedFd, Errno>) {
        let injected = socket.and_then(|socket| {
            let fd = call.int(0);
            let flags = procfs::descriptor_flags(call.tid, fd).ok_or(Errno::BADF)?;
            rustix::io::ioctl_fionbio(&socket, flags.contains(OFlags::NONBLOCK))?;
            self.sockets.add_client(rustix::fs::fstat(&socket)?.st_ino, &call.process);
            self.responder.replace_fd(call, fd, &socket, flags.contains(OFlags::CLOEXEC))
        });
        self.responder.answer(call, injected.map_or_else(Answer::Fail, |()| Answer::Return(0)));
    }
}

/// The kernel's name for the protocol of the call's socket, such as `TCPv6`.
fn protocol(call: &InterceptedCall) -> Option<[u8; 32]> {
    let mut name = [0; 32];
    let socket = format!("/proc/{}/fd/{}", call.tid, call.int(0));
    rustix::fs::getxattr(socket, "system.sockprotoname", &mut name).ok()?;
    Some(name)
}

/// Does `work`, which may block, on a thread of its own.
fn on_own_thread<T: 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl FnOnce(Done<T>) -> Option<Ticket> {
    |done| {
        let thread = std::thread::Builder::new().spawn(move || done(work()));
        thread.ok().map(|thread| Box::new(thread) as Ticket)
    }
}

fn dial_ip(to: SocketAddr) -> Result<OwnedFd, Errno> {
    // The replaced socket's options are lost. `TCP_NODELAY` is the one that programs depend on.
    let stream =
        TcpStream::connect(to).and_then(|stream| stream.set_nodelay(true).map(|()| stream));
    stream.map(Into::into).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}

fn dial_unix(address: &SocketAddrUnix, kind: SocketType) -> Result<OwnedFd, Errno> {
    let socket = net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
    rustix::io::retry_on_intr(|| net::connect(&socket, address))?;
    Ok(socket)
}
