//! Tells what a script does from what it only says, in shell, Python, JavaScript and their like.
//!
//! A guard is full of the commands and paths that it forbids, so finding one in its text proves
//! nothing. Apart from texts that span lines, each line is read by itself, so a construct that is not
//! understood misleads no further.

use std::collections::VecDeque;

use crate::agent::hooks::is_launcher;
use crate::formats::names::is_in;

/// The words of a shell that may stand before a program, besides launchers.
const BEFORE_PROGRAM: &str = "[ [[ test export local readonly";

/// A text that has not ended after this many lines was none, as with the operator `<<`.
const MAX_TEXT_LINES: usize = 500;

/// The lines of `script`, without comments and without texts that span lines.
pub fn lines(script: &str) -> Vec<String> {
    let script = script.replace("\\\n", " ");
    let (mut lines, mut rest) = (Vec::<String>::new(), VecDeque::from_iter(script.lines()));
    while let Some(line) = rest.pop_front().map(str::trim) {
        if let (Some(last), true) = (lines.last_mut(), line.starts_with("/ ")) {
            // A formatter has split one of Python's paths.
            last.push_str(line);
        } else if !line.starts_with('#') && !line.starts_with("//") {
            lines.push(line.to_owned());
            opened_text(line).into_iter().for_each(|end| skip_text(&mut rest, end));
        }
    }
    lines
}

/// Takes a text off the front of `lines`, if its `end` is among them.
fn skip_text<'a>(lines: &mut VecDeque<&'a str>, end: &str) {
    let after_end = |line: &'a str| {
        let is_word = end.starts_with(is_in_name);
        line.split_once(end).map(|it| it.1).filter(|_| !is_word || line.trim() == end)
    };
    let mut ahead = lines.iter().take(MAX_TEXT_LINES).enumerate();
    if let Some((at, after)) = ahead.find_map(|(at, line)| Some((at, after_end(line)?))) {
        lines.drain(..at);
        lines[0] = after;
    }
}

/// What ends the docstring or here-document that `line` opens. One for an interpreter is code.
fn opened_text(line: &str) -> Option<&str> {
    if let Some(quote) = ["\"\"\"", "'''"].into_iter().find(|it| line.matches(it).count() == 1) {
        return Some(quote);
    }
    let (before, after) = line.split_once("<<")?;
    let end = after.trim_start_matches(['-', ' ', '"', '\'']).split(|c| !is_in_name(c)).next()?;
    let is_code =
        Position::after(before)?.words.last().is_some_and(|it| *it == "-" || is_launcher(it));
    (end.starts_with(char::is_alphabetic) && !is_code).then_some(end)
}

pub fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The name that `text` ends with, with the dots in it.
pub fn last_name(text: &str) -> &str {
    &text[text.trim_end_matches(|c| is_in_name(c) || c == '.').len()..]
}

/// The place in a line at which a value begins.
#[derive(Default)]
pub struct Position<'a> {
    /// The words of the shell command so far.
    pub words: Vec<&'a str>,
    /// What the value is attached to, such as `--file=` or `>`.
    pub attached: &'a str,
    /// The functions whose parentheses are open, outermost first.
    pub calls: Vec<&'a str>,
}

/// What is open at one depth of parentheses.
#[derive(Default)]
struct Level<'a> {
    function: &'a str,
    words: Vec<&'a str>,
    word_start: usize,
    quote: Option<char>,
}

impl<'a> Position<'a> {
    /// The position that follows `before`, unless that is in a comment or in the middle of a string.
    pub fn after(before: &'a str) -> Option<Self> {
        let (mut outer, mut level, mut previous) = (Vec::new(), Level::default(), ' ');
        let mut quoted_from = 0;
        for (at, c) in before.char_indices() {
            let last = std::mem::replace(&mut previous, c);
            match (level.quote, c) {
                _ if last == '\\' => previous = '_',
                (Some(quote), _) if c == quote => level.quote = None,
                (quote, '(') if quote.is_none() || quote == Some('"') && last == '$' => {
                    let function = last_name(&before[..at]);
                    let inner = Level { function, word_start: at + 1, ..Level::default() };
                    outer.push(std::mem::replace(&mut level, inner));
                }
                (Some(_), _) => {}
                (None, '"' | '\'') => (level.quote, quoted_from) = (Some(c), at),
                (None, '#') if last == ' ' => return None,
                (None, ')') if let Some(around) = outer.pop() => level = around,
                (None, ')' | ';' | '|' | '&' | '`') => {
                    (level.words, level.word_start) = (Vec::new(), at + 1);
                }
                (None, ' ' | '\t') => {
                    level.words.push(&before[level.word_start..at]);
                    level.word_start = at + 1;
                }
                _ => {}
            }
        }
        if level.quote.is_some() && quoted_from + 1 < before.len() {
            return None;
        }
        level.words.retain(|word| !word.is_empty());
        Some(Self {
            calls: outer.iter().chain([&level]).map(|it| it.function).collect(),
            attached: before[level.word_start..].trim_end_matches(['"', '\'']),
            words: level.words,
        })
    }

    /// The shell command's program without its folder, and its arguments so far.
    pub fn command(&self) -> Option<(&'a str, &[&'a str])> {
        let name = |word: &'a str| word.rsplit('/').next().unwrap_or(word);
        let is_program = |word: &&'a str| {
            !is_launcher(name(word))
                && !is_in(BEFORE_PROGRAM, word)
                && !word.contains('=')
                && !word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        let at = self.words.iter().position(is_program)?;
        Some((name(self.words[at]), &self.words[at + 1..]))
    }

    /// The word just before the value.
    pub fn previous(&self) -> &'a str {
        if self.attached.is_empty() { self.words.last().unwrap_or(&"") } else { self.attached }
    }

    /// Whether the value goes to one of `functions`, whatever module that is in.
    pub fn is_in_call_of(&self, functions: &str) -> bool {
        self.calls.iter().any(|it| is_in(functions, it.rsplit('.').next().unwrap_or(it)))
    }
}
