//! Sessions that outlive their terminal: attaching beside tmux, idling, and the dashboard.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::{Home, Target, interleaved, median_times, memory, row};
use crate::pty::first_frame;
use crate::terminal::{context_switches, text};

const LAST: &str = "@@@@";
const MANY: usize = 20;

fn detached(home: &Home, name: &str, script: &str) {
    let _ = home.vetto(&["tui", "--detach", "--name", name, "--", "sh", "-c", script]).output();
}

pub fn run() {
    attach();
    let (one, many) = (Home::new(), Home::new());
    detached(&one, "last", "exec cat");
    (1..MANY).for_each(|number| detached(&many, &format!("s{number}"), "exec cat"));
    detached(&many, "last", "exec cat");

    let supervisors = many.supervisors();
    // The recording's last frames are written after a delay.
    sleep(Duration::from_secs(5));
    let switches = || supervisors.iter().map(|pid| context_switches(*pid)).sum::<f64>();
    let before = switches();
    sleep(Duration::from_secs(5));
    let all_run = if supervisors.len() == MANY { 1.0 } else { f64::NAN };
    let wake_ups = (switches() - before) / 5.0 * all_run;
    row(
        "wake-ups of twenty idle, detached sessions",
        "a second",
        wake_ups,
        ("a clock", 1.0),
        Target::AtMost(0.0),
    );
    let largest = supervisors.iter().map(|pid| memory(*pid, "VmRSS")).fold(0.0, f64::max);
    row(
        "the largest of their supervisors",
        "MB",
        largest * all_run,
        ("limit", 20.0),
        Target::AtMost(1.0),
    );

    let [few, twenty] =
        interleaved(15, |which| first_frame(&[&one, &many][which].vetto(&["tui"]), "last"));
    row(
        "the dashboard's first frame with twenty sessions",
        "s",
        twenty,
        ("with one", few),
        Target::AtMost(2.0),
    );
    let [few, twenty] = median_times(15, [one.vetto(&["ps"]), many.vetto(&["ps"])]);
    row("`vetto ps` with twenty sessions", "s", twenty, ("with one", few), Target::None);
}

fn attach() {
    let home = Home::new();
    home.write("text", text(true));
    let script = format!("head -n 11000 text; echo {LAST}; exec cat");
    detached(&home, "long", &script);
    let socket = home.home.join("tmux").to_string_lossy().into_owned();
    let tmux = |arguments: &[&str]| {
        home.command(&[&["tmux", "-u", "-f", "/dev/null", "-S", &socket], arguments].concat())
    };
    let history = ["start-server", ";", "set", "-g", "history-limit", "10000", ";"];
    let _ = tmux(&[&history[..], &["new-session", "-d", "sh", "-c", &script]].concat()).output();
    sleep(Duration::from_secs(2));
    let commands = [home.vetto(&["attach", "long"]), tmux(&["attach"])];
    let [ours, theirs] = interleaved(21, |which| first_frame(&commands[which], LAST));
    let _ = tmux(&["kill-server"]).output();
    row(
        "attach to first frame, with 10,000 lines of scrollback",
        "s",
        ours,
        ("tmux", theirs),
        Target::AtMost(0.5),
    );
}
