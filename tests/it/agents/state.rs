//! An agent's settings and transcripts, on both sides of the sandbox.

use serde_json::{Value, json};

use super::{CLAUDE, held, parsed, paused, resume, save};
use crate::support::World;

const LOGIN: &str = "~/.claude/.credentials.json";
const SETTINGS: &str = "~/.claude/settings.json";

/// Claude Code's folder for this project.
fn own_folder(world: &World) -> String {
    let slug = world.project.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("~/.claude/projects/{slug}")
}

#[test]
fn login_settings_memory_and_skills_are_inside_and_other_projects_are_not() {
    for tier in ["full", "fs-only"] {
        let world = World::new();
        let options = ["--agent", "claude", "--tier", tier];
        let memory = format!("{}/memory/MEMORY.md", own_folder(&world));
        for path in [
            LOGIN,
            SETTINGS,
            "~/.claude/CLAUDE.md",
            &memory,
            "~/dotfiles/skill/SKILL.md",
            "~/.claude/history.jsonl",
            "~/.claude/projects/-other/1.jsonl",
        ] {
            world.write(path, if path.ends_with("jsonl") { "elsewhere\n" } else { "{}\n" });
        }
        super::link(&world, "~/.claude/skills/linked", "../../dotfiles/skill");
        let projects = json!({"/other": {"last": "elsewhere"}, world.project.to_str().unwrap(): {"trusted": true}});
        world.write("~/.claude.json", json!({"projects": projects}).to_string());

        let read = format!(
            "cat {LOGIN} {SETTINGS} ~/.claude/CLAUDE.md {memory} ~/.claude/skills/linked/SKILL.md; grep -c trusted ~/.claude.json"
        );
        assert_eq!(world.inside(&options, &read).ok(), "{}\n".repeat(5) + "1\n");
        assert_eq!((world.alarms(), held(&world)), (vec![], vec![]));
        let search = format!(
            "grep -rl elsewhere ~/.claude ~/.claude.json {}/.claude | sort -u | wc -l",
            world.home.display()
        );
        assert_eq!(world.outside(&search).ok(), "3\n");
        assert_eq!(world.inside(&options, &search).ok(), "0\n");
        assert_eq!(
            world.inside(&["--tier", tier, "--agent", "codex"], &format!("cat {LOGIN}")).stdout,
            ""
        );
    }
}

#[test]
fn transcripts_of_two_sessions_reach_the_host_and_nothing_else_does() {
    let world = World::new();
    let own = own_folder(&world);
    world.write(&format!("{own}/old.jsonl"), "1\n");
    world.write(&format!("{own}/kept.jsonl"), "1\n");
    let first = paused(
        &world,
        CLAUDE,
        &format!("echo 2 >> {own}/old.jsonl"),
        &format!("echo a > {own}/a.jsonl"),
    );
    let second = format!(
        "cd {own}; echo b > b.jsonl; echo x > run.sh; ln -s /etc/passwd l.jsonl; echo changed > kept.jsonl; mkdir ../-other; echo x > ../-other/x.jsonl; echo x > ~/.claude/daemon.json"
    );
    let ran = world.inside(CLAUDE, &second);
    assert!(ran.stderr.contains("kept.jsonl differs"), "{ran:?}");
    resume(&world, first);
    let host = world.outside(&format!(
        "find ~/.claude ! -type d | wc -l; cd {own}; cat old.jsonl a.jsonl b.jsonl kept.jsonl"
    ));
    assert_eq!(host.ok(), "4\n1\n2\na\nb\n1\n");
    world.outside(&format!("echo 3 >> {own}/old.jsonl")).ok();
    assert_eq!(world.inside(CLAUDE, &format!("cat {own}/old.jsonl")).ok(), "1\n2\n3\n");
}

#[test]
fn in_a_shared_folder_only_this_projects_transcripts_pass() {
    let world = World::new();
    let first_line = |cwd: &str| json!({"payload": {"cwd": cwd}});
    let (ours, theirs) = (first_line(world.project.to_str().unwrap()), first_line("/other"));
    world.write("~/.codex/sessions/01/ours.jsonl", format!("{ours}\n"));
    world.write("~/.codex/sessions/01/theirs.jsonl", format!("{theirs}\n"));
    let script = format!(
        "cd ~/.codex/sessions/01; ls; echo '{ours}' | tee new.jsonl > theirs.jsonl; echo '{theirs}' > forged.jsonl"
    );
    assert_eq!(world.inside(&["--agent", "codex"], &script).ok(), "ours.jsonl\n");
    let host = world.outside("cd ~/.codex/sessions/01; ls; cat theirs.jsonl").ok();
    assert_eq!(host, format!("new.jsonl\nours.jsonl\ntheirs.jsonl\n{theirs}\n"));
}

#[test]
fn a_killed_session_is_finished_at_the_next_start() {
    let world = World::new();
    let transcript = format!("{}/a.jsonl", own_folder(&world));
    let mut session =
        paused(&world, CLAUDE, &format!("echo a > {transcript}; echo b > ~/.state"), "true");
    session.kill().unwrap();
    session.wait().unwrap();
    assert!(!world.path(&transcript).exists());
    assert_eq!(world.inside(&[], "cat ~/.state").ok(), "b\n");
    assert_eq!(world.read(&transcript), "a\n");
}

#[test]
fn changed_settings_last_inside_and_the_hosts_later_edits_win() {
    let world = World::new();
    let before = json!({"model": "a", "theme": "a"});
    world.write(SETTINGS, before.to_string());
    world.inside(CLAUDE, &save(SETTINGS, &json!({"model": "b", "theme": "b"}))).ok();
    assert_eq!(held(&world), ["settings.json"]);
    let said = world.vetto(&["review", "discard", "--all"]).ok();
    assert!(said.contains("stays in this project's sandbox until `vetto reset`"), "{said}");
    assert_eq!(parsed(&world.read(SETTINGS)), before);

    let inside = || parsed(&world.inside(CLAUDE, &format!("cat {SETTINGS}")).ok());
    assert_eq!(inside(), json!({"model": "b", "theme": "b"}));
    assert_eq!(held(&world).len(), 0, "a change is offered once");
    world.write(SETTINGS, json!({"model": "a", "theme": "c"}).to_string());
    assert_eq!(inside(), json!({"model": "b", "theme": "c"}));
}

#[test]
fn changed_settings_reach_the_host_through_review() {
    let world = World::new();
    let project = world.project.to_str().unwrap();
    let state = |starts: u8, ours: Value| json!({"starts": starts, "projects": {"/other": {"x": 1}, project: ours}});
    world.write("~/.claude.json", state(1, json!({"trusted": true})).to_string());
    let routine = json!({"starts": 2, "projects": {project: {"trusted": true, "mcpServers": {}, "allowedTools": []}}});
    world.inside(CLAUDE, &save("~/.claude.json", &routine)).ok();
    assert_eq!(held(&world).len(), 0);

    let ours = json!({"trusted": true, "mcpServers": {"db": {"command": "serve"}}});
    let with_server = save("~/.claude.json", &json!({"starts": 3, "projects": {project: ours}}));
    world.inside(CLAUDE, &format!("{with_server}; echo remember > ~/.claude/CLAUDE.md")).ok();
    assert_eq!(held(&world), [".claude.json", "CLAUDE.md"]);
    assert!(
        !world.path("~/.claude/CLAUDE.md").exists()
            && !world.read("~/.claude.json").contains("serve")
    );

    world.vetto(&["review", "apply", "--all"]).ok();
    assert_eq!(world.read("~/.claude/CLAUDE.md"), "remember\n");
    assert_eq!(parsed(&world.read("~/.claude.json")), state(1, ours));
}

#[test]
fn a_folder_in_place_of_a_transcript_removes_nothing_on_the_host() {
    let world = World::new();
    let transcript = format!("{}/a.jsonl", own_folder(&world));
    world.write(&transcript, "1\n");
    world
        .inside(
            CLAUDE,
            &format!("rm {transcript}; mkdir {transcript}; echo 2 > {transcript}/b.jsonl"),
        )
        .ok();
    assert_eq!(world.read(&transcript), "1\n");
}

#[test]
fn a_transcript_that_the_user_removed_does_not_come_back() {
    let world = World::new();
    let transcript = format!("{}/a.jsonl", own_folder(&world));
    world.inside(CLAUDE, &format!("echo a > {transcript}; sleep 0.1")).ok();
    std::fs::remove_file(world.path(&transcript)).unwrap();
    world.inside(CLAUDE, "true").ok();
    assert!(!world.path(&transcript).exists());
}

#[test]
fn a_dry_run_does_not_swallow_the_changes_of_a_killed_session() {
    let world = World::new();
    let mut session = paused(&world, CLAUDE, "echo remember > ~/.claude/CLAUDE.md", "true");
    session.kill().unwrap();
    session.wait().unwrap();
    world.inside(&["--dry-run"], "true").ok();
    world.inside(CLAUDE, "true").ok();
    assert_eq!(held(&world), ["CLAUDE.md"]);
}

#[test]
fn a_link_among_the_skills_brings_in_no_secret_store() {
    let world = World::new();
    world.write("~/.config/gh/hosts.yml", "");
    world.write("~/.config/tool/SKILL.md", "");
    super::link(&world, "~/.claude/skills/all", "../../.config");
    assert_eq!(world.inside(CLAUDE, "ls ~/.claude/skills/all").ok(), "tool\n");
}
