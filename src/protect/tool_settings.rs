//! The commands in the settings of agents, editors and hook managers.

use std::path::{Path, PathBuf};

use super::commands::{Shell, is_in};

/// A project's files that hold commands, each beneath the folder in which they run.
const PROJECTS_FILES: &str = ".mcp.json .claude/settings.json .claude/settings.local.json \
    .codex/config.toml .codex/hooks.json .gemini/settings.json opencode.json opencode.jsonc \
    .opencode/opencode.json .opencode/opencode.jsonc .aider.conf.yml .cursor/hooks.json \
    .cursor/mcp.json .vscode/mcp.json .zed/settings.json .devcontainer.json \
    .devcontainer/devcontainer.json .pre-commit-config.yaml prek.toml .envrc";

/// The user's files whose commands run in every project.
pub const USERS_FILES: &str = "~/.claude/settings.json ~/.claude.json /etc/claude-code/managed-settings.json \
    $CLAUDE_CONFIG_DIR/settings.json $CLAUDE_CONFIG_DIR/.claude.json ~/.codex/config.toml \
    ~/.codex/hooks.json $CODEX_HOME/config.toml $CODEX_HOME/hooks.json ~/.gemini/settings.json \
    $GEMINI_CLI_HOME/.gemini/settings.json ~/.config/opencode/opencode.json \
    ~/.config/opencode/opencode.jsonc $XDG_CONFIG_HOME/opencode/opencode.json $OPENCODE_CONFIG \
    ~/.aider.conf.yml ~/.cursor/hooks.json ~/.cursor/mcp.json";

/// The names that are looked for at the top of a project even while they are missing.
pub fn names() -> impl Iterator<Item = &'static str> {
    PROJECTS_FILES.split(' ').chain(["lefthook.yml", "lefthook-local.yml"])
}

/// The folder in which the commands of `file` run, if it is a file that holds some.
pub fn top_of(file: &Path) -> Option<&Path> {
    let (folder, name) = (file.parent()?, file.file_name()?.to_str()?);
    let depth = if is_in("lefthook* .lefthook*", name) && file.extension().is_some() {
        1 + usize::from(folder.ends_with(".config"))
    } else if is_in(".husky .githooks", folder.file_name()?.to_str()?) {
        2
    } else if folder.ends_with(".git/hooks") {
        3
    } else {
        names().filter(|known| file.ends_with(known)).map(|known| known.split('/').count()).max()?
    };
    file.ancestors().nth(depth)
}

/// The files that the tool runs or loads if its `file` holds `bytes`.
pub fn files_run_by(file: &Path, bytes: &[u8], shell: Shell) -> Vec<PathBuf> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    if file.extension().is_some() { Vec::new() } else { files_run_by_script(file, text, shell) }
}

fn files_run_by_script(file: &Path, text: &str, shell: Shell) -> Vec<PathBuf> {
    let first_line = text.lines().next().unwrap_or_default();
    if (first_line.starts_with("#!") && !first_line.contains("sh")) || text.contains('\0') {
        return Vec::new();
    }
    let folder = file.parent().and_then(|it| it.strip_prefix(shell.top).ok()).unwrap_or(file);
    let folder = format!("$PROJECT_DIR/{}", folder.display());
    let text = text.replace("$(dirname \"$0\")", &folder).replace("$(dirname -- \"$0\")", &folder);
    shell.files_run_by(&text)
}
