//! What a file's name says about its format.

use crate::formats::Format;
use crate::policy::view::original_name;
use crate::secrets::git_config;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Every value may be a secret.
    Values(Format),
    /// An agent's or editor's settings. Only the parts on MCP servers and model providers may hold a secret.
    Mcp(Format),
    /// A package manager's settings, with its logins among them.
    ToolSettings,
    /// A file of git's configuration.
    GitConfig,
    /// Nothing but logins.
    Logins,
    /// Keys and certificates.
    Keys,
}

const MCP_FILES: [&str; 9] = [
    ".mcp.json",
    "mcp.json",
    "mcp_config.json",
    "opencode.json",
    "opencode.jsonc",
    "config.toml",
    "settings.json",
    "settings.local.json",
    ".aider.conf.yml",
];

impl Kind {
    /// The kind of a file that is called `name` and holds `text`.
    pub fn of(name: &str, text: &str) -> Self {
        let name = original_name(name.as_bytes()).map_or(name.into(), String::from_utf8_lossy);
        let name = name.to_ascii_lowercase();
        let format = match name.rsplit('.').next().unwrap_or_default() {
            "npmrc" => return Self::ToolSettings,
            "netrc" | "pgpass" | "git-credentials" => return Self::Logins,
            "pem" | "key" | "p8" | "p12" | "pfx" | "ppk" | "jks" => return Self::Keys,
            _ if name.starts_with("id_") && !name.contains('.') => return Self::Keys,
            _ if matches!(&*name, ".yarnrc.yml" | "uv.toml" | "pip.conf" | "nuget.config") => {
                return Self::ToolSettings;
            }
            _ if name == "config.toml" && has_registries(text) => return Self::ToolSettings,
            _ if git_config::is_git_config(text) => return Self::GitConfig,
            "json" | "jsonc" | "tfstate" => Format::Json,
            "yaml" | "yml" => Format::Yaml,
            // Most files of Terraform's variables are valid TOML.
            "toml" | "tfvars" => Format::Toml,
            _ if name.starts_with(".envrc") => Format::Direnv,
            _ if text.trim_start().starts_with('{') => Format::Json,
            _ => Format::Lines,
        };
        if MCP_FILES.contains(&&*name) { Self::Mcp(format) } else { Self::Values(format) }
    }
}

/// Whether `text` is cargo's configuration, with a table or a dotted key for registries.
fn has_registries(text: &str) -> bool {
    text.lines().any(|line| line.trim_start_matches([' ', '\t', '[']).starts_with("registr"))
}
