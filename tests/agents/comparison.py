"""Runs a row of `programs.py` outside and then inside, and compares the results."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Callable

from programs import Program
from world import INSTALLED, VETTO, World

TOOLS = ("tools", "hooks", "more-tools")
CONDA = ("conda/bin", "dotnet/bin", "dotnet/lib/dotnet", "gradle/bin")
# How many options vetto may name, one after another.
MAX_OPTIONS = 3
# The recap's hint, and the advice in a note at the start.
NAMED_OPTION = re.compile(r"^vetto: .*(?:to allow:|add)((?: --[\w-]+ \S+)+)", re.MULTILINE)
TOTALS: Counter[str] = Counter()


class Developer(World):
    def setUp(self) -> None:
        super().setUp()
        first = [f"{self.home}/.cargo/bin", *(f"{INSTALLED}/{name}/bin" for name in TOOLS)]
        last = [f"{INSTALLED}/{name}" for name in CONDA]
        self.env["PATH"] = ":".join([*first, os.environ["PATH"], *last])
        self.path(".env").unlink()

    def home_listing(self) -> str:
        prune = r"\( -name project -o -name .vetto \) -prune"
        return self.shell(f"find ~ -mindepth 1 {prune} -o -printf '%P %s %T@\\n' | sort")


class Comparison(Developer):
    def set_up(self, program: Program) -> None:
        copies = {f"home/{cache}": self.home / cache for cache in program.caches}
        if program.project:
            copies[f"projects/{program.project}"] = self.project
        for source, target in copies.items():
            shutil.copytree(INSTALLED / source, target, symlinks=True, dirs_exist_ok=True)
        for name, content in program.files.items():
            self.write(name, content)
        if isinstance(program.before, str):
            self.shell(program.before)
        else:
            program.before(self)

    def restore(self) -> None:
        """Puts back the project and the home's other plain folders, as they were before any run."""
        self.shell("cd; chmod -R u+w ./*; rm -rf ./*; cp -a ../first/* .")

    def attempt(self, program: Program, *launcher: str) -> tuple[list[str], str]:
        """The exit code and the results of one run, and all its output."""
        done = self.attempt_command(*launcher, "bash", "-ec", f"exec 2>&1; {program.script}")
        found = sorted(re.findall(program.results, done.stdout, re.MULTILINE))
        return [f"exit {done.returncode}", *found], done.stdout + done.stderr

    def compare(self, program: Program) -> None:
        self.set_up(program)
        self.shell("cd; mkdir ../first; cp -a ./* ../first")
        outside, output = self.attempt(program)
        self.assertTrue(outside[0] == "exit 0" and outside[1:], output)
        TOTALS["runs"] += 1

        self.restore()
        home = self.home_listing()
        inside, output = self.attempt(program, VETTO, "run", "--")
        alarms, options = self.alarms(), list[str]()
        if program.refused_without_mounts and self.tier == "fs-only":
            self.assertRegex(output, f"(?m)^vetto: .*{program.refused_without_mounts}")
            TOTALS["refused, with a denial that says so"] += 1
            return
        needs_option = self.tier in program.needs_option
        for _ in range(MAX_OPTIONS if needs_option else 0):
            if inside != outside and (named := NAMED_OPTION.findall(output)):
                options += shlex.split(named[0])
                self.restore()
                inside, output = self.attempt(program, VETTO, "run", *options, "--")
        TOTALS["alarms in ordinary work"] += 0 if needs_option else len(alarms)
        self.assertEqual(inside, outside, output[-3000:])
        TOTALS["equal with an option" if options else "equal"] += 1
        TOTALS["results"] += len(inside) - 1
        if not options:
            self.assertEqual(alarms, [])
            self.assertEqual(self.home_listing(), home)


def add_tests(case: type[Comparison], programs: list[Program]) -> None:
    def test_of(program: Program) -> Callable[[Comparison], None]:
        return lambda self: self.compare(program)

    for program in programs:
        setattr(case, f"test_{program.name}", test_of(program))


def print_totals() -> None:
    print(", ".join(f"{name}: {count}" for name, count in TOTALS.items()), flush=True)
