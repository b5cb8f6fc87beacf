//! The logins in git's URLs, and its extra headers.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::search::{Header, Search};
use crate::git::Repository;
use crate::git::config::{self, Setting};
use crate::policy::hosts::ServerKind;
use crate::secrets::url_logins::login_urls;
use crate::secrets::{MARK, git_files};

const USER_FILES: [&str; 2] = [".config/git/config", ".gitconfig"];
/// The settings whose value is the URL of a repository or of its LFS server.
const URLS: [&str; 10] = [
    "remote.*.url",
    "remote.*.pushurl",
    "remote.*.lfsurl",
    "remote.*.lfspushurl",
    "submodule.*.url",
    "branch.*.remote",
    "branch.*.pushremote",
    "remote.pushdefault",
    "lfs.url",
    "lfs.pushurl",
];

/// Settings, each with whether it is in force only under a condition that a session can bring about.
type Settings = Vec<(Setting, bool)>;

pub fn find(search: &mut Search) {
    let view = search.view;
    let repository = Repository::at(&view.places.project);
    let git_dir = repository.as_ref().map(|it| it.git_dir.as_path());
    let mut paths = Vec::from(USER_FILES.map(|place| search.on_host(place)));
    // The project's `.git` could name any repository, but only its own is in view.
    let own = repository.iter().filter(|it| view.is_exposed(&it.common_dir));
    paths.extend(own.map(|it| it.common_dir.join("config")));
    for path in view.findings.masked.iter().map(|masked| &masked.path) {
        if git_files::is_config(path) && !paths.contains(path) {
            paths.push(path.clone());
        }
    }

    let known = search.found.settings.credentials.len();
    let settings = Vec::from_iter(paths.into_iter().flat_map(|path| read(search, path, git_dir)));
    add_headers(search, &settings);
    for (setting, conditional) in &settings {
        let text = match &*setting.name {
            "url.*.insteadof" | "url.*.pushinsteadof" => &setting.subsection,
            name if URLS.contains(&name) => setting.value.as_deref().unwrap_or_default(),
            _ => continue,
        };
        for url in login_urls(text) {
            add_repository(
                search,
                &url.bare(),
                &Header::of_login("git.url", url.login),
                *conditional,
            );
        }
    }
    answer_prompts(search, known);
}

/// The settings of the file `top` and of those that it includes for the repository at `git_dir`.
fn read(search: &mut Search, top: PathBuf, git_dir: Option<&Path>) -> Settings {
    let home = &search.view.places.home;
    // The files that are in force, each with whether that rests on a condition.
    let mut in_force = HashMap::from([(top.clone(), false)]);
    let mut settings = Vec::new();
    for (file, setting) in config::read_with_includes([top], home, |file| search.source(file)) {
        let Some(&conditional) = in_force.get(&file) else { continue };
        if let Some(included) = setting.included_file(&file, home) {
            let holds =
                condition(search, &setting.subsection, file.parent().unwrap_or(&file), git_dir);
            if holds != Some(false) {
                *in_force.entry(included).or_insert(true) &= conditional || holds.is_none();
            }
        } else if let (
            "http.sslcainfo" | "http.*.sslcainfo" | "http.sslcapath" | "http.*.sslcapath",
            Some(named),
        ) = (&*setting.name, &setting.value)
        {
            search.trust(&file, named);
        } else {
            settings.push((setting, conditional));
        }
    }
    settings
}

/// Whether the condition of an include in `folder` holds. `None` for one on the branch or the
/// remotes, which a session can change.
fn condition(search: &Search, text: &str, folder: &Path, git_dir: Option<&Path>) -> Option<bool> {
    if text.is_empty() {
        return Some(true);
    }
    let (kind @ ("gitdir" | "gitdir/i"), pattern) = text.split_once(':')? else { return None };
    let start = match pattern.split_once('/') {
        Some(("~" | "." | "", _)) => search.view.places.expand(Path::new(pattern), folder),
        _ => Path::new("**").join(pattern.trim_end_matches('/')),
    };
    let whole = if pattern.ends_with('/') { start.join("**") } else { start };
    let whole = whole.to_string_lossy();
    let glob =
        GlobBuilder::new(&whole).literal_separator(true).case_insensitive(kind != "gitdir").build();
    Some(glob.is_ok_and(|glob| git_dir.is_some_and(|it| glob.compile_matcher().is_match(it))))
}

fn add_headers(search: &mut Search, settings: &Settings) {
    let mut headers: Vec<(&str, Header, bool)> = Vec::new();
    for (Setting { name, subsection: url, value }, conditional) in settings {
        if !matches!(&**name, "http.extraheader" | "http.*.extraheader") {
            continue;
        }
        match value.as_deref().unwrap_or_default().split_once(':') {
            Some((name, value)) => {
                let (name, value) = (name.trim().to_lowercase(), value.trim().to_owned());
                headers.push((
                    url,
                    Header { source: "git.extraheader".into(), name, value },
                    *conditional,
                ));
            }
            // An empty value takes back the earlier ones.
            None => headers.retain(|(earlier, ..)| earlier != url),
        }
    }
    for (url, header, conditional) in headers {
        if url.contains("://") {
            add_repository(search, url, &header, conditional);
            continue;
        }
        // It has no URL of its own, and a session can add a remote.
        let named = settings.iter().filter(|(setting, _)| URLS.contains(&&*setting.name));
        for url in named
            .filter_map(|(setting, _)| setting.value.as_deref())
            .filter(|it| it.contains("://"))
        {
            add_repository(search, url, &header, true);
        }
    }
}

/// Adds `header` beneath `url`, and beneath `url.git`, where Git LFS and many redirects go.
fn add_repository(search: &mut Search, url: &str, header: &Header, needs_approval: bool) {
    let url = url.trim_end_matches('/');
    search.add(url, header.clone(), ServerKind::Git, needs_approval);
    if !url.ends_with(".git") && url.matches('/').count() > 2 {
        search.add(&format!("{url}.git"), header.clone(), ServerKind::Git, needs_approval);
    }
}

/// Gives git a stand-in for each server of the credentials from number `first` on. Git LFS wants a
/// login before it asks, and git then shows why it was refused instead of prompting for a password.
fn answer_prompts(search: &mut Search, first: usize) {
    let bases = search.found.settings.credentials[first..].iter().map(|it| &it.base);
    let mut servers = Vec::from_iter(
        bases.map(|it| format!("{}://{}", if it.tls { "https" } else { "http" }, it.authority())),
    );
    servers.sort();
    servers.dedup();
    let helper = format!("!printf 'username={MARK}\\npassword={MARK}\\n' #");
    for (number, server) in servers.iter().enumerate() {
        search.set(&format!("GIT_CONFIG_KEY_{number}"), format!("credential.{server}.helper"));
        search.set(&format!("GIT_CONFIG_VALUE_{number}"), helper.clone());
    }
    if !servers.is_empty() {
        search.set("GIT_CONFIG_COUNT", servers.len().to_string());
    }
}
