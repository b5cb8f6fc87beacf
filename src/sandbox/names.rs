//! The sandbox's name service: its users, groups and hosts come from files alone.

use std::process::{Command, Stdio};

use super::plan::{Action, Step};

/// The most names of `/etc/hosts` that count as local. A longer list is one of blocked hosts.
const MAX_LOCAL_NAMES: usize = 256;

/// The files that send every other name lookup to the broker's stub.
pub fn steps(hostname: &str) -> Vec<Step> {
    let mut hosts =
        format!("127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.0.1 {hostname}\n");
    hosts.extend(local_names().iter().map(|(address, name)| format!("{address} {name}\n")));
    let switch = "passwd: files\ngroup: files\nhosts: files dns\n";
    // The host's ssh_config includes files of root. Inside, those seem to belong to `nobody`, and
    // ssh rejects them.
    let ssh = "# The sandbox has no system-wide ssh settings.\n";
    let files = [
        ("/etc/resolv.conf", Some("nameserver 127.0.0.53\n".into())),
        ("/etc/hosts", Some(hosts.into())),
        ("/etc/nsswitch.conf", Some(switch.into())),
        ("/etc/ssh/ssh_config", Some(ssh.into())),
        ("/etc/passwd", with_own_entry("passwd", rustix::process::getuid().as_raw())),
        ("/etc/group", with_own_entry("group", rustix::process::getgid().as_raw())),
    ];
    let cover =
        |(at, content): (&str, Option<Vec<u8>>)| Some(Step::new(at, Action::Cover(content?)));
    files.into_iter().filter_map(cover).collect()
}

/// The names that the host's `/etc/hosts` gives to its loopback, each after its address.
pub fn local_names() -> Vec<(std::net::IpAddr, String)> {
    let hosts = std::fs::read("/etc/hosts").unwrap_or_default();
    let mut names = Vec::new();
    for line in String::from_utf8_lossy(&hosts).lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let address = words.next().and_then(|word| word.parse::<std::net::IpAddr>().ok());
        if let Some(address) = address.filter(std::net::IpAddr::is_loopback) {
            let others = words.filter(|name| *name != "localhost");
            names.extend(others.map(|name| (address, name.to_owned())));
        }
        if names.len() >= MAX_LOCAL_NAMES {
            break;
        }
    }
    names
}

/// `/etc/DATABASE` with the entry for `id` added, if only a directory such as LDAP has it.
fn with_own_entry(database: &str, id: u32) -> Option<Vec<u8>> {
    let (file, id) = (std::fs::read(format!("/etc/{database}")).ok()?, id.to_string());
    if String::from_utf8_lossy(&file).lines().any(|line| line.split(':').nth(2) == Some(&id)) {
        return None;
    }
    // A statically linked vetto could not load the host's NSS modules itself.
    let mut getent = Command::new("/usr/bin/getent");
    let found = getent.args([database, &id]).env_clear().stdin(Stdio::null()).output().ok()?;
    let found = String::from_utf8(found.stdout).ok()?;
    // The second field can be a password's hash.
    let (name, rest) = found.lines().next()?.split_once(':')?;
    Some([format!("{name}:x:{}\n", rest.split_once(':')?.1).into_bytes(), file].concat())
}
