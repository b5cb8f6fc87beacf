//! The logins of pip's and uv's indexes.

use toml::{Table, Value};

use super::search::{Header, Search, SettingsFile, variable_part};
use crate::policy::hosts::stand_in;
use crate::secrets::url_logins::login_urls;

/// The variables that list indexes, each as `URL` or `NAME=URL`.
const UV_LISTS: [&str; 2] = ["UV_INDEX", "UV_DEFAULT_INDEX"];

/// An index of uv's that has a name, by which variables give its login.
struct NamedIndex {
    name: String,
    url: String,
    /// A session can change its URL.
    writable: bool,
}

pub fn find(search: &mut Search) {
    let mut pip_files = search.user_files(&[".pip/pip.conf", ".config/pip/pip.conf"]);
    pip_files.extend(search.project_files("pip.conf"));
    for file in pip_files {
        search.add_index_logins("pip.index-url", &file.text);
        let settings = file.text.lines().filter_map(|line| line.split_once(['=', ':']));
        for (_, named) in settings.filter(|(key, _)| key.trim() == "cert") {
            search.trust(&file.path, named.trim());
        }
    }

    let mut uv_files = search.user_files(&[".config/uv/uv.toml"]);
    uv_files.extend(search.project_files("uv.toml"));
    uv_files.iter().for_each(|file| search.add_index_logins("uv.index", &file.text));
    if search.variables.keys().any(|it| it.starts_with("UV_INDEX_") && *it != "UV_INDEX_URL") {
        uv_files.extend(search.project_files("pyproject.toml"));
    }
    let mut indexes = Vec::from_iter(uv_files.iter().flat_map(named_indexes));
    for list in UV_LISTS.iter().filter_map(|name| search.variables.get(name)) {
        let named = list.split_whitespace().filter_map(|index| index.split_once('='));
        indexes.extend(named.map(|(name, url)| NamedIndex {
            name: name.into(),
            url: url.into(),
            writable: false,
        }));
    }
    indexes.iter().for_each(|index| add_named(search, index));
}

fn named_indexes(file: &SettingsFile) -> Vec<NamedIndex> {
    let table = Value::Table(file.text.parse::<Table>().unwrap_or_default());
    let settings = table.get("tool").and_then(|tool| tool.get("uv")).unwrap_or(&table);
    let named = |index: &Value| {
        let [name, url] = ["name", "url"].map(|key| index.get(key)?.as_str().map(String::from));
        Some(NamedIndex { name: name?, url: url?, writable: file.writable })
    };
    settings
        .get("index")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(named)
        .collect()
}

fn add_named(search: &mut Search, index: &NamedIndex) {
    let prefix = format!("UV_INDEX_{}", variable_part(&index.name));
    let names = ["USERNAME", "PASSWORD"].map(|part| format!("{prefix}_{part}"));
    let [user, password] = names.each_ref().map(|name| search.variables.get(&**name).copied());
    if user.or(password).is_some() {
        let header =
            Header::basic(&names[1], user.unwrap_or_default(), password.unwrap_or_default());
        search.add_index(&index.url, header, index.writable);
    } else if login_urls(&index.url).next().is_none() {
        return;
    }
    // With `authenticate = "always"`, uv asks nothing of an index for which it has no login.
    names.iter().for_each(|name| search.set(name, stand_in(name)));
}
