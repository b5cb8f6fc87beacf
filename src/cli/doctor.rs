//! `vetto doctor`: try each real step of a launch, and name the cause and fix of any that fails.

use std::io::{self, Write};

use super::{Exit, launch};
use crate::policy::{Observation, Tier};
use crate::redact::escape;
use crate::sandbox::{KernelFeatures, guarantees};
use crate::session::{Error, Options, Setup};
use crate::sys::trace::probe;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 unless a session can start on tier `full`, fully observed.")]
pub struct Args {
    /// Print only the AppArmor profile that lets this installation make user namespaces
    #[arg(long)]
    apparmor_profile: bool,
}

pub fn run(args: Args) -> Exit {
    let mut out = io::stdout().lock();
    if args.apparmor_profile {
        write!(out, "{}", KernelFeatures::probe()?.apparmor_profile())?;
        return Ok(0);
    }
    let setup = Setup::for_own_program(Options::default()).map_err(launch::failure)?;
    let kernel = &setup.kernel;
    let mut say = |state: &str, what: &str, detail: &str| {
        let detail = setup.redactor.redact(detail);
        let lines: Vec<_> = detail.lines().map(escape).collect();
        writeln!(out, "{state:<6}{what:<14}{}", lines.join(&format!("\n{:20}", "")))
    };
    let root = if kernel.root { ", as root" } else { "" };
    say("ok", "kernel", &format!("Linux {} on {}{root}", kernel.release, kernel.arch))?;
    if let Some(cause) = launch::unwritable_home() {
        say("FAIL", "record", &cause)?;
        return Ok(1);
    }
    say("ok", "record", &format!("kept in {}", setup.places.vetto_home.display()))?;

    let mut full_works = true;
    for tier in [Tier::Full, Tier::FsOnly, Tier::Seccomp] {
        let what = format!("tier {tier}");
        match setup.rehearse(tier) {
            Ok(mechanisms) => say("ok", &what, &mechanisms.join("; "))?,
            Err(error) => {
                full_works &= tier != Tier::Full;
                let cause = if let Error::Unavailable(downgrade) = &error {
                    downgrade.cause.to_string()
                } else {
                    error.to_string()
                };
                say("FAIL", &what, &cause)?;
                if cause.contains("AppArmor") {
                    say("", "the profile", &kernel.apparmor_profile())?;
                }
            }
        }
        let older = guarantees::downgrades(tier, Observation::Full, kernel, None);
        for downgrade in
            older.iter().filter(|downgrade| downgrade.capability.as_str() == "landlock")
        {
            downgrade.lost.iter().try_for_each(|loss| {
                say("lost", &format!("Landlock {}", kernel.landlock_abi), loss.as_str())
            })?;
        }
    }

    let traced = kernel.require_full_observation(full_works);
    match &traced {
        Ok(()) => say("ok", "observation", "ptrace and seccomp notifications")?,
        Err(error) => say("FAIL", "observation", &format!("{error}\nor: use `--observe partial`"))?,
    }
    if traced.is_ok() && !(kernel.sync_wake_up && probe::sync_wake_up()) {
        say("slow", "observation", "watched calls take longer before Linux 6.6")?;
    }
    if let Some(cause) = crate::session::logout::why_logout_kills() {
        let fix = "fix: run `loginctl enable-linger`";
        say("lost", "logout", &format!("it would end detached sessions, since {cause}\n{fix}"))?;
    }
    Ok(u8::from(!full_works || traced.is_err()))
}
