//! Agent presets and toolchains: what each needs from the user's home, and the layer of the policy
//! that follows from it.

mod desktop;
#[cfg(target_os = "linux")]
mod git;
mod needs;
mod programs;
mod providers;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use desktop::{X11_SOCKETS, gnupg_home, whole_way};
pub use needs::{Keys, Login, Preset, Provider, State, Transcripts};
pub use programs::{may_copy, source};

use crate::policy::{Error, Places, Policy, Source, Sourced, Tier};

const COMMAND_PID: u32 = 2;

/// Only the one in use is parsed.
const PRESETS: [(&str, &str); 5] = [
    ("claude", include_str!("presets/claude.toml")),
    ("codex", include_str!("presets/codex.toml")),
    ("gemini", include_str!("presets/gemini.toml")),
    ("opencode", include_str!("presets/opencode.toml")),
    ("aider", include_str!("presets/aider.toml")),
];

/// What every session gets, whatever its agent.
pub static TOOLCHAINS: LazyLock<Preset> =
    LazyLock::new(|| Preset::parse("toolchains", include_str!("toolchains.toml")));

/// The outcome of [`apply`].
#[derive(Clone, Debug, Default)]
pub struct Applied {
    pub preset: Option<Preset>,
    /// The command's file, if it was found.
    pub program: Option<PathBuf>,
}

/// One of the host's caches that shows through.
pub struct Cache {
    /// Relative to the home.
    pub inside: PathBuf,
    /// Its real path on the host.
    pub host: PathBuf,
}

/// Adds to `policy` what the toolchains, the agent and `command` itself need. The agent is the one
/// that `policy.agent` names, or else the one that `command` starts.
pub fn apply(policy: &mut Policy, places: &Places, command: &[OsString]) -> Result<Applied, Error> {
    let mut preset = match policy.agent.as_deref() {
        None => command.first().and_then(|name| Preset::for_command(name)),
        Some("none") => None,
        Some(name) => Some(Preset::find(name).ok_or_else(|| {
            let known = PRESETS.map(|(name, _)| name).join(", ");
            Error::Invalid(format!("there is no preset for `{name}`; choose {known} or none"))
        })?),
    };
    policy.agent = preset.as_ref().map(|preset| preset.name.to_owned());
    TOOLCHAINS.apply(policy, places);
    #[cfg(target_os = "linux")]
    git::add_named_files(policy, places);
    if let Some(preset) = &mut preset {
        providers::add_configured(preset, policy, places);
        preset.apply(policy, places);
        providers::apply(preset, policy);
    }
    let program = command.first().and_then(|name| programs::find(name, places));
    let needed = programs::needed(program.as_deref(), policy, places);
    add(&mut policy.read, needed);
    Ok(Applied { preset, program })
}

/// Without mounts, links lead to the host's caches, so those must be readable.
pub fn add_caches(policy: &mut Policy, preset: Option<&Preset>, places: &Places) {
    for preset in preset.into_iter().chain([&*TOOLCHAINS]) {
        let caches = preset.caches(policy, places);
        add(&mut policy.read, caches.into_iter().map(|cache| cache.host));
    }
}

/// Whether, without mounts, a tool may come upon the host's `path` after it has read its own copy.
pub fn is_read_twice(path: &Path, home: &Path) -> bool {
    let mut listed = TOOLCHAINS.without_mounts.read_twice.iter();
    path.strip_prefix(home).is_ok_and(|rest| listed.any(|it| rest == it.trim_start_matches("~/")))
}

impl Preset {
    fn parse(name: &'static str, text: &str) -> Self {
        Self { name, ..toml::from_str(text).expect("a test parses every built-in preset") }
    }

    pub fn find(name: &str) -> Option<Self> {
        let (name, text) = PRESETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(Self::parse(name, text))
    }

    pub fn for_command(name: &OsStr) -> Option<Self> {
        Self::find(agent_name(name)?)
    }

    /// `command` with this preset's arguments, if it starts the agent itself. `env` is the
    /// environment inside.
    pub fn command(&self, command: &[OsString], env: &[(OsString, OsString)]) -> Vec<OsString> {
        let own = |name: &OsString| agent_name(name) == Some(self.name);
        let Some((name, rest)) = command.split_first().filter(|(name, _)| own(name)) else {
            return command.to_vec();
        };
        let mut arguments = self.arguments.clone();
        // A flag that is given twice is an error.
        arguments
            .retain(|flag| flag != "--no-daemon" || !rest.iter().any(|given| given == &**flag));
        for provider in &self.providers {
            if let Some((_, url)) = env.iter().find(|(name, _)| *name == *provider.url_variable) {
                let url = url.to_string_lossy();
                arguments.extend(provider.arguments.iter().map(|text| text.replace("{url}", &url)));
            }
        }
        let arguments = arguments.into_iter().map(OsString::from);
        [name.clone()].into_iter().chain(arguments).chain(rest.iter().cloned()).collect()
    }

    /// Where `path` is inside, relative to the home.
    pub fn inside(path: &str, places: &Places) -> PathBuf {
        let mut path = path.trim_start_matches("~/").to_owned();
        for (name, folder) in [("{project-slug}", &places.project), ("{cwd-slug}", &places.cwd)] {
            if path.contains(name) {
                path = path.replace(name, &slug(folder));
            }
        }
        if path.contains("{ide-port}") {
            let port =
                std::env::var("CLAUDE_CODE_SSE_PORT").ok().and_then(|port| port.parse().ok());
            path = path.replace("{ide-port}", &port.unwrap_or(0u16).to_string());
        }
        path.into()
    }

    /// Where the host has what is at `inside`.
    pub fn on_host(&self, inside: &Path, places: &Places) -> PathBuf {
        // In reverse order, a folder comes before those above it.
        let mut moves = self.moved.iter().rev().chain(TOOLCHAINS.moved.iter().rev());
        let moved = moves.find_map(|(usual, moved)| {
            let rest = inside.strip_prefix(usual.trim_start_matches("~/")).ok()?;
            Some(needs::from_variable(moved)?.join(rest).components().collect())
        });
        moved.unwrap_or_else(|| places.home.join(inside))
    }

    /// Those that the host has. No part of a cache can be hidden, so a denied part leaves all out.
    pub fn caches(&self, policy: &Policy, places: &Places) -> Vec<Cache> {
        let cache = |inside: PathBuf| {
            let named = self.on_host(&inside, places);
            let host = source(&named, policy, places).filter(|real| real.is_dir())?;
            let mut denied = policy.deny.iter().map(|rule| Path::new(&rule.value));
            let is_whole = !denied.any(|part| part.starts_with(&named) || part.starts_with(&host));
            is_whole.then_some(Cache { inside, host })
        };
        let children = |top: PathBuf| {
            let entries = std::fs::read_dir(self.on_host(&top, places)).into_iter().flatten();
            Vec::from_iter(entries.flatten().map(|entry| top.join(entry.file_name())))
        };
        let parts = |path: &String| {
            let whole = Self::inside(path, places);
            let listed = self.without_mounts.cache_parts.get(path);
            let Some(parts) = listed.filter(|_| policy.tier != Tier::Full) else {
                return vec![whole];
            };
            let part = |part: &String| match part.strip_suffix('*') {
                Some(above) => children(whole.join(above)),
                None => vec![whole.join(part)],
            };
            parts.iter().flat_map(part).collect()
        };
        self.caches.iter().flat_map(parts).filter_map(cache).collect()
    }

    /// The variables that move a path on the host. They must not pass, since inside it is not moved.
    pub fn moving_variables(&self) -> impl Iterator<Item = &str> {
        self.moved.values().filter_map(|moved| Some(needs::variable(moved)?.0))
    }

    /// The paths of which a session has its own.
    pub fn own_paths(&self) -> impl Iterator<Item = &String> {
        let lists = [&self.private, &self.caches, &self.config, &self.settings];
        lists.into_iter().flatten().chain(self.state.iter().map(|state| &state.path))
    }

    fn apply(&self, policy: &mut Policy, places: &Places) {
        add(&mut policy.hosts, self.hosts.iter().cloned());
        add(&mut policy.publish, self.publish.iter().copied());
        add(&mut policy.expected_hosts, self.background_hosts.iter().cloned());
        let plain = |name: &&String| std::env::var(name).is_ok_and(|url| !url.contains('@'));
        add(&mut policy.env, self.env.iter().chain(self.mirrors.iter().filter(plain)).cloned());

        let read = self.read.iter().filter_map(|path| match path.starts_with('$') {
            true => needs::from_variable(path),
            false => Some(self.on_host(&Self::inside(path, places), places)),
        });
        let read: Vec<_> = read.filter(|path| programs::may_show(path, policy, places)).collect();
        add(&mut policy.read, read);

        for path in self.own_paths().map(|path| places.home.join(Self::inside(path, places))) {
            if !policy.private.iter().any(|known| path.starts_with(&known.value)) {
                add(&mut policy.private, [path]);
            }
        }
        policy.expected.extend(self.expect.iter().cloned());
    }
}

/// Whether a process is the session's agent, and not something that the agent runs.
pub fn is_itself(policy: &Policy, comm: &str, pid: u32, parent: u32) -> bool {
    // Gemini CLI keeps Node's name, and starts itself a second time. Only with namespaces is the
    // command's pid known.
    let node = comm.starts_with("node") || comm == "MainThread";
    let first = policy.tier != Tier::Full || pid == COMMAND_PID || parent == COMMAND_PID;
    policy
        .agent
        .as_deref()
        .is_some_and(|name| comm.starts_with(name) || name == "gemini" && node && first)
}

/// The name of a command without its folder or extension.
fn agent_name(command: &OsStr) -> Option<&str> {
    Path::new(command).file_stem()?.to_str()
}

/// A folder's path as one name, the way Claude Code spells it.
fn slug(folder: &Path) -> String {
    let plain = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).unwrap_or(b'-');
    folder.to_string_lossy().encode_utf16().map(|unit| char::from(plain(unit))).collect()
}

fn add<T>(rules: &mut Vec<Sourced<T>>, values: impl IntoIterator<Item = T>) {
    rules.extend(values.into_iter().map(|value| Sourced { value, source: Source::Preset }));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<OsString> {
        text.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn every_preset_parses_and_keeps_to_the_home() {
        let presets = PRESETS.map(|(name, _)| Preset::find(name).unwrap());
        for preset in presets.iter().chain([&*TOOLCHAINS]) {
            for path in preset.own_paths() {
                assert!(path.starts_with("~/") && !path.contains(".."), "{path}");
                // Only an agent's private folders and its files at the top are put in its home.
                let mounted = preset.private.iter().any(|top| Path::new(path).starts_with(top));
                let given = path.matches('/').count() == 1 && Path::new(path).extension().is_some();
                assert!(mounted || given || preset.name == TOOLCHAINS.name, "{path}");
            }
        }
    }

    #[test]
    fn arguments_go_only_to_the_agent_itself() {
        let codex = Preset::for_command(OsStr::new("/opt/bin/codex")).unwrap();
        let env = [("OPENAI_BASE_URL".into(), "http://127.0.0.1:9/v1".into())];
        let command = codex.command(&words("codex exec go"), &env);
        assert_eq!(command[..2], words("codex --no-daemon"));
        assert!(command.ends_with(&words("openai_base_url=\"http://127.0.0.1:9/v1\" exec go")));
        let twice = codex.command(&words("codex --no-daemon"), &[]);
        assert_eq!(twice.iter().filter(|word| *word == "--no-daemon").count(), 1);
        assert_eq!(codex.command(&words("sh -c codex"), &env), words("sh -c codex"));
    }
}
