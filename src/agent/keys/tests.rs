use std::fs;
use std::path::Path;

use super::*;
use crate::agent::find_preset;
use crate::policy::Sourced;

const KEY: &str = "sk-0123456789abcdef0123456789";
const GATEWAY: &str = "https://gateway.test/team";

/// What a preset finds in a home. Paths of `files` are relative to it, and its project is `app`.
struct Outcome {
    keys: ApiKeys,
    policy: Policy,
}

fn find(
    agent: &str,
    variables: &[(&str, &str)],
    files: &[(&str, &str)],
    approved: &[&str],
) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap();
    for (path, content) in files {
        fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
        fs::write(home.join(path), content.replace("<key>", KEY).replace("<url>", GATEWAY))
            .unwrap();
    }
    let places = Places::around(home.join("app"), home.clone(), home.join(".vetto"));
    let approval = |text: &&str| Sourced { value: text.parse().unwrap(), source: Source::Live };
    let mut policy =
        Policy { credentials: approved.iter().map(approval).collect(), ..Policy::default() };
    let mut preset = Preset { moved: BTreeMap::new(), ..find_preset(agent).unwrap().clone() };
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    let environment = &variables.collect();
    let inputs =
        Inputs { preset: &preset, policy: &policy, places: &places, environment, arguments: &[] };
    let settings = Settings::read(inputs);
    apply(&mut preset, &mut policy, &places, environment, &settings).unwrap();
    Outcome { keys: preset.api_keys, policy }
}

impl Outcome {
    fn urls(&self) -> Vec<String> {
        let urls =
            self.keys.keys.iter().filter(|key| key.value == KEY).map(|key| key.url.to_string());
        BTreeSet::from_iter(urls).into_iter().collect()
    }

    fn allows_gateway(&self) -> bool {
        self.policy.hosts.iter().any(|rule| rule.value.to_string().contains("gateway"))
    }

    fn says(&self, text: &str) -> bool {
        self.keys.notes.iter().any(|note| note.contains(text))
    }
}

#[test]
fn the_project_sends_the_user_s_key_nowhere_without_approval() {
    let own = r#"{"provider": {"own": {"options": {"baseURL": "<url>", "apiKey": "{env:OWN}"}}}}"#;
    for (agent, name, path, content) in [
        (
            "claude",
            "ANTHROPIC_API_KEY",
            "app/.claude/settings.local.json",
            r#"{"env": {"ANTHROPIC_BASE_URL": "<url>"}}"#,
        ),
        ("gemini", "GEMINI_API_KEY", "app/.gemini/.env", "GOOGLE_GEMINI_BASE_URL=<url>"),
        ("aider", "OPENAI_API_KEY", "app/.env", "OPENAI_API_BASE=<url>\nOPENAI_API_KEY=other"),
        ("aider", "OPENAI_API_KEY", "app/.aider.conf.yml", "set-env: [OPENAI_API_BASE=<url>]"),
        ("opencode", "OWN", "app/opencode.json", own),
    ] {
        let approval = format!("{name}@{GATEWAY}");
        let asked = find(agent, &[(name, KEY)], &[(path, content)], &[]);
        assert!(!asked.urls().contains(&GATEWAY.into()) && !asked.allows_gateway(), "{path}");
        assert!(asked.says(&format!("--credential {approval}")), "{path}");
        let approved = find(agent, &[(name, KEY)], &[(path, content)], &[&approval]);
        assert!(approved.urls().contains(&GATEWAY.into()) && approved.allows_gateway(), "{path}");
        assert_eq!(approved.keys.notes, BTreeSet::new());
        assert_eq!(approved.keys.variables, [(name.into(), format!("vetto-stand-in-for-{name}"))]);
    }
}

#[test]
fn a_key_in_the_project_follows_the_url_beside_it_and_opens_no_host() {
    let found =
        find("aider", &[], &[("app/.env", "OPENAI_API_KEY=<key>\nOPENAI_API_BASE=<url>")], &[]);
    assert_eq!(found.urls(), [GATEWAY]);
    assert!(!found.allows_gateway() && !found.keys.keys[0].is_users_url);
}

#[test]
fn only_the_user_s_own_key_opens_its_provider_s_host() {
    let hosts =
        |path| find("aider", &[], &[(path, "DEEPSEEK_API_KEY=<key>")], &[]).policy.hosts.len();
    assert_eq!((hosts(".env"), hosts("app/.env")), (1, 0));
}

#[test]
fn a_gateway_s_key_is_not_for_the_provider() {
    let config = "model_provider = 'own'\n[model_providers.own]\nbase_url = '<url>'\nenv_key = 'OPENAI_API_KEY'";
    let found = find("codex", &[("OPENAI_API_KEY", KEY)], &[(".codex/config.toml", config)], &[]);
    assert_eq!(found.urls(), [GATEWAY]);
    assert!(found.allows_gateway());
}

#[test]
fn a_key_whose_host_is_unknown_goes_nowhere_and_is_named() {
    let no_url = r#"{"provider": {"groq": {"options": {"apiKey": "{env:OWN}"}}}}"#;
    let skipped = [(".gemini/.env", "GOOGLE_GEMINI_BASE_URL=<url>"), ("app/.env", "A=1")];
    for (agent, name, files) in [
        ("claude", "ANTHROPIC_API_KEY", &[(".claude/settings.json", "{\"env\": ")][..]),
        ("codex", "CODEX_API_KEY", &[(".codex/config.toml", "openai_base_url = 'https://a:b@c'")]),
        ("gemini", "GEMINI_API_KEY", &skipped),
        ("opencode", "OWN", &[(".config/opencode/opencode.json", no_url)]),
    ] {
        let found = find(agent, &[(name, KEY)], files, &[]);
        assert!(found.urls().is_empty(), "{agent}");
        assert!(found.says(&format!("--credential {name}@URL")), "{agent}");
        assert!(found.keys.variables.iter().all(|(_, value)| !value.contains(KEY)));
    }
}

#[test]
fn two_keys_with_one_stand_in_are_not_guessed_between() {
    let variables = [("OPENAI_API_BASE", GATEWAY), ("ANTHROPIC_API_BASE", GATEWAY)];
    let files = [("app/.env", "OPENAI_API_KEY=<key>\nANTHROPIC_API_KEY=other")];
    let found = find("aider", &variables, &files, &[]);
    assert!(found.keys.keys.is_empty() && found.says("--uncover"));
}

#[test]
fn a_copy_differs_only_in_its_keys() {
    for (agent, path, content, expected) in [
        (
            "claude",
            ".claude/settings.json",
            "{\"env\": {\"ANTHROPIC_CUSTOM_HEADERS\": \"X-Team: web\\nX-Key: <key>\"},\r\n\"a\": 1}",
            "{\"env\": {\"ANTHROPIC_CUSTOM_HEADERS\": \"X-Team: web\\nX-Key: \
             vetto-stand-in-for-ANTHROPIC_CUSTOM_HEADERS.X-Key\"},\r\n\"a\": 1}",
        ),
        (
            "aider",
            ".aider.conf.yml",
            "model: local # mine\napi-key:\n- openai=local\n",
            "model: local # mine\napi-key:\n- openai=vetto-stand-in-for-OPENAI_API_KEY\n",
        ),
    ] {
        let replacements = find(agent, &[], &[(path, content)], &[]).keys.replacements;
        let (path, real) = (Path::new(path), content.replace("<key>", KEY).into_bytes());
        assert_eq!(replacements.with_stand_ins(path, &real), Some(expected.into()));
        assert_eq!(replacements.with_keys(path, expected.as_bytes()), real);
        assert_eq!(replacements.with_stand_ins(path, b"{ \"a"), None);
        let moved = br#"{"hook": "vetto-stand-in-for-OPENAI_API_KEY"}"#;
        assert_eq!(replacements.with_keys(path, moved), moved);
    }
}

#[test]
fn a_file_in_an_outer_project_is_not_the_user_s_own() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap();
    let places_at = |path| Places::around(home.join(path), home.clone(), home.join(".vetto"));
    fs::create_dir_all(home.join("outer/app")).unwrap();
    fs::write(home.join("outer/.env"), format!("GOOGLE_GEMINI_BASE_URL={GATEWAY}")).unwrap();
    let is_trusted = || {
        let settings = Settings::read(Inputs {
            preset: find_preset("gemini").unwrap(),
            policy: &Policy::default(),
            places: &places_at("outer/app"),
            environment: &BTreeMap::new(),
            arguments: &[],
        });
        settings.get("GOOGLE_GEMINI_BASE_URL", false).unwrap().trusted
    };
    assert!(is_trusted());
    fs::create_dir_all(places_at("outer").store()).unwrap();
    assert!(!is_trusted());
}
