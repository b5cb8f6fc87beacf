//! Tells an agent's own processes and servers from those of the commands that it runs.
//!
//! Any process can take any name. Use these only for decisions that are safe if it lies.

use super::{Preset, TOOLCHAINS, find_preset};
use crate::policy::Policy;
use crate::policy::pattern::starts_like;

/// In a PID namespace, the command is the reaper's first child.
const COMMAND_PID: u32 = 2;
/// Where Linux's default range of ports for `bind` to port 0 begins.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

/// Whether a process is the session's agent, and not something that the agent runs. The pids are
/// those inside the sandbox.
pub fn is_itself(policy: &Policy, comm: &str, pid: u32, parent: u32) -> bool {
    let Some(preset) = preset_of(policy) else { return false };
    // Only with a PID namespace is the command's pid known.
    let may_be_command = !policy.capabilities().own_pids || [pid, parent].contains(&COMMAND_PID);
    let is_interpreter = || preset.interpreter_names.iter().any(|name| starts_like(name, comm));
    comm.starts_with(preset.name) || may_be_command && is_interpreter()
}

/// Whether a tool contacts `host` unasked. A browser does that from processes with no telling name.
pub fn is_tools_background_host(host: &str) -> bool {
    TOOLCHAINS.background_hosts.iter().any(|rule| rule.to_string() == host)
}

/// Whether a server in the process named `comm` is one that an agent runs for its own use.
pub fn is_own_server(comm: &str) -> bool {
    find_preset(comm).is_some_and(|preset| preset.own_servers)
}

/// Whether the session's agent may be listening on `port` for its own use.
pub fn may_be_own_port(policy: &Policy, port: u16) -> bool {
    port >= FIRST_EPHEMERAL_PORT && preset_of(policy).is_some_and(|preset| preset.own_servers)
}

fn preset_of(policy: &Policy) -> Option<&'static Preset> {
    find_preset(policy.agent.as_deref()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_agent(name: &str) -> Policy {
        Policy { agent: Some(name.into()), ..Policy::default() }
    }

    #[test]
    fn an_interpreter_is_the_agent_only_as_the_command_or_its_child() {
        let gemini = with_agent("gemini");
        assert!(is_itself(&gemini, "node-MainThread", 2, 1) && is_itself(&gemini, "node", 9, 2));
        assert!(!is_itself(&gemini, "node", 20, 9) && !is_itself(&gemini, "curl", 9, 2));
        assert!(!is_itself(&with_agent("claude"), "node", 9, 2));
        assert!(is_itself(&with_agent("claude"), "claude.exe", 20, 9));
    }

    #[test]
    fn only_a_preset_that_says_so_has_servers_of_its_own() {
        assert!(is_own_server("codex") && !is_own_server("claude") && !is_own_server("node"));
        assert!(may_be_own_port(&with_agent("codex"), 40000));
        assert!(!may_be_own_port(&with_agent("codex"), 3000));
        assert!(!may_be_own_port(&with_agent("claude"), 40000));
    }
}
