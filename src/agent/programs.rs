//! Finds the command, and what it and the programs on `PATH` need in order to run, wherever the
//! user installed them. It never shows a whole home.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::host_files::{is_writable, may_show, trusted_route};
use crate::fs::Route;
use crate::policy::{Places, Policy, Source};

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
        let path = PathBuf::from_iter(folder.join(rest).components());
        return path.exists().then_some(path);
    }
    let mut candidates = search_path().into_iter().map(|folder| places.cwd.join(folder).join(name));
    candidates.find(|path| is_executable(path))
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// Whether `folder` is on `PATH`, and so will be readable.
pub fn is_on_path(folder: &Path) -> bool {
    search_path().iter().any(|it| it == folder)
}

fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    std::env::split_paths(&path).collect()
}

/// What must be readable, besides what already is, to run `programs` and what is on `PATH`.
pub fn needed<'a>(
    programs: impl Iterator<Item = &'a PathBuf>,
    policy: &Policy,
    places: &Places,
) -> Vec<PathBuf> {
    let mut search = Search { policy, places, found: Vec::new() };
    for folder in search_path() {
        if folder.is_absolute() {
            search.show_bin_folder(&folder);
        }
    }
    for program in programs {
        let mut next = Some(program.clone());
        for _ in 0..=MAX_INTERPRETERS {
            let Some(program) = next else { break };
            next = search.show_program(&program).and_then(|real| interpreter(&real, places));
        }
    }
    search.found
}

/// Collects the paths to show.
struct Search<'a> {
    policy: &'a Policy,
    places: &'a Places,
    found: Vec<PathBuf>,
}

impl Search<'_> {
    fn is_shown(&self, path: &Path) -> bool {
        // A user's grant of a whole home leaves out its dot-entries, so only built-in rules count.
        let built_in = self.policy.read.iter().filter(|rule| rule.source <= Source::Preset);
        built_in.map(|rule| &rule.value).chain(&self.found).any(|top| path.starts_with(top))
    }

    /// Shows `path` if it may be shown. Returns whether it is shown now.
    fn show(&mut self, path: &Path) -> bool {
        if !self.is_shown(path) && may_show(path, self.policy, self.places) {
            self.found.push(path.to_owned());
        }
        self.is_shown(path)
    }

    /// Shows a folder such as `PREFIX/bin`, with the rest of its installation.
    fn show_bin_folder(&mut self, folder: &Path) {
        if self.is_shown(folder) {
            return;
        }
        let prefix = folder.parent().filter(|_| folder.ends_with("bin"));
        let is_installation = |prefix: &&Path| {
            ["lib", "libexec", "conda-meta"].iter().any(|name| prefix.join(name).is_dir())
        };
        // A checkout may be another project, with secrets of its own.
        let is_checkout =
            |prefix: &Path| prefix.join(".git").exists() || prefix.join(".env").exists();
        match prefix.filter(is_installation) {
            Some(prefix) if !is_checkout(prefix) && self.show(prefix) => return,
            Some(prefix) => {
                self.show(&prefix.join("lib"));
                self.show(&prefix.join("libexec"));
            }
            None => {}
        }
        if self.show(folder) {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
                let leaves_folder = |target: PathBuf| target.iter().count() > 1;
                if is_link && fs::read_link(entry.path()).is_ok_and(leaves_folder) {
                    self.show_program(&entry.path());
                }
            }
        }
    }

    /// Shows a program and its installation, and returns its real path.
    fn show_program(&mut self, path: &Path) -> Option<PathBuf> {
        let Route { end: real, links } = trusted_route(path, self.policy, self.places)?;
        if !is_executable(&real) || is_writable(&real, self.policy, self.places) {
            return None;
        }
        for hop in links.iter().map(|(link, _)| link).chain([&real]) {
            if self.is_shown(hop) || !hop.is_file() {
                continue;
            }
            if let Some(modules) = hop.ancestors().filter(|up| up.ends_with("node_modules")).last()
            {
                self.show(modules);
            } else if let Some(folder) = hop.parent().filter(|folder| folder.ends_with("bin")) {
                self.show_bin_folder(folder);
            }
        }
        self.show(&real);
        self.show(path);
        Some(real)
    }
}

/// The program that a script's first line names.
pub fn interpreter(script: &Path, places: &Places) -> Option<PathBuf> {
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
