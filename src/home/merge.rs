//! Joins two sets of changes to one settings file.

use std::path::Path;

use similar::{MergeResolution, TextMerge};

use super::json::Json;

/// Longer texts are not merged line by line, which can take quadratic time.
const MAX_TEXT: usize = 128 << 10;

/// Both sides' changes to `base`: by key for JSON, and otherwise by line. Where they differ or
/// cannot be joined, `winner`'s stand.
pub fn merge(path: &Path, base: Option<&[u8]>, other: &[u8], winner: &[u8]) -> Vec<u8> {
    if base == Some(winner) {
        return other.to_vec();
    }
    if base == Some(other) || other == winner {
        return winner.to_vec();
    }
    let merged = match (Json::parse(other), Json::parse(winner)) {
        (Some(other), Some(json)) => {
            let base = base.and_then(Json::parse);
            Json::merge(base.as_ref(), Some(&other), Some(&json)).map(|json| json.text(winner))
        }
        _ => lines(base.unwrap_or_default(), other, winner)
            .filter(|text| {
                path.extension().is_none_or(|kind| kind != "toml")
                    || text.parse::<toml::Table>().is_ok()
            })
            .map(String::into_bytes),
    };
    merged.unwrap_or_else(|| winner.to_vec())
}

fn lines(base: &[u8], other: &[u8], winner: &[u8]) -> Option<String> {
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
    fn text_merges_by_line_and_toml_stays_valid() {
        assert_eq!(merged("m.md", "a\nb\nc\n", "A\nb\nx\n", "a\nb\nC\n"), "A\nb\nC\n");
        assert_eq!(merged(".gitconfig", "a\n", "a\nb", "a\nc\n"), "a\nb\nc\n");
        let winner = "a = 1\nb = 1\nmodel = 2\n";
        assert_eq!(merged("c.toml", "a = 1\nb = 1\n", "model = 1\na = 1\nb = 1\n", winner), winner);
    }
}
