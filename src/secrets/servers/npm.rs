//! The tokens in the settings of npm, pnpm and Yarn.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::search::{Header, MAX_CREDENTIALS, Search, SettingsFile};
use crate::formats::Format;
use crate::policy::hosts::{ServerKind, ServerUrl, stand_in};
use crate::redact::{is_secret_name, secret_parts};
use crate::secrets::url_logins::{login_urls, without_logins};

const NPM_FILES: [&str; 4] = [".yarnrc", ".config/pnpm/rc", ".config/pnpm/auth.ini", ".npmrc"];
const KEY_ENDS: [&str; 6] = ["registry", "_authtoken", "_auth", "_password", "username", "cafile"];
const VARIABLE_PREFIX: &str = "npm_config_";

struct Setting {
    key: String,
    value: String,
    /// The number of its file, if a session can change that.
    writable_file: Option<usize>,
}

/// A setting's value with its `${VARIABLE}`s filled in.
struct Expanded {
    text: String,
    variables: Vec<String>,
}

pub fn find(search: &mut Search) {
    let mut files = search.user_files(&NPM_FILES);
    files.extend(search.project_files(".npmrc"));
    let mut settings = read(search, &files, npmrc_pairs);
    for (name, value) in search.variables.clone() {
        let Some((prefix, key)) = name.split_at_checked(VARIABLE_PREFIX.len()) else { continue };
        if prefix.eq_ignore_ascii_case(VARIABLE_PREFIX) {
            let key = if key.starts_with("//") { key.to_owned() } else { key.to_lowercase() };
            settings.push(Setting { key, value: value.into(), writable_file: None });
        }
    }
    add_all(search, &settings);

    let mut files = search.user_files(&[".yarnrc.yml"]);
    files.extend(search.project_files(".yarnrc.yml"));
    let settings = read(search, &files, yarnrc_pairs);
    add_all(search, &settings);
}

fn read(
    search: &mut Search,
    files: &[SettingsFile],
    pairs: fn(&str) -> Vec<(String, String)>,
) -> Vec<Setting> {
    let mut settings = Vec::new();
    let matters = |(key, _): &(String, String)| {
        let key = key.to_lowercase();
        KEY_ENDS.iter().any(|end| key.ends_with(end))
    };
    for (number, file) in files.iter().enumerate() {
        for (mut key, mut value) in
            pairs(&file.text).into_iter().filter(matters).take(MAX_CREDENTIALS - settings.len())
        {
            // A URL shows inside, in certificates and denials, so the project puts no variable in one.
            if !file.writable {
                key = expand_plain(search, &key);
                if key.ends_with("registry") || key == "cafile" {
                    value = expand_plain(search, &value);
                }
            }
            if key == "cafile" {
                search.trust(&file.path, &value);
            }
            settings.push(Setting { key, value, writable_file: file.writable.then_some(number) });
        }
    }
    settings
}

/// `key=value`, and the first Yarn's `"key" "value"`.
fn npmrc_pairs(text: &str) -> Vec<(String, String)> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let pairs = lines.filter_map(|line| {
        let (key, value) = line.split_once(['=', ' ', '\t'])?;
        let value = value.trim_start().trim_start_matches('=').trim_start();
        let quoted =
            ['"', '\''].iter().find_map(|&it| Some(value.strip_prefix(it)?.split_once(it)?.0));
        let value =
            quoted.unwrap_or_else(|| value.split([';', '#']).next().unwrap_or(value).trim());
        Some((key.trim_matches('"').to_owned(), value.to_owned()))
    });
    pairs.collect()
}

/// The later Yarns' settings, under the names that npm gives them.
fn yarnrc_pairs(text: &str) -> Vec<(String, String)> {
    let values = Format::Yaml.read(text).map(|document| document.values).unwrap_or_default();
    let pairs = values.into_iter().filter_map(|value| {
        let (table, key) = value.key.rsplit_once('.').unwrap_or(("", &value.key));
        let key = match key {
            "npmRegistryServer" => "registry",
            "npmAuthToken" => "_authToken",
            "npmAuthIdent" => "_auth",
            "httpsCaFilePath" | "caFilePath" => "cafile",
            _ => return None,
        };
        let key = match table.split_once('.') {
            Some(("npmScopes", scope)) => format!("@{scope}:{key}"),
            Some(("npmRegistries", url)) => format!("{url}:{key}"),
            _ if table.is_empty() => key.to_owned(),
            _ => return None,
        };
        Some((key, value.text))
    });
    pairs.collect()
}

fn add_all(search: &mut Search, settings: &[Setting]) {
    for setting in settings {
        let (scope, key) = setting.key.rsplit_once(':').unwrap_or(("", &setting.key));
        let sibling =
            |name: &str| setting.key.strip_suffix(key).unwrap_or_default().to_owned() + name;
        let key = key.to_lowercase();
        if key == "registry" {
            for url in login_urls(&setting.value) {
                let Some(login) = expand_secret(search, url.login, stand_in) else { continue };
                let (source, steered) = login.source(setting, "npm.registry");
                search.add(
                    &url.bare(),
                    Header::of_login(&source, &login.text),
                    ServerKind::Registry,
                    steered,
                );
            }
        }
        let user = || settings.iter().rfind(|it| it.key == sibling("username"));
        let Some((header, steered)) = header(search, &key, setting, user) else { continue };
        if scope.contains("//") {
            for url in urls_of(scope, setting, settings) {
                search.add(&url, header.clone(), ServerKind::Registry, steered);
            }
            continue;
        }
        // With no URL of its own, it goes to whichever registry is set.
        let registries = || settings.iter().filter(|it| it.key == sibling("registry"));
        let users = registries().rfind(|it| it.writable_file.is_none());
        for registry in
            users.into_iter().chain(registries().filter(|it| it.writable_file.is_some()))
        {
            let apart = registry.writable_file.is_some_and(|it| Some(it) != setting.writable_file);
            search.add(&registry.value, header.clone(), ServerKind::Registry, steered || apart);
        }
    }
}

/// The header that `setting` gives, and whether the project has put a variable of the host in it.
fn header<'a>(
    search: &mut Search,
    key: &str,
    setting: &Setting,
    user: impl Fn() -> Option<&'a Setting>,
) -> Option<(Header, bool)> {
    let made_up = match key {
        "_authtoken" | "_auth" => stand_in,
        "_password" => |name: &str| BASE64_STANDARD.encode(stand_in(name)),
        _ => return None,
    };
    let mut value = expand_secret(search, &setting.value, made_up)?;
    let mut user_name = String::new();
    let mut user_is_steered = false;
    if key == "_password" {
        let user = user()?;
        let name = expand_secret(search, &user.value, stand_in)?;
        user_is_steered = name.source(user, "").1;
        value.variables.extend(name.variables);
        user_name = name.text;
    }
    let (source, steered) = value.source(setting, &format!("npm.{}", key.trim_start_matches('_')));
    let header = match (key, value.text.split_once(':')) {
        ("_authtoken", _) => Header::authorization(&source, format!("Bearer {}", value.text)),
        ("_auth", Some((user, password))) => Header::basic(&source, user, password),
        ("_auth", None) => Header::authorization(&source, format!("Basic {}", value.text)),
        _ => {
            let password = BASE64_STANDARD.decode(&value.text).ok()?;
            Header::basic(&source, &user_name, &String::from_utf8_lossy(&password))
        }
    };
    (!value.text.is_empty()).then_some((header, steered || user_is_steered))
}

/// The URLs that `//HOST/PATH/` stands for. It has no scheme, and a credential goes in the clear
/// only to this machine, or where the settings that hold it name a plain HTTP registry.
fn urls_of(scope: &str, setting: &Setting, settings: &[Setting]) -> Vec<String> {
    if !scope.starts_with("//") {
        return vec![scope.to_owned()];
    }
    let mut urls = vec![format!("https:{scope}")];
    let Ok(ServerUrl(plain)) = format!("http:{scope}").parse() else { return urls };
    let names_it = |registry: &Setting| {
        registry.key.ends_with("registry")
            && registry.writable_file.is_none_or(|it| Some(it) == setting.writable_file)
            && registry
                .value
                .parse()
                .is_ok_and(|ServerUrl(it)| !it.tls && it.target == plain.target)
    };
    if plain.target.host.is_loopback() || settings.iter().any(names_it) {
        urls.push(plain.to_string());
    }
    urls
}

impl Expanded {
    /// The credential's name, and whether it needs approval.
    fn source(&self, setting: &Setting, otherwise: &str) -> (String, bool) {
        if self.variables.is_empty() {
            return (otherwise.to_owned(), false);
        }
        (self.variables.join("+"), setting.writable_file.is_some())
    }
}

/// Fills in the variables of a credential. pnpm and Yarn refuse a file that names a missing
/// variable, so each gets a `made_up` value inside.
fn expand_secret(search: &mut Search, text: &str, made_up: fn(&str) -> String) -> Option<Expanded> {
    let expanded = expand(search, text)?;
    expanded.variables.iter().for_each(|name| search.set(name, made_up(name)));
    Some(expanded)
}

/// Fills in the variables of a URL or a path, and passes them. A URL with a secret elsewhere than
/// in its login is left as it is, since denials name URLs.
fn expand_plain(search: &mut Search, text: &str) -> String {
    let Some(expanded) = expand(search, text) else { return text.to_owned() };
    let (bare, mut has_secret) = (without_logins(text), false);
    for name in &expanded.variables {
        let value = without_logins(search.variables[&**name]);
        let in_login = !bare.contains(&format!("${{{name}"));
        let is_secret = is_secret_name(name) || !secret_parts("", &value).is_empty();
        has_secret |= is_secret && !in_login;
        search.set(name, if is_secret || in_login { stand_in(name) } else { value });
    }
    if has_secret { text.to_owned() } else { expanded.text }
}

/// `None` if a variable is not set and has no default, as `${NAME?}` and `${NAME:-default}` have.
fn expand(search: &Search, text: &str) -> Option<Expanded> {
    let mut pieces = text.split("${");
    let mut expanded = Expanded { text: pieces.next()?.to_owned(), variables: Vec::new() };
    for piece in pieces {
        let (reference, after) = piece.split_once('}')?;
        let (name, default) =
            reference.split_at(reference.find([':', '-', '?']).unwrap_or(reference.len()));
        match search.variables.get(name).filter(|_| !name.starts_with("VETTO_")) {
            Some(value) => {
                expanded.text.push_str(value);
                expanded.variables.push(name.to_owned());
            }
            None if default.is_empty() => return None,
            None => expanded.text.push_str(default.trim_start_matches([':', '-', '?'])),
        }
        expanded.text.push_str(after);
    }
    Some(expanded)
}
