//! Brings the project and the granted paths into sight.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{View, Zone, built_in};
use crate::fs::{Route, key};
use crate::git::Repository;
use crate::policy::pattern::fixed_start;
use crate::policy::{Entry, Error, Exposure, Rule, Source, Sourced};

impl View {
    /// Exposes all that the policy names, and returns the folders to search.
    pub(super) fn expose_all(&mut self) -> Result<Vec<PathBuf>, Error> {
        let policy = self.policy.clone();
        let mut roots = self.expose_project()?;
        // Writes and parents come first, so that a read beneath them takes nothing away.
        for (rules, write) in [(&policy.write, true), (&policy.read, false)] {
            let mut rules: Vec<_> = rules.iter().collect();
            rules.sort_by_key(|rule| rule.value.as_os_str().len());
            for rule in rules {
                match self.expose(rule, write) {
                    Ok(more) => roots.extend(more),
                    Err(Error::Io { .. }) if rule.source < Source::Flag => {}
                    Err(_) if rule.source <= Source::Preset => {}
                    Err(error) => self.notes.push(format!("{error}; going on without it")),
                }
            }
        }
        for rule in &policy.uncover {
            match self.uncover(rule) {
                Ok(more) => roots.extend(more),
                Err(Error::Io { .. }) => {}
                Err(error) => self.notes.push(format!("{error}; going on without it")),
            }
        }
        // A pattern that is anchored in a system folder has that folder searched too.
        for rule in policy.deny.iter().filter(|rule| rule.source > Source::Default) {
            let (start, rest) = fixed_start(&rule.value);
            if !rest.is_empty() && self.zone(&start) == Zone::System {
                self.set(
                    &start,
                    Zone::Shared { write: false },
                    self.node(key(&start)).0.rule.clone(),
                );
                roots.push(start);
            }
        }
        if let Some(route) = std::env::home_dir().and_then(|home| Route::to(&home).ok()) {
            self.add_links(route.links, &built_in("the way to the home"));
        }
        Ok(roots)
    }

    fn expose_project(&mut self) -> Result<Vec<PathBuf>, Error> {
        let project = self.places.project.clone();
        if project.parent().is_none() {
            self.notes.push("started in /, which is no project, so no folder is writable".into());
            return Ok(Vec::new());
        }
        if project == self.places.home {
            self.notes.push("started in the home: its dot-files stay private, and nothing new can be made at its top".into());
        }
        let writable = Zone::Shared { write: true };
        self.vet(&project, Source::Default)?;
        let mut roots = self.place(&project, writable, &built_in("the project"));
        let elsewhere =
            Repository::at(&project).filter(|found| !self.is_exposed(&found.common_dir));
        if let Some(repository) = elsewhere.filter(|_| project != self.places.home) {
            let folder = &repository.common_dir;
            if repository.points_back() && self.vet(folder, Source::Default).is_ok() {
                roots.extend(self.place(folder, writable, &built_in("the project's repository")));
            } else if !self.policy.write.iter().any(|rule| folder.starts_with(&rule.value)) {
                self.notes.push(format!(
                    ".git points to {}, which does not point back; if that is this project's repository, add it with --allow-write",
                    folder.display()
                ));
            }
        }
        Ok(roots)
    }

    /// Exposes one path, and returns the folders to search.
    pub(super) fn expose(
        &mut self,
        grant: &Sourced<PathBuf>,
        write: bool,
    ) -> Result<Vec<PathBuf>, Error> {
        let route = self.route(&grant.value)?;
        self.vet(&route.end, grant.source)?;
        let flag = if write { "allow-write" } else { "allow-read" };
        let rule = grant.map(|path| format!("{flag} {}", self.shorten(path)));
        let zone = match grant.source {
            Source::Default | Source::Preset if !write => Zone::System,
            _ => Zone::Shared { write },
        };
        let roots = self.place(&route.end, zone, &rule);
        self.add_links(route.links, &rule);
        Ok(roots)
    }

    /// The way to `path`, unless a session could have changed where it leads.
    fn route(&self, path: &Path) -> Result<Route, Error> {
        let route = Route::to(path).map_err(Error::at(path))?;
        let Some((link, _)) = route.links.iter().find(|(link, _)| self.is_writable(link)) else {
            return Ok(route);
        };
        let (link, end) = (link.display(), route.end.display());
        let reason =
            format!("the sandbox can change the link {link}; if you mean its target, name {end}");
        Err(Error::Grant { path: path.to_owned(), reason })
    }

    /// Refuses what no grant exposes.
    fn vet(&self, path: &Path, source: Source) -> Result<(), Error> {
        let reason = if path.starts_with(&self.places.vetto_home) {
            "it holds vetto's own records and grants".into()
        } else if path.starts_with("/proc")
            || path == Path::new("/dev")
            || path == Path::new("/run")
        {
            "the sandbox has its own; name one device, socket or folder in /dev or /run".into()
        } else if let Some(rule) = self.store_around(path, source) {
            format!("it is a secret ({}); only `--uncover` shows one", rule.value)
        } else {
            return Ok(());
        };
        Err(Error::Grant { path: path.to_owned(), reason })
    }

    /// Gives `path` its zone and entry. The root and the home are given child by child, and
    /// without the home's dot-entries, where programs keep their credentials.
    fn place(&mut self, path: &Path, zone: Zone, rule: &Rule) -> Vec<PathBuf> {
        let home = self.places.home.clone();
        let hides_private = |(start, node): (&[u8], &super::Node)| {
            matches!(node.zone, Zone::Home | Zone::Scratch | Zone::Own)
                && start.strip_prefix(key(path)).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
        };
        let live = rule.source == Source::Live;
        if path == home
            || path.parent().is_none()
            || (live && self.zones.iter().any(|(start, node)| hides_private((start, node))))
        {
            return self.place_children(path, zone, rule);
        }
        let enough = match (self.zone(path), zone) {
            (Zone::Shared { write: has }, Zone::Shared { write }) => has || !write,
            (Zone::Shared { .. } | Zone::System, Zone::System) => true,
            (Zone::System, Zone::Shared { write }) => !write,
            _ => false,
        };
        let Ok(kind) = fs::symlink_metadata(path).map(|found| found.file_type()) else {
            return Vec::new();
        };
        // A socket is hidden even in a shared folder, unless it is named.
        if enough && !kind.is_socket() {
            return Vec::new();
        }
        let exposure = match zone {
            Zone::Shared { .. } if kind.is_char_device() || kind.is_block_device() => {
                Exposure::Device
            }
            Zone::Shared { write: true } => Exposure::Write,
            _ => Exposure::Read,
        };
        let zone = if exposure == Exposure::Device { Zone::Shared { write: true } } else { zone };
        self.set(path, zone, rule.clone());
        self.insert(Entry { path: path.to_owned(), exposure, rule: rule.clone() });
        let mut roots =
            Vec::from_iter((zone != Zone::System && kind.is_dir()).then(|| path.to_owned()));
        if home.starts_with(path) && zone != Zone::System {
            roots.extend(self.place_children(&home, zone, rule));
        }
        roots
    }

    fn place_children(&mut self, folder: &Path, zone: Zone, rule: &Rule) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        for child in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, Ok(kind)) = (child.path(), child.file_type()) else { continue };
            let private = match self.zones.get(key(&path)) {
                Some(node) => matches!(node.zone, Zone::Scratch | Zone::Own),
                None => {
                    folder == self.places.home
                        && child.file_name().as_encoded_bytes().starts_with(b".")
                }
            };
            if private || path == Path::new("/sys") || self.vet(&path, rule.source).is_err() {
                continue;
            }
            if let Ok(target) = fs::read_link(&path) {
                self.add_links(vec![(path, target)], rule);
            } else if kind.is_dir() || kind.is_file() {
                roots.extend(self.place(&path, zone, rule));
            }
        }
        roots
    }

    fn add_links(&mut self, links: Vec<(PathBuf, PathBuf)>, rule: &Rule) {
        for (path, target) in links {
            if !self.is_exposed(&path) && self.entry(&path).is_none() {
                self.add_ways(&path);
                self.insert(Entry { path, exposure: Exposure::Link(target), rule: rule.clone() });
            }
        }
    }

    /// Shows a secret as it is, and returns the folders to search.
    pub(super) fn uncover(&mut self, grant: &Sourced<PathBuf>) -> Result<Vec<PathBuf>, Error> {
        let real = Sourced { value: self.route(&grant.value)?.end, source: grant.source };
        let path = &real.value;
        let hidden_above = path.ancestors().skip(1).find(|folder| self.covers(folder));
        if let Some(folder) = hidden_above {
            let reason = format!("all of {} is hidden; uncover that folder", folder.display());
            return Err(Error::Grant { path: path.clone(), reason });
        }
        if matches!(self.zones.get(key(path)), Some(node) if matches!(node.zone, Zone::Secret | Zone::Covered))
        {
            self.zones.remove(key(path));
        }
        if self.covers(path) {
            self.entries.retain(|entry| entry.path != *path);
        }
        self.masked.retain(|masked| masked.path != *path);
        self.uncovered.push(real.clone());
        if self.is_exposed(path) { Ok(Vec::new()) } else { self.expose(grant, false) }
    }
}
