//! Asks the user before a session starts with less protection than its policy names.

use std::io::{self, Write};

use super::Failure;
use super::failure::{FAILED, say};
use super::launch::failure;
use crate::fs::{create_private_dir, replace_private};
use crate::policy::toml_file::TomlFile;
use crate::policy::{Observation, Tier};
use crate::redact::escape;
use crate::session::{Downgrade, Error, Setup};

/// Tries `attempt`, and again with less protection for as long as the host has less and the user agrees.
pub fn with_fallback<T>(
    setup: &mut Setup,
    attended: bool,
    attempt: impl Fn(&Setup) -> Result<T, Error>,
) -> Result<T, Failure> {
    loop {
        match attempt(setup) {
            Err(Error::Unavailable(downgrade)) if attended && agreed(setup, &downgrade)? => {
                setup.accept(&downgrade)
            }
            result => return result.map_err(failure),
        }
    }
}

/// The least protection that the user has agreed to wherever more is unavailable.
#[derive(serde::Serialize, serde::Deserialize)]
struct SavedFallback {
    version: u32,
    tier: Tier,
    observe: Observation,
}

/// Shows what `downgrade` loses and asks, unless an earlier answer was kept.
fn agreed(setup: &Setup, downgrade: &Downgrade) -> Result<bool, Failure> {
    let path = setup.places.vetto_home.join("fallback.toml");
    let kept = TomlFile::read(&path)?.map(|file| file.parse::<SavedFallback>()).transpose()?;
    if kept.is_some_and(|kept| kept.tier <= downgrade.tier && kept.observe <= downgrade.observe) {
        return Ok(true);
    }
    say(&downgrade.cause.to_string());
    let (losses, exposed) = setup.cost_of(downgrade).map_err(failure)?;
    let mut out = io::stderr();
    writeln!(out, "\nvetto can start with {}, which loses these guarantees:", downgrade.options())?;
    losses.iter().try_for_each(|loss| writeln!(out, "  {loss}"))?;
    if !exposed.is_empty() {
        writeln!(out, "The kernel would not hide these secret files:")?;
    }
    for path in &exposed {
        writeln!(out, "  {}", escape(&setup.redactor.redact(&path.to_string_lossy())))?;
    }
    write!(out, "Start anyway? [y]es, [a]lways on this machine, [N]o: ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(true),
        "a" | "always" => {
            let kept = toml::to_string(&SavedFallback {
                version: 1,
                tier: downgrade.tier,
                observe: downgrade.observe,
            })?;
            create_private_dir(&setup.places.vetto_home)?;
            replace_private(&path, kept.as_bytes())?;
            say(&format!("kept in {}; delete that file to be asked again", path.display()));
            Ok(true)
        }
        _ => Err(Failure::new(FAILED, "not started")),
    }
}
