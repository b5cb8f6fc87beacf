//! The tokens of cargo's named registries. The default registry's token is only for publishing.

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::search::{Header, Search, variable_part};
use crate::policy::hosts::stand_in;

const USER_FILES: [&str; 4] =
    [".cargo/config.toml", ".cargo/config", ".cargo/credentials.toml", ".cargo/credentials"];
const PREFIX: &str = "CARGO_REGISTRIES_";

/// One of a registry's settings.
struct Setting {
    value: String,
    /// The number of its file, if a session can change that.
    writable_file: Option<usize>,
}

pub fn find(search: &mut Search) {
    // By the name of the variable that would set each. The last one counts.
    let mut settings = BTreeMap::new();
    let mut files = search.user_files(&USER_FILES);
    files.extend(search.project_files(".cargo/config.toml"));
    for (number, file) in files.iter().enumerate() {
        search.add_index_logins("cargo.index", &file.text);
        let table: Table = file.text.parse().unwrap_or_default();
        if let Some(named) = table.get("http").and_then(|http| http.get("cainfo")?.as_str()) {
            // A relative path starts above `.cargo`.
            let up = if named.starts_with('/') { "" } else { "../" };
            search.trust(&file.path, &format!("{up}{named}"));
        }
        for (name, registry) in
            table.get("registries").and_then(Value::as_table).into_iter().flatten()
        {
            for key in ["index", "token"] {
                let Some(value) = registry.get(key).and_then(Value::as_str) else { continue };
                let setting =
                    Setting { value: value.into(), writable_file: file.writable.then_some(number) };
                settings.insert(
                    format!("{PREFIX}{}_{}", variable_part(name), key.to_uppercase()),
                    setting,
                );
            }
        }
    }
    for (name, value) in search.variables.clone().into_iter().filter(|it| it.0.starts_with(PREFIX))
    {
        if name.ends_with("_INDEX") {
            search.pass_urls(name);
        }
        settings.insert(name.to_owned(), Setting { value: value.into(), writable_file: None });
    }

    for (variable, token) in &settings {
        let Some(registry) = variable.strip_suffix("_TOKEN") else { continue };
        let Some(index) = settings.get(&format!("{registry}_INDEX")) else { continue };
        let needs_approval = index.writable_file.is_some_and(|it| Some(it) != token.writable_file);
        let header = Header::authorization(variable, token.value.clone());
        search.add_index(&index.value, header, needs_approval);
        // Cargo does not download from a private registry until it has some token.
        search.set(variable, stand_in(variable));
        search.set(&format!("{registry}_CREDENTIAL_PROVIDER"), "cargo:token".into());
    }
}
