//! Runs git to make a worktree. Git runs the project's hooks and filters, so it gets a session of
//! the project that may also write the new folder.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;

use super::{Worktree, include, invalid};
use crate::fs::Folder;
use crate::policy::{self, Observation};
use crate::report::RecordOptions;
use crate::session::{Error, Options, Setup, Stdio};

/// Takes the path and the branch, and prints the files to copy. A `post-checkout` hook that fails
/// leaves a whole worktree. The lock keeps it from a `git worktree prune` in a sandbox that cannot
/// see it.
const SCRIPT: &str = r#"
command -v git >/dev/null || { echo "git is not installed" >&2; exit 1; }
git rev-parse --git-dir >/dev/null || exit 1
git rev-parse -q --verify HEAD >/dev/null || { echo "the repository has no commit yet" >&2; exit 1; }
if git show-ref -q --verify "refs/heads/$2" || [ -n "$(git for-each-ref "refs/remotes/*/$2")" ]
then git worktree add -q "$1" "$2"
else git worktree add -q -b "$2" "$1"
fi >&2 || [ -f "$1/.git" ] || exit 1
git worktree lock --reason "made by vetto" "$1" >&2
cd "./$(git rev-parse --show-cdup)" && [ -f .worktreeinclude ] || exit 0
git ls-files -z --others --ignored --exclude-from=.worktreeinclude | git check-ignore -z --stdin
exit 0
"#;

const MAX_MESSAGE_BYTES: u64 = 16 << 10;
const MAX_LIST_BYTES: u64 = 256 << 20;

impl Worktree {
    /// The session that makes the worktree, unless that is there already.
    pub fn preparation(&self, options: &Options) -> Result<Option<Setup>, Error> {
        if self.exists()? {
            if !options.dry_run {
                self.places.share_store_of(&self.main)?;
            }
            return Ok(None);
        }
        if options.dry_run {
            return Ok(None);
        }
        Folder::create(self.path(), 0o777).map_err(policy::Error::at(self.path()))?;
        let mut policy = options.policy.clone();
        policy.flags.agent = Some("none".into());
        policy.flags.allow_write.push(self.path().to_owned());
        let outputs =
            RecordOptions { unlisted_in: Some(self.places.store()), ..Default::default() };
        let own = Options { policy, outputs, no_undo: true, ..Options::default() };
        let command = ["/bin/sh", "-c", SCRIPT, "sh"].map(Into::into).into_iter();
        let command = command.chain([self.path().into(), self.name.as_str().into()]);
        let mut setup = Setup::new(own, command.collect(), false)?;
        setup.policy.publish.clear();
        // Only watching tells the protected files that git checks out from ones that a hook plants.
        if setup.kernel.require_full_observation(setup.policy.capabilities().own_pids).is_ok() {
            setup.policy.observe = Observation::Full;
        }
        Ok(Some(setup))
    }

    /// Runs the [`Self::preparation`], and copies the untracked files. Returns what to tell the user.
    pub fn create(&self, setup: &Setup, options: &Options) -> Result<Vec<String>, Error> {
        let (input, list, messages) =
            (File::open("/dev/null")?, tempfile::tempfile()?, tempfile::tempfile()?);
        let streams = [input.as_fd(), list.as_fd(), messages.as_fd()].map(Some);
        let mut session = setup.start(Stdio { streams, ..Stdio::default() })?;
        session.wait();
        let ending = session.finish()?;
        let messages = read(&messages, MAX_MESSAGE_BYTES)?;
        let messages =
            setup.redactor.redact(String::from_utf8_lossy(&messages).trim()).into_owned();
        let mut notes = Vec::from_iter((!messages.is_empty()).then_some(messages));
        if ending.code != 0 {
            // Otherwise the recap says no more than that git failed.
            if notes.is_empty() || ending.recap.len() > 1 {
                notes.extend(ending.recap);
            }
            let (path, cause) = (self.path().display(), notes.join("\n"));
            return Err(invalid(format!("cannot make the worktree {path}: {cause}")));
        }
        if !self.exists()? {
            return Err(invalid(format!("git made no worktree in {}", self.path().display())));
        }
        notes.extend(ending.recap);
        for note in &mut notes {
            note.insert_str(0, "making the worktree: ");
        }
        // The next session does not repeat what a sweep of this one found.
        notes.extend(setup.notes.iter().cloned());
        self.places.share_store_of(&self.main)?;
        notes.extend(include::copy(self, options, &read(&list, MAX_LIST_BYTES)?)?);
        Ok(notes)
    }
}

fn read(mut file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
