//! Uses of the desktop and of the user's keys that take more than one grant. Their programs look
//! for the second part with `stat`, which leaves no denial, so the first denial names all of it.

use std::env::var_os;
use std::path::{Path, PathBuf};

use crate::policy::HintValue::{self, Fixed, RefusedPath, RefusedPathWithoutExtension};
use crate::policy::{Hint, Policy};

/// Where X servers listen.
pub const X11_SOCKETS: &str = "/tmp/.X11-unix/";
/// .NET keeps its named locks here, whatever `$TMPDIR` says. It reads them before it writes.
const DOTNET_LOCKS: &str = "/tmp/.dotnet";
const GPG_AGENT: &str = "S.gpg-agent";

/// The hints for X11, .NET, gpg and signing with ssh.
pub fn hints(policy: &Policy) -> Vec<Hint> {
    let home = &policy.home;
    let cookie = var_os("XAUTHORITY").map_or_else(|| home.join(".Xauthority"), PathBuf::from);
    let x11 = vec![("--allow-write", RefusedPath), ("--uncover", Fixed(cookie))];
    let mut ssh = vec![("--uncover", RefusedPath)];
    match var_os("SSH_AUTH_SOCK") {
        Some(agent) => ssh.extend([
            ("--env", Fixed("SSH_AUTH_SOCK".into())),
            ("--allow-write", Fixed(agent.into())),
        ]),
        None => ssh.push(("--uncover", RefusedPathWithoutExtension)),
    }
    let keys = home.join(".gnupg");
    let gpg = gnupg_options(&keys, policy.capabilities().mounts);
    let dotnet = vec![("--allow-write", Fixed(DOTNET_LOCKS.into()))];
    vec![
        Hint { program: "*", folder: X11_SOCKETS.into(), extension: None, options: x11 },
        Hint { program: "*", folder: DOTNET_LOCKS.into(), extension: None, options: dotnet },
        Hint { program: "gpg*", folder: keys, extension: None, options: gpg },
        Hint { program: "ssh-keygen", folder: "/".into(), extension: Some("pub"), options: ssh },
    ]
}

/// The user's own gpg-agent signs, if one listens. Otherwise gpg starts one among the `keys`.
fn gnupg_options(keys: &Path, has_mounts: bool) -> Vec<(&'static str, HintValue)> {
    let runtime = var_os("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join("gnupg"));
    let mut folders = runtime.into_iter().chain([keys.to_owned()]);
    let agent_folder = folders.find(|folder| folder.join(GPG_AGENT).exists());
    let mut options = vec![("--uncover", Fixed(keys.into()))];
    // Only a mount tells gpg that the folder is read-only, and that it need not lock it.
    if agent_folder.is_none() || !has_mounts {
        options.push(("--allow-write", Fixed(keys.into())));
    }
    if let Some(folder) = agent_folder {
        // gpg takes sockets only from a folder that has the host's strict mode.
        if folder != keys {
            options.push(("--allow-read", Fixed(folder.clone())));
        }
        let sockets = [GPG_AGENT, "S.keyboxd"].map(|name| folder.join(name)).into_iter();
        options.extend(sockets.filter(|it| it.exists()).map(|it| ("--allow-write", Fixed(it))));
    }
    options
}

/// The folder of keys, if gpg is to use sockets in it. Through a redirected home, their paths would
/// be too long to connect to.
pub fn gnupg_home(policy: &Policy) -> Option<PathBuf> {
    let keys = policy.home.join(".gnupg");
    let granted = || policy.write.iter().map(|rule| &rule.value);
    let elsewhere = granted().any(|path| path.ends_with(GPG_AGENT) && !path.starts_with(&keys));
    (!elsewhere && granted().any(|path| *path == keys)).then_some(keys)
}
