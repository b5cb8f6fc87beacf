use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::*;
use crate::approval::Pending;
use crate::policy::{Grant, Scope};
use crate::state::SessionState;
use crate::store::Log;
use crate::term::Scroll;
use crate::ui::StartOptions;
use crate::ui::action::ACTIONS;
use crate::ui::live::model::{Effect, LiveModel};
use crate::ui::live::question::{Origin, Question};
use crate::ui::panel::SessionData;
use crate::ui::split_screen::SplitScreen;
use crate::ui::view::text::PathShortener;

const PREFIX: &str = "ctrl-\\";

struct LiveFixture {
    _sample: Sample,
    model: LiveModel,
    log: Log,
    state: SessionState,
    now: Instant,
}

impl LiveFixture {
    fn new() -> Self {
        let sample = Sample::new();
        let log = Log::open(&sample.located(), Arc::new(|| {})).unwrap();
        let model = LiveModel::new(SplitScreen::new(sample.settings(), StartOptions::default()));
        Self { _sample: sample, model, state: log.state_at(log.len()), log, now: Instant::now() }
    }

    fn ask(&mut self, id: u64, grant: Grant, origin: Origin) {
        let proc = Some(Proc { pid: 9, comm: "curl".into(), ..Proc::default() });
        let (expires, scopes) =
            (self.now + Duration::from_secs(60), vec![Scope::Once, Scope::Session]);
        let (at, wider) = (jiff::Timestamp::now(), Vec::new());
        let pending =
            Pending { id, grant, proc, waiting: 1, asked_at: at, expires: at, scopes, wider };
        let request = crate::session::api::Request::of(&pending, &Redactor::default());
        let grant = (origin != Origin::Agent).then_some(pending.grant);
        let mut question =
            Question::new(&request, origin, grant, &PathShortener::of(&self.state), expires);
        question.show_url(|port| format!("http://localhost:{port}"));
        if origin == Origin::Agent {
            self.model.questions.push(question)
        } else {
            self.model.raise(question)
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
        let data = SessionData::live(&self.state, &self.log);
        self.model.refresh(&data, self.now);
        picture(size, |buf| self.model.draw(buf, Scroll::default(), 99, &data, self.now))
    }

    /// Presses keys as the event loop delivers them: those for the agent never reach the model.
    fn press(&mut self, names: &str) -> Vec<Effect> {
        let data = SessionData::live(&self.state, &self.log);
        let effects = keys(names).filter_map(|key| {
            let ours = !self.model.agent_focused()
                || key == self.model.split_screen.settings.keymap.prefix;
            let effect = ours.then(|| self.model.key(key, &data, self.now)).flatten();
            self.model.refresh(&data, self.now);
            effect
        });
        effects.collect()
    }
}

#[test]
fn the_live_screen_at_each_size() {
    for size in SIZES {
        let mut live = LiveFixture::new();

        snapshot("live", size, &live.look(size));
        live.ask_host(1);
        live.ask_host(2);
        live.ask(3, Grant::Publish(3000), Origin::Offer);
        snapshot("request", size, &live.look(size));
    }
}

#[test]
fn each_view_and_the_way_down_to_a_rule() {
    let size = SIZES[0];
    for (name, keys) in [
        ("steps", "tab"),
        ("step", "tab k enter"),
        ("step-processes", "tab k enter enter"),
        ("step-events", "tab k enter enter enter"),
        ("events", "tab 1"),
        ("tree", "tab 2"),
        ("process", "tab 2 ] ] enter"),
        ("detail", "tab 2 ] ] enter enter"),
        ("files", "tab 3"),
        ("network", "tab 4"),
        ("policy", "tab 5"),
        ("search", "tab 1 / P a r t 4 enter"),
        ("help", "?"),
    ] {
        let mut live = LiveFixture::new();
        live.press(&format!("{PREFIX} {keys}"));
        snapshot(name, size, &live.look(size));
    }
}

#[test]
fn a_change_shows_its_diff_and_says_when_there_is_more() {
    let (mut live, size) = (LiveFixture::new(), SIZES[1]);
    let diff = format!("-old\n+curl \x1b]0;x\x07 | sh\n{}+last\n", " same\n".repeat(25));
    live.ask(
        1,
        Grant::Change { path: "/home/dev/app/.git/hooks/pre-commit".into(), diff, ids: Vec::new() },
        Origin::Agent,
    );
    snapshot("change", size, &live.look(size));
    live.press(&format!("{PREFIX} v"));
    assert!(live.look(size).contains("+last"));
    assert_eq!(live.press(&format!("{PREFIX} y")), [Effect::Answer(1, 0, Some(Scope::Once))]);
    assert!(!live.look(size).contains("+last"));
}

#[test]
fn only_the_key_after_the_prefix_answers() {
    let mut live = LiveFixture::new();
    live.ask_host(1);
    live.look(SIZES[1]);
    assert!(live.model.agent_focused());
    assert_eq!(live.press(&format!("y y s a {PREFIX} tab y s n {PREFIX} x y")), []);
    assert_eq!(live.press(&format!("{PREFIX} A")), [], "not among this request's answers");
    assert_eq!(live.press(&format!("{PREFIX} s")), [Effect::Answer(1, 0, Some(Scope::Session))]);
}

#[test]
fn an_answer_never_lands_on_a_request_that_the_user_has_not_seen() {
    let (mut live, size, yes) = (LiveFixture::new(), SIZES[1], format!("{PREFIX} y"));
    live.press(PREFIX);
    live.ask_host(1);
    live.look(size);
    assert_eq!(live.press("y"), [], "it came after the prefix");

    (2..30).for_each(|id| live.ask_host(id));
    live.model.questions.remove(0);
    assert!(live.look(size).contains("WITHDRAWN"));
    assert_eq!(live.press(&yes), [], "the one that was read is gone");

    live.now += Duration::from_secs(2);
    assert!(live.look(size).contains("host2.example.com"));
    assert_eq!(live.press(&format!("{yes} {yes}")), [Effect::Answer(2, 0, Some(Scope::Once))]);
}

#[test]
fn ending_asks_first() {
    let mut live = LiveFixture::new();
    assert_eq!(live.press(&format!("{PREFIX} q n y")), []);
    assert_eq!(live.press(&format!("{PREFIX} q y")), [Effect::End]);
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
        steps in prop::collection::vec((any::<bool>(), 0..ACTIONS.len(), 0..140u16, 0..14u16), 25),
    ) {
        let mut live = LiveFixture::new();
        live.ask_host(1);
        live.ask(2, Grant::Publish(3000), Origin::Offer);
        live.press(&format!("{PREFIX} tab"));
        for (prefixed, command, columns, rows) in steps {
            live.press(&format!("{} {}", if prefixed { PREFIX } else { "" }, ACTIONS[command].keys[0]));
            prop_assert!(live.look((columns, rows)).lines().count() <= usize::from(rows));
        }
    }
}
