//! Which logins that were saved inside reach the host, and which wait for a review.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{CLAUDE, held, parsed, pause, paused, resume, save};
use crate::support::{Ran, World, wait_for};

const LOGIN: &str = "~/.claude/.credentials.json";

fn token(word: &str) -> String {
    format!("{word}-{}", &crate::support::token()[4..])
}

fn login(word: &str) -> Value {
    json!({"claudeAiOauth": {"accessToken": token(word), "expiresAt": 1, "scopes": ["user"]}})
}

/// A server on the host's loopback, which sessions may reach.
struct Server {
    port: String,
    url: String,
    /// A command that connects to it.
    call: String,
}

impl Server {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port().to_string();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|mut stream| drop(stream.write_all(b"!")))
        });
        let call = format!("bash -c 'read -n1 </dev/tcp/127.0.0.1/{port}'");
        Self { url: format!("http://localhost:{port}/token"), port, call }
    }

    /// A session whose agent has this as its token server.
    fn session(&self, world: &World, agent: &str, script: &str) -> std::process::Command {
        let mut session = world.session(&["--agent", agent, "--host-port", &self.port], script);
        session.env("CLAUDE_CODE_CUSTOM_OAUTH_URL", &self.url);
        session.env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &self.url);
        session
    }

    fn refresh(&self, world: &World, agent: &str, path: &str, new: &Value) {
        let script = format!("{}; {}", self.call, save(path, new));
        Ran::of(&mut self.session(world, agent, &script)).ok();
    }
}

#[test]
fn a_refreshed_token_goes_both_ways_while_the_session_runs() {
    let (world, server) = (World::new(), Server::new());
    world.write(LOGIN, login("one").to_string());
    let refresh = format!("{}; {}", server.call, save(LOGIN, &login("two")));
    let after = format!("timeout 50 sh -c 'until grep -q three {LOGIN}; do sleep 0.05; done'");
    let session =
        pause(&world, |script| server.session(&world, "claude", script), &refresh, &after);
    wait_for("the host's token", || (parsed(&world.read(LOGIN)) == login("two")).then_some(()));
    world.write(LOGIN, login("three").to_string());
    resume(&world, session);
    assert_eq!(held(&world).len(), 0);
    assert_eq!(parsed(&world.inside(CLAUDE, &format!("cat {LOGIN}")).ok()), login("three"));
    let replaced = world.outside("cat ~/.vetto/projects/*/home-1/claude/replaced/*").ok();
    assert_eq!(parsed(&replaced), login("one"));
}

#[test]
fn only_a_tokens_value_returns_from_a_refresh() {
    let (world, server) = (World::new(), Server::new());
    world.write(LOGIN, login("one").to_string());
    let tokens = json!({"accessToken": token("two"), "expiresAt": "x", "scopes": []});
    server.refresh(&world, "claude", LOGIN, &json!({"claudeAiOauth": tokens, "helper": "sh"}));
    assert_eq!(parsed(&world.read(LOGIN)), login("two"));
    server.refresh(&world, "claude", LOGIN, &json!({"claudeAiOauth": {"accessToken": ""}}));
    world.inside(CLAUDE, &format!("rm {LOGIN}")).ok();
    assert_eq!((parsed(&world.read(LOGIN)), held(&world).len()), (login("two"), 0));
}

#[test]
fn a_token_that_no_refresh_explains_waits_for_review_and_so_do_its_successors() {
    let (world, server) = (World::new(), Server::new());
    // The other tests here have mounts.
    world.outside("mkdir -m 700 ~/.vetto; echo 'tier = \"fs-only\"' > ~/.vetto/policy.toml").ok();
    world.write(LOGIN, login("mine").to_string());
    world.inside(CLAUDE, &save(LOGIN, &login("planted"))).ok();
    assert_eq!(held(&world), [".credentials.json"]);
    server.refresh(&world, "claude", LOGIN, &login("successor"));
    assert_eq!(parsed(&world.read(LOGIN)), login("mine"));
    world.vetto(&["review", "apply", "--all"]).ok();
    assert_eq!(parsed(&world.read(LOGIN)), login("successor"));
    server.refresh(&world, "claude", LOGIN, &login("next"));
    assert_eq!(parsed(&world.read(LOGIN)), login("next"));
}

#[test]
fn an_mcp_server_answers_only_for_its_own_tokens() {
    let (world, server) = (World::new(), Server::new());
    let both = |own: &str, mcp: &str| {
        let mcp = json!({"db": {"serverUrl": server.url, "accessToken": token(mcp)}});
        json!({"claudeAiOauth": login(own)["claudeAiOauth"], "mcpOAuth": mcp})
    };
    world.write(LOGIN, both("one", "one").to_string());
    let script = format!("{}; {}", server.call, save(LOGIN, &both("two", "two")));
    world.inside(&["--agent", "claude", "--host-port", &server.port], &script).ok();
    assert_eq!(parsed(&world.read(LOGIN)), both("one", "two"));
}

#[test]
fn a_token_that_names_another_account_stays_inside() {
    const PATH: &str = "~/.codex/auth.json";
    let tokens = |account: &str, subject: &str, serial: u8| {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(json!({"sub": subject}).to_string());
        json!({"tokens": {"access_token": format!("e30.{claims}.{serial}"), "account_id": account}})
    };
    let (mine, server) = (tokens("ours", "me", 1), Server::new());
    for (new, returns) in [
        (tokens("ours", "me", 2), true),
        (tokens("theirs", "me", 2), false),
        (tokens("ours", "them", 2), false),
    ] {
        let world = World::new();
        world.write(PATH, mine.to_string());
        server.refresh(&world, "codex", PATH, &new);
        assert_eq!(&parsed(&world.read(PATH)), if returns { &new } else { &mine });
        assert_eq!(held(&world).len(), 0);
    }
}

#[test]
fn a_login_to_another_account_stays_inside() {
    let (world, server) = (World::new(), Server::new());
    let account = |id: &str| json!({"oauthAccount": {"accountUuid": id}});
    world.write(LOGIN, login("mine").to_string());
    world.write("~/.claude.json", account("me").to_string());
    let (tokens, name) = (save(LOGIN, &login("theirs")), save("~/.claude.json", &account("them")));
    let log_in = format!("{}; {tokens}; {name}", server.call);
    let session = pause(&world, |script| server.session(&world, "claude", script), &log_in, "true");
    world.inside(CLAUDE, "true").ok();
    resume(&world, session);
    assert_eq!(parsed(&world.read(LOGIN)), login("mine"));
    assert_eq!(parsed(&world.inside(CLAUDE, &format!("cat {LOGIN}")).ok()), login("theirs"));
}

#[test]
fn a_first_login_is_offered_for_the_host() {
    let world = World::new();
    let state = json!({"oauthAccount": {"accountUuid": "me"}, "hasCompletedOnboarding": true});
    let log_in = format!("{}; {}", save(LOGIN, &login("first")), save("~/.claude.json", &state));
    resume(&world, paused(&world, CLAUDE, &log_in, "true"));
    assert_eq!(held(&world), [".claude.json", ".credentials.json"]);
    let shown = world.vetto(&["review"]).ok();
    assert!(shown.contains("logged in") && !shown.contains(&token("first")), "{shown}");
    world.vetto(&["review", "apply", "--all"]).ok();
    assert_eq!(parsed(&world.read(LOGIN)), login("first"));
    assert_eq!(parsed(&world.read("~/.claude.json")), state);
    assert_eq!(world.path(LOGIN).metadata().unwrap().mode() & 0o777, 0o600);
}
