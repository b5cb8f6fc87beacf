//! Lays the pane and the app's widgets into one screen, redoing only the rows that changed.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::Layout;
use crate::term::cell::{Cell, Glyph};
use crate::term::paint::{Addressing, Painter};
use crate::term::row::Row;
use crate::term::screen::{Cursor, Screen, Size};
use crate::term::user_tty::UserTty;
use crate::term::widgets;

/// With wrapping off, a glyph that the terminal takes to be wider cannot scroll the screen.
const CLEAR: &str = "\x1b[?7l\x1b[0m\x1b[H\x1b[2J";

pub struct Composer {
    /// The app must draw again.
    pub outdated: bool,
    pub layout: Layout,
    /// The terminal has only 256 colours, though the command may use any.
    pub indexed: bool,
    /// What the app drew last, and the buffer that it draws into next.
    buffers: [Buffer; 2],
    widgets: Vec<Row>,
    frame: Screen,
    /// For each row of the frame, the stamp of the pane's row in it. `None` if it must be redone.
    sources: Vec<Option<u64>>,
    painter: Painter,
}

impl Composer {
    pub fn new(size: Size) -> Self {
        let mut painter = Painter::new(size, Addressing::Absolute);
        painter.out.extend(CLEAR.bytes());
        let frame = Screen::blank(size);
        Self {
            outdated: true,
            layout: Layout::default(),
            indexed: false,
            buffers: [(); 2].map(|()| Buffer::empty(Rect::new(0, 0, size.columns, size.rows))),
            widgets: frame.rows.clone(),
            sources: vec![None; size.rows.into()],
            frame,
            painter,
        }
    }

    /// Lets the app `draw` if it must, and returns whether it did.
    pub fn redraw(&mut self, draw: impl FnOnce(&mut Buffer) -> Layout) -> bool {
        if !std::mem::take(&mut self.outdated) {
            return false;
        }
        self.buffers.swap(0, 1);
        let [new, old] = &mut self.buffers;
        new.reset();
        let mut layout = draw(new);
        layout
            .pane
            .iter_mut()
            .chain(&mut layout.covers)
            .for_each(|area| *area = area.intersection(new.area));
        if (layout.pane, &layout.covers) != (self.layout.pane, &self.layout.covers) {
            self.sources.fill(None);
        }
        self.layout = layout;
        let width = usize::from(self.frame.columns);
        for (y, (new, old)) in new.content.chunks(width).zip(old.content.chunks(width)).enumerate()
        {
            if new != old {
                widgets::import(new, &mut self.widgets[y]);
                self.sources[y] = None;
            }
        }
        true
    }

    /// Paints the widgets and `pane`. The pane's cursor shows only if the user is `typing` in it.
    pub fn paint(&mut self, pane: Option<&Screen>, typing: bool, tty: &mut UserTty) {
        let area = self.layout.pane.unwrap_or_default();
        let first = pane.map_or(0, |pane| pane.first_row_within(area.height.into()));
        let span = |area: &Rect| usize::from(area.left())..usize::from(area.right());
        for (y, row) in self.frame.rows.iter_mut().enumerate() {
            let crosses = |area: &&Rect| (area.top()..area.bottom()).contains(&(y as u16));
            let source = match pane {
                Some(pane) if crosses(&&area) => pane.rows.get(first + y - usize::from(area.y)),
                _ => None,
            };
            let stamp = Some(source.map_or(u64::MAX, |source| source.stamp));
            if std::mem::replace(&mut self.sources[y], stamp) == stamp && stamp != Some(0) {
                continue;
            }
            row.copy_from(&self.widgets[y]);
            if let Some(source) = source {
                overlay(row, span(&area), &source.cells);
                for cover in self.layout.covers.iter().filter(crosses) {
                    overlay(
                        row,
                        span(cover),
                        self.widgets[y].cells.get(span(cover).start..).unwrap_or_default(),
                    );
                }
            }
            if self.indexed {
                for Cell { style, .. } in &mut row.cells {
                    for color in
                        [&mut style.foreground, &mut style.background, &mut style.underline]
                    {
                        *color = color.indexed();
                    }
                }
            }
            row.restamp();
        }
        let focused_pane = if typing && !area.is_empty() { pane } else { None };
        let in_pane = focused_pane.map(|pane| {
            let Cursor { column, row, visible } = pane.cursor;
            let x = area.x + (column as u16).min(area.width - 1);
            let at =
                Position::new(x, area.y + (row.saturating_sub(first) as u16).min(area.height - 1));
            (at, visible && !self.layout.covers.iter().any(|cover| cover.contains(at)))
        });
        let (at, visible) = self.layout.cursor.map(|at| (at, true)).or(in_pane).unwrap_or_default();
        self.frame.cursor = Cursor { column: at.x.into(), row: at.y.into(), visible };
        self.painter.paint(&self.frame);
        tty.frame(&mut self.painter.out, visible);
    }
}

/// Fills `columns` of `row` from `cells`, blanking a wide glyph that an edge cuts.
fn overlay(row: &mut Row, columns: Range<usize>, cells: &[Cell]) {
    let target = row.open(columns);
    let (copied, rest) = target.split_at_mut(cells.len().min(target.len()));
    copied.copy_from_slice(&cells[..copied.len()]);
    rest.fill(Cell::default());
    if let Some(cut) = copied.last_mut().filter(|cell| cell.glyph.is_wide()) {
        cut.glyph = Glyph::BLANK;
    }
    if let Some(cut) = copied.first_mut().filter(|cell| cell.glyph == Glyph::SPACER) {
        cut.glyph = Glyph::BLANK;
    }
}
