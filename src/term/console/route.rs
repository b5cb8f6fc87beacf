//! Decides who gets each piece of input: the command, the pane or the app.

use ratatui::layout::Position;

use super::{App, AppEvent, Display, Focus};
use crate::term::emulator::SideEffect;
use crate::term::input::{Code, Mouse, MouseAction, Token};

/// How much of a paste the app sees.
const MAX_PASTE: usize = 4096;

#[derive(Default)]
pub struct Router {
    /// The first bytes of the paste in progress, and whether the paste goes to the command.
    paste: (Vec<u8>, bool),
    /// Keys whose press went to the app, so that their release must not reach the command.
    taken: Vec<Code>,
    /// During a drag: whether it began in the pane.
    drag_in_pane: Option<bool>,
    /// The pane's scroll position as the app last heard of it.
    pub scrolled_to: (usize, usize),
}

impl Display {
    pub(super) fn route(&mut self, app: &mut impl App, token: Token, bytes: &[u8]) {
        let (focus, router) = (app.focus(), &mut self.router);
        let for_command = match token {
            Token::Mouse(mouse) => return self.route_mouse(app, mouse),
            Token::Key(key) | Token::Release(key) => {
                let was_taken = router.taken.contains(&key.code);
                router.taken.retain(|code| *code != key.code);
                if token == Token::Key(key)
                    && [Focus::Ui, Focus::Agent { prefix: key }].contains(&focus)
                {
                    router.taken.push(key.code);
                    return self.update_with(app, AppEvent::Key(key), bytes);
                }
                token == Token::Key(key) || !was_taken
            }
            Token::Unnamed => focus != Focus::Ui,
            Token::PasteStart => {
                router.paste = (Vec::new(), focus != Focus::Ui);
                router.paste.1
            }
            Token::Pasted => {
                router.paste.0.extend(bytes.iter().take(MAX_PASTE - router.paste.0.len()));
                router.paste.1
            }
            Token::PasteEnd => router.paste.1,
            Token::Focus | Token::ColorScheme | Token::Answer | Token::LastAnswer => true,
        };
        if for_command && let Some(pane) = app.pane() {
            pane.send(token, bytes);
        }
        if token == Token::PasteEnd {
            self.update(
                app,
                AppEvent::Paste(String::from_utf8_lossy(&self.router.paste.0).into_owned()),
            );
        }
    }

    fn route_mouse(&mut self, app: &mut impl App, mut mouse: Mouse) {
        let unfocused = app.focus() == Focus::Ui;
        let (layout, point) = (&self.composer.layout, Position::new(mouse.column, mouse.row));
        let area = layout.pane.filter(|area| !area.is_empty() && app.screen().is_none());
        let covered = layout.covers.iter().any(|cover| cover.contains(point));
        let over_pane = area.is_some_and(|area| area.contains(point)) && !covered;
        let drag = &mut self.router.drag_in_pane;
        let in_pane = match mouse.action {
            MouseAction::Press => *drag.insert(over_pane),
            MouseAction::Drag => drag.unwrap_or(over_pane),
            MouseAction::Release => drag.take().unwrap_or(over_pane),
            _ => over_pane,
        };
        let (true, Some(area), Some(pane)) = (in_pane, area, app.pane()) else {
            if mouse.action != MouseAction::Move {
                self.update(app, AppEvent::Mouse(mouse));
            }
            return;
        };
        let reported = mouse;
        // A pane at the terminal's top has no row above it, so its first row scrolls too.
        let beyond =
            isize::from(point.y >= area.bottom()) - isize::from(point.y < area.top().max(1));
        mouse.column = point.x.clamp(area.left(), area.right() - 1) - area.left();
        mouse.row = point.y.clamp(area.top(), area.bottom() - 1) - area.top();
        match pane.mouse(mouse, beyond).filter(|text| !text.is_empty()) {
            Some(text) => {
                let count = text.chars().count();
                self.tty.send_effect(&SideEffect::Clipboard(text), None);
                self.update(app, AppEvent::Copied(count))
            }
            None if unfocused && mouse.action == MouseAction::Press => {
                self.update(app, AppEvent::Mouse(reported))
            }
            None => {}
        }
    }
}
