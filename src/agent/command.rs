//! The command line that starts an agent.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Preset;

/// `command` with the preset's arguments, if it starts the agent itself.
pub fn command_line(preset: Option<&Preset>, command: &[OsString]) -> Vec<OsString> {
    let Some((preset, given)) = preset.and_then(|it| Some((it, own_arguments(it, command)?)))
    else {
        return command.to_vec();
    };
    let mut line = command[..1].to_vec();
    line.extend(preset.flags.iter().map(OsString::from).filter(|flag| !given.contains(flag)));
    line.extend(preset.arguments.iter().map(OsString::from));
    let start = line.len();
    line.extend_from_slice(given);
    preset.sandbox.turn_off(&mut line[start..]);
    line
}

/// The arguments of `command`, if it starts the preset's agent itself.
pub fn own_arguments<'a>(preset: &Preset, command: &'a [OsString]) -> Option<&'a [OsString]> {
    let (program, given) = command.split_first()?;
    (program_name(program) == Some(preset.name)).then_some(given)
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
        let command = command_line(codex, &words("codex exec go"));
        assert_eq!(command[..2], words("codex --no-daemon"));
        assert!(command.ends_with(&words("check_for_update_on_startup=false exec go")));
        let twice = command_line(codex, &words("codex --no-daemon"));
        assert_eq!(twice.iter().filter(|word| *word == "--no-daemon").count(), 1);
        let modes = "codex -s X --sandbox=X -c sandbox_mode=X --config=sandbox_mode=X -m a=b";
        let line = command_line(codex, &words(&modes.replace('X', "read-only")));
        assert!(line.ends_with(&words(&modes.replace('X', "danger-full-access"))[1..]), "{line:?}");
        assert_eq!(command_line(codex, &words("sh -c codex")), words("sh -c codex"));
    }
}
