//! The verdict on one access. It runs for every watched call, so it does no I/O, and allocates
//! only to refuse.

use std::path::Path;
use std::sync::OnceLock;

use super::{Masked, Node, Protection, View, Zone, to_path};
use crate::agent;
use crate::fs::{ancestors, key, split_name};
use crate::git::{self, OwnFile};
use crate::policy::pattern::{Pattern, anchor, starts_like};
use crate::policy::{Access, Grant, Probe, Refusal, Rule, Source, Tier, Verdict};

/// A [`Probe`], compiled when one of its programs is first refused something.
pub struct Expected {
    probe: Probe,
    patterns: OnceLock<Vec<Pattern>>,
}

impl Expected {
    pub fn new(probe: &Probe) -> Self {
        Self { probe: probe.clone(), patterns: OnceLock::new() }
    }
}

/// One access, as the steps of a verdict pass it on.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    path: &'a Path,
    access: Access,
    program: &'a str,
}

impl Attempt<'_> {
    fn changes(&self) -> bool {
        !matches!(self.access, Access::Read | Access::Exec)
    }
}

const UNRECORDED: Verdict = Verdict::Allow { record: false };

impl View {
    /// What the policy says when `program` tries `access` on `path`, which is absolute and holds
    /// no link.
    pub fn check(&self, path: &Path, access: Access, program: &str) -> Verdict {
        let attempt = Attempt { path, access, program };
        let (node, floor) = self.node(key(path));
        match node.zone {
            Zone::Shared { write } => self.check_shared(attempt, node, floor, write),
            Zone::Own
                if access == Access::Read
                    && let Some(real) = self.store_behind(path) =>
            {
                let (attempt, rule) = (Attempt { path: &real, ..attempt }, self.rule_for(&real));
                Verdict::Covered(match self.zone(&real) {
                    Zone::Secret => self.secret_refusal(attempt, rule),
                    _ => self.refusal(attempt, rule, false),
                })
            }
            // The sandbox's copy is in its redirected home, and this is the host's.
            Zone::Own if self.policy.tier == Tier::FsOnly && node.rule.source > Source::Default => {
                let (home, floor) = self.node(key(&self.places.home));
                self.check_unseen(attempt, home, floor)
            }
            Zone::Own => UNRECORDED,
            Zone::System if !attempt.changes() => UNRECORDED,
            Zone::Covered => Verdict::Covered(self.secret_refusal(attempt, &node.rule)),
            // The copy that the sandbox was given to write a held change into.
            Zone::Sealed
                if access == Access::Chmod
                    && split_name(key(path))
                        .is_some_and(|(_, name)| name.starts_with(b".staged-")) =>
            {
                UNRECORDED
            }
            Zone::Secret | Zone::Sealed => self.check_hidden(attempt, node, floor),
            _ if self.policy.tier == Tier::Seccomp => UNRECORDED,
            Zone::System | Zone::Socket => Verdict::Refuse(Refusal {
                prompt: false,
                ..self.refusal(attempt, &node.rule, true)
            }),
            Zone::Home | Zone::Scratch | Zone::Outside => self.check_unseen(attempt, node, floor),
        }
    }

    /// The rule whose zone `path` lies in.
    pub fn rule_for(&self, path: &Path) -> &Rule {
        &self.node(key(path)).0.rule
    }

    fn check_shared(&self, attempt: Attempt, node: &Node, floor: usize, write: bool) -> Verdict {
        let path = key(attempt.path);
        let in_force = |rule: &&Rule| !self.is_uncovered(attempt.path, rule);
        if let Some(rule) = self.denied.find_above(path, floor).filter(in_force) {
            let refusal = self.secret_refusal(attempt, rule);
            // Git may be checking out a file that it tracks.
            return if attempt.program == "git" {
                Verdict::Covered(refusal)
            } else {
                Verdict::Refuse(refusal)
            };
        }
        if attempt.access == Access::Rename
            && let Some(Masked { path, rule, .. }) = self.secret_bound_to(attempt.path)
        {
            return Verdict::Refuse(self.secret_refusal(Attempt { path, ..attempt }, rule));
        }
        if attempt.changes() && !write && self.policy.tier != Tier::Seccomp {
            return Verdict::Refuse(self.refusal(attempt, &node.rule, true));
        }
        if attempt.changes()
            && let Some(rule) = self.guards_change(attempt, floor)
        {
            return Verdict::Protected(Self::held_back(rule));
        }
        match self.secret_name(path).filter(in_force) {
            // A file that was granted by its own name is meant to be read.
            _ if path.len() == floor => Verdict::Allow { record: true },
            Some(rule) => Verdict::Covered(self.secret_refusal(attempt, rule)),
            _ if attempt.access == Access::Read && self.guards_read(attempt, floor) => {
                Verdict::Protected(Self::held_back(node.rule.clone()))
            }
            _ => Verdict::Allow { record: true },
        }
    }

    /// The rule by which the guard decides a change, if it may have to.
    fn guards_change(&self, Attempt { path, access, .. }: Attempt, floor: usize) -> Option<Rule> {
        match self.possible_protection(key(path), floor) {
            Some((Protection::Way, _)) if matches!(access, Access::Write | Access::Chmod) => None,
            Some((_, rule)) => Some(rule),
            None if git::is_sample(key(path)) => Some(self.shield(path)?.rule.clone()),
            None => (access == Access::Rename && OwnFile::at(key(path)) == Some(OwnFile::Index))
                .then(|| self.rule_for(path).clone()),
        }
    }

    /// Whether the guard may answer a read with another file than the host's.
    fn guards_read(&self, Attempt { path, program, .. }: Attempt, floor: usize) -> bool {
        OwnFile::at(key(path)).is_some_and(|file| file == OwnFile::Config || program == "git")
            || self.protected.find_above(key(path), floor).is_some()
    }

    /// Whether `path` is git's configuration, and its credentials are not to be shown.
    pub fn hides_logins_in(&self, path: &Path) -> bool {
        OwnFile::at(key(path)) == Some(OwnFile::Config)
            && !self.is_uncovered(path, &Rule::default())
    }

    /// Whether `path` holds what the agent `program` saves for itself, such as the answers to its
    /// own prompts. A change applies inside at once, and reaches the host only through review.
    pub fn is_agents_own(&self, path: &Path, program: &str) -> bool {
        self.policy.agent.as_deref() == Some(program)
            && key(path).ends_with(b"/settings.local.json")
    }

    /// The refusal of something that needs review.
    pub fn held_back(rule: Rule) -> Refusal {
        let fix = Some("vetto review".into());
        Refusal { rule, secret: false, expected: false, grant: None, prompt: true, fix }
    }

    fn check_hidden(&self, attempt: Attempt, node: &Node, floor: usize) -> Verdict {
        let mut refusal = self.secret_refusal(attempt, &node.rule);
        if node.zone == Zone::Sealed {
            (refusal.grant, refusal.fix) = (None, None);
        }
        let above = split_name(&key(attempt.path)[..floor]).map_or(&[][..], |(folder, _)| folder);
        if !self.is_exposed(to_path(above)) && self.has_mounts() {
            return Verdict::Unseen(refusal);
        }
        // `git status` opens every folder of the project.
        refusal.expected |= attempt.program == "git"
            && key(attempt.path).len() == floor
            && self.covers(attempt.path);
        Verdict::Refuse(refusal)
    }

    fn check_unseen(&self, attempt: Attempt, node: &Node, floor: usize) -> Verdict {
        let path = key(attempt.path);
        let dotted = node.zone == Zone::Home && path[floor..].starts_with(b"/.");
        let mounts = self.has_mounts();
        let opens = matches!(
            attempt.access,
            Access::Read | Access::Write | Access::Create | Access::Exec | Access::Connect
        );
        let is_way = self.leads_out(attempt.path);
        if mounts
            && (is_way
                || (dotted && attempt.changes() && attempt.access != Access::Connect)
                || (node.zone == Zone::Scratch && !opens))
        {
            return UNRECORDED;
        }
        let mut refusal = self.refusal(attempt, &node.rule, false);
        refusal.expected |= (is_way && !attempt.changes())
            || (dotted && is_named_after(&path[floor..], attempt.program));
        refusal.secret = !attempt.changes() && self.secret_name(path).is_some();
        refusal.prompt &= !refusal.secret;
        // Programs try their dot-files and devices unasked, and would stall at each.
        refusal.prompt &= !dotted
            && !refusal.expected
            && !path.starts_with(b"/dev/")
            && !path.starts_with(b"/run/");
        if !mounts
            && node.zone == Zone::Scratch
            && attempt.changes()
            && attempt.access != Access::Connect
            && path[..floor].ends_with(b"/tmp")
        {
            refusal.fix = Some(format!(
                "use $TMPDIR, or --allow-write {}",
                self.quoted(attempt.path.parent().unwrap_or(attempt.path))
            ));
        }
        let makes = matches!(attempt.access, Access::Create | Access::Rename);
        let in_way = attempt.path.parent().is_some_and(|folder| self.leads_out(folder));
        match mounts && makes && in_way && node.zone != Zone::Scratch {
            true => Verdict::Refuse(refusal),
            false => Verdict::Unseen(refusal),
        }
    }

    fn refusal(&self, attempt: Attempt, rule: &Rule, in_sight: bool) -> Refusal {
        let Attempt { path, access, .. } = attempt;
        let expected = self.is_expected(attempt);
        // Saving by rename needs the folder, but one of the sandbox's own cannot be given.
        let folder = path.parent().filter(|folder| {
            let zone = self.zones.get(key(folder)).map(|node| node.zone);
            access != Access::Connect
                && !path.starts_with("/dev")
                && !self.places.home.starts_with(folder)
                && zone != Some(Zone::Scratch)
        });
        let (flag, grant) = match attempt.changes() {
            true => ("write", Grant::Write(folder.unwrap_or(path).to_owned())),
            false => ("read", Grant::Read(path.to_owned())),
        };
        let rule = match in_sight && access != Access::Connect {
            true => rule.map(|rule| format!("read-only: {rule}")),
            false => rule.clone(),
        };
        let grantable = !attempt.changes() || folder.is_some() || access == Access::Write;
        let option = self.fix(attempt, &format!("--allow-{flag}"), Path::new(&grant.target()));
        let must_exist = !grantable && access == Access::Create && !path.exists();
        Refusal {
            rule,
            secret: false,
            expected,
            fix: Some(if must_exist { format!("{option}, once the host has it") } else { option }),
            grant: Some(grant),
            prompt: grantable && !expected,
        }
    }

    fn secret_refusal(&self, attempt: Attempt, rule: &Rule) -> Refusal {
        Refusal {
            rule: rule.clone(),
            secret: true,
            expected: self.is_expected(attempt),
            grant: Some(Grant::Uncover(attempt.path.to_owned())),
            prompt: false,
            fix: Some(self.fix(attempt, "--uncover", attempt.path)),
        }
    }

    /// The options that allow `attempt`: `option` with `value`, unless it is known to take more.
    fn fix(&self, attempt: Attempt, option: &str, value: &Path) -> String {
        let way = agent::whole_way(attempt.path, attempt.program, &self.policy);
        let way = way.unwrap_or_else(|| vec![(option, value.into())]).into_iter();
        Vec::from_iter(way.map(|(option, value)| format!("{option} {}", self.quoted(&value))))
            .join(" ")
    }

    fn is_expected(&self, Attempt { path, program, .. }: Attempt) -> bool {
        let by_program =
            |it: &&Expected| it.probe.programs.iter().any(|name| starts_like(name, program));
        self.probes.iter().filter(by_program).any(|expected| {
            let patterns = expected.patterns.get_or_init(|| self.compile(&expected.probe));
            patterns.iter().any(|pattern| pattern.covers(key(path)))
        })
    }

    fn compile(&self, probe: &Probe) -> Vec<Pattern> {
        let (home, project) = (&self.places.home, &self.places.project);
        let texts = probe.paths.iter().flat_map(|text| match text.strip_prefix("../") {
            Some(name) => project
                .ancestors()
                .skip(1)
                .map(|base| anchor(&format!("./{name}"), home, base))
                .collect(),
            None => vec![anchor(text, home, project)],
        });
        texts.flat_map(|text| Pattern::new(&text)).collect()
    }

    /// `path` as one word of a shell command.
    fn quoted(&self, path: &Path) -> String {
        let short = self.shorten(path);
        match short.chars().all(|c| c.is_alphanumeric() || "~/._-+@:,".contains(c)) {
            true => short,
            false => format!("'{}'", path.to_string_lossy().replace('\'', r"'\''")),
        }
    }
}

/// Whether `relative`, a path in the home, is `program`'s own: `.curlrc` or `.config/pip/pip.conf`.
fn is_named_after(relative: &[u8], program: &str) -> bool {
    let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').as_bytes();
    let names: Vec<_> = ancestors(relative).map(|(_, name)| name).collect();
    let shared =
        |name: &&&[u8]| matches!(**name, b".config" | b".cache" | b".local" | b"share" | b"state");
    let own = names
        .iter()
        .rev()
        .find(|name| !shared(name))
        .map(|name| name.strip_prefix(b".").unwrap_or(name));
    let rest = own.and_then(|name| name.strip_prefix(program)).filter(|_| !program.is_empty());
    matches!(rest, Some([] | b"rc" | b"info" | [b'.' | b'-' | b'_', ..]))
}
