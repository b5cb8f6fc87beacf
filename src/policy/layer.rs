//! One layer of settings. A policy file and the command line use the same names, so one type
//! reads both.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::hosts::{CredentialRoute, HostRule, SecretRoute, ServerUrl};
use super::pattern::{Pattern, anchor, is_absent_from_root};
use super::toml_file::{TomlFile, unknown};
use super::units::{self, Timeout};
use super::{
    Error, NetMode, Observation, OnHangup, Places, Policy, PortMapping, Probe, Source, Sourced,
    Tier,
};

/// `build.rs` lists the presets.
const AGENT_HELP: &str =
    concat!("Use this preset, whatever the command is called: ", env!("PRESET_NAMES"), " or none");

// The options of a session that shape its policy.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "policy_options")]
#[command(next_help_heading = "Policy")]
pub struct Options {
    #[command(flatten)]
    pub flags: Layer,
    /// Add this policy file, which counts as trusted
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Layer {
    /// Let the command read this file or folder
    #[arg(long, value_name = "PATH")]
    pub allow_read: Vec<PathBuf>,
    /// Let the command read and change this folder, or use this device or socket
    #[arg(long, value_name = "PATH")]
    pub allow_write: Vec<PathBuf>,
    /// Hide the files that match this pattern, which is written as in .gitignore
    #[arg(long, value_name = "GLOB", value_parser = pattern)]
    pub deny: Vec<String>,
    /// Let the command read this secret file, such as .env, as it is, or just one of its values
    #[arg(long, value_name = "PATH[:KEY]")]
    pub uncover: Vec<PathBuf>,
    /// Let the command reach this host; `*.example.com` matches its subdomains
    #[arg(long, value_name = "NAME[:PORT]")]
    pub allow_host: Vec<HostRule>,
    /// Let the command reach this port of your localhost, such as a database's
    #[arg(long, value_name = "PORT", value_parser = units::port)]
    pub host_port: Vec<u16>,
    /// Make a server in the sandbox reachable on your localhost, at the same port or at HOST
    #[arg(long, value_name = "[HOST:]INSIDE")]
    pub publish: Vec<PortMapping>,
    /// What happens to hosts that no rule allows [default: ask in `tui`, allowlist in `run`]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    pub net: Option<NetMode>,
    /// Pass this environment variable in; `APP_*` matches a prefix
    #[arg(long, value_name = "NAME", value_parser = variable)]
    pub env: Vec<String>,
    /// Let the command use the key in variable NAME at HOST, without being able to read it
    #[arg(long, value_name = "NAME@HOST")]
    pub secret: Vec<SecretRoute>,
    /// Also send your credential NAME to this URL; a denial gives the value to use
    #[arg(long, value_name = "NAME@URL")]
    pub credential: Vec<CredentialRoute>,
    /// Let the command use your credential for this package registry to write, as in `npm publish`
    #[arg(long, value_name = "URL")]
    pub registry_write: Vec<ServerUrl>,
    #[arg(long, value_name = "NAME", help = AGENT_HELP)]
    pub agent: Option<String>,
    /// How much the kernel isolates [default: full]
    #[arg(long, ignore_case = true)]
    pub tier: Option<Tier>,
    /// How closely the sandbox is watched [default: full]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    pub observe: Option<Observation>,
    /// Record each command's arguments, redacted
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub include_argv: Option<bool>,
    /// What `tui` does when its terminal goes away [default: continue over ssh, else pause]
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    pub on_hangup: Option<OnHangup>,
    /// End the session after this long, such as 30m; `auto` goes by the project's history
    #[arg(long, value_name = "TIME", value_parser = units::timeout)]
    pub timeout: Option<Timeout>,
    /// Limit the memory of all processes together, such as 4G
    #[arg(long, value_name = "SIZE", value_parser = units::bytes)]
    pub memory: Option<u64>,
    /// Limit the number of processes and threads
    #[arg(long, value_name = "N", value_parser = units::count)]
    pub max_procs: Option<u64>,
    /// Limit processor time, such as 10m
    #[arg(long, value_name = "TIME", value_parser = units::seconds)]
    pub cpu_time: Option<u64>,
    /// Limit the size of each file and of the private temporary space
    #[arg(long, value_name = "SIZE", value_parser = units::bytes)]
    pub disk: Option<u64>,
    /// Limit the bytes sent and received
    #[arg(long, value_name = "SIZE", value_parser = units::bytes)]
    pub net_quota: Option<u64>,
    /// Limit what is saved for undo, over all sessions [default: 5G]
    #[arg(long, value_name = "SIZE", value_parser = units::bytes)]
    pub undo_size: Option<u64>,
    #[arg(skip)]
    pub protect: Vec<String>,
    #[arg(skip)]
    pub cover: Vec<PathBuf>,
    #[arg(skip)]
    pub git_fetch: Vec<String>,
    #[arg(skip)]
    pub git_push: Vec<String>,
    #[arg(skip)]
    pub expect: Vec<Probe>,
}

const KEYS: &str = "allow-read allow-write deny uncover protect cover allow-host host-port publish \
    net env secret git-fetch git-push agent tier observe include-argv timeout memory max-procs cpu-time disk \
    net-quota credential registry-write undo-size on-hangup expect version";

impl Layer {
    /// Reads a policy file.
    pub fn parse(file: &TomlFile) -> Result<Self, Error> {
        let table = DeTable::parse(&file.text).map_err(|error| file.explain(&error))?;
        let mut layer = Self::default();
        for (key, value) in table.into_inner() {
            let name = key.get_ref().to_lowercase().replace('_', "-");
            if !KEYS.split(' ').any(|known| known == name) {
                return Err(file.error(key.span(), unknown("key", key.get_ref(), KEYS.split(' '))));
            }
            let span = value.span();
            let items = match value.into_inner() {
                DeValue::Array(items) => items.into_iter().collect(),
                single => vec![Spanned::new(span, single)],
            };
            for item in items {
                layer.read_item(file, &name, item)?;
            }
        }
        Ok(layer)
    }

    fn read_item(
        &mut self,
        file: &TomlFile,
        key: &str,
        item: Spanned<DeValue>,
    ) -> Result<(), Error> {
        let span = item.span();
        let outcome = match item.get_ref() {
            _ if key == "expect" => {
                let probe = Probe::deserialize(ValueDeserializer::from(item));
                let probe = probe.map_err(|error| file.explain(&error))?;
                let checked = probe.paths.iter().try_for_each(|path| pattern(path).map(drop));
                self.expect.push(probe);
                checked
            }
            DeValue::String(text) => self.set(key, text.trim()),
            DeValue::Integer(number) if number.radix() == 10 => self.set(key, number.as_str()),
            DeValue::Boolean(flag) if key == "include-argv" => self.set(key, &flag.to_string()),
            DeValue::Float(number) => self.set(key, number.as_str()),
            other => Err(format!("expected text in quotes, found {}", other.type_str())),
        };
        outcome.map_err(|message| file.error(span, format!("{key}: {message}")))
    }

    fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        match key {
            _ if text.is_empty() => return Err("the value is empty".into()),
            "allow-read" => self.allow_read.push(text.into()),
            "allow-write" => self.allow_write.push(text.into()),
            "uncover" => self.uncover.push(text.into()),
            "cover" => self.cover.push(text.into()),
            "deny" => self.deny.push(pattern(text)?),
            "protect" => self.protect.push(pattern(text)?),
            "allow-host" => self.allow_host.push(parsed(text)?),
            "host-port" => self.host_port.push(units::port(text)?),
            "publish" => self.publish.push(parsed(text)?),
            "env" => self.env.push(variable(text)?),
            "secret" => self.secret.push(parsed(text)?),
            "credential" => self.credential.push(parsed(text)?),
            "registry-write" => self.registry_write.push(parsed(text)?),
            "git-fetch" => self.git_fetch.push(text.into()),
            "git-push" => self.git_push.push(text.into()),
            "net" => once(&mut self.net, choice(text)?)?,
            "agent" => once(&mut self.agent, text.to_lowercase())?,
            "on-hangup" => once(&mut self.on_hangup, choice(text)?)?,
            "tier" => once(&mut self.tier, choice(text)?)?,
            "observe" => once(&mut self.observe, choice(text)?)?,
            "include-argv" => {
                let flag = text.to_lowercase().parse().map_err(|_| "write true or false")?;
                once(&mut self.include_argv, flag)?;
            }
            "timeout" => once(&mut self.timeout, units::timeout(text)?)?,
            "memory" => once(&mut self.memory, units::bytes(text)?)?,
            "max-procs" => once(&mut self.max_procs, units::count(text)?)?,
            "cpu-time" => once(&mut self.cpu_time, units::seconds(text)?)?,
            "disk" => once(&mut self.disk, units::bytes(text)?)?,
            "net-quota" => once(&mut self.net_quota, units::bytes(text)?)?,
            "undo-size" => once(&mut self.undo_size, units::bytes(text)?)?,
            "version" if text == "1" => {}
            _ => return Err(format!("this vetto reads version 1, not {text}")),
        }
        Ok(())
    }

    /// The part of this layer that allows no more than `policy` does, and the keys that were left out.
    pub fn tightening(&self, policy: &Policy) -> (Self, Vec<&'static str>) {
        let lists = [
            ("allow-read", self.allow_read.len()),
            ("allow-write", self.allow_write.len()),
            ("uncover", self.uncover.len()),
            ("cover", self.cover.len()),
            ("allow-host", self.allow_host.len()),
            ("host-port", self.host_port.len()),
            ("publish", self.publish.len()),
            ("env", self.env.len()),
            ("secret", self.secret.len()),
            ("credential", self.credential.len()),
            ("registry-write", self.registry_write.len()),
            ("git-fetch", self.git_fetch.len()),
            ("git-push", self.git_push.len()),
            ("expect", self.expect.len()),
            ("on-hangup", self.on_hangup.iter().len()),
            ("agent", self.agent.iter().len()),
            ("include-argv", self.include_argv.iter().len()),
        ];
        let mut left_out: Vec<_> =
            lists.iter().filter(|list| list.1 > 0).map(|list| list.0).collect();
        let mut keep = |key, tighter: bool| {
            left_out.extend((!tighter).then_some(key));
            tighter
        };
        let within = |new: u64, old: Option<u64>| old.is_none_or(|old| new <= old);
        let limits = &policy.limits;
        let sooner = |new: &Timeout| match *new {
            Timeout::Seconds(new) => !limits.auto_timeout && within(new, limits.timeout),
            Timeout::Auto => limits.timeout.is_none(),
        };
        let tighter = Self {
            deny: self.deny.clone(),
            protect: self.protect.clone(),
            net: self.net.filter(|&net| keep("net", net <= policy.net)),
            tier: self.tier.filter(|&tier| keep("tier", tier >= policy.tier)),
            observe: self.observe.filter(|&level| keep("observe", level >= policy.observe)),
            timeout: self.timeout.filter(|new| keep("timeout", sooner(new))),
            memory: self.memory.filter(|&new| keep("memory", within(new, limits.memory))),
            max_procs: self
                .max_procs
                .filter(|&new| keep("max-procs", within(new, limits.max_procs))),
            cpu_time: self.cpu_time.filter(|&new| keep("cpu-time", within(new, limits.cpu_time))),
            disk: self.disk.filter(|&new| keep("disk", within(new, limits.disk))),
            net_quota: self
                .net_quota
                .filter(|&new| keep("net-quota", within(new, limits.net_quota))),
            ..Self::default()
        };
        (tighter, left_out)
    }

    /// Lays this on top of `policy`. Relative paths start at `base`.
    pub(super) fn apply(self, policy: &mut Policy, source: Source, places: &Places, base: &Path) {
        let path = |path: PathBuf| places.expand(&path, base);
        let main = std::cell::LazyCell::new(|| places.main_project());
        // Someone who knows `.gitignore` means the folder at `base` by `/secrets`.
        let glob = |text: String| {
            let local =
                (source > Source::Preset && is_absent_from_root(&text)).then(|| format!(".{text}"));
            let anchored =
                [text].into_iter().chain(local).map(|text| anchor(&text, &places.home, base));
            anchored
                .flat_map(|text| places.glob_in_worktree(&text, &main).into_iter().chain([text]))
        };
        add(&mut policy.read, source, self.allow_read.into_iter().map(path));
        add(&mut policy.write, source, self.allow_write.into_iter().map(path));
        add(&mut policy.uncover, source, self.uncover.into_iter().map(path));
        add(&mut policy.cover, source, self.cover.into_iter().map(path));
        add(&mut policy.deny, source, self.deny.into_iter().flat_map(glob));
        add(&mut policy.protect, source, self.protect.into_iter().flat_map(glob));
        add(&mut policy.hosts, source, self.allow_host);
        add(&mut policy.host_ports, source, self.host_port);
        add(&mut policy.publish, source, self.publish);
        add(&mut policy.env, source, self.env);
        add(&mut policy.secrets, source, self.secret);
        add(&mut policy.credentials, source, self.credential);
        add(&mut policy.registry_writes, source, self.registry_write);
        add(&mut policy.git_fetch, source, self.git_fetch);
        add(&mut policy.git_push, source, self.git_push);
        policy.expected.extend(self.expect);

        let (limits, sources) = (&mut policy.limits, &mut policy.sources);
        macro_rules! replace {
            ($($key:literal: $old:expr => $new:expr,)*) => {$(
                if let Some(new) = $new {
                    $old = new.into();
                    sources.insert($key.to_owned(), source);
                }
            )*};
        }
        replace! {
            "agent": policy.agent => self.agent,
            "on-hangup": policy.on_hangup => self.on_hangup,
            "net": policy.net => self.net,
            "tier": policy.tier => self.tier,
            "observe": policy.observe => self.observe,
            "include-argv": policy.include_argv => self.include_argv,
            "memory": limits.memory => self.memory,
            "max-procs": limits.max_procs => self.max_procs,
            "cpu-time": limits.cpu_time => self.cpu_time,
            "disk": limits.disk => self.disk,
            "net-quota": limits.net_quota => self.net_quota,
            "undo-size": limits.undo_size => self.undo_size,
            "timeout": (limits.timeout, limits.auto_timeout) => self.timeout.map(|new| match new {
                Timeout::Seconds(seconds) => (Some(seconds), false),
                Timeout::Auto => (None, true),
            }),
        }
    }
}

fn add<T>(rules: &mut Vec<Sourced<T>>, source: Source, values: impl IntoIterator<Item = T>) {
    rules.extend(values.into_iter().map(|value| Sourced { value, source }));
}

fn once<T>(slot: &mut Option<T>, value: T) -> Result<(), String> {
    slot.replace(value).map_or(Ok(()), |_| Err("give one value, not several".into()))
}

fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(&text.replace('_', "-"), true).map_err(|_| {
        let values: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
        unknown("value", text, values.iter().map(|value| value.get_name()))
    })
}

fn pattern(text: &str) -> Result<String, String> {
    Pattern::new(text).map(|_| text.to_owned())
}

/// The error does not repeat the text, which may be `NAME=secret`.
fn variable(text: &str) -> Result<String, String> {
    let name = text.strip_suffix('*').unwrap_or(text);
    if !text.is_empty() && !name.contains(['=', '*', ',', ' ']) {
        Ok(text.to_owned())
    } else {
        Err("give one variable's name, and set its value in your own environment".into())
    }
}
