//! `vetto tui` with no command: the dashboard, and the way from it to a session and back.

use std::os::unix::process::CommandExt;

use super::attach::{Parting, attend};
use super::failure::FAILED;
use super::tui::{ScreenOptions, console};
use super::{Exit, Failure};
use crate::policy::vetto_home;
use crate::ui::{Choice, Dashboard, WakePipe};

/// Goes on from where a session has left the client.
pub fn after(parting: Parting) -> Exit {
    match parting {
        Parting::Exit(code) => Ok(code),
        Parting::ToList(name) => run(&ScreenOptions::default(), Some(name)),
        Parting::NotStarted => Ok(FAILED),
    }
}

/// Opens on the session called `chosen`, if there is one.
pub fn run(screen: &ScreenOptions, mut chosen: Option<String>) -> Exit {
    let settings = screen.settings()?;
    let (console, wake) =
        (console("`vetto ps` and `vetto audit` list the sessions")?, WakePipe::new()?);
    loop {
        let (settings, waker) = (settings.clone(), wake.waker.clone());
        let mut dashboard =
            Dashboard::new(vetto_home()?, settings, screen.start, waker, chosen.as_deref())?;
        console.run(&mut dashboard, Some(wake.fd()))?;
        let choice = dashboard.choice.take();
        drop(dashboard);
        match choice {
            Some(Choice::Attach(name, connection)) => match attend(&connection, name, None)? {
                Parting::ToList(name) => chosen = Some(name),
                parting => return after(parting),
            },
            // A supervisor is forked from a process with one thread, so this one starts afresh.
            Some(Choice::Start(arguments)) => {
                let mut vetto = std::process::Command::new("/proc/self/exe");
                return Err(Failure::from(vetto.arg0("vetto").arg("tui").args(arguments).exec()));
            }
            None => return Ok(0),
        }
    }
}
