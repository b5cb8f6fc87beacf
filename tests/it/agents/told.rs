//! What the user told the agent, on its command line or in its settings, holds for the sandbox.

use serde_json::json;

use super::{link, script};
use crate::support::{Ran, VETTO, World, token};

/// Runs `body` as the agent that the first of `words` names.
fn agent(world: &World, options: &[&str], words: &str, body: &str) -> Ran {
    let (name, arguments) = words.split_once(' ').unwrap_or((words, ""));
    let program = format!("~/bin/{name}");
    script(world, &program, &format!("#!/bin/sh\n{body}\n"));
    let mut command = world.command(VETTO);
    command.arg("run").args(options).arg("--").arg(world.path(&program));
    Ran::of(command.args(arguments.split_whitespace()))
}

#[test]
fn added_folders_are_grants_unless_the_project_adds_them() {
    let world = World::new();
    for name in ["a", "b", "c", "d"] {
        world.write(&format!("~/{name}/file"), name);
    }
    let reach = |words| {
        agent(&world, &[], words, "for f in ~/?/file; do cat $f && : >> $f || echo -; done 2>&-")
            .stdout
    };
    assert_eq!(reach("claude"), "-\n");
    assert_eq!(reach("claude --add-dir ../a ../b -p ../c"), "ab");
    assert_eq!(reach("codex exec --yolo --add-dir=../b ../c"), "b");
    assert_eq!(reach("gemini --include-directories ../a,../c"), "ac");
    let add = |folder| json!({"permissions": {"additionalDirectories": [folder]}}).to_string();
    world.write("~/.claude/settings.json", add("~/c"));
    world.write(".claude/settings.json", add("~/d"));
    assert_eq!(reach("claude"), "c");
}

#[test]
fn codex_in_read_only_mode_cannot_change_the_project() {
    for tier in ["full", "fs-only"] {
        let world = World::new();
        world.git_init();
        let writes = |words| {
            let body = "cat README && git status -s >&2 && echo x > new && rm new && echo wrote";
            let said = agent(&world, &["--tier", tier], words, body).stdout;
            assert!(said.starts_with("hello\n"), "{said}");
            said.contains("wrote")
        };
        assert!(writes("codex") && !writes("codex -s read-only"));
        assert!(!writes("codex -c sandbox_mode=\"read-only\""));
        assert!(!writes("codex exec go") && writes("codex exec --yolo go"));
        assert!(!writes("codex -m a --new b --search e go"));
        assert!(
            writes("codex resume e") && writes("codex -m e") && writes("codex mcp add a -- exec")
        );
        let trust = format!("[projects.{:?}]\ntrust_level = \"trusted\"\n", world.project);
        world.write("~/.codex/config.toml", trust);
        assert!(writes("codex exec go"));
        world.write(".codex/config.toml", "sandbox_mode = \"read-only\"\n");
        assert!(!writes("codex") && writes("codex -s workspace-write"));
        world.write(".codex/config.toml", "sandbox_mode = \"workspace-write\"\n");
        world.write("~/.codex/look.config.toml", "sandbox_mode = \"read-only\"\n");
        assert!(writes("codex") && !writes("codex -p look"));
        world.write("~/.codex/config.toml", "sandbox_mode = \"read-only\"\n");
        assert!(!writes("codex") && writes("codex --sandbox workspace-write"));
        for file in ["~/.codex/config.toml", ".codex/config.toml"] {
            world.write("~/.codex/config.toml", "");
            world.write(file, "default_permissions = \":read-only\"\n");
            assert!(!writes("codex") && !writes("codex exec go"), "{file}");
            assert!(writes("codex -s workspace-write"), "{file}");
        }
    }
}

#[test]
fn the_rules_of_codexs_permission_profile_hold() {
    const PROFILE: &str = r#"default_permissions = "mine"
        [permissions.base]
        extends = ":workspace"
        filesystem = { glob_scan_max_depth = 3, "~/shared" = { "pay.csv" = "deny" } }
        [permissions.mine]
        extends = "base"
        [permissions.mine.filesystem]
        ":root" = "deny"
        "~/.codex/auth.json" = "deny"
        [permissions.mine.filesystem.":workspace_roots"]
        "**/*.sql" = "deny"
        private = "deny"
        docs = "read"
    "#;
    for tier in ["full", "fs-only"] {
        let world = World::new();
        let files = "db/a.sql private/a ~/shared/pay.csv ~/shared/open docs/a src/a";
        files.split(' ').for_each(|path| drop(world.write(path, format!("{path} "))));
        let body = format!("cat {files} 2>&-; for f in docs/a src/a new; do echo >> $f; done");
        let run = || agent(&world, &["--tier", tier], "codex --add-dir ../shared", &body);
        let changed = || {
            let find = "find docs/a src/a new -newer ~/shared/open -printf '%p ' -exec touch -r ~/shared/open {} +";
            world.outside(find).stdout
        };
        let set = |file, text: &str| {
            world.write(file, text);
            world.outside("touch -d 2020-01-01 docs/a src/a ~/shared/open; rm -f new").ok();
        };
        set("~/.codex/config.toml", "");
        assert!(run().stdout.starts_with(files));
        assert_eq!(changed(), "docs/a src/a new ");

        set("~/.codex/config.toml", PROFILE);
        let ran = run();
        assert!(ran.stdout.starts_with("~/shared/open docs/a"), "{ran:?}");
        assert!(ran.stderr.contains("profile denies ~/.codex/auth.json"), "{ran:?}");
        assert_eq!(changed(), "src/a new ");

        set("~/.codex/config.toml", &format!("{PROFILE}\n'.' = 'read'\nsrc = 'write'"));
        run();
        assert_eq!(changed(), "src/a ");

        // The project's file takes access away, and gives none.
        let more =
            "[permissions.mine.filesystem.':workspace_roots']\nprivate = 'write'\n'src' = 'deny'";
        world.write("~/.codex/config.toml", PROFILE);
        set(".codex/config.toml", more);
        assert_eq!(run().stdout.trim(), "~/shared/open docs/a");
    }
}

#[test]
fn nothing_in_the_project_widens_what_codex_was_told() {
    let world = World::new();
    let profile = "default_permissions = 'p'\n[permissions.p.filesystem.':workspace_roots']\n\
        '.' = 'read'\nsrc = 'write'\ndist = 'write'\nplans = 'deny'\n";
    world.write("~/.codex/config.toml", profile);
    for file in ["src/a", "plans", "app/plans", "~/Documents/a"] {
        world.write(file, "text\n");
    }
    link(&world, "dist", "../Documents");
    let body = "for f in src/a dist/a new; do echo 2>&- >> $f && echo $f; done; \
        for f in plans app/plans; do grep -ls text $f; done";
    let reached = |words| agent(&world, &[], words, body).stdout.replace('\n', " ");
    assert_eq!(reached("codex"), "src/a app/plans ");
    assert_eq!(reached("codex -s read-only"), "app/plans ");
    assert_eq!(reached("codex -C app"), "plans ");
    world.write("vetto.toml", "deny = ['config.toml']\n");
    assert_eq!(reached("codex"), "src/a app/plans ");
    world.write(".codex/config.toml", "sandbox_mode = 'read-only'\n");
    assert_eq!(reached("codex"), "app/plans ");
}

#[test]
fn codexs_limits_hold_when_its_settings_are_a_link() {
    let world = World::new();
    world.write("plans", "text\n");
    let settings = "default_permissions = 'p'\n\
        [permissions.p.filesystem.':workspace_roots']\n'.' = 'read'\nplans = 'deny'\n";
    world.write("codex.toml", settings);
    link(&world, "~/.codex/config.toml", "../project/codex.toml");
    let body = "echo 2>&- >> new && echo new; grep -ls text plans; echo end";
    assert_eq!(agent(&world, &[], "codex", body).stdout, "end\n");
    assert_eq!(world.outside(body).ok(), "new\nplans\nend\n");

    world.write("codex.toml", "[");
    world.refused(&["--agent", "codex"], "true");
    world.inside(&["--agent", "codex", "--deny", "~/.codex/config.toml"], "true").ok();
}

#[test]
fn codex_starts_without_its_limits_only_by_the_users_choice() {
    let world = World::new();
    let refusal =
        |options: &[&str]| world.refused(&[&["--agent", "codex"], options].concat(), "true");
    world.write("~/.codex/config.toml", "sandbox_mode = 'read-only'\n[");
    assert!(refusal(&[]).stderr.contains("add --deny ~/.codex/config.toml"));
    world.inside(&["--agent", "codex", "--deny", "~/.codex/config.toml"], "true").ok();

    script(&world, "~/tools/guard", "#!/bin/sh\n");
    let settings = "default_permissions = 'p'\npermissions.p.filesystem.'~/tools' = 'deny'\n\
        hooks.PreToolUse = [{hooks = [{command = '~/tools/guard'}]}]\n";
    world.write("~/.codex/config.toml", settings);
    assert!(refusal(&[]).stderr.contains("add --deny ~/tools/guard"));
    world.inside(&["--agent", "codex", "--deny", "~/tools/guard"], "true").ok();
}

#[test]
fn a_profile_comes_in_with_a_stand_in_for_its_key() {
    let world = World::new();
    let provider =
        "model_provider = \"x\"\n[model_providers.x]\nbase_url = \"https://x.example\"\n";
    let profile = format!("{provider}experimental_bearer_token = \"{}\"\n", token());
    world.write("~/.codex/work.config.toml", profile);
    let shown = agent(&world, &[], "codex -p work", "cat ~/.codex/work.config.toml").ok();
    assert!(shown.starts_with(provider) && !shown.contains(&token()), "{shown}");
}

#[test]
fn a_cloud_gets_its_region_and_the_start_says_what_else_to_add() {
    let world = World::new();
    let run = |options: &[&str]| {
        let mut session = world.session(options, "echo $AWS_REGION $AWS_SECRET_ACCESS_KEY");
        session.env("CLAUDE_CODE_USE_BEDROCK", "1").env("AWS_REGION", "eu-west-1");
        Ran::of(session.env("AWS_SECRET_ACCESS_KEY", "abc"))
    };
    let needed = "--allow-host bedrock-runtime.eu-west-1.amazonaws.com --env AWS_SECRET_ACCESS_KEY";
    let ran = run(super::CLAUDE);
    assert!(ran.stdout == "eu-west-1\n" && ran.stderr.contains(needed), "{ran:?}");
    let ran = run(&Vec::from_iter(["--agent", "claude"].into_iter().chain(needed.split(' '))));
    assert!(ran.stdout == "eu-west-1 abc\n" && !ran.stderr.contains("needs"), "{ran:?}");
}
