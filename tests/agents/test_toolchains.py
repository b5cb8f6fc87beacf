"""Real programs give the same results inside as outside, and raise no alarm.

With `VETTO_ALL_PROGRAMS` set, the slow ones run too.
"""

from __future__ import annotations

import os

import comparison
import projects
from programs import QUICK, SLOW
from world import VETTO

tearDownModule = comparison.print_totals


class Programs(comparison.Comparison):
    def test_cargo_updates_a_dependency_from_git(self) -> None:
        projects.cargo_with_git(self)
        self.shell("cd ~/hi; sed -i s/hello/later/ src/lib.rs; git commit -qam later")
        update = ["--allow-read", "~/hi", "--", "sh", "-c", "cargo update && cargo run"]
        self.assertEqual(self.outside(VETTO, "run", *update), "later\n")


class ProgramsWithoutMounts(Programs):
    tier = "fs-only"


comparison.add_tests(Programs, QUICK + SLOW if os.environ.get("VETTO_ALL_PROGRAMS") else QUICK)
