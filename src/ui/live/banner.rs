//! Chooses which of the waiting questions a banner shows.
//!
//! A question stays until it is answered or goes away. If it goes away unanswered, the banner takes
//! no answer for a moment, so that a key meant for it cannot answer the next question.

use std::time::{Duration, Instant};

const ANSWER_PAUSE: Duration = Duration::from_millis(1500);

pub trait Identified {
    fn id(&self) -> u64;
}

#[derive(Debug)]
pub struct Banner<T> {
    shown: Option<T>,
    /// Set when `shown` has gone away: until then it stays on the screen but cannot be answered.
    paused_until: Option<Instant>,
}

impl<T> Default for Banner<T> {
    fn default() -> Self {
        Self { shown: None, paused_until: None }
    }
}

impl<T: Identified + Clone> Banner<T> {
    /// Updates the banner from the questions that are `waiting`, oldest first.
    pub fn update(&mut self, waiting: &[T], now: Instant) {
        if self.paused_until.is_some_and(|until| until <= now) {
            self.clear();
        }
        match self.shown.as_ref().map(Identified::id) {
            None => self.shown = waiting.first().cloned(),
            Some(_) if self.paused_until.is_some() => {}
            Some(id) => match waiting.iter().find(|item| item.id() == id) {
                Some(item) => self.shown = Some(item.clone()),
                None => self.paused_until = Some(now + ANSWER_PAUSE),
            },
        }
    }

    /// Empties the banner without the usual pause, because the user has acted.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn shown(&self) -> Option<&T> {
        self.shown.as_ref()
    }

    /// What is shown, if it can still be answered.
    pub fn open(&self) -> Option<&T> {
        if self.paused_until.is_some() { None } else { self.shown() }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.paused_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Identified for u64 {
        fn id(&self) -> u64 {
            *self
        }
    }

    #[test]
    fn a_successor_waits_until_the_user_could_notice_the_change() {
        let (now, mut slot) = (Instant::now(), Banner::default());
        slot.update(&[5], now);
        slot.update(&[1, 2, 5], now);
        assert_eq!(slot.open(), Some(&5));
        slot.update(&[1, 2], now);
        slot.update(&[1, 2], now + ANSWER_PAUSE / 2);
        assert_eq!((slot.shown(), slot.open()), (Some(&5), None));
        slot.update(&[1, 2], now + ANSWER_PAUSE);
        assert_eq!(slot.open(), Some(&1));
    }
}
