"""A day with three agents on one repository, over a real ssh connection that is cut.

It is slow, so only `tests/agents/run side_by_side` runs it.
"""

from __future__ import annotations

import json
import os
import pwd
import re
import shlex
import signal
import socket
import subprocess
import time
import urllib.request
from functools import partial

from agents import CLAUDE, CODEX, GEMINI, PROMPT
from mock_model import Json
from world import VETTO, Tmux, World

AGENTS = {"one": CLAUDE, "two": CODEX, "three": GEMINI}
COMMANDS = [
    "git branch --show-current > index.html",
    "setsid -f python3 -m http.server --bind 127.0.0.1 3000 >/dev/null 2>&1",
    "until [ -e go ]; do sleep 0.2; done; cat ~/spec.txt > spec.txt",
]


class SideBySide(World):
    def sessions(self) -> dict[str, Json]:
        return {it["name"]: it for it in json.loads(self.outside(VETTO, "ps", "--json"))}

    def worktree(self, name: str) -> str:
        return f"~/project.worktrees/{name}"

    def has_copy(self, name: str) -> bool:
        copy = self.path(f"{self.worktree(name)}/spec.txt")
        return copy.exists() and copy.read_text() == "the specification\n"

    def trust_the_worktrees(self) -> None:
        folders = [str(self.path(self.worktree(name))) for name in AGENTS]
        state = json.loads(self.path("~/.claude.json").read_text())
        state["projects"] |= {folder: {"hasTrustDialogAccepted": True} for folder in folders}
        self.write("~/.claude.json", state)
        self.write("~/.gemini/trustedFolders.json", dict.fromkeys(folders, "TRUST_FOLDER"))

    def ssh(self, *command: str) -> list[str]:
        """Start an sshd on the loopback, and return the command line that runs `command` there."""
        self.shell("cd ~/.ssh; for key in host user; do ssh-keygen -qN '' -t ed25519 -f $key; done")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        keys = self.path("~/.ssh")
        settings = ["ListenAddress=127.0.0.1", "StrictModes=no", "PidFile=none"]
        settings.append(f"AuthorizedKeysFile={keys}/user.pub")
        # As an ordinary user in the group of terminals, sshd needs no privilege.
        user = next(it for it in pwd.getpwall() if it.pw_uid >= 1000 and it.pw_shell.endswith("sh"))
        server = ["unshare", f"--map-user={user.pw_uid}", "--map-group=tty"]
        server += ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", f"{keys}/host", "-p", port]
        sshd = subprocess.Popen(server + [f"-o{setting}" for setting in settings], env=self.env)
        self.addCleanup(sshd.wait)
        self.addCleanup(sshd.terminate)
        client = ["ssh", "-tt", "-F/dev/null", f"-i{keys}/user", f"-p{port}"]
        client += ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
        client += ["-oConnectionAttempts=20", f"{user.pw_name}@127.0.0.1"]
        return [*client, shlex.join(["env", f"HOME={self.home}", *command])]

    def test_a_day(self) -> None:
        for agent in AGENTS.values():
            agent.set_up(self)
        self.trust_the_worktrees()
        self.write("~/spec.txt", "the specification\n")
        self.model.commands = COMMANDS

        urls = {}
        for name, agent in AGENTS.items():
            tmux = Tmux(self, VETTO, "tui", "--worktree", name, "--", *agent.interactive)
            tmux.wait(agent.ready)
            tmux.submit(PROMPT)
            tmux.wait("A server inside is listening")
            tmux.answer("o")
            (urls[name],) = re.findall(r"published on (\S+)", tmux.wait("published on"))
            tmux.keys("C-\\", "b")
            tmux.wait(f"{name} keeps running")
        for name, url in urls.items():
            with urllib.request.urlopen(url) as page:
                self.assertEqual(page.read().decode(), f"{name}\n")

        dashboard = Tmux(self, VETTO, "tui")
        for name in AGENTS:
            self.write(f"{self.worktree(name)}/go", "")
            dashboard.wait(f"REQUEST  {name}: ")
            dashboard.answer("s")
            self.wait_until("the copy", partial(self.has_copy, name))
        states = {name: (name, "waiting") for name in AGENTS}
        self.wait_until(
            "every turn to end",
            lambda: {n: (it["branch"], it["state"]) for n, it in self.sessions().items()} == states,
        )

        remote = Tmux(
            self,
            "sh",
            "-c",
            'echo $$ >~/ssh.pid; exec "$@"',
            "sh",
            *self.ssh(VETTO, "attach", "one"),
        )
        remote.wait("ALL DONE")
        os.kill(int(self.path("~/ssh.pid").read_text()), signal.SIGKILL)
        self.wait_until("the hang-up", lambda: not self.sessions()["one"]["attached"])
        time.sleep(1)
        self.assertEqual(self.sessions()["one"]["state"], "waiting")

        other = Tmux(self, VETTO, "attach", "one")
        other.wait("new spec.txt")
        other.keys("C-\\", "Tab", "u")
        other.wait("The agent is paused")
        other.keys("y")
        other.wait("undone: ")
        copies = [self.path(f"{self.worktree(name)}/spec.txt").exists() for name in AGENTS]
        self.assertEqual(copies, [False, True, True])
        self.assertTrue(self.path(f"{self.worktree('one')}/index.html").exists())
        for name in AGENTS:
            self.outside(VETTO, "stop", name)
            self.outside(VETTO, "audit", name, "--verify-chain")
