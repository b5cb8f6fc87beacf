//! The help, written from the command table, and the box that shows a sheet over everything else.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};

use super::sheet::{Paragraph, Sheet};
use super::{blank, inset};
use crate::state::Tone;
use crate::ui::Settings;
use crate::ui::action::{ACTIONS, Action, KeyContext};
use crate::ui::keymap::{Keymap, label};
use crate::ui::layout::take_top;

/// The keys of `contexts`. What a later context shares with an earlier one is said once.
pub fn help_entries(contexts: &[KeyContext], keymap: &Keymap) -> Vec<Paragraph> {
    let (mut entries, mut listed) = (Vec::new(), Vec::new());
    let prefix = label(keymap.prefix);
    for context in contexts {
        if !entries.is_empty() {
            entries.push(Paragraph::Text(String::new(), Tone::Plain));
        }
        entries.push(Paragraph::Heading(match context {
            KeyContext::Prefix => {
                format!("After {prefix}, the only key that vetto takes from the agent")
            }
            KeyContext::List => "In the event pane".into(),
            KeyContext::Replay => "In a replay".into(),
            KeyContext::Scrollback => "In the scrollback, besides moving and searching".into(),
            KeyContext::Browser => "In the list of sessions".into(),
        }));
        let mut here: Vec<_> = ACTIONS.iter().filter(|c| c.contexts.contains(context)).collect();
        here.sort_by_key(|command| *context == KeyContext::Replay && command.contexts.len() > 1);
        for command in here {
            let keys: Vec<_> = keymap.keys(command.action).iter().map(|&key| label(key)).collect();
            if !keys.is_empty() && !listed.contains(&command.action) {
                entries.push(Paragraph::Field(keys.join(" "), command.help.into(), Tone::Plain));
                listed.push(command.action);
            }
        }
        if *context == KeyContext::Prefix {
            entries.push(Paragraph::Field(
                prefix.clone(),
                "send this key to the agent".into(),
                Tone::Plain,
            ));
        }
    }
    entries
}

/// A sheet in a box.
pub struct Overlay {
    pub title: &'static str,
    pub sheet: Sheet,
    pub columns: u16,
    /// It is a question, which `y` answers with yes and any other key with no.
    pub asks: bool,
}

impl Overlay {
    pub fn new(title: &'static str, sheet: Sheet, columns: u16) -> Self {
        Self { title, sheet, columns, asks: false }
    }

    pub fn help(contexts: &[KeyContext], keymap: &Keymap) -> Self {
        Self::new("keys", Sheet::new(help_entries(contexts, keymap)), 72)
    }

    /// Scrolls the overlay if `action` is a motion, and returns whether it was. Any other key
    /// should close the overlay.
    pub fn act(&mut self, action: Option<Action>) -> bool {
        let Some(motion) = action.and_then(Action::motion) else { return false };
        self.sheet.go(motion);
        true
    }

    /// Draws the overlay, and returns the area that it covers.
    pub fn draw(&mut self, buf: &mut Buffer, within: Rect, settings: &Settings) -> Rect {
        let theme = &settings.theme;
        let mut room = within.centered_horizontally(Constraint::Max(self.columns));
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(theme.accent);
        let rows = self.sheet.wrap(inset(block.inner(room)).width, theme);
        let area = take_top(&mut room, rows + 2);
        blank(buf, area, theme.text);
        self.sheet.draw(buf, inset(block.inner(area)), theme);
        let more = format!("{} more", self.sheet.below());
        let more =
            if self.sheet.below() > 0 { super::hint(Action::Down, &more, settings) } else { None };
        let yes = self.asks.then(|| Line::from(vec![Span::styled("y", theme.key), " yes".into()]));
        let close = super::hint(Action::Out, if self.asks { "no" } else { "close" }, settings);
        let keys = more.into_iter().chain(yes).chain(close);
        let keys = super::flow(keys, u16::MAX).pop().unwrap_or_default().spans;
        let keys = Line::from_iter([" ".into()].into_iter().chain(keys).chain([" ".into()]));
        let title = Span::styled(format!(" {} ", self.title), theme.heading);
        block.title(title).title_bottom(keys.right_aligned()).render(area, buf);
        area
    }
}
