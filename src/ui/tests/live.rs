use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::*;
use crate::approval::Pending;
use crate::policy::{Grant, Scope};
use crate::state::SessionState;
use crate::store::Log;
use crate::term::Scroll;
use crate::ui::Start;
use crate::ui::action::COMMANDS;
use crate::ui::live::desk::{Desk, Effect};
use crate::ui::live::question::{Origin, Question};
use crate::ui::panel::Facts;
use crate::ui::view::text::Paths;
use crate::ui::viewer::Viewer;

const PREFIX: &str = "ctrl-\\";

struct Seat {
    _sample: Sample,
    desk: Desk,
    log: Log,
    state: SessionState,
    now: Instant,
}

impl Seat {
    fn new() -> Self {
        let sample = Sample::new();
        let log = Log::open(&sample.located(), Arc::new(|| {})).unwrap();
        let desk = Desk::new(Viewer::new(sample.settings(), Start::default()));
        Self { _sample: sample, desk, state: log.state_at(log.len()), log, now: Instant::now() }
    }

    fn ask(&mut self, id: u64, grant: Grant, origin: Origin) {
        let proc = Some(Proc { pid: 9, comm: "curl".into(), ..Proc::default() });
        let (expires, scopes) =
            (self.now + Duration::from_secs(60), vec![Scope::Once, Scope::Session]);
        let pending = Pending { id, grant, proc, waiting: 1, expires, scopes };
        let question =
            Question::new(pending, origin, &Redactor::default(), &Paths::of(&self.state));
        if origin == Origin::Agent {
            self.desk.questions.push(question)
        } else {
            self.desk.raise(question)
        }
    }

    fn ask_host(&mut self, id: u64) {
        self.ask(
            id,
            Grant::Host { name: format!("host{id}.example.com"), port: 443 },
            Origin::Agent,
        );
    }

    fn look(&mut self, size: (u16, u16)) -> String {
        let facts = Facts { state: &self.state, log: &self.log, reached: None };
        self.desk.settle(&facts, self.now);
        picture(size, |buf| self.desk.draw(buf, Scroll::default(), 99, &facts, self.now))
    }

    /// Presses keys as the console delivers them: those for the agent never reach the desk.
    fn press(&mut self, names: &str) -> Vec<Effect> {
        let facts = Facts { state: &self.state, log: &self.log, reached: None };
        let effects = keys(names).filter_map(|key| {
            let ours = !self.desk.on_agent() || key == self.desk.viewer.settings.keymap.prefix;
            let effect = ours.then(|| self.desk.key(key, &facts, self.now)).flatten();
            self.desk.settle(&facts, self.now);
            effect
        });
        effects.collect()
    }
}

#[test]
fn the_live_screen_at_each_size() {
    for size in SIZES {
        let mut seat = Seat::new();

        snapshot("live", size, &seat.look(size));
        seat.ask_host(1);
        seat.ask_host(2);
        seat.ask(3, Grant::Publish(3000), Origin::Offer);
        snapshot("request", size, &seat.look(size));
    }
}

#[test]
fn each_view_and_the_way_down_to_a_rule() {
    let size = SIZES[0];
    for (name, keys) in [
        ("events", "tab"),
        ("tree", "tab 2"),
        ("process", "tab 2 ] ] enter"),
        ("detail", "tab 2 ] ] enter enter"),
        ("files", "tab 3"),
        ("network", "tab 4"),
        ("policy", "tab 5"),
        ("search", "tab / P a r t 4 enter"),
        ("help", "?"),
    ] {
        let mut seat = Seat::new();
        seat.press(&format!("{PREFIX} {keys}"));
        snapshot(name, size, &seat.look(size));
    }
}

#[test]
fn a_change_shows_its_diff_and_says_when_there_is_more() {
    let (mut seat, size) = (Seat::new(), SIZES[1]);
    let diff = format!("-old\n+curl \x1b]0;x\x07 | sh\n{}+last\n", " same\n".repeat(25));
    seat.ask(
        1,
        Grant::Change { path: "/home/dev/app/.git/hooks/pre-commit".into(), diff },
        Origin::Agent,
    );
    snapshot("change", size, &seat.look(size));
    seat.press(&format!("{PREFIX} v"));
    assert!(seat.look(size).contains("+last"));
    assert_eq!(seat.press(&format!("{PREFIX} y")), [Effect::Answer(1, Some(Scope::Once))]);
    assert!(!seat.look(size).contains("+last"));
}

#[test]
fn only_the_key_after_the_prefix_answers() {
    let mut seat = Seat::new();
    seat.ask_host(1);
    seat.look(SIZES[1]);
    assert!(seat.desk.on_agent());
    assert_eq!(seat.press(&format!("y y s a {PREFIX} tab y s n {PREFIX} x y")), []);
    assert_eq!(seat.press(&format!("{PREFIX} A")), [], "not among this request's answers");
    assert_eq!(seat.press(&format!("{PREFIX} s")), [Effect::Answer(1, Some(Scope::Session))]);
}

#[test]
fn an_answer_never_lands_on_a_request_that_the_user_has_not_seen() {
    let (mut seat, size, yes) = (Seat::new(), SIZES[1], format!("{PREFIX} y"));
    seat.press(PREFIX);
    seat.ask_host(1);
    seat.look(size);
    assert_eq!(seat.press("y"), [], "it came after the prefix");

    (2..30).for_each(|id| seat.ask_host(id));
    seat.desk.questions.remove(0);
    assert!(seat.look(size).contains("WITHDRAWN"));
    assert_eq!(seat.press(&yes), [], "the one that was read is gone");

    seat.now += Duration::from_secs(2);
    assert!(seat.look(size).contains("host2.example.com"));
    assert_eq!(seat.press(&format!("{yes} {yes}")), [Effect::Answer(2, Some(Scope::Once))]);
}

#[test]
fn ending_asks_first() {
    let mut seat = Seat::new();
    assert_eq!(seat.press(&format!("{PREFIX} q n y")), []);
    assert_eq!(seat.press(&format!("{PREFIX} q y")), [Effect::End]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_keys_at_any_size_break_the_screen(
        steps in prop::collection::vec((any::<bool>(), 0..COMMANDS.len(), 0..140u16, 0..14u16), 25),
    ) {
        let mut seat = Seat::new();
        seat.ask_host(1);
        seat.ask(2, Grant::Publish(3000), Origin::Offer);
        seat.press(&format!("{PREFIX} tab"));
        for (prefixed, command, columns, rows) in steps {
            seat.press(&format!("{} {}", if prefixed { PREFIX } else { "" }, COMMANDS[command].keys[0]));
            prop_assert!(seat.look((columns, rows)).lines().count() <= usize::from(rows));
        }
    }
}
