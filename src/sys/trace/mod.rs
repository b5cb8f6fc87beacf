//! The kernel's means of refusing and watching system calls: seccomp and ptrace.

mod calls;
mod filter;
mod listener;
pub mod probe;
mod tracee;
mod waker;

pub use calls::{CallRule, FileCall, Flags, Kind, PathArgs, Target, looked_up_by};
pub use filter::{Filter, deafen};
pub use listener::{Answer, Listener, Notification, read_memory, write_memory};
pub use tracee::{ERESTARTNOINTR, ERESTARTSYS, Eintr, Ended, Stop, Syscall, SyscallStop, Tracee};
pub use waker::WaitWaker;
