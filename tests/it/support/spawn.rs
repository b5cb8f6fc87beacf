//! Starts a command on a terminal of its own. The benchmark uses this file too.

use std::process::{Child, Command};

use portable_pty::{CommandBuilder, MasterPty, PtySize, native_pty_system};

/// Starts `command` as the session leader of a new terminal. It gets only the variables that were
/// set on `command`, and none of this process's.
pub fn on_terminal(
    command: &Command,
    columns: u16,
    rows: u16,
) -> Result<(Box<dyn MasterPty + Send>, Child), Box<dyn std::error::Error>> {
    let mut builder = CommandBuilder::new(command.get_program());
    builder.args(command.get_args());
    builder.cwd(command.get_current_dir().ok_or("the command has no working directory")?);
    builder.env_clear();
    for (name, value) in command.get_envs() {
        if let Some(value) = value {
            builder.env(name, value);
        }
    }
    let pair =
        native_pty_system().openpty(PtySize { rows, cols: columns, ..PtySize::default() })?;
    let child: Box<dyn portable_pty::Child> = pair.slave.spawn_command(builder)?;
    // The standard library's exit status tells a signal from exit code 1.
    let child = child.downcast().map_err(|_| "not a child process")?;
    Ok((pair.master, *child))
}
