//! Every system call that the filter singles out, and what its arguments mean. The filter and
//! the observer both read this one table.

use libc::*;

/// A test of the low 32 bits of an argument. Every argument tested is that narrow in the kernel.
#[derive(Clone, Copy, Debug)]
pub(super) struct ArgTest {
    pub arg: usize,
    pub mask: u32,
    pub value: u32,
    pub equal: bool,
}

impl ArgTest {
    pub fn holds(&self, args: &[u64; 6]) -> bool {
        (args[self.arg] as u32 & self.mask == self.value) == self.equal
    }
}

const fn is(arg: usize, value: c_int) -> ArgTest {
    ArgTest { arg, mask: !0, value: value as u32, equal: true }
}

const fn not(arg: usize, value: c_int) -> ArgTest {
    ArgTest { equal: false, ..is(arg, value) }
}

const fn lacks(arg: usize, bits: c_int) -> ArgTest {
    ArgTest { mask: bits as u32, ..is(arg, 0) }
}

const fn has(arg: usize, bits: c_int) -> ArgTest {
    ArgTest { equal: false, ..lacks(arg, bits) }
}

const fn socket_type(value: c_int) -> ArgTest {
    ArgTest { mask: 0xf, ..is(1, value) }
}

/// The sandboxes in which a rule applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Applies {
    Always,
    /// Under full observation.
    Watched,
    /// There are no namespaces: network, processes and IPC are the host's.
    Shared,
    WatchedOrShared,
    /// Shared, and Landlock does not keep signals inside.
    UnscopedSignals,
}

/// The arguments that name a file. With no `dir` a relative path starts at the working
/// directory; with no `path` the file is `dir` itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathArgs {
    pub dir: Option<usize>,
    pub path: Option<usize>,
}

impl PathArgs {
    /// The index of the argument that follows the name.
    pub fn next(self) -> usize {
        self.path.or(self.dir).map_or(0, |last| last + 1)
    }
}

const fn path(path: usize) -> PathArgs {
    PathArgs { dir: None, path: Some(path) }
}

const fn at(dir: usize) -> PathArgs {
    PathArgs { dir: Some(dir), path: Some(dir + 1) }
}

const FD: PathArgs = PathArgs { dir: Some(0), path: None };

/// Where a call's flags are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flags {
    Fixed(c_int),
    Arg(usize),
    /// In the `open_how` that this argument points to.
    How(usize),
}

/// A call on a file. The flags are `O_*` for `Open`, `RENAME_*` for `Rename`, else `AT_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileCall {
    Open(PathArgs, Flags),
    Exec(PathArgs, Flags),
    /// `chdir`, or the `statx` of `ls`. It is refused only for a path that the sandbox cannot see.
    Lookup(PathArgs, Flags),
    Truncate(PathArgs),
    MakeFolder(PathArgs),
    MakeNode(PathArgs),
    Symlink(PathArgs),
    Link(PathArgs, PathArgs, Flags),
    Rename(PathArgs, PathArgs, Flags),
    Delete(PathArgs),
    /// A change of owner, times or attributes.
    SetAttributes(PathArgs, Flags),
    /// A change of mode, which is in the argument after the name.
    Chmod(PathArgs, Flags),
}

/// How a call names the process that it acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// This argument, as `kill` reads it: a negative number is a group.
    Pid(usize),
    /// The second argument, if the first has this value; else a group or a user.
    Which(c_int),
    /// The third argument of `fcntl(F_SETOWN)`: the process that gets a file's signals.
    Owner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Fails with `errno`, and is recorded as a denial. `routine` marks calls that C libraries make
    /// by themselves, which are no alarm.
    Refused {
        errno: c_int,
        rule: &'static str,
        routine: bool,
    },
    /// The filter returns this errno, or success for 0. Nothing is recorded, since programs fall
    /// back to another call.
    Silent(c_int),
    File(FileCall),
    Connect,
    Listen,
    /// Acts on a process, which must be one of the sandbox.
    OnProcess(Target),
    /// A `ptrace` request that begins to trace a thread.
    Attach,
}

/// One row of the table: how the filter and the observer treat one system call.
#[derive(Clone, Copy, Debug)]
pub struct CallRule {
    pub number: c_long,
    constant: &'static str,
    pub kind: Kind,
    pub(super) applies: Applies,
    /// The call passes untouched if all the tests of any one of these hold.
    pub(super) unless: &'static [&'static [ArgTest]],
}

impl CallRule {
    pub fn name(&self) -> &'static str {
        self.constant.trim_start_matches("SYS_")
    }
}

/// A call of a 32-bit or x32 program, whose numbers mean other things.
pub(super) const FOREIGN: CallRule = CallRule {
    number: -1,
    constant: "foreign ABI",
    kind: Kind::Refused { errno: ENOSYS, rule: "no 32-bit system calls", routine: false },
    applies: Applies::Always,
    unless: &[],
};

const fn refused(rule: &'static str) -> Kind {
    Kind::Refused { errno: EPERM, rule, routine: false }
}

const fn no_socket(errno: c_int, rule: &'static str) -> Kind {
    Kind::Refused { errno, rule, routine: true }
}

// Calls added since Linux 5.1 have the same number on both architectures.
mod recent {
    #![expect(non_upper_case_globals, reason = "named like libc's, which lacks them")]
    pub const SYS_fchmodat2: libc::c_long = 452;
    pub const SYS_setxattrat: libc::c_long = 463;
    pub const SYS_removexattrat: libc::c_long = 466;
    pub const SYS_open_tree_attr: libc::c_long = 467;
    pub const SYS_file_setattr: libc::c_long = 469;
}
use recent::{
    SYS_fchmodat2, SYS_file_setattr, SYS_open_tree_attr, SYS_removexattrat, SYS_setxattrat,
};

const NEW_NAMESPACE: c_int = CLONE_NEWNS
    | CLONE_NEWCGROUP
    | CLONE_NEWUTS
    | CLONE_NEWIPC
    | CLONE_NEWUSER
    | CLONE_NEWPID
    | CLONE_NEWNET;
const PLAIN_UNSHARE: c_int =
    CLONE_FILES | CLONE_FS | CLONE_SYSVSEM | CLONE_VM | CLONE_THREAD | CLONE_SIGHAND;
const NO_TYPING: [ArgTest; 2] = [not(1, TIOCSTI as c_int), not(1, TIOCLINUX as c_int)];
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;
const F_SETOWN_EX: c_int = 15;
const IOPRIO_WHO_PROCESS: c_int = 1;

const NO_FLAGS: Flags = Flags::Fixed(0);
const NO_FOLLOW: Flags = Flags::Fixed(AT_SYMLINK_NOFOLLOW);
const NO_FAST_OPEN: Kind =
    Kind::Refused { errno: EOPNOTSUPP, rule: "no TCP fast open on this tier", routine: false };

macro_rules! table {
    ($($applies:ident { $($($number:ident)|+ $(unless $([$($test:expr),+])or+)? => $kind:expr,)* })*) => {{
        use {FileCall::*, Flags::*, Kind::*};
        &[$($(table!(@row $applies, $kind, &[$($(&[$($test),+]),+)?], $($number)+),)*)*]
    }};
    (@row $applies:ident, $kind:expr, $unless:expr, $($number:ident)+) => {
        &[$(CallRule {
            number: $number,
            constant: stringify!($number),
            kind: $kind,
            applies: Applies::$applies,
            unless: $unless,
        }),+]
    };
}

/// The first row that applies to a sandbox decides a call.
const COMMON: &[&[CallRule]] = table! {
    UnscopedSignals {
        SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo
            => OnProcess(Target::Pid(0)),
        SYS_fcntl unless [not(1, F_SETOWN), not(1, F_SETOWN_EX)] => OnProcess(Target::Owner),
        // A descriptor could be swapped after the check.
        SYS_pidfd_open | SYS_pidfd_send_signal => Silent(ENOSYS),
        SYS_ioctl unless [NO_TYPING[0], NO_TYPING[1], not(1, FIOSETOWN), not(1, SIOCSPGRP)]
            => refused("no typing into a terminal or signalling through a socket"),
    }
    Shared {
        // A datagram socket, even one of a pair, can send to any address with no `connect`.
        SYS_socket | SYS_socketpair unless [is(0, AF_UNIX), socket_type(SOCK_STREAM)]
            or [is(0, AF_UNIX), socket_type(SOCK_SEQPACKET)]
            or [is(0, AF_INET), socket_type(SOCK_STREAM), is(2, 0)]
            or [is(0, AF_INET), socket_type(SOCK_STREAM), is(2, IPPROTO_TCP)]
            or [is(0, AF_INET6), socket_type(SOCK_STREAM), is(2, 0)]
            or [is(0, AF_INET6), socket_type(SOCK_STREAM), is(2, IPPROTO_TCP)]
            or [is(0, AF_NETLINK), is(2, NETLINK_ROUTE)]
            => no_socket(EACCES, "only TCP and Unix stream sockets on this tier"),
        // Joining a group makes the kernel send a report, even for a socket that cannot send.
        SYS_setsockopt unless [not(1, IPPROTO_IP), not(1, IPPROTO_IPV6)]
            or [is(1, IPPROTO_IP), not(2, IP_ADD_MEMBERSHIP), not(2, IP_ADD_SOURCE_MEMBERSHIP),
                not(2, MCAST_JOIN_GROUP), not(2, MCAST_JOIN_SOURCE_GROUP)]
            or [is(1, IPPROTO_IPV6), not(2, IPV6_ADD_MEMBERSHIP), not(2, IPV6_JOIN_ANYCAST),
                not(2, MCAST_JOIN_GROUP), not(2, MCAST_JOIN_SOURCE_GROUP)]
            => refused("no multicast on this tier"),
        SYS_sendto | SYS_sendmmsg unless [lacks(3, MSG_FASTOPEN)] => NO_FAST_OPEN,
        SYS_sendmsg unless [lacks(2, MSG_FASTOPEN)] => NO_FAST_OPEN,
        SYS_shmget | SYS_shmat | SYS_shmctl | SYS_msgget | SYS_msgsnd | SYS_msgrcv | SYS_msgctl
            | SYS_semget | SYS_semop | SYS_semtimedop | SYS_semctl | SYS_mq_open | SYS_mq_unlink
            => refused("no IPC objects on this tier: they are the host's"),
        SYS_prlimit64 | SYS_sched_setaffinity | SYS_sched_setattr | SYS_sched_setparam
            | SYS_sched_setscheduler unless [is(0, 0)] => OnProcess(Target::Pid(0)),
        SYS_setpriority unless [is(0, PRIO_PROCESS as c_int), is(1, 0)]
            => OnProcess(Target::Which(PRIO_PROCESS as c_int)),
        SYS_ioprio_set unless [is(0, IOPRIO_WHO_PROCESS), is(1, 0)]
            => OnProcess(Target::Which(IOPRIO_WHO_PROCESS)),
        // With no user namespace, vetto could not read the `connect` addresses of an undumpable
        // process.
        SYS_prctl unless [not(0, PR_SET_DUMPABLE)] or [not(1, 0)] => Silent(0),
    }
    Always {
        // Their arguments are in memory, where a filter cannot look.
        SYS_clone3 | SYS_io_uring_setup | SYS_io_uring_enter | SYS_io_uring_register
            => Silent(ENOSYS),
        SYS_clone unless [lacks(0, NEW_NAMESPACE)] => refused("no new namespaces"),
        SYS_unshare unless [lacks(0, !PLAIN_UNSHARE)] => refused("no new namespaces"),
        SYS_setns => refused("no other namespaces"),
        SYS_mount | SYS_umount2 | SYS_pivot_root | SYS_chroot | SYS_fsopen | SYS_fsconfig
            | SYS_fsmount | SYS_fspick | SYS_move_mount | SYS_open_tree | SYS_open_tree_attr
            | SYS_mount_setattr => refused("no mounts"),
        SYS_open_by_handle_at => refused("no opening by handle"),
        SYS_seccomp unless [not(0, SECCOMP_SET_MODE_FILTER as c_int)]
            or [lacks(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int)]
            => refused("no new seccomp listeners"),
        SYS_bpf => refused("no bpf"),
        SYS_userfaultfd => refused("no userfaultfd"),
        SYS_keyctl | SYS_add_key | SYS_request_key => refused("no kernel keyrings"),
        SYS_ioctl unless [NO_TYPING[0], NO_TYPING[1]] => refused("no typing into a terminal"),
        // A network namespace does not confine every family: vsock leads to the hypervisor.
        SYS_socket | SYS_socketpair
            unless [is(0, AF_UNIX)] or [is(0, AF_INET)] or [is(0, AF_INET6)] or [is(0, AF_NETLINK)]
            => Refused { errno: EAFNOSUPPORT, rule: "only Unix, IP and netlink sockets", routine: false },
    }
    WatchedOrShared {
        SYS_connect => Connect,
        SYS_listen => Listen,
    }
    Watched {
        // The other requests work only on a thread that the caller traces already.
        SYS_ptrace unless [not(0, PTRACE_TRACEME as c_int), not(0, PTRACE_ATTACH as c_int), not(0, PTRACE_SEIZE as c_int)]
            => Attach,
        // Bun resolves a path with a plain `O_PATH` open. The usual ones, for a folder or a link, pass.
        SYS_openat unless [has(2, O_PATH), has(2, O_DIRECTORY | O_NOFOLLOW)] => File(Open(at(0), Arg(2))),
        SYS_openat2 => File(Open(at(0), How(2))),
        SYS_execve => File(Exec(path(0), NO_FLAGS)),
        SYS_execveat => File(Exec(at(0), Arg(4))),
        SYS_chdir => File(Lookup(path(0), NO_FLAGS)),
        // Watching every stat would be too slow. Only `ls` leaves the file type out of its mask, so
        // this catches its calls alone.
        SYS_statx unless [not(0, AT_FDCWD)] or [has(3, STATX_TYPE as c_int)] => File(Lookup(at(0), NO_FOLLOW)),
        SYS_truncate => File(Truncate(path(0))),
        SYS_mkdirat => File(MakeFolder(at(0))),
        SYS_mknodat => File(MakeNode(at(0))),
        SYS_symlinkat => File(Symlink(at(1))),
        SYS_linkat => File(Link(at(0), at(2), Arg(4))),
        SYS_renameat => File(Rename(at(0), at(2), NO_FLAGS)),
        SYS_renameat2 => File(Rename(at(0), at(2), Arg(4))),
        SYS_unlinkat => File(Delete(at(0))),
        SYS_fchmod => File(Chmod(FD, NO_FLAGS)),
        SYS_fchown | SYS_fsetxattr | SYS_fremovexattr => File(SetAttributes(FD, NO_FLAGS)),
        SYS_setxattr | SYS_removexattr => File(SetAttributes(path(0), NO_FLAGS)),
        SYS_lsetxattr | SYS_lremovexattr => File(SetAttributes(path(0), NO_FOLLOW)),
        SYS_fchmodat => File(Chmod(at(0), NO_FLAGS)),
        SYS_setxattrat | SYS_removexattrat => File(SetAttributes(at(0), Arg(2))),
        SYS_fchmodat2 => File(Chmod(at(0), Arg(3))),
        SYS_utimensat => File(SetAttributes(at(0), Arg(3))),
        SYS_fchownat | SYS_file_setattr => File(SetAttributes(at(0), Arg(4))),
    }
};

/// The older forms, which AArch64 never had.
#[cfg(target_arch = "x86_64")]
const OLDER: &[&[CallRule]] = table! {
    Watched {
        SYS_open unless [has(1, O_PATH)] => File(Open(path(0), Arg(1))),
        SYS_creat => File(Open(path(0), Fixed(O_CREAT | O_WRONLY | O_TRUNC))),
        SYS_mkdir => File(MakeFolder(path(0))),
        SYS_mknod => File(MakeNode(path(0))),
        SYS_symlink => File(Symlink(path(1))),
        SYS_link => File(Link(path(0), path(1), NO_FLAGS)),
        SYS_rename => File(Rename(path(0), path(1), NO_FLAGS)),
        SYS_unlink | SYS_rmdir => File(Delete(path(0))),
        SYS_chmod => File(Chmod(path(0), NO_FLAGS)),
        SYS_chown | SYS_utime | SYS_utimes => File(SetAttributes(path(0), NO_FLAGS)),
        SYS_lchown => File(SetAttributes(path(0), NO_FOLLOW)),
        SYS_futimesat => File(SetAttributes(at(0), NO_FLAGS)),
    }
};
#[cfg(target_arch = "aarch64")]
const OLDER: &[&[CallRule]] = &[];

/// Where the name is, if `syscall` looks for an existing file. The filter lets most of these pass.
pub fn looked_up_by(syscall: &super::Syscall) -> Option<PathArgs> {
    const AT: [c_long; 6] =
        [SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2, SYS_openat, SYS_openat2];
    #[cfg(target_arch = "x86_64")]
    const PLAIN: [c_long; 6] = [SYS_execve, SYS_chdir, SYS_stat, SYS_lstat, SYS_access, SYS_open];
    #[cfg(target_arch = "aarch64")]
    const PLAIN: [c_long; 2] = [SYS_execve, SYS_chdir];
    let number = &syscall.number;
    if AT.contains(number) { Some(at(0)) } else { PLAIN.contains(number).then_some(path(0)) }
}

/// The `AUDIT_ARCH_*` of this program's own calls.
#[cfg(target_arch = "x86_64")]
pub(super) const ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub(super) const ARCH: u32 = 0xc000_00b7;

/// The first call that is newer than this table. Such a call could do what the table refuses or
/// watches, so it fails as on an older kernel.
pub(super) const FIRST_UNKNOWN: u32 = SYS_file_setattr as u32 + 1;

/// x32 calls have this bit in their number; no native call comes near it.
pub(super) const FIRST_FOREIGN: u32 = 0x4000_0000;

pub(super) fn all() -> impl Iterator<Item = &'static CallRule> {
    COMMON.iter().chain(OLDER).copied().flatten()
}
