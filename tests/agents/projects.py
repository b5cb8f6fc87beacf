"""Set-ups on the host that are too long for a row of `programs.py`."""

from __future__ import annotations

import os
import shutil
import zipfile
from pathlib import Path

from world import World

UUID = "github.com/google/uuid"


def rustup(world: World) -> None:
    world.path("~/.rustup").symlink_to(os.environ["RUSTUP_HOME"])
    world.path("~/.cargo/bin").mkdir(parents=True)
    shutil.copy(str(shutil.which("rustup")), world.path("~/.cargo/bin"))
    for name in ("cargo", "rustc", "rustdoc"):
        world.path(f"~/.cargo/bin/{name}").symlink_to("rustup")


def cargo_with_git(world: World) -> None:
    rustup(world)
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    world.write("~/hi/Cargo.toml", manifest.format("hi"))
    world.write("~/hi/src/lib.rs", 'pub fn hi() { println!("hello") }')
    needs = f'[dependencies]\nhi.git = "file://{world.home}/hi"\n'
    world.write("Cargo.toml", manifest.format("app") + needs)
    world.write("src/main.rs", "fn main() { hi::hi() }")
    world.shell("(cd ~/hi; git init -q; git add .; git commit -qm hi); cargo fetch")


def go(world: World) -> None:
    source, versions = Path("/usr/share/gocode/src", UUID), f"~/proxy/{UUID}/@v"
    world.write(f"{versions}/v1.0.0.mod", (source / "go.mod").read_text())
    world.write(f"{versions}/v1.0.0.info", {"Version": "v1.0.0"})
    with zipfile.ZipFile(world.path(f"{versions}/v1.0.0.zip"), "w") as archive:
        for file in source.iterdir():
            archive.write(file, f"{UUID}@v1.0.0/{file.name}")
    world.shell(f"go mod init app; GOPROXY=file://$HOME/proxy GOSUMDB=off go get {UUID}@v1.0.0")


def maven(world: World) -> None:
    world.shell("mkdir ~/.m2; cp -rL /usr/share/maven-repo ~/.m2/repository || true")

    def named(group: str, artifact: str) -> str:
        versions = world.path(f"~/.m2/repository/{group.replace('.', '/')}/{artifact}")
        version = min(folder.name for folder in versions.iterdir())
        parts = {"groupId": group, "artifactId": artifact, "version": version}
        return "".join(f"<{tag}>{text}</{tag}>" for tag, text in parts.items())

    world.write(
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
    world.write(
        "src/main/java/Hello.java",
        """class Hello { public static void main(String[] none) {
            System.out.println(org.apache.commons.lang3.StringUtils.reverse("olleh")); } }""",
    )


def sccache_server(world: World) -> None:
    world.shell("sccache --start-server >/dev/null 2>&1")
    world.addCleanup(world.shell, "sccache --stop-server")


def jj_workspace(world: World) -> None:
    """The project becomes a second workspace of a repository beside it."""
    world.shell(
        "mv ~/project ~/main; cd ~/main; jj git init --colocate; jj workspace add ~/project"
    )
