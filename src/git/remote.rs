//! Asks a remote which commits are on its branches.
//!
//! A remote on this machine is read like any repository. For any other, the host's own git runs in
//! an empty folder of vetto's, with the address and the transport settings that the user gave. It
//! reads no object, hook or reference that a sandbox can write, and sends nothing that one chose.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{Commit, Objects, Oid, Repository, commits, config, parse_ref_list, refs};
use crate::fs::{Folder, normalize, real_path};

const TIMEOUT: Duration = Duration::from_secs(15);
/// How long a remote that gave no answer is not asked again.
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// How far back a branch is followed that has moved on since the session fetched it.
const DEPTH: &str = "--depth=200";
/// The most of such branches.
const MAX_BRANCHES: usize = 8;

#[derive(Clone, Debug)]
pub struct Remote {
    pub name: String,
    pub address: String,
    repository: Repository,
    /// The settings that say how to reach it, by their full names.
    transport: Vec<(String, String)>,
}

/// How git may be run on the host.
pub struct HostGit<'a> {
    pub is_offline: bool,
    /// Where to make its empty folder.
    pub scratch: PathBuf,
    /// Whether no sandbox can change what is at a path.
    pub is_fixed: &'a dyn Fn(&Path) -> bool,
}

pub fn configured(repository: &Repository, home: &Path) -> Vec<Remote> {
    let file = repository.common_dir.join("config");
    let settings = config::read_with_includes([file], home, |it| Some(real_path(it)));
    let settings =
        Vec::from_iter(settings.into_iter().filter_map(|(_, it)| Some((it.value.clone()?, it))));
    let is_transport = |name: &str| {
        ["http.", "url.", "credential.", "core.sshcommand"].iter().any(|it| name.starts_with(it))
    };
    let transport = settings.iter().filter(|(_, it)| is_transport(&it.name));
    let transport = Vec::from_iter(
        transport.map(|(value, it)| (it.name.replacen('*', &it.subsection, 1), value.clone())),
    );
    let remote = |(address, setting): (String, config::Setting)| Remote {
        name: setting.subsection,
        address,
        repository: repository.clone(),
        transport: transport.clone(),
    };
    settings.into_iter().filter(|(_, it)| it.name == "remote.*.url").map(remote).collect()
}

/// The addresses in a `.gitmodules` file. A relative one starts at an `outer` repository's remote.
pub fn submodule_addresses(modules: &[u8], outer: &[Remote]) -> Vec<String> {
    let settings = config::parse(&String::from_utf8_lossy(modules)).unwrap_or_default();
    let resolve = |url: &str, remote: &Remote| {
        let (mut base, mut rest) =
            (remote.address.trim_end_matches('/'), url.strip_prefix("./").unwrap_or(url));
        while let Some(below) = rest.strip_prefix("../") {
            (base, rest) = (base.rsplit_once('/').map_or(base, |(above, _)| above), below);
        }
        format!("{base}/{rest}")
    };
    let mut addresses = Vec::new();
    for url in config::values(&settings, "submodule.*.url") {
        if url.starts_with("./") || url.starts_with("../") {
            addresses.extend(outer.iter().map(|remote| resolve(url, remote)));
        } else {
            addresses.push(url.to_owned());
        }
    }
    addresses
}

impl Remote {
    /// Git's folder of the remote, if it is on this machine.
    pub fn folder(&self) -> Option<PathBuf> {
        let path = self.address.strip_prefix("file://").unwrap_or(&self.address);
        if path.split('/').next()?.contains(':') {
            return None;
        }
        let top = real_path(&normalize(&self.repository.top.join(path)));
        let bare = || if top.exists() { top.clone() } else { top.with_added_extension("git") };
        Some(Repository::at(&top).map_or_else(bare, |it| it.common_dir))
    }
}

/// What remotes have said, so that the files of one checkout cost one question.
#[derive(Default)]
pub struct Answers {
    /// By address, the commits that are on its branches.
    present: HashMap<String, HashSet<Oid>>,
    /// When each remote was found to lack these commits.
    absent: HashMap<(String, Vec<Oid>), Instant>,
    /// By address, when and why a remote gave no answer.
    failed: HashMap<String, (Instant, String)>,
}

impl Answers {
    /// Whether a branch of `remote` leads to one of the `wanted` commits. `read` gives the commits
    /// of the local repository that are worth following.
    pub fn has_any(
        &mut self,
        host: &HostGit,
        remote: &Remote,
        wanted: &[Oid],
        read: &dyn Fn(&Oid) -> Option<Commit>,
    ) -> Result<bool, String> {
        let present = self.present.entry(remote.address.clone()).or_default();
        if wanted.is_empty() || wanted.iter().any(|id| present.contains(id)) {
            return Ok(!wanted.is_empty());
        }
        let question = (remote.address.clone(), wanted.to_vec());
        self.absent.retain(|_, when| when.elapsed() < TIMEOUT);
        self.failed.retain(|_, (when, _)| when.elapsed() < RETRY_AFTER);
        if let Some((_, cause)) = self.failed.get(&remote.address) {
            return Err(cause.clone());
        } else if self.absent.contains_key(&question) {
            return Ok(false);
        }
        match ask(host, remote, wanted, read) {
            Ok(commits) => present.extend(commits),
            Err(cause) => {
                self.failed.insert(question.0, (Instant::now(), cause.to_string()));
                return Err(cause.to_string());
            }
        }
        self.absent.insert(question, Instant::now());
        Ok(wanted.iter().any(|id| present.contains(id)))
    }
}

/// Commits that are on the branches of `remote`.
fn ask(
    host: &HostGit,
    remote: &Remote,
    wanted: &[Oid],
    read: &dyn Fn(&Oid) -> Option<Commit>,
) -> io::Result<HashSet<Oid>> {
    let reach = |branches: &mut dyn Iterator<Item = &Oid>, more: Option<&Objects>| {
        let read_either = |id: &Oid| read(id).or_else(|| more?.commit(id).ok());
        HashSet::from_iter(commits(branches.copied(), read_either).map(|(id, _)| id))
    };
    if let Some(folder) = remote.folder() {
        let folder = Folder::open(&folder)?;
        let refs = refs(&folder);
        let mut branches =
            refs.iter().filter(|(name, _)| name.starts_with("refs/heads/")).map(|(_, id)| id);
        return Ok(reach(&mut branches, Some(&Objects::beneath(&folder)?)));
    }
    if host.is_offline {
        return Err(io::Error::other("the network is off"));
    }
    let scratch = tempfile::Builder::new().prefix(".remote-").tempdir_in(&host.scratch)?;
    let run = |arguments: &[&str]| run_git(host, remote, scratch.path(), arguments);
    let format = if wanted[0].as_bytes().len() == 32 { "sha256" } else { "sha1" };
    run(&["init", "-q", "--bare", "--template=", &format!("--object-format={format}")])?;
    let branches = parse_ref_list(&run(&["ls-remote", "--heads", "origin"])?);
    let present = reach(&mut branches.values(), None);
    // The branches that have moved on since the session fetched the wanted commits from them.
    let local = refs(&Folder::open(&remote.repository.common_dir)?);
    let has_moved = |(name, id): &(&String, &Oid)| {
        let tracking = name.replacen("refs/heads", &format!("refs/remotes/{}", remote.name), 1);
        let fetched = reach(&mut local.get(&tracking).into_iter(), None);
        !present.contains(id)
            && wanted.iter().any(|it| fetched.contains(it) && !present.contains(it))
    };
    let moved = Vec::from_iter(
        branches.iter().filter(has_moved).take(MAX_BRANCHES).map(|(name, _)| &**name),
    );
    if moved.is_empty() {
        return Ok(present);
    }
    run(&[&["fetch", "-q", "--no-tags", "--filter=tree:0", DEPTH, "origin"], &moved[..]].concat())?;
    Ok(reach(&mut branches.values(), Some(&Objects::open(scratch.path())?)))
}

/// Runs git in the bare repository `folder`, where `origin` is `remote`. It cannot ask the user anything.
fn run_git(
    host: &HostGit,
    remote: &Remote,
    folder: &Path,
    arguments: &[&str],
) -> io::Result<String> {
    // A git that a session could have replaced must not run on the host.
    let folders =
        Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    let is_fixed = |path: &&PathBuf| path.is_absolute() && (host.is_fixed)(path);
    let folders = Vec::from_iter(folders.iter().filter(is_fixed));
    let program = folders.iter().map(|folder| folder.join("git")).find(|it| is_fixed(&it));
    let mut git = Command::new(program.ok_or_else(|| io::Error::other("the host has no git"))?);
    git.env("PATH", std::env::join_paths(folders).map_err(io::Error::other)?);
    let own =
        [("remote.origin.url", &*remote.address), ("gc.auto", "0"), ("maintenance.auto", "false")];
    let settings = remote.transport.iter().map(|(name, value)| (&**name, &**value)).chain(own);
    // In the environment, since other users can read a command line.
    for (index, (name, value)) in settings.enumerate() {
        git.env(format!("GIT_CONFIG_KEY_{index}"), name)
            .env(format!("GIT_CONFIG_VALUE_{index}"), value);
        git.env("GIT_CONFIG_COUNT", (index + 1).to_string());
    }
    for name in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
        git.env_remove(name);
    }
    git.env("GIT_DIR", folder).env("GIT_TERMINAL_PROMPT", "0").env("GIT_ASKPASS", "");
    git.env("SSH_ASKPASS", "false")
        .env("SSH_ASKPASS_REQUIRE", "force")
        .env("GCM_INTERACTIVE", "never");
    let mut output = tempfile::tempfile_in(folder)?;
    git.args(arguments).current_dir(folder).process_group(0);
    let mut child =
        git.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null()).spawn()?;
    let started = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() > TIMEOUT => {
                kill_process_group(Pid::from_child(&child), Signal::KILL)?
            }
            None => {}
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    if !status.success() {
        return Err(io::Error::other(format!(
            "`git {}` on the host ended with {status}",
            arguments[0]
        )));
    }
    let mut text = String::new();
    output.rewind()?;
    output.read_to_string(&mut text)?;
    Ok(text)
}
