//! The verdict on one access. It runs for every watched call, so it does no I/O, and it allocates
//! only to refuse.

use std::path::Path;

use super::refusal::Attempt;
use super::tree::Location;
use super::{DRAFTS_PREFIX, Hidden, Kind, Masked, Protection, Zone};
use crate::fs::{ancestors, is_temporary_name, key};
use crate::git::{self, OwnFile};
use crate::policy::{Access, Places, Refusal, Rule, Source, Verdict};

const UNRECORDED: Verdict = Verdict::Allow { record: false };

pub fn verdict(attempt: Attempt) -> Verdict {
    let Attempt { view, path, access, program } = attempt;
    let (at, can) = (view.tree.locate(path), view.capabilities);
    match at.zone {
        Zone::Shared { write } => in_shared(attempt, at, write),
        Zone::Own
            if access == Access::Read
                && let Some(real) = view.hidden_behind(path) =>
        {
            let (attempt, at) = (Attempt { path: &real, ..attempt }, view.tree.locate(&real));
            Verdict::Covered(match at.zone {
                Zone::Hidden(_) => attempt.secret_refusal(at.rule),
                _ => attempt.refusal(at.rule),
            })
        }
        // Without mounts the sandbox's copy is in its redirected home, and this path is the host's.
        Zone::Own if can.confines_files && !can.mounts && at.rule.source > Source::Default => {
            out_of_sight(attempt, view.tree.locate(&view.places.home))
        }
        Zone::Own => UNRECORDED,
        Zone::System if !attempt.changes() => UNRECORDED,
        Zone::Covered => Verdict::Covered(attempt.secret_refusal(at.rule)),
        // A draft that the sandbox was given to write a held change into.
        Zone::Hidden(Hidden::VettoHome)
            if access == Access::Chmod
                && ancestors(key(path))
                    .any(|(_, name)| name.starts_with(DRAFTS_PREFIX.as_bytes())) =>
        {
            UNRECORDED
        }
        Zone::Hidden(Hidden::Secret | Hidden::VettoHome) => in_hidden(attempt, at),
        _ if !can.confines_files => UNRECORDED,
        Zone::System | Zone::Hidden(Hidden::Socket) => {
            Verdict::Refuse(Refusal { prompt: false, ..attempt.read_only(at.rule) })
        }
        // `protect` notes what git pushes from a repository in the private `/tmp` too.
        Zone::Scratch
            if can.mounts
                && access == Access::Read
                && program == "git"
                && OwnFile::at(key(path)) == Some(OwnFile::Config) =>
        {
            Verdict::Protected(Refusal::needs_review(at.rule.clone()))
        }
        Zone::Home | Zone::Scratch | Zone::Outside => out_of_sight(attempt, at),
    }
}

fn in_shared(attempt: Attempt, at: Location, write: bool) -> Verdict {
    let Attempt { view, path, access, program } = attempt;
    if let Some(rule) = view.rules.denied_by(path, at.start) {
        let refusal = attempt.secret_refusal(rule);
        // Git may be checking out a file that it tracks.
        return if program == "git" { Verdict::Covered(refusal) } else { Verdict::Refuse(refusal) };
    }
    if access == Access::Rename
        && let Some(Masked { path, rule, .. }) = secret_bound_to(path, &view.findings.masked)
    {
        return Verdict::Refuse(Attempt { path, ..attempt }.secret_refusal(rule));
    }
    if attempt.changes() && !write && view.capabilities.confines_files {
        return Verdict::Refuse(attempt.read_only(at.rule));
    }
    if attempt.changes() && is_temporary_name(key(path)) {
        let rule = Rule::built_in("vetto is writing this file");
        return Verdict::Refuse(Refusal {
            fix: None,
            prompt: false,
            ..Refusal::needs_review(rule)
        });
    }
    if matches!(access, Access::Delete | Access::Rename)
        && !git::is_version_control(program)
        && view.is_history(path)
    {
        return Verdict::Protected(Refusal::needs_review(Rule::built_in(
            "only git deletes the repository's history",
        )));
    }
    if attempt.changes()
        && let Some(rule) = guards_change(attempt, at)
    {
        return Verdict::Protected(Refusal::needs_review(rule));
    }
    match view.rules.secret_name(path).filter(|rule| !view.rules.is_uncovered(path, rule)) {
        // A file that was granted by its own name is meant to be read.
        _ if key(path).len() == at.start => Verdict::Allow { record: true },
        Some(rule) => Verdict::Covered(attempt.secret_refusal(rule)),
        None if access == Access::Read && guards_read(attempt, at) => {
            Verdict::Protected(Refusal::needs_review(at.rule.clone()))
        }
        None => Verdict::Allow { record: true },
    }
}

/// A secret beneath `folder` that a later session might not find if the folder were moved.
fn secret_bound_to<'a>(folder: &Path, masked: &'a [Masked]) -> Option<&'a Masked> {
    let is_beneath = |it: &Masked| {
        key(&it.path).strip_prefix(key(folder)).is_some_and(|rest| rest.starts_with(b"/"))
    };
    masked.iter().find(|it| it.bound_to_place && is_beneath(it))
}

/// The rule by which `protect` decides this change, if the path is protected or would be once a
/// folder above it has moved or become a repository.
fn guards_change(Attempt { view, path, access, .. }: Attempt, at: Location) -> Option<Rule> {
    match view.rules.protection(path, at.start, |_| true, |_| true) {
        Some((Protection::Ancestor, _)) if matches!(access, Access::Write | Access::Chmod) => None,
        Some((_, rule)) => Some(rule),
        None if git::is_sample(key(path)) => Some(view.read_only_mount(path)?.rule.clone()),
        // Git saves its index at the end of a checkout, which must have been judged by then.
        None if access == Access::Rename && OwnFile::at(key(path)) == Some(OwnFile::Index) => {
            Some(at.rule.clone())
        }
        None => None,
    }
}

/// Whether `protect` may answer this read with another file than the host's.
fn guards_read(Attempt { view, path, program, .. }: Attempt, at: Location) -> bool {
    OwnFile::at(key(path)).is_some_and(|file| {
        matches!(file, OwnFile::Config | OwnFile::Exclusions) || program == "git"
    }) || view.rules.protected_by(path, at.start).is_some()
}

fn in_hidden(attempt: Attempt, at: Location) -> Verdict {
    let Attempt { view, path, program, .. } = attempt;
    let mut refusal = attempt.secret_refusal(at.rule);
    if at.zone == Zone::Hidden(Hidden::VettoHome) {
        (refusal.grant, refusal.fix) = (None, None);
    }
    let above = path.ancestors().find(|folder| key(folder).len() < at.start);
    if view.has_mounts() && !above.is_some_and(|folder| view.is_exposed(folder)) {
        return Verdict::Unseen(refusal);
    }
    // `git status` opens every folder of the project.
    refusal.expected |= program == "git" && key(path).len() == at.start && view.covers(path);
    Verdict::Refuse(refusal)
}

fn out_of_sight(attempt: Attempt, at: Location) -> Verdict {
    let Attempt { view, path, access, program } = attempt;
    let (mounts, relative) = (view.has_mounts(), &key(path)[at.start..]);
    let is_dot_entry = at.zone == Zone::Home && relative.starts_with(b"/.");
    let writes = attempt.changes() && access != Access::Connect;
    let opens =
        !matches!(access, Access::Rename | Access::Delete | Access::Chmod | Access::Unknown);
    let leads_out = view.leads_out(path);
    let lists_part =
        leads_out && access == Access::Read && !is_dot_entry && is_partly_granted(attempt);
    if mounts && lists_part {
        return Verdict::Refuse(attempt.refusal(&Rule::built_in("only a part of it is granted")));
    }
    if mounts && (leads_out || (is_dot_entry && writes) || (at.zone == Zone::Scratch && !opens)) {
        return UNRECORDED;
    }
    let mut refusal = attempt.refusal(at.rule);
    refusal.expected |= (leads_out && !attempt.changes() && !lists_part)
        || (is_dot_entry && is_named_after(relative, program));
    refusal.secret = !attempt.changes() && view.rules.secret_name(path).is_some();
    // Programs try their dot-files and devices unasked, and would stall at each prompt.
    let tried_unasked =
        is_dot_entry || key(path).starts_with(b"/dev/") || key(path).starts_with(b"/run/");
    refusal.prompt &= !refusal.secret && !refusal.expected && !tried_unasked;
    let folder = path.parent().unwrap_or(path);
    if !mounts && writes && at.zone == Zone::Scratch && key(path)[..at.start].ends_with(b"/tmp") {
        refusal.fix = Some(format!("use $TMPDIR, or --allow-write {}", view.places.quoted(folder)));
        refusal.needs_file = false;
    }
    let creates = matches!(access, Access::Create | Access::Rename);
    if mounts && creates && view.leads_out(folder) && at.zone != Zone::Scratch {
        Verdict::Refuse(refusal)
    } else {
        Verdict::Unseen(refusal)
    }
}

/// Whether the folder is in sight only as the way to something that the user granted. Its listing
/// would pass for complete. Tools list the folders above the project unasked, so those stay open.
fn is_partly_granted(Attempt { view, path, program, .. }: Attempt) -> bool {
    let Places { project, home, .. } = &view.places;
    !view.policy.may_list_parents(program)
        && !project.starts_with(path)
        && !home.starts_with(path)
        && view.tree.node(path).is_none()
        && view.tree.nodes().any(|(start, node)| {
            matches!(node.kind, Kind::Shared { .. })
                && node.rule.source > Source::Preset
                && start.starts_with(path)
        })
}

/// Whether `relative`, a path in the home, is `program`'s own: `.curlrc` or `.config/pip/pip.conf`.
fn is_named_after(relative: &[u8], program: &str) -> bool {
    let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').as_bytes();
    let is_shared =
        |name: &[u8]| matches!(name, b".config" | b".cache" | b".local" | b"share" | b"state");
    let names = ancestors(relative).map(|(_, name)| name);
    let Some(outermost) = names.filter(|name| !is_shared(name)).last() else { return false };
    let rest = outermost.strip_prefix(b".").unwrap_or(outermost).strip_prefix(program);
    !program.is_empty() && matches!(rest, Some([] | b"rc" | b"info" | [b'.' | b'-' | b'_', ..]))
}
