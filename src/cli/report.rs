//! `vetto report`: write a session's report, compare two sessions, or check a signature.

use std::path::{Path, PathBuf};

use super::audit::{locate, print, read_report};
use super::failure::FAILED;
use super::{Exit, Failure};
use crate::policy::{expand_home, vetto_home};
use crate::report::compare::Comparison;
use crate::report::signature::{self, Signer};
use crate::report::{self, Format, Report};
use crate::store::{self, Output};

#[derive(clap::Args)]
pub struct Args {
    /// A name, an id or its start or last eight digits, a session folder or a JSONL file [default: the latest]
    session: Option<String>,
    /// The format [default: by the output file's extension, or else md]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE", value_parser = Output::option())]
    output: Option<PathBuf>,
    /// Put a signature beside the output file
    #[arg(long, requires = "output")]
    sign_reports: bool,
    /// Compare B with the baseline A, each a session or a JSON report. Exits 1 for a new denial, host or downgrade
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set, conflicts_with = "session")]
    compare: Vec<String>,
    /// Check this report against FILE.sig. Exits 1 if it was changed or another key signed it
    #[arg(long, value_name = "FILE", requires = "key", conflicts_with_all = ["session", "format", "output", "compare"])]
    verify_signature: Option<PathBuf>,
    /// The signer's public key, from their ~/.vetto/signing.pub
    #[arg(long, value_name = "PUBLIC", requires = "verify_signature")]
    key: Option<PathBuf>,
}

pub fn run(args: Args) -> Exit {
    if let (Some(file), Some(key)) = (&args.verify_signature, &args.key) {
        return if signature::verify(&expand_home(file), &expand_home(key))? {
            print("signature: ok: the holder of this key wrote the report as it is\n", 0)
        } else {
            print("signature: BAD: the report was changed, or another key signed it\n", 1)
        };
    }
    let output = args.output.as_deref().map(Output::prepare).transpose()?;
    let format = args.format.or(args.output.as_deref().map(Format::of));
    let (text, code) = if let [baseline, candidate] = args.compare.as_slice() {
        compare(baseline, candidate, format)?
    } else {
        let session = locate(args.session.as_deref())?;
        let real = |path: &PathBuf| path.canonicalize().ok();
        if args.output.as_ref().and_then(real).is_some_and(|path| Some(path) == real(&session.log))
        {
            return Err(Failure::usage("the report would replace the log that it is made from"));
        }
        (super::audit::report_of(&session)?.render(format.unwrap_or(Format::Md), &session)?, 0)
    };
    let Some(output) = output else { return print(&text, code) };
    output.replace(text.as_bytes())?;
    if args.sign_reports {
        let signed = Signer::of(&vetto_home()?)?.sign(text.as_bytes());
        Output::prepare(&signature::beside(&output.path))?.replace(&signed[..])?;
    }
    Ok(code)
}

fn compare(
    baseline: &str,
    candidate: &str,
    format: Option<Format>,
) -> Result<(String, u8), Failure> {
    let comparison = Comparison::of(&load(baseline)?, &load(candidate)?);
    let text = match format {
        None => comparison.text(),
        Some(Format::Md) => comparison.markdown(),
        Some(Format::Json) => report::json(&comparison)?,
        Some(Format::Html | Format::Sarif) => {
            return Err(Failure::usage("a comparison can be written as json or md"));
        }
    };
    Ok((text, u8::from(!comparison.new.is_empty())))
}

/// The JSON report in the file `name`, or else a new one of the session that it names.
fn load(name: &str) -> Result<Report, Failure> {
    let text = (!name.ends_with(".jsonl")).then(|| read_report(Path::new(name)).ok()).flatten();
    let unreadable = match text.as_deref().map(Report::parse).transpose() {
        Ok(Some(report)) => return Ok(report),
        parsed => parsed.err(),
    };
    let read = store::locate(&vetto_home()?, Some(name)).and_then(|session| Report::read(&session));
    match (read, unreadable) {
        (Ok(report), _) if report.chain.events > 0 => Ok(report),
        (Ok(_), _) => Err(Failure::new(FAILED, format!("{name} is empty"))),
        (Err(store::Error::NotALog(_)), Some(why)) => {
            Err(Failure::new(FAILED, format!("{name} is neither a log nor a JSON report: {why}")))
        }
        (Err(error), _) => Err(error.into()),
    }
}
