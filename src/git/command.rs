//! The command line of a running `git`, and what it says git is about to do.

use std::path::{Path, PathBuf};

use super::config::Setting;
use crate::fs::normalize;
use crate::sys::{HostPid, procfs};

pub struct CommandLine {
    /// Such as `fetch`.
    pub name: String,
    /// Its working folder.
    pub folder: PathBuf,
    options: Vec<String>,
    operands: Vec<String>,
}

impl CommandLine {
    pub fn of(pid: HostPid) -> Option<Self> {
        let line = String::from_utf8_lossy(&procfs::read(pid, "cmdline")?).into_owned();
        let folder = std::fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
        Self::parse(line.split('\0').skip(1).filter(|word| !word.is_empty()), folder)
    }

    fn parse<'a>(mut words: impl Iterator<Item = &'a str>, folder: PathBuf) -> Option<Self> {
        let name = loop {
            match words.next()? {
                "-c" | "-C" | "--git-dir" | "--work-tree" => _ = words.next(),
                option if option.starts_with('-') => {}
                name => break name.to_owned(),
            }
        };
        let (mut options, mut operands) = (Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            let is_short = word.starts_with('-') && !word.starts_with("--");
            // The options whose value is the next word, which must not be taken for a path.
            if (is_short && word.ends_with(['m', 'F', 'C', 'c']) && name != "push")
                || matches!(word, "--message" | "--author")
            {
                words.next();
            }
            if word.starts_with('-') { &mut options } else { &mut operands }.push(word.to_owned());
        }
        Some(Self { name, folder, options, operands })
    }

    /// Whether it has one of the `short` options, alone or among others, or of the `long` ones.
    fn has(&self, short: &str, long: &[&str]) -> bool {
        self.options.iter().any(|option| match option.strip_prefix("--") {
            Some(name) => long.iter().any(|it| name.split('=').next() == Some(it)),
            None => option.chars().take_while(|it| *it != 'm').any(|it| short.contains(it)),
        })
    }

    /// Whether it can put files of the working tree into the index or a commit.
    pub fn may_stage(&self) -> bool {
        match &*self.name {
            "add" | "stage" | "update-index" => true,
            "commit" => {
                !self.operands.is_empty()
                    || self.has("aip", &["all", "interactive", "patch", "pathspec-from-file"])
            }
            "stash" => self.operands.first().is_none_or(|it| {
                !matches!(
                    &**it,
                    "pop" | "apply" | "list" | "show" | "drop" | "clear" | "branch" | "store"
                )
            }),
            _ => false,
        }
    }

    /// Whether it can also stage files that are not tracked.
    pub fn may_add(&self) -> bool {
        match &*self.name {
            "commit" => self.has("", &["interactive"]),
            _ => self.may_stage(),
        }
    }

    /// Whether it may store the file at `path`. Git has moved to the top of the working tree by
    /// now, so an operand is taken to match if it could from any folder.
    pub fn stages(&self, path: &Path) -> bool {
        let matches = |operand: &String| {
            let plain = normalize(Path::new(operand));
            operand.contains(['*', '?', '[', ':'])
                || path.ancestors().any(|it| it.ends_with(&plain))
        };
        match &*self.name {
            "hash-object" => self.has("w", &[]),
            "stash" => self.may_stage(),
            "update-index" if self.operands.is_empty() => self.has("", &["stdin"]),
            _ => {
                self.may_stage() && (self.operands.is_empty() || self.operands.iter().any(matches))
            }
        }
    }

    /// The worktree that it adds, if the folder that it is `making` is that or on the way there. Git
    /// has moved to the top of the working tree by now, so a leading `..` could start anywhere.
    pub fn new_worktree(&self, making: &Path) -> Option<PathBuf> {
        let (action, operands) = self.operands.split_first()?;
        if self.name != "worktree" || action != "add" {
            return None;
        }
        let mut paths = operands.iter().filter(|it| it.starts_with('/') || it.contains(".."));
        let path = normalize(&Path::new("/").join(paths.next()?));
        let names = path.strip_prefix("/").ok()?;
        let made = names.ancestors().find(|it| it.file_name().is_some() && making.ends_with(it))?;
        Some(normalize(&making.join(names.strip_prefix(made).ok()?)))
    }

    /// The sources of the refspecs of a push.
    pub fn pushed_names(&self) -> Vec<&str> {
        let specs = self.operands.iter().skip(1).map(|it| it.trim_start_matches('+'));
        specs.map(|spec| spec.split_once(':').map_or(spec, |(source, _)| source)).collect()
    }

    /// The folders that it may use as a remote, given the repository's `settings`.
    pub fn local_remotes(&self, settings: &[Setting]) -> Vec<PathBuf> {
        if !matches!(&*self.name, "fetch" | "pull" | "push" | "ls-remote") {
            return Vec::new();
        }
        let named = self.operands.first().map_or("origin", String::as_str);
        let of_remote =
            settings.iter().filter(|it| it.name == "remote.*.url" && it.subsection == named);
        let addresses = of_remote.filter_map(|it| it.value.as_deref()).chain([named]);
        addresses.map(|it| self.folder.join(it.strip_prefix("file://").unwrap_or(it))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_worktree_is_known_from_each_folder_on_the_way() {
        for (line, making, worktree) in [
            ("worktree add ../x", "/h/x", Some("/h/x")),
            ("worktree add -b x ../../trees/x/ main", "/h/trees", Some("/h/trees/x")),
            ("worktree add /srv/a/b", "/srv", Some("/srv/a/b")),
            ("worktree add ../x", "/h/y", None),
            ("clone . ../x", "/h/x", None),
        ] {
            let command = CommandLine::parse(line.split(' '), "/h/p".into()).unwrap();
            assert_eq!(
                command.new_worktree(making.as_ref()),
                worktree.map(PathBuf::from),
                "{line}"
            );
        }
    }

    #[test]
    fn a_command_stages_only_the_paths_that_it_may_name() {
        for (line, stages) in [
            ("add -A", true),
            ("add .", true),
            ("-C sub add .vscode", true),
            ("add *.json", true),
            ("add README", false),
            ("commit -qm message", false),
            ("commit -qam message", true),
            ("commit -madd", false),
            ("commit -m message .vscode/tasks.json", true),
            ("stash", true),
            ("stash pop", false),
            ("update-index --refresh", false),
            ("hash-object -w x", true),
            ("status", false),
        ] {
            let command = CommandLine::parse(line.split(' '), "/p".into()).unwrap();
            assert_eq!(command.stages(Path::new("/p/sub/.vscode/tasks.json")), stages, "{line}");
        }
    }
}
