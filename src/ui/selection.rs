//! The place in a list that may grow: what is selected, what is in view, and what is new.

use std::ops::Range;

/// A move of the selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    By(isize),
    Pages(isize),
    Top,
    Bottom,
}

impl Motion {
    /// The row that this motion leads to from `row`, with `height` rows in view. The result may be
    /// past the end of the list.
    pub fn apply(self, row: usize, height: usize) -> usize {
        let page = height.saturating_sub(1).max(1) as isize;
        match self {
            Self::By(rows) => row.saturating_add_signed(rows),
            Self::Pages(pages) => row.saturating_add_signed(pages * page),
            Self::Top => 0,
            Self::Bottom => usize::MAX,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The selected row. `None` keeps the last row selected as the list grows.
    selected: Option<usize>,
    top: usize,
    height: usize,
    /// How many rows there were when following stopped.
    seen: usize,
}

impl Selection {
    /// On the first row, and not following.
    pub fn at_top() -> Self {
        Self { selected: Some(0), ..Self::default() }
    }

    pub fn following(&self) -> bool {
        self.selected.is_none()
    }

    pub fn follow(&mut self) {
        self.selected = None;
    }

    pub fn selected(&self, len: usize) -> Option<usize> {
        let last = len.checked_sub(1)?;
        Some(self.selected.map_or(last, |row| row.min(last)))
    }

    pub fn select(&mut self, row: usize, len: usize) {
        if self.following() {
            self.seen = len;
        }
        self.selected = Some(row);
    }

    pub fn go(&mut self, motion: Motion, len: usize) {
        let Some(row) = self.selected(len) else { return };
        self.select(motion.apply(row, self.height).min(len - 1), len);
    }

    /// How many rows came after following stopped.
    pub fn unseen(&self, len: usize) -> usize {
        self.selected.map_or(0, |_| len.saturating_sub(self.seen))
    }

    /// The row that is shown `line` lines from the top.
    pub fn row_at(&self, line: usize, len: usize) -> Option<usize> {
        let row = self.top + line;
        (line < self.height && row < len).then_some(row)
    }

    /// The rows to show on `height` lines, moving no more than it takes to show the selection
    /// with a few rows around it.
    pub fn window(&mut self, len: usize, height: usize) -> Range<usize> {
        let row = self.selected(len).unwrap_or(0);
        let margin = (height / 4).min(3);
        let lowest = (row + margin + 1).saturating_sub(height.max(1));
        self.top =
            self.top.clamp(lowest, row.saturating_sub(margin)).min(len.saturating_sub(height));
        self.height = height;
        self.top..len.min(self.top + height)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scrolling_up_stops_following_and_counts_what_is_new() {
        let mut selection = Selection::default();
        assert_eq!(selection.window(100, 10), 90..100);
        selection.go(Motion::By(-1), 100);
        assert_eq!((selection.window(130, 10), selection.unseen(130)), (91..101, 30));
        selection.follow();
        assert_eq!((selection.window(130, 10), selection.unseen(130)), (120..130, 0));
    }

    #[test]
    fn a_list_that_shrinks_keeps_its_selection_in_view() {
        let mut selection = Selection::at_top();
        selection.go(Motion::Bottom, 50);
        assert_eq!(selection.window(50, 10), 40..50);
        assert_eq!((selection.window(3, 10), selection.selected(3)), (0..3, Some(2)));
        assert_eq!((selection.window(0, 0), selection.selected(0)), (0..0, None));
    }
}
