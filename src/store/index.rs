//! Where the rows of a log are and which sets they are in, in under three bytes a row.

use jiff::Timestamp;

use super::row::RowPosition;
use crate::state::{RowSet, RowTags};

const BLOCK: usize = u64::BITS as usize;

struct IndexBlock {
    /// The position of the block's first row.
    start: RowPosition,
    /// The latest time of any row up to the end of the block.
    until: Timestamp,
    /// For each set: how many rows of earlier blocks are in it, and which rows of this one.
    before: [u32; RowSet::COUNT],
    members: [u64; RowSet::COUNT],
}

#[derive(Default)]
pub(super) struct RowIndex {
    blocks: Vec<IndexBlock>,
    counts: [u32; RowSet::COUNT],
}

impl RowIndex {
    pub fn push(&mut self, start: RowPosition, time: Timestamp, tags: RowTags) {
        let row = self.count(RowSet::All);
        if row.is_multiple_of(BLOCK) {
            let until = self.blocks.last().map_or(time, |block| block.until);
            self.blocks.push(IndexBlock {
                start,
                until,
                before: self.counts,
                members: [0; RowSet::COUNT],
            });
        }
        let block = &mut self.blocks[row / BLOCK];
        block.until = block.until.max(time);
        for set in tags.indices() {
            block.members[set] |= 1 << (row % BLOCK);
            self.counts[set] += 1;
        }
    }

    pub fn count(&self, set: RowSet) -> usize {
        self.counts[set.index()] as usize
    }

    /// How many rows before `row` are in `set`.
    pub fn rank(&self, set: RowSet, row: usize) -> usize {
        self.blocks.get(row / BLOCK).map_or(self.count(set), |block| {
            let earlier = block.members[set.index()] & ((1 << (row % BLOCK)) - 1);
            (block.before[set.index()] + earlier.count_ones()) as usize
        })
    }

    /// The row number of member `n` of `set`, counted from 0.
    pub fn nth(&self, set: RowSet, n: usize) -> Option<usize> {
        let set = set.index();
        let at =
            self.blocks.partition_point(|block| block.before[set] as usize <= n).checked_sub(1)?;
        let block = &self.blocks[at];
        let mut members = (0..BLOCK).filter(|bit| block.members[set] >> bit & 1 == 1);
        Some(at * BLOCK + members.nth(n - block.before[set] as usize)?)
    }

    /// The last indexed position at or before `row`.
    pub fn cursor(&self, row: usize) -> Option<RowPosition> {
        self.blocks.get(row / BLOCK).map(|block| block.start)
    }

    /// The rows among which the first one later than `time` lies.
    pub fn around(&self, time: Timestamp) -> std::ops::Range<usize> {
        let start = self.blocks.partition_point(|block| block.until <= time) * BLOCK;
        let len = self.count(RowSet::All);
        start.min(len)..(start + BLOCK).min(len)
    }
}
