//! Keeps a session alive after its user logs out, on a host with systemd.
//!
//! systemd ends processes by cgroup, whatever their parents or terminals are. A login's cgroup goes
//! at logout if logind has `KillUserProcesses=yes`. The user's own manager, with every scope in it,
//! goes at the last logout unless the user lingers.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Not `$PATH`, which may name folders of a project.
const PROGRAM_FOLDERS: [&str; 3] = ["/usr/bin", "/bin", "/run/current-system/sw/bin"];
const MOVE_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    /// The scope of a login, as over ssh.
    Login,
    /// A unit of the user's own manager, as in a desktop's terminal.
    UserManager,
    /// A system service, a container, or a host without systemd.
    Elsewhere,
}

fn own_cgroup() -> String {
    fs::read_to_string("/proc/self/cgroup").unwrap_or_default()
}

fn place(cgroups: &str) -> Place {
    let has = |start: &str, end: &str| {
        cgroups.split(['/', '\n']).any(|unit| unit.starts_with(start) && unit.ends_with(end))
    };
    if has("user@", ".service") {
        Place::UserManager
    } else if has("session-", ".scope") {
        Place::Login
    } else {
        Place::Elsewhere
    }
}

fn lingers() -> bool {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    user.is_some_and(|user| Path::new("/var/lib/systemd/linger").join(user.name).exists())
}

/// Whether a scope of the user's manager lasts at least as long as `place`.
fn wants_scope(place: Place, lingers: impl FnOnce() -> bool) -> bool {
    place == Place::UserManager || place == Place::Login && lingers()
}

/// The output of a `busctl` that succeeded.
fn busctl(arguments: &str) -> Option<String> {
    let folders = PROGRAM_FOLDERS.iter().map(Path::new);
    let program = folders.map(|folder| folder.join("busctl")).find(|path| path.exists())?;
    let mut command = Command::new(program);
    command.arg("--timeout=2").args(arguments.split(' ')).stdin(Stdio::null());
    let output = command.output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}

/// Moves this process to a scope of its own, if that outlasts the one that it is in. Call it before
/// any child is started.
pub fn enter_own_scope() {
    if !wants_scope(place(&own_cgroup()), lingers) {
        return;
    }
    let pid = std::process::id();
    let unit = format!("vetto-{pid}.scope");
    let started = busctl(&format!(
        "--user call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager \
        StartTransientUnit ssa(sv)a(sa(sv)) {unit} fail 2 PIDs au 1 {pid} CollectMode s inactive-or-failed 0"
    ));
    // systemd answers before it has moved the process.
    let began = Instant::now();
    while started.is_some() && !own_cgroup().contains(&unit) && began.elapsed() < MOVE_TIME {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Why a logout would end the sessions that are started from here, if it would.
pub fn why_logout_kills() -> Option<&'static str> {
    let kills = || {
        let property = "get-property org.freedesktop.login1 /org/freedesktop/login1 \
            org.freedesktop.login1.Manager KillUserProcesses";
        busctl(property).is_some_and(|value| value.trim() == "b true")
    };
    cause(place(&own_cgroup()), lingers(), kills)
}

fn cause(place: Place, lingers: bool, kills: impl FnOnce() -> bool) -> Option<&'static str> {
    match place {
        _ if lingers => None,
        Place::UserManager => Some("systemd ends your processes at your last logout"),
        Place::Login if kills() => Some("logind has KillUserProcesses=yes"),
        Place::Login | Place::Elsewhere => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_is_taken_only_where_it_lasts_longer() {
        let ssh = place("0::/user.slice/user-1000.slice/session-4.scope\n");
        let desktop =
            place("0::/user.slice/user-1000.slice/user@1000.service/app.slice/vte-spawn-1.scope\n");
        let container = place("0::/\n");
        // Without lingering, the login's scope is what keeps the user's manager alive.
        assert_eq!(
            [ssh, desktop, container].map(|it| wants_scope(it, || false)),
            [false, true, false]
        );
        assert_eq!(
            [ssh, desktop, container].map(|it| wants_scope(it, || true)),
            [true, true, false]
        );
        let killed = |place, lingers, kills| cause(place, lingers, || kills).is_some();
        assert!(killed(ssh, false, true) && killed(desktop, false, false));
        assert!(
            !killed(ssh, false, false)
                && !killed(ssh, true, true)
                && !killed(container, false, true)
        );
    }
}
