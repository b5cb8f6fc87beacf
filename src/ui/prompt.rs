//! The line on which a search or a command line is typed.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::theme::Theme;
use super::view::text::fit;
use super::view::{blank, inset};
use crate::redact::escape;
use crate::term::{Code, Key};

const MAX_CHARS: usize = 256;

#[derive(Debug, Default)]
pub struct Prompt {
    pub text: String,
    /// What stands before the text, if it is no search.
    label: Option<&'static str>,
}

/// Whether `key` is Ctrl-C, which always stops something.
pub fn is_ctrl_c(key: Key) -> bool {
    key.mods.ctrl && key.code == Code::Char('c')
}

impl Prompt {
    #[cfg(target_os = "linux")]
    pub fn labelled(label: &'static str) -> Self {
        Self { text: String::new(), label: Some(label) }
    }

    /// Edits the text, and returns whether the prompt stays open. Cancelling clears the text.
    pub fn key(&mut self, key: Key) -> bool {
        match key.code {
            Code::Enter => return false,
            _ if key.code == Code::Esc || is_ctrl_c(key) => {
                self.text.clear();
                return false;
            }
            Code::Backspace => return self.text.pop().is_some(),
            Code::Char('u') if key.mods.ctrl => self.text.clear(),
            _ => self.paste(&String::from_iter(key.text())),
        }
        true
    }

    pub fn paste(&mut self, text: &str) {
        let room = MAX_CHARS.saturating_sub(self.text.chars().count());
        self.text.extend(text.chars().filter(|c| !c.is_control()).take(room));
    }

    /// Draws the prompt, and returns the position of the cursor.
    pub fn draw(&self, buf: &mut Buffer, area: Rect, theme: &Theme) -> Position {
        blank(buf, area, theme.bar);
        let (area, text) = (inset(area), escape(&self.text));
        let label = self.label.unwrap_or("/");
        let text = fit(&text, usize::from(area.width).saturating_sub(label.len() + 1));
        let line = Line::from(vec![Span::styled(label, theme.key), text.into()]);
        let cursor = Position::new(area.x + line.width() as u16, area.y);
        line.render(area, buf);
        cursor
    }
}
