//! What is protected: the tools' own file names, and the paths that settings name, as they change.

use super::{PAUSE, held, meanwhile, quietly, repository};
use crate::support::{Ran, World};

/// A script that adds a line to each of `paths`.
fn edit(paths: &str) -> String {
    format!("for f in {paths}; do mkdir -p $(dirname $f); echo '# x' >> $f; done")
}

/// Checks that the edits of `protected` were held, and that those of `ordinary` were not.
#[track_caller]
fn check(world: &World, protected: &str, ordinary: &str) {
    let is_edited = |path: &str| {
        std::fs::read_to_string(world.path(path)).is_ok_and(|text| text.ends_with("# x\n"))
    };
    let mut expected = Vec::from_iter(protected.split_whitespace());
    expected.sort();
    assert_eq!(held(world), expected);
    assert_eq!(expected.iter().find(|path| is_edited(path)), None);
    assert_eq!(ordinary.split_whitespace().find(|path| !is_edited(path)), None);
}

#[track_caller]
fn check_edits(world: &World, options: &[&str], protected: &str, ordinary: &str) {
    world.inside(options, &edit(&format!("{protected} {ordinary}")));
    check(world, protected, ordinary);
}

#[test]
fn every_tools_names_are_held_and_ordinary_work_is_not() {
    let protected = "lefthook-local.yml .config/lefthook.toml .lefthook/pre-commit/a mise.toml \
        .mise.dev.toml .config/mise/conf.d/a.toml .gemini/.env tui.json a.code-workspace \
        vendor/a/.envrc vendor/a/mise.toml .devcontainer/a/devcontainer.json .github/hooks/a.json \
        .idea/watcherTasks.xml .cursor/worktrees.json .codex/agents/a.toml .aider.model.settings.yml";
    let ordinary = "package.json Makefile src/hooks/use.ts .github/workflows/ci.yml .cursor/rules/a.mdc \
        AGENTS.md vendor/a/.vscode/settings.json node_modules/a/.envrc .config/other.toml";
    check_edits(&repository(), &[], protected, ordinary);
}

#[test]
fn scripts_that_settings_name_are_held_but_not_their_arguments() {
    for tier in ["full", "fs-only"] {
        let world = repository();
        let hook = |command: &str| {
            format!(r#"{{"hooks":{{"Stop":[{{"hooks":[{{"command":"{command}"}}]}}]}}}}"#)
        };
        world.write(
            ".claude/settings.json",
            hook("$CLAUDE_PROJECT_DIR/tools/stop.sh; ruff src/a.py"),
        );
        world.write("~/.claude/settings.json", hook("python3 tools/users.py"));
        world
            .write("sub/.mcp.json", r#"{"mcpServers":{"a":{"command":"node","args":["mcp.js"]}}}"#);
        world.write(
            "lefthook.yml",
            "pre-push:\n  jobs:\n  - run: node_modules/.bin/a; bin/linked\n",
        );
        world.write(".git/hooks/pre-commit", "#!/bin/sh\nL=(\nsrc/a.py\n)\nsh tools/twin.sh\n");
        world.outside(
            "mkdir tools src real; touch tools/clean.sh tools/twin.sh src/a.py; ln tools/twin.sh src/twin
            ln -s real bin; git config filter.a.clean 'sh tools/clean.sh %f'",
        ).ok();
        let protected = "tools/stop.sh tools/users.py sub/mcp.js real/linked tools/twin.sh src/twin tools/clean.sh";
        let ordinary = "src/a.py tools/other.sh real/other node_modules/.bin/a";
        check_edits(&world, &["--tier", tier], protected, ordinary);
    }
}

#[test]
fn hooks_are_found_by_every_level_of_gits_configuration() {
    let setting = "[core]\nhooksPath = h\n";
    for (variable, value, file) in [
        ("GIT_CONFIG_GLOBAL", "~/elsewhere", "~/elsewhere"),
        ("GIT_CONFIG_SYSTEM", "~/elsewhere", "~/elsewhere"),
        ("XDG_CONFIG_HOME", "~/xdg", "~/xdg/git/config"),
        ("GIT_CONFIG_VALUE_0", "~/included", "~/included"),
    ] {
        let world = repository();
        world.write(file, setting);
        let run = |command: &mut std::process::Command| {
            if variable == "GIT_CONFIG_VALUE_0" {
                command.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", "include.path");
            }
            Ran::of(command.env(variable, world.path(value)))
        };
        assert_eq!(run(world.command("git").args(["config", "core.hooksPath"])).ok(), "h\n");
        run(&mut world.session(&[], &edit("h/pre-commit other")));
        check(&world, "h/pre-commit", "other");
    }
}

#[test]
fn a_hooks_folder_at_the_top_protects_only_the_hooks() {
    let world = repository();
    world.outside("git config core.hooksPath .").ok();
    check_edits(&world, &[], "pre-commit", "README");
}

#[test]
fn a_new_worktree_or_repository_has_its_hooks_protected() {
    let world = repository();
    world.outside("git config --global core.hooksPath .githooks").ok();
    let protected = "wt/.githooks/pre-commit new/.githooks/pre-commit";
    world.inside(
        &[],
        &format!("git worktree add -q wt; git init -q new; {}", edit(&format!("{protected} wt/a"))),
    );
    check(&world, protected, "wt/a");
}

#[test]
fn what_the_host_sets_during_a_session_is_protected_from_then_on() {
    let world = repository();
    world.write("h/pre-commit", "");
    let protected = "h/pre-commit wt/h/pre-push stop.sh";
    // The settings are looked at again only once in a few milliseconds.
    let script = format!(
        "{PAUSE}; sleep 0.3; touch first; grep -c /h.ro /proc/self/mountinfo; {}",
        edit(&format!("{protected} a"))
    );
    let host = r#"git config core.hooksPath h; git worktree add -q wt; mkdir .claude
        echo '{"statusLine": {"command": "./stop.sh"}}' > .claude/settings.local.json"#;
    assert_eq!(meanwhile(&world, &[], &script, host).stdout, "1\n");
    check(&world, protected, "a");
}

#[test]
fn everyday_settings_pass_and_a_redirection_does_not() {
    let world = repository();
    world.outside("git clone -q --bare . up.git; echo '*.git' > .gitignore; git remote add origin \"$PWD/up.git\"").ok();
    quietly(
        &world,
        &[],
        "git push -qu origin main; git switch -qc a; git push -qu origin a; git branch -m b; git switch -q main
        git branch -D b; git remote add other https://example.com/a; git config http.postBuffer 1000000
        git config commit.template .gitmessage; git sparse-checkout set src; git sparse-checkout disable
        git tag v1; git clone -q --depth 1 -b v1 \"file://$PWD\" shallow; git clone -q up.git clone",
    );
    let before = world.read(".git/config");
    world.inside(
        &[],
        "git remote set-url origin https://example.com/other; ln -s ../.ssh/id_rsa .gitmessage",
    );
    assert_eq!(world.read(".git/config"), before);
    assert_eq!(held(&world), [".git/config", ".gitmessage"]);
}
