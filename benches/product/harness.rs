//! A throwaway home, measurement in turns, and the table.
//!
//! A figure that could not be measured is NaN, and its row says so. A peer that is missing or fails
//! neither stops the run nor counts as fast.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

/// The binary that is measured.
pub fn vetto() -> String {
    std::env::var("VETTO").unwrap_or_else(|_| env!("CARGO_BIN_EXE_vetto").to_owned())
}

/// A home with a project in it, removed when dropped.
pub struct Home {
    _root: tempfile::TempDir,
    pub home: PathBuf,
    pub project: PathBuf,
}

impl Home {
    pub fn new() -> Self {
        // Not under /tmp, which some peers replace.
        let root = tempfile::tempdir_in("/var/tmp").expect("a folder in /var/tmp");
        let (home, project) = (root.path().join("home"), root.path().join("home/project"));
        fs::create_dir_all(&project).unwrap();
        Self { _root: root, home, project }
    }

    /// With a copy of the folder that `TREE` names as its project, if that is set.
    pub fn with_real_tree() -> Option<Self> {
        let (tree, home) = (std::env::var("TREE").ok()?, Self::new());
        let copied = home.command(&["cp", "-a", &format!("{tree}/."), "."]).status();
        assert!(copied.unwrap().success(), "cannot copy {tree}");
        Some(home)
    }

    /// Writes the project to the disk, and waits until vetto would keep its folders' listings.
    pub fn settle(&self) {
        let _ = self.command(&["sync", "-f", "."]).status();
        std::thread::sleep(std::time::Duration::from_millis(3100));
    }

    /// Writes a file in the project.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Fills the project with small source files, 50 to a folder.
    pub fn write_tree(&self, files: usize) {
        for n in 0..files {
            let path = format!("src/package{}/module{}/file{n}.js", n / 1000, n / 50);
            self.write(&path, format!("export const value{n} = require('./file{}');\n", n + 1));
        }
    }

    /// `argv` in the project, with a plain environment and no input.
    pub fn command(&self, argv: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(&self.project).stdin(Stdio::null()).env_clear();
        command.env("HOME", &self.home).env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("LANG", "C.UTF-8").env("TERM", "xterm-256color").env("SHELL", "/bin/sh");
        command
    }

    /// `vetto ARGS`
    pub fn vetto(&self, args: &[&str]) -> Command {
        self.command(&[&[vetto().as_str()], args].concat())
    }

    /// `vetto run OPTIONS -- ARGV`
    pub fn session(&self, options: &[&str], argv: &[&str]) -> Command {
        self.vetto(&[&["run"], options, &["--"], argv].concat())
    }
}

impl Home {
    /// What `vetto ps --json` says.
    pub fn sessions(&self) -> Vec<serde_json::Value> {
        let listed = self.vetto(&["ps", "--json"]).output().map(|output| output.stdout);
        serde_json::from_slice(&listed.unwrap_or_default()).unwrap_or_default()
    }

    /// The supervisor of each running session.
    pub fn supervisors(&self) -> Vec<u32> {
        self.sessions().iter().filter_map(|it| Some(it["pid"].as_u64()? as u32)).collect()
    }

    /// Ends the sessions, which outlive their terminals.
    pub fn stop_sessions(&self) {
        if self.home.join(".vetto/live").exists() {
            for name in self.sessions().iter().filter_map(|session| session["name"].as_str()) {
                let _ = self.vetto(&["stop", name]).output();
            }
        }
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.stop_sessions();
    }
}

/// The seconds that `command` takes. Its output is read and dropped.
pub fn time(command: &mut Command) -> f64 {
    time_to_exit(command, &[0])
}

/// Like [`time`], for a command that succeeds with any of the exit `codes`.
pub fn time_to_exit(command: &mut Command, codes: &[i32]) -> f64 {
    let start = Instant::now();
    let Ok(output) = command.output() else { return f64::NAN };
    let seconds = start.elapsed().as_secs_f64();
    if output.status.code().is_some_and(|code| codes.contains(&code)) {
        return seconds;
    }
    let said = String::from_utf8_lossy(&output.stderr);
    eprintln!(
        "{:?}: {}: {}",
        command.get_program(),
        output.status,
        said.lines().last().unwrap_or("").escape_debug()
    );
    f64::NAN
}

/// The median of each of `N` measurements, taken in turns. One that gives NaN is not taken again.
pub fn interleaved<const N: usize>(
    rounds: usize,
    mut measure: impl FnMut(usize) -> f64,
) -> [f64; N] {
    let mut samples = [const { Vec::<f64>::new() }; N];
    for round in 0..rounds {
        // Rotate the order in each round, so that no measurement always follows the same one.
        for which in (0..N).map(|turn| (turn + round) % N) {
            if !samples[which].last().is_some_and(|last| last.is_nan()) {
                samples[which].push(measure(which));
            }
        }
    }
    samples.map(|mut taken| {
        let failed = taken.iter().any(|sample| sample.is_nan());
        taken.sort_by(f64::total_cmp);
        if failed { f64::NAN } else { taken[taken.len() / 2] }
    })
}

/// The median seconds of each command, run in turns.
pub fn median_times<const N: usize>(rounds: usize, mut commands: [Command; N]) -> [f64; N] {
    interleaved(rounds, |which| time(&mut commands[which]))
}

/// What vetto's figure, divided by the other, should be.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub fn heading(part: &str) {
    println!("\n### {part}\n\n| Work | vetto | Beside | Ratio | Target |\n|---|---|---|---|---|");
}

/// Prints a row. With `unit` "s", the figures are scaled to a fitting unit of time.
pub fn row(work: &str, unit: &str, ours: f64, (peer, theirs): (&str, f64), target: Target) {
    let digits = |figure: f64| {
        let decimals = (2.0 - figure.abs().log10().floor()).clamp(0.0, 3.0) as usize;
        format!("{figure:.decimals$}")
    };
    let show = |figure: f64| match unit {
        _ if figure.is_nan() => "not measured".to_owned(),
        "s" if figure < 1e-3 => format!("{} µs", digits(figure * 1e6)),
        "s" if figure < 1.0 => format!("{} ms", digits(figure * 1e3)),
        _ => format!("{} {unit}", digits(figure)),
    };
    let ratio = ours / theirs;
    let verdict = |met: bool| {
        if ratio.is_nan() {
            ""
        } else if met {
            ": met"
        } else {
            ": **missed**"
        }
    };
    let target = match target {
        Target::AtMost(most) => format!("at most {}x{}", digits(most), verdict(ratio <= most)),
        Target::AtLeast(least) => format!("at least {}x{}", digits(least), verdict(ratio >= least)),
        Target::None => String::new(),
    };
    let ratio = if ratio.is_nan() { String::new() } else { digits(ratio) + "x" };
    println!("| {work} | {} | {peer}: {} | {ratio} | {target} |", show(ours), show(theirs));
}

/// A figure of /proc/PID/status, such as `VmHWM` or `RssAnon`, in MB.
pub fn memory(pid: u32, figure: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = status.lines().find(|line| line.starts_with(figure));
    line.and_then(|line| line.split_whitespace().nth(1)?.parse().ok()).unwrap_or(f64::NAN) * 1024.0
        / 1e6
}
