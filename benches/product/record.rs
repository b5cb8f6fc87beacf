//! Writing and reading the record: a million events, ten thousand sessions.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::harness::{Home, Target, interleaved, median_times, memory, row, time};
use crate::logs::SampleSession;
use crate::pty::{Pty, first_frame};

/// One frame at 60 a second.
const FRAME: f64 = 1.0 / 60.0;

pub fn run() {
    let home = Home::new();
    let model = SampleSession::record(&home);
    let head = model.write_log(&home.project.join("large.jsonl"), 1_000_000);
    model.write_log(&home.project.join("small.jsonl"), 100);

    let verify = home.vetto(&["audit", "--verify-chain", "large.jsonl", "--head", &head]);
    let [ours, openssl] =
        median_times(3, [verify, home.command(&["openssl", "dgst", "-sha256", "large.jsonl"])]);
    row(
        "`audit --verify-chain`, 1,000,000 events",
        "s",
        ours,
        ("`openssl dgst`", openssl),
        Target::AtMost(2.0),
    );

    let [ours] =
        median_times(3, [home.vetto(&["events", "large.jsonl", "--filter", "deny", "--json"])]);
    let jq =
        time(&mut home.command(&["jq", "-c", r#"select(.decision == "deny")"#, "large.jsonl"]));
    row("`events --filter deny --json`", "s", ours, ("jq", jq), Target::AtMost(0.1));

    let replay = |log| home.vetto(&["replay", log, "--paused"]);
    let [large, small] = interleaved(9, |which| {
        first_frame(&replay(["large.jsonl", "small.jsonl"][which]), "chain:")
    });
    row("replay's first frame", "s", large, ("100 events", small), Target::AtMost(3.0));

    let size = fs::metadata(home.project.join("large.jsonl")).unwrap().len() as f64 / 1e6;
    let (used, [seek, filter]) = browse(&replay("large.jsonl"));
    row("a seek in it", "s", seek, ("one frame", FRAME), Target::AtMost(1.0));
    row("a change of filter", "s", filter, ("one frame", FRAME), Target::AtMost(1.0));
    row("replay's memory, mapped pages aside", "MB", used, ("the log", size), Target::AtMost(0.25));

    let homes = [10_000, 10].map(|count| model.home_with_sessions(count));
    let [many, few] = median_times(15, homes.each_ref().map(|home| home.vetto(&["audit"])));
    row("`audit` over 10,000 sessions", "s", many, ("10 sessions", few), Target::AtMost(3.0));
    let [many, few] =
        interleaved(15, |which| first_frame(&homes[which].vetto(&["tui"]), "protection"));
    row("the browser's first frame", "s", many, ("10 sessions", few), Target::AtMost(3.0));
}

/// Seeks and changes the filter in a replay, after it has checked its log. Returns its peak memory,
/// and the seconds from key to frame for each of the two.
fn browse(command: &Command) -> (f64, [f64; 2]) {
    let mut pty = Pty::start(command).expect("vetto starts");
    let pid = pty.child.id();
    let user = move || {
        if !(pty.wait_for("ok") && pty.keyboard.write_all(b"1G").is_ok() && pty.wait_for("ended")) {
            return [f64::NAN; 2];
        }
        interleaved(8, |which| {
            pty.drain();
            let start = Instant::now();
            let drawn = pty.keyboard.write_all([&b"\x1b[D"[..], b"f"][which]).is_ok()
                && pty.wait_for("\x1b");
            if drawn { start.elapsed().as_secs_f64() } else { f64::NAN }
        })
    };
    let (user, mut most) = (std::thread::spawn(user), f64::NAN);
    while !user.is_finished() {
        most = most.max(memory(pid, "RssAnon"));
        std::thread::sleep(Duration::from_millis(5));
    }
    (most, user.join().unwrap())
}

/// The supervisor's memory after a tenth of a million renames, and after all of them.
pub fn flood() {
    const RENAMES: &str = "
import os, sys
for n in range(1_000_000):
    os.rename(f'{n}.js', f'{n + 1}.js')
    if n in (100_000, 999_999): print(flush=True); sys.stdin.readline()";
    let home = Home::new();
    home.write("0.js", "");
    let mut session = home.session(&[], &["python3", "-c", RENAMES]);
    let mut child =
        session.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut marks = BufReader::new(child.stdout.take().unwrap()).lines();
    let [early, late] = [(); 2].map(|()| {
        let used = marks.next().map_or(f64::NAN, |_| memory(child.id(), "VmHWM"));
        let _ = child.stdin.as_mut().unwrap().write_all(b"\n");
        used
    });
    child.wait().unwrap();
    let work = "the supervisor after a million renames";
    row(work, "MB", late, ("after a tenth", early), Target::AtMost(1.1));
    row(work, "MB", late, ("limit", 40.0), Target::AtMost(1.0));
}
