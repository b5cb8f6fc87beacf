//! Recordings, written and played.

use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::*;
use crate::event::{Body, Collector, Digest};
use crate::redact::Redactor;
use crate::term::redacted_screen::RedactedScreen;
use crate::term::screen::Size;
use crate::term::testing::{SMALL, TestTerminal, seeded, shows_part, steps, token};

const SIZE: Size = Size { columns: 60, rows: 8 };

/// A recording whose clock the test controls.
struct TestRecording {
    folder: tempfile::TempDir,
    events: Arc<Collector>,
    redacted: RedactedScreen,
    now: Instant,
}

impl TestRecording {
    /// Live redaction is off, which must not affect the recording.
    fn new(size: Size) -> Self {
        let (folder, events) = (tempfile::tempdir().unwrap(), Arc::new(Collector::default()));
        let mut redacted = RedactedScreen::new(size, Redactor::default(), false);
        let recorder = CastRecorder::create(folder.path(), size, events.clone()).unwrap();
        let now = recorder.began;
        redacted.recorder = Some(recorder);
        Self { folder, events, redacted, now }
    }

    fn after(&mut self, seconds: f64, output: &str) {
        self.now += Duration::from_secs_f64(seconds);
        self.redacted.feed(output.as_bytes(), &mut ());
        self.redacted.refresh(&mut ());
        self.redacted.record(self.now);
    }

    fn finish(&mut self) -> String {
        self.redacted.finish(&mut ());
        std::fs::read_to_string(self.folder.path().join(crate::store::CAST)).unwrap()
    }

    fn player(&self) -> Player {
        Player::open(&self.folder.path().join(crate::store::CAST)).unwrap()
    }
}

/// What a terminal holds after each output event of `cast`.
fn play(cast: &str, size: Size, mut look: impl FnMut(&TestTerminal)) -> TestTerminal {
    let mut terminal = TestTerminal {
        redacted: RedactedScreen::new(size, Redactor::default(), false),
        scrolled: Vec::new(),
    };
    for line in cast.lines().skip(1) {
        if let (_, 'o', output) = serde_json::from_str::<(f64, char, String)>(line).unwrap() {
            look(terminal.feed(output));
        }
    }
    terminal
}

fn player_of(cast: impl AsRef<[u8]>) -> std::io::Result<Player> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, cast).unwrap();
    Player::open(file.path())
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_seek_in_any_order_shows_what_was_live(steps in steps(), visits in proptest::collection::vec(any::<proptest::sample::Index>(), 12)) {
        let (mut take, mut live) = (TestRecording::new(SMALL), Vec::new());
        for (index, step) in steps.iter().enumerate() {
            if step.len() % 7 == 0 {
                take.redacted.resize(Size { columns: 8 + index as u16, rows: 3 + index as u16 % 4 }, &mut ());
            }
            take.after(8.0, step);
            live.push(take.redacted.screen().text());
        }
        take.finish();
        let mut player = take.player();
        for index in visits.iter().map(|visit| visit.index(live.len())) {
            player.seek(8.0 * (index + 1) as f64 + 1.0);
            prop_assert_eq!(&player.screen().text(), &live[index]);
        }
    }

    #[test]
    fn no_file_puts_a_control_character_on_the_screen(
        events in proptest::collection::vec((-1.0..9.0_f64, "[or]", "(\x1b[\\[\\]P_]?|[0-9;x]|[\0-\u{ff}]|\u{202e}){0,20}"), 0..12),
        time in 0.0..10.0_f64,
    ) {
        let lines: String = events.iter().map(|event| serde_json::to_string(event).unwrap() + "\n").collect();
        let mut player = player_of(format!("{{\"version\":2,\"width\":0,\"height\":9}}\n{lines}[1, \"o")).unwrap();
        for time in [time, player.duration(), 0.0] {
            player.seek(time);
            let text = player.screen().text().replace('\n', "");
            let bidirectional = '\u{202e}';
            prop_assert!(!text.contains(char::is_control) && !text.contains(bidirectional));
        }
    }
}

#[test]
fn checkpoints_pin_every_byte_and_point_at_keyframes() {
    let mut take = TestRecording::new(SIZE);
    (0..10).for_each(|n| take.after(10.0, &format!("line {n}\r\n")));
    let (cast, mut start) = (take.finish(), 0);
    let checkpoints = take.events.take();
    assert_eq!(checkpoints.len(), 5);
    for draft in checkpoints {
        let Body::ScreenCheckpoint(checkpoint) = draft.body else { panic!("{draft:?}") };
        let (pinned, rest) = cast.split_at(checkpoint.offset as usize);
        assert_eq!(checkpoint.digest, Digest::of(&pinned.as_bytes()[start..]));
        assert!(
            rest.is_empty()
                || rest.starts_with(&format!("[{:.3}, \"r\", \"60x8\"]", checkpoint.time))
        );
        start = pinned.len();
    }
    assert_eq!(start, cast.len());
    let player = take.player();
    assert_eq!(
        (player.duration(), player.next_change_after(10.0), player.next_change_after(100.0)),
        (100.0, Some(20.0), None)
    );
}

#[test]
fn lines_that_scroll_by_between_frames_are_kept_up_to_the_rate() {
    let lines = |count| (0..count).map(|n| format!("{n:050}\r\n")).collect::<String>();
    let mut take = TestRecording::new(SIZE);
    take.after(1.0, &lines(500));
    assert_eq!(play(&take.finish(), SIZE, |_| ()).all(), lines(500).replace('\r', "").trim_end());

    let mut take = TestRecording::new(SIZE);
    take.after(1.0, &lines(30_000));
    let cast = take.finish();
    assert!(cast.lines().all(|event| event.len() < 100_000));
    let shown = play(&cast, SIZE, |_| ()).all();
    let kept = shown.lines().filter(|line| line.starts_with('0')).count();
    assert!(
        shown.contains(&format!("[vetto: {} lines not recorded]", 30_000 - kept))
            && shown.ends_with("29999")
    );
}

#[test]
fn a_full_recording_stops_and_says_so() {
    let mut take = TestRecording::new(SIZE);
    take.redacted.recorder.as_mut().unwrap().max_file = 500;
    (0..100).for_each(|n| take.after(1.0, &format!("line {n}\r\n")));
    let cast = take.finish();
    assert!(
        cast.len() < 700 && play(&cast, SIZE, |_| ()).text().contains("the rest was not recorded")
    );
}

#[test]
fn a_token_that_is_typed_slowly_is_in_no_frame() {
    for (prompt, pause) in [("$ export KEY=", 0.4), (&format!("{} ", "x".repeat(40)), 1.0)] {
        let mut take = TestRecording::new(SIZE);
        take.after(1.0, prompt);
        token().chars().for_each(|typed| take.after(pause, &typed.to_string()));
        take.after(0.5, &format!("\r\n{}\r\n", token()).repeat(9));
        let mut frames = 0;
        play(&take.finish(), SIZE, |terminal| {
            frames += 1;
            assert!(
                !terminal.all().contains('g') && !shows_part(&terminal.all(), &token(), 2),
                "{}",
                terminal.all()
            );
        });
        assert!(frames > 40);
    }
}

#[test]
fn a_foreign_recording_is_masked_and_reads_alike_with_crlf_a_bom_and_blank_lines() {
    let cast = format!(
        "{{\"version\": 2, \"width\": 60, \"height\": 2}}\n[0.5, \"o\", \"a \"]\n[1, \"i\", \"b\"]\n[2, \"o\", \"{}\"]\n",
        token()
    );
    for cast in [format!("\u{feff}{}", cast.replace('\n', "\r\n\r\n")), cast] {
        let mut player = player_of(cast).unwrap();
        player.seek(2.0);
        assert_eq!(player.screen().text().trim(), format!("a {}", "•".repeat(40)));
        player.seek(1.9);
        assert_eq!(player.screen().text().trim(), "a");
    }
    assert!(
        player_of("{\"version\": 1}")
            .is_err_and(|error| error.to_string().contains("not an asciicast v2"))
    );
}
