//! Notices when the user submits a prompt. Only the moment is reported, never the text.

use super::input::{Code, Key, Token};
use crate::event::meta::PromptSubmitted;
use crate::event::{Body, Bus};

/// Fewer characters before an Enter are taken for the answer to a menu, such as `y` or `2`.
const SHORTEST: usize = 2;

pub struct PromptDetector {
    bus: Bus,
    /// Characters typed or pasted since the last Enter.
    typed: usize,
}

impl PromptDetector {
    pub fn new(bus: Bus) -> Self {
        Self { bus, typed: 0 }
    }

    /// Takes input that is on its way to the command.
    pub fn feed(&mut self, token: Token, bytes: &[u8]) {
        match token {
            Token::Pasted => self.typed += bytes.len(),
            Token::Key(Key { code: Code::Char(_), mods }) if !mods.ctrl && !mods.alt => {
                self.typed += 1
            }
            // With a modifier, Enter starts a new line of the same prompt.
            Token::Key(key) if key == Code::Enter.into() => {
                let typed = std::mem::take(&mut self.typed);
                if typed >= SHORTEST {
                    self.bus.emit(Body::PromptSubmitted(PromptSubmitted {}).into());
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::event::Collector;

    #[test]
    fn a_typed_line_is_a_prompt_and_the_answer_to_a_menu_is_not() {
        let events = Arc::new(Collector::default());
        let mut detector = PromptDetector::new(events.clone());
        for (keys, prompts) in
            [("g o enter", 1), ("y enter down enter", 0), ("a b alt-enter c enter", 1)]
        {
            keys.split(' ').for_each(|key| detector.feed(Token::Key(key.parse().unwrap()), b""));
            assert_eq!(events.take().len(), prompts, "{keys}");
        }
    }
}
