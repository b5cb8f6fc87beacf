//! A setting on each line: dotenv files, INI files, and the plain part of a shell script.
//!
//! Loaders disagree on where a value ends. The reader takes the longest reading, so that no part
//! of a value is mistaken for something else.

use super::names::is_in;
use super::{Document, NotUnderstood, nested};

/// The simple commands of a script for direnv. Their arguments are read as a value.
const DIRENV: &str = "dotenv dotenv_if_exists echo env_vars_required eval layout log_error log_status \
    PATH_add path_add source source_env source_env_if_exists source_up source_up_if_exists use watch_file";
/// The words of a shell that only lead to the next command, or close a test.
const KEYWORDS: &str = "if then elif else fi ! && || ] ]]";

const BLANK: [char; 2] = [' ', '\t'];
const LINE_END: [char; 2] = ['\r', '\n'];

pub fn read(text: &str, is_script: bool) -> Result<Document, NotUnderstood> {
    let (mut document, mut section, mut rest) = (Document::default(), "", text);
    let offset = |rest: &str| text.len() - rest.len();
    loop {
        rest = rest.trim_start();
        let (line, start) = (first_line(rest), offset(rest));
        let unclear = || NotUnderstood::Line(text[..start].matches('\n').count() + 1);
        if rest.is_empty() {
            return Ok(document);
        } else if is_script && line.starts_with(';') {
            rest = &rest[1..];
        } else if is_script && is_in(KEYWORDS, first_word(line)) {
            rest = &rest[first_word(line).len()..];
        } else if let Some(operand) = tested(line).filter(|_| is_script) {
            let inner = operand.strip_prefix('"').and_then(|it| quoted(it, "\""));
            let word = inner.unwrap_or(first_word(operand));
            let start = start + line.len() - operand.len();
            let end = start + word.len() + if inner.is_some() { 2 } else { 0 };
            document.add("path", word, start..end)?;
            rest = &text[end..];
        } else if line.starts_with(['#', ';']) {
            document.comments.push(start..start + line.len());
            rest = &rest[line.len()..];
        } else if let Some(header) = line.strip_prefix('[') {
            let (name, after) = header.split_once(']').ok_or_else(unclear)?;
            if !name.split(' ').all(is_key) || !is_blank_or_comment(after) {
                return Err(unclear());
            }
            (section, rest) = (name, &rest[name.len() + 2..]);
        } else {
            let statement = if is_script { first_command(rest) } else { rest };
            let line = first_line(statement);
            if is_script && is_key(line.trim_end()) {
                // A command with no arguments.
                rest = &rest[line.len()..];
                continue;
            }
            let (name, after) = assignment(line, is_script).ok_or_else(unclear)?;
            let skipped = line.len() - after.len();
            rest = &rest[skipped..];
            let (value, length) = value(&statement[skipped..]).ok_or_else(unclear)?;
            document.add(&nested(section, name)?, value, offset(rest)..offset(rest) + length)?;
            rest = &rest[length..];
        }
    }
}

fn first_line(text: &str) -> &str {
    text.split(LINE_END).next().unwrap_or(text)
}

fn first_word(line: &str) -> &str {
    line.split([' ', '\t', ';']).next().unwrap_or(line)
}

/// `text` up to the `;`, `&&` or `||` that ends its first command, or else all of it. What follows
/// must be a command that the reader knows, since it may be the rest of an unquoted password.
fn first_command(text: &str) -> &str {
    let (mut quote, mut depth, mut previous) = (None, 0, ' ');
    for (at, c) in text.char_indices() {
        let before = std::mem::replace(&mut previous, c);
        match (quote, c) {
            _ if before == '\\' => previous = '_',
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (None, '"' | '\'' | '`') => quote = Some(c),
            (None, '(' | '{') => depth += 1,
            (None, ')' | '}') => depth -= 1,
            (None, '\r' | '\n') => break,
            (None, '#') if BLANK.contains(&before) => break,
            (None, ';' | '&' | '|') if depth == 0 => {
                let rest = [";", "&&", "||"].iter().find_map(|it| text[at..].strip_prefix(it));
                let Some(rest) = rest.map(|it| it.trim_start_matches(BLANK)) else { continue };
                let next = rest.split([' ', '\t', ';', '\r', '\n']).next().unwrap_or_default();
                if next == "export" || is_in(KEYWORDS, next) || is_in(DIRENV, next) {
                    return &text[..at];
                }
            }
            _ => {}
        }
    }
    text
}

/// `line` from its operand on, if it starts with a test of one file, variable or program.
fn tested(line: &str) -> Option<&str> {
    let (command, rest) = line.split_once(' ')?;
    let operand = match command {
        "has" => rest,
        "[" | "[[" | "test" => {
            let (option, operand) = rest.trim_start_matches(['!', ' ']).split_once(' ')?;
            is_in("-d -e -f -n -r -s -x -z", option).then_some(operand)?
        }
        _ => return None,
    };
    (!first_word(operand).is_empty()).then_some(operand)
}

fn is_key(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
}

fn is_blank_or_comment(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with('#')
}

/// The key that `line` sets, and the line from its value on.
fn assignment(line: &str, is_script: bool) -> Option<(&str, &str)> {
    let (first, after) = line.split_once(BLANK).unwrap_or((line, ""));
    let after = after.trim_start_matches(BLANK);
    if is_script && is_in(DIRENV, first) && !after.starts_with(['=', ':']) {
        return Some((first, after));
    }
    let line = if first == "export" { after } else { line };
    let (key, right) = line.split_once(['=', ':'])?;
    let value = right.trim_start_matches(BLANK);
    // `user:password` is no setting, and `Zm9v==` is the end of something in base64.
    let is_setting = if line[key.len()..].starts_with(':') { value != right } else { value != "=" };
    // A `#` that touches the `=` begins a value for a shell.
    let value = if value != right && value.starts_with('#') { right } else { value };
    (is_setting && is_key(key.trim_end())).then(|| (key.trim_end(), value))
}

/// The value at the start of `text`, and its length with its quotes.
fn value(text: &str) -> Option<(&str, usize)> {
    let quotes = ["\"\"\"", "'''", "\"", "'", "`"];
    let mut end = 0;
    if let Some(quote) = quotes.into_iter().find(|quote| text.starts_with(quote)) {
        let inner = quoted(&text[quote.len()..], quote)?;
        end = inner.len() + 2 * quote.len();
        if is_blank_or_comment(first_line(&text[end..])) {
            return Some((inner, end));
        }
        // The quote may have been meant to end on its own line, and the rest to be other settings.
        if inner.contains(LINE_END) {
            return None;
        }
    } else if text.starts_with("-----BEGIN") && !first_line(text).contains("-----END") {
        end = text.find("-----END")?;
    } else if text.starts_with("<<") {
        return None;
    }
    while first_line(&text[end..]).ends_with('\\') {
        end += text[end..].find('\n')? + 1;
    }
    let line = first_line(&text[end..]);
    let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(BLANK));
    let value = text[..end + comment.map_or(line.len(), |(at, _)| at)].trim_end();
    Some((value, value.len()))
}

/// What `text` holds before the first `quote` that has no backslash before it.
fn quoted<'a>(text: &'a str, quote: &str) -> Option<&'a str> {
    let is_escaped =
        |at: usize| text[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
    text.match_indices(quote).find(|&(at, _)| !is_escaped(at)).map(|(end, _)| &text[..end])
}
