//! The help, the man page, and what a slip on the command line is told.

use super::{helps, listed};
use crate::support::{Ran, VETTO, World};

#[test]
fn each_commands_help_opens_with_its_own_description_and_is_in_the_man_page() {
    let world = World::new();
    let (helps, man) = (helps(&world, vec![]), world.vetto(&["man"]).ok());
    for (parent, help) in &helps {
        for (name, about) in listed(help) {
            let words = [&parent[..], &[name.into()]].concat();
            let (_, own) = helps.iter().find(|(command, _)| *command == words).unwrap();
            assert!(own.starts_with(about), "{words:?}: {own}");
            assert!(
                man.contains(&format!("VETTO {}\"", words.join(" ").to_uppercase())),
                "{words:?}"
            );
        }
    }
    assert_eq!(man.matches("Limit processor time").count(), 1);
}

#[test]
fn a_slip_is_told_the_way_out() {
    let world = World::new();
    for (line, code, told) in [
        ("claude", 2, "vetto tui -- COMMAND"),
        ("run --alow-read x -- true", 2, "'--allow-read'\n\n"),
        ("run 'ls | wc'", 127, "sh -c"),
        ("run --deny a.db b.db -- true", 127, "repeat the option"),
        ("run --allow-host a.example,b.example -- true", 2, "one host at a time"),
        ("run --allow-host .a.example -- true", 2, "*.example.com"),
        ("run --report - -- true", 2, "name a file"),
    ] {
        let ran = Ran::refused(world.command(VETTO).args(shlex::split(line).unwrap()));
        assert!(ran.code == code && ran.stderr.contains(told), "{line}: {ran:#?}");
    }
}

#[test]
fn a_tilde_that_no_shell_expanded_is_the_home() {
    let world = World::new();
    for line in [
        "run --jsonl=~/e.jsonl --report=~/r.json --sign-reports -- true",
        "report --verify-signature=~/r.json --key=~/kept/signing.pub",
        "audit --verify-chain ~/e.jsonl --head=~/r.json",
        "report --compare ~/r.json ~/e.jsonl --output=~/c.md",
    ] {
        Ran::of(world.command(VETTO).env("VETTO_HOME", "~/kept").args(line.split(' '))).ok();
    }
    assert!(world.path("~/kept/history.jsonl").exists() && world.path("~/c.md").exists());
    assert_eq!(world.outside("ls -A").ok(), "");
}

#[test]
fn a_vetto_home_that_cannot_be_written_is_named() {
    let world = World::new();
    for (args, code) in [(&["run", "true"][..], 125), (&["doctor"], 1)] {
        let ran = Ran::refused(world.command(VETTO).env("VETTO_HOME", "/proc/vetto").args(args));
        assert_eq!(ran.code, code);
        assert!(
            (ran.stdout + &ran.stderr).contains("set VETTO_HOME to another folder"),
            "{args:?}"
        );
    }
}
