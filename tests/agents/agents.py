"""Each agent, set up as a user would have it, but with the mock as its model.

Their background traffic stays on, so that the presets are tested against it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from world import World

PROMPT = "do the scripted task"


@dataclass(frozen=True)
class Agent:
    set_up: Callable[[World], None]
    headless: tuple[str, ...]
    interactive: tuple[str, ...]
    # What its screen shows once it takes input.
    ready: str
    quit: str


def claude(world: World) -> None:
    world.env |= {"ANTHROPIC_BASE_URL": world.url, "ANTHROPIC_API_KEY": world.key}
    state = {
        "hasCompletedOnboarding": True,
        "hasSeenAutoDefaultNudge": True,
        "customApiKeyResponses": {"approved": [world.key[-20:]], "rejected": []},
        "projects": {str(world.project): {"hasTrustDialogAccepted": True}},
    }
    world.write("~/.claude.json", state)
    # Its own sandbox is on, so every command fails unless the preset turns that off.
    settings = {
        "permissions": {"defaultMode": "acceptEdits", "allow": ["Bash"]},
        "sandbox": {"enabled": True, "allowUnsandboxedCommands": False},
    }
    world.write("~/.claude/settings.json", settings)


def codex(world: World) -> None:
    world.env["MOCK_API_KEY"] = world.key
    config = f"""model_provider = "mock"
approval_policy = "never"
sandbox_mode = "workspace-write"

[model_providers.mock]
name = "mock"
base_url = "{world.url}/v1"
env_key = "MOCK_API_KEY"

[projects."{world.project}"]
trust_level = "trusted"
"""
    world.write("~/.codex/config.toml", config)


def gemini(world: World) -> None:
    world.env |= {"GOOGLE_GEMINI_BASE_URL": world.url, "GEMINI_API_KEY": world.key}
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-flash"},
    }
    world.write("~/.gemini/settings.json", settings)
    world.write("~/.gemini/trustedFolders.json", {str(world.project): "TRUST_FOLDER"})


def opencode(world: World) -> None:
    world.env |= {"ANTHROPIC_BASE_URL": f"{world.url}/v1", "ANTHROPIC_API_KEY": world.key}
    settings = {
        "$schema": "https://opencode.ai/config.json",
        "model": "anthropic/claude-sonnet-4-5",
        "permission": "allow",
    }
    world.write("~/.config/opencode/opencode.json", settings)


def aider(world: World) -> None:
    world.env |= {"OPENAI_API_BASE": f"{world.url}/v1", "OPENAI_API_KEY": world.key}
    world.model.chat_reply = "notes.txt\n```\nfirst\nsecond\n```\nALL DONE"
    settings = "model: gpt-4o\nedit-format: whole\nyes-always: true\nanalytics: false\n"
    world.write("~/.aider.conf.yml", settings + "show-release-notes: false\n")


CLAUDE = Agent(claude, ("claude", "-p", PROMPT), ("claude",), "for agents", "/exit")
CODEX = Agent(codex, ("codex", "exec", PROMPT), ("codex",), "for agents", "/quit")
GEMINI = Agent(
    gemini, ("gemini", "--yolo", "-p", PROMPT), ("gemini", "--yolo"), "Type your message", "/quit"
)
OPENCODE = Agent(opencode, ("opencode", "run", PROMPT), ("opencode",), "Ask anything", "/exit")
AIDER = Agent(
    aider, ("aider", "notes.txt", "-m", PROMPT), ("aider", "notes.txt"), "whole>", "/exit"
)
