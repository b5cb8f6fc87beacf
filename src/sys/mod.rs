//! The only unsafe code: thin, safe wrappers around kernel interfaces that no library wraps.

#[cfg(target_os = "linux")]
pub mod lease;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
pub mod nss;
mod pid;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
pub mod procfs;
#[cfg(target_os = "linux")]
pub mod socket;
#[cfg(target_os = "linux")]
pub mod trace;
pub mod tty;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use pid::{HostPid, InnerPid};

/// Locks `mutex`, even if a thread has panicked with it: the session must still end in order.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
