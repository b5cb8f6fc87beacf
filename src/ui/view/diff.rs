//! A diff as the paragraphs of a sheet: each line after its number and its sign.

use super::sheet::Paragraph;
use crate::redact::escape;
use crate::state::Tone;

/// The first line of each side in a header such as `@@ -3,7 +3,9 @@`.
fn first_lines(header: &str) -> Option<[u64; 2]> {
    let mut sides = header.strip_prefix("@@ -")?.split(" +");
    let mut first = || sides.next()?.split([',', ' ']).next()?.parse().ok();
    Some([first()?, first()?])
}

/// The first `most` lines of `hunks`, which is a redacted unified diff from its first `@@` on.
pub fn paragraphs(hunks: &str, most: usize) -> Vec<Paragraph> {
    let (mut entries, [mut old, mut new]) = (Vec::new(), [0u64; 2]);
    for line in hunks.lines().take(most) {
        if let Some(first) = first_lines(line) {
            [old, new] = first;
            entries
                .extend((!entries.is_empty()).then(|| Paragraph::Text("   ⋮".into(), Tone::Dim)));
            continue;
        }
        let (sign, text) = line.split_at_checked(1).unwrap_or(("", line));
        let (number, tone) = match sign {
            "+" => (new.to_string(), Tone::Good),
            "-" => (old.to_string(), Tone::Warn),
            " " => (new.to_string(), Tone::Plain),
            _ => (String::new(), Tone::Dim),
        };
        old = old.saturating_add(matches!(sign, "-" | " ").into());
        new = new.saturating_add(matches!(sign, "+" | " ").into());
        let text = escape(&text.replace('\t', "    ")).into_owned();
        entries.push(Paragraph::Code(format!("{number:>4} {}", escape(sign)), text, tone));
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::view::sheet::Sheet;

    #[test]
    fn each_line_has_its_number_and_no_control_character() {
        let hunks = "@@ -9,2 +9,2 @@\n a\r\n-b\n+\x1b[2Jc\n@@ -40 +40,0 @@\n-@@ -1 +1 @@\n";
        let lines = Sheet::new(paragraphs(hunks, 99)).text();
        assert_eq!(lines[..2], ["   9  a", "  10 -b"]);
        assert!(lines[2].starts_with("  10 +") && !lines[2].contains('\x1b'));
        assert_eq!(lines[3..], ["   ⋮", "  40 -@@ -1 +1 @@"]);
    }
}
