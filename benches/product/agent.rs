//! Claude Code from launch to its prompt, and the supervisor's memory beside it.

use std::time::Instant;

use crate::harness::{Home, Target, interleaved, memory, row, time};
use crate::pty::Pty;

/// The last word of the line under Claude Code's prompt.
const READY: &str = "agents";

pub fn run() {
    let home = Home::new();
    home.write_tree(50);
    let trusted =
        format!(r#""projects": {{{:?}: {{"hasTrustDialogAccepted": true}}}}"#, home.project);
    home.write(
        "../.claude.json",
        format!(
            r#"{{"hasCompletedOnboarding": true, "hasSeenAutoDefaultNudge": true, {trusted}}}"#
        ),
    );
    let installed = !time(&mut home.command(&["claude", "--version"])).is_nan();

    let mut commands = [home.vetto(&["tui", "--", "claude"]), home.command(&["claude"])];
    for command in &mut commands {
        // No request is made before the first prompt, and none could leave this machine.
        command.env("ANTHROPIC_BASE_URL", "http://127.0.0.1:9").env("ANTHROPIC_AUTH_TOKEN", "none");
        command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        command.env("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1");
    }
    let mut supervisor = f64::NAN;
    let [ours, bare] = interleaved(9, |which| {
        let start = Instant::now();
        let Some(mut pty) = Pty::start(&commands[which]) else { return f64::NAN };
        if !installed || !pty.wait_for(READY) {
            return f64::NAN;
        }
        let seconds = start.elapsed().as_secs_f64();
        if which == 0 {
            let used = home.supervisors().into_iter().map(|pid| memory(pid, "VmHWM"));
            supervisor = used.fold(supervisor, f64::max);
            home.stop_sessions();
        }
        seconds
    });
    row("Claude Code, from launch to prompt", "s", ours, ("bare", bare), Target::AtMost(1.2));
    row(
        "the supervisor's memory beside it",
        "MB",
        supervisor,
        ("limit", 40.0),
        Target::AtMost(1.0),
    );
}
