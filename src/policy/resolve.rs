//! Merges the layers, lowest first, into the policy that was asked for and the one in force.

use std::io;
use std::path::Path;

use super::pattern::literal;
use super::saved::GRANTS;
use super::toml_file::TomlFile;
use super::{Error, Layer, NetMode, Options, Places, Policy, ProjectFile, Source, TrustedRules};
use crate::fs::real_path;

/// The outcome of [`resolve`].
#[derive(Debug, Default)]
pub struct Resolved {
    /// With everything that any layer asks for.
    pub requested: Policy,
    /// Without what an untrusted file would widen, and without prompts where nobody can answer.
    pub effective: Policy,
    /// Whether an untrusted file asks for more than it gets. If not, the two differ only in `net`.
    pub has_untrusted_rules: bool,
    /// What the user should know before the session starts.
    pub notes: Vec<String>,
}

/// The policy of the lowest layer alone.
pub fn built_in(places: &Places) -> Result<Policy, Error> {
    let mut policy =
        Policy { project: places.project.clone(), home: places.home.clone(), ..Policy::default() };
    let defaults =
        TomlFile { path: "defaults.toml".into(), text: include_str!("defaults.toml").into() };
    Layer::parse(&defaults)?.apply(&mut policy, Source::Default, places, &places.project);
    Ok(policy)
}

/// The policy without the preset's layer, which `agent` adds.
/// `interactive` says that someone can be asked.
pub fn resolve(options: &Options, places: &Places, interactive: bool) -> Result<Resolved, Error> {
    let mut policy = built_in(places)?;
    policy.net = if interactive { NetMode::Ask } else { NetMode::Allowlist };
    let main = Places { project: places.main_project(), ..places.clone() };
    // A policy file's `../library` lies beside the main project, not beside a worktree.
    let anchored = |mut layer: Layer, base: &Path| {
        if main.project != places.project {
            layer.anchor_outside(&Places {
                cwd: places.in_other_checkout(base, &main.project),
                ..main.clone()
            });
        }
        layer
    };
    let parse = |file: &TomlFile, base: &Path| Layer::parse(file).map(|it| anchored(it, base));
    if let Some(file) = TomlFile::read(&places.vetto_home.join("policy.toml"))? {
        parse(&file, &places.project)?.apply(&mut policy, Source::User, places, &places.project);
    }

    let named = options.policy.as_ref().map(|path| places.expand(path, &places.cwd));
    let mut notes = Vec::new();
    // Kept apart only from the first layer on that asks for more than it gets.
    let mut requested: Option<Policy> = None;
    let files = ProjectFile::all(places)?;
    for (path, TrustedRules { deny, protect }) in TrustedRules::dropped(places, &files)? {
        notes.push(format!(
            "{} no longer has its rules for {}, which stay until you run `vetto policy trust`",
            path.display(),
            [&deny[..], &protect].concat().join(", ")
        ));
        let base = path.parent().unwrap_or(&places.project);
        anchored(Layer { deny, protect, ..Layer::default() }, base).apply(
            &mut policy,
            Source::Project,
            places,
            base,
        );
    }
    for ProjectFile { file, trusted } in files {
        if named.as_ref().is_some_and(|named| real_path(named) == file.path) {
            continue;
        }
        let base = file.path.parent().unwrap_or(&places.project);
        let mut layer = parse(&file, base)?;
        // It would turn undo off, or delete what other projects have saved.
        if layer.undo_size.take().is_some() {
            let (path, own) = (file.path.display(), places.vetto_home.join("policy.toml"));
            notes.push(format!("{path} cannot set undo-size; set it in {}", own.display()));
        }
        let (tighter, left_out) = layer.tightening(&policy);
        let whole = trusted || left_out.is_empty();
        if !whole {
            notes.push(format!(
                "{} is not trusted in its current form, so it cannot set {}; read it, then run `vetto policy trust`",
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
    for folder in [places.vetto_home.clone(), places.shared_store()] {
        if let Some(file) = TomlFile::read(&folder.join(GRANTS))? {
            let mut layer = Layer::parse(&file)?;
            // What was uncovered in the main project is uncovered in each worktree's own copy.
            for path in &mut layer.uncover {
                *path = main.in_other_checkout(path, &places.project);
            }
            upper.push((layer, Source::Saved, &places.project));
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

    let has_untrusted_rules = requested.is_some();
    let requested = requested.unwrap_or_else(|| policy.clone());
    if !interactive {
        policy.net = policy.net.min(NetMode::Allowlist);
    }
    Ok(Resolved { requested, effective: policy, has_untrusted_rules, notes })
}

/// The file of `--policy`. It is trusted each time, so the agent must not be able to change it.
fn named_layer(path: &Path, places: &Places) -> Result<Layer, Error> {
    let missing = || Error::at(path)(io::Error::from_raw_os_error(libc::ENOENT));
    let mut layer = Layer::parse(&TomlFile::read(path)?.ok_or_else(missing)?)?;
    layer.protect.extend(path.starts_with(&places.project).then(|| literal(path)));
    Ok(layer)
}
