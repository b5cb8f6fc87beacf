use std::sync::atomic::{AtomicU32, Ordering};

use super::*;
use crate::event::{Decision, Sink};

fn recorder() -> (TempDir, Arc<Recorder>, SessionFiles, Arc<AtomicU32>) {
    let (home, writer, session) = writer();
    let failures = Arc::new(AtomicU32::new(0));
    let counter = Arc::clone(&failures);
    let on_failure = Arc::new(move || {
        counter.fetch_add(1, Ordering::Relaxed);
    });
    let recorder =
        Recorder::start(writer, RecorderHooks { on_change: Arc::new(|| {}), on_failure }).unwrap();
    (home, recorder, session, failures)
}

#[test]
fn a_denial_is_written_at_once_after_all_before_it_and_its_repeats_follow_merged() {
    let (_home, recorder, session, _) = recorder();
    recorder.emit(read("/p/a"));
    recorder.emit(Body::FsDenial(denial("/x")).into());
    let kinds: Vec<_> = events(&session).iter().map(|event| event.body.kind().to_owned()).collect();
    assert_eq!(kinds, ["file_observed", "fs_denial"]);

    (0..1000).for_each(|_| recorder.emit(Body::FsDenial(denial("/x")).into()));
    let repeats =
        || events(&session).iter().filter_map(|event| event.body.denial()?.count).sum::<u64>();
    wait_until(|| repeats() == 1000);
    let all = events(&session);
    assert!(all.len() < 100 && all[1].corr.is_some());
    assert!(all[2..].iter().all(|repeat| repeat.corr == all[1].corr));
    recorder.close([]);
}

#[test]
fn bursts_from_many_threads_lose_nothing_and_keep_each_thread_in_order() {
    let (_home, recorder, session, _) = recorder();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let recorder = &recorder;
            scope.spawn(move || {
                (0..3000).for_each(|n| recorder.emit(read(format!("{thread} {n}"))))
            });
        }
    });
    recorder.close([ended()]);
    let mut next = [0; 4];
    for event in events(&session) {
        if let Body::FileObserved(file) = event.body {
            let thread = usize::from(file.path.as_str().as_bytes()[0] - b'0');
            assert_eq!(file.path.as_str(), format!("{thread} {}", next[thread]));
            next[thread] += 1;
        }
    }
    assert_eq!((next, verify(&session, None).unwrap().exit_code()), ([3000; 4], 0));
}

#[test]
fn a_flood_of_distinct_denials_is_counted_and_hides_no_secret() {
    let (_home, writer, session) = writer();
    let hooks = RecorderHooks { on_change: Arc::new(|| {}), on_failure: Arc::new(|| {}) };
    let recorder = Recorder::with_burst(writer, hooks, 200).unwrap();
    for n in 0..20_000 {
        recorder.emit(Body::FsDenial(denial(format!("/etc/{n}"))).into());
        if n % 50 == 0 {
            recorder.emit(Body::SecretDenial(denial(format!("/h/.ssh/{n}"))).into());
        }
    }
    recorder.close([ended()]);
    let mut state = SessionState::default();
    assert_eq!(fold(&session, &mut state, |_| {}).unwrap().exit_code(), 0);
    let count =
        |kind| events(&session).iter().filter(|event| event.body.kind() == kind).count() as u64;
    assert_eq!(count("secret_denial"), 400);
    assert!(state.lost > 0 && state.degraded());
    assert_eq!((count("fs_denial") + state.lost_denials, state.gaps()), (20_000, state.lost));
}

#[test]
fn a_name_that_holds_a_key_is_dropped_but_still_an_alarm() {
    let (_home, recorder, session, _) = recorder();
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";
    let name = format!("/x/-----BEGIN {0}-----\n{body}\n-----END {0}-----", "PRIVATE KEY");
    recorder.emit(Body::FsDenial(denial(name)).into());
    let (writer, _) = recorder.close([]).unwrap();
    let dropped = RedactionDrop { r#type: "fs_denial".into(), decision: Some(Decision::Deny) };
    assert_eq!(events(&session)[0].body, Body::RedactionDrop(dropped));
    assert_eq!(writer.state().lock().unwrap().denial_counts().alarms(), 1);
}

#[test]
fn a_deleted_log_is_a_failure_and_is_written_anew() {
    let (_home, recorder, session, failures) = recorder();
    recorder.emit(Body::notice("test", "before").into());
    fs::remove_dir_all(session.folder.as_ref().unwrap()).unwrap();
    (0..2).for_each(|_| recorder.emit(Body::notice("test", "after").into()));
    let (_, failure) = recorder.close([ended()]).unwrap();
    assert_eq!(failures.load(Ordering::Relaxed), 1);
    assert!(failure.unwrap().contains("was deleted"));
    let kinds: Vec<_> = events(&session).iter().map(|event| event.body.kind().to_owned()).collect();
    assert_eq!(kinds, ["notice", "notice", "notice", "backend_error", "session_ended"]);
    assert_eq!(verify(&session, None).unwrap().exit_code(), 0);
}

#[test]
fn the_lock_tells_a_running_session_from_a_dead_one() {
    let (_home, mut writer, session) = writer();
    write(&mut writer, [read("/a")]);
    assert_eq!(verify(&session, None).unwrap().status, ChainStatus::Ok);
    drop(writer);
    assert_eq!(verify(&session, None).unwrap().status, ChainStatus::Unfinished);
}

#[test]
fn checkpoints_pin_the_recording() {
    let (_home, mut writer, session) = writer();
    let point = |offset, part: &[u8]| {
        Body::ScreenCheckpoint(ScreenCheckpoint { offset, time: 0.0, digest: Digest::of(part) })
            .into()
    };
    write(&mut writer, [point(4, b"one\n"), point(8, b"two\n"), ended().into()]);
    let cast = writer.folder().join(CAST);
    let fault = |content: &str| {
        fs::write(&cast, content).unwrap();
        verify(&session, None).unwrap().fault.map(|fault| fault.to_string())
    };
    assert_eq!(fault("one\ntwo\n"), None);
    assert!(
        fault("one\ntwx\n")
            .unwrap()
            .starts_with("line 2: screen.cast was edited between bytes 4 and 8")
    );
    assert!(fault("on").unwrap().starts_with("line 1: screen.cast was cut"));
    assert!(fault("one\ntwo\nmore\n").unwrap().starts_with("line 2: screen.cast goes on"));
    fs::remove_file(&cast).unwrap();
    assert_eq!(verify(&session, None).unwrap().exit_code(), 1);
}
