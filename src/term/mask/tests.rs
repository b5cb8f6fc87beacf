//! Secrets drawn in every way that programs draw.

use proptest::prelude::*;

use crate::redact::Redactor;
use crate::term::screen::Size;
use crate::term::testing::{TestTerminal, sample, seeded, shows_part, token};

const SIZE: Size = Size { columns: 60, rows: 8 };

fn shown(output: &str) -> String {
    TestTerminal::new(SIZE).feed(output.replace('\n', "\r\n")).all()
}

/// Random-looking letters and digits.
fn noise(length: usize) -> String {
    use base64::prelude::*;
    let blocks = (0..=length / 30)
        .map(|n| BASE64_STANDARD.encode(crate::event::Digest::of(&n.to_le_bytes()).0));
    blocks.collect::<String>().chars().filter(char::is_ascii_alphanumeric).take(length).collect()
}

fn long_token() -> String {
    ["sk-ant", "-api03-", &noise(95)].concat()
}

/// `text` in rows of `width`, each between `left` and `right`.
fn folded(text: &str, width: usize, left: &str, right: &str) -> String {
    let rows = text.as_bytes().chunks(width).map(|row| str::from_utf8(row).unwrap());
    rows.map(|row| format!("{left}{row:width$}{right}\n")).collect()
}

#[test]
fn a_token_is_masked_at_its_own_width_however_it_is_drawn() {
    let token = token();
    let each = |draw: &dyn Fn(usize, char) -> String| {
        token.chars().enumerate().map(|(x, c)| draw(x, c)).collect::<Vec<_>>()
    };
    let backwards = each(&|x, c| format!("\x1b[{}G{c}", x + 3)).into_iter().rev().collect();
    for drawn in [
        token.clone(),
        each(&|x, c| format!("\x1b[3{}m{c}", x % 8)).concat(),
        each(&|_, c| format!("{c}\u{200b}")).concat(),
        backwards,
    ] {
        assert_eq!(shown(&format!("漢{drawn}\x1b[44Gend")), format!("漢{} end", "•".repeat(40)));
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_token_that_is_broken_across_rows_is_masked(
        long: bool,
        lead in 0..50_usize,
        margin in 0..10_usize,
        (left, right) in prop_oneof![Just(("", "")), Just(("     ", "")), Just(("│ ", " │")), Just(("  ┃ +", "")), Just(("| ", " |"))],
    ) {
        let secret = if long { long_token() } else { token() };
        let width = 60 - margin - left.chars().count() - right.chars().count();
        let text = format!("{} {secret} and more", "x".repeat(lead));
        let output = folded(&text, width, left, right) + "Done\n" + &"\n".repeat(lead % 12);
        let shown = shown(&output);
        prop_assert!(!shows_part(&shown, &secret, 5), "{shown}");
        prop_assert!(shown.contains("Done"), "{shown}");
    }

    #[test]
    fn where_reads_end_changes_no_mask(length in 1..200_usize, lead in 0..60_usize) {
        let output = format!("{} {}\r\n", "x".repeat(lead), long_token()).repeat(9);
        let mut terminal = TestTerminal::new(SIZE);
        output.as_bytes().chunks(length).for_each(|piece| _ = terminal.feed(piece));
        prop_assert_eq!(terminal.all(), TestTerminal::new(SIZE).feed(&output).all());
        prop_assert!(!shows_part(&terminal.all(), &long_token(), 4));
    }
}

#[test]
fn a_token_is_masked_in_a_narrow_column_and_beside_another_pane() {
    for secret in [token(), long_token()] {
        for (width, right) in [(17, ""), (30, ""), (30, "   side pane"), (30, " │ side pane")] {
            let shown = shown(&folded(&secret, width, "  ", right));
            assert!(!shows_part(&shown, &secret, 5), "{shown}");
        }
    }
}

#[test]
fn a_value_that_was_moved_below_its_name_is_masked() {
    let shown =
        shown(&format!("  curl https://example.com -H 'Authorization: Bearer\n  {}'", noise(32)));
    assert!(!shows_part(&shown, &noise(32), 4), "{shown}");
}

#[test]
fn the_lines_after_a_token_are_left_alone() {
    for next in [
        "Done",
        "9fceb02d0ae598e95dc970b74767f19372d61af8",
        "123e4567-e89b-12d3-a456-426614174000",
        "task-manager-service.yaml",
        "PORT=3000",
        "src/main.rs",
    ] {
        for before in [
            token(),
            format!("GITHUB_TOKEN={}", token()),
            "API_KEY=".into(),
            "SECRET=changeme".into(),
        ] {
            assert_eq!(
                shown(&format!("{before}\n{next}")).lines().last(),
                Some(next),
                "after {before}"
            );
        }
    }
}

#[test]
fn a_login_url_is_left_alone_when_an_agent_wraps_it() {
    let url = format!(
        "https://claude.ai/oauth/authorize?code=true&client_id=123e4567-e89b-12d3-a456-426614174000&response_type=code\
         &redirect_uri=http%3A%2F%2Flocalhost%3A4545%2Fcallback&scope=org%3Acreate_api_key+user%3Aprofile\
         &code_challenge={}&code_challenge_method=S256&state={}",
        noise(43),
        &noise(86)[43..]
    );
    for width in 30..=60 {
        assert!(!shown(&folded(&url, width, "", "")).contains('•'), "at {width}");
    }
}

#[test]
fn source_code_and_lock_files_are_left_alone() {
    for text in [
        include_str!("../../../Cargo.lock"),
        include_str!("../emulator/control.rs"),
        include_str!("../../../LICENSE"),
    ] {
        let shown = shown(text);
        assert_eq!(shown.lines().find(|line| line.contains('•')), None);
    }
}

#[test]
fn a_private_key_stays_masked_while_it_scrolls_by() {
    let body = noise(56 * 40);
    let pem = [
        "-----BEGIN RSA PRIVATE",
        " KEY-----\n",
        &folded(&body, 56, "", ""),
        "-----END RSA PRIVATE KEY-----\nafter",
    ]
    .concat();
    for start in ["", "\x1b[?1049h", "\x1b[2;7r\x1b[2H"] {
        let mut terminal = TestTerminal::new(SIZE);
        terminal.feed(start);
        for line in pem.lines() {
            assert!(
                !shows_part(&terminal.feed(line).feed("\r\n").all(), &body, 8),
                "{start:?}\n{}",
                terminal.all()
            );
        }
        assert!(terminal.text().contains("after"));
    }
}

#[test]
fn an_end_is_still_masked_when_it_is_repainted_without_its_beginning() {
    for cut in [20, 34] {
        let token = token();
        let (head, tail) = token.split_at(cut);
        let first = format!("\x1b[?2026h\x1b[1;{}H{head}\x1b[2;3H{tail}\x1b[?2026l", 61 - cut);
        // Both frames come in one read, so the first is never painted.
        let shown =
            shown(&format!("\x1b[?1049h{first}\x1b[?2026h\x1b[2J\x1b[1;3H{tail}\x1b[?2026l"));
        assert_eq!(shown.trim(), "•".repeat(tail.len()));
    }
}

#[test]
fn text_that_replaces_a_secret_is_not_masked() {
    let mut terminal = TestTerminal::new(SIZE);
    assert_eq!(terminal.feed(token()).feed("\rt\x1b[Ce   \x1b[K").text(), "the");
}

#[test]
fn a_known_value_shows_for_seven_characters_at_most_and_is_masked_once_it_is_known() {
    let (redactor, value) = (Redactor::default(), noise(24));
    let mut terminal = TestTerminal::with(SIZE, redactor.clone());
    assert_eq!(terminal.feed(&value).text(), value);
    redactor.add_known(&value);
    terminal.feed("\r\n");
    for typed in value.chars() {
        assert!(!shows_part(&terminal.feed(typed.to_string()).text(), &value, 8));
    }
}

#[test]
fn no_frame_of_the_agents_shows_a_key() {
    for name in ["claude", "claude-scroll", "codex-inline"] {
        let output = sample(name);
        let mut terminal = TestTerminal::new(Size { columns: 120, rows: 40 });
        let mut fullest = String::new();
        for piece in output.split_inclusive(|byte| *byte == b'l') {
            let shown = terminal.feed(piece).all();
            let key_like = |word: &&str| {
                word.contains("FAKE")
                    || word.len() > 8
                        && word.len() != 12
                        && word.bytes().all(|byte| matches!(byte, b'a'..=b'j' | b'0'..=b'9'))
            };
            assert_eq!(
                shown.split(|c: char| !c.is_alphanumeric()).find(key_like),
                None,
                "{name}:\n{shown}"
            );
            if shown.trim().len() >= fullest.trim().len() {
                fullest = shown;
            }
        }
        insta::with_settings!({snapshot_path => "../../../snapshots/term", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(name, fullest);
        });
    }
}
