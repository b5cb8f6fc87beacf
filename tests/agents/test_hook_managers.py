"""Real hook managers install inside, and the host runs their hooks only after approval."""

from __future__ import annotations

from world import INSTALLED, VETTO, World

HOOK = "touch hook-ran"


class HookManagers(World):
    def setUp(self) -> None:
        super().setUp()
        self.env["PATH"] = f"{INSTALLED}/hooks/bin:{self.env['PATH']}"

    def commit_runs_the_hook(self) -> bool:
        self.path("hook-ran").unlink(missing_ok=True)
        self.shell("echo more >>notes.txt && git commit -qam more")
        return self.path("hook-ran").exists()

    def assert_held_until_applied(
        self, command: list[str], held: list[str], tier: str = "full"
    ) -> None:
        self.shell("git add -A && git commit -qm 'add a hook'")
        self.outside(VETTO, "run", "--tier", tier, "--", *command)
        review = self.outside(VETTO, "review")
        for name in held:
            self.assertIn(name, review)
        self.assertFalse(self.commit_runs_the_hook())
        self.assertEqual(self.shell("git status --porcelain"), "")

        self.outside(VETTO, "review", "apply", "--all")
        self.assertEqual(self.shell("git status --porcelain"), "")
        self.assertTrue(self.commit_runs_the_hook())

    def test_husky_in_a_new_clone(self) -> None:
        self.write(".husky/pre-commit", f"{HOOK}\n")
        self.assert_held_until_applied(["husky"], [".git/config", ".husky/_"])

    def test_husky_in_an_old_clone_leaves_nothing_to_review(self) -> None:
        self.write(".husky/pre-commit", f"{HOOK}\n")
        self.outside("husky")
        self.inside("husky")
        self.assertIn("No change is held", self.outside(VETTO, "review"))
        self.assertTrue(self.commit_runs_the_hook())

    def test_pre_commit(self, tier: str = "full") -> None:
        hook = {"id": "mark", "name": "mark", "entry": HOOK, "language": "system"}
        self.write(".pre-commit-config.yaml", {"repos": [{"repo": "local", "hooks": [hook]}]})
        self.assert_held_until_applied(["pre-commit", "install"], [".git/hooks/pre-commit"], tier)

    def test_pre_commit_without_mounts(self) -> None:
        self.test_pre_commit("fs-only")
