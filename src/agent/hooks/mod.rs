//! The commands in the settings of agents, editors and hook managers, and the files that they run.

mod dotenv;
mod shell;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub use dotenv::{configures_agent, is_dotenv};
pub use shell::{Shell, is_launcher, without_arrays_of_paths};

use crate::formats::Format;
use crate::formats::names::is_in;

/// The files that hold commands, each beneath the folder in which these run. At the top of the
/// project they are looked for even while they are missing.
const PROJECTS_FILES: &str = ".mcp.json .claude/settings.json .claude/settings.local.json \
    .codex/config.toml .codex/hooks.json .gemini/settings.json opencode.json opencode.jsonc tui.json \
    .opencode/opencode.json .opencode/opencode.jsonc .aider.conf.yml .cursor/hooks.json \
    .cursor/mcp.json .vscode/mcp.json .zed/settings.json .devcontainer.json \
    .devcontainer/devcontainer.json .pre-commit-config.yaml prek.toml lefthook.yml \
    lefthook-local.yml .envrc mise.toml .mise/config.toml mise/config.toml .config/mise/config.toml";

pub const GIT_HOOKS: &str = "applypatch-msg commit-msg fsmonitor-watchman post-applypatch post-checkout \
    post-commit post-index-change post-merge post-receive post-rewrite post-update pre-applypatch \
    pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase pre-receive prepare-commit-msg \
    proc-receive push-to-checkout reference-transaction sendemail-validate update";

/// The user's files whose commands run in every project.
pub const USERS_FILES: &str = "~/.claude/settings.json ~/.claude.json /etc/claude-code/managed-settings.json \
    $CLAUDE_CONFIG_DIR/settings.json $CLAUDE_CONFIG_DIR/.claude.json ~/.codex/config.toml \
    ~/.codex/hooks.json $CODEX_HOME/config.toml $CODEX_HOME/hooks.json ~/.gemini/settings.json \
    $GEMINI_CLI_HOME/.gemini/settings.json ~/.config/opencode/opencode.json \
    ~/.config/opencode/opencode.jsonc $XDG_CONFIG_HOME/opencode/opencode.json $OPENCODE_CONFIG \
    ~/.aider.conf.yml ~/.cursor/hooks.json ~/.cursor/mcp.json";

/// Keys that hold a line for a shell, or a list of such lines.
const LINES: &str = "apiKeyHelper awsAuthRefresh awsCredentialExport bash callCommand cd \
    discoveryCommand editor enter entry files headersHelper leave lefthook notifications-command \
    otelHeadersHelper postinstall preinstall run script test-cmd";
/// Keys that hold such a line, or one command as a list of words.
const COMMANDS: &str = "command initializeCommand notify";
/// Keys that hold the path of more settings or of code.
const PATHS: &str = "binary.path env._.source extends plugin rc source_dir source_dir_local";

pub fn names() -> impl Iterator<Item = &'static str> {
    PROJECTS_FILES.split(' ')
}

/// The folder in which the commands of `file` run, if it is a file that holds some.
pub fn top_of(file: &Path) -> Option<&Path> {
    let (folder, name) = (file.parent()?, file.file_name()?.to_str()?);
    let listed = names().filter(|known| file.ends_with(known));
    let depth = if is_in("lefthook* .lefthook* mise.* .mise.*", name) && file.extension().is_some()
    {
        1 + usize::from(folder.ends_with(".config"))
    } else if let Some(depth) = listed.map(|known| known.split('/').count()).max() {
        depth
    } else if is_in(GIT_HOOKS, name) || folder.ends_with(".github/hooks") {
        return folder.ancestors().find(|top| top.join(".git").exists());
    } else {
        return None;
    };
    file.ancestors().nth(depth)
}

/// The files that the tool runs or loads if its `file` holds `bytes`.
pub fn files_run_by(file: &Path, bytes: &[u8], shell: Shell) -> Vec<PathBuf> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    let format = match file.extension().and_then(|it| it.to_str()) {
        // It can be large, and seldom has a command.
        _ if file.ends_with(".claude.json") && !text.contains("\"command\"") => return Vec::new(),
        Some("json" | "jsonc") => Format::Json,
        Some("yml" | "yaml") => Format::Yaml,
        Some("toml") => Format::Toml,
        _ => return files_run_by_script(file, text, shell),
    };
    let values = format.read(text).map(|document| document.values).unwrap_or_default();
    let this_project = format!("projects.{}.", shell.top.display());
    let (mut found, mut lines) = (Vec::new(), Vec::<(&str, String)>::new());
    let (mut arguments, mut folders) = (HashMap::<&str, String>::new(), HashMap::new());
    for (at, value) in values.iter().enumerate() {
        let (owner, key) = value.key.rsplit_once('.').unwrap_or(("", &value.key));
        let word = || format!(" {}", shlex::try_quote(&value.text).unwrap_or_default());
        let continues_list = values[..at].last().is_some_and(|last| {
            let between = text.get(last.span.end..value.span.start);
            last.key == value.key && between.is_some_and(|it| it.trim() == ",")
        });
        match key {
            _ if owner.starts_with("projects.") && !owner.starts_with(&this_project) => {}
            // mise runs a task only when asked to.
            _ if value.key.starts_with("tasks.") => {}
            // In pre-commit's file these are a pattern, and arguments that come after `entry`.
            "files" | "args" if owner.starts_with("repos.") => {}
            "args" | "arguments" => *arguments.entry(owner).or_default() += &word(),
            "cwd" | "root" => _ = folders.insert(owner, word()),
            _ if is_in(COMMANDS, key) && continues_list => {
                lines.last_mut().into_iter().for_each(|(_, line)| *line += &word());
            }
            // aider's `lint-cmd` may start with a language.
            "lint-cmd" => lines.push((owner, value.text.replacen(": ", "; ", 1))),
            _ if is_in(COMMANDS, key) || is_in(LINES, key) => {
                lines.push((owner, value.text.clone()))
            }
            _ if PATHS
                .split(' ')
                .any(|it| value.key == it || (it.contains('.') && value.key.ends_with(it))) =>
            {
                let path = value.text.trim_start_matches("file://");
                let is_package = key == "plugin" && !path.starts_with(['.', '/']);
                let path = shell.path(path, shell.top);
                found.extend(path.filter(|path| !is_package && !shell.top.starts_with(path)));
            }
            _ => {}
        }
    }
    for (owner, line) in lines {
        let folder = folders.get(owner).map_or(" .", |it| it);
        let arguments = arguments.get(owner).map_or("", |it| it);
        found.extend(shell.files_run_by(&format!("cd{folder}; {line}{arguments}")));
    }
    found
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_gives_its_commands() {
        for (name, text, expected) in [
            (
                ".claude/settings.json",
                r#"{"hooks": {"Stop": [{"hooks": [{"command": "ruff"}, {"command": "./a"}]}]},
                    "statusLine": {"command": "sh b.sh"}, "permissions": {"allow": ["Bash(./c)"]}}"#,
                "a b.sh",
            ),
            (
                ".mcp.json",
                r#"{"mcpServers": {"a": {"args": ["a b.js", "src/x"], "cwd": "s", "command": "node"}}}"#,
                "s/a b.js",
            ),
            (
                "opencode.jsonc",
                "\u{feff}{ // x\r\n\"mcp\": {\"a\": {\"command\": [\"bun\", \"a.ts\"]}}, \"plugin\": [\"p\", \"./p.ts\"]}",
                "p.ts a.ts",
            ),
            (".codex/config.toml", "notify = [\n  'python3',\n  'n.py',\n]", "n.py"),
            (
                ".aider.conf.yml",
                "lint-cmd:\n- 'python: ./a'\n- ./b\ntest-cmd: pytest t/x.py",
                "a b",
            ),
            (
                ".pre-commit-config.yaml",
                "repos:\n- hooks:\n  - {entry: t/a, files: src/x.py}",
                "t/a",
            ),
            (
                ".config/lefthook.yml",
                "rc: ./rc\npre-push:\n  jobs:\n  - run: ./a {all_files}",
                "rc a",
            ),
            (
                "mise.local.toml",
                "env._.source = 'e.sh'\nhooks.enter = './a'\ntasks.t.run = './b'",
                "e.sh a",
            ),
            (".envrc", "source_env_if_exists .envrc.local\nPATH_add bin\n", ".envrc.local"),
        ] {
            let file = Path::new("/no/p").join(name);
            let shell = Shell { top: top_of(&file).unwrap(), home: Path::new("/no/h") };
            let found = files_run_by(&file, text.as_bytes(), shell);
            let found = found.iter().map(|it| it.strip_prefix("/no/p").unwrap().to_str().unwrap());
            assert_eq!(Vec::from_iter(found).join(" "), expected, "{name}");
        }
    }
}
