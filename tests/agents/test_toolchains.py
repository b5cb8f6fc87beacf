"""Real toolchains work with no configuration, and real test suites give the same results inside."""

from __future__ import annotations

import os
import re
import shutil
import zipfile
from pathlib import Path

from world import INSTALLED, VETTO, World


class Developer(World):
    def setUp(self) -> None:
        super().setUp()
        self.env["PATH"] = f"{self.home}/.cargo/bin:{INSTALLED}/tools/bin:{os.environ['PATH']}"
        self.path(".env").unlink()

    def with_rustup(self) -> None:
        self.path("~/.rustup").symlink_to(os.environ["RUSTUP_HOME"])
        self.path("~/.cargo/bin").mkdir(parents=True)
        shutil.copy(str(shutil.which("rustup")), self.path("~/.cargo/bin"))
        for name in ("cargo", "rustc", "rustdoc"):
            self.path(f"~/.cargo/bin/{name}").symlink_to("rustup")

    def home_listing(self) -> str:
        prune = r"\( -name project -o -name .vetto \) -prune"
        return self.shell(f"find ~ -mindepth 1 {prune} -o -printf '%P %s %T@\\n' | sort")


class Offline(Developer):
    def compare(self, project: str, caches: list[str], script: str, results: str) -> None:
        """What matches `results` is the same on both sides, and the host's home is unchanged."""
        for cache in caches:
            shutil.copytree(
                INSTALLED / "home" / cache, self.home / cache, symlinks=True, dirs_exist_ok=True
            )
        if project:
            shutil.copytree(
                INSTALLED / "projects" / project, self.project, symlinks=True, dirs_exist_ok=True
            )
        self.shell("git add -Af && git commit -qm project")
        before = self.home_listing()
        inside = self.inside("bash", "-ec", f"exec 2>&1; {script}")
        self.assertEqual(self.alarms(), [])
        self.assertEqual(self.home_listing(), before)
        self.shell("git clean -xdfq")
        outside = self.shell(f"exec 2>&1; {script}")
        found = [sorted(re.findall(results, output, re.MULTILINE)) for output in (inside, outside)]
        self.assertTrue(found[1], outside)
        self.assertEqual(found[0], found[1])
        print(f"{len(found[0])} equal results ", end="", flush=True)

    def test_cargo_runs_the_tests_of_tempfile(self) -> None:
        self.with_rustup()
        self.compare(
            "rust", [".cargo/registry"], "cargo test --offline --tests", r"^test \S+ \.\.\. .*"
        )

    def test_npm_runs_the_tests_of_resolve(self) -> None:
        # The published package lacks the files that these tests need, and they crash the runner.
        files = "$(ls test/*.js | grep -vE 'symlinks|node_path|pathfilter|/resolver')"
        script = f"npm ci --offline; npx --offline tape {files} || true"
        self.compare(
            "node", [".npm/_cacache"], script, r"^(?:not )?ok \d+|^# (?:tests|pass|fail) .*"
        )

    def test_pnpm(self) -> None:
        script = "pnpm install --offline --frozen-lockfile; pnpm exec tape test/dotdot.js"
        self.compare("node", [".local/share/pnpm/store"], script, r"^# (?:tests|pass|fail) .*")

    def test_uv_runs_the_tests_of_click(self) -> None:
        script = "uv venv --no-project; uv pip install --offline pytest; PYTHONPATH=src .venv/bin/pytest -v || true"
        self.compare(
            "python", [".cache/uv"], script, r"^tests/.* (?:PASSED|FAILED|ERROR|SKIPPED|XFAIL)"
        )

    def test_cargo_with_a_dependency_from_git(self) -> None:
        self.with_rustup()
        manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
        self.write("~/hi/Cargo.toml", manifest.format("hi"))
        self.write("~/hi/src/lib.rs", 'pub fn hi() { println!("hello") }')
        needs = f'[dependencies]\nhi.git = "file://{self.home}/hi"\n'
        self.write("Cargo.toml", manifest.format("app") + needs)
        self.write("src/main.rs", "fn main() { hi::hi() }")
        self.shell("(cd ~/hi; git init -q; git add .; git commit -qm hi); cargo fetch")
        self.compare("", [], "cargo run --offline", r"^hello$")
        self.shell("cd ~/hi; sed -i s/hello/later/ src/lib.rs; git commit -qam later")
        update = ["--allow-read", "~/hi", "--", "sh", "-c", "cargo update && cargo run"]
        self.assertEqual(self.outside(VETTO, "run", *update), "later\n")

    def test_go_runs_the_tests_of_uuid(self) -> None:
        name = "github.com/google/uuid"
        source, versions = Path("/usr/share/gocode/src", name), f"~/proxy/{name}/@v"
        self.write(f"{versions}/v1.0.0.mod", (source / "go.mod").read_text())
        self.write(f"{versions}/v1.0.0.info", {"Version": "v1.0.0"})
        with zipfile.ZipFile(self.path(f"{versions}/v1.0.0.zip"), "w") as archive:
            for file in source.iterdir():
                archive.write(file, f"{name}@v1.0.0/{file.name}")
        self.shell(f"go mod init app; GOPROXY=file://$HOME/proxy GOSUMDB=off go get {name}@v1.0.0")
        self.compare("", [], f"GOPROXY=off go test -vet=off -v {name}", r"^--- \w+: \S+")

    def test_maven_compiles_against_commons_lang(self) -> None:
        self.shell("mkdir ~/.m2; cp -rL /usr/share/maven-repo ~/.m2/repository || true")

        def named(group: str, artifact: str) -> str:
            versions = self.path(f"~/.m2/repository/{group.replace('.', '/')}/{artifact}")
            version = min(folder.name for folder in versions.iterdir())
            parts = {"groupId": group, "artifactId": artifact, "version": version}
            return "".join(f"<{tag}>{text}</{tag}>" for tag, text in parts.items())

        self.write(
            "pom.xml",
            f"""<project><modelVersion>4.0.0</modelVersion>
            <groupId>example</groupId><artifactId>app</artifactId><version>1</version>
            <properties><maven.compiler.source>8</maven.compiler.source>
            <maven.compiler.target>8</maven.compiler.target></properties>
            <dependencies><dependency>{named("org.apache.commons", "commons-lang3")}</dependency>
            </dependencies><build><plugins>
            <plugin>{named("org.apache.maven.plugins", "maven-compiler-plugin")}</plugin>
            </plugins></build></project>""",
        )
        self.write(
            "src/main/java/Hello.java",
            """class Hello { public static void main(String[] none) {
                System.out.println(org.apache.commons.lang3.StringUtils.reverse("olleh")); } }""",
        )
        # Java takes the home from the user database, where this throwaway one is not.
        script = """MAVEN_OPTS="-Duser.home=$HOME" mvn -B -o compiler:compile; echo
            java -cp target/classes:/usr/share/java/commons-lang3.jar Hello"""
        self.compare("", [], script, r"BUILD SUCCESS|^hello$")

    def test_gcc(self) -> None:
        self.write("hello.c", '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n')
        self.compare("", [], "gcc -O2 -o hello hello.c; ./hello", r"^hello$")


class OfflineWithoutMounts(Offline):
    tier = "fs-only"
