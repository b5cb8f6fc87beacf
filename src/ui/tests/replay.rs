use std::sync::Arc;
use std::time::Instant;

use super::*;
use crate::store::history::{self, HistoryEntry};
use crate::term::{App, AppEvent};
use crate::ui::{Browser, Replay, StartOptions};

fn replay(sample: &Sample) -> Replay {
    let home = sample.home.path().to_owned();
    Replay::open(
        &sample.located(),
        home,
        sample.settings(),
        StartOptions::default(),
        Arc::new(|| {}),
    )
    .unwrap()
}

fn after(app: &mut impl App, names: &str, size: (u16, u16)) -> String {
    for key in keys(names) {
        picture(size, |buf| app.draw(buf));
        app.update(AppEvent::Key(key), Instant::now(), &mut Vec::new());
    }
    picture(size, |buf| app.draw(buf))
}

#[test]
fn a_replay_at_each_size() {
    let sample = Sample::new();
    for size in SIZES {
        snapshot("replay", size, &after(&mut replay(&sample), "]", size));
    }
}

#[test]
fn every_way_to_a_moment_shows_the_same() {
    let sample = Sample::new();
    // The files as they were then, and the badges.
    let files = |keys: &str| after(&mut replay(&sample), &format!("{keys} 3"), SIZES[1]);
    let stepped = files(&". ".repeat(9));
    assert!(stepped.contains("id_rsa") && !stepped.contains("part0"), "{stepped}");
    for keys in ["]", "G [ [", "] ] ] [", "] . . , ,", "d j k"] {
        assert_eq!(files(keys), stepped, "{keys}");
    }
    assert!(files("] ,").contains("0 denials"));
}

#[test]
fn every_step_is_listed_from_the_start_and_takes_the_replay_to_its_moment() {
    let sample = Sample::new();
    let start = after(&mut replay(&sample), "", SIZES[1]);
    assert!(start.contains("3 ✓ grep") && start.contains("0 denials"), "{start}");
    let files = |keys: &str| after(&mut replay(&sample), &format!("{keys} 3"), SIZES[1]);
    assert!(files("j").contains("id_rsa") && !files("j").contains("part0"));
    assert!(files("j j").contains("part0"));
    assert_eq!(files("j j k"), files("j"));
}

#[test]
fn an_export_holds_what_the_filter_and_the_search_show() {
    let sample = Sample::new();
    assert!(after(&mut replay(&sample), "d / p a s t e enter e", SIZES[2]).contains("1 saved in"));
    let mut exports = std::fs::read_dir(sample.home.path().join("exports")).unwrap();
    let saved = std::fs::read_to_string(exports.next().unwrap().unwrap().path()).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&saved).unwrap()["meta"]["host"], "paste.example.org");
}

#[test]
fn the_browser_lists_searches_and_opens_sessions() {
    let sample = Sample::new();
    let (home, state) = (sample.home.path(), sample.writer.state());
    let mut entry = HistoryEntry::of(&state.lock().unwrap(), sample.writer.folder());
    entry.project = "/srv/app".into();
    let old =
        HistoryEntry { session_id: "old".into(), agent: "other".into(), ..HistoryEntry::default() };
    for entry in [old, entry] {
        history::append(home, entry, &Redactor::default()).unwrap();
    }
    let settings = Settings::clone(&sample.settings());
    let (woken, checked) = std::sync::mpsc::channel();
    let waker = Arc::new(move || _ = woken.send(()));
    let mut browser =
        Browser::new(home.to_owned(), settings, StartOptions::default(), waker).unwrap();
    assert!(after(&mut browser, "", SIZES[0]).contains("checking"));
    checked.recv().unwrap();
    for size in SIZES {
        snapshot("browser", size, &after(&mut browser, "j", size));
    }
    assert!(after(&mut browser, "enter", SIZES[1]).contains("is gone"));
    assert!(!after(&mut browser, "/ s r v enter", SIZES[1]).contains("other"));
    assert!(after(&mut browser, "enter 2 ] ] enter enter", SIZES[1]).contains("deny ~/.ssh"));
    assert!(after(&mut browser, "esc esc esc", SIZES[1]).contains("/srv/app"));
}

#[test]
fn a_recorded_screen_gets_all_the_room_that_it_can_and_says_when_it_is_cut() {
    let sample = Sample::new();
    let header = r#"{"version": 2, "width": 150, "height": 20}"#;
    std::fs::write(sample.writer.folder().join(crate::store::CAST), header).unwrap();
    let [narrow, small, large] = SIZES.map(|size| after(&mut replay(&sample), "", size));
    assert!(narrow.contains("? help"), "{narrow}");
    assert!(small.contains("at 85x") && small.contains("cut from 150x20"), "{small}");
    assert!(large.contains("at 150x") && !large.contains("cut from"), "{large}");
}
