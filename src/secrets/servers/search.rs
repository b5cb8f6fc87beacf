//! What the readers of each tool's settings share: the files, the variables and the results.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use super::Servers;
use crate::agent::{self, TOOLCHAINS};
use crate::formats::MAX_BYTES;
use crate::fs::{read_no_symlinks, real_path};
use crate::policy::hosts::{ServerCredential, ServerKind, ServerUrl};
use crate::policy::{Rule, View};
use crate::secrets::classify::BOM;
use crate::secrets::url_logins::{LoginUrl, login_urls, without_logins};

/// The last segments of an index's URL beside which, not beneath which, a registry has its files.
const INDEX_FOLDERS: [&str; 3] = ["/simple", "/+simple", "/index"];

/// Every request is held against each, and a session can write the project's settings.
pub const MAX_CREDENTIALS: usize = 1000;

pub struct Search<'a> {
    pub view: &'a View,
    /// The host's.
    pub variables: BTreeMap<&'a str, &'a str>,
    pub found: Servers,
}

pub struct SettingsFile {
    pub path: PathBuf,
    pub text: String,
    /// A session can change it.
    pub writable: bool,
}

/// A credential, before it is paired with a URL.
#[derive(Clone)]
pub struct Header {
    /// The setting or variable that holds it.
    pub source: String,
    pub name: String,
    pub value: String,
}

impl Header {
    pub fn authorization(source: &str, value: String) -> Self {
        Self { source: source.to_owned(), name: "authorization".into(), value }
    }

    pub fn basic(source: &str, user: &str, password: &str) -> Self {
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Self::authorization(source, format!("Basic {login}"))
    }

    /// For the `USER:PASSWORD` or token in a URL.
    pub fn of_login(source: &str, login: &str) -> Self {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let [user, password] =
            [user, password].map(|it| percent_decode_str(it).decode_utf8_lossy());
        Self::basic(source, &user, &password)
    }
}

impl<'a> Search<'a> {
    pub fn new(view: &'a View, variables: &'a [(OsString, OsString)]) -> Self {
        let variables =
            variables.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        let variables = variables.filter(|(_, value)| !value.is_empty()).collect();
        Self { view, variables, found: Servers::default() }
    }

    /// The files that the user has at these places, which are relative to the home.
    pub fn user_files(&self, places: &[&str]) -> Vec<SettingsFile> {
        places.iter().filter_map(|place| self.read(&self.on_host(place))).collect()
    }

    pub fn on_host(&self, place: &str) -> PathBuf {
        agent::path_on_host(&TOOLCHAINS, Path::new(place), &self.view.places)
    }

    /// The project's files whose paths end in `name`: those from its top down to the current folder,
    /// and the covered ones anywhere.
    pub fn project_files(&self, name: &str) -> Vec<SettingsFile> {
        let places = &self.view.places;
        let folders = places.cwd.ancestors().take_while(|it| it.starts_with(&places.project));
        let mut paths = Vec::from_iter(folders.map(|folder| folder.join(name)));
        let covered = self.view.findings.masked.iter().map(|masked| &masked.path);
        paths.extend(
            covered.filter(|it| it.ends_with(name) && it.starts_with(&places.project)).cloned(),
        );
        paths.retain(|path| path.exists());
        paths.sort_by_cached_key(|path| (path.components().count(), path.clone()));
        paths.dedup();
        let real = paths.iter().map(|path| real_path(path));
        let files =
            real.filter(|it| it.starts_with(&places.project)).filter_map(|it| self.read(&it));
        files.map(|file| SettingsFile { writable: true, ..file }).collect()
    }

    /// The real path of a file, unless the user has denied it, or has uncovered it for tools to read.
    pub fn source(&self, path: &Path) -> Option<PathBuf> {
        let View { policy, places, rules, .. } = self.view;
        agent::source(path, policy, places)
            .filter(|real| !rules.is_uncovered(real, &Rule::default()))
    }

    fn read(&self, path: &Path) -> Option<SettingsFile> {
        let bytes = read_no_symlinks(&self.source(path)?, MAX_BYTES).ok()?;
        let text = String::from_utf8_lossy(&bytes).trim_start_matches(BOM).to_owned();
        Some(SettingsFile { path: path.to_owned(), text, writable: self.is_writable(path) })
    }

    /// Whether a session can change `file`. The folder tells, since the file may be covered.
    fn is_writable(&self, file: &Path) -> bool {
        real_path(file).parent().is_some_and(|folder| self.view.is_writable(folder))
    }

    /// Has `header` sent beneath `url`, if that is an HTTP or HTTPS one.
    pub fn add(&mut self, url: &str, header: Header, kind: ServerKind, needs_approval: bool) {
        if self.found.settings.credentials.len() >= MAX_CREDENTIALS {
            return;
        }
        let Ok(ServerUrl(base)) = without_user(url).parse() else { return };
        let Header { source: name, name: header, value } = header;
        let credential = ServerCredential { name, base, header, value, kind, needs_approval };
        self.found.settings.credentials.push(credential);
    }

    /// As [`Self::add`], for the registry whose index is at `url`.
    pub fn add_index(&mut self, url: &str, header: Header, needs_approval: bool) {
        let url = url.trim_start_matches("sparse+").trim_end_matches('/');
        let registry = INDEX_FOLDERS.iter().find_map(|folder| url.strip_suffix(folder));
        self.add(registry.unwrap_or(url), header, ServerKind::Registry, needs_approval);
    }

    /// Adds the logins in the URLs of `text`, which is a registry's settings. Comments are left out.
    pub fn add_index_logins(&mut self, source: &str, text: &str) {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
        for url @ LoginUrl { login, .. } in lines.flat_map(login_urls) {
            self.add_index(&url.bare(), Header::of_login(source, login), false);
        }
    }

    /// Passes the host's variable `name`, which holds URLs of registries, without their logins.
    pub fn pass_urls(&mut self, name: &str) {
        let Some(urls) = self.variables.get(name).copied() else { return };
        self.add_index_logins(name, urls);
        let bare = without_logins(urls);
        // A password that looks like a port and a path is not found, and must not pass either.
        if bare.split([' ', ',', '|']).all(|url| !without_user(url).contains('@')) {
            self.set(name, bare);
        }
    }

    pub fn set(&mut self, name: &str, value: String) {
        self.found.variables.push((name.to_owned(), value));
    }

    /// Trusts the authorities in the file `named`, if the user's own `file` names it.
    pub fn trust(&mut self, file: &Path, named: &str) {
        let folder = file.parent().unwrap_or(file);
        if !self.is_writable(file) {
            self.found.settings.authorities.push(self.view.places.expand(Path::new(named), folder));
        }
    }
}

/// `url` without the user's name or login before its host.
fn without_user(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let login = rest.split('/').next().and_then(|authority| authority.rfind('@'));
    format!("{scheme}://{}", &rest[login.map_or(0, |at| at + 1)..])
}

/// `name` as cargo and uv spell it in a variable's name.
pub fn variable_part(name: &str) -> String {
    name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
