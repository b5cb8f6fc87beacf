"""The ways in which people give each agent its credential and its base URL.

`<key>`, `<other>` and `<login>` stand for made-up credentials.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from mock_model import Json

HOST = "gateway.example.com"
URL = f"https://{HOST}/team"
ANTHROPIC, OPENAI = "api.anthropic.com", "api.openai.com"
GOOGLE = "generativelanguage.googleapis.com"
FAR_FUTURE = 4_000_000_000_000


@dataclass(frozen=True)
class SetUp:
    name: str
    # A host, and a credential that it must receive.
    expected: tuple[str, str]
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str | Json] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()
    # vetto's options, where the project names the host.
    options: tuple[str, ...] = ()
    # JavaScript that makes a file of the set-up.
    script: str = ""


# Stores a key as Gemini does on a machine with no keyring.
GEMINI_STORE = """
const salt = `${os.hostname()}-${os.userInfo().username}-gemini-cli`, iv = Buffer.alloc(12)
const {createCipheriv, scryptSync} = require("crypto")
const cipher = createCipheriv("aes-256-gcm", scryptSync("gemini-cli-oauth", salt, 32), iv)
const entry = {serverName: "default-api-key", token: {accessToken: "<login>", tokenType: "ApiKey"}}
const all = {"gemini-cli-api-key": {"default-api-key": JSON.stringify(entry)}}
const sealed = cipher.update(JSON.stringify(all), "utf8", "hex") + cipher.final("hex")
const text = [iv.toString("hex"), cipher.getAuthTag().toString("hex"), sealed].join(":")
fs.writeFileSync(`${os.homedir()}/.gemini/gemini-credentials.json`, text)
"""


def claude() -> list[SetUp]:
    tokens = {"accessToken": "<login>", "refreshToken": "unused", "expiresAt": FAR_FUTURE}
    scopes = {"scopes": ["user:inference", "user:profile"]}
    login: Json = {"~/.claude/.credentials.json": {"claudeAiOauth": tokens | scopes}}
    key, url = {"ANTHROPIC_API_KEY": "<key>"}, {"ANTHROPIC_BASE_URL": URL}
    headers = {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: web\nX-Gateway-Key: Bearer <other>"}
    bedrock = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "us-east-1"}
    bedrock |= {"AWS_BEARER_TOKEN_BEDROCK": "<key>", "ANTHROPIC_BEDROCK_BASE_URL": URL}
    foundry = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_API_KEY": "<key>"}
    foundry |= {"ANTHROPIC_FOUNDRY_BASE_URL": URL}
    local = ".claude/settings.local.json"

    def settings(env: dict[str, str]) -> Json:
        return {"~/.claude/settings.json": {"env": env}}

    return [
        SetUp("login", (ANTHROPIC, "login"), files=login),
        SetUp("key", (ANTHROPIC, "key"), key),
        SetUp("login_and_key", (ANTHROPIC, "key"), key, login),
        SetUp("oauth_token", (ANTHROPIC, "key"), {"CLAUDE_CODE_OAUTH_TOKEN": "<key>"}),
        SetUp("url_in_variable", (HOST, "key"), url | {"ANTHROPIC_AUTH_TOKEN": "<key>"}),
        SetUp("login_and_url", (HOST, "login"), url, login),
        SetUp("url_in_settings", (HOST, "key"), key, settings(url)),
        SetUp("key_in_settings", (ANTHROPIC, "key"), files=settings(key)),
        SetUp(
            "settings_over_variables",
            (HOST, "other"),
            key | {"ANTHROPIC_BASE_URL": "https://old.example.com"},
            settings(url | {"ANTHROPIC_API_KEY": "<other>"}),
        ),
        SetUp("bedrock", (HOST, "key"), files=settings(bedrock)),
        SetUp("foundry", (HOST, "key"), foundry),
        SetUp("custom_headers", (HOST, "other"), key | url | headers),
        SetUp("custom_headers_in_settings", (HOST, "other"), key, settings(url | headers)),
        SetUp("key_in_project", (ANTHROPIC, "key"), files={local: {"env": key}}),
        SetUp(
            "custom_headers_in_project",
            (HOST, "other"),
            files={local: {"env": key | url | headers}},
            options=(f"--allow-host={HOST}",),
        ),
        SetUp(
            "url_in_project",
            (HOST, "key"),
            key,
            {".claude/settings.json": {"env": url}},
            options=(f"--credential=ANTHROPIC_API_KEY@{URL}",),
        ),
    ]


def codex() -> list[SetUp]:
    tokens = {"id_token": "<login>", "access_token": "<login>", "refresh_token": "unused"}
    account = {"tokens": tokens | {"account_id": "mine"}, "last_refresh": "2090-01-01T00:00:00Z"}
    login: Json = {"~/.codex/auth.json": account}
    key, config = {"CODEX_API_KEY": "<key>"}, "~/.codex/config.toml"
    provider = f'model_provider = "own"\n[model_providers.own]\nname = "own"\nbase_url = "{URL}"\n'
    exported = {"OPENAI_API_KEY": "<key>"}
    return [
        SetUp("login", ("chatgpt.com", "login"), files=login),
        SetUp("key", (OPENAI, "key"), key),
        SetUp("login_and_key", (OPENAI, "key"), key, login),
        SetUp("login_and_openai_key", ("chatgpt.com", "login"), exported, login),
        SetUp(
            "login_and_url_in_variable", ("chatgpt.com", "login"), {"OPENAI_BASE_URL": URL}, login
        ),
        SetUp("url_in_variable", (OPENAI, "key"), key | {"OPENAI_BASE_URL": URL}),
        SetUp("url_in_settings", (HOST, "key"), key, {config: f'openai_base_url = "{URL}"\n'}),
        SetUp("url_in_arguments", (HOST, "key"), key, {}, ("-c", f'openai_base_url="{URL}"')),
        SetUp(
            "stored_key",
            (OPENAI, "login"),
            {},
            {"~/.codex/auth.json": {"OPENAI_API_KEY": "<login>"}},
        ),
        SetUp(
            "provider", (HOST, "key"), exported, {config: provider + 'env_key = "OPENAI_API_KEY"'}
        ),
        SetUp(
            "provider_with_openai_auth",
            (HOST, "key"),
            key,
            {config: provider + "requires_openai_auth = true"},
        ),
        SetUp(
            "key_in_settings",
            (HOST, "key"),
            {"TEAM": "<other>"},
            {
                config: provider + 'experimental_bearer_token = "<key>"\n'
                'env_http_headers = { "X-Team" = "TEAM" }\n'
            },
        ),
        SetUp(
            "key_in_dotenv",
            (HOST, "key"),
            {"OWN_KEY": "<other>"},
            {config: provider + 'env_key = "OWN_KEY"', "~/.codex/.env": "OWN_KEY=<key>\n"},
        ),
    ]


def gemini() -> list[SetUp]:
    def chosen(kind: str) -> Json:
        return {"~/.gemini/settings.json": {"security": {"auth": {"selectedType": kind}}}}

    tokens = {"access_token": "<login>", "refresh_token": "unused", "expiry_date": FAR_FUTURE}
    login = chosen("oauth-personal") | {"~/.gemini/oauth_creds.json": tokens}
    key, by_key = {"GEMINI_API_KEY": "<key>"}, chosen("gemini-api-key")
    vertex = {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": "<key>"}
    dotenv = "GEMINI_API_KEY=<key>\n"
    with_url = f"{dotenv}GOOGLE_GEMINI_BASE_URL={URL}\n"
    return [
        SetUp("login", ("cloudcode-pa.googleapis.com", "login"), files=login),
        SetUp("key", (GOOGLE, "key"), key),
        SetUp("login_and_key", ("cloudcode-pa.googleapis.com", "login"), key, login),
        SetUp("url_in_variable", (HOST, "key"), key | {"GOOGLE_GEMINI_BASE_URL": URL}, by_key),
        SetUp("key_in_settings", (GOOGLE, "key"), files={"~/.gemini/.env": dotenv}),
        SetUp("url_in_settings", (HOST, "key"), files=by_key | {"~/.gemini/.env": with_url}),
        SetUp("key_in_project", (GOOGLE, "key"), files={".env": dotenv}),
        SetUp("stored_key", (GOOGLE, "login"), files=by_key, script=GEMINI_STORE),
        SetUp("vertex", ("aiplatform.googleapis.com", "key"), vertex),
        SetUp("vertex_with_url", (HOST, "key"), vertex | {"GOOGLE_VERTEX_BASE_URL": URL}),
    ]


def opencode() -> list[SetUp]:
    def settings(provider: str, entry: Json) -> Json:
        return {"~/.config/opencode/opencode.json": {"provider": {provider: entry}}}

    def own(key: str) -> Json:
        options = {"baseURL": URL, "apiKey": key}
        entry = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
        return settings("own", entry)

    stored = {"anthropic": {"type": "api", "key": "<login>"}}
    login: Json = {"~/.local/share/opencode/auth.json": stored}
    key, claude = ({"ANTHROPIC_API_KEY": "<key>"}, ("--model", "anthropic/claude-sonnet-4-5"))
    with_url = settings("anthropic", {"options": {"baseURL": URL}})
    by_reference = settings("anthropic", {"options": {"baseURL": "{env:OWN_URL}"}})
    with_key = settings("anthropic", {"options": {"apiKey": "<key>"}})
    in_file = own("{file:~/.keys/own}") | {"~/.keys/own": "<key>\n"}
    routed = ("--model", "openrouter/openai/gpt-4o-mini")
    return [
        SetUp("login", (ANTHROPIC, "login"), {}, login, claude),
        SetUp("key", (ANTHROPIC, "key"), key, {}, claude),
        SetUp("login_and_key", (ANTHROPIC, "login"), key, login, claude),
        SetUp("url_in_variable", (HOST, "key"), key | {"ANTHROPIC_BASE_URL": URL}, {}, claude),
        SetUp("url_in_settings", (HOST, "key"), key, with_url, claude),
        SetUp("url_by_reference", (HOST, "key"), key | {"OWN_URL": URL}, by_reference, claude),
        SetUp("key_in_settings", (ANTHROPIC, "key"), {}, with_key, claude),
        SetUp("provider", (HOST, "key"), {"OWN": "<key>"}, own("{env:OWN}"), ("--model", "own/m")),
        SetUp(
            "key_in_project",
            (ANTHROPIC, "key"),
            files={"opencode.json": with_key["~/.config/opencode/opencode.json"]},
            arguments=claude,
        ),
        SetUp("key_in_file", (HOST, "key"), {}, in_file, ("--model", "own/m")),
        SetUp("openrouter", ("openrouter.ai", "key"), {"OPENROUTER_API_KEY": "<key>"}, {}, routed),
    ]


def aider() -> list[SetUp]:
    login: Json = {"~/.aider/oauth-keys.env": 'OPENROUTER_API_KEY="<login>"\n'}
    key, gpt, config = ({"OPENAI_API_KEY": "<key>"}, ("--model", "gpt-4o"), "~/.aider.conf.yml")
    routed = ("--model", "openrouter/openai/gpt-4o")
    claude = ("--model", "anthropic/claude-sonnet-4-5")
    google = ("--model", "gemini/gemini-2.5-flash")
    dotenv = "OPENAI_API_KEY=<key>\n"
    return [
        SetUp("login", ("openrouter.ai", "login"), {}, login, routed),
        SetUp("key", (OPENAI, "key"), key, {}, gpt),
        SetUp(
            "login_and_key",
            ("openrouter.ai", "login"),
            {"OPENROUTER_API_KEY": "<key>"},
            login,
            routed,
        ),
        SetUp("url_in_variable", (HOST, "key"), key | {"OPENAI_API_BASE": URL}, {}, gpt),
        SetUp(
            "url_in_settings",
            (HOST, "key"),
            {},
            {config: f"openai-api-key: <key>\nopenai-api-base: {URL}\n"},
            gpt,
        ),
        SetUp(
            "key_in_settings",
            (ANTHROPIC, "key"),
            {},
            {config: "api-key:\n- anthropic=<key>\n"},
            claude,
        ),
        SetUp(
            "key_in_project_settings",
            (ANTHROPIC, "key"),
            files={".aider.conf.yml": "api-key:\n- openai=<other>\n- anthropic=<key>\n"},
            arguments=claude,
        ),
        SetUp("key_in_dotenv", (GOOGLE, "key"), {}, {"~/.env": "GEMINI_API_KEY=<key>\n"}, google),
        SetUp(
            "key_in_project", (OPENAI, "key"), {"OPENAI_API_KEY": "<other>"}, {".env": dotenv}, gpt
        ),
        SetUp(
            "url_in_project",
            (HOST, "key"),
            files={".env": f"{dotenv}OPENAI_API_BASE={URL}\n"},
            arguments=gpt,
            options=(f"--allow-host={HOST}",),
        ),
    ]


SET_UPS = {table.__name__: table() for table in (claude, codex, gemini, opencode, aider)}
