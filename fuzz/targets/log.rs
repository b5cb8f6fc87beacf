//! The reader of event logs, the fold, the chain check and every report.
#![no_main]

use vetto::report::{Format, Report};
use vetto::state::SessionState;
use vetto::store::{SessionFiles, fold, verify};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    vetto_fuzz::with_file("events.jsonl", bytes, |path| {
        let session = SessionFiles::lone(&path);
        let _ = verify(&session, None);
        let _ = fold(&session, &mut SessionState::default(), |row| {
            vetto_fuzz::assert_inert(&row.describe().to_string());
            row.detail().iter().for_each(|(_, value)| vetto_fuzz::assert_inert(value));
        });
        let Ok(report) = Report::read(&session) else { return };
        vetto_fuzz::assert_inert(&report.text());
        for format in [Format::Json, Format::Md, Format::Html, Format::Sarif] {
            vetto_fuzz::assert_inert(&report.render(format, &session).unwrap_or_default());
        }
    });
});
