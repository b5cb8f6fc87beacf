//! Operating system commands: titles, links, notifications, the clipboard and colour queries.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{EmulatorState, QueryReply};
use crate::redact::{Redactor, escape};
use crate::term::cell::Link;

const MAX_EFFECTS: usize = 16;
const MAX_LINK: usize = 4096;
/// The most characters of a title or a notification.
const MAX_TEXT: usize = 512;
/// A link with any other scheme could start a program of the sandbox's choice on the host.
const SCHEMES: [&str; 7] = ["http", "https", "file", "mailto", "ftp", "vscode", "cursor"];

/// Output for the user's terminal that does not go on the grid. Its text is not yet redacted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SideEffect {
    Bell,
    Title(String),
    /// `head` is the vetted start of the sequence, in the program's own dialect.
    Notification {
        head: String,
        text: String,
    },
    Clipboard(String),
    /// What the program says that it is doing, such as `working`. It is for vetto alone.
    Status(String),
}

impl SideEffect {
    /// The escape sequence for this effect, redacted if there is a `redactor`.
    pub fn encode(&self, redactor: Option<&Redactor>) -> String {
        let redact =
            |text: &str| redactor.map_or(text.into(), |with| with.redact(text)).into_owned();
        let plain = |text| escape(&redact(text)).chars().take(MAX_TEXT).collect::<String>();
        match self {
            Self::Bell => "\x07".into(),
            Self::Status(_) => String::new(),
            Self::Title(text) => format!("\x1b]0;{}\x07", plain(text)),
            Self::Notification { head, text } => format!("\x1b]{head};{}\x07", plain(text)),
            Self::Clipboard(text) => {
                format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(redact(text)))
            }
        }
    }
}

/// Queues `effect`. A bell, title or clipboard write replaces any earlier one of its kind.
pub(super) fn queue_effect(state: &mut EmulatorState, effect: SideEffect) {
    if !matches!(effect, SideEffect::Notification { .. }) {
        let kind = std::mem::discriminant(&effect);
        state.effects.retain(|other| std::mem::discriminant(other) != kind);
    } else if state.effects.len() >= MAX_EFFECTS {
        return;
    }
    state.effects.push(effect);
}

pub(super) fn dispatch(state: &mut EmulatorState, params: &[&[u8]], bell_terminated: bool) {
    let text = |parts: &[&[u8]]| String::from_utf8_lossy(&parts.join(&b';')).into_owned();
    let number = |part: &[u8]| str::from_utf8(part).ok()?.parse::<u8>().ok();
    let notification = |head: &str, text| SideEffect::Notification { head: head.into(), text };
    let end = if bell_terminated { "\x07" } else { "\x1b\\" };
    match params {
        [b"0" | b"2", title @ ..] => queue_effect(state, SideEffect::Title(text(title))),
        [b"8", _, target @ ..] => state.grid.pen.link = checked_link(state, &text(target)),
        [b"4", pairs @ ..] => {
            let asked = pairs.chunks_exact(2).filter(|pair| pair[1] == b"?");
            for index in asked.filter_map(|pair| number(pair[0])) {
                state.reply(QueryReply::Ask(format!("\x1b]4;{index};?{end}")));
            }
        }
        [slot @ (b"10" | b"11" | b"12"), b"?", ..] => {
            state.reply(QueryReply::Ask(format!("\x1b]{};?{end}", text(&[slot]))));
        }
        [b"12", [b'#', digits @ ..]] => {
            let mut color = [0; 3];
            state.modes.cursor_color =
                hex::decode_to_slice(digits, &mut color).ok().map(|()| color);
        }
        [b"7501", fields] => {
            let mut fields = fields.split(|byte| *byte == b':');
            if let Some(status) = fields.find_map(|field| field.strip_prefix(b"state=")) {
                queue_effect(state, SideEffect::Status(text(&[status])));
            }
        }
        [b"112", ..] => state.modes.cursor_color = None,
        [b"9", b"4", progress @ ..]
            if progress.iter().all(|p| p.iter().all(u8::is_ascii_digit)) =>
        {
            queue_effect(state, notification("9;4", text(progress)));
        }
        // Other numbers are ConEmu's commands, one of which runs a program.
        [b"9", first, ..] if !first.trim_ascii().iter().all(u8::is_ascii_digit) => {
            queue_effect(state, notification("9", text(&params[1..])));
        }
        [b"777", b"notify", rest @ ..] => {
            queue_effect(state, notification("777;notify", text(rest)))
        }
        [b"99", options, payload @ ..] => {
            if let Some((head, text)) = kitty_notification(&text(&[options]), text(payload)) {
                queue_effect(state, notification(&head, text));
            }
        }
        // A request to read the clipboard has `?` in place of the text. It fails to decode, so
        // it is dropped.
        [b"52", _, encoded] if let Some(text) = decode(encoded) => {
            queue_effect(state, SideEffect::Clipboard(text))
        }
        _ => {}
    }
}

/// A link to `target`, if its length, scheme and characters are safe. A target that holds a secret
/// makes no link, since a redacted one would lead elsewhere.
fn checked_link(state: &EmulatorState, target: &str) -> Option<Link> {
    let (scheme, _) = target.split_once(':')?;
    let fit = target.len() <= MAX_LINK
        && SCHEMES.iter().any(|known| known.eq_ignore_ascii_case(scheme))
        && (target.bytes().all(|byte| byte.is_ascii_graphic()) || escape(target) == target)
        && state.redactor.find(target.as_bytes()).is_empty();
    if fit { Link::new(target) } else { None }
}

fn decode(encoded: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).ok()?).into_owned())
}

/// The title or body of a notification in kitty's dialect, without its actions and queries.
fn kitty_notification(options: &str, payload: String) -> Option<(String, String)> {
    let option = |key: &str| options.split(':').find_map(|pair| pair.strip_prefix(key));
    let part = option("p=")
        .map_or(Some("title"), |part| ["title", "body"].into_iter().find(|p| *p == part))?;
    let done = u8::from(option("d=") != Some("0"));
    let text = if option("e=") == Some("1") { decode(payload.as_bytes())? } else { payload };
    Some((format!("99;i=vetto:d={done}:p={part}"), text))
}
