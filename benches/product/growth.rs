//! Every other command, on a usual input and on ten times as much. None may grow faster than its job.

use crate::harness::{Home, Target, median_times, row, time};
use crate::logs::SampleSession;

const ON_A_LOG: &[&str] = &[
    "events log.jsonl",
    "events log.jsonl --json",
    "audit log.jsonl",
    "audit log.jsonl --recap",
    "report log.jsonl --format json",
    "report log.jsonl --format md",
    "report log.jsonl --format html",
    "report log.jsonl --format sarif",
    "report --compare log.jsonl log.jsonl",
    "why-denied /etc/x log.jsonl",
    "reconstruct --tree log.jsonl",
    "reconstruct --policy log.jsonl",
];
const ON_SESSIONS: &[&str] =
    &["audit --digest", "audit --query /etc/x", "prune --max-size 1K --dry-run"];
const ON_A_PROJECT: &[&str] =
    &["policy show", "policy explain src", "run --dry-run -- true", "review", "verify", "doctor"];
const ON_CHANGES: &[&str] =
    &["diff edits", "diff edits --stat", "diff edits --json", "undo edits --dry-run"];
const ON_A_REPOSITORY: &[&str] = &["run --worktree side -- true"];
const ON_NOTHING: &[&str] = &["secret list", "completions bash", "man"];

pub fn run() {
    let model = SampleSession::record(&Home::new());
    let homes = [10, 1].map(|times| {
        let home = model.home_with_sessions(100 * times);
        model.write_log(&home.project.join("log.jsonl"), 10_000 * times);
        home.write_tree(2_000 * times);
        let commit =
            "git init -q; git add src; git -c user.name=a -c user.email=a commit -qm first";
        time(&mut home.command(&["sh", "-ec", commit]));
        let edit = "find src -name '*0.js' -exec sed -i s/const/let/ {} +";
        time(&mut home.session(&["--name", "edits"], &["sh", "-c", edit]));
        home
    });
    let inputs = [
        (ON_A_LOG, "100,000 events"),
        (ON_SESSIONS, "1,000 sessions"),
        (ON_A_PROJECT, "20,000 files"),
        (ON_CHANGES, "2,000 changed files"),
        (ON_A_REPOSITORY, "20,000 tracked files"),
        (ON_NOTHING, "all of these"),
    ];
    for (commands, input) in inputs {
        for command in commands {
            let args: Vec<&str> = command.split(' ').collect();
            let [large, usual] = median_times(3, homes.each_ref().map(|home| home.vetto(&args)));
            row(
                &format!("`{command}`, {input}"),
                "s",
                large,
                ("a tenth", usual),
                Target::AtMost(11.0),
            );
        }
    }
}
