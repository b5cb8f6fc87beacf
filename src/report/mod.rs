//! The summary of a session: one [`Report`], in several formats.

pub mod compare;
pub mod digest;
mod document;
mod findings;
mod html;
mod model;
mod policy;
mod recap;
pub mod reconstruct;
mod sarif;
mod sections;
pub mod signature;
mod work;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde::Serialize;

use document::Section;
pub use document::columns;
pub use model::Report;

use crate::event::{Operational, inert_json};
use crate::store::{Error, SessionFiles, cannot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    /// Markdown
    Md,
    /// One self-contained page with a timeline
    Html,
    /// SARIF 2.1.0
    Sarif,
}

impl Format {
    /// The format that a file's name suggests, or else JSON.
    pub fn of(path: &Path) -> Self {
        let name = path.to_string_lossy().to_lowercase();
        match name.trim_end_matches(".json").rsplit('.').next() {
            Some("sarif") => Self::Sarif,
            _ if name.ends_with(".json") => Self::Json,
            Some("md" | "markdown") => Self::Md,
            Some("html" | "htm") => Self::Html,
            _ => Self::Json,
        }
    }
}

// Where a session's record goes besides `$VETTO_HOME`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Record")]
pub struct RecordOptions {
    /// Also write the events to this file, as they happen
    #[arg(long, value_name = "FILE", value_parser = crate::store::Output::option())]
    pub jsonl: Option<PathBuf>,
    /// Also write the report to this file: JSON, or as its name ends in .md, .html or .sarif
    #[arg(long, value_name = "FILE", value_parser = crate::store::Output::option())]
    pub report: Option<PathBuf>,
    /// Also send denials and other notable events to journald
    #[arg(long)]
    pub system_log: bool,
    /// Sign the reports with your Ed25519 key, which is made on first use
    #[arg(long)]
    pub sign_reports: bool,
    /// Keeps the record beneath this folder and out of the history, so that it is never the latest.
    #[arg(skip)]
    pub unlisted_in: Option<PathBuf>,
}

impl Report {
    /// The text of the report of `session`.
    pub fn render(&self, format: Format, session: &SessionFiles) -> Result<String, Error> {
        let unwritable = cannot("make a report of", &session.log);
        match format {
            Format::Json => json(self).map_err(unwritable),
            Format::Sarif => json(&sarif::log(self)).map_err(unwritable),
            Format::Md => Ok(document::markdown(&self.title(), &self.all_sections())),
            Format::Html => html::page(self, session).map_err(unwritable),
        }
    }

    /// A path beneath the project as `./…`, and one beneath the home as `~/…`.
    pub fn shorten(&self, path: &Operational) -> Operational {
        let project = self.session.started.as_ref().map(|started| started.project.as_str());
        let home = self.policy.as_ref().and_then(|policy| policy.effective.0["home"].as_str());
        let beneath = |(root, short): (Option<&str>, &str)| {
            let rest =
                Path::new(path.as_str()).strip_prefix(root.filter(|root| root.len() > 1)?).ok()?;
            Some(Path::new(short).join(rest).as_path().into())
        };
        [(project, "."), (home, "~")].into_iter().find_map(beneath).unwrap_or_else(|| path.clone())
    }

    /// Whether the session was fully observed, with nothing destroyed, refused, lost, held back or left behind.
    pub fn is_clean(&self) -> bool {
        recap::is_clean(self)
    }

    /// The few escaped lines that are printed after a session.
    pub fn recap(&self) -> Vec<String> {
        recap::lines(self)
    }

    fn title(&self) -> String {
        format!("vetto session {}", self.session_id)
    }

    fn all_sections(&self) -> Vec<Section> {
        let mut sections = sections::all(self);
        let policy = policy::section(self);
        if !policy.is_empty() {
            sections.push(policy);
        }
        sections
    }

    /// For a terminal: the first rows of each section.
    pub fn text(&self) -> String {
        document::text(
            &self.title(),
            &sections::all(self),
            Some(&format!("vetto report {}", self.argument)),
        )
    }
}

/// `value` as indented JSON that is safe to print.
pub fn json(value: &impl Serialize) -> std::io::Result<String> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    Ok(if let Cow::Owned(inert) = inert_json(&text) { inert } else { text })
}
