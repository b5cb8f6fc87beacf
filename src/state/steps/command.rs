//! Reads a command line: what to call it, and what it is to the session.

use std::path::Path;

use super::table::{self, BUILTINS, INTERPRETERS, LAUNCHERS, SHELLS, TOOLS, Tool, WRAPPERS, has};
use crate::agent::Preset;
use crate::event::meta::{Exec, Role};

/// The kernel cuts a process's name to this many bytes.
const COMM_BYTES: usize = 15;

/// The arguments of a program that has just started. They are not redacted.
pub struct CommandLine<'a> {
    /// The program's file.
    path: &'a str,
    /// From the program's own name on. For a script, the interpreter's words are left out.
    words: &'a [String],
    preset: Option<&'a Preset>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl<'a> CommandLine<'a> {
    /// `comm` is the process's name, which the kernel takes from the file that was executed.
    pub fn new(path: &'a str, comm: &str, argv: &'a [String], preset: Option<&'a Preset>) -> Self {
        let is_executed = |word: &String| {
            let name = file_name(word);
            name == comm || comm.len() == COMM_BYTES && name.starts_with(comm)
        };
        // `#!` puts an interpreter and at most one argument before the script.
        let first = argv.iter().take(3).position(is_executed).unwrap_or(0);
        Self { path, words: &argv[first..], preset }
    }

    fn program(&self) -> &'a str {
        // A login shell's name starts with a dash.
        file_name(self.words.first().map_or(self.path, String::as_str)).trim_start_matches('-')
    }

    fn arguments(&self) -> &'a [String] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Fills in the name, the role and `force_push`.
    pub fn describe(&self, exec: &mut Exec) {
        let words = self.name();
        let (mut name, mut role) = (words.join(" "), self.role());
        if let Some(configured) = self.configured_as(role) {
            name = configured;
            // What its shell goes on to run must not rename the step.
            role = if role == Role::Shell { Role::Program } else { role };
        }
        exec.name = None;
        if name != exec.name() {
            exec.name = Some(name.into());
        }
        exec.role = role;
        exec.force_push = words.starts_with(&["git", "push"]) && self.forces(&words);
    }

    /// Its name, if the agent's settings have it as a hook or an MCP server.
    fn configured_as(&self, role: Role) -> Option<String> {
        let commands = &self.preset?.users.commands;
        if commands.is_server(self.program(), self.arguments()) {
            return Some(format!("MCP server ({})", self.program()));
        }
        let script = self.whole_script().filter(|script| commands.is_hook(script))?;
        // The model may well run a hook's `npm test` too, but not a script by the same path.
        (role == Role::Housekeeping || script.contains('/')).then(|| "hook".to_owned())
    }

    fn forces(&self, name: &[&str]) -> bool {
        let shows = |flags| name.iter().any(|word| has(flags, word));
        let refspec = self.arguments().iter().any(|word| word.starts_with('+'));
        (shows("-f --force --force-with-lease --mirror") || refspec) && !shows("-n --dry-run")
    }

    /// The script of `sh -c`, as the agent passed it.
    fn whole_script(&self) -> Option<&'a str> {
        if !has(SHELLS, self.program()) {
            return None;
        }
        let (mut words, mut has_script) = (self.arguments().iter(), false);
        while let Some(word) = words.next() {
            if !word.starts_with(['-', '+']) {
                return has_script.then_some(word);
            }
            let letters = if word.starts_with("--") { "" } else { word };
            has_script |= letters.contains('c');
            // `-o pipefail` has a value.
            if letters.contains(['o', 'O']) {
                words.next();
            }
        }
        None
    }

    /// The model's command, if the script is one that the agent has wrapped around it.
    fn unwrapped(&self) -> Option<String> {
        let (before, after) = self.preset?.steps.command_between.as_ref()?;
        let (command, _) = self.whole_script()?.split_once(before)?.1.rsplit_once(after)?;
        if before.ends_with("eval ") {
            return shlex::Shlex::new(command).next();
        }
        Some(command.to_owned())
    }

    /// What a shell was told to run, without the agent's preamble.
    pub fn script(&self) -> Option<String> {
        self.unwrapped().or_else(|| self.whole_script().map(str::to_owned))
    }

    /// The program's name and its arguments.
    pub fn words(&self) -> Vec<String> {
        [self.program().to_owned()].into_iter().chain(self.arguments().iter().cloned()).collect()
    }

    fn role(&self) -> Role {
        let program = self.program();
        if let Some(preset) = self.preset {
            if self.is_housekeeping(preset) {
                return Role::Housekeeping;
            } else if self.is_agent(preset) {
                return Role::Agent;
            } else if has(LAUNCHERS, program) {
                return Role::Launcher;
            }
        }
        if has(SHELLS, program) || has(WRAPPERS, program) { Role::Shell } else { Role::Program }
    }

    fn is_housekeeping(&self, preset: &Preset) -> bool {
        let rules = &preset.steps;
        let marked = |script: &str| {
            rules.housekeeping_scripts.iter().any(|mark| script.contains(mark))
                && self.unwrapped().is_none()
        };
        rules.housekeeping.iter().any(|name| name == self.program())
            || self.whole_script().is_some_and(marked)
    }

    fn is_agent(&self, preset: &Preset) -> bool {
        let interpreted = has(INTERPRETERS, self.program());
        let script = self.arguments().iter().find(|word| interpreted && !word.starts_with('-'));
        let mut files = [self.program(), self.path].into_iter().chain(script.map(String::as_str));
        files.any(|file| Path::new(file).file_stem().is_some_and(|stem| stem == preset.name))
    }

    /// The words of its name. All but the program's are the table's own.
    fn name(&self) -> Vec<&'a str> {
        let program = self.program();
        if let Some(script) = self.script() {
            let commands = script.split(['&', ';', '\n']);
            let mut first_words = commands.filter_map(|command| command.split_whitespace().next());
            let builtin =
                table::find(BUILTINS, first_words.find(|word| *word != "cd").unwrap_or("cd"));
            return vec![builtin.unwrap_or(program)];
        }
        let tool = TOOLS.iter().find(|tool| has(tool.programs, program));
        let mut name = vec![program];
        name.extend(tool.into_iter().flat_map(|tool| known_words(tool, self.arguments())));
        name
    }
}

/// The subcommands and flags among `arguments` that `tool` lists.
fn known_words(tool: &Tool, arguments: &[String]) -> Vec<&'static str> {
    let mut rest = arguments.iter().map(String::as_str).peekable();
    let mut words = Vec::new();
    if !tool.subcommands.is_empty() {
        while let Some(option) = rest.next_if(|word| word.starts_with('-')) {
            rest.next_if(|_| has(tool.with_value, option));
        }
        let Some(subcommand) = rest.next().and_then(|word| table::find(tool.subcommands, word))
        else {
            return words;
        };
        words.push(subcommand);
        words.extend(rest.peek().and_then(|word| table::find(tool.second_words, word)));
    }
    let subcommand = words.first().copied().unwrap_or_default();
    let listed = tool.flags.iter().find(|(name, _)| *name == subcommand);
    let flags = listed.map_or("", |(_, flags)| flags);
    for flag in rest.take_while(|word| *word != "--").flat_map(|word| known_flags(flags, word)) {
        if !words.contains(&flag) {
            words.push(flag);
        }
    }
    words
}

/// The flags that `word` gives: `-fd` gives two. Letters count only if all of them are known, since
/// they may otherwise be a value.
fn known_flags(flags: &'static str, word: &str) -> Vec<&'static str> {
    let without_value = word.split('=').next().unwrap_or(word);
    if let Some(flag) = table::find(flags, word).or_else(|| table::find(flags, without_value)) {
        return vec![flag];
    }
    let letters = word.strip_prefix('-').unwrap_or_default().chars();
    let each = letters.map(|letter| table::find(flags, &format!("-{letter}")));
    each.collect::<Option<_>>().unwrap_or_default()
}
