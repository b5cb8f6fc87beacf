use std::io::Write;
use std::os::unix::fs::FileExt;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::state::{Filter, RowSet, RowTags};
use crate::store::log::STRIDE;

fn config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    }
}

fn draft((kind, n): (u8, u32)) -> Draft {
    let body = match kind {
        0 => Body::ChildStarted(ChildStarted {}),
        1 => Body::ExecObserved(Exec { path: format!("/bin/p{n}").into(), ..Exec::default() }),
        2 => Body::ChildExited(ChildExited::default()),
        3 => Body::FsDenial(Denial { expected: n % 3 == 0, ..denial(format!("/etc/{n}")) }),
        4 => Body::SecretDenial(denial(format!("/h/.ssh/{n}"))),
        5 => Body::NetRequest(NetRequest {
            host: format!("h{n}.test").into(),
            ..NetRequest::default()
        }),
        6 => Body::notice("test", format!("notice {n}")),
        _ => read(format!("/p/File{n}")).body,
    };
    body.by(Proc { pid: 2 + n % 40, ppid: 1 + n % 7, pgid: 2, comm: "sh".into() })
}

fn indexed(session: &SessionFiles) -> Log {
    let log = Log::open(session, Arc::new(|| {})).unwrap();
    wait_until(|| log.indexed());
    log
}

proptest! {
    #![proptest_config(config(2))]

    #[test]
    fn seeking_equals_playing_from_the_start(
        drafts in prop::collection::vec((0u8..9, 0u32..700), 6500..7000),
        stops in prop::collection::vec(0usize..7000, 4),
    ) {
        let (_home, mut writer, session) = writer();
        write(&mut writer, drafts.into_iter().map(draft));
        let written = writer.state().lock().unwrap().clone();
        drop(writer);
        let (log, all) = (indexed(&session), events(&session));
        let mut moved = SessionState::default();
        for stop in stops.into_iter().chain([0, STRIDE - 1, STRIDE, STRIDE + 1, all.len()]) {
            let mut played = SessionState::default();
            all.iter().take(stop).for_each(|event| played.apply(event));
            log.seek(&mut moved, stop);
            prop_assert!(log.state_at(stop) == played && moved == played, "at {stop}");
            prop_assert_eq!(log.row(stop), all.get(stop).map(|event| LogRow::Event(event.clone().into())));
            prop_assert_eq!(log.row_at(Timestamp::from_millisecond(stop as i64).unwrap()), all.len().min(stop + 1));
        }
        prop_assert!(moved == written);
        for filter in Filter::ALL {
            let members: Vec<_> = (0..all.len()).filter(|&row| RowTags::of(&all[row].body).has(filter.into())).collect();
            prop_assert_eq!(&(0..).map_while(|n| log.nth(filter, n)).collect::<Vec<_>>(), &members);
            prop_assert!(members.iter().enumerate().all(|(n, &row)| log.rank(filter, row) == n));
        }
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn any_changed_byte_breaks_the_chain_and_no_reader_minds(at in any::<prop::sample::Index>(), byte in any::<u8>(), cut in any::<bool>()) {
        let (_home, mut writer, session) = writer();
        write(&mut writer, (0..8).map(|n| draft((n, 1))).chain([ended().into()]));
        drop(writer);
        let mut bytes = fs::read(&session.log).unwrap();
        let at = at.index(bytes.len() - 1);
        prop_assume!(bytes[at] != byte);
        bytes[at] = byte;
        bytes.truncate(if cut { at } else { bytes.len() });
        fs::write(&session.log, bytes).unwrap();
        prop_assert_eq!(verify(&session, None).unwrap().exit_code(), 1);
        let log = indexed(&session);
        prop_assert_eq!(log.chain(), ChainStatus::Broken);
        prop_assert_eq!(log.state_at(usize::MAX).rows as usize, log.len());
    }

    #[test]
    fn checking_in_parts_gives_the_verdict_of_one_pass(
        edit in 0..6,
        lines in (0usize..31, 0usize..31),
        mut cuts in prop::collection::vec(0u64..14_000, 1..5),
    ) {
        let (_home, mut writer, session) = writer();
        let point = |n| Body::ScreenCheckpoint(ScreenCheckpoint { offset: n, ..Default::default() }).into();
        let drafts = (0..30).map(|n| if n % 4 == 3 { point(n) } else { read(format!("/{n}")) });
        write(&mut writer, drafts.chain([ended().into()]));
        let text = fs::read_to_string(&session.log).unwrap();
        let mut all: Vec<_> = text.lines().map(String::from).collect();
        match edit {
            0 => all.swap(lines.0, lines.1),
            1 => drop(all.remove(lines.0)),
            2 => all.insert(lines.0, all[lines.1].clone()),
            3 => all[lines.0] = all[lines.0].replace("info", "high"),
            4 => all.truncate(lines.0),
            _ => all.insert(lines.0, "\r".into()),
        }
        fs::write(&session.log, all.join("\n")).unwrap();
        cuts.sort_unstable();
        let [whole, parts] = [&[], &cuts[..]].map(|cuts| {
            let mut checker = chain::ChainChecker::default();
            checker.expect(session.head());
            verify::check_in_parts(&session.open().unwrap(), false, &mut checker, cuts.iter().copied()).unwrap();
            (checker.verdict(false), checker.checkpoints)
        });
        prop_assert_eq!(whole, parts);
    }

    #[test]
    fn any_text_comes_back_as_it_was_recorded_from_a_line_that_is_safe_to_print(text in "(?s).{0,40}") {
        let (_home, mut writer, session) = writer();
        write(&mut writer, [read(text.clone())]);
        let line = fs::read_to_string(&session.log).unwrap();
        prop_assert_eq!(crate::redact::escape(line.trim_end_matches('\n')), line.trim_end_matches('\n'));
        prop_assert_eq!(&events(&session)[0].body, &read(Redactor::default().redact(&text)).body);
    }
}

#[test]
fn search_finds_what_the_rows_show() {
    let (_home, mut writer, session) = writer();
    write(&mut writer, (0..900).map(|n| draft(((n % 9) as u8, n))));
    let log = indexed(&session);
    let scan = |select: RowSet, text: &str, pid| {
        log.scan(
            &RowQuery { select, text: text.into(), pids: Option::map(pid, |pid| vec![pid]) },
            0..log.len(),
        )
    };
    assert_eq!(scan(RowSet::All, "/P/file898", None), [898]);
    assert_eq!(scan(RowSet::All, "h5.test:0", None), [5]);
    assert_eq!(scan(RowSet::All, "connect", None).len(), 100);
    assert_eq!(scan(RowSet::All, "parent 3", None).len(), 15);
    assert_eq!(scan(RowSet::All, "sha256", None), [0; 0]);
    assert_eq!(scan(Filter::Secret.into(), "", Some(6)), [4, 364, 724]);
}

#[test]
fn a_running_session_is_followed_to_its_end_and_a_half_written_line_waits() {
    let (_home, mut writer, session) = writer();
    write(&mut writer, [read("/a")]);
    let log = indexed(&session);
    write(&mut writer, (0..5000).map(|n| read(format!("/{n}"))));
    fs::OpenOptions::new()
        .append(true)
        .open(&session.log)
        .unwrap()
        .write_all(br#"{"v":1,"eve"#)
        .unwrap();
    wait_until(|| log.len() >= 5001);
    assert_eq!((log.len(), log.chain(), log.running()), (5001, ChainStatus::Ok, true));
    drop(writer);
    wait_until(|| !log.running());
    assert_eq!(log.chain(), ChainStatus::Unfinished);
}

#[test]
fn an_edit_anywhere_turns_a_live_log_red_even_while_it_grows() {
    type Edit = fn(&Path, String);
    let edits: [(Edit, &str); 4] = [
        (
            |path, text| {
                fs::OpenOptions::new()
                    .write(true)
                    .open(path)
                    .unwrap()
                    .write_all_at(b"X", text.find("/f7\"").unwrap() as u64)
                    .unwrap()
            },
            "line 8: edited",
        ),
        (
            |path, text| fs::write(path, text.replacen("/f7\"", "/longer\"", 1)).unwrap(),
            "line 8: edited",
        ),
        (
            |path, text| {
                crate::fs::replace_private(path, text.replacen("/f7\"", "/g7\"", 1).as_bytes())
                    .unwrap()
            },
            "line 8: edited",
        ),
        (|path, text| fs::write(path, &text[..text.len() / 2]).unwrap(), "line "),
    ];
    for ((edit, fault), grows) in edits.into_iter().flat_map(|edit| [(edit, false), (edit, true)]) {
        let (_home, mut writer, session) = writer();
        write(&mut writer, (0..500).map(|n| read(format!("/f{n}"))));
        let log = Log::live(writer.folder(), Arc::new(|| {})).unwrap();
        wait_until(|| log.chain() == ChainStatus::Ok);
        // Some file systems stamp changes only once a tick.
        std::thread::sleep(Duration::from_millis(20));
        edit(&session.log, fs::read_to_string(&session.log).unwrap());
        write(&mut writer, grows.then(|| read("/more")));
        wait_until(|| {
            log.refresh();
            log.chain_break().is_some_and(|found| found.starts_with(fault))
        });
        assert_eq!(log.chain(), ChainStatus::Broken);
    }
}

#[test]
fn a_live_log_that_only_grows_stays_green() {
    let (_home, mut writer, _) = writer();
    write(&mut writer, [read("/first")]);
    let log = Log::live(writer.folder(), Arc::new(|| {})).unwrap();
    for round in 0..2000 {
        write(&mut writer, (0..round % 5).map(|n| read(format!("/{n}"))));
        log.refresh();
    }
    write(&mut writer, [ended().into()]);
    drop(writer);
    wait_until(|| {
        log.refresh();
        !log.running()
    });
    assert_eq!((log.len(), log.chain_break()), (4002, None));
}

#[test]
fn rows_of_a_file_that_was_cut_are_just_missing() {
    let (_home, mut writer, session) = writer();
    write(&mut writer, (0..4000).map(|n| read(format!("/{n}"))));
    drop(writer);
    let log = indexed(&session);
    fs::OpenOptions::new().write(true).open(&session.log).unwrap().set_len(1000).unwrap();
    assert!(log.row(0).is_some() && log.row(2999).is_none());
    assert_eq!(log.state_at(STRIDE + 500).rows, STRIDE as u64);
}

#[test]
fn an_endless_line_is_one_malformed_row() {
    let (_home, mut writer, session) = writer();
    write(&mut writer, [read("/a")]);
    let mut file = fs::OpenOptions::new().append(true).open(&session.log).unwrap();
    file.write_all(&[b"x".repeat(40 << 20), b"\n".to_vec()].concat()).unwrap();
    write(&mut writer, [read("/b")]);
    let log = indexed(&session);
    assert!(matches!(log.row(1), Some(LogRow::Malformed(Malformed { line: 2, .. }))));
    assert_eq!((log.len(), log.row(2).unwrap().describe().target.as_str()), (3, "/b"));
}
