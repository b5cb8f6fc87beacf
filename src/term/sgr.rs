//! Styles as "select graphic rendition" sequences, read and written.

use vte::{Params, ParamsIter};

use super::cell::{Color, ColorKind, Style, flag};

/// Each flag with the codes that set and clear it.
const FLAGS: [(u32, u16, u16); 8] = [
    (flag::BOLD, 1, 22),
    (flag::DIM, 2, 22),
    (flag::ITALIC, 3, 23),
    (flag::BLINK, 5, 25),
    (flag::INVERSE, 7, 27),
    (flag::HIDDEN, 8, 28),
    (flag::STRUCK, 9, 29),
    (flag::OVERLINED, 53, 55),
];

pub fn apply(style: &mut Style, params: &Params) {
    let named = |index: u16| Color::from(ColorKind::Named(index as u8));
    let underline = |style: &mut Style, kind: u16| {
        style.flags = style.flags & !flag::UNDERLINE | (u32::from(kind) * flag::UNDERLINED);
    };
    let mut params = params.iter();
    while let Some(param) = params.next() {
        match *param {
            [0] => *style = Style { link: style.link, ..Style::default() },
            [code @ 30..=37] => style.foreground = named(code - 30),
            [code @ 40..=47] => style.background = named(code - 40),
            [code @ 90..=97] => style.foreground = named(code - 82),
            [code @ 100..=107] => style.background = named(code - 92),
            [39] => style.foreground = Color::default(),
            [49] => style.background = Color::default(),
            [59] => style.underline = Color::default(),
            [code @ (38 | 48 | 58), ref rest @ ..] => match (code, color(rest, &mut params)) {
                (38, Some(color)) => style.foreground = color,
                (48, Some(color)) => style.background = color,
                (_, Some(color)) => style.underline = color,
                (_, None) => {}
            },
            [4] => underline(style, 1),
            [4, kind @ 0..=5] => underline(style, kind),
            [21] => underline(style, 2),
            [24] => underline(style, 0),
            [code] => {
                for (flag, set, clear) in FLAGS {
                    if code == set {
                        style.flags |= flag;
                    } else if code == clear {
                        style.flags &= !flag;
                    }
                }
            }
            _ => {}
        }
    }
}

/// Reads a colour from the parts after a colon or, without them, from the following parameters.
fn color(parts: &[u16], following: &mut ParamsIter<'_>) -> Option<Color> {
    let byte = |value: u16| u8::try_from(value).ok();
    let mut next = || byte(*following.next()?.first()?);
    let shade = match *parts {
        [] => match next()? {
            5 => ColorKind::Indexed(next()?),
            2 => ColorKind::Rgb(next()?, next()?, next()?),
            _ => return None,
        },
        [5, index] => ColorKind::Indexed(byte(index)?),
        [2, red, green, blue] | [2, _, red, green, blue, ..] => {
            ColorKind::Rgb(byte(red)?, byte(green)?, byte(blue)?)
        }
        _ => return None,
    };
    Some(shade.into())
}

/// Appends the sequence that changes `from` to `to`, links aside.
pub fn write(mut from: Style, to: Style, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(b"\x1b[");
    if from.flags & !to.flags & !flag::SECRET != 0 || from.underline != to.underline {
        out.extend(b"0;");
        from = Style::default();
    }
    if from.flags != to.flags {
        for (_, set, _) in FLAGS.iter().filter(|(flag, ..)| to.flags & !from.flags & flag != 0) {
            numbers(&[*set], b';', out);
        }
        match (to.flags & flag::UNDERLINE) / flag::UNDERLINED {
            0 => {}
            1 => out.extend(b"4;"),
            kind => numbers(&[4, kind as u16], b':', out),
        }
    }
    // Terminals that lack underline colours skip them only when their parts are joined by colons.
    for (base, joint, old, new) in [
        (30, b';', from.foreground, to.foreground),
        (40, b';', from.background, to.background),
        (50, b':', from.underline, to.underline),
    ] {
        match new.shade() {
            _ if old == new => {}
            ColorKind::Default => numbers(&[base + 9], joint, out),
            ColorKind::Named(index @ 0..8) => numbers(&[base + u16::from(index)], joint, out),
            ColorKind::Named(index) => numbers(&[base + 52 + u16::from(index)], joint, out),
            ColorKind::Indexed(index) => numbers(&[base + 8, 5, index.into()], joint, out),
            ColorKind::Rgb(r, g, b) if joint == b':' => {
                numbers(&[base + 8, 2, 0, r.into(), g.into(), b.into()], joint, out);
            }
            ColorKind::Rgb(r, g, b) => {
                numbers(&[base + 8, 2, r.into(), g.into(), b.into()], joint, out)
            }
        }
    }
    match out.pop() {
        Some(b';') => out.push(b'm'),
        _ => out.truncate(start),
    }
}

/// Appends `values` with `joint` between them and a semicolon after them.
#[inline]
fn numbers(values: &[u16], joint: u8, out: &mut Vec<u8>) {
    for &value in values {
        number(value, out);
        out.push(joint);
    }
    out.pop();
    out.push(b';');
}

/// Appends `value` in decimal, several times as fast as `write!`.
#[inline]
pub fn number(value: u16, out: &mut Vec<u8>) {
    let digit = |place: u16| b'0' + (value / place % 10) as u8;
    match value {
        0..10 => out.push(digit(1)),
        10..100 => out.extend([10, 1].map(digit)),
        100..1000 => out.extend([100, 10, 1].map(digit)),
        _ => out.extend(value.to_string().bytes()),
    }
}
