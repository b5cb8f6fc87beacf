//! The hooks and MCP servers that an agent's settings configure, so that their steps can say so.

use std::collections::{BTreeMap, BTreeSet};

use crate::formats::Value;

#[derive(Clone, Debug, Default)]
pub struct ConfiguredCommands {
    /// Lines for a shell.
    hooks: BTreeSet<String>,
    /// Each server's program without its folder, and its arguments.
    servers: BTreeSet<Vec<String>>,
}

impl ConfiguredCommands {
    /// Adds those among the `values` of one file of settings.
    pub fn add(&mut self, values: &[Value]) {
        let (mut servers, mut arguments) = (BTreeMap::<&str, Vec<String>>::new(), Vec::new());
        for Value { key, text, .. } in values {
            let Some((owner, own)) = key.rsplit_once('.') else { continue };
            let is_server = owner.split('.').any(|part| part.starts_with("mcp"));
            match own {
                "command" if owner.starts_with("hooks.") => _ = self.hooks.insert(text.clone()),
                "command" if is_server => servers.entry(owner).or_default().push(text.clone()),
                "args" if is_server => arguments.push((owner, text)),
                _ => {}
            }
        }
        // A file may have a server's arguments before its program.
        for (owner, argument) in arguments {
            servers.entry(owner).or_default().push(argument.clone());
        }
        for mut words in servers.into_values() {
            let folder_end = words[0].rfind('/').map_or(0, |slash| slash + 1);
            words[0].drain(..folder_end);
            self.servers.insert(words);
        }
    }

    pub fn is_hook(&self, script: &str) -> bool {
        self.hooks.contains(script)
    }

    pub fn is_server(&self, program: &str, arguments: &[String]) -> bool {
        self.servers.iter().any(|words| words[0] == program && words[1..] == *arguments)
    }
}
