//! The files that a command line runs: its programs, and the scripts that it gives to an
//! interpreter. Other arguments, such as the sources that a linter reads, are not among them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::formats::names::is_in;
use crate::fs::normalize;

/// Programs and shell words whose first operand is run in its turn.
const LAUNCHERS: &str = "! . bash bun bundle bunx command dash deno do elif else env exec fish \
    go if java lua mise nice node nodejs nohup npx osascript pdm perl php pipenv pipx pnpm poetry \
    pwsh python* Rscript ruby setsid sh source source_env source_env_if_exists stdbuf sudo then time \
    timeout ts-node tsx until uv uvx while xargs yarn zsh {";
const SUBCOMMANDS: &str = "run exec x";
/// Options of a launcher whose value is code to load.
const LOADERS: &str = "-r --require --import --loader --preload";
/// Options of a launcher whose value is not the script.
const WITH_VALUE: &str =
    "-o -I -W -X --config --env-file --from --package --project --python --with";
/// How the variables that stand for the project's folder end.
const PROJECT: &str =
    "PROJECT_DIR PWD WORKTREE_ROOT workspaceFolder WorkspaceFolder config_root root";
/// What package managers and builds fill. Holding a file in there would break them.
const REMADE: &str = ".venv venv vendor target dist";
const MAX_DEPTH: usize = 4;
const OPERATORS: [char; 7] = [';', '&', '|', '(', ')', '`', '\n'];

/// Whether the program or shell word `name` runs its first operand.
pub fn is_launcher(name: &str) -> bool {
    is_in(LAUNCHERS, name) && !name.ends_with(".py")
}

/// Where a command runs.
#[derive(Clone, Copy)]
pub struct Shell<'a> {
    pub top: &'a Path,
    pub home: &'a Path,
}

impl Shell<'_> {
    /// The files that `line` runs, whether they exist or not.
    pub fn files_run_by(self, line: &str) -> Vec<PathBuf> {
        let mut found = Vec::new();
        self.read_line(line, self.top.to_owned(), 0, &mut found);
        found.retain(|path| {
            let inside = path.strip_prefix(self.top).unwrap_or(Path::new(""));
            !path.is_dir() && !inside.iter().any(|name| is_in(REMADE, &name.to_string_lossy()))
        });
        found
    }

    fn read_line(self, line: &str, mut cwd: PathBuf, depth: usize, found: &mut Vec<PathBuf>) {
        let line = line.replace("$(git rev-parse --show-toplevel)", "$PROJECT_DIR");
        // With a newline at the end, a comment's last `)` is not taken for an operator.
        let line = line.replace("$(pwd)", ".").replace("\\\n", " ") + "\n";
        for command in simple_commands(&line) {
            let words = shlex::split(command).unwrap_or_default();
            let mut words = words.iter().map(String::as_str);
            let mut launched = false;
            while let Some(word) = words.next() {
                let (option, attached) = word.split_once('=').unzip();
                let option = option.unwrap_or(word);
                let mut value = || attached.or_else(|| words.next()).unwrap_or_default();
                match option {
                    "cd" | "--directory" | "--cwd" => cwd = self.path(value(), &cwd).unwrap_or(cwd),
                    "-c" | "-lc" | "-ec" | "-euc" if depth < MAX_DEPTH => {
                        self.read_line(value(), cwd.clone(), depth + 1, found);
                        break;
                    }
                    "--check" => break,
                    "-m" => {
                        let module = self.path(&(value().replace('.', "/") + ".py"), &cwd);
                        found.extend(module.filter(|path| path.is_file()));
                        break;
                    }
                    _ if is_in(LOADERS, option) => found.extend(self.script(value(), &cwd)),
                    _ if is_in(WITH_VALUE, option) => _ = value(),
                    // An assignment, an option, or the seconds of `timeout`.
                    _ if attached.is_some() || word.starts_with('-') => {}
                    _ if word.trim_end_matches(['s', 'm']).parse::<f32>().is_ok() => {}
                    _ if launched && is_in(SUBCOMMANDS, word) => {}
                    _ => {
                        let name = word.rsplit('/').next().unwrap_or(word);
                        let is_launcher = is_launcher(name);
                        if word.contains('/') {
                            // A line of a list or of a message can look like a command.
                            let is_data = |path: &PathBuf| {
                                !launched
                                    && !word.starts_with(['.', '$'])
                                    && path.metadata().is_ok_and(|it| it.mode() & 0o111 == 0)
                            };
                            found.extend(self.path(word, &cwd).filter(|path| !is_data(path)));
                        } else if launched && !is_launcher {
                            found.extend(self.script(word, &cwd));
                        }
                        launched = is_launcher;
                        if !launched {
                            break;
                        }
                    }
                }
            }
        }
    }

    /// The file that an interpreter takes `word` for, unless it looks like the name of a program.
    fn script(self, word: &str, cwd: &Path) -> Option<PathBuf> {
        self.path(word, cwd).filter(|path| word.contains('.') || path.is_file())
    }

    /// The path that `word` stands for, if that can be known without running anything.
    pub fn path(self, word: &str, cwd: &Path) -> Option<PathBuf> {
        let (first, rest) = word.split_once('/').unwrap_or((word, ""));
        let variable = first.split(":-").next()?.trim_matches(['$', '{', '}']);
        let path = match first.chars().next() {
            Some('~' | '$') if matches!(variable, "~" | "HOME" | "userHome") => {
                self.home.join(rest)
            }
            Some('$' | '{') => {
                let is_project = PROJECT.split(' ').any(|end| variable.ends_with(end));
                // A script's own variable most often holds the project's folder too.
                let path = self.top.join(rest);
                if !is_project && !path.is_file() {
                    return None;
                }
                path
            }
            _ if word.is_empty() || word.starts_with('@') => return None,
            _ => cwd.join(word),
        };
        let unknown = if first.starts_with(['$', '{']) { rest } else { word };
        (!unknown.contains(['$', '*', '?', '<', '>', '{', '(', ':', ';', '\n']))
            .then(|| normalize(&path))
    }
}

/// `line` cut after each operator that stands outside quotes and comments.
fn pieces(line: &str) -> impl Iterator<Item = &str> {
    let (mut until, mut previous) = (None, ' ');
    line.split_inclusive(move |c| {
        let before = std::mem::replace(&mut previous, c);
        match (until, c) {
            (Some('\n'), '\n') => until = None,
            _ if before == '\\' => return false,
            (Some(end), _) if c == end => until = None,
            (None, '"' | '\'') => until = Some(c),
            (None, '#') if before.is_whitespace() => until = Some('\n'),
            _ => {}
        }
        until.is_none() && OPERATORS.contains(&c)
    })
}

/// The number of open brackets after `piece`, given the `depth` before it.
fn depth_after(piece: &str, depth: usize) -> usize {
    depth + usize::from(piece.ends_with('(')) - usize::from(piece.ends_with(')'))
}

/// The commands between the operators of `line`, without the patterns of a `case`.
fn simple_commands(line: &str) -> impl Iterator<Item = &str> {
    let (mut commands, mut depth) = (Vec::<&str>::new(), 0usize);
    for piece in pieces(line) {
        if piece.ends_with(')') && depth == 0 {
            while commands.pop_if(|it| it.ends_with('|')).is_some() {}
        } else {
            depth = depth_after(piece, depth);
            commands.push(piece);
        }
    }
    commands.into_iter().map(|it| it.strip_suffix(OPERATORS).unwrap_or(it))
}

/// `script` without the paths in its arrays, which are more often a list than a command to run.
pub fn without_arrays_of_paths(script: &str) -> String {
    let (mut kept, mut pieces) = (String::new(), pieces(script));
    while let Some(piece) = pieces.next() {
        kept += piece;
        if piece.ends_with("=(") {
            let (mut array, mut substitutions, mut depth) = (String::new(), String::new(), 1);
            while depth > 0
                && let Some(item) = pieces.next()
            {
                array += item;
                // A `$(…)` is kept whole, since it runs. Of other items only the bracket is kept.
                let bracket = &item[item.trim_end_matches(['(', ')']).len()..];
                substitutions += if depth > 1 { item } else { bracket };
                depth = depth_after(item, depth);
            }
            let first = array.split_whitespace().next().unwrap_or_default();
            let name = first.rsplit('/').next().unwrap_or(first);
            kept +=
                if is_launcher(name) || first.starts_with('`') { &array } else { &substitutions };
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_and_scripts_are_found_but_not_their_arguments() {
        let shell = Shell { top: Path::new("/no/p"), home: Path::new("/no/h") };
        for (line, expected) in [
            ("./a.sh src/x.rs; tools/b|c 2>&1 &>/dev/null", "a.sh tools/b"),
            ("\"$CLAUDE_PROJECT_DIR\"/a.sh && ${CLAUDE_PROJECT_DIR:-.}/b", "a.sh b"),
            ("X=1 timeout 5s python3 -u hook.py src/x.py", "hook.py"),
            ("uv run --with rich --directory srv main.py", "srv/main.py"),
            ("node --require=./a.js -r dotenv ${workspaceFolder}/b.js c.js", "a.js b.js"),
            ("bash -lc 'cd tools && ./a \"b; ./c\"'", "tools/a"),
            ("sh \"$(git rev-parse --show-toplevel)/a b.sh\"", "a b.sh"),
            ("# don't\nif ! ./a; then . ~/b; fi # ./c", "a /no/h/b"),
            ("case $1 in\n ./x | ./y) ./a || (./b);;\n ./z) $(./c);; esac", "a b c"),
            ("./a # blocks rm (see README)", "a"),
            (
                "A=(./x $(./a | ./b) ./y); B=(/usr/bin/python3 c.py); C=(`./d`)",
                "a b /usr/bin/python3 c.py d",
            ),
            ("npx -y prettier --write src/x.ts; npx @scope/server src", ""),
            ("python -m mypy src/x.py; node --check a.js; grep 'a|src/x.rs' y", ""),
            (".venv/bin/python a.py; target/debug/server; $UNKNOWN/x; node -e 'a.b()'", "a.py"),
        ] {
            let found = shell.files_run_by(&without_arrays_of_paths(line));
            let names =
                found.iter().map(|it| it.strip_prefix(shell.top).unwrap_or(it).to_str().unwrap());
            assert_eq!(Vec::from_iter(names).join(" "), expected, "{line}");
        }
    }
}
