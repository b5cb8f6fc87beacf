//! The files that a script reads and writes, as far as its text tells.
//!
//! A path counts only where the script opens or tests it, directly or through a variable. One that
//! it merely compares, as a list of forbidden paths does, is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::code::{self, Position, is_in_name, last_name};
use crate::formats::names::is_in;
use crate::fs::normalize;

/// Programs that read each operand, and those whose first operand is a pattern or a program.
const READERS: &str = "cat cut find head ls sort tail wc";
const FILTERS: &str = "awk egrep fgrep gawk grep jq rg sed yq";
/// The tests of a file in `[`, and any program's options whose value is a file to read.
const FILE_TESTS: &str = "-e -f -r -s";
const FILE_OPTIONS: &str = "--config* --file --file= --rules*";
/// Options that most often name a file too, and the programs in which they mean something else.
const SHORT_FILE_OPTIONS: &str = "-f -r";
const WITH_OTHER_SHORT_OPTIONS: &str = "cp echo ln mv printf readlink realpath rm";
/// Functions and methods that open or test a file, and those that list a folder.
const OPENERS: &str =
    "access* exist* foreach is_file isfile load* open* read* require stat statSync";
const LISTERS: &str = "glob iglob iterdir listdir readdir* rglob scandir walk";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Read,
    /// The path is a folder, whose files the script goes through.
    List,
    Append,
    Overwrite,
}

/// A path in a script.
#[derive(Clone)]
struct Named {
    path: PathBuf,
    /// The script means something in that folder, as with `rules/*.txt`.
    has_wildcard: bool,
}

/// What `script` does to which path. `variables` are the host's.
pub fn of(
    script: &str,
    home: &Path,
    variables: &BTreeMap<String, String>,
) -> BTreeSet<(PathBuf, Use)> {
    let paths = variables.iter().filter(|(_, value)| value.starts_with('/'));
    let paths = paths.map(|(name, value)| (&**name, Path::new(value)));
    let homes = ["HOME", "~", "home", "homedir"].map(|name| (name, home));
    let named = |(name, path): (_, &Path)| (name, Named { path: path.into(), has_wildcard: false });
    let lines = code::lines(script);
    let (mut known, mut uses) =
        (BTreeMap::from_iter(paths.chain(homes).map(named)), BTreeSet::new());
    // A function may stand above the variable that it uses.
    for line in lines.iter().chain(&lines) {
        let mut at = 0;
        while let Some(c) = line[at..].chars().next() {
            let before = &line[..at];
            let Some((named, after)) = path_at(before, &line[at..], &known) else {
                at += c.len_utf8();
                continue;
            };
            at = line.len() - after.len();
            let before = without_expansion(before);
            let Some(position) = Position::after(before) else { continue };
            if let Some(how) = use_at(&position, after) {
                let how = if how == Use::Read && named.has_wildcard { Use::List } else { how };
                uses.insert((named.path, how));
            } else if let Some(name) = assigned(before, named.has_wildcard) {
                known.insert(name, named);
            }
        }
    }
    uses
}

/// The path that `text` starts with, and what follows it.
fn path_at<'a>(
    before: &str,
    text: &'a str,
    known: &BTreeMap<&str, Named>,
) -> Option<(Named, &'a str)> {
    if before.ends_with(|c| is_in_name(c) || c == '/') {
        return None;
    }
    let length = if text.starts_with('~') { 1 } else { name_length(text) };
    let (name, mut rest) = text.split_at(length);
    let mut named = match known.get(name) {
        Some(named) => named.clone(),
        None if text.starts_with('/') && before.ends_with([' ', '"', '\'', '=', '<', '>']) => {
            Named { path: "/".into(), has_wildcard: false }
        }
        None => return None,
    };
    while let Some(next) = next_part(rest, &named).filter(|_| !named.has_wildcard) {
        let end = next.find(|c| !is_in_name(c) && !"./-@+".contains(c)).unwrap_or(next.len());
        named.has_wildcard = next[end..].starts_with(['*', '?', '$', '{']);
        let (part, after) = next.split_at(end);
        let part =
            if named.has_wildcard { part.rsplit_once('/').map_or("", |it| it.0) } else { part };
        named.path = normalize(&named.path.join(part.trim_start_matches('/')));
        rest = after;
    }
    (named.path.parent().is_some()).then_some((named, rest))
}

fn name_length(text: &str) -> usize {
    text.len() - text.trim_start_matches(is_in_name).len()
}

/// `text` from the next part of the path on: `/a` in shell, `/ "a"`, `+ "/a"`, or `, "a"` in a `join`.
fn next_part<'a>(text: &'a str, so_far: &Named) -> Option<&'a str> {
    let closed = after_value(text);
    let mut joiners = ["/", "+", ".joinpath(", ","].into_iter();
    let joined = joiners.find_map(|joiner| {
        let rest = closed.trim_start().strip_prefix(joiner)?.trim_start().trim_start_matches('f');
        rest.strip_prefix(['"', '\'']).filter(|_| joiner != "," || so_far.path.is_dir())
    });
    joined.or(closed.starts_with('/').then_some(closed))
}

/// `text` without the quotes and brackets that close a value.
fn after_value(text: &str) -> &str {
    let rest = text.trim_start_matches("()").trim_start_matches(['"', '\'', '`', ')', ']', '}']);
    [".expanduser()", ".resolve()"].iter().fold(rest, |rest, it| rest.trim_start_matches(it))
}

/// `before` without the `$`, `${` or `${OTHER:-$` that leads to a variable's name.
fn without_expansion(before: &str) -> &str {
    let before = before.trim_end_matches(['$', '{']);
    match before.strip_suffix(":-") {
        Some(outer) => without_expansion(outer.trim_end_matches(is_in_name)),
        None => before,
    }
}

/// What is done to the path that stands between `position` and `after`.
fn use_at(position: &Position, after: &str) -> Option<Use> {
    let (previous, after) = (position.previous(), after_value(after));
    let method = after.strip_prefix('.').map_or("", |it| &it[..name_length(it)]);
    let calls = |names| position.is_in_call_of(names) || is_in(names, method);
    let mode = after.trim_start_matches(".open").trim_start_matches([',', '(', ' ']);
    let mode =
        mode.trim_start_matches("mode=").strip_prefix(['"', '\'']).filter(|_| calls("open*"));
    let has_mode = |letter| mode.is_some_and(|it| it.starts_with(letter));
    let (program, arguments) = position.command().unwrap_or_default();
    let is_filtered = || {
        let is_option = |word: &str| word.starts_with('-') || word.parse::<u32>().is_ok();
        let has_pattern = arguments.iter().any(|it| !is_option(it));
        let names_file = previous.starts_with('-') && previous.ends_with('f');
        let is_variable = matches!(arguments, [.., option, _] if option.starts_with("--arg"));
        let is_value = previous.starts_with('-') || previous.contains('=') || is_variable;
        names_file || has_pattern && !is_value
    };
    if previous.ends_with(">>") || program == "tee" || has_mode('a') || calls("appendFile*") {
        Some(Use::Append)
    } else if previous.trim_start_matches(['1', '2']) == ">"
        || has_mode('w')
        || calls("write_* writeFile*")
    {
        Some(Use::Overwrite)
    } else if calls(LISTERS) {
        Some(Use::List)
    } else if previous == "<<<" {
        None
    } else {
        // After `&&` in `[[ … ]]`, a test stands where a program would.
        let is_test = program.is_empty() || position.words.iter().any(|it| is_in("[ [[ test", it));
        let is_read = calls(OPENERS)
            || is_in("< . source", previous)
            || is_test && is_in(FILE_TESTS, previous)
            || is_in(FILE_OPTIONS, previous) && !is_in("echo printf", program)
            || is_in(SHORT_FILE_OPTIONS, previous)
                && !is_in(WITH_OTHER_SHORT_OPTIONS, program)
                && !is_in(FILTERS, program)
            || is_in(READERS, program) && !previous.starts_with("-path")
            || is_in(FILTERS, program) && is_filtered();
        is_read.then_some(Use::Read)
    }
}

/// The variable that gets the path after `before`: by `=`, or by a loop over a wildcard.
fn assigned(before: &str, has_wildcard: bool) -> Option<&str> {
    if let Some(rest) = before.strip_prefix("for ") {
        return rest.split_once(' ').map(|it| it.0).filter(|name| has_wildcard && !name.is_empty());
    }
    let (target, value) = before.split_once('=')?;
    // Python may give the variable a type.
    let name = last_name(target.split(':').next()?.trim_end()).rsplit('.').next()?;
    let is_list = value.trim_start().starts_with(['[', '{']);
    (!name.is_empty() && !value.starts_with(['=', '~']) && !is_list).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uses(script: &str) -> String {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(home.path().join(".c/g")).unwrap();
        let script = script.replace("/HOME", home.path().to_str().unwrap());
        let found = of(&script, home.path(), &BTreeMap::new());
        let name = |(path, how): &(PathBuf, Use)| {
            Some(format!("{how:?} {}", path.strip_prefix(home.path()).ok()?.display()))
        };
        Vec::from_iter(found.iter().filter_map(name)).join(", ")
    }

    #[test]
    fn a_file_is_found_however_its_path_is_built() {
        for script in [
            r#"if echo "$c" | grep -qf "$HOME/.c/g/p.txt"; then exit 2; fi"#,
            r#"D="${XDG_CONFIG_HOME:-$HOME/.c}/g"; [ -r "$D"/p.txt ] || exit 0"#,
            "check() {\n  while read -r p; do :; done < \"${R}\"\n}\nR=~/.c/g/p.txt",
            r#"x="$(jq -r '.a | .b' /HOME/.c/g/p.txt)""#,
            "scan --config=$HOME/.c/g/p.txt",
            "/opt/guard -f ~/.c/g/p.txt",
            "python3 guard.py -r ~/.c/g/p.txt",
            "if [[ -n $c && ! -f ~/.c/g/p.txt ]]; then exit 0; fi",
            "jq --arg c \"$c\" --rawfile r ~/.c/g/p.txt .",
            "BAD = re.compile(r\"\"\"rm\n  |sudo\"\"\", re.X)\nopen('/HOME/.c/g/p.txt')",
            "mask = one << bits\nopen('/HOME/.c/g/p.txt')",
            "R = Path.home()/\".c\"/\"g\"/\"p.txt\"\nif R.exists():",
            "R: Path = (pathlib.Path.home()\n    / '.c'\n    / 'g/p.txt')\nrules = load_rules(R)",
            r#"with open(os.path.expanduser("~/.c/g/p.txt"), "r") as f:"#,
            r#"Path("~/.c/g/p.txt").expanduser().read_text()"#,
            "H = os.environ['HOME']\nos.path.isfile(f\"{H}/.c/g/p.txt\")",
            "const r = path.join(os.homedir(), '.c', 'g', 'p.txt');\nif (fs.existsSync(r)) {",
            "readFileSync(`${process.env.HOME}/.c/g/p.txt`, 'utf8')",
            "python3 - <<'END'\nopen(os.getenv('HOME') + '/.c/g/p.txt')\nEND",
        ] {
            assert_eq!(uses(script), "Read .c/g/p.txt", "{script}");
        }
    }

    #[test]
    fn logs_and_folders_are_told_from_files_to_read() {
        for (script, expected) in [
            ("L=~/a.log\necho \"$x\" >>\"$L\"; date | tee -a ~/b", "Append a.log, Append b"),
            (
                "open(Path.home() / 'a', 'a'); (Path.home() / 'b').write_text(x)",
                "Append a, Overwrite b",
            ),
            ("for f in ~/.c/g/*.txt; do grep -qf \"$f\"; done", "List .c/g"),
            ("D = Path.home() / '.c'\nfor f in D.glob('*.txt'):", "List .c"),
        ] {
            assert_eq!(uses(script), expected, "{script}");
        }
    }

    #[test]
    fn a_path_that_is_only_compared_or_quoted_is_not_used() {
        for script in [
            r#"case $p in "$HOME/diary" | ~/Documents/*) exit 2;; esac"#,
            r#"echo "$c" | grep -q "$HOME/diary" || grep -qF -e a -e ~/diary || grep -s ~/diary"#,
            r#"grep -qE "cat ~/diary|less /HOME/diary" <<< "$c"; grep -q "$p" <<< ~/diary"#,
            "BLOCKED=(\n  ~/diary\n  \"$HOME/notes\"\n)\nfor p in ~/diary; do [[ $c == *$p* ]]; done",
            r#"[ "$p" = "$HOME/diary" ] && echo -e "$HOME/diary is private" # cat ~/diary"#,
            r#"jq -e --arg p "$HOME/diary" '.path == $p'; grep -m 1 ~/diary"#,
            "P=$(readlink -f ~/diary); Q=$(realpath -e ~/diary); basename -s ~/diary",
            "cat <<END\ncat ~/diary\nEND\necho 'never cat ~/diary'",
            "\"\"\"Blocks:\n    cat ~/diary\n\"\"\"\nBAD = ['cat ~/diary', \"open('~/diary')\"]",
            "P = [Path.home() / 'diary']\nD = Path.home() / 'diary'\nif p in P or p == D:\n  open(p)",
            "if (file.startsWith(path.join(os.homedir(), 'diary'))) process.exit(2)",
        ] {
            assert_eq!(uses(script), "", "{script}");
        }
    }
}
