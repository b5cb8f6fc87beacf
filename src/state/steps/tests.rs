use super::*;
use crate::agent::find_preset;
use crate::event::meta::{Exec, Role};

/// The exec of `line`, which is split as a shell would.
fn described(agent: &str, comm: &str, line: &str) -> (Exec, Option<String>) {
    let argv = shlex::split(line).unwrap();
    let command = CommandLine::new("/usr/bin/program", comm, &argv, find_preset(agent));
    let mut exec = Exec { argv0: argv[0].as_str().into(), ..Exec::default() };
    command.describe(&mut exec);
    (exec, command.script())
}

#[test]
fn a_name_holds_only_the_program_and_words_of_the_table() {
    for (comm, line, name) in [
        ("git", "git -C sub -c a.b=push clean -fdx secret", "git clean -f -d -x"),
        ("git", "git clean -fpassword", "git clean"),
        ("git", "git stash clear", "git stash clear"),
        ("git", "git commit -m --hard", "git commit"),
        ("git", "git hunter2 push", "git"),
        ("git", "git push --force-with-lease=main:abc origin", "git push --force-with-lease"),
        ("npm", "/usr/bin/env node /opt/bin/npm run build hunter2", "npm run build"),
        ("deploy-to-stagi", "/bin/sh ./deploy-to-staging.sh hunter2", "deploy-to-staging.sh"),
        ("node", "node hunter2.js", "node"),
        ("python3", "python3 -m pytest -k hunter2", "python3 pytest"),
        ("rm", "rm -rf -- -R", "rm -r -f"),
        ("bash", "bash -lc 'cd x && echo hunter2 > y'", "echo"),
        ("bash", "bash -euo pipefail -c 'echo hunter2'", "echo"),
        ("bash", "bash script -c 'echo hunter2'", "bash"),
        ("bash", "bash -c 'hunter2'", "bash"),
    ] {
        assert_eq!(described("", comm, line).0.name(), name, "{line}");
    }
}

#[test]
fn each_way_to_force_a_push_is_seen_and_nothing_else() {
    let forces = |arguments| described("", "git", &format!("git {arguments}")).0.force_push;
    for arguments in
        ["push -f", "push -uf o m", "push o +main", "-C x push --force", "push --mirror"]
    {
        assert!(forces(arguments), "{arguments}");
    }
    for arguments in ["push", "push -u o main", "push -f --dry-run", "fetch o +main", "clean -f"] {
        assert!(!forces(arguments), "{arguments}");
    }
}

#[test]
fn the_models_command_is_taken_out_of_the_agents_preamble() {
    let command = "echo 'a' && eval b && pwd -P >| c";
    let quoted = shlex::try_quote(command).unwrap();
    for (agent, script) in [
        ("claude", format!("__cc_lib_x=1 && eval {quoted} < /dev/null && pwd -P >| /tmp/cwd")),
        ("gemini", format!("(\n  trap 'jobs' EXIT\n{command}\n)\n__code=$?")),
        ("codex", command.to_owned()),
    ] {
        let line = format!("/bin/bash -c {}", shlex::try_quote(&script).unwrap());
        let (exec, script) = described(agent, "bash", &line);
        assert_eq!((exec.role, script.as_deref()), (Role::Shell, Some(command)), "{agent}");
    }
    assert_eq!(described("claude", "bash", "bash -c __cc_lib_x=1").0.role, Role::Housekeeping);
    assert_eq!(described("gemini", "node", "node --max-heap /opt/gemini").0.role, Role::Agent);
}
