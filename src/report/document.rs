//! Sections of prose and tables, and how they look as plain text and as Markdown.

use unicode_width::UnicodeWidthStr;

/// The most rows of one table that are printed to a terminal.
const TERMINAL_ROWS: usize = 20;
/// Cells wider than this do not widen their column, so that one long path does not spread a whole
/// table.
const MAX_COLUMN_WIDTH: usize = 60;

/// A row of a table.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { [$($cell.to_string()),*] };
}
pub(super) use cells;

/// All text in it is escaped for a terminal already.
#[derive(Clone, Debug, Default)]
pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) notes: Vec<String>,
    pub(super) tables: Vec<ReportTable>,
    /// The most rows of each table that are printed to a terminal, if not the usual number.
    pub(super) terminal_rows: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ReportTable {
    /// All empty for a table of labels and values.
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
    /// Events that the aggregate had no room for.
    pub omitted: u64,
}

impl ReportTable {
    pub fn has_header(&self) -> bool {
        self.header.iter().any(|name| !name.is_empty())
    }

    pub fn cap_note(&self) -> Option<String> {
        let events = crate::state::plural(self.omitted, "more event");
        (self.omitted > 0)
            .then(|| format!("This list reached its cap; {events} can be found only in the log."))
    }
}

impl Section {
    pub(super) fn new(title: &'static str) -> Self {
        Self { title, ..Self::default() }
    }

    pub(super) fn note(mut self, note: impl Into<Option<String>>) -> Self {
        self.notes.extend(note.into());
        self
    }

    /// Adds a table, unless it is empty.
    pub(super) fn table<const N: usize>(
        mut self,
        header: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
        omitted: u64,
    ) -> Self {
        let rows: Vec<_> = rows.into_iter().map(Vec::from).collect();
        self.tables.extend((!rows.is_empty()).then(|| ReportTable {
            header: header.into(),
            rows,
            omitted,
        }));
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.notes.is_empty() && self.tables.is_empty()
    }
}

/// `rows` in aligned columns, each line after `indent`.
pub fn columns(indent: &str, rows: &[Vec<String>]) -> String {
    let count = rows.first().map_or(0, Vec::len);
    let widest = |column: usize| {
        rows.iter().map(|row| row[column].width()).filter(|&width| width <= MAX_COLUMN_WIDTH).max()
    };
    let widths: Vec<_> = (0..count).map(|column| widest(column).unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let pad = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(width.saturating_sub(cell.width()) + 2)
        };
        format!("{indent}{}\n", row.iter().zip(&widths).map(pad).collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

/// The sections as plain text. If `rest` names a command that shows everything, long tables are cut
/// and refer to it.
pub(super) fn text(title: &str, sections: &[Section], rest: Option<&str>) -> String {
    let mut text = format!("{title}\n");
    for section in sections {
        let most = rest.map_or(usize::MAX, |_| section.terminal_rows.unwrap_or(TERMINAL_ROWS));
        text += &format!("\n{}\n", section.title);
        text.extend(section.notes.iter().map(|note| format!("  {note}\n")));
        for (index, table) in section.tables.iter().enumerate() {
            let header = table
                .has_header()
                .then(|| table.header.iter().map(|name| name.to_uppercase()).collect());
            let rows: Vec<_> =
                header.into_iter().chain(table.rows.iter().take(most).cloned()).collect();
            text += if index > 0 { "\n" } else { "" };
            text += &columns("  ", &rows);
            if table.rows.len() > most
                && let Some(rest) = rest
            {
                text +=
                    &format!("  … and {} more, which `{rest}` lists\n", table.rows.len() - most);
            }
            text.extend(table.cap_note().map(|note| format!("  {note}\n")));
        }
    }
    text
}

pub(super) fn markdown(title: &str, sections: &[Section]) -> String {
    let row = |cells: &mut dyn Iterator<Item = &str>| {
        format!("| {} |\n", cells.map(literal).collect::<Vec<_>>().join(" | "))
    };
    let mut text = format!("# {}\n", literal(title));
    for section in sections {
        text += &format!("\n## {}\n", section.title);
        text.extend(section.notes.iter().map(|note| format!("\n{}\n", literal(note))));
        for table in &section.tables {
            text += &format!(
                "\n{}|{}\n",
                row(&mut table.header.iter().copied()),
                "---|".repeat(table.header.len())
            );
            text.extend(table.rows.iter().map(|cells| row(&mut cells.iter().map(String::as_str))));
            text.extend(table.cap_note().map(|note| format!("\n{note}\n")));
        }
    }
    text
}

/// `text` as Markdown that shows exactly it: no markup, link or image.
fn literal(text: &str) -> String {
    let mut literal = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let starts_link = text[at..].starts_with("://") || c == '.' && text[..at].ends_with("www");
        if starts_link || r"\`*_[]<>|&~$#@!".contains(c) {
            literal.push('\\');
        }
        literal.push(c);
    }
    literal
}
