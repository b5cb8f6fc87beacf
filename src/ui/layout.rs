//! Where each part of the screen goes. The agent's size depends on the terminal, the zoom and the
//! split alone: whatever else appears is drawn over it or beside it.

use ratatui::layout::Rect;

/// Agents are designed for this many columns, so the event pane shrinks before the agent does.
const AGENT_COLUMNS: u16 = 80;
/// Narrower than this, the event pane says too little to be worth its place.
const PANE_COLUMNS: u16 = 34;
const MAX_DEFAULT_WIDTH: u16 = 76;

/// How the user has divided the screen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Split {
    /// The event pane's width, once the user has moved it.
    pub pane: Option<u16>,
    /// The width that the agent had, in a recording.
    pub recorded: Option<u16>,
    /// The agent fills the screen.
    pub zoom: bool,
}

impl Split {
    /// The event pane's width in a terminal of `columns`, if there is room for one.
    pub fn pane_width(self, columns: u16) -> Option<u16> {
        let room = columns.checked_sub(AGENT_COLUMNS + 1).filter(|&room| room >= PANE_COLUMNS)?;
        let rest = self.recorded.map(|agent| columns.saturating_sub(agent.saturating_add(1)));
        let wanted = self.pane.or(rest).unwrap_or((columns / 5 * 2).min(MAX_DEFAULT_WIDTH));
        Some(wanted.clamp(PANE_COLUMNS, room))
    }

    pub fn widen(&mut self, columns: u16, by: i16) {
        if let Some(width) = self.pane_width(columns) {
            self.pane = Some(width.saturating_add_signed(by));
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Areas {
    pub agent: Rect,
    /// Empty unless the pane is beside the agent.
    pub divider: Rect,
    /// The event pane; empty while hidden. If there is no divider, it covers the agent.
    pub pane: Rect,
}

impl Areas {
    /// Divides `body`. `pane_over` covers the agent with the pane, which does not resize it.
    pub fn new(body: Rect, beside: Option<u16>, pane_over: bool) -> Self {
        let agent = Rect { width: body.width - beside.map_or(0, |width| width + 1), ..body };
        match beside {
            _ if pane_over => Self { agent, divider: Rect::ZERO, pane: body },
            Some(width) => Self {
                agent,
                divider: Rect { x: agent.right(), width: 1, ..body },
                pane: Rect { x: agent.right() + 1, width, ..body },
            },
            None => Self { agent, ..Self::default() },
        }
    }
}

/// Takes up to `rows` rows off the top of `area`.
pub fn take_top(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    let top = Rect { height, ..*area };
    (area.y, area.height) = (area.y + height, area.height - height);
    top
}

/// Takes up to `rows` rows off the bottom of `area`.
pub fn take_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_keeps_eighty_columns_however_the_split_moves() {
        for columns in 0..300 {
            for by in [-500, 0, 500] {
                let mut split = Split::default();
                split.widen(columns, by);
                let (body, beside) = (Rect::new(0, 0, columns, 20), split.pane_width(columns));
                let agent = Areas::new(body, beside, false).agent;
                assert!(agent.width >= columns.min(80));
                assert_eq!(beside.is_some(), columns >= 115);
                assert_eq!(Areas::new(body, beside, true).agent, agent);
            }
        }
    }
}
