//! The tags of an XML file, with their attributes. It is lenient, and looks inside comments too.

use std::ops::Range;

/// An opening, closing or empty tag.
pub struct Tag<'a> {
    /// That of a closing tag starts with `/`.
    pub name: &'a str,
    /// Each name, and where its value lies, without the quotes.
    pub attributes: Vec<(&'a str, Range<usize>)>,
}

pub fn tags(text: &str) -> impl Iterator<Item = Tag<'_>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.split_once('<')?.1;
        let name_end = rest.find(|c: char| c.is_whitespace() || "<>".contains(c));
        let (name, after) = rest.split_at(name_end.unwrap_or(rest.len()));
        let mut tag = Tag { name, attributes: Vec::new() };
        rest = after;
        while let Some((name, value, after)) = attribute(rest) {
            let end = text.len() - after.len() - 1;
            tag.attributes.push((name, end - value.len()..end));
            rest = after;
        }
        Some(tag)
    })
}

/// The name and value of the attribute at the start of `text`, and what follows its closing quote.
fn attribute(text: &str) -> Option<(&str, &str, &str)> {
    let (name, rest) = text.split_at(text.find(['=', '<', '>'])?);
    let rest = rest.strip_prefix('=')?.trim_start();
    let quote = rest.chars().next().filter(|c| "\"'".contains(*c))?;
    let (value, after) = rest[1..].split_once(quote)?;
    Some((name.trim(), value, after))
}
