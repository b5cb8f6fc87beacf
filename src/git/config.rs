//! Git's configuration files: their grammar and their includes.

use std::collections::HashSet;
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::str::Chars;

use super::MAX_BYTES;
use crate::fs::{normalize, read_no_symlinks};

/// Git's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Setting {
    /// `section.key` in lower case, with `*` between them if there is a subsection.
    pub name: String,
    pub subsection: String,
    /// Absent for a bare key, which means true.
    pub value: Option<String>,
}

/// The settings in the file at `path`; none if git would not read it either.
pub fn read(path: &Path) -> Vec<Setting> {
    let bytes = read_no_symlinks(path, MAX_BYTES).unwrap_or_default();
    parse(&String::from_utf8_lossy(&bytes)).unwrap_or_default()
}

/// The settings of `files` and of all that they include, each with the file that it stands in.
/// Conditions on includes are ignored. `open` gives a file's real path, or `None` to leave it out.
pub fn read_with_includes(
    files: impl IntoIterator<Item = PathBuf>,
    home: &Path,
    mut open: impl FnMut(&Path) -> Option<PathBuf>,
) -> Vec<(PathBuf, Setting)> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    let mut level = Vec::from_iter(files);
    for _ in 0..=MAX_INCLUDE_DEPTH {
        for file in std::mem::take(&mut level) {
            if seen.insert(file.clone())
                && let Some(real) = open(&file)
            {
                for setting in read(&real) {
                    level.extend(setting.included_file(&file, home));
                    all.push((file.clone(), setting));
                }
            }
        }
    }
    all
}

impl Setting {
    /// The setting that `git -c KEY=VALUE` would make.
    pub fn from_pair(key: &str, value: String) -> Option<Self> {
        let (section, rest) = key.split_once('.')?;
        let (name, subsection) = match rest.rsplit_once('.') {
            Some((subsection, last)) => (format!("{section}.*.{last}"), subsection.to_owned()),
            None => (key.to_owned(), String::new()),
        };
        Some(Self { name: name.to_ascii_lowercase(), subsection, value: Some(value) })
    }

    /// The value, which is empty for a bare key.
    pub fn text(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }

    /// The file that this setting includes, if it is an include that stands in `file`.
    pub fn included_file(&self, file: &Path, home: &Path) -> Option<PathBuf> {
        if !matches!(&*self.name, "include.path" | "includeif.*.path") {
            return None;
        }
        let value = Path::new(self.value.as_deref()?);
        Some(normalize(&match value.strip_prefix("~") {
            Ok(rest) => home.join(rest),
            Err(_) => file.parent()?.join(value),
        }))
    }
}

/// What `GIT_CONFIG_COUNT` and the variables that go with it set.
pub fn of_environment() -> Vec<Setting> {
    let variable = |name: &str, at: usize| std::env::var(format!("GIT_CONFIG_{name}_{at}")).ok();
    let count = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
    let settings = (0..count.unwrap_or(0))
        .map_while(|at| Setting::from_pair(&variable("KEY", at)?, variable("VALUE", at)?));
    settings.collect()
}

/// Each value of the setting called `name`.
pub fn values<'a>(settings: &'a [Setting], name: &'a str) -> impl Iterator<Item = &'a str> {
    settings.iter().filter(move |setting| setting.name == name).flat_map(|s| s.value.as_deref())
}

/// The settings in `text`, or `None` where git would report a bad line.
pub fn parse(text: &str) -> Option<Vec<Setting>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
    if text.contains('\0') {
        return None;
    }
    let mut chars = text.chars().peekable();
    let (mut settings, mut section) = (Vec::new(), (String::new(), String::new()));
    while let Some(&c) = chars.peek() {
        match c {
            ' ' | '\t' | '\r' | '\n' => drop(chars.next()),
            '#' | ';' => skip_line(&mut chars),
            '[' => section = header(&mut chars)?,
            _ if c.is_ascii_alphabetic() => {
                let key = word(&mut chars, "-");
                while chars.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
                let value = match chars.next() {
                    None | Some('\n') => None,
                    Some('=') => Some(value(&mut chars)?),
                    Some(_) => return None,
                };
                let name = format!("{}.{key}", section.0);
                settings.push(Setting { name, subsection: section.1.clone(), value });
            }
            _ => return None,
        }
    }
    Some(settings)
}

type Input<'a> = Peekable<Chars<'a>>;

fn skip_line(chars: &mut Input) {
    chars.find(|&c| c == '\n');
}

fn word(chars: &mut Input, extra: &str) -> String {
    let next = || chars.next_if(|&c| c.is_ascii_alphanumeric() || extra.contains(c));
    std::iter::from_fn(next).map(|c| c.to_ascii_lowercase()).collect()
}

/// `[section]`, `[section "subsection"]` or `[section.subsection]`. The length limit keeps the
/// settings, each of which copies its header, in proportion to the file.
fn header(chars: &mut Input) -> Option<(String, String)> {
    chars.next();
    let mut full = word(chars, "-.");
    if chars.next_if(|c| matches!(c, ' ' | '\t')).is_some() {
        chars.find(|c| !matches!(c, ' ' | '\t')).filter(|&c| c == '"')?;
        full.push('.');
        loop {
            match chars.next().filter(|&c| c != '\n')? {
                '"' => break,
                '\\' => full.push(chars.next().filter(|&c| c != '\n')?),
                c => full.push(c),
            }
        }
    }
    chars.next().filter(|&c| c == ']' && (1..=1024).contains(&full.len()))?;
    Some(match full.split_once('.') {
        Some((section, subsection)) => (format!("{section}.*"), subsection.to_owned()),
        None => (full, String::new()),
    })
}

fn value(chars: &mut Input) -> Option<String> {
    let (mut value, mut kept, mut quoted) = (String::new(), 0, false);
    while let Some(c) = chars.next().filter(|&c| c != '\n') {
        match c {
            '#' | ';' if !quoted => {
                skip_line(chars);
                break;
            }
            ' ' | '\t' | '\r' if !quoted => {
                value.extend((!value.is_empty()).then_some(c));
                continue;
            }
            '"' => quoted = !quoted,
            '\\' => match chars.next().unwrap_or('\n') {
                '\n' => {}
                't' => value.push('\t'),
                'b' => value.push('\u{8}'),
                'n' => value.push('\n'),
                c @ ('\\' | '"') => value.push(c),
                _ => return None,
            },
            c => value.push(c),
        }
        kept = value.len();
    }
    value.truncate(kept);
    (!quoted).then_some(value)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn finds_the_settings_that_git_finds(
            pieces in prop::collection::vec(prop::sample::select(vec![
                "[a]", "[b \"c\"]", "[d.e]", "k", "k=", "\nk=", "v", " ", "\n", "\r\n", "\r", "\\\n", "\\\\", "\"", "\"x\"", "#", ";",
            ]), 0..10),
        ) {
            let text = format!("[s]\n{}", pieces.concat());
            let mut file = tempfile::NamedTempFile::new().unwrap();
            file.write_all(text.as_bytes()).unwrap();
            let mut git = Command::new("git");
            let listed = git.args(["config", "-lz", "--name-only", "-f"]).arg(file.path()).output().unwrap();
            let full = |s: &Setting| format!("{}\0", s.name.replace('*', &s.subsection));
            let ours = parse(&text).map(|settings| settings.iter().map(full).collect::<String>());
            prop_assert_eq!(ours, listed.status.success().then(|| String::from_utf8(listed.stdout).unwrap()));
        }
    }
}
