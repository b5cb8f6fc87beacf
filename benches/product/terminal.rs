//! The pane and `vetto run` on a terminal, with redaction and recording on, beside tmux and a bare
//! terminal.

use std::fmt::Write as _;
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::harness::{Home, Target, interleaved, memory, row};
use crate::pty::Pty;

const BYTES: usize = 20_000_000;
/// Shown when a script is ready and when it is done. The test data holds neither character.
const READY: &str = "%%%%";
const DONE: &str = "@@@@";

/// What runs each script, in the order of the figures.
const RUNNERS: [&str; 4] = ["tui", "run", "tmux", "bare"];

/// Runs `prepare` under `runner`. `script` then starts when a line is typed.
fn start(home: &Home, runner: &str, prepare: &str, script: &str) -> Option<Pty> {
    home.stop_sessions();
    let script = format!("{prepare}; echo {READY}; read -r _; {script}; echo {DONE}; read -r _");
    let socket = home.home.join(format!("tmux-{}", uuid::Uuid::now_v7().as_u128() as u32));
    let shell = ["sh", "-c", &script];
    let command = match runner {
        "bare" => home.command(&shell),
        "tmux" => {
            let start = ["tmux", "-u", "-f", "/dev/null", "-S", socket.to_str()?, "new-session"];
            let options = [";", "set", "status", "off", ";", "set", "destroy-unattached", "on"];
            home.command(&[&start[..], &shell, &options].concat())
        }
        _ => home.vetto(&[&[runner, "--"], &shell[..]].concat()),
    };
    let mut pty = Pty::start(&command)?;
    pty.wait_for(READY).then_some(pty)
}

/// The seconds from typing `keys` until `text` has come.
fn answer(pty: &mut Pty, keys: &str, text: &str) -> f64 {
    let start = Instant::now();
    let came = pty.keyboard.write_all(keys.as_bytes()).is_ok() && pty.wait_for(text);
    if came { start.elapsed().as_secs_f64() } else { f64::NAN }
}

/// Lines of words, as a build or a listing prints them.
pub fn text(colored: bool) -> String {
    let words: Vec<_> = include_str!("../../LICENSE")
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let (mut text, mut words) = (String::new(), words.iter().cycle().enumerate());
    while text.len() < BYTES {
        for (n, word) in words.by_ref().take(4 + text.len() % 17) {
            let _ = match n % 2 {
                _ if !colored => write!(text, "{word} "),
                0 => write!(text, "\x1b[38;5;{}m{word}\x1b[0m ", n % 256),
                _ => write!(text, "\x1b[1;38;2;{};{};99m{word}\x1b[0m ", n % 256, n % 251),
            };
        }
        text.push('\n');
    }
    text
}

fn measure(
    home: &Home,
    rounds: usize,
    prepare: &str,
    script: &str,
    mut take: impl FnMut(&mut Pty) -> f64,
) -> [f64; 4] {
    interleaved(rounds, |runner| {
        start(home, RUNNERS[runner], prepare, script).map_or(f64::NAN, |mut pty| take(&mut pty))
    })
}

pub fn throughput() {
    let home = Home::new();
    for (name, colored) in [("plain", false), ("coloured", true)] {
        home.write(name, text(colored));
        let speed = |pty: &mut Pty| BYTES as f64 / 1e6 / answer(pty, "\n", DONE);
        let [tui, run, tmux, bare] = measure(&home, 7, "true", &format!("cat {name}"), speed);
        let targets = if colored {
            [Target::AtLeast(2.5), Target::None]
        } else {
            [Target::None, Target::AtLeast(0.85)]
        };
        row(&format!("20 MB of {name} text in the pane"), "MB/s", tui, ("tmux", tmux), targets[0]);
        row("the same", "MB/s", tui, ("bare terminal", bare), targets[1]);
        row("the same in `vetto run`", "MB/s", run, ("bare terminal", bare), Target::None);
    }
}

pub fn latency() {
    let home = Home::new();
    home.write("text", text(true));
    let [tui, run, tmux, bare] =
        measure(&home, 3, "head -n 100 text; stty -icanon -echo", "cat", |pty| {
            answer(pty, "\n#", "#");
            let [median] = interleaved(60, |_| {
                sleep(Duration::from_millis(10));
                answer(pty, "#", "#")
            });
            median
        });
    row("key to echo in the pane, on a full screen", "s", tui, ("tmux", tmux), Target::AtMost(1.0));
    row("the same in `vetto run`", "s", run, ("bare terminal", bare), Target::None);

    let [tui, _, tmux, _] = measure(&home, 5, "trap : INT", "yes \"$(seq -s m 99)\"", |pty| {
        let start = Instant::now();
        answer(pty, "\n", "m");
        while start.elapsed() < Duration::from_millis(300) && pty.wait_for("m") {}
        answer(pty, "\x03", DONE)
    });
    row("Ctrl-C during a flood, until the screen shows it", "s", tui, ("tmux", tmux), Target::None);

    let wake_ups = ["tui", "run"].map(|runner| {
        let Some(_pty) = start(&home, runner, "true", "true") else { return f64::NAN };
        let [supervisor] = home.supervisors()[..] else { return f64::NAN };
        // The recording's last frames are written after a delay.
        sleep(Duration::from_secs(4));
        let before = context_switches(supervisor);
        sleep(Duration::from_secs(3));
        (context_switches(supervisor) - before) / 3.0
    });
    for (runner, count) in
        ["the pane, which checks its log", "`vetto run`"].into_iter().zip(wake_ups)
    {
        row(
            &format!("wake-ups while idle in {runner}"),
            "a second",
            count,
            ("a clock", 1.0),
            Target::AtMost(1.0),
        );
    }
}

/// How often the threads of a process have gone to sleep.
pub fn context_switches(pid: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let counts = threads.filter_map(|thread| {
        let status = std::fs::read_to_string(thread.path().join("status")).ok()?;
        status.lines().find_map(|line| {
            line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse::<f64>().ok()
        })
    });
    counts.sum()
}

pub fn growth() {
    let home = Home::new();
    home.write("text", text(true));
    let script = "cat text text text text text; echo '####'; read -r _; for n in $(seq 45); do cat text; done";
    let [early, late] = start(&home, "tui", "true", script).map_or([f64::NAN; 2], |mut pty| {
        ["####", DONE].map(|mark| match answer(&mut pty, "\n", mark) {
            failed if failed.is_nan() => failed,
            _ => home.supervisors().first().map_or(f64::NAN, |pid| memory(*pid, "VmHWM")),
        })
    });
    row(
        "peak memory after 1 GB of output",
        "MB",
        late,
        ("after 100 MB", early),
        Target::AtMost(1.1),
    );
    row("the same", "MB", late, ("limit", 40.0), Target::AtMost(1.0));
}
