//! What undo costs, beside a shadow git repository and `nono --rollback`. `TREE` names a
//! folder whose copy takes the place of the made-up project. `UNDO_FILES` and `UNDO_STEPS` make a run
//! smaller.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::harness::{Home, Target, interleaved, median_times, memory, row, time, time_to_exit};
use crate::observation::{builds, with_toolchain, write_sources};

const OFF: &[&str] = &["--no-undo"];
const NONO_STORE: &str = ".local/state/nono";
const SHADOW: &str = "export GIT_DIR=~/shadow GIT_WORK_TREE=.; [ -d ~/shadow ] || git init -q
    git add -A && git write-tree";

fn count(variable: &str, usual: usize) -> usize {
    std::env::var(variable).ok().and_then(|text| text.parse().ok()).unwrap_or(usual)
}

fn shell(home: &Home, script: &str) -> Command {
    home.command(&["sh", "-ec", script])
}

fn printed(home: &Home, script: &str) -> String {
    String::from_utf8_lossy(&shell(home, script).output().unwrap().stdout).into_owned()
}

/// The space that `path` in the home takes, in MB.
fn space(home: &Home, path: &str) -> f64 {
    let kilobytes = printed(home, &format!("du -sk ~/{path} | cut -f1"));
    kilobytes.trim().parse().unwrap_or(f64::NAN) * 1024.0 / 1e6
}

pub fn run() {
    let real = Home::with_real_tree();
    let is_real = real.is_some();
    let home = real.unwrap_or_else(Home::new);
    if !is_real {
        write_sources(&home, count("UNDO_FILES", 25_000));
    }
    home.settle();
    let listed = printed(&home, "find . -type f | sort");
    let paths = Vec::from_iter(listed.lines());
    let files = paths.len();
    launch(&Home::new(), "an empty project");
    launch(&home, &format!("{files} files"));
    one_file(&home, &paths);
    deletion(&home, files);
    if is_real {
        return;
    }
    let home = Home::new();
    for (work, script) in builds(&home) {
        let session = |options| with_toolchain(home.session(options, &["sh", "-c", &script]));
        let [ours, off] = median_times(9, [session(&[]), session(OFF)]);
        row(work, "s", ours, ("`--no-undo`", off), Target::AtMost(1.02));
    }
}

fn launch(home: &Home, project: &str) {
    let [ours, off] =
        median_times(21, [home.session(&[], &["true"]), home.session(OFF, &["true"])]);
    row(&format!("A launch in {project}"), "s", ours, ("`--no-undo`", off), Target::AtMost(1.05));
}

fn one_file(home: &Home, paths: &[&str]) {
    const STEPS: usize = 200;
    let is_source = |path: &&str| [".rs", ".py", ".c", ".js"].iter().any(|it| path.ends_with(it));
    let sources = Vec::from_iter(paths.iter().copied().filter(is_source));
    assert!(!sources.is_empty(), "the tree has no source files");
    let edited = (0..STEPS).map(|n| sources[n * sources.len() / STEPS]);
    let edits = ["sh", "-c", "for file; do sed -i '$a x' \"$file\"; done; true", "sh"];
    let argv = Vec::from_iter(edits.into_iter().chain(edited));
    let nono = "nono run -s --allow . --rollback --rollback-all --no-rollback-prompt --";
    let nono = Vec::from_iter(nono.split(' ').chain(argv.iter().copied()));
    let stores = [".vetto/undo-1", "shadow", NONO_STORE];
    let [first, snapshot, by_nono] = interleaved(3, |which| {
        time(&mut shell(home, &format!("rm -rf ~/{}; sync -f .", stores[which])));
        time(&mut match which {
            0 => home.session(&[], &argv),
            1 => shell(home, SHADOW),
            _ => home.command(&nono),
        })
    });
    let [saved, in_shadow, in_nono] = stores.map(|store| space(home, store));
    let work = format!("A first session of {STEPS} edits among {} files", paths.len());
    row(&work, "s", first, ("the shadow repository's first snapshot", snapshot), Target::None);
    row("the same", "s", first, ("nono", by_nono), Target::None);
    row("its saved content", "MB", saved, ("the shadow repository", in_shadow), Target::None);
    row("the same", "MB", saved, ("nono", in_nono), Target::None);

    let [ours, off, shadow] = interleaved(7, |which| match which {
        0 => time(&mut home.session(&[], &argv)),
        1 => time(&mut home.session(OFF, &argv)),
        _ => {
            time(&mut shell(home, SHADOW));
            time(&mut home.command(&argv[..=edits.len()]));
            time(&mut shell(home, SHADOW))
        }
    });
    let each = (ours - off).abs() / STEPS as f64;
    row(
        "Saving a step that edits one file",
        "s",
        each,
        ("the shadow repository", shadow),
        Target::AtMost(0.02),
    );
}

fn deletion(home: &Home, files: usize) {
    time(&mut shell(home, "cp -a . ~/tree"));
    let delete = |options| {
        time(&mut shell(home, "rm -rf ./* ~/.vetto/undo-1; cp -a ~/tree/* .; sync -f ."));
        // It exits 1 if the tree has a covered secret, which stays.
        time_to_exit(&mut home.session(options, &["sh", "-c", "rm -rf ./*"]), &[0, 1])
    };
    let mut undos = Vec::new();
    let [ours, off] = interleaved(5, |which| {
        let seconds = delete(if which == 0 { &[] } else { OFF });
        undos.extend((which == 0).then(|| time(&mut home.vetto(&["undo"]))));
        seconds
    });
    let [undo] = interleaved(undos.len(), |_| undos.pop().unwrap());
    let off = ("that `rm` with `--no-undo`", off);
    row(&format!("`rm -r` of {files} files"), "s", ours, off, Target::AtMost(1.5));
    row("its undo", "s", undo, off, Target::AtMost(1.5));
}

/// The supervisor's memory after many steps that each write a file.
pub fn many_steps() {
    let (home, steps) = (Home::new(), count("UNDO_STEPS", 100_000));
    let script = format!(
        "for n in $(seq {steps}); do sh -c \"echo $n > file$((n % 1000))\"; done; echo; read end"
    );
    let mut session = home.session(&[], &["sh", "-c", &script]);
    let mut vetto =
        session.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let is_done = BufReader::new(vetto.stdout.take().unwrap()).lines().next().is_some();
    let peak = if is_done { memory(vetto.id(), "VmHWM") } else { f64::NAN };
    vetto.wait().unwrap();
    row(
        &format!("The supervisor's memory over {steps} steps"),
        "MB",
        peak,
        ("the limit", 40.0),
        Target::AtMost(1.0),
    );
}
