//! The replay's clock: where on the session's timeline the viewer is.

use std::time::{Duration, Instant};

/// A quiet stretch is played for this long, in real time, and the rest of it is skipped.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const SPEEDS: (f64, f64) = (1.0 / 1024.0, 1_048_576.0);

#[derive(Clone, Debug)]
pub struct Clock {
    position: Duration,
    speed: f64,
    /// The real time at which `position` was last set. `None` while paused.
    since: Option<Instant>,
}

impl Clock {
    /// A paused clock at position zero.
    pub fn new(speed: f64) -> Self {
        Self { position: Duration::ZERO, speed: speed.clamp(SPEEDS.0, SPEEDS.1), since: None }
    }

    pub fn position(&self) -> Duration {
        self.position
    }

    pub fn speed(&self) -> f64 {
        self.speed
    }

    pub fn playing(&self) -> bool {
        self.since.is_some()
    }

    pub fn play(&mut self, now: Instant) {
        self.since = Some(now);
    }

    pub fn pause(&mut self) {
        self.since = None;
    }

    pub fn seek(&mut self, position: Duration, now: Instant) {
        self.position = position;
        self.since = self.since.and(Some(now));
    }

    pub fn scale(&mut self, factor: f64) {
        self.speed = (self.speed * factor).clamp(SPEEDS.0, SPEEDS.1);
    }

    /// When the clock will reach `next`, the time of the next change.
    pub fn due(&self, next: Duration) -> Option<Instant> {
        let wait = next.saturating_sub(self.position).as_secs_f64() / self.speed;
        Some(self.since? + Duration::from_secs_f64(wait.min(LONGEST_WAIT.as_secs_f64())))
    }

    /// Advances the position if `next`, the time of the next change, is due. Returns whether it was
    /// due.
    pub fn advance(&mut self, next: Duration, now: Instant) -> bool {
        let Some(due) = self.due(next).filter(|&due| due <= now) else { return false };
        self.seek(next.max(self.position).saturating_add((now - due).mul_f64(self.speed)), now);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn it_runs_at_its_speed_and_skips_idle_time() {
        let (start, mut clock) = (Instant::now(), Clock::new(4.0));
        assert_eq!(clock.due(SECOND), None);
        clock.play(start);
        assert_eq!(clock.due(2 * SECOND), Some(start + SECOND / 2));
        clock.advance(2 * SECOND, start + SECOND / 4);
        assert_eq!(clock.position(), Duration::ZERO);
        clock.advance(2 * SECOND, start + SECOND);
        assert_eq!(clock.position(), 4 * SECOND);
        clock.advance(3600 * SECOND, start + 2 * SECOND);
        assert_eq!(clock.position(), 3600 * SECOND);
    }
}
