//! Runs the stages of a scan: `policy` brings paths into sight, `secrets` covers files, and
//! `protect` makes files read-only.

#[cfg(test)]
mod tests;

use crate::policy::{self, Error, Grant, Places, Policy, Scan, View};
use crate::redact::Redactor;
use crate::{agent, protect, secrets};

/// Looks at the host, with one walk of each shared folder. The real values of the secrets that it
/// finds go to `redactor`.
pub fn build(policy: &Policy, places: &Places, redactor: &Redactor) -> Result<View, Error> {
    let mut scan = Scan::new(policy, places, agent::hints(policy))?;
    secrets::cover_home_files(&mut scan, redactor);
    search(&mut scan, redactor)?;
    protect::warn_of_unwatched_checkouts(&mut scan);
    scan.finish()
}

/// `view` with `grant`.
pub fn widen(view: &View, grant: &Grant, redactor: &Redactor) -> Result<View, Error> {
    let mut scan = Scan::widen(view, grant)?;
    search(&mut scan, redactor)?;
    scan.finish()
}

fn search(scan: &mut Scan, redactor: &Redactor) -> Result<(), Error> {
    let hits = scan.search()?;
    secrets::cover_found(scan, &hits, redactor);
    protect::protect_found(scan, &hits, redactor)
}

/// The view that a session with no options would get, or with the built-in rules alone if a policy
/// file cannot be read.
pub fn by_default(places: &Places, redactor: &Redactor) -> Result<View, Error> {
    let resolved = policy::resolve(&policy::Options::default(), places, false);
    build(
        &resolved.map_or_else(|_| policy::built_in(places), |it| Ok(it.effective))?,
        places,
        redactor,
    )
}

/// See [`protect::recover`].
pub fn recover(places: &Places) -> Result<Vec<String>, Error> {
    let redactor = &Redactor::default();
    protect::recover(places, |policy| match policy {
        Some(policy) => build(policy, places, redactor),
        None => by_default(places, redactor),
    })
}
