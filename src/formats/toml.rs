//! TOML, by `toml`.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Document, NotUnderstood, nested};

pub fn read(text: &str, document: &mut Document) -> Result<(), NotUnderstood> {
    let table = DeTable::parse(text).map_err(|_| NotUnderstood::Invalid("TOML"))?;
    visit("", &Spanned::new(table.span(), DeValue::Table(table.into_inner())), text, document)
}

fn visit(
    key: &str,
    value: &Spanned<DeValue>,
    text: &str,
    found: &mut Document,
) -> Result<(), NotUnderstood> {
    match value.get_ref() {
        DeValue::Table(table) => table.iter().try_for_each(|(name, value)| {
            found.keys.push(name.span());
            visit(&nested(key, name.get_ref())?, value, text, found)
        }),
        DeValue::Array(list) => list.iter().try_for_each(|item| visit(key, item, text, found)),
        DeValue::String(string) => found.add(key, string, value.span()),
        _ => found.add(key, &text[value.span()], value.span()),
    }
}
