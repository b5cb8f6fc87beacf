"""The real programs that are compared outside and inside. To add one, add a row.

A script runs in `bash -e`, in a fresh repository. `install` fetches what the rows need.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import projects
from mock_model import Json
from world import World


@dataclass(frozen=True)
class Program:
    name: str
    script: str
    # Finds the results in the script's output. It must find some outside.
    results: str = r"^.+$"
    # Named as for `World.path`.
    files: Mapping[str, str | Json] = field(default_factory=dict)
    # Folders that `install` made: one for the project, and some for the home.
    project: str = ""
    caches: tuple[str, ...] = ()
    # What the user did on the host beforehand: a script, or a function.
    before: str | Callable[[World], None] = ""
    # The tiers on which it needs an option, which vetto must name. Only then may it raise an alarm.
    needs_option: tuple[str, ...] = ()
    # If it cannot work offline on `fs-only`: what vetto's denial must name there.
    refused_without_mounts: str = ""


BOTH = ("full", "fs-only")
HELLO_C = '#include <stdio.h>\nint main(void) {\n  int n = 42;\n  return printf("hello %d\\n", n) < 0;\n}\n'
# The published package lacks the files that the other tests need, and they crash the runner.
RESOLVE_TESTS = "$(ls test/*.js | grep -vE 'symlinks|node_path|pathfilter|/resolver')"
TAPE = r"^(?:not )?ok \d+|^# (?:tests|pass|fail) .*"
# Java takes the home from the user database, where a throwaway one is not.
JAVA_HOME = "-Duser.home=$HOME"

# These are part of every run of `tests/agents/run`.
QUICK = [
    Program(
        "cargo",
        "cargo test --offline --tests",
        r"^test \S+ \.\.\. .*",
        project="rust",
        caches=(".cargo/registry",),
        before=projects.rustup,
    ),
    Program("cargo_with_git", "cargo run --offline", r"^hello$", before=projects.cargo_with_git),
    Program(
        "npm",
        f"npm ci --offline; npx --offline tape {RESOLVE_TESTS} || true",
        TAPE,
        project="node",
        caches=(".npm/_cacache",),
    ),
    Program(
        "pnpm",
        "pnpm install --offline --frozen-lockfile; pnpm exec tape test/dotdot.js",
        TAPE,
        project="node",
        caches=(".local/share/pnpm/store",),
    ),
    Program(
        "uv",
        "uv venv --no-project; uv pip install --offline pytest; PYTHONPATH=src .venv/bin/pytest -v || true",
        r"^tests/.* (?:PASSED|FAILED|ERROR|SKIPPED|XFAIL)",
        project="python",
        caches=(".cache/uv",),
    ),
    Program(
        "go",
        f"GOPROXY=off go test -vet=off -v {projects.UUID}",
        r"^--- \w+: \S+",
        before=projects.go,
    ),
    Program(
        "maven",
        f"""MAVEN_OPTS="{JAVA_HOME}" mvn -B -o compiler:compile; echo
        java -cp target/classes:/usr/share/java/commons-lang3.jar Hello""",
        r"BUILD SUCCESS|^hello$",
        before=projects.maven,
    ),
    Program("gcc", "gcc -O2 -o hello hello.c; ./hello", files={"hello.c": HELLO_C}),
]

SANITIZED = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
        project(cases C)
        enable_testing()
        add_executable(cases cases.c)
        target_compile_options(cases PRIVATE -g -fsanitize=address)
        target_link_options(cases PRIVATE -fsanitize=address)
        foreach(name clean leak overflow freed)
          add_test(NAME ${name} COMMAND cases ${name})
        endforeach()\n""",
    "cases.c": """#include <stdlib.h>
        static void run(char kind) {
          char *volatile block = malloc(8);
          if (kind == 'o') block[8] = 1;
          if (kind != 'l') free(block);
          if (kind == 'f') block[0] = 1;
          block = 0;
        }
        int main(int count, char **words) { for (int i = 0; i < 9; i++) run(words[1][0]); }\n""",
}

PAGES = {
    "playwright.config.js": """module.exports = {
        use: {launchOptions: {executablePath: process.env.BROWSER}, baseURL: "http://127.0.0.1:8123"},
        webServer: {command: "python3 -m http.server -b 127.0.0.1 8123", port: 8123, stderr: "ignore"},
        timeout: 120000, reporter: "list"}""",
    "index.html": "<button onclick=\"this.textContent = 'pressed'\">press</button>",
    "page.spec.js": """const {test, expect} = require("@playwright/test")
        test("a click", async ({page}) => {
          await page.goto("/")
          await page.click("button")
          await expect(page.locator("button")).toHaveText("pressed")
          await page.screenshot({path: "page.png"})
        })
        test("a failure", async ({page}) => {
          await page.goto("/")
          expect(await page.textContent("button")).toBe("other")
        })""",
}

NUGET_CONFIG = """<?xml version="1.0" encoding="utf-8"?>
<configuration>
  <packageSources><clear /></packageSources>
  <packageSourceCredentials><team>
    <add key="Username" value="tester" /><add key="ClearTextPassword" value="moonlight-sonata" />
  </team></packageSourceCredentials>
</configuration>
"""

GEM = {
    "~/hi/hi.gemspec": """Gem::Specification.new("hi", "1.0.0") { |it|
        it.summary = "hi"; it.authors = ["Test"]; it.files = ["lib/hi.rb"] }""",
    "~/hi/lib/hi.rb": 'def hi = "hello"\n',
}

SLOW = [
    # Debuggers.
    Program(
        "gdb",
        "gcc -g -o hello hello.c; gdb -batch -ex 'break 4' -ex run -ex 'print n' -ex continue hello",
        r"^\$1 = .*|^hello.*|exited normally",
        {"hello.c": HELLO_C},
    ),
    Program(
        "address_sanitizer",
        "cmake -B build -G Ninja; cmake --build build; ctest --test-dir build --output-on-failure || true",
        r"Test +#\d: \w+ \.+\W+\w+|ERROR: \w+Sanitizer: [\w-]+",
        SANITIZED,
    ),
    Program("strace", "strace -f -e trace=openat sh -c 'cat notes.txt; true'", r'"notes.txt".*'),
    Program(
        "valgrind",
        "gcc -g -o cases cases.c; valgrind ./cases leak",
        r"definitely lost: .*",
        SANITIZED,
    ),
    Program(
        "py_spy",
        "py-spy record -f raw -o stacks -- python3 busy.py || true; cat stacks",
        r"(?s)\A.*?(work) \(busy.py",
        {"busy.py": "def work():\n    for _ in range(30_000_000): pass\nwork()\n"},
    ),
    # JavaScript.
    Program(
        "playwright",
        "BROWSER=$(command -v chromium) npx playwright test || true; head -c4 page.png | tail -c3",
        r"\d+ (?:passed|failed)|Received: .*|PNG$",
        PAGES,
        project="playwright",
    ),
    Program(
        "vite",
        "npx vite build; npx vitest run; cat dist/assets/*.js",
        r"\d+ passed|Acme Shop",
        {
            ".env": "VITE_APP_TITLE=Acme Shop\nAPI_KEY=moonlight-sonata\n",
            "index.html": '<script type="module" src="/main.js"></script>',
            "main.js": "document.title = import.meta.env.VITE_APP_TITLE\n",
            "main.test.js": 'import {test, expect} from "vitest"\ntest("sum", () => expect(1 + 1).toBe(2))\n',
        },
        project="vite",
    ),
    Program(
        "bun",
        "bun run greet; bun test; bun build --outdir out main.ts",
        r"^hello$|\d+ (?:pass|fail)|main\.js",
        {
            "package.json": {"scripts": {"greet": "bun main.ts"}},
            "main.ts": 'const word: string = "hello"\nconsole.log(word)\n',
            "main.test.ts": 'import {test, expect} from "bun:test"\ntest("sum", () => expect(1 + 1).toBe(2))\n',
        },
    ),
    Program(
        "deno",
        "NO_COLOR=1 deno run --allow-env main.ts",
        files={
            "main.ts": 'import semver from "semver"\nconsole.log(semver.inc("1.2.3", "minor"))\n'
        },
        project="deno",
        caches=(".cache/deno",),
        refused_without_mounts="--allow-host",
    ),
    # Other languages.
    Program(
        "poetry",
        "poetry env use python3; poetry check --lock --quiet; poetry cache list; ls -d .venv",
        r"^[\w.]+$",
        {"~/.config/pypoetry/config.toml": "[virtualenvs]\nin-project = true\n"},
        project="poetry",
        caches=(".cache/pypoetry",),
    ),
    Program(
        "gradle",
        f'GRADLE_OPTS="{JAVA_HOME}" gradle --offline --no-daemon --quiet run',
        r"^hello.*",
        {
            "~/.gradle/gradle.properties": "greeting=from home\nrepoPassword=moonlight-sonata\n",
            "settings.gradle": "",
            "build.gradle": "plugins { id 'application' }\napplication.mainClass = 'Hello'\nrun.args greeting\n",
            "src/main/java/Hello.java": """public class Hello { public static void main(String[] words) {
                System.out.println("hello " + words[0]); } }""",
        },
    ),
    Program(
        "dotnet",
        "dotnet new console --name app --output .; dotnet run --disable-build-servers; dotnet nuget list source",
        r"^Hello.*|No sources found",
        {"~/.nuget/NuGet/NuGet.Config": NUGET_CONFIG},
        needs_option=("fs-only",),
    ),
    Program(
        "ruby",
        "ruby -r hi -e 'puts hi'; gem list --exact hi",
        files=GEM,
        before="cd ~/hi; gem build --silent; gem install --silent --local --user-install hi-1.0.0.gem",
    ),
    Program(
        "composer",
        """composer install --quiet; php -r 'require "vendor/autoload.php"; echo hi(), "\\n";'
        composer config process-timeout""",
        files={
            "composer.json": {
                "autoload": {"files": ["hi.php"]},
                "repositories": [{"packagist": False}],
            },
            "hi.php": '<?php function hi() { return "hello"; }\n',
        },
        before="composer config --global process-timeout 77",
    ),
    Program(
        "make_and_ccache",
        "make CC='ccache gcc' hello.o hello; ./hello",
        files={"hello.c": HELLO_C},
    ),
    Program(
        "sccache",
        """sccache gcc -c hello.c; sccache gcc -c hello.c; gcc -o hello hello.o; ./hello
        sccache --show-stats""",
        r"^hello.*|^Compile requests +[1-9]",
        {"hello.c": HELLO_C},
        before=projects.sccache_server,
    ),
    # Version control and environments.
    Program(
        "git",
        """git switch -qc topic; echo second >>notes.txt; git commit -qam second; echo x >>notes.txt
        git stash -q; git worktree add -q /tmp/worktree-$$ main; git -C /tmp/worktree-$$ merge -q topic
        git worktree remove /tmp/worktree-$$; git gc -q; git log --format='%s by %an' main""",
    ),
    Program(
        "jj",
        "echo second >>notes.txt; jj --quiet commit -m second; jj log -r @- -T 'description ++ author.name()'",
        files={"~/.config/jj/config.toml": '[user]\nname = "Jay"\nemail = "jay@example.com"\n'},
        before="jj git init --colocate",
    ),
    Program(
        "jj_workspace",
        "echo second >>notes.txt; jj --quiet commit -m second; jj log -r @- -T description",
        files={"~/.config/jj/config.toml": '[user]\nname = "Jay"\nemail = "jay@example.com"\n'},
        before=projects.jj_workspace,
        needs_option=BOTH,
    ),
    Program(
        "pre_commit",
        "pre-commit run --all-files; pre-commit install",
        files={
            ".pre-commit-config.yaml": {
                "repos": [
                    {
                        "repo": "local",
                        "hooks": [{"id": "a", "name": "a", "entry": "true", "language": "system"}],
                    }
                ]
            }
        },
        before="pre-commit install",
    ),
    Program(
        "direnv",
        "direnv exec . sh -c 'echo $STAGE ${CACHE##*/}'; cp -r . /tmp/copy-$$; rm -rf /tmp/copy-$$",
        r"^dev .*|^cp: .*",
        {".envrc": 'if [ -d .git ]; then\n  export STAGE=dev\nfi\nexport CACHE="$(pwd)/.cache"\n'},
        before="direnv allow",
    ),
    Program(
        "mise",
        "MISE_OFFLINE=1 mise exec -- sh -c 'echo $STAGE $TEAM'",
        r"^dev .*",
        {
            "mise.toml": '[env]\nSTAGE = "dev"\n',
            "~/.config/mise/config.toml": '[env]\nTEAM = "web"\n',
        },
        before="MISE_OFFLINE=1 mise trust",
    ),
    # Servers and everyday tools.
    Program(
        "postgres",
        """PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; initdb --no-sync data
        pg_ctl -D data -l log -o '-k "" -p 5544' start; psql -h 127.0.0.1 -p 5544 -Atc 'select 6 * 7' postgres
        pg_ctl -D data stop""",
        r"^42$",
        refused_without_mounts="shmget",
    ),
    Program(
        "redis",
        """redis-server --bind 127.0.0.1 --port 6390 >log &
        until grep -qs Ready log; do sleep 0.1; done
        redis-cli -p 6390 incr visits; redis-cli -p 6390 shutdown save; wait; ls *.rdb""",
    ),
    Program(
        "sqlite",
        "sqlite3 /tmp/db-$$ 'pragma journal_mode=wal; create table t(n); insert into t values (42); select * from t'; rm /tmp/db-$$",
    ),
    Program(
        "vim",
        "vim -e -s -u ~/.vimrc -c '%normal >>' -c wq notes.txt; cat -A notes.txt",
        files={"~/.vimrc": "set expandtab shiftwidth=3\n"},
    ),
    Program(
        "tmux",
        """tmux -L "t$$" new-session -d "echo hello; tmux wait-for -S said; sleep 60"
        tmux -L "t$$" wait-for said; tmux -L "t$$" list-windows -F '#{window_index}'; tmux -L "t$$" kill-server""",
        files={"~/.tmux.conf": "set -g base-index 1\n"},
    ),
    Program(
        "ripgrep_and_tar",
        "rg --hidden -g '!.git' first .; tar -cf /tmp/a-$$.tar .; rm /tmp/a-$$.tar",
    ),
    # Work that reaches outside the project.
    Program(
        "grep_in_a_sibling",
        "grep -r export ../api",
        files={"~/api/a.ts": "export const a = 1\n"},
        needs_option=BOTH,
    ),
    Program(
        "curl_to_a_host_server",
        'curl -s "$(cat url)" -o /dev/null -w "%{http_code}\\n"',
        before=lambda world: world.write("url", world.url),
        needs_option=BOTH,
    ),
]
