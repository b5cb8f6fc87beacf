//! Finds the command, and what it and the programs on `PATH` need in order to run, wherever the
//! user installed them. Never a whole home.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::fs::Route;
use crate::policy::pattern::Pattern;
use crate::policy::{Places, Policy, Rule, Source};

/// The kernel's own limit on interpreters that are scripts.
const MAX_INTERPRETERS: usize = 4;

/// The file that `name` runs.
pub fn find(name: &OsStr, places: &Places) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        // The working folder holds no link, so a leading `..` needs no look at the disk.
        let (mut folder, mut rest) = (places.cwd.as_path(), Path::new(name));
        while let Ok(below) = rest.strip_prefix("..") {
            (folder, rest) = (folder.parent().unwrap_or(folder), below);
        }
        return Some(PathBuf::from_iter(folder.join(rest).components()))
            .filter(|path| path.exists());
    }
    let mut candidates = search_path().into_iter().map(|folder| places.cwd.join(folder).join(name));
    candidates.find(|path| runs(path))
}

fn runs(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    std::env::split_paths(&path).collect()
}

/// The real path of a file of the user's that is to be brought in, unless it is missing, denied,
/// or reached through a link that an agent could have planted.
pub fn source(path: &Path, policy: &Policy, places: &Places) -> Option<PathBuf> {
    let real = route(path, policy, places)?.end;
    may_copy(&real, real != path, policy, places).then_some(real)
}

/// Whether no rule denies the file at `real`, to which a link may have led.
pub fn may_copy(real: &Path, linked: bool, policy: &Policy, places: &Places) -> bool {
    let denies = |rule: &Rule| match rule.source {
        // The built-in rules hide an agent's login from all but that agent.
        Source::Default => linked && rule.value.starts_with('/') && real.starts_with(&rule.value),
        _ => Pattern::new(&rule.value).is_ok_and(|rule| rule.covers(real.as_os_str().as_bytes())),
    };
    !real.starts_with(&places.vetto_home) && !policy.deny.iter().any(denies)
}

/// The real path of `path`, unless it is missing or the session could change what it names.
pub fn fixed(path: &Path, policy: &Policy, places: &Places) -> Option<PathBuf> {
    route(path, policy, places).map(|route| route.end).filter(|end| !writable(end, policy, places))
}

/// The way to `path`, unless it is missing or has a link that the session could change.
fn route(path: &Path, policy: &Policy, places: &Places) -> Option<Route> {
    // Most paths that are asked about are missing, which one call shows.
    fs::symlink_metadata(path).ok()?;
    let route = Route::to(path).ok()?;
    route.links.iter().all(|(link, _)| !writable(link, policy, places)).then_some(route)
}

/// Whether a session can change what is at `path`. A grant of the whole home leaves out the way
/// to it and its dot-entries, and the root is never a project.
fn writable(path: &Path, policy: &Policy, places: &Places) -> bool {
    let dotted = |rest: &Path| rest.as_os_str().as_bytes().starts_with(b".");
    let spared =
        || places.home.starts_with(path) || path.strip_prefix(&places.home).is_ok_and(dotted);
    let project = Some(&places.project).filter(|project| project.parent().is_some());
    let mut tops = policy.write.iter().map(|rule| &rule.value).chain(project);
    tops.any(|top| path.starts_with(top) && !(places.home.starts_with(top) && spared()))
}

/// Whether `path` exists, and is neither a whole home nor a folder that many programs share.
pub fn may_show(path: &Path, policy: &Policy, places: &Places) -> bool {
    let whole = |real: PathBuf| {
        let shared = [".local/share", ".local/state", ".config", ".cache"];
        shared.iter().any(|folder| places.home.join(folder).starts_with(&real))
            || real.parent() == Some(Path::new("/home"))
            || ["/tmp", "/var/tmp", "/run", "/root"]
                .iter()
                .any(|top| Path::new(top).starts_with(&real))
    };
    fixed(path, policy, places).is_some_and(|real| !whole(real))
}

/// What must be readable, besides what already is, to run `program` and what is on `PATH`.
pub fn needed(program: Option<&Path>, policy: &Policy, places: &Places) -> Vec<PathBuf> {
    let mut search = Search { policy, places, found: Vec::new() };
    for folder in search_path() {
        if folder.is_absolute() {
            search.folder_of_programs(&folder);
        }
    }
    let mut next = program.map(Path::to_owned);
    for _ in 0..=MAX_INTERPRETERS {
        let Some(program) = next else { break };
        next = search.program(&program).and_then(|real| interpreter(&real, places));
    }
    search.found
}

struct Search<'a> {
    policy: &'a Policy,
    places: &'a Places,
    found: Vec<PathBuf>,
}

impl Search<'_> {
    fn shown(&self, path: &Path) -> bool {
        // A user's grant of a whole home leaves out its dot-entries, so only these are certain.
        let built_in = self.policy.read.iter().filter(|rule| rule.source <= Source::Preset);
        built_in.map(|rule| &rule.value).chain(&self.found).any(|top| path.starts_with(top))
    }

    /// Whether `path` is now shown.
    fn show(&mut self, path: &Path) -> bool {
        if !self.shown(path) && may_show(path, self.policy, self.places) {
            self.found.push(path.to_owned());
        }
        self.shown(path)
    }

    /// Shows a folder such as `PREFIX/bin`, with the rest of its installation.
    fn folder_of_programs(&mut self, folder: &Path) {
        if self.shown(folder) {
            return;
        }
        let prefix = folder.parent().filter(|_| folder.ends_with("bin"));
        let installed = |prefix: &&Path| {
            ["lib", "libexec", "conda-meta"].iter().any(|name| prefix.join(name).is_dir())
        };
        // A checkout may be another project, with secrets of its own.
        let checkout = |prefix: &Path| prefix.join(".git").exists() || prefix.join(".env").exists();
        match prefix.filter(installed) {
            Some(prefix) if !checkout(prefix) && self.show(prefix) => return,
            Some(prefix) => drop(["lib", "libexec"].map(|name| self.show(&prefix.join(name)))),
            None => {}
        }
        if self.show(folder) {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
                if link && fs::read_link(entry.path()).is_ok_and(|target| target.iter().count() > 1)
                {
                    self.program(&entry.path());
                }
            }
        }
    }

    /// Shows a program and its installation, and gives its real path.
    fn program(&mut self, path: &Path) -> Option<PathBuf> {
        let Route { end: real, links } = route(path, self.policy, self.places)?;
        if !runs(&real) || writable(&real, self.policy, self.places) {
            return None;
        }
        for hop in links.iter().map(|(link, _)| link).chain([&real]) {
            if self.shown(hop) || !hop.is_file() {
                continue;
            }
            if let Some(modules) = hop.ancestors().filter(|up| up.ends_with("node_modules")).last()
            {
                self.show(modules);
            } else if let Some(folder) = hop.parent().filter(|folder| folder.ends_with("bin")) {
                self.folder_of_programs(folder);
            }
        }
        self.show(&real);
        self.show(path);
        Some(real)
    }
}

/// The program that a script's first line names.
fn interpreter(script: &Path, places: &Places) -> Option<PathBuf> {
    let mut start = [0; 256];
    let length = File::open(script).ok()?.read(&mut start).ok()?;
    let line = start[..length].strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let mut name = words.next()?;
    if name.ends_with(b"/env") {
        name = words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='))?;
    }
    find(OsStr::from_bytes(name), places)
}
