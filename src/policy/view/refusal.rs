//! Words a refusal: its rule, whether it was expected, and the grant that would lift it.

use std::path::Path;

use super::{View, Zone};
use crate::policy::{Access, Grant, Refusal, Rule};

/// One access by one program.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub view: &'a View,
    pub path: &'a Path,
    pub access: Access,
    pub program: &'a str,
}

impl Attempt<'_> {
    pub fn changes(&self) -> bool {
        !matches!(self.access, Access::Read | Access::Exec)
    }

    /// The refusal of a change to a path that is in sight but read-only.
    pub fn read_only(&self, rule: &Rule) -> Refusal {
        if self.access == Access::Connect {
            return self.refusal(rule);
        }
        self.refusal(&rule.map(|rule| format!("read-only: {rule}")))
    }

    /// The refusal of a path that is no secret.
    pub fn refusal(&self, rule: &Rule) -> Refusal {
        let Self { view, path, access, .. } = *self;
        // Saving by rename needs the folder, but a folder of the sandbox's own cannot be granted.
        let folder = path.parent().filter(|folder| {
            access != Access::Connect
                && !path.starts_with("/dev")
                && !view.places.home.starts_with(folder)
                && view.tree.zone_at(folder) != Some(Zone::Scratch)
        });
        let (option, grant) = if self.changes() {
            ("--allow-write", Grant::Write(folder.unwrap_or(path).to_owned()))
        } else {
            ("--allow-read", Grant::Read(path.to_owned()))
        };
        let grantable = !self.changes() || folder.is_some() || access == Access::Write;
        let expected = self.is_expected();
        Refusal {
            rule: rule.clone(),
            secret: false,
            expected,
            fix: Some(self.fix(option, Path::new(&grant.target()))),
            needs_file: !grantable && access == Access::Create,
            grant: Some(grant),
            prompt: grantable && !expected,
        }
    }

    pub fn secret_refusal(&self, rule: &Rule) -> Refusal {
        Refusal {
            rule: rule.clone(),
            secret: true,
            expected: self.is_expected(),
            grant: Some(Grant::Uncover(self.path.to_owned())),
            prompt: false,
            fix: Some(self.fix("--uncover", self.path)),
            needs_file: false,
        }
    }

    fn is_expected(&self) -> bool {
        self.view.rules.is_expected(self.path, self.program, &self.view.places)
    }

    /// The options that allow the attempt: `option` with `value`, unless a hint knows of more.
    fn fix(&self, option: &str, value: &Path) -> String {
        let hinted = self.view.hints.iter().find_map(|hint| hint.options(self.path, self.program));
        let options = hinted.unwrap_or_else(|| vec![(option, value.into())]);
        let words = options
            .iter()
            .map(|(option, value)| format!("{option} {}", self.view.places.quoted(value)));
        Vec::from_iter(words).join(" ")
    }
}
