//! `vetto tui` with no command: the dashboard, and the way from it to a session and back.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::Exit;
use super::attach::{Parting, attend};
use super::failure::FAILED;
use super::tui::{ScreenOptions, console};
use crate::policy::vetto_home;
use crate::session::api::{Found, Registry, parse_name};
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
    let mut refused = None;
    loop {
        let (settings, waker) = (settings.clone(), wake.waker.clone());
        let mut dashboard =
            Dashboard::new(vetto_home()?, settings, screen.start, waker, chosen.as_deref())?;
        refused.take().into_iter().for_each(|line| dashboard.edit_command_line(line));
        console.run(&mut dashboard, Some(wake.fd()))?;
        let choice = dashboard.choice.take();
        drop(dashboard);
        let (name, connection) = match choice {
            Some(Choice::Attach(name, connection)) => (name, connection),
            Some(Choice::Start(arguments, line)) => {
                let Some(name) = start(&arguments)? else {
                    write!(io::stderr(), "Press Enter to go back.")?;
                    io::stdin().read_line(&mut String::new())?;
                    refused = Some(line);
                    continue;
                };
                chosen = Some(name.clone());
                match Registry::new(&vetto_home()?).find(&name) {
                    Ok((_, Found::Running(connection))) if !has_detach(&arguments) => {
                        (name, connection)
                    }
                    _ => continue,
                }
            }
            None => return Ok(0),
        };
        match attend(&connection, name, None)? {
            Parting::ToList(name) => chosen = Some(name),
            parting => return after(parting),
        }
    }
}

fn has_detach(arguments: &[String]) -> bool {
    arguments.iter().take_while(|word| *word != "--").any(|word| word == "--detach")
}

/// Runs `vetto tui --detach` on this terminal, where it can ask or complain. Returns the new
/// session's name. It is a process of its own, since a supervisor is forked from one with one thread.
fn start(arguments: &[String]) -> io::Result<Option<String>> {
    let mut vetto = Command::new("/proc/self/exe");
    vetto.arg0("vetto").arg("tui").args((!has_detach(arguments)).then_some("--detach"));
    let output = vetto.args(arguments).stdin(Stdio::inherit()).stderr(Stdio::inherit()).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    // With `--help` or `--dry-run`, it prints something else.
    let name = parse_name(printed.trim()).ok();
    name.is_none().then(|| io::stdout().write_all(&output.stdout)).transpose()?;
    Ok(name)
}
