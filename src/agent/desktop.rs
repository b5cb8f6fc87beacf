//! Uses of the desktop and of the user's keys that take more than one grant. Their programs look
//! for the second part with `stat`, which leaves no denial, so the first denial names all of it.

use std::env::var_os;
use std::path::{Path, PathBuf};

use crate::policy::{Policy, Tier};

/// Where X servers listen.
pub const X11_SOCKETS: &str = "/tmp/.X11-unix/";
const GPG_AGENT: &str = "S.gpg-agent";

/// Options, each with its value.
type Way = Vec<(&'static str, PathBuf)>;

/// What allows `path`, if a grant of it alone would not do for `program`.
pub fn whole_way(path: &Path, program: &str, policy: &Policy) -> Option<Way> {
    let home = &policy.home;
    if path.starts_with(X11_SOCKETS) {
        let cookie = var_os("XAUTHORITY").map_or_else(|| home.join(".Xauthority"), PathBuf::from);
        Some(vec![("--allow-write", path.into()), ("--uncover", cookie)])
    } else if program.starts_with("gpg") && path.starts_with(home.join(".gnupg")) {
        Some(gnupg(home.join(".gnupg"), policy.tier))
    } else if program == "ssh-keygen" && path.extension()? == "pub" {
        let private = match var_os("SSH_AUTH_SOCK") {
            Some(agent) => vec![("--env", "SSH_AUTH_SOCK".into()), ("--allow-write", agent.into())],
            None => vec![("--uncover", path.with_extension(""))],
        };
        Some([vec![("--uncover", path.into())], private].concat())
    } else {
        None
    }
}

/// The user's own gpg-agent signs, if one listens. Otherwise gpg starts one among the `keys`.
fn gnupg(keys: PathBuf, tier: Tier) -> Way {
    let runtime = var_os("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join("gnupg"));
    let mut folders = runtime.into_iter().chain([keys.clone()]);
    let agents = folders.find(|folder| folder.join(GPG_AGENT).exists());
    let mut way = vec![("--uncover", keys.clone())];
    // Only a mount tells gpg that the folder is read-only, and that it need not lock it.
    way.extend((agents.is_none() || tier != Tier::Full).then(|| ("--allow-write", keys.clone())));
    if let Some(folder) = agents {
        // It takes sockets only from a folder that has the host's strict mode.
        way.extend((folder != keys).then(|| ("--allow-read", folder.clone())));
        let sockets = [GPG_AGENT, "S.keyboxd"].map(|name| folder.join(name)).into_iter();
        way.extend(sockets.filter(|it| it.exists()).map(|socket| ("--allow-write", socket)));
    }
    way
}

/// The folder of keys, if gpg is to use sockets in it. Through a redirected home, their paths would
/// be too long to connect to.
pub fn gnupg_home(policy: &Policy) -> Option<PathBuf> {
    let keys = policy.home.join(".gnupg");
    let granted = || policy.write.iter().map(|rule| &rule.value);
    let elsewhere = granted().any(|path| path.ends_with(GPG_AGENT) && !path.starts_with(&keys));
    (!elsewhere && granted().any(|path| *path == keys)).then_some(keys)
}
