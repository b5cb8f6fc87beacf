//! What it costs to stop a guard hook at each of its system calls.

use crate::harness::{Home, Target, median_times, row};

const CALLS: u32 = 50;
/// Each guard's interpreter, file and script. It reads a tool call, and lets it through.
const GUARDS: [(&str, &str, &str); 3] = [
    ("bash", "guard.sh", "! jq -r .tool_input.command | grep -q 'rm -rf'"),
    (
        "python3",
        "guard.py",
        "import json, pathlib, re, sys\n\
        sys.exit(bool(re.search('rm -rf', json.load(sys.stdin)['tool_input']['command'])))",
    ),
    (
        "node",
        "guard.js",
        "process.exit(+/rm -rf/.test(JSON.parse(require('fs').readFileSync(0)).tool_input.command))",
    ),
];

pub fn run() {
    for (interpreter, file, script) in GUARDS {
        let (home, command) = (Home::new(), format!("{interpreter} {file}"));
        home.write(file, script);
        home.write("call.json", r#"{"tool_input": {"command": "ls"}}"#);
        let hooks = serde_json::json!([{"hooks": [{"type": "command", "command": command}]}]);
        let settings = serde_json::json!({"hooks": {"PreToolUse": hooks}});
        home.write("../.claude/settings.json", settings.to_string());
        let calls = format!("for n in $(seq {CALLS}); do sh -c '{command}' < call.json; done");
        let argv = ["sh", "-ec", &calls];
        let commands = [
            home.session(&["--agent", "claude"], &argv),
            home.session(&[], &argv),
            home.command(&argv),
        ];
        let [guard, watched, bare] = median_times(7, commands).map(|it| it / f64::from(CALLS));
        row(&format!("a guard in `{interpreter}`"), "s", guard, ("bare", bare), Target::None);
        row("the same, as an ordinary command", "s", watched, ("bare", bare), Target::None);
    }
}
