//! `vetto diff`: what a session changed, as a patch, as counts or as JSON.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use serde::Serialize;

use super::Exit;
use super::failure::say;
use super::undo::Choice;
use crate::git::Repository;
use crate::redact::{Redactor, escape};
use crate::state::{join, plural};
use crate::undo::{DiffBody, DiffKind, FileDiff};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// List the files with their counts of lines, and the refs that moved
    #[arg(long, conflicts_with = "json")]
    stat: bool,
    /// Print the changes as JSON, redacted
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Shown {
    files: Vec<ShownFile>,
    refs: Vec<ShownRef>,
    /// The changed folders whose content is not saved.
    skipped: Vec<String>,
}

#[derive(Serialize)]
struct ShownFile {
    path: String,
    kind: DiffKind,
    added: u64,
    removed: u64,
    binary: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    hunks: Option<String>,
    /// Why there are no hunks.
    #[serde(skip_serializing_if = "Option::is_none")]
    not_shown: Option<String>,
}

#[derive(Serialize)]
struct ShownRef {
    name: String,
    from: Option<String>,
    to: Option<String>,
}

pub fn run(args: Args) -> Exit {
    let (undoer, request) = args.choice.resolve()?;
    let (saved, project) = (undoer.saved(request.selection)?, &undoer.places().project);
    let redactor = match &saved {
        Some(saved) if args.json || io::stdout().is_terminal() => undoer.redactor(saved),
        _ => Redactor::default(),
    };
    let name = |path: &Path| {
        redactor.redact(&path.strip_prefix(project).unwrap_or(path).to_string_lossy()).into_owned()
    };
    let files = saved.iter().flat_map(|saved| saved.diff(request.selection, &request.paths));
    let skipped = saved.iter().flat_map(|saved| saved.skipped(request.selection, &request.paths));
    let skipped = Vec::from_iter(skipped.map(|folder| name(&folder)));
    let mut out = BufWriter::new(io::stdout().lock());
    if args.stat || args.json {
        let file = |diff: FileDiff| ShownFile {
            path: name(&diff.path),
            kind: diff.kind,
            added: diff.added,
            removed: diff.removed,
            binary: matches!(diff.body, DiffBody::Binary { .. }),
            hunks: match &diff.body {
                DiffBody::Hunks(hunks) if args.json => {
                    Some(redactor.redact(&String::from_utf8_lossy(hunks)).into_owned())
                }
                _ => None,
            },
            not_shown: if let DiffBody::NotShown(why) = diff.body { Some(why) } else { None },
        };
        let moved = saved
            .iter()
            .filter(|_| request.paths.is_empty())
            .flat_map(|it| it.moved_refs(request.selection));
        let refs = moved.map(|(name, [from, to])| ShownRef {
            name: redactor.redact(&name).into_owned(),
            from,
            to,
        });
        let shown = Shown { files: files.map(file).collect(), refs: refs.collect(), skipped };
        if args.json {
            writeln!(out, "{}", serde_json::to_string_pretty(&shown)?)?;
        } else {
            write_stat(&mut out, &shown)?;
        }
    } else {
        let id_len = Repository::at(project).map_or(20, |it| it.blob_oid(b"").as_bytes().len());
        for diff in files {
            match (diff.path.strip_prefix(project), &diff.body) {
                (_, DiffBody::NotShown(why)) => {
                    say(&format!("{} is left out: {why}", name(&diff.path)))
                }
                (inside, _) if io::stdout().is_terminal() => {
                    let mut patch = Vec::new();
                    diff.write_patch(
                        &mut patch,
                        inside.unwrap_or(crate::fs::relative(&diff.path)),
                        None,
                    )?;
                    write_coloured(&mut out, &redactor.redact(&String::from_utf8_lossy(&patch)))?;
                }
                (Ok(inside), _) => diff.write_patch(&mut out, inside, Some(id_len))?,
                (Err(_), _) => {
                    say(&format!("{} is left out: it lies outside the project", name(&diff.path)))
                }
            }
        }
        out.flush()?;
        skipped
            .iter()
            .for_each(|folder| say(&format!("{folder}/ is left out: its tool can make it again")));
    }
    out.flush()?;
    saved.iter().flat_map(|saved| saved.gap(request.selection)).for_each(|gap| say(&gap));
    let undone = saved.iter().flat_map(|it| it.undone_steps(request.selection, &request.paths));
    match Vec::from_iter(undone).as_slice() {
        [] => {}
        [step] => say(&format!("this includes step {step}, which was undone")),
        steps => say(&format!("this includes steps {}, which were undone", join(steps))),
    }
    Ok(0)
}

fn write_stat(out: &mut impl Write, Shown { files, refs, skipped }: &Shown) -> io::Result<()> {
    for file in files {
        let counts = match &file.not_shown {
            Some(why) => format!("({why})"),
            None if file.binary => "(binary)".to_owned(),
            None => format!("+{} -{}", file.added, file.removed),
        };
        writeln!(out, "{:<9}{} {counts}", crate::state::word(&file.kind), escape(&file.path))?;
    }
    for ShownRef { name, from, to } in refs {
        let [from, to] = [from, to].map(|value| escape(value.as_deref().unwrap_or("nothing")));
        writeln!(out, "ref      {} from {from} to {to}", escape(name))?;
    }
    skipped.iter().try_for_each(|folder| writeln!(out, "skipped  {}/", escape(folder)))?;
    let [added, removed] = [|it: &ShownFile| it.added, |it: &ShownFile| it.removed]
        .map(|count| files.iter().map(count).sum::<u64>());
    writeln!(out, "{} changed, +{added} -{removed}", plural(files.len() as u64, "file"))
}

fn write_coloured(out: &mut impl Write, patch: &str) -> io::Result<()> {
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut is_header = true;
    for line in patch.split_terminator('\n') {
        is_header &= !line.starts_with("@@");
        let style = match line.bytes().next() {
            _ if !has_colour => None,
            _ if is_header => Some(1),
            Some(b'+') => Some(32),
            Some(b'-') => Some(31),
            Some(b'@') => Some(36),
            _ => None,
        };
        let line = line.strip_suffix('\r').unwrap_or(line).replace('\t', "    ");
        match style {
            Some(style) => writeln!(out, "\x1b[{style}m{}\x1b[m", escape(&line))?,
            None => writeln!(out, "{}", escape(&line))?,
        }
    }
    Ok(())
}
