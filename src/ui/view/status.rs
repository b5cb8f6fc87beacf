//! The status line. When it is too narrow, the least alarming chips are dropped first.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::blank;
use crate::state::{Badge, ChainStatus, SessionState, Tone, plural};
use crate::ui::theme::Theme;

/// One part of the line.
pub struct Chip {
    line: Line<'static>,
    tone: Tone,
}

impl Chip {
    /// Words that stand out as a block when they are a warning or worse.
    pub fn new(text: impl std::fmt::Display, tone: Tone, theme: &Theme) -> Self {
        let span = match tone {
            Tone::Bad => Span::styled(format!(" {text} "), theme.alarm),
            Tone::Warn => Span::styled(format!(" {text} "), theme.request),
            _ => Span::styled(text.to_string(), theme.tone(tone)),
        };
        Self { line: span.into(), tone }
    }

    pub fn badge(badge: &Badge, theme: &Theme) -> Self {
        let line = match badge.tone {
            Tone::Bad => return Self::new(badge, Tone::Bad, theme),
            Tone::Warn => Span::styled(badge.to_string(), theme.warning).into(),
            tone => Line::from(vec![
                Span::styled(format!("{}: ", badge.label), theme.faint),
                Span::styled(badge.value.clone(), theme.tone(tone)),
            ]),
        };
        Self { line, tone: badge.tone }
    }
}

/// The counts of destructive steps and of denials, and the badges.
pub fn chips(state: &SessionState, chain: ChainStatus, theme: &Theme) -> Vec<Chip> {
    let denials = state.denial_counts();
    let count = match denials.tone() {
        Tone::Bad => Chip::new(denials, Tone::Bad, theme),
        tone => {
            let style = if tone == Tone::Warn { theme.warning } else { theme.faint };
            Chip { line: Span::styled(denials.to_string(), style).into(), tone: Tone::Dim }
        }
    };
    let destructive = (state.steps.destructive > 0)
        .then(|| Chip::new(plural(state.steps.destructive, "destructive step"), Tone::Bad, theme));
    destructive
        .into_iter()
        .chain([count])
        .chain(state.badges(chain).iter().map(|b| Chip::badge(b, theme)))
        .collect()
}

/// Draws `chips`, dropping those that are no warning if that frees `wanted` columns at the right.
/// Returns the free area there.
pub fn draw(
    buf: &mut Buffer,
    area: Rect,
    mut chips: Vec<Chip>,
    wanted: usize,
    theme: &Theme,
) -> Rect {
    let used = |chips: &[Chip]| chips.iter().map(|chip| chip.line.width() + 2).sum::<usize>();
    while let Some((calmest, chip)) = chips.iter().enumerate().rev().min_by_key(|(_, c)| c.tone) {
        let wanted = if chip.tone < Tone::Warn { wanted } else { 0 };
        if used(&chips) + wanted <= usize::from(area.width) || chips.len() == 1 {
            break;
        }
        chips.remove(calmest);
    }
    blank(buf, area, theme.bar);
    let mut rest = super::inset(area);
    for chip in chips {
        let width = rest.width.min(chip.line.width() as u16 + 2);
        chip.line.render(rest, buf);
        (rest.x, rest.width) = (rest.x + width, rest.width - width);
    }
    rest
}
