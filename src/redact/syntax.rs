//! Where the value of a name begins, in the ways that languages and settings files assign one.
//!
//! Each step skips a bounded number of bytes, so that the detector stays linear and a value begins
//! within [`LONGEST_GAP`] bytes of its name.

use std::ops::Range;

use super::look::{self, Class};

/// The most bytes between a name and its value.
pub const LONGEST_GAP: usize = 160;
/// The most bytes of one run of spaces, one type or one function's name.
const LONGEST_PART: usize = 40;

static BLANK: Class = Class::of(b" \t");
static SEPARATOR: Class = Class::of(b" \t\r\n,");
static CLOSING: Class = Class::of(b"\\\"']");
static TYPE: Class = Class::alphanumeric_and(b" _&'[]<>|?.:");
static CALLEE: Class = Class::alphanumeric_and(b"_.:[]!");
static DOTTED_NAME: Class = Class::alphanumeric_and(b"_-.:");

/// How a value is joined to its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// `NAME=value`, `--name value`, `ENV NAME value`: what follows is data.
    Shell,
    /// `name = "value"`
    Quoted,
    /// `name: value`, which may as well be an expression or a type.
    Bare,
    /// `name value`, which may as well be prose.
    Spaced,
    /// `name = f("value")`, `f("name", "value")`, which may as well be another name.
    Argument,
}

/// A value's first byte, after any quote, and its form.
pub type Value = (usize, Form);

#[derive(Clone, Copy)]
struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    fn rest(self) -> &'a [u8] {
        &self.text[self.at..]
    }

    fn ahead(self, bytes: usize) -> Self {
        Self { at: self.at + bytes, ..self }
    }

    /// After at most `most` bytes of `class`.
    fn skip(self, class: &Class, most: usize) -> Self {
        self.ahead(class.leading(&self.rest()[..self.rest().len().min(most)]))
    }

    fn skip_blanks(self) -> Self {
        self.skip(&BLANK, LONGEST_PART)
    }

    /// After the first of `words` that comes next.
    fn after(self, words: &[&str]) -> Option<Self> {
        let word = words.iter().find(|word| self.rest().starts_with(word.as_bytes()))?;
        Some(self.ahead(word.len()))
    }

    /// After the opening of a string: `"`, `\"`, `"""`, `b"`, `r#"`, `@"`, `~s"` and their like.
    fn after_quote(self) -> Option<Self> {
        let prefix = match self.rest() {
            [b'r', b'#', ..] | [b'u', b'8', ..] | [b'~', b's' | b'S' | b'c', ..] => 2,
            [b'\\' | b'b' | b'r' | b'f' | b'u' | b'L' | b'N' | b'@' | b'$', ..] => 1,
            _ => 0,
        };
        match self.rest()[prefix..] {
            [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => Some(self.ahead(prefix + 3)),
            [b'"' | b'\'', ..] => Some(self.ahead(prefix + 1)),
            [b'`', ..] if prefix == 0 => Some(self.ahead(1)),
            _ => None,
        }
    }

    fn string(self, form: Form) -> Option<Value> {
        Some((self.after_quote()?.at, form))
    }

    fn string_or_word(self, unquoted: Form) -> Option<Value> {
        self.string(Form::Quoted).or((!self.rest().is_empty()).then_some((self.at, unquoted)))
    }

    /// A string, or a call that converts one: `String::from("…")`, `[]byte("…")`.
    fn string_or_call(self) -> Option<Value> {
        self.string(Form::Quoted).or_else(|| {
            let callee = self.after(&["new "]).unwrap_or(self);
            let inside = callee.skip(&CALLEE, LONGEST_PART).after(&["("])?;
            inside.after(&["default="]).unwrap_or(inside).string(Form::Argument)
        })
    }
}

/// The value that directly follows the name that ends at `end`, after a sign or only spaces.
pub fn direct(text: &[u8], end: usize) -> Option<Value> {
    let closed = Cursor { text, at: end }.skip(&CLOSING, 3);
    let sign = closed.skip_blanks();
    match (after_sign(sign), sign.rest()) {
        // In `NAME= other`, the value is empty.
        (Some(value), [b'=', b' ' | b'\t', ..]) if sign.at == end => Some((value.at, Form::Bare)),
        (Some(value), _) => value.skip_blanks().string_or_word(Form::Bare),
        (None, [b'>', ..]) if sign.at == end => {
            sign.ahead(1).skip_blanks().string_or_word(Form::Bare)
        }
        (None, [] | [b'=' | b':', ..]) => None,
        _ if closed.at == end && sign.at > end => {
            Some((sign.after_quote().unwrap_or(sign).at, Form::Spaced))
        }
        _ => None,
    }
}

/// After a sign that assigns.
fn after_sign(sign: Cursor) -> Option<Cursor> {
    let length = match sign.rest() {
        [b':', b':', b'=', ..] | [b'|', b'|', b'=', ..] | [b'?', b'?', b'=', ..] => 3,
        [b'=', b'=', ..] | [b':', b':' | b'/', ..] => return None,
        [b':' | b'?' | b'+', b'=', ..] | [b'=', b'>', ..] | [b'<', b'-', b' ', ..] => 2,
        [b'=' | b':', ..] => 1,
        _ => return None,
    };
    Some(sign.ahead(length))
}

/// The value that is joined to `text[name]` by more than a sign.
pub fn indirect(text: &[u8], name: Range<usize>) -> Option<Value> {
    let end = Cursor { text, at: name.end };
    let closed = end.skip(&CLOSING, 3);
    let next = closed.skip_blanks();
    match next.rest().first()? {
        b'=' => after_sign(next)?.skip_blanks().string_or_call(),
        b':' => after_sign(next)
            .and_then(|value| value.skip_blanks().string_or_call())
            .or_else(|| typed(end)),
        b',' => second_argument(name, next).or_else(|| value_field(closed)),
        b'\r' | b'\n' | b'v' | b'V' => value_field(closed),
        b'<' | b'>' => element_text(name, next),
        b'(' | b';' | b'.' | b'}' => None,
        _ => fallback(closed).or_else(|| typed(end)).or_else(|| value_field(closed)),
    }
}

/// `name: Type = "…"`, `name string = "…"`, `name[] = "…"`, `Name { get; set; } = "…"`.
fn typed(end: Cursor) -> Option<Value> {
    let property = end.after(&[" { get; set; } ", " { get; init; } ", " { get; } "]);
    let sign =
        property.unwrap_or_else(|| end.after(&["!"]).unwrap_or(end).skip(&TYPE, LONGEST_PART));
    let value = sign.after(&["="])?.skip_blanks().string_or_call()?;
    (property.is_some() || is_type(&end.text[end.at..sign.at])).then_some(value)
}

/// Whether what stands between a name and `=` is its type, and not another name or an attribute.
fn is_type(between: &[u8]) -> bool {
    let holds_text =
        ["str", "byte", "u8", "char", "text"].iter().any(|it| look::contains(between, it));
    let is_spaced = between.ends_with(b" ");
    match between {
        [b':', name @ ..] | [b'?' | b'!', b':', name @ ..] => {
            holds_text || (is_spaced && !name.trim_ascii().contains(&b' '))
        }
        [b'[', ..] => {
            between.starts_with(b"[]") || matches!(between, [_, b'1'..=b'9', b'0'..=b'9', ..])
        }
        _ => holds_text && is_spaced,
    }
}

/// `env.NAME || "…"`, `getenv("NAME") ?: "…"`, and the pairs `"name" to "…"` and `"name" -> "…"`.
fn fallback(closed: Cursor) -> Option<Value> {
    let operator = closed.after(&[")"]).unwrap_or(closed).skip_blanks();
    // After a bare name, `or` and `to` are prose.
    let is_code = CLOSING.has(closed.text[closed.at - 1]);
    let operators = ["||", "??", "?:", "->", "or ", "to "];
    let operand = operator.after(if is_code { &operators } else { &operators[..3] })?;
    operand.skip_blanks().string(Form::Quoted)
}

/// `define('NAME', '…')`, `headers.set("name", "…")`, `put_env(:app, :name, "…")`.
fn second_argument(name: Range<usize>, comma: Cursor) -> Option<Value> {
    let value = comma.ahead(1).skip_blanks();
    match before_dotted_name(comma.text, name.start) {
        [.., b'(', b'"' | b'\''] | [.., b'(', b' ', b'"' | b'\''] => {
            let is_variable = look::is_constant_name(&comma.text[name]);
            value.string(if is_variable { Form::Quoted } else { Form::Argument })
        }
        _ if comma.text[..name.start].ends_with(b":") => value.string(Form::Argument),
        _ => None,
    }
}

/// A field `value` beside the field that holds the name: `key="NAME" value="…"` in XML,
/// `"name": "NAME", "value": "…"` in JSON, and the same on two lines in YAML.
fn value_field(closed: Cursor) -> Option<Value> {
    let field = closed.skip(&SEPARATOR, LONGEST_PART).skip(&CLOSING, 2);
    let end = field.after(&["value", "Value", "android:value"])?;
    direct(end.text, end.at).filter(|(_, form)| *form != Form::Spaced)
}

/// `<string name="NAME">…`, and `<key>NAME</key><string>…` in a property list.
fn element_text(name: Range<usize>, next: Cursor) -> Option<Value> {
    let before = before_dotted_name(next.text, name.start);
    let content = if before.ends_with(b"name=\"") || before.ends_with(b"key=\"") {
        next.after(&[">"])?
    } else {
        next.after(&["</key>"])?.skip(&SEPARATOR, LONGEST_PART).after(&["<string>"])?
    };
    Some((content.at, Form::Bare))
}

/// The text before a name such as `db.password`, whose last part begins at `start`.
pub fn before_dotted_name(text: &[u8], start: usize) -> &[u8] {
    &text[..start - DOTTED_NAME.trailing(&text[start.saturating_sub(LONGEST_PART)..start])]
}
