//! Every exception that the guard makes for git. Any process can call itself `git`, so each must be
//! safe if it lies.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Outcome;
use super::decide::Origin;
use super::drafts::mode_of;
use super::files::{Files, Removed};
use crate::event::Body;
use crate::fs::{Folder, born_at, key, read_no_symlinks, real_path, relative};
use crate::git::{self, CommandLine, Index, Objects, Oid, OwnFile, Repository, Role, config};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::pattern::literal;
use crate::policy::{Access, Protection, Verdict, View};
use crate::protect::history::FileHistory;
use crate::protect::journal::stamp;
use crate::protect::named::would_run;
use crate::protect::rules::can_protect;
use crate::protect::{Change, Content, judge, protection};
use crate::sys::HostPid;

pub fn command(attempt: &Guarded) -> Option<CommandLine> {
    attempt.is_git().then(|| CommandLine::of(attempt.host_pid))?
}

/// Whether `path` is one of the hooks that git installs but never runs.
pub fn is_sample(path: &Path) -> bool {
    git::is_sample(key(path)) && path.parent().is_some_and(|folder| folder.ends_with("hooks"))
}

/// Whether this is the link by which `git init` finds out whether the file system has links.
pub fn is_link_probe(path: &Path, old: &Content, new: &Content) -> bool {
    let is_probe = |it: &Content| *it == Content::Absent || *it == Content::Link("testing".into());
    git::is_internal(key(path)) && is_probe(old) && is_probe(new)
}

/// Whether git is making a file that it will look at again at once: a checkout, or a pointer.
pub fn checks_out(attempt: &Guarded, view: &View) -> bool {
    let is_pointer =
        || matches!(protection(view, &attempt.path), Some((Protection::Git(Role::Pointer), _)));
    let creates = attempt.has(libc::O_EXCL) || matches!(attempt.call, Call::Symlink { .. });
    attempt.is_git()
        && if git::is_internal(key(&attempt.path)) {
            attempt.has(libc::O_TRUNC) && is_pointer()
        } else {
            creates
        }
}

/// Git reads as many bytes of a file in the working tree as `stat` said, so where no mount makes
/// `stat` show a draft, git gets the host's file.
pub fn needs_stat_to_agree(attempt: &Guarded) -> bool {
    attempt.is_git() && !git::is_internal(key(&attempt.path))
}

/// Whether `new` may replace `old` with no question to the user or to a remote.
pub fn is_known(files: &Files, path: &Path, old: &Content, new: &Content) -> bool {
    let is_sessions = |url: &str| files.journal.origins.lists.is_sessions_remote(url);
    judge::is_harmless(&files.session.view.load(), path, old, new, &is_sessions)
        || files.journal.is_users(path, new)
}

/// Whose content `attempt` saves. Only git's can be the user's or a remote's.
pub fn origin(files: &mut Files, attempt: &Guarded, content: &Content) -> Origin {
    let (path, view) = (&attempt.path, files.session.view.load_full());
    if !attempt.is_git() || git::is_internal(key(path)) {
        return Origin::Session;
    }
    let name = view.places.shorten_in_project(path);
    if let Some(program) = sessions_program(files, &view, path, content) {
        let program = view.places.shorten_in_project(&program);
        let note =
            format!("{name} is held, since it runs {program}, which changed in this session");
        files.session.bus.emit(Body::notice("protect", note).by(attempt.proc.clone()));
        return Origin::Session;
    } else if files.journal.is_users(path, content) {
        return Origin::User;
    }
    let (origin, note) = match files.journal.origins.confirm(&view, path, content) {
        Ok(Some(remote)) => {
            files.from_remotes.entry(remote.name.clone()).or_default().insert(path.clone());
            (Origin::Remote, format!("{name} came from a branch of {}", remote.name))
        }
        Ok(None) => return Origin::Session,
        Err(cause) => (Origin::Session, format!("{name} is held, since {cause}")),
    };
    files.session.bus.emit(Body::notice("protect", note).by(attempt.proc.clone()));
    origin
}

/// A file that `content` at `path` would make the host run, and that the session may have written
/// while nothing protected it.
fn sessions_program(files: &Files, view: &View, path: &Path, content: &Content) -> Option<PathBuf> {
    let journal = &files.journal;
    let is_known = |program: &Path, content: Content| {
        journal.is_users(program, &content)
            || matches!(journal.origins.confirm(view, program, &content), Ok(Some(_)))
    };
    would_run(view, path, content).into_iter().find(|program| {
        can_protect(view, program)
            && stamp(program).is_some_and(|(_, changed)| changed >= journal.began())
            && !Content::at(program).is_ok_and(|content| is_known(program, content))
    })
}

/// Whether git deletes a file that it could check out again.
pub fn can_restore(files: &Files, attempt: &Guarded, path: &Path, content: &Content) -> bool {
    let Some(history) = attempt.is_git().then(|| FileHistory::of(path)).flatten() else {
        return false;
    };
    let head = history.head().and_then(|id| history.objects.commit(&id).ok());
    head.is_some_and(|commit| history.entry(&commit).is_some())
        || (Index::cached(&history.repository).tracks(path)
            && files.journal.origins.is_committed(path, content))
}

/// Git has deleted the host's `content` at `path`, and may bring it back or replace it.
pub fn note_removal(
    files: &mut Files,
    attempt: &Guarded,
    path: &Path,
    content: Content,
) -> io::Result<()> {
    if git::is_internal(key(path)) {
        return Ok(());
    }
    let lists = &files.journal.origins.lists;
    let may_be_only_copy = !files.journal.is_new(path) && !lists.is_accepted(path, &content);
    if !files.journal.is_suspect(path) {
        lists.accept(path, &content).map_err(io::Error::other)?;
    }
    let by = attempt.clone();
    files
        .removed
        .insert(path.to_owned(), Removed { content, mode: mode_of(path), by, may_be_only_copy });
    Ok(())
}

/// Notes in `change` that git checked it out, if it did.
pub fn describe_checkout(files: &Files, attempt: &Guarded, change: &mut Change) {
    let path = change.path().to_owned();
    if checks_out(attempt, &files.session.view.load())
        && !git::is_internal(key(&path))
        && let Some(history) = FileHistory::of(&path)
    {
        let Repository { top, git_dir, common_dir } = &history.repository;
        let blob = history.blob_of(&change.content);
        change.checked_out =
            Some(blob.unwrap_or(change.content.blob_ids(&history.repository)[0]).short());
        // A stash holds the user's uncommitted work, and git is about to drop it.
        change.only_copy = command(attempt).is_some_and(|it| it.name == "stash");
        let is_new = git_dir.metadata().is_ok_and(|it| born_at(&it) >= files.journal.began());
        change.clone = (is_new && git_dir == common_dir).then(|| top.into());
    }
}

/// Shows the checkouts that earlier or other sessions had held. Git would otherwise take those
/// files for changed or deleted, and commit that.
pub fn show_held_checkouts(files: &mut Files) -> io::Result<()> {
    for change in files.newly_held() {
        let path = change.path();
        if files.session.is_answers_file(path) && !change.only_copy || is_current_checkout(&change)
        {
            files.show_held(&change, files.session.needs_placeholder(&change))?;
        }
    }
    Ok(())
}

/// Whether git's index still has the checkout, or a conflict or other content that the host lacks.
fn is_current_checkout(change: &Change) -> bool {
    let path = change.path();
    let Some(repository) = change.checked_out.and_then(|_| Repository::around(path)) else {
        return false;
    };
    let (index, on_host) = (Index::cached(&repository), Content::at(path).unwrap_or_default());
    index.blob(path) == change.checked_out
        || (index.tracks(path) && !is_staged(&on_host, path, &repository, &index))
}

/// Whether a held checkout has lost its clone, or its submodule was emptied.
pub fn is_orphan(change: &Change) -> bool {
    let Some(folder) = change.path().parent().filter(|_| change.checked_out.is_some()) else {
        return false;
    };
    let is_submodule =
        || Repository::around(folder).is_some_and(|it| Index::cached(&it).blob(folder).is_some());
    let is_gone = match folder.read_dir() {
        Ok(mut entries) => entries.next().is_none() && is_submodule(),
        Err(_) => !folder.exists() && !is_current_checkout(change),
    };
    is_gone && !change.only_copy
}

fn is_staged(content: &Content, path: &Path, repository: &Repository, index: &Index) -> bool {
    match index.oid(path) {
        Some(id) => *content != Content::Absent && content.blob_ids(repository).contains(&id),
        None => *content == Content::Absent && !index.tracks(path),
    }
}

/// Whether git reads a held write in order to store it, past [`before_staging`].
pub fn stages_held_write(files: &Files, attempt: &Guarded) -> bool {
    let path = &attempt.path;
    let change = files.drafts.all.get(path).and_then(|draft| draft.held.as_ref());
    let is_unstaged = |change: &Change| {
        Repository::around(path)
            .is_some_and(|it| !is_staged(&change.content, path, &it, &Index::cached(&it)))
    };
    files.drafts.is_shown(path)
        && !git::is_internal(key(path))
        && change.is_some_and(|change| {
            command(attempt).is_some_and(|it| it.stages(path)) && is_unstaged(change)
        })
}

/// Keeps held changes out of the commit that `command` prepares, as it reads the index. Unless the
/// user was `asked` already, asks about those that it would stage. What is still held after that
/// is hidden until git exits, so that git passes over it.
fn before_staging(
    files: &mut Files,
    attempt: &Guarded,
    command: &CommandLine,
    asked: bool,
) -> io::Result<Outcome> {
    let is_here = |it: &Repository| Some(&*it.git_dir) == attempt.path.parent();
    let held = files
        .drafts
        .all
        .values()
        .filter(|draft| draft.open.is_none())
        .filter_map(|it| it.held.clone());
    let held = held.filter(|it| !git::is_internal(key(it.path())));
    let held = Vec::from_iter(
        held.filter_map(|it| Some((Repository::around(it.path()).filter(is_here)?, it))),
    );
    let Some((repository, _)) = held.first().cloned() else {
        return Ok(Outcome::Rule(Ruling::Proceed));
    };
    let (index, has_mounts) = (Index::cached(&repository), files.session.control.has_mounts());
    let mut changes = Vec::from_iter(held.into_iter().map(|(_, change)| change));
    changes.retain(|it| !(has_mounts && is_staged(&it.content, it.path(), &repository, &index)));
    let is_wanted =
        |it: &&Change| command.stages(it.path()) && !files.session.is_answers_file(it.path());
    let wanted = Vec::from_iter(changes.iter().filter(is_wanted).cloned());
    if !asked && !wanted.is_empty() {
        let paths = Vec::from_iter(wanted.iter().map(|it| it.path().to_owned()));
        for change in wanted {
            if !files.questions.is_open(change.path()) {
                files.questions.add(change, attempt);
            }
        }
        return Ok(Outcome::WaitFor(paths));
    }
    // Git would stage the host's file for these, and so drop what it checked out or merged.
    let cannot_hide = |it: &&Change| {
        it.checked_out.is_some()
            && index.tracks(it.path())
            && (!has_mounts || index.oid(it.path()).is_none())
    };
    if let Some(change) = wanted.iter().find(cannot_hide) {
        return Ok(Outcome::DenyStaging(change.path().to_owned()));
    }
    files.passed_over.extend(wanted.iter().map(|it| it.path().to_owned()));
    for change in changes.into_iter().filter(|it| has_mounts && !cannot_hide(&it)) {
        let path = change.path().to_owned();
        match index.oid(&path).filter(|_| change.checked_out.is_some()) {
            Some(id) => {
                let bytes = Objects::open(&repository.common_dir)?.blob(&id)?;
                let staged = Content::File { bytes, executable: change.content.is_executable() };
                files.set_draft(&path, &staged, change.mode)?.held = None;
            }
            None => drop(files.drop_draft(&path)?),
        }
        files.hidden.push((attempt.host_pid, change));
    }
    Ok(Outcome::Rule(Ruling::Proceed))
}

/// Rules on git's read of one of its own files, which also shows what git is about to do.
/// `None` leaves the read to the rules for any file.
pub fn read_own_file(
    files: &mut Files,
    attempt: &Guarded,
    asked: bool,
) -> io::Result<Option<Outcome>> {
    let path = &attempt.path;
    let Some((file, command)) = OwnFile::at(key(path)).and_then(|it| Some((it, command(attempt)?)))
    else {
        return Ok(None);
    };
    let git_dir = path.parent().unwrap_or(path);
    match file {
        OwnFile::Config if command.name == "repack" => files.journal.origins.look_at(git_dir),
        OwnFile::Config if command.name == "push" || command.name == "send-pack" => {
            note_push(files, attempt, &command, git_dir)?;
        }
        OwnFile::Config => {}
        OwnFile::Index => {
            show_held_checkouts(files)?;
            for path in Vec::from_iter(files.drafts.all.keys().cloned()) {
                files.revalidate(&path)?;
            }
            if command.may_stage() {
                return before_staging(files, attempt, &command, asked).map(Some);
            }
        }
        OwnFile::Exclusions => return Ok(exclusions(files, attempt, &command).map(Outcome::Rule)),
        OwnFile::Alternates => {
            let list = read_no_symlinks(path, git::MAX_BYTES).unwrap_or_default();
            let lines = list.split(|&byte| byte == b'\n').map(OsStr::from_bytes).take(100);
            report_unseen(
                files,
                attempt,
                lines.map(|line| git_dir.join("..").join(line)).collect(),
            );
        }
    }
    if file == OwnFile::Config {
        report_unseen(files, attempt, command.local_remotes(&config::read(path)));
    }
    Ok(None)
}

/// The repository may lie in the sandbox's private `/tmp`, so it is opened from the process's root.
fn note_push(
    files: &Files,
    attempt: &Guarded,
    command: &CommandLine,
    git_dir: &Path,
) -> io::Result<()> {
    let root = Folder::trusted(Path::new(&format!("/proc/{}/root", attempt.host_pid)))?;
    let Ok(folder) = root.subfolder(relative(git_dir)) else { return Ok(()) };
    let Ok(objects) = Objects::beneath(&folder) else { return Ok(()) };
    let refs = git::refs(&folder);
    let head = folder.read("HEAD")?.and_then(|head| git::resolve_head(&head, &refs));
    let named = command.pushed_names().into_iter().map(|name| {
        let by_name = ["", "refs/heads/", "refs/tags/"]
            .iter()
            .find_map(|it| refs.get(&format!("{it}{name}")));
        by_name.copied().or(Oid::from_hex(name.as_bytes()))
    });
    // Where a name is not plain, or there is none, any branch may be meant.
    let named: Option<Vec<_>> = named.collect();
    let branches =
        refs.iter().filter(|(name, _)| !name.starts_with("refs/remotes/")).map(|(_, id)| *id);
    let tips = named.filter(|it| !it.is_empty()).unwrap_or_else(|| branches.chain(head).collect());
    files.journal.origins.note_push(&objects, tips).map_err(io::Error::other)
}

/// Git looks for a repository with `stat`, which is not watched, and gives up with no open that
/// could be refused. So the denial is recorded for it here.
fn report_unseen(files: &Files, attempt: &Guarded, folders: Vec<PathBuf>) {
    let view = files.session.view.load();
    for path in folders.iter().filter(|path| path.is_dir()).map(|path| real_path(path)) {
        let inside = Path::new(&format!("/proc/{}/root", attempt.host_pid)).join(relative(&path));
        if let Verdict::Unseen(refusal) = view.check(&path, Access::Read, "git")
            && !inside.exists()
        {
            files.session.bus.emit(Guarded { path, ..attempt.clone() }.denial(&refusal, false));
        }
    }
}

/// Git's `info/exclude`, with the untracked secrets added for the commands that would pick them up,
/// and the protected files for those that would remove them. `git status` gets the file as it is,
/// and so says what it says outside.
fn exclusions(files: &Files, attempt: &Guarded, command: &CommandLine) -> Option<Ruling> {
    if !matches!(&*command.name, "add" | "stash" | "clean") {
        return None;
    }
    let (view, secrets) = (files.session.view.load(), files.secrets.untracked());
    let top = Repository::around(&command.folder.join(".git"))?.top;
    let kept = view.findings.protected_files.iter().filter(|_| command.name != "add");
    let mut list = read_no_symlinks(&attempt.path, git::MAX_BYTES).ok()?;
    for relative in secrets.iter().chain(kept).flat_map(|it| it.strip_prefix(&top)) {
        list.extend(format!("\n/{}\n", literal(relative).replace('\n', "?")).bytes());
    }
    Some(Ruling::give_content(&list))
}

/// Git has exited. What it deleted for good stays in review, unless the user has it in a commit.
pub fn keep_uncommitted_removals(files: &mut Files, pid: HostPid) {
    for (path, Removed { content, mode, by, may_be_only_copy }) in
        Vec::from_iter(files.removed.extract_if(|_, it| it.by.host_pid == pid))
    {
        if may_be_only_copy && !files.journal.origins.user_has_committed(&path) {
            let mut change = Change::new(
                &path,
                &Content::Absent,
                content,
                "git deleted it, and no commit of yours has it",
            );
            (change.only_copy, change.restores, change.mode) = (true, true, mode);
            change.process = Some(format!("git (pid {})", by.proc.pid));
            files.kept_removals.push(change);
        }
    }
}
