//! The command line that starts an agent.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Preset;

/// `command` with the preset's arguments, if it starts the agent itself. `env` is the environment
/// inside.
pub fn command_line(
    preset: Option<&Preset>,
    command: &[OsString],
    env: &[(OsString, OsString)],
) -> Vec<OsString> {
    let (preset, program, given) = match (preset, command) {
        (Some(preset), [program, given @ ..]) if program_name(program) == Some(preset.name) => {
            (preset, program, given)
        }
        _ => return command.to_vec(),
    };
    let mut line = vec![program.clone()];
    line.extend(preset.flags.iter().map(OsString::from).filter(|flag| !given.contains(flag)));
    line.extend(preset.arguments.iter().map(OsString::from));
    for provider in &preset.providers {
        if let Some((_, url)) = env.iter().find(|(name, _)| *name == *provider.url_variable) {
            let url = url.to_string_lossy();
            line.extend(provider.arguments.iter().map(|text| text.replace("{url}", &url).into()));
        }
    }
    line.extend_from_slice(given);
    line
}

/// The name of a program without its folder or extension.
pub fn program_name(program: &OsStr) -> Option<&str> {
    Path::new(program).file_stem()?.to_str()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::find_preset;

    fn words(text: &str) -> Vec<OsString> {
        text.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn arguments_go_only_to_the_agent_itself() {
        let codex = program_name(OsStr::new("/opt/bin/codex")).and_then(find_preset);
        let env = [("OPENAI_BASE_URL".into(), "http://127.0.0.1:9/v1".into())];
        let command = command_line(codex, &words("codex exec go"), &env);
        assert_eq!(command[..2], words("codex --no-daemon"));
        assert!(command.ends_with(&words("openai_base_url=\"http://127.0.0.1:9/v1\" exec go")));
        let twice = command_line(codex, &words("codex --no-daemon"), &[]);
        assert_eq!(twice.iter().filter(|word| *word == "--no-daemon").count(), 1);
        assert_eq!(command_line(codex, &words("sh -c codex"), &env), words("sh -c codex"));
    }
}
