//! The keys of a `.env` file that configure an agent. aider and Gemini CLI load that file into
//! their own environment, and so into that of every program that they run.

use std::collections::HashSet;
use std::path::Path;

use crate::formats::names::{has_word, is_in};
use crate::fs::fold_case;

/// A final `*` stands for any ending.
const AGENTS: &str = "AIDER_* ANTHROPIC_* CLAUDE_* CODEX_* CURSOR_* GEMINI_* LITELLM_* OPENCODE_*";
/// The last words of the agents' keys that an application has too, and that run nothing.
const PLAIN: &str = "KEY TOKEN SECRET MODEL TOKENS TEMPERATURE VERSION";
/// Their keys count if they hold the address that an API key is sent to.
const PROVIDERS: &str = "AZURE_API_* AZURE_OPENAI_* CODE_ASSIST_* COHERE_* DEEPSEEK_* GOOGLE_GEMINI_* \
    GOOGLE_VERTEX_* GROQ_* LM_STUDIO_* MISTRAL_* OLLAMA_* OPENAI_* OPENROUTER_* XAI_*";
/// Keys that choose a program, load code, or let someone else read a connection.
const RUNNERS: &str = "ALL_PROXY BASH_ENV BASH_FUNC_* BROWSER BUILD_SANDBOX BUN_OPTIONS CURL_CA_BUNDLE \
    EDITOR GCONV_PATH GIT_ASKPASS GIT_COMMON_DIR GIT_CONFIG* GIT_DIR GIT_EDITOR GIT_EXEC_PATH \
    GIT_EXTERNAL_DIFF GIT_PAGER GIT_PROXY_COMMAND GIT_PYTHON_* GIT_SEQUENCE_EDITOR GIT_SSH* \
    GIT_SSL_* GIT_TEMPLATE_DIR GIT_WORK_TREE HOME HTTPS_PROXY HTTP_PROXY LD_AUDIT LD_LIBRARY_PATH \
    LD_PRELOAD LESSOPEN NODE_EXTRA_CA_CERTS NODE_OPTIONS NODE_PATH NODE_TLS_REJECT_UNAUTHORIZED \
    NPM_CONFIG_* PAGER PATH PERL5LIB PERL5OPT PIP_* PROMPT_COMMAND PYTHONHOME PYTHONPATH \
    PYTHONSTARTUP PYTHONUSERBASE PYTHONWARNINGS REQUESTS_CA_BUNDLE RUBYLIB RUBYOPT SANDBOX \
    SANDBOX_ENV SANDBOX_FLAGS SANDBOX_MOUNTS SHELL SSH_ASKPASS SSL_CERT_DIR SSL_CERT_FILE \
    SSL_VERIFY VISUAL XDG_CONFIG_HOME ZDOTDIR";

/// Whether an agent, or the runtime that it is built on, loads `path` unasked. Some file
/// systems ignore letter case.
pub fn is_dotenv(path: &Path) -> bool {
    let name = fold_case(path.file_name().unwrap_or_default().as_encoded_bytes());
    let mode = name.strip_suffix(b".local").unwrap_or(&name).strip_prefix(b".env");
    matches!(mode, Some(b"" | b".development" | b".production" | b".test"))
}

/// Whether `new` gives a key that configures an agent a value that it does not have in `old`.
pub fn configures_agent(old: &[u8], new: &[u8]) -> bool {
    let known: HashSet<_> = agent_settings(old).into_iter().collect();
    // Such a value depends on other lines.
    let is_open = |value: &str| {
        value.contains(['$', '\\'])
            || ['"', '\'', '`'].iter().any(|&quote| value.matches(quote).count() % 2 == 1)
    };
    old != new && agent_settings(new).iter().any(|it| !known.contains(it) || is_open(&it.1))
}

/// Loaders disagree on where a quoted value ends, so every line that could set a key counts.
fn agent_settings(bytes: &[u8]) -> Vec<(String, String)> {
    let text = String::from_utf8_lossy(bytes);
    let is_blank = |c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}';
    let lines =
        text.split(['\n', '\r', '\u{2028}', '\u{2029}']).map(|it| it.trim_matches(is_blank));
    let mut lines = lines.filter(|line| !line.is_empty()).peekable();
    let mut found = Vec::new();
    while let Some(line) = lines.next() {
        let line = line.strip_prefix("export").unwrap_or(line).trim_start_matches(is_blank);
        let line = line.trim_start_matches('\'');
        let end = line.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(line.len());
        let (key, mut value) = (line[..end].to_ascii_uppercase(), line[end..].to_owned());
        let is_empty = |value: &str| {
            matches!(
                value.trim_matches(|c| is_blank(c) || c == '=' || c == ':'),
                "" | "\"\"" | "''"
            )
        };
        // Node's loader looks for the value on the next line too.
        if is_empty(&value) {
            value.extend(lines.peek().copied().filter(|it| it.starts_with(['=', '"', '\'', '`'])));
        }
        let is_off = key == "BROWSER" && value == "=none";
        if is_agents_key(&key) && !is_empty(&value) && !is_off {
            found.push((key, value));
        }
    }
    found
}

fn is_agents_key(key: &str) -> bool {
    is_in(RUNNERS, key)
        || (is_in(AGENTS, key) && !is_in(PLAIN, key.rsplit('_').next().unwrap_or(key)))
        || (is_in(PROVIDERS, key) && has_word(key.as_bytes(), "base url endpoint host"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_that_configure_an_agent_count() {
        let old = "AIDER_LINT_CMD=ruff\nPORT=1\n";
        let counts =
            |added: &str| configures_agent(old.as_bytes(), [old, added].concat().as_bytes());
        for added in [
            "AIDER_TEST_CMD=./x",
            "AIDER_LINT_CMD=./x",
            "\u{feff}export  gemini_sandbox_proxy_command = x\r\n",
            "A=\"\rNODE_OPTIONS: --require ./x\n\"",
            "'OPENAI_API_BASE'=http://x",
            "GOOGLE_GEMINI_BASE_URL\n=http://x",
            "EDITOR=\n'./x'",
            "EDITOR=\"\n./x\"",
        ] {
            assert!(counts(added), "{added}");
        }
        for added in [
            "GEMINI_API_KEY=k\nANTHROPIC_MODEL=m\nOPENAI_ORG_ID=o",
            "DATABASE_URL=postgres://x\nVITE_API_BASE=/api\nENV=dev\nNODE_ENV=test\nGIT_SHA=1",
            "# AIDER_TEST_CMD=x\nOPENAI_BASE_URL=\nBROWSER=none",
        ] {
            assert!(!counts(added), "{added}");
        }
        assert!(configures_agent(b"X=a\nEDITOR=${X}", b"X=b\nEDITOR=${X}"));
        assert!(is_dotenv(Path::new("/p/.env.local")) && !is_dotenv(Path::new("/p/.env.example")));
    }
}
