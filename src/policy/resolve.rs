//! Merges the layers, lowest first, into the policy that was asked for and the one in force.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::pattern::literal;
use super::saved::GRANTS;
use super::toml_file::TomlFile;
use super::{Error, Layer, NetMode, Options, Places, Policy, ProjectFile, Source, Sourced};
use crate::agent::{self, Applied, Preset};
use crate::fs::real_path;

/// The outcome of [`resolve`].
#[derive(Debug, Default)]
pub struct Resolved {
    /// With everything that any layer asks for.
    pub requested: Policy,
    /// Without what an untrusted file would widen, and without prompts where nobody can answer.
    pub effective: Policy,
    pub preset: Option<Preset>,
    /// The command's file, if it was found.
    pub program: Option<PathBuf>,
    /// What the user should know before the session starts.
    pub notes: Vec<String>,
}

/// The policy for `command`, which may be empty. `interactive` says that someone can be asked.
pub fn resolve(
    options: &Options,
    places: &Places,
    command: &[OsString],
    interactive: bool,
) -> Result<Resolved, Error> {
    let mut policy = Policy {
        project: places.project.clone(),
        home: places.home.clone(),
        net: if interactive { NetMode::Ask } else { NetMode::Allowlist },
        ..Policy::default()
    };
    let defaults =
        TomlFile { path: "defaults.toml".into(), text: include_str!("defaults.toml").into() };
    Layer::parse(&defaults)?.apply(&mut policy, Source::Default, places, &places.project);
    add_certificates(&mut policy, places);
    if let Some(file) = TomlFile::read(&places.vetto_home.join("policy.toml"))? {
        Layer::parse(&file)?.apply(&mut policy, Source::User, places, &places.project);
    }

    let named = options.policy.as_ref().map(|path| places.expand(path, &places.cwd));
    let mut notes = Vec::new();
    // Kept apart only from the first layer on that asks for more than it gets.
    let mut requested: Option<Policy> = None;
    for ProjectFile { file, trusted } in ProjectFile::all(places)? {
        if named.as_ref().is_some_and(|named| real_path(named) == file.path) {
            continue;
        }
        let layer = Layer::parse(&file)?;
        let (tighter, left_out) = layer.tightening(&policy);
        let base = file.path.parent().unwrap_or(&places.project);
        let whole = trusted || left_out.is_empty();
        if !whole {
            notes.push(format!(
                "{} is not trusted as it is now, so it cannot set {}; read it, then run `vetto policy trust`",
                file.path.display(),
                left_out.join(", ")
            ));
            requested.get_or_insert_with(|| policy.clone());
        }
        if let Some(requested) = &mut requested {
            layer.clone().apply(requested, Source::Project, places, base);
        }
        if whole { layer } else { tighter }.apply(&mut policy, Source::Project, places, base);
    }

    let mut upper = Vec::new();
    for folder in [places.vetto_home.clone(), places.store()] {
        if let Some(file) = TomlFile::read(&folder.join(GRANTS))? {
            upper.push((Layer::parse(&file)?, Source::Saved, &places.project));
        }
    }
    if let Some(path) = &named {
        upper.push((named_layer(path, places)?, Source::Flag, &places.cwd));
    }
    upper.push((options.flags.clone(), Source::Flag, &places.cwd));
    for policy in requested.iter_mut().chain([&mut policy]) {
        for (layer, source, base) in &upper {
            layer.clone().apply(policy, *source, places, base);
        }
    }

    let Applied { preset, program } = agent::apply(&mut policy, places, command)?;
    if let Some(requested) = &mut requested {
        // An untrusted file may name an agent that does not exist; that must not stop the session.
        let _ = agent::apply(requested, places, command);
    }
    let requested = requested.unwrap_or_else(|| policy.clone());
    if !interactive {
        policy.net = policy.net.min(NetMode::Allowlist);
    }
    Ok(Resolved { requested, effective: policy, preset, program, notes })
}

/// The file of `--policy`. It is trusted each time, so the agent must not be able to change it.
fn named_layer(path: &Path, places: &Places) -> Result<Layer, Error> {
    let missing = || Error::at(path)(io::Error::from_raw_os_error(libc::ENOENT));
    let mut layer = Layer::parse(&TomlFile::read(path)?.ok_or_else(missing)?)?;
    layer.protect.extend(path.starts_with(&places.project).then(|| literal(path)));
    Ok(layer)
}

/// Makes readable the certificates of authorities that the environment names.
fn add_certificates(policy: &mut Policy, places: &Places) {
    const NAMES: &str = "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE \
        CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO AWS_CA_BUNDLE CODEX_CA_CERTIFICATE";
    for name in NAMES.split(' ') {
        let Some(value) = std::env::var_os(name) else { continue };
        let paths = std::env::split_paths(&value).filter(|path| !places.home.starts_with(path));
        let paths =
            paths.filter(|path| path.is_absolute()).map(|path| places.expand(&path, &places.cwd));
        policy.read.extend(paths.map(|value| Sourced { value, source: Source::Default }));
        policy.env.push(Sourced { value: name.into(), source: Source::Default });
    }
}
