//! The emulator compared with alacritty's, on generated output, real agents' output and hostile
//! output.

use alacritty_terminal::event::VoidListener;
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::cell::Flags;
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::vte::ansi::Processor;
use proptest::prelude::*;

use super::*;
use crate::term::cell::{ColorKind, flag};
use crate::term::testing::{SMALL, TestTerminal, sample, seeded, steps, token};

const WIDE: Size = Size { columns: 120, rows: 40 };

fn after(output: &str) -> TestTerminal {
    let mut terminal = TestTerminal::new(SMALL);
    terminal.feed(output);
    terminal
}

fn alacritty(size: Size, output: &[u8]) -> String {
    let size = TermSize::new(size.columns.into(), size.rows.into());
    let mut term = alacritty_terminal::Term::new(Default::default(), &size, VoidListener);
    let mut parser: Processor = Processor::new();
    parser.advance(&mut term, output);
    parser.stop_sync(&mut term);
    let row = |y| {
        let cells = (0..size.columns).map(|x| &term.grid()[Line(y)][Column(x)]);
        let glyphs = cells.filter(|cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER));
        glyphs
            .flat_map(|cell| [&[cell.c], cell.zerowidth().unwrap_or_default()].concat())
            .collect::<String>()
    };
    (0..size.screen_lines as i32)
        .map(|y| row(y).replace('\t', " ").trim_end_matches(' ').to_owned() + "\n")
        .collect()
}

fn unmasked(size: Size, output: &[u8]) -> String {
    let mut redacted =
        crate::term::redacted_screen::RedactedScreen::new(size, Redactor::default(), false);
    redacted.feed(output, &mut ());
    redacted.finish(&mut ());
    redacted.screen().text()
}

proptest! {
    #![proptest_config(seeded(300))]

    /// Each edit starts from a stated place, as terminals differ over a cursor that waits to wrap.
    #[test]
    fn edits_give_what_alacritty_gives(
        output in "(\x1b\\[[1-5];[1-9]H([a-z]{1,30}|\t[a-z]|\n\n|\x1bM|\x1b\\[[1-3]?[LMPSTX@]|\x1b\\[[0-2]K|\x1b\\[[02]J|\x1b\\[[1-2];[3-5]r|\x1b\\[r|x\x1b\\[3b|\x1b\\[\\?1049[hl])){1,30}"
    ) {
        prop_assert_eq!(unmasked(SMALL, output.as_bytes()), alacritty(SMALL, output.as_bytes()));
    }

    #[test]
    fn where_reads_end_changes_nothing(steps in steps(), length in 1..7_usize) {
        let output = steps.concat();
        let mut pieces = TestTerminal::new(SMALL);
        output.as_bytes().chunks(length).for_each(|piece| _ = pieces.feed(piece));
        prop_assert_eq!(pieces.cells(), after(&output).cells());
    }

    #[test]
    fn any_output_at_any_size_leaves_whole_glyphs_within_the_grid(
        rounds in proptest::collection::vec(
            (steps(), "(\x1b(\\[[?>=<]?[0-9;]{0,6}[ -~]|[ -~]|\\[\\?(6|47|1049)[hl])|\\PC|\u{fe0f}|\u{200d}){0,20}", 0..20_u16, 0..8_u16),
            1..5,
        )
    ) {
        let mut terminal = TestTerminal::new(SMALL);
        for (steps, noise, columns, rows) in rounds {
            terminal.feed(steps.concat()).feed(&noise).resize(columns, rows).feed(&noise);
            let grid = &terminal.redacted.state().grid;
            prop_assert!(grid.x <= grid.columns && grid.y < grid.rows.len());
            for row in &grid.rows {
                let widths = row.cells.iter().filter(|cell| cell.glyph.base().is_some());
                prop_assert_eq!(widths.map(|cell| cell.glyph.width()).sum::<usize>(), row.cells.len());
                prop_assert!(row.cells.len() <= grid.columns);
            }
        }
    }
}

#[test]
fn every_frame_of_the_agents_is_what_alacritty_shows() {
    for name in ["claude", "claude-scroll", "codex-inline"] {
        // alacritty gives an emoji with a variation selector one column, and the agents two.
        let output = String::from_utf8(sample(name)).unwrap().replace('\u{fe0f}', "").into_bytes();
        let ends: Vec<_> = memchr::memmem::find_iter(&output, b"\x1b[?2026l").collect();
        assert!(ends.len() > 10, "{name}");
        for end in ends.into_iter().step_by(4) {
            assert_eq!(
                unmasked(WIDE, &output[..end]),
                alacritty(WIDE, &output[..end]),
                "{name} at {end}"
            );
        }
    }
}

#[test]
fn lines_that_leave_a_region_at_the_top_reach_the_scrollback() {
    assert_eq!(after("\x1b[5Hprompt\x1b[1;2r1\r\n2\r\n3\r\n4").all(), "1\n2\n3\n4\n\n\nprompt");
    assert_eq!(after("top\x1b[2;3r\x1b[2H1\r\n2\r\n3\r\n4").all(), "top\n3\n4");
    assert!(after("\x1b[?1049h1\n\n\n\n\n\n\n").history().is_empty());
}

#[test]
fn clusters_take_the_room_that_agents_count_on() {
    for (cluster, width) in [
        ("e\u{301}", 1),
        ("漢", 2),
        ("⚠", 1),
        ("⚠\u{fe0f}", 2),
        ("👍🏽", 2),
        ("🇩🇪", 2),
        ("👩\u{200d}👩\u{200d}👧", 2),
    ] {
        let terminal = after(&cluster.repeat(2));
        assert_eq!((terminal.text(), terminal.cursor()), (cluster.repeat(2), (2 * width, 0)));
    }
    assert_eq!(after("漢字\x1b[2Gx").text(), " x字");
    assert_eq!(after("\x1b(0lqk\x1b(Bq").text(), "┌─┐q");
}

#[test]
fn styles_are_read_in_both_notations() {
    let terminal =
        after("\x1b[38;2;1;2;3;1ma\x1b[0;38:2::1:2:3;1mb\x1b[0;4:3;58:5:9mc\x1b[m\x1b[>4;2md");
    assert_eq!(terminal.style(0), terminal.style(1));
    assert_eq!(terminal.style(0).foreground, ColorKind::Rgb(1, 2, 3).into());
    assert_eq!(
        (terminal.style(2).flags, terminal.style(2).underline),
        (3 * flag::UNDERLINED, ColorKind::Indexed(9).into())
    );
    assert_eq!(
        (terminal.style(3), terminal.redacted.state().modes.other_keys),
        (Style::default(), 2)
    );
}

#[test]
fn a_resize_breaks_lines_anew_and_keeps_the_cursor_in_its_text() {
    let mut terminal = after("0123456789abcde漢\r\n$ x");
    assert_eq!(terminal.resize(20, 5).feed("y").text(), "0123456789abcde漢\n$ xy");
    assert_eq!(terminal.resize(4, 3).feed("z").all(), "0123\n4567\n89ab\ncde\n漢\n$ xy\nz");
}

#[test]
fn questions_are_answered_in_order() {
    let terminal =
        after("ab\x1b[6n\x1b]11;?\x07\x1b[?u\x1b[?2026$p\x1b[?9$p\x1b]52;c;?\x07\x1b[21t\x1b[c");
    let (answer, ask) =
        (|text: &str| QueryReply::Answer(text.into()), |text: &str| QueryReply::Ask(text.into()));
    let expected = [
        answer("\x1b[1;3R"),
        ask("\x1b]11;?\x07"),
        ask("\x1b[?u"),
        answer("\x1b[?2026;2$y"),
        answer("\x1b[?9;0$y"),
        answer("\x1b[?62;22;52c"),
    ];
    assert_eq!(terminal.redacted.state().replies, expected);
    assert_eq!(terminal.redacted.state().effects, []);
}

#[test]
fn each_screen_has_its_own_keyboard_flags() {
    let flags = |output| after(output).redacted.state().modes.keyboard;
    assert_eq!(flags("\x1b[<u\x1b[>5u\x1b[?1049h"), 0);
    assert_eq!(flags("\x1b[>5u\x1b[?1049h\x1b[>7u\x1b[?1049l"), 5);
    assert_eq!(flags("\x1b[>1u\x1b[>5u\x1b[<u\x1b[=2;2u"), 3);
}

#[test]
fn a_synchronized_update_shows_only_when_it_is_whole() {
    let mut terminal = after("\x1b[?2026hone\x1b[?2026l\x1b[?2026h\x1b[2J\x1b[Htw");
    assert_eq!(terminal.text(), "one");
    assert_eq!(terminal.feed("o\x1b[?2026l").text(), "two");
}

#[test]
fn signals_are_built_anew_and_redacted() {
    use base64::prelude::*;
    let clipboard = |text: &str| format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text));
    let output = format!(
        "\x1b]2;old\x07\x1b]2;a;\u{9b}{0}\x07\x1b]9;done {0}\x07\x1b]9;7;rm\x07\x1b]99;a=report:p=body;hi\x07\x1b]1337;File=x\x07{1}",
        token(),
        clipboard(&token())
    );
    let terminal = after(&output);
    let sent: String = terminal
        .redacted
        .state()
        .effects
        .iter()
        .map(|effect| effect.encode(terminal.redacted.live_redactor()))
        .collect();
    let title = format!("\x1b]0;a;{}[redacted]\x07", crate::redact::escape("\u{9b}"));
    assert_eq!(
        sent,
        title
            + "\x1b]9;done [redacted]\x07\x1b]99;i=vetto:d=1:p=body;hi\x07"
            + &clipboard("[redacted]")
    );
}

#[test]
fn a_link_keeps_its_true_target_or_is_none() {
    let target = |target: &str| {
        after(&format!("\x1b]8;;{target}\x1b\\x")).style(0).link.and_then(|link| link.target())
    };
    assert_eq!(
        target("https://example.com/a;b?c=d").as_deref(),
        Some("https://example.com/a;b?c=d")
    );
    assert_eq!(target(&format!("https://example.com/?t={}", token())), None);
    assert_eq!(target("https://example.com/\u{9c}\u{9b}2J"), None);
    assert_eq!(target("x-run:calculator"), None);
}

#[test]
fn endless_stacks_marks_and_questions_are_cut_short() {
    let mut terminal = after(&"\x1b[>1u\x1b[6n\x1b]9;hi\x07".repeat(5000));
    terminal.feed(format!("e{}", "\u{301}".repeat(5000)));
    let state = terminal.redacted.state();
    assert_eq!(
        (state.screens[0].keyboard.len(), state.replies.len(), state.effects.len()),
        (16, MAX_REPLIES, 16)
    );
    assert!(terminal.text().len() <= 40);
}

#[test]
fn an_endless_string_is_skipped_and_what_follows_is_shown() {
    for (start, end) in [("\x1b]0;", "\x07"), ("\x1b_G", "\x1b\\"), ("\x1bPq", "\x1b\\")] {
        let mut terminal = after(start);
        terminal.feed("x".repeat(MAX_STRING + 3 * SLICE)).feed(end).feed("after");
        assert_eq!(
            (terminal.text().as_str(), terminal.redacted.state().effects.len()),
            ("after", 0)
        );
    }
}
