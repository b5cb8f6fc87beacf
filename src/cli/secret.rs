//! `vetto secret`: keys that are stored for the relay.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

use super::failure::{FAILED, say};
use super::{Exit, Failure};
use crate::net::vault::{MASTER_KEY, Vault};
use crate::policy::hosts::SecretRoute;
use crate::redact::escape;

const MAX_BYTES: u64 = 16 * 1024;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: SecretCommand,
}

#[derive(clap::Subcommand)]
enum SecretCommand {
    /// Store a key, read from the terminal or from stdin, under the key in VETTO_MASTER_KEY
    Set {
        /// The variable that stands for it, and the one host that may receive it
        #[arg(value_name = "NAME@HOST")]
        route: String,
    },
    /// List the stored keys, with the last four characters of each
    List,
    /// Remove stored keys
    Clear {
        /// One entry, or every entry with this name
        #[arg(value_name = "NAME[@HOST]", required_unless_present = "all")]
        which: Option<String>,
        /// Remove every key
        #[arg(long, conflicts_with = "which")]
        all: bool,
    },
}

pub fn run(args: Args) -> Exit {
    let home = crate::policy::vetto_home()?;
    let master = std::env::var(MASTER_KEY).ok();
    let master = master.as_deref();
    // Not left to clap, whose message would repeat a key that was typed here by mistake.
    let parse = |text: &str| text.parse::<SecretRoute>().map_err(|why| Failure::usage(why.0));
    match args.action {
        SecretCommand::Set { route } => {
            let route = parse(&route)?;
            Vault::read(&home)?.check(master)?;
            let value = read_key(&route)?;
            Vault::update(&home, |vault| vault.set(&route, &value, master))?;
            say(&format!("stored {route} ({})", ending(&value)));
        }
        SecretCommand::List => {
            let vault = Vault::read(&home)?;
            let entries = vault.entries(master);
            if entries.is_empty() {
                say("no key is stored; `vetto secret set NAME@HOST` adds one");
            }
            for (route, value) in entries {
                let locked = |_| format!("(needs its {MASTER_KEY})");
                let shown = value.map_or_else(locked, |value| ending(&value));
                writeln!(io::stdout(), "{}  {}", escape(route), escape(&shown))?;
            }
        }
        SecretCommand::Clear { which, all } => {
            let which = match which.unwrap_or_default() {
                route if route.contains('@') => parse(&route)?.to_string(),
                name => name,
            };
            let chosen = |own: &str| all || own == which || own.split('@').next() == Some(&which);
            match Vault::update(&home, |vault| Ok(vault.remove(chosen)))? {
                0 if !all => {
                    return Err(Failure::new(FAILED, "no such key; see `vetto secret list`"));
                }
                count => say(&format!("keys removed: {count}")),
            }
        }
    }
    Ok(0)
}

/// The last four characters, unless they would be much of the key.
fn ending(value: &str) -> String {
    let shown = value.char_indices().rev().nth(3).filter(|(at, _)| *at >= 8);
    format!("…{}", shown.map_or("", |(at, _)| &value[at..]))
}

fn read_key(route: &SecretRoute) -> Result<String, Failure> {
    let (stdin, mut text) = (io::stdin(), String::new());
    let mut input = stdin.lock().take(MAX_BYTES + 1);
    if stdin.is_terminal() {
        let usual = tcgetattr(&stdin).map_err(io::Error::from)?;
        let mut silent = usual.clone();
        // Ctrl-C ends the line instead of the process, which would leave the echo off.
        silent.local_modes -= LocalModes::ECHO | LocalModes::ISIG;
        silent.special_codes[SpecialCodeIndex::VEOL] = 3;
        tcsetattr(&stdin, OptionalActions::Now, &silent).map_err(io::Error::from)?;
        let _ = write!(io::stderr(), "Key for {route}: ");
        let line = input.fill_buf().map(|line| String::from_utf8_lossy(line).into_owned());
        tcsetattr(&stdin, OptionalActions::Flush, &usual).map_err(io::Error::from)?;
        let _ = writeln!(io::stderr());
        text = line?;
        if text.ends_with('\u{3}') {
            return Err(Failure::new(130, ""));
        }
    } else {
        input.read_to_string(&mut text)?;
    }
    match text.trim_start_matches('\u{feff}').trim() {
        _ if text.len() as u64 > MAX_BYTES => Err(Failure::usage("the key is longer than 16 KiB")),
        "" => Err(Failure::usage("no key was given on stdin")),
        key if key.contains(char::is_control) => Err(Failure::usage("a key is one line of text")),
        key => Ok(key.to_owned()),
    }
}
