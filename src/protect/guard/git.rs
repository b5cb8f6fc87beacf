//! Git's own files as the sandbox gets them: the exclusions have the secrets added.
//! A read of one also shows what git is about to do.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Guard, give};
use crate::fs::{key, read_no_symlinks, real_path};
use crate::git::{self, OwnFile, Repository, config};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::pattern::literal;
use crate::policy::{Access, Rule, Verdict};
use crate::secrets::{self, Guard as Secrets};
use crate::sys::HostPid;
use crate::sys::procfs;

/// A running `git`, as its own memory tells it.
pub struct Command {
    pid: HostPid,
    /// Such as `fetch`.
    pub name: String,
    /// The words after that, without the options.
    operands: Vec<PathBuf>,
}

impl Command {
    pub fn of(attempt: &Guarded) -> Option<Self> {
        let pid = attempt.host_pid;
        let line = attempt.is_git().then(|| procfs::read(pid, "cmdline"))??;
        let mut words = line.split(|&byte| byte == 0).skip(1).filter(|word| !word.is_empty());
        let name = loop {
            match words.next()? {
                b"-c" | b"-C" | b"--git-dir" | b"--work-tree" => _ = words.next(),
                [b'-', ..] => {}
                name => break String::from_utf8_lossy(name).into_owned(),
            }
        };
        let operands = words.filter(|word| !word.starts_with(b"-"));
        let operands = operands.map(|word| OsStr::from_bytes(word).into()).collect();
        Some(Self { pid, name, operands })
    }

    /// Whether `attempt` is made by `git NAME`.
    pub fn is(attempt: &Guarded, name: &str) -> bool {
        Self::of(attempt).is_some_and(|command| command.name == name)
    }

    fn folder(&self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{}/cwd", self.pid)).ok()
    }

    /// The folders that it may use as a remote, by the settings in `config`.
    fn local_remotes(&self, config: &Path) -> Vec<PathBuf> {
        if !matches!(&*self.name, "fetch" | "pull" | "push" | "ls-remote") {
            return Vec::new();
        }
        let named = self.operands.first().map_or(Path::new("origin"), PathBuf::as_path);
        let settings = config::read(config).into_iter();
        let addresses = settings
            .filter(|it| it.name == "remote.*.url" && Path::new(&it.subsection) == named)
            .filter_map(|it| it.value.map(PathBuf::from));
        let local = |address: PathBuf| match address.strip_prefix("file:") {
            Ok(rest) => Some(Path::new("/").join(rest)),
            Err(_) => Some(self.folder()?.join(address)),
        };
        addresses.chain([named.to_owned()]).filter_map(local).collect()
    }
}

impl Guard {
    /// Notes what git is about to do, from its read of a repository's configuration.
    pub(super) fn note_read_of_config(&self, attempt: &Guarded) {
        let (path, Some(command)) = (&attempt.path, Command::of(attempt)) else { return };
        if command.name == "repack"
            && let Some(git_dir) = path.parent()
        {
            self.0.journal.origins.look_at(git_dir);
        }
        self.report_unseen(attempt, command.local_remotes(path));
    }

    /// What the sandbox sees of `content`, if `path` is git's configuration and has a credential.
    pub(super) fn without_credentials(&self, path: &Path, content: &[u8]) -> Option<Vec<u8>> {
        let hides = OwnFile::at(key(path)) == Some(OwnFile::Config)
            && !self.0.parts.view.load().rules.is_uncovered(path, &Rule::default());
        hides.then(|| secrets::git_stand_in(content)).flatten()
    }

    /// Reports the folders in `objects/info/alternates` that git is about to miss.
    pub(super) fn read_alternates(&self, attempt: &Guarded) -> Option<Ruling> {
        let objects = attempt.path.parent()?.parent()?;
        let list = read_no_symlinks(&attempt.path, git::MAX_BYTES).ok()?;
        let lines = list.split(|&byte| byte == b'\n').map(OsStr::from_bytes);
        self.report_unseen(attempt, lines.map(|line| objects.join(line)).take(100).collect());
        None
    }

    /// Git looks for a repository with `stat`, which is not watched, and gives up with no open
    /// that could be refused. So the denial is recorded for it here.
    fn report_unseen(&self, attempt: &Guarded, folders: Vec<PathBuf>) {
        let view = self.0.parts.view.load();
        for path in folders.iter().filter(|path| path.is_dir()).map(|path| real_path(path)) {
            let mut inside = std::ffi::OsString::from(format!("/proc/{}/root", attempt.host_pid));
            inside.push(&path);
            if let Verdict::Unseen(refusal) = view.check(&path, Access::Read, "git")
                && !Path::new(&inside).exists()
            {
                let call = Call::Open { flags: libc::O_RDONLY, mode: 0 };
                self.report_denial(&Guarded { path, call, ..attempt.clone() }, &refusal, false);
            }
        }
    }

    /// Git's `info/exclude`, with the untracked secrets added for the commands that would pick
    /// them up, and the protected files for those that would remove them.
    /// `git status` gets it as it is, and so says what it says outside.
    pub(super) fn read_exclusions(&self, secrets: &Secrets, attempt: &Guarded) -> Option<Ruling> {
        let view = self.0.parts.view.load();
        let command =
            Command::of(attempt).filter(|it| matches!(&*it.name, "add" | "stash" | "clean"))?;
        let secrets = secrets.untracked();
        let top = Repository::around(&command.folder()?.join(".git"))?.top;
        let kept = view.findings.protected_files.iter().filter(|_| command.name != "add");
        let mut list = read_no_symlinks(&attempt.path, git::MAX_BYTES).ok()?;
        for relative in secrets.iter().chain(kept).flat_map(|it| it.strip_prefix(&top)) {
            list.extend(format!("\n/{}\n", literal(relative).replace('\n', "?")).bytes());
        }
        Some(give(&list))
    }
}
