//! What happens before a session or a review: the store follows a project that was renamed, and
//! each killed session is swept for.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::journal::{self, HEARTBEAT};
use super::origins::Origins;
use super::sweep::Sweep;
use super::{Held, list_paths};
use crate::fs::{born_at, changed_at, create_private_dir, replace_private};
use crate::policy::{Error, Places, Policy, View};

/// Returns what to tell the user. It must run before the policy is read, since a planted file could
/// be part of that. `scan` builds the view for a killed session's policy, or for the default one.
pub fn recover(
    places: &Places,
    scan: impl Fn(Option<&Policy>) -> Result<View, Error>,
) -> Result<Vec<String>, Error> {
    let mut notes = Vec::from_iter(follow_rename(places)?);
    for path in journal::all(places) {
        let Some(mut file) = File::open(&path).ok().filter(|file| file.try_lock().is_ok()) else {
            continue;
        };
        let (found, mut bytes) = (file.metadata().map_err(Error::at(&path))?, Vec::new());
        // An empty journal is about to be locked, and one with no name has just been swept.
        if found.len() == 0 || found.nlink() == 0 {
            continue;
        }
        file.read_to_end(&mut bytes).map_err(Error::at(&path))?;
        match journal::parse(&bytes, &places.project) {
            Ok((baseline, journal_notes, damaged)) => {
                let view = &scan(Some(&baseline.policy))?;
                let origins = &Origins::new(places, baseline.began, &path);
                let killed_by = Some(changed_at(&found) + 2 * HEARTBEAT);
                let sweep = Sweep::new(view, &baseline, &journal_notes, origins, killed_by);
                let swept = sweep.run(&view.findings.protected_files)?;
                notes.extend(swept.held_note(places).into_iter().chain(swept.left_notes(places)));
                notes.extend(damaged.map(|cause| name_changed_files(view, &path, &found, &cause)));
            }
            Err(cause) => {
                let view = &scan(None)?;
                Origins::new(places, born_at(&found), &path)
                    .list_gains(&view.findings.protected_files)?;
                notes.push(name_changed_files(view, &path, &found, &cause));
            }
        }
        let _ = fs::remove_dir_all(journal::drafts_folder(places, &path));
        fs::remove_file(&path).map_err(Error::at(&path))?;
    }
    Ok(notes)
}

/// Without a whole journal nothing says who changed a file, so the files are left and named.
fn name_changed_files(
    view: &View,
    journal: &Path,
    found: &fs::Metadata,
    cause: &io::Error,
) -> String {
    let has_changed =
        |path: &&Path| path.symlink_metadata().is_ok_and(|it| changed_at(&it) >= born_at(found));
    let changed = view.findings.protected_files.iter().map(AsRef::as_ref).filter(has_changed);
    let verdict = match list_paths(changed, &view.places) {
        Some(names) => format!(
            "your machine may run these, which changed since it began: {names}; check that the changes are yours"
        ),
        None => "no protected file has changed since it began".into(),
    };
    format!(
        "the journal of a killed session, {}, is damaged ({cause}); {verdict}",
        journal.display()
    )
}

/// A store is named after its project's path. A note named after the project's inode and birth
/// remembers that path, so that the store is found again after the folder has been moved.
fn follow_rename(places: &Places) -> Result<Option<String>, Error> {
    let Some(name) = identity(&places.project) else { return Ok(None) };
    let Ok(old) = fs::read_to_string(places.vetto_home.join(PLACES).join(&name)) else {
        return Ok(None);
    };
    let former = Places { project: old.into(), ..places.clone() };
    let (old, store) = (&former.project, places.store());
    if identity(old).as_ref() == Some(&name) || !former.store().exists() || store.exists() {
        return Ok(None);
    }
    fs::rename(former.store(), &store).map_err(Error::at(&store))?;
    let held = Held::of(places);
    for change in held.list().0 {
        if let Ok(relative) = change.path().strip_prefix(old) {
            held.keep(&change.moved_to(&places.project.join(relative)))?;
            held.discard(&change)?;
        }
    }
    remember_place(places);
    Ok(Some(format!(
        "this project was at {}; its held changes and private state have followed it",
        old.display()
    )))
}

/// The folder of the notes of [`follow_rename`]. They are not symbolic links, which an archive of
/// `$VETTO_HOME` would follow into the project.
const PLACES: &str = "places";

/// Notes where the project is now. If that fails, only a later rename goes unnoticed.
pub(super) fn remember_place(places: &Places) {
    let (Some(name), folder) = (identity(&places.project), places.vetto_home.join(PLACES)) else {
        return;
    };
    let (note, path) = (folder.join(name), places.project.as_os_str().as_encoded_bytes());
    if !fs::read(&note).is_ok_and(|it| it == path) {
        let _ = create_private_dir(&folder).and_then(|()| replace_private(&note, path));
    }
}

fn identity(path: &Path) -> Option<String> {
    let found = path.metadata().ok()?;
    Some(format!(
        "{}-{}",
        found.ino(),
        found.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos()
    ))
}
