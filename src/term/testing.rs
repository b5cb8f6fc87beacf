//! What the terminal's tests share.

use std::io::Read;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::cell::{Cell, Style};
use super::redacted_screen::{RedactedScreen, ScrollSink};
use super::row::Row;
use super::screen::{Screen, Size};
use crate::redact::Redactor;

pub const SMALL: Size = Size { columns: 12, rows: 5 };

/// A made-up token, joined at run time so that no scanner takes this file for a leak.
pub fn token() -> String {
    ["ghp", "_", "Zk3vQ8mW1xT6bN4rJ9cY2hL7dF5sA0pE8uGi"].concat()
}

/// Whether `text` shows `length` consecutive characters of `secret`.
pub fn shows_part(text: &str, secret: &str, length: usize) -> bool {
    (0..=secret.len() - length).any(|at| text.contains(&secret[at..at + length]))
}

/// An agent's raw output at 120x40.
pub fn sample(name: &str) -> Vec<u8> {
    let path = format!("{}/tests/samples/screens/{name}.raw.gz", env!("CARGO_MANIFEST_DIR"));
    let mut output = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())
        .read_to_end(&mut output)
        .unwrap();
    output
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Text and edits for a terminal of size [`SMALL`].
pub fn steps() -> impl Strategy<Value = Vec<String>> {
    let step = prop_oneof![
        "[a-z ]{1,30}",
        "(漢|e\u{301}|👍🏽|─|x){1,8}",
        "(\r\n|\n|\r|\t|\x08|\x1bM){1,6}",
        "\x1b\\[[1-5];[1-9]H",
        "\x1b\\[[0-3]?[ABCDKLMPSTX@]",
        "\x1b\\[([01]J|[1-2];[3-5]r|r|4[hl]|\\?7[hl])",
        "\x1b\\[(0|1|7|22|4:3|31|44|95|38;5;200|48;2;1;2;3|58:5:9|49)m",
        "\x1b\\]8;;(https://example\\.com/[ab])?\x07",
    ];
    proptest::collection::vec(
        proptest::collection::vec(step, 1..4).prop_map(|parts| parts.concat()),
        1..20,
    )
}

impl ScrollSink for Vec<Row> {
    fn scrolled(&mut self, row: &Row) {
        self.push(row.clone());
    }
}

/// A screen that keeps every row that scrolls away.
pub struct TestTerminal {
    pub redacted: RedactedScreen,
    pub scrolled: Vec<Row>,
}

impl TestTerminal {
    pub fn new(size: Size) -> Self {
        Self::with(size, Redactor::default())
    }

    pub fn with(size: Size, redactor: Redactor) -> Self {
        Self { redacted: RedactedScreen::new(size, redactor, true), scrolled: Vec::new() }
    }

    pub fn feed(&mut self, output: impl AsRef<[u8]>) -> &mut Self {
        self.redacted.feed(output.as_ref(), &mut self.scrolled);
        self.redacted.refresh(&mut self.scrolled);
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.redacted.resize(Size { columns, rows }, &mut self.scrolled);
        self
    }

    pub fn screen(&self) -> &Screen {
        self.redacted.screen()
    }

    /// Without the blank rows at the end.
    pub fn text(&self) -> String {
        self.screen().text().trim_end().to_owned()
    }

    pub fn history(&self) -> Vec<String> {
        self.scrolled.iter().map(|row| row.text().trim_end().to_owned()).collect()
    }

    /// The scrollback and the screen.
    pub fn all(&self) -> String {
        self.history().iter().map(|line| format!("{line}\n")).collect::<String>() + &self.text()
    }

    pub fn cells(&self) -> Vec<Vec<Cell>> {
        let unwrapped = |row: &Row| Row { wrapped: false, ..row.clone() }.content().to_vec();
        self.screen().rows.iter().map(unwrapped).collect()
    }

    pub fn style(&self, column: usize) -> Style {
        self.screen().rows[0].cells[column].style
    }

    pub fn cursor(&self) -> (usize, usize) {
        (self.redacted.state().grid.column(), self.screen().cursor.row)
    }
}
