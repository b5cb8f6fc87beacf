//! Every exception that the guard makes for git. Any process can call itself `git`, so each must be
//! safe if it lies.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Outcome;
use super::decide::Origin;
use super::drafts::mode_of;
use super::files::Files;
use crate::event::Body;
use crate::fs::{Folder, born_at, key, read_no_symlinks, real_path, relative};
use crate::git::{
    self, CommandLine, FileHistory, Index, Objects, OwnFile, Repository, Role, config,
};
use crate::observe::{Call, Guarded, Ruling};
use crate::policy::{Access, Protection, Verdict, View};
use crate::protect::journal::stamp;
use crate::protect::named::would_run;
use crate::protect::rules::can_protect;
use crate::protect::{Change, Content, protection};
use crate::secrets::with_exclusions;
use crate::sys::HostPid;

/// A file of the host's that git has deleted.
pub struct Removed {
    pub content: Content,
    mode: Option<u32>,
    by: Guarded,
    /// It was there at the start, and is not known from a remote or a review.
    may_be_only_copy: bool,
}

/// What the guard remembers of the session's git commands.
#[derive(Default)]
pub struct GitState {
    /// What git took out of the working tree and may be about to replace.
    pub removed: HashMap<PathBuf, Removed>,
    /// The ways back to the user's files that git deleted and no commit of the user's has.
    pub kept_removals: Vec<Change>,
    /// The held changes that are hidden from a git process while it stages files.
    pub hidden: Vec<(HostPid, Change)>,
    /// The held changes that git wanted to stage.
    pub passed_over: BTreeSet<PathBuf>,
    /// The held checkouts for which git was refused its index.
    pub unstageable: BTreeSet<PathBuf>,
    /// By remote, the files that it confirmed.
    pub from_remotes: BTreeMap<String, BTreeSet<PathBuf>>,
    /// The ids of the held changes that [`show_held_checkouts`] has no need to look at.
    pub listed: HashSet<String>,
}

fn command(attempt: &Guarded) -> Option<CommandLine> {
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

/// Git notes the second in which a file that it wrote last changed, and landing the file changes it
/// once more. So a checkout does not begin at the very end of a second.
pub fn wait_out_second() {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_millis();
    if elapsed >= 850 {
        // The clock that stamps files can lag by a tick.
        std::thread::sleep(Duration::from_millis(1010 - u64::from(elapsed)));
    }
}

/// Git reads as many bytes of a file in the working tree as `stat` said, so where no mount makes
/// `stat` show a draft, git gets the host's file.
pub fn needs_stat_to_agree(attempt: &Guarded) -> bool {
    attempt.is_git() && !git::is_internal(key(&attempt.path))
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
            // If this fails, the remote is only asked again.
            let _ = files.journal.origins.lists.accept(path, content);
            files.git.from_remotes.entry(remote.name.clone()).or_default().insert(path.clone());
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
        .git
        .removed
        .insert(path.to_owned(), Removed { content, mode: mode_of(path), by, may_be_only_copy });
    Ok(())
}

/// Puts back what git took away for a checkout that is held after all.
pub fn put_back(files: &mut Files, path: &Path) -> io::Result<()> {
    if let Some(Removed { content, mode, .. }) = files.git.removed.remove(path) {
        files.put(path, &content, mode)?;
        let draft = files.drafts.entry(path);
        (draft.base, draft.placeholder) = (content, false);
        files.journal.settled(path)?;
    }
    files.drafts.show(path);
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
        let blob = history.blob_of(change.content.bytes());
        change.checked_out = Some(
            blob.unwrap_or_else(|| history.repository.blob_oid(change.content.bytes())).short(),
        );
        // A stash holds the user's uncommitted work, and git is about to drop it.
        change.only_copy = command(attempt).is_some_and(|it| it.name == "stash");
        let is_new = git_dir.metadata().is_ok_and(|it| born_at(&it) >= files.journal.began());
        change.clone = (is_new && git_dir == common_dir).then(|| top.into());
    }
}

/// Shows the checkouts that earlier or other sessions had held. Git would otherwise take those
/// files for changed or deleted, and commit that.
pub fn show_held_checkouts(files: &mut Files) -> io::Result<()> {
    let ids = HashSet::from_iter(files.held.ids());
    let mut new =
        Vec::from_iter(ids.difference(&files.git.listed).flat_map(|id| files.held.read(id)));
    new.sort_by_key(|change| change.time);
    files.git.listed = ids;
    for change in new {
        let path = change.path();
        let has_answers = files.session.is_answers_file(path) && !change.only_copy;
        if has_answers || is_current_checkout(&change) {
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
        Some(id) => {
            *content != Content::Absent && repository.blob_sources(content.bytes()).contains(&id)
        }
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
    let Some((repository, mut changes)) = held_in_working_tree(files, &attempt.path) else {
        return Ok(Outcome::Rule(Ruling::Proceed));
    };
    let (index, has_mounts) = (Index::cached(&repository), files.session.control.has_mounts());
    changes.retain(|it| !(has_mounts && is_staged(&it.content, it.path(), &repository, &index)));
    // A new hook must stay in sight of `git commit`, which runs it.
    changes.retain(|it| command.may_add() || index.tracks(it.path()));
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
        files.git.unstageable.insert(change.path().to_owned());
        return Ok(Outcome::DenyStaging(change.path().to_owned()));
    }
    files.git.passed_over.extend(wanted.iter().map(|it| it.path().to_owned()));
    // Without mounts, git sees nothing of a held write but its placeholder.
    let is_in_sight = |it: &Change| {
        has_mounts || (it.checked_out.is_none() && files.drafts.all[it.path()].placeholder)
    };
    changes.retain(|it| is_in_sight(it) && !cannot_hide(&it));
    for change in changes {
        hide(files, &change, &repository, &index)?;
        files.git.hidden.push((attempt.host_pid, change));
    }
    Ok(Outcome::Rule(Ruling::Proceed))
}

/// The repository whose index is at `index`, and the closed drafts' held changes in its working tree.
fn held_in_working_tree(files: &Files, index: &Path) -> Option<(Repository, Vec<Change>)> {
    let (mut found, mut changes) = (None, Vec::new());
    for (path, draft) in &files.drafts.all {
        if let Some(change) = &draft.held
            && draft.open.is_none()
            && !git::is_internal(key(path))
            && let Some(repository) = Repository::around(path)
            && Some(&*repository.git_dir) == index.parent()
        {
            found = Some(repository);
            changes.push(change.clone());
        }
    }
    Some((found?, changes))
}

/// Makes the path of `change` look unchanged to git: as the index has it, or as the host does.
fn hide(
    files: &mut Files,
    change: &Change,
    repository: &Repository,
    index: &Index,
) -> io::Result<()> {
    let path = change.path();
    let Some(id) = change.checked_out.and(index.oid(path)) else { return files.drop_draft(path) };
    let bytes = Objects::open(&repository.common_dir)?.blob(&id)?;
    let staged = Content::File { bytes, executable: change.content.is_executable() };
    files.set_draft(path, &staged, change.mode)?.held = None;
    Ok(())
}

/// Shows again those hidden changes for which `is_due` holds.
pub fn unhide(files: &mut Files, is_due: impl Fn(HostPid, &Change) -> bool) -> io::Result<()> {
    let due = Vec::from_iter(files.git.hidden.extract_if(.., |(pid, change)| is_due(*pid, change)));
    due.iter().try_for_each(|(_, it)| files.show_held(it, files.session.needs_placeholder(it)))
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
    files
        .journal
        .origins
        .note_push(&objects, git::pushed_tips(&folder, command)?)
        .map_err(io::Error::other)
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
    if !matches!(&*command.name, "add" | "stage" | "stash" | "clean") {
        return None;
    }
    let (view, secrets) = (files.session.view.load(), files.secrets.untracked());
    let top = Repository::around(&command.folder.join(".git"))?.top;
    let kept = view
        .findings
        .protected_files
        .iter()
        .filter(|_| matches!(&*command.name, "stash" | "clean"));
    let list = read_no_symlinks(&attempt.path, git::MAX_BYTES).ok()?;
    Some(Ruling::give_content(&with_exclusions(&list, &top, secrets.iter().chain(kept))))
}

/// Git has exited, so what was hidden from it or made for it can go.
pub fn after_exit(files: &mut Files, pid: HostPid) -> io::Result<()> {
    keep_uncommitted_removals(files, pid);
    unhide(files, |hidden_from, _| hidden_from == pid)?;
    let written = files.drafts.all.iter().filter(|(_, draft)| {
        draft.open.is_none() && draft.writer.as_ref().is_some_and(|it| it.host_pid == pid)
    });
    for path in Vec::from_iter(written.map(|(path, _)| path.clone())) {
        match &files.drafts.all[&path].held {
            Some(change) if files.session.needs_placeholder(change) => {}
            Some(_) => files.remove_placeholder(&path)?,
            None if files.drafts.copied_folder(&path).is_some() => {}
            // The host got a copy. With another inode in sight, `git merge --abort` would refuse.
            None if files.drafts.is_shown(&path)
                && !files.drafts.is_secret(&path)
                && !git::is_internal(key(&path)) => {}
            None => files.drop_draft(&path)?,
        }
    }
    Ok(())
}

/// What git deleted for good stays in review, unless the user has it in a commit.
fn keep_uncommitted_removals(files: &mut Files, pid: HostPid) {
    for (path, removed) in files.git.removed.extract_if(|_, it| it.by.host_pid == pid) {
        if removed.may_be_only_copy && !files.journal.origins.user_has_committed(&path) {
            let reason = "git deleted it, and no commit of yours has it";
            let mut change = Change::new(&path, &Content::Absent, removed.content, reason);
            (change.only_copy, change.restores, change.mode) = (true, true, removed.mode);
            change.process = Some(format!("git (pid {})", removed.by.proc.pid));
            files.git.kept_removals.push(change);
        }
    }
}
