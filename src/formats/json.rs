//! JSON, by `jsonc-parser`.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::{Document, NotUnderstood, nested};

pub fn read(text: &str, document: &mut Document) -> Result<(), NotUnderstood> {
    // With these, a damaged file would be read as another one, with values in the place of keys.
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options)
        .map_err(|_| NotUnderstood::Invalid("JSON"))?;
    parsed.value.iter().try_for_each(|value| visit("", value, text, document))
}

fn visit(key: &str, value: &Value, text: &str, found: &mut Document) -> Result<(), NotUnderstood> {
    let span = value.start()..value.end();
    match value {
        Value::Object(object) => object.properties.iter().try_for_each(|property| {
            found.keys.push(property.name.start()..property.name.end());
            visit(&nested(key, property.name.as_str())?, &property.value, text, found)
        }),
        Value::Array(list) => list.elements.iter().try_for_each(|it| visit(key, it, text, found)),
        Value::StringLit(string) => found.add(key, &string.value, span),
        _ => found.add(key, &text[span.clone()], span),
    }
}
