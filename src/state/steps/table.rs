//! The only words of a command line, besides the program's name, that a step's name may hold.

pub const SHELLS: &str = "sh bash dash zsh ksh fish ash";
/// Programs that only start the one in their arguments.
pub const WRAPPERS: &str = "env timeout nohup nice time setsid stdbuf xargs flock";
/// Programs that fetch or find a tool and then start it.
pub const LAUNCHERS: &str = "npx bunx pnpx npm pnpm yarn uvx uv pipx mise";
pub const INTERPRETERS: &str = "node bun python python3";
/// What a script that starts no program may be named for.
pub const BUILTINS: &str = "echo printf cd pwd export source test kill true false exit";

pub struct Tool {
    pub programs: &'static str,
    /// Options before the subcommand whose value is the next argument.
    pub with_value: &'static str,
    pub subcommands: &'static str,
    /// Words that may follow a subcommand, as `clear` follows `git stash`.
    pub second_words: &'static str,
    /// Subcommands, or `""` for none, each with the flags that are worth showing.
    pub flags: &'static [(&'static str, &'static str)],
}

const PLAIN: Tool =
    Tool { programs: "", with_value: "", subcommands: "", second_words: "", flags: &[] };

pub const TOOLS: &[Tool] = &[
    Tool {
        programs: "git",
        with_value: "-c -C --git-dir --work-tree --namespace --config-env",
        subcommands: "add am apply bisect blame branch checkout cherry-pick clean clone commit config \
            describe diff fetch filter-branch gc grep init log ls-files merge mv prune pull push \
            rebase reflog remote reset restore rev-parse revert rm show stash status submodule \
            switch tag update-ref worktree",
        second_words: "clear drop pop apply list expire add remove update",
        flags: &[
            ("branch", "-d -D -f -m -M --delete --force"),
            ("checkout", "-b -B -f --force"),
            ("clean", "-f -d -x -X -n -q --force --dry-run"),
            ("commit", "--amend --no-verify"),
            ("gc", "--prune=now --aggressive"),
            ("merge", "--abort --squash"),
            (
                "push",
                "-f -u -d -n -q -v --force --force-with-lease --mirror --delete --tags --dry-run",
            ),
            ("rebase", "--abort --continue"),
            ("reset", "--hard --soft"),
            ("restore", "--staged"),
            ("rm", "-r -f --cached"),
            ("switch", "-c -C -f --force"),
            ("tag", "-d -f"),
        ],
    },
    Tool {
        programs: "npm pnpm yarn bun deno",
        with_value: "--prefix -C --cwd --filter -w",
        subcommands: "add audit build ci dev exec i init install lint ls pack publish remove run start \
            test uninstall update",
        second_words: "build check dev format lint start test typecheck",
        flags: &[],
    },
    Tool {
        programs: "npx bunx pnpx uvx",
        subcommands: "eslint jest mypy next playwright prettier prisma pytest ruff tsc vite vitest",
        ..PLAIN
    },
    Tool {
        programs: "cargo go dotnet mvn gradle gradlew bundle composer make just",
        with_value: "-C -f",
        subcommands: "add all bench build check clean clippy compile doc fmt generate get install lint \
            mod new package publish remove run test update vet",
        ..PLAIN
    },
    Tool {
        programs: "pip pip3 uv poetry pipx",
        subcommands: "add build freeze install list lock pip remove run sync uninstall venv",
        second_words: "install uninstall pytest python ruff mypy",
        ..PLAIN
    },
    Tool {
        programs: "python python3",
        subcommands: "pytest unittest pip venv mypy http.server",
        second_words: "install uninstall",
        ..PLAIN
    },
    Tool {
        programs: "gh docker kubectl terraform",
        subcommands: "api apply auth build compose delete destroy get issue plan pr pull push release \
            repo rm run",
        second_words: "checkout close comment create delete down list merge up view",
        ..PLAIN
    },
    Tool { programs: "rm", flags: &[("", "-r -R -f --recursive --force")], ..PLAIN },
    Tool { programs: "sed", flags: &[("", "-i --in-place")], ..PLAIN },
    Tool { programs: "find", flags: &[("", "-delete")], ..PLAIN },
    Tool { programs: "grep chmod cp", flags: &[("", "-r -R")], ..PLAIN },
];

/// The entry of the space-separated `list` that equals `word`.
pub fn find(list: &'static str, word: &str) -> Option<&'static str> {
    list.split_ascii_whitespace().find(|known| *known == word)
}

pub fn has(list: &'static str, word: &str) -> bool {
    find(list, word).is_some()
}
