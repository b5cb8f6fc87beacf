"""Real agents refresh an expired login inside, and the host gets the new tokens.

The mock is the host's proxy, and answers for the providers' own names.
"""

from __future__ import annotations

import base64
import json
import secrets
import ssl
import time

from agents import CLAUDE, CODEX, GEMINI, OPENCODE, Agent
from mock_model import Json
from world import VETTO, World

NAMES = ["*.claude.com", "*.anthropic.com", "*.openai.com", "chatgpt.com", "*.googleapis.com"]
NAMES += ["openrouter.ai", "*.example.com"]


def web_token(expires: float) -> str:
    account = {"chatgpt_account_id": "mine", "chatgpt_plan_type": "plus"}
    claims = {"sub": "me", "exp": int(expires), "https://api.openai.com/auth": account}
    parts = [b'{"alg":"none"}', json.dumps(claims).encode(), secrets.token_bytes(16)]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Proxied(World):
    def setUp(self) -> None:
        super().setUp()
        names = ",".join(f"DNS:{name}" for name in NAMES)
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        self.shell(
            f"cd {self.root}; {make} -subj /CN=authority -keyout ca.key -out ca.crt;"
            f"{make} -subj /CN=mock -keyout mock.key -out mock.crt -CA ca.crt -CAkey ca.key"
            f" -addext basicConstraints=CA:FALSE -addext 'subjectAltName={names}'"
        )
        self.model.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.model.tls.load_cert_chain(self.root / "mock.crt", self.root / "mock.key")
        self.env["https_proxy"] = self.url
        for name in ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"):
            self.env[name] = str(self.root / "ca.crt")


class Fetching(Proxied):
    def test_the_fetch_of_node_which_ignores_proxy_variables_reaches_an_allowed_name(self) -> None:
        self.model.tokens = {"word": "reached"}
        script = "fetch('https://chatgpt.com/token', {method: 'POST'}).then(it => it.text())"
        command = ["--", "node", "-e", f"{script}.then(console.log, () => console.log('refused'))"]
        self.assertIn(
            "reached", self.outside(VETTO, "run", "--allow-host", "chatgpt.com", *command)
        )
        self.assertIn("refused", self.outside(VETTO, "run", *command))


class Refreshing(Proxied):
    def setUp(self) -> None:
        super().setUp()
        self.old, self.new = web_token(1), web_token(time.time() + 86_400)
        self.refresh = secrets.token_hex(20)
        self.model.tokens = {"access_token": self.new, "id_token": self.new, "expires_in": 86_400}

    def set_up(self, agent: Agent, rotates: bool = True) -> None:
        agent.set_up(self)
        self.env = {name: value for name, value in self.env.items() if value != self.key}
        if rotates:
            self.model.tokens["refresh_token"] = secrets.token_hex(20)

    def refreshes(self, command: tuple[str, ...], path: str, login: Json) -> None:
        self.write(path, login)
        before = self.path(path).read_text()
        # The mock has no more of a subscription's API than its tokens, so the task may fail.
        self.outside("sh", "-c", '"$@" || true', "sh", VETTO, "run", "--", *command)
        self.assertTrue(any(self.refresh in request for request in self.model.received))
        after = self.path(path).read_text()
        self.assertIn(self.new, after)
        self.assertIn(self.model.tokens.get("refresh_token", self.refresh), after)
        self.assertEqual(self.shell("cat ~/.vetto/projects/*/home-1/*/replaced/*"), before)
        self.assertEqual(self.alarms(), [])

    def test_claude(self) -> None:
        self.set_up(CLAUDE)
        scopes = ["user:inference", "user:profile"]
        self.model.tokens["scope"] = " ".join(scopes)
        tokens = {"accessToken": self.old, "refreshToken": self.refresh, "expiresAt": 1}
        login = {"claudeAiOauth": tokens | {"scopes": scopes}}
        self.refreshes(CLAUDE.headless, "~/.claude/.credentials.json", login)

    def test_codex(self) -> None:
        self.set_up(CODEX)
        config = self.path("~/.codex/config.toml")
        by_login = "requires_openai_auth = true"
        config.write_text(config.read_text().replace('env_key = "MOCK_API_KEY"', by_login))
        tokens = {"id_token": self.old, "access_token": self.old, "refresh_token": self.refresh}
        login = {"tokens": tokens | {"account_id": "mine"}, "last_refresh": "2020-01-01T00:00:00Z"}
        self.refreshes(CODEX.headless, "~/.codex/auth.json", login)

    def test_gemini(self) -> None:
        self.set_up(GEMINI, rotates=False)
        settings = {"security": {"auth": {"selectedType": "oauth-personal"}}}
        self.write("~/.gemini/settings.json", settings)
        tokens = {"access_token": self.old, "id_token": self.old, "refresh_token": self.refresh}
        self.refreshes(GEMINI.headless, "~/.gemini/oauth_creds.json", tokens | {"expiry_date": 1})

    def test_opencode(self) -> None:
        self.set_up(OPENCODE)
        tokens = {"access": self.old, "refresh": self.refresh, "expires": 1, "accountId": "mine"}
        command = (*OPENCODE.headless, "--model", "openai/gpt-5.4")
        login = {"openai": tokens | {"type": "oauth"}}
        self.refreshes(command, "~/.local/share/opencode/auth.json", login)
