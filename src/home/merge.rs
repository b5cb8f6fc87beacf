//! Joins two sets of changes to one settings file.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::Value;
use similar::{MergeResolution, TextMerge};

use super::json::Json;

/// Longer texts are not merged line by line, which can take quadratic time.
const MAX_TEXT: usize = 128 << 10;

/// A three-way merge: by key for JSON, and otherwise by line. Where the two sides conflict or cannot
/// be merged, the result has what `winner` has.
pub fn merge(path: &Path, base: Option<&[u8]>, other: &[u8], winner: &[u8]) -> Vec<u8> {
    if base == Some(winner) {
        return other.to_vec();
    }
    if base == Some(other) || other == winner {
        return winner.to_vec();
    }
    if let (Some(other), Some(json)) = (Json::parse(other), Json::parse(winner)) {
        let base = base.and_then(Json::parse);
        let merged = merge_json(base.as_ref(), Some(&other), Some(&json), Arrays::Replace);
        return merged.map_or_else(|| winner.to_vec(), |json| json.text(winner));
    }
    let is_toml = path.extension().is_some_and(|kind| kind == "toml");
    match merge_lines(base.unwrap_or_default(), other, winner) {
        Some(text) if !is_toml || text.parse::<toml::Table>().is_ok() => text.into_bytes(),
        _ => winner.to_vec(),
    }
}

/// All the members and array items of two JSON objects. Where other values differ, `later` wins.
/// `None` if either text is no JSON object.
pub fn union_json(earlier: &[u8], later: &[u8]) -> Option<Value> {
    merge_json(None, Some(&Json::parse(earlier)?), Some(&Json::parse(later)?), Arrays::Union)?
        .value()
}

/// What becomes of an array that both sides have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrays {
    /// It is one value, like a string.
    Replace,
    /// It gets the items of both.
    Union,
}

/// Merges one member. `None`, as an argument or as the result, means that the member is absent.
fn merge_json(
    base: Option<&Json>,
    other: Option<&Json>,
    winner: Option<&Json>,
    arrays: Arrays,
) -> Option<Json> {
    let (Some(Json::Object(others)), Some(Json::Object(winners))) = (other, winner) else {
        if arrays == Arrays::Union
            && let Some(union) = other.zip(winner).and_then(|(a, b)| union_of_arrays(a, b))
        {
            return Some(union);
        }
        let winner_is_unchanged = base.map(Json::value) == winner.map(Json::value);
        return if winner_is_unchanged { other } else { winner }.cloned();
    };
    fn by_key(members: &[(String, Json)]) -> BTreeMap<&String, &Json> {
        members.iter().map(|(key, value)| (key, value)).collect()
    }
    let [in_base, in_other, in_winner] =
        [base.map_or(&[][..], Json::members), others, winners].map(by_key);
    let only_in_other = others.iter().filter(|(key, _)| !in_winner.contains_key(key));
    let merge_member = |(key, _): &(String, Json)| {
        let [base, other, winner] =
            [&in_base, &in_other, &in_winner].map(|it| it.get(key).copied());
        Some((key.clone(), merge_json(base, other, winner, arrays)?))
    };
    Some(Json::Object(winners.iter().chain(only_in_other).filter_map(merge_member).collect()))
}

/// `None` unless both are arrays.
fn union_of_arrays(first: &Json, second: &Json) -> Option<Json> {
    let (Value::Array(mut items), Value::Array(more)) = (first.value()?, second.value()?) else {
        return None;
    };
    let known: HashSet<Value> = items.iter().cloned().collect();
    items.extend(more.into_iter().filter(|item| !known.contains(item)));
    serde_json::value::to_raw_value(&items).ok().map(Json::Other)
}

/// `None` if a side is too long or is not UTF-8.
fn merge_lines(base: &[u8], other: &[u8], winner: &[u8]) -> Option<String> {
    let text = |bytes| std::str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_TEXT);
    let merge = TextMerge::from_lines(text(base)?, text(other)?, text(winner)?);
    let mut merged = String::new();
    for region in merge.regions() {
        match region.resolution() {
            MergeResolution::Ours => {
                merged.extend(region.ours_range().filter_map(|at| merge.ours_line(at)))
            }
            // Both added lines at the same place. The winner's come last, where they override.
            MergeResolution::Conflict if region.base_range().is_empty() && !base.is_empty() => {
                merged.extend(region.ours_range().filter_map(|at| merge.ours_line(at)));
                merged.extend((!merged.ends_with('\n')).then_some('\n'));
                merged.extend(region.theirs_range().filter_map(|at| merge.theirs_line(at)));
            }
            _ => merged.extend(region.theirs_range().filter_map(|at| merge.theirs_line(at))),
        }
    }
    Some(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(name: &str, base: &str, other: &str, winner: &str) -> String {
        let merged =
            merge(Path::new(name), Some(base.as_bytes()), other.as_bytes(), winner.as_bytes());
        String::from_utf8(merged).unwrap()
    }

    #[test]
    fn json_merges_by_key_in_the_winners_order() {
        let base = r#"{"z":1,"gone":1,"both":1,"in":{"a":[1]}}"#;
        let other = r#"{"z":1,"both":2,"in":{"a":[1, 2]},"new":1e3}"#;
        let winner = "\u{feff}{\"z\":5,\"gone\":1,\"both\":3,\"in\":{\"a\":[ 1 ],\"b\":0}}\r\n";
        let text = merged("s.json", base, other, winner).replace([' ', '\n'], "");
        assert_eq!(text, r#"{"z":5,"both":3,"in":{"a":[1,2],"b":0},"new":1e3}"#);
    }

    #[test]
    fn a_union_keeps_every_member_and_every_item_once() {
        let earlier = br#"{"in":{"allow":["a","b"],"old":1},"mode":"x"}"#;
        let later = br#"{"in":{"allow":["c","a"]},"mode":null,"new":[1]}"#;
        let all = serde_json::json!({"in":{"allow":["a","b","c"],"old":1},"mode":null,"new":[1]});
        assert_eq!(union_json(earlier, later), Some(all));
        assert_eq!(union_json(b"not json", later), None);
    }

    #[test]
    fn text_merges_by_line_and_toml_stays_valid() {
        assert_eq!(merged("m.md", "a\nb\nc\n", "A\nb\nx\n", "a\nb\nC\n"), "A\nb\nC\n");
        assert_eq!(merged(".gitconfig", "a\n", "a\nb", "a\nc\n"), "a\nb\nc\n");
        let winner = "a = 1\nb = 1\nmodel = 2\n";
        assert_eq!(merged("c.toml", "a = 1\nb = 1\n", "model = 1\na = 1\nb = 1\n", winner), winner);
    }
}
