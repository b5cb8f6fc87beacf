//! Compares and merges texts by line. A line ends at a line feed, as it does for git.

use std::io::Write;
use std::time::{Duration, Instant};

use similar::{
    Algorithm, DiffOp, DiffTag, TextDiff, TextMerge, capture_diff_slices_deadline, group_diff_ops,
};

/// The largest file that is compared or merged by line.
pub const MAX_TEXT_BYTES: u64 = 16 << 20;
/// After this long a diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_millis(200);
/// Texts that take longer to compare are not merged.
pub const MERGE_PATIENCE: Duration = Duration::from_secs(2);
const CONTEXT: usize = 3;

/// Git's test.
pub fn is_text(content: &[u8]) -> bool {
    memchr::memchr(0, &content[..content.len().min(8000)]).is_none()
}

pub struct LineDiff<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
    operations: Vec<DiffOp>,
}

impl<'a> LineDiff<'a> {
    pub fn new(old: &'a [u8], new: &'a [u8]) -> Self {
        let [old, new] =
            [old, new].map(|text| Vec::from_iter(text.split_inclusive(|it| *it == b'\n')));
        let deadline = Some(Instant::now() + PATIENCE);
        let operations = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
        Self { old, new, operations }
    }

    /// How many lines are added, and how many removed.
    pub fn counts(&self) -> (u64, u64) {
        let changes = self.operations.iter().filter(|it| it.tag() != DiffTag::Equal);
        changes.fold((0, 0), |(added, removed), it| {
            (added + it.new_range().len() as u64, removed + it.old_range().len() as u64)
        })
    }

    /// The hunks of a unified diff.
    pub fn hunks(self) -> Vec<u8> {
        let mut out = Vec::new();
        for group in group_diff_ops(self.operations, CONTEXT) {
            let span = |range: fn(&DiffOp) -> std::ops::Range<usize>| {
                let len: usize = group.iter().map(|it| range(it).len()).sum();
                let start = group.iter().map(range).find(|it| !it.is_empty());
                format!("{},{len}", start.map_or(0, |range| range.start + 1))
            };
            let _ =
                writeln!(out, "@@ -{} +{} @@", span(DiffOp::old_range), span(DiffOp::new_range));
            for operation in &group {
                let (tag, old, new) = operation.as_tag_tuple();
                if tag == DiffTag::Equal {
                    write_lines(&mut out, b' ', &self.old[old]);
                } else {
                    write_lines(&mut out, b'-', &self.old[old]);
                    write_lines(&mut out, b'+', &self.new[new]);
                }
            }
        }
        out
    }
}

fn write_lines(out: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        out.push(sign);
        out.extend(*line);
        if !line.ends_with(b"\n") {
            out.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

/// `base` with the changes of both `ours` and `theirs`, unless they conflict, are not text, or take
/// longer than `patience` to compare.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8], patience: Duration) -> Option<Vec<u8>> {
    if ![base, ours, theirs].into_iter().all(is_text) {
        return None;
    }
    // A merge takes no deadline, so its two diffs are first tried with one.
    let deadline = Instant::now() + patience;
    for side in [ours, theirs] {
        TextDiff::configure().deadline(deadline).diff_lines(base, side);
        if Instant::now() >= deadline {
            return None;
        }
    }
    let (merge, mut merged) = (TextMerge::from_lines(base, ours, theirs), Vec::new());
    (!merge.is_conflicted() && merge.to_writer(&mut merged).is_ok()).then_some(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_gives_up_once_its_time_is_over() {
        let merged = |patience| merge(b"a\nb\nc\n", b"A\nb\nc\n", b"a\nb\nC\n", patience);
        assert_eq!(merged(Duration::from_secs(3600)).unwrap(), b"A\nb\nC\n");
        assert_eq!(merged(Duration::ZERO), None);
    }
}
