//! The decision on one call to one protected path. It is pure: `execute` gathers the facts, and
//! carries out the action.

use rustix::io::Errno;

/// What a call wants to do to the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Read,
    /// Open it for writing. What is written is judged later, as a [`Request::Save`].
    Write {
        create: bool,
        exclusive: bool,
    },
    /// Give it new content: by a close after writing, a rename, a new link or a `chmod`.
    Save(Origin),
    Delete,
    /// Rename it to another path.
    MoveAway,
    /// Rename a folder to this path.
    MoveFolderHere,
    MakeFolder,
    /// Run it, or change its owner, times or attributes.
    Touch,
    /// Make a hard link to it, truncate it by name, or make a special file.
    Other,
}

/// Where new content comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It makes the host run nothing that it would not run already.
    Harmless,
    /// The user has had it at this path, approved it, or committed it.
    User,
    /// One of the user's remotes has confirmed that it is on a branch there.
    Remote,
    Session,
}

/// How the path is protected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guarding {
    #[default]
    Protected,
    /// Only some content makes the host run something, as in a `.env` file.
    ByContent,
    /// A folder or link at this path could bring protected files with it.
    Ancestor,
    /// It would be protected if a folder above it moved or became a repository.
    NotYet,
    /// It is part of the history of the project's repository, such as `.git/HEAD`.
    History,
}

/// What the sandbox takes to be at the path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Seen {
    #[default]
    Nothing,
    /// The host's file or link.
    HostFile,
    /// The session's own version, which may have no file on the host behind it.
    Draft {
        on_host: bool,
    },
    /// A held deletion of the host's file.
    Deleted,
    Folder {
        holds_protected: bool,
    },
}

/// The state of the path, and who calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    pub guarding: Guarding,
    pub seen: Seen,
    /// A read-only mount, or one of the guard's own, keeps the kernel from doing the call.
    pub mounted: bool,
    /// It lies in a folder that is protected as a whole, such as `.git/hooks`.
    pub in_protected_folder: bool,
    /// It belongs to a folder within the project, such as a nested repository or a vendored tree.
    pub nested: bool,
    /// Its deletion takes no guard away: it is harmless, or git can check the file out again.
    pub may_go: bool,
    /// Git is writing a file that it will look at again: a checkout, or a `.git` pointer.
    pub checks_out: bool,
    pub has_mounts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The kernel does the call.
    Proceed,
    /// The kernel does the call, and the sweep is told that the sandbox wrote this file.
    ProceedAndNote,
    /// The call returns 0, with nothing done.
    Succeed,
    Fail(Errno),
    /// The call fails, and is recorded as a denial.
    Deny,
    ReadDraft,
    WriteDraft,
    /// The sandbox writes the host's file, which is put back at the close unless it may stay.
    WriteThrough,
    /// The content goes to the host.
    Land,
    /// The change is kept for review, the call succeeds, and the session reads the change back.
    Hold,
    /// The change is kept for review, and the call fails unless the user approves it.
    AskFirst,
    /// The draft goes, and its held change with it.
    Withdraw,
    DeleteOnHost,
    /// The host's file is deleted, and comes back at the end unless all of its folder went too.
    DeleteProvisionally,
    MakeFolderOnHost,
    DeleteFolderOnHost,
}

/// The errno for a move across file systems, upon which `mv` copies and deletes, file by file.
const COPY_INSTEAD: Action = Action::Fail(Errno::XDEV);

pub fn decide(request: Request, state: &State) -> Action {
    match (request, state.seen) {
        (Request::Read, Seen::Draft { .. }) => Action::ReadDraft,
        (Request::Read | Request::Touch, Seen::Deleted) => Action::Fail(Errno::NOENT),
        (Request::Read, _) => Action::Proceed,
        (Request::Delete, Seen::HostFile | Seen::Folder { .. }) | (Request::MoveAway, _)
            if state.guarding == Guarding::History =>
        {
            Action::Deny
        }
        _ if state.guarding == Guarding::History => Action::Proceed,
        (Request::Delete, Seen::Folder { .. }) if state.mounted => Action::DeleteFolderOnHost,
        (Request::MakeFolder, _) if state.mounted => Action::MakeFolderOnHost,
        (Request::MakeFolder, _) => Action::Proceed,
        (Request::Touch, Seen::Draft { .. }) => Action::Succeed,
        // `cp -a` and `mv` set a new folder's times, which its read-only mount would refuse.
        (Request::Touch, Seen::Folder { .. }) if state.mounted && state.in_protected_folder => {
            Action::Succeed
        }
        (Request::Touch, _) => Action::Proceed,
        (_, Seen::Draft { .. } | Seen::Deleted) => on_protected(request, state),
        _ => match state.guarding {
            Guarding::NotYet | Guarding::History => on_unprotected(request, state),
            Guarding::ByContent => on_judged_by_content(request, state),
            Guarding::Ancestor | Guarding::Protected => on_protected(request, state),
        },
    }
}

fn on_unprotected(request: Request, state: &State) -> Action {
    match request {
        // A bare repository stops looking like one once `rm -r` has taken its `HEAD`.
        Request::Delete if state.mounted && state.nested => Action::DeleteProvisionally,
        Request::Delete | Request::MoveAway => Action::Proceed,
        _ => Action::ProceedAndNote,
    }
}

fn on_judged_by_content(request: Request, state: &State) -> Action {
    match request {
        Request::Write { .. } => Action::WriteThrough,
        Request::Save(Origin::Session) => Action::Hold,
        // The writes to a hard link's other name would not be judged.
        Request::Other if state.seen == Seen::Nothing => COPY_INSTEAD,
        Request::Other => Action::Deny,
        _ => Action::Proceed,
    }
}

fn on_protected(request: Request, state: &State) -> Action {
    let exists = !matches!(state.seen, Seen::Nothing | Seen::Deleted);
    let is_plain_file = state.guarding == Guarding::Ancestor && state.seen == Seen::HostFile;
    match (request, state.seen) {
        (Request::MoveFolderHere, _) => COPY_INSTEAD,
        (Request::MoveAway, Seen::Folder { holds_protected: true }) => COPY_INSTEAD,
        (_, Seen::Folder { .. }) => Action::Proceed,
        (Request::Other, _) => Action::Deny,
        // A plain file in a folder's place brings nothing with it.
        (Request::Write { .. }, _) if state.guarding == Guarding::Ancestor => Action::Proceed,
        (Request::Delete | Request::MoveAway, _) if is_plain_file && !state.mounted => {
            Action::Proceed
        }
        (Request::Write { create: false, .. }, _) if !exists => Action::Fail(Errno::NOENT),
        (Request::Write { exclusive: true, .. }, _) if exists => Action::Fail(Errno::EXIST),
        // Only a mount can make a draft look to git like the file that it has just written.
        (Request::Write { .. }, _) if state.checks_out && !state.has_mounts => Action::WriteThrough,
        (Request::Write { .. }, _) => Action::WriteDraft,
        (Request::Save(Origin::Session), _) => Action::Hold,
        (Request::Save(_), _) => Action::Land,
        (Request::Delete | Request::MoveAway, _) if !exists => Action::Fail(Errno::NOENT),
        (Request::Delete | Request::MoveAway, Seen::Draft { on_host: false }) => Action::Withdraw,
        (Request::Delete | Request::MoveAway, _) if state.may_go => Action::DeleteOnHost,
        (Request::Delete | Request::MoveAway, _) if state.nested => Action::DeleteProvisionally,
        // Only in a protected folder can `stat` and `ls` be made to miss the host's file.
        (Request::Delete | Request::MoveAway, _) if state.in_protected_folder => Action::Hold,
        (Request::Delete, _) => Action::AskFirst,
        (Request::MoveAway, _) => COPY_INSTEAD,
        (Request::Read | Request::MakeFolder | Request::Touch, _) => Action::Proceed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITE: Request = Request::Write { create: true, exclusive: false };

    fn seen(seen: Seen) -> State {
        State { seen, has_mounts: true, ..State::default() }
    }

    /// Every state of a protected file or link.
    fn all_states() -> impl Iterator<Item = State> {
        let drafts = [true, false].map(|on_host| Seen::Draft { on_host });
        let kinds = [Seen::Nothing, Seen::HostFile, Seen::Deleted].into_iter().chain(drafts);
        kinds.flat_map(|seen| {
            (0..64).map(move |bits| {
                let [mounted, in_protected_folder, nested, may_go, checks_out, has_mounts] =
                    std::array::from_fn(|bit| bits >> bit & 1 == 1);
                let guarding = Guarding::Protected;
                State {
                    guarding,
                    seen,
                    mounted,
                    in_protected_folder,
                    nested,
                    may_go,
                    checks_out,
                    has_mounts,
                }
            })
        })
    }

    #[test]
    fn a_sessions_content_never_lands_and_the_kernel_never_changes_a_protected_file() {
        for state in all_states() {
            assert_eq!(decide(Request::Save(Origin::Session), &state), Action::Hold);
            for origin in [Origin::Harmless, Origin::User, Origin::Remote] {
                assert_eq!(decide(Request::Save(origin), &state), Action::Land);
            }
            for request in [WRITE, Request::Delete, Request::MoveAway, Request::Other] {
                let action = decide(request, &state);
                assert!(!matches!(action, Action::Proceed | Action::ProceedAndNote | Action::Land));
                assert!(action != Action::DeleteOnHost || state.may_go, "{state:?}");
                assert!(action != Action::WriteThrough || !state.has_mounts, "{state:?}");
            }
        }
    }

    #[test]
    fn a_draft_behaves_like_a_file_and_a_held_deletion_like_none() {
        let exclusive = Request::Write { create: true, exclusive: true };
        let existing = Request::Write { create: false, exclusive: false };
        let (draft, deleted) = (seen(Seen::Draft { on_host: false }), seen(Seen::Deleted));
        assert_eq!(decide(Request::Read, &draft), Action::ReadDraft);
        assert_eq!(decide(exclusive, &draft), Action::Fail(Errno::EXIST));
        assert_eq!(decide(existing, &draft), Action::WriteDraft);
        assert_eq!(decide(Request::Delete, &draft), Action::Withdraw);
        assert_eq!(decide(exclusive, &deleted), Action::WriteDraft);
        for request in [Request::Read, existing, Request::Delete, Request::MoveAway] {
            assert_eq!(decide(request, &deleted), Action::Fail(Errno::NOENT));
        }
    }

    #[test]
    fn a_deletion_depends_on_where_the_file_lies() {
        let file = seen(Seen::HostFile);
        for (state, action) in [
            (file, Action::AskFirst),
            (State { in_protected_folder: true, ..file }, Action::Hold),
            (
                State { nested: true, in_protected_folder: true, ..file },
                Action::DeleteProvisionally,
            ),
            (State { may_go: true, nested: true, ..file }, Action::DeleteOnHost),
            (State { guarding: Guarding::NotYet, ..file }, Action::Proceed),
            (State { guarding: Guarding::History, ..file }, Action::Deny),
        ] {
            assert_eq!(decide(Request::Delete, &state), action, "{state:?}");
        }
    }

    #[test]
    fn a_folder_that_could_carry_protected_files_is_copied_not_moved() {
        let ancestor = State { guarding: Guarding::Ancestor, ..seen(Seen::Nothing) };
        assert_eq!(decide(Request::MoveFolderHere, &ancestor), COPY_INSTEAD);
        assert_eq!(decide(WRITE, &ancestor), Action::Proceed);
        for (holds_protected, action) in [(true, COPY_INSTEAD), (false, Action::Proceed)] {
            assert_eq!(decide(Request::MoveAway, &seen(Seen::Folder { holds_protected })), action);
        }
    }
}
