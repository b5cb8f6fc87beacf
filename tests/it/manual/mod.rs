//! The manual is true: its `sh` blocks run, its other commands and its settings files parse, its
//! links lead somewhere, and the code keeps to the layers that it draws.

mod command_line;
mod layers;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Ran, VETTO, World, token};

const TOP: &str = env!("CARGO_MANIFEST_DIR");

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found =
        paths.flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let pages = files(&Path::new(TOP).join("docs"), "md")
        .into_iter()
        .chain([Path::new(TOP).join("README.md")]);
    pages.map(|page| (page.clone(), fs::read_to_string(page).unwrap()))
}

fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn every_sh_block_runs() {
    let mut count = 0;
    for (page, text) in pages() {
        let world = World::new();
        world.git_init();
        world.write(".env", format!("API_TOKEN={}\n", token()));
        world.inside(&[], "cat .env README").ok();
        let path = format!(
            "{}:/usr/local/bin:/usr/bin:/bin",
            Path::new(VETTO).parent().unwrap().display()
        );
        for block in blocks(&text, "sh") {
            let ran = Ran::of(world.command("sh").args(["-ec", block]).env("PATH", &path));
            assert_eq!(ran.code, 0, "{}:\n{block}{ran:#?}", page.display());
            count += 1;
        }
    }
    assert!(count >= 10, "only {count} blocks were found");
}

#[test]
fn the_demo_shows_a_denial_and_an_undo_and_leaves_nothing() {
    let world = World::new();
    let mut demo = world.command("sh");
    demo.arg(Path::new(TOP).join("docs/demo.sh"));
    let ran = Ran::of(demo.env("VETTO", VETTO).env("TMPDIR", world.path("")));
    assert!(ran.stderr.contains("step 3 (git clean -f): deleted notes.md"), "{ran:#?}");
    assert!(ran.stderr.contains("~/.ssh/id_rsa (cat)"), "{ran:#?}");
    let shown = ran.ok();
    assert!(shown.contains("PAYMENT_API_KEY=vetto-stand-in"), "{shown}");
    assert!(shown.ends_with("A week of notes, not in git.\n"), "{shown}");
    assert_eq!(world.outside("ls -A . ~ | grep -v : | xargs").ok(), "project\n");
}

#[test]
fn every_console_command_parses() {
    let (world, mut count) = (World::new(), 0);
    for (page, text) in pages() {
        let text = text.replace("\\\n", " ");
        for line in blocks(&text, "console")
            .flat_map(str::lines)
            .filter_map(|line| line.strip_prefix("$ vetto "))
        {
            let words = shlex::split(line).unwrap_or_else(|| panic!("{line}"));
            let options =
                words.iter().take_while(|word| !["--", "|", ">", "<"].contains(&word.as_str()));
            // Arguments are read in order, so a wrong one fails before the help is printed.
            let ran = Ran::of(world.command(VETTO).args(options).arg("--help"));
            assert_eq!(ran.code, 0, "{}: {line}\n{ran:#?}", page.display());
            count += 1;
        }
    }
    assert!(count >= 10, "only {count} commands were found");
}

/// The words that name each command, with its help.
fn helps(world: &World, command: Vec<String>) -> Vec<(Vec<String>, String)> {
    let help = Ran::of(world.command(VETTO).args(&command).arg("--help")).ok();
    let beneath =
        listed(&help).flat_map(|(name, _)| helps(world, [&command[..], &[name.into()]].concat()));
    let beneath: Vec<_> = beneath.collect();
    [vec![(command, help)], beneath].concat()
}

/// The commands that `help` lists, with the start of each description.
fn listed(help: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let entries =
        lines.take_while(|line| !line.is_empty()).filter_map(|line| line[2..].split_once(' '));
    entries
        .filter(|(name, _)| !["", "help"].contains(name))
        .map(|(name, about)| (name, about.trim()))
}

#[test]
fn every_command_and_option_named_in_the_text_exists() {
    let helps = helps(&World::new(), vec![]);
    let all: String = helps.iter().map(|(_, help)| help.as_str()).collect();
    let others = ["-----BEGIN", "--git", "--path", "--no-alt-screen", "--no-daemon", "--token"];
    let mut count = 0;
    for (page, text) in pages() {
        let prose = text.split("```").step_by(2);
        for code in prose.flat_map(|prose| prose.split('`').skip(1).step_by(2)) {
            let words: Vec<_> = code
                .split([' ', '\n', '[', ']'])
                .take_while(|word| !["--", "|"].contains(word))
                .collect();
            let help = match words.as_slice() {
                ["vetto", rest @ ..] => {
                    let named = helps.iter().rfind(|(command, _)| {
                        command.len() <= rest.len() && command.iter().zip(rest).all(|(a, b)| a == b)
                    });
                    let (command, help) = named.unwrap();
                    let next =
                        rest.get(command.len()).filter(|word| word.starts_with(char::is_lowercase));
                    assert!(
                        next.is_none() || listed(help).count() == 0,
                        "{}: {code}",
                        page.display()
                    );
                    help
                }
                [first, ..] if first.starts_with("--") && !others.contains(first) => &all,
                _ => continue,
            };
            for option in words.iter().filter(|word| word.starts_with("--")) {
                assert!(
                    help.split_whitespace().any(|word| word == *option),
                    "{}: {code}",
                    page.display()
                );
            }
            count += 1;
        }
    }
    assert!(count >= 100, "only {count} were found");
}

#[test]
fn every_toml_block_is_read() {
    for (page, text) in pages() {
        for block in blocks(&text, "toml") {
            let world = World::new();
            let (file, command) = match block.split(' ').next().unwrap() {
                "theme" => ("tui.toml", "tui --theme dark"),
                "base" => ("themes/own.toml", "tui --theme own"),
                "read" => ("toolchains.toml", "policy show"),
                _ => ("policy.toml", "policy show"),
            };
            // Settings are read before the terminal is asked for.
            let complains = |content: &str| {
                world.write(&format!("~/.vetto/{file}"), content);
                world.vetto(&Vec::from_iter(command.split(' '))).stderr.contains(file)
            };
            assert!(
                complains(&format!("typo = 1\n{block}")) && !complains(block),
                "{}:\n{block}",
                page.display()
            );
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (page, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let linked =
                fs::read_to_string(file).unwrap_or_else(|_| panic!("{}: {target}", page.display()));
            let is_it = |line: &str| {
                line.to_lowercase().replace(' ', "-").ends_with(&format!("#-{heading}"))
            };
            assert!(
                heading.is_empty() || linked.lines().any(is_it),
                "{}: {target}",
                page.display()
            );
        }
    }
}
