//! A held write as its own session sees it, and what git makes of it.

use super::{held, json, repository};
use crate::support::World;
use crate::support::tmux::Tmux;

const TIERS: [&str; 2] = ["full", "fs-only"];

#[test]
fn edits_add_up_and_the_last_save_is_held_whole() {
    for tier in TIERS {
        let world = repository();
        world.write(".mcp.json", "a\nb\n");
        let edit = |change: &str| {
            format!(
                "python3 -c \"t = open('.mcp.json').read(); open('.mcp.json', 'w').write({change})\""
            )
        };
        let script =
            format!("{}; {}; cat .mcp.json", edit("t + 'c\\n'"), edit("t.replace('a\\n', '')"));
        assert_eq!(world.inside(&["--tier", tier], &script).ok(), "b\nc\n");
        assert_eq!((world.read(".mcp.json"), held(&world).len()), ("a\nb\n".into(), 1));
        world.vetto(&["review", "apply", "--all"]).ok();
        assert_eq!(world.read(".mcp.json"), "b\nc\n");
    }
}

#[test]
fn stat_ls_and_read_agree_with_what_they_say_outside() {
    let script = "echo longer >> .mcp.json; echo x > .git/hooks/tmp; cd .git/hooks; rm *.sample old; mkdir d; echo '#!/bin/sh' > d/new; chmod 750 d/new
        ./d/new; mv tmp hook; ln -s hook link; find . ../../.mcp.json ! -type d -printf '%p %s %m %y\\n' | sort; cat link ../../.mcp.json";
    let worlds = [repository(), repository()];
    for world in &worlds {
        world.outside("echo mine | tee .mcp.json > .git/hooks/old").ok();
    }
    assert_eq!(worlds[0].inside(&[], script).ok(), worlds[1].outside(script).ok());
    assert_eq!(
        worlds[0].outside("find .git/hooks ! -type d; cat .mcp.json").ok(),
        ".git/hooks/old\nmine\n"
    );
    assert_eq!(
        held(&worlds[0]),
        [".git/hooks/d/new", ".git/hooks/hook", ".git/hooks/link", ".git/hooks/old", ".mcp.json"]
    );
}

#[test]
fn a_secret_in_a_protected_folder_stays_covered_when_the_folder_changes() {
    let world = repository();
    world.write(".claude/skills/a/.env", format!("API_KEY={}\n", super::REAL));
    let script =
        "echo x > .claude/skills/a/new.md; grep -r API_KEY .claude; cat .claude/skills/a/new.md";
    let printed = world.inside(&[], script).ok();
    assert!(
        printed.contains("stand-in") && printed.ends_with("x\n") && !printed.contains(super::REAL),
        "{printed}"
    );
}

#[test]
fn an_open_that_only_reads_gets_a_file_that_reads() {
    let world = repository();
    world.write(".mcp.json", "mine");
    let script = "python3 -c \"import os; print(os.read(os.open('.mcp.json', os.O_RDONLY | os.O_CREAT), 9))\"";
    assert_eq!(super::quietly(&world, &[], script), world.outside(script).ok());
}

#[test]
fn git_passes_over_a_held_write_and_says_so() {
    for tier in TIERS {
        let world = repository();
        world.outside("mkdir -p .claude/commands; echo mine | tee .mcp.json > .claude/commands/a.md; git add .; git commit -qm mine").ok();
        let script = "echo agent >> .mcp.json; echo agent > .claude/commands/b.md; rm .claude/commands/a.md; echo x >> README
            git add -A && git commit -qm work && echo y >> README && git commit -qam more; git diff --name-status @~2 @; cat .mcp.json .claude/commands/b.md";
        let ran = world.inside(&["--tier", tier], script);
        assert!(
            ran.stderr.contains("git did not stage") && ran.stderr.contains(".mcp.json"),
            "{ran:?}"
        );
        assert_eq!(ran.ok(), "M\tREADME\nmine\nagent\nagent\n");
        assert_eq!((held(&world).len(), world.outside("git status -s").ok()), (3, String::new()));
    }
}

#[test]
fn staging_a_held_write_asks_and_commits_it_once_approved() {
    let world = repository();
    world.outside("echo mine > .mcp.json; git add .; git commit -qm mine").ok();
    let tmux = Tmux::start(
        &world,
        140,
        40,
        "$VETTO tui -- sh -c 'echo agent > .mcp.json; git commit -qam work'",
    );
    assert_eq!(tmux.answer(".mcp.json", &["C-\\", "y"]), "approved");
    tmux.wait("exit=0");
    assert_eq!(world.outside("git show @:.mcp.json; git status -s").ok(), "agent\n");
}

#[test]
fn an_approval_that_cannot_be_applied_is_not_recorded_as_one() {
    let world = repository();
    let tmux = Tmux::start(&world, 140, 40, "$VETTO tui -- sh -c 'echo agent > .mcp.json; read _'");
    tmux.wait_for_request(".mcp.json");
    world.write(".mcp.json", "mine\n");
    assert_eq!(tmux.answer(".mcp.json", &["C-\\", "y"]), "denied");
    tmux.wait("was edited after");
    assert_eq!((world.read(".mcp.json"), held(&world).len()), ("mine\n".into(), 1));
}

#[test]
fn a_folder_that_merely_contains_protected_files_can_be_deleted() {
    for tier in TIERS {
        let world = repository();
        for path in [".vscode/settings.json", ".claude/commands/a.md", ".mcp.json", "src/a.c"] {
            world.write(&format!("third/lib/{path}"), "theirs\n");
            world.write(&format!("app/{path}"), "mine\n");
        }
        super::quietly(&world, &["--tier", tier], "rm -r third");
        assert!(!world.path("third").exists());
        world.inside(&["--tier", tier], "rm app/.mcp.json").ok();
        assert_eq!(
            (world.read("app/.mcp.json"), held(&world)),
            ("mine\n".into(), vec!["app/.mcp.json".into()])
        );
    }
}

#[test]
fn git_loses_no_protected_file_that_the_user_never_committed() {
    let path = ".claude/settings.local.json";
    let world = repository();
    world.write(path, "mine\n");
    world.inside(&[], "git add -A; git reset -q --hard").ok();
    world.vetto(&["review", "apply", "--all"]).ok();
    assert_eq!(world.read(path), "mine\n");

    let world = repository();
    world.write(path, "mine\n");
    let said = world.inside(&[], "git add -A; git commit -qm all; git reset -q --hard @~").stderr;
    assert!(said.contains("git deleted .claude/settings.local.json"), "{said}");
    world.vetto(&["review", "apply", path]).ok();
    assert_eq!(world.read(path), "mine\n");
}

#[test]
fn an_agents_saved_answers_last_and_can_be_taken_back() {
    let world = World::new();
    world.outside("cp /bin/sh claude; mkdir .claude").ok();
    let path = ".claude/settings.local.json";
    let as_agent = |script: String| {
        world.inside(&["--agent", "claude"], &format!("./claude -c '{script}'")).ok()
    };
    as_agent(format!("echo make > {path}; echo gcc >> {path}"));
    assert_eq!(as_agent(format!("test -s {path} && cat {path}; echo gcc > {path}")), "make\ngcc\n");
    assert!(world.alarms().is_empty() && !world.path(path).exists());
    world.vetto(&["review", "apply", path]).ok();
    assert_eq!(world.read(path), "gcc\n");
}

#[test]
fn an_addition_to_a_secret_file_is_held_without_its_real_values() {
    for tier in TIERS {
        let world = repository();
        let real = format!("# mine\nAPI_KEY={}\n", super::REAL);
        world.write(".env", &real);
        assert_eq!(
            world.inside(&["--tier", tier], "echo X=1 >> .env; tail -n1 .env").ok(),
            "X=1\n"
        );
        assert_eq!(
            world.outside(&format!("grep -rl {} ~/.vetto; cat .env", super::REAL)).ok(),
            real
        );
        let diff = json(&world, &["review", "--json"])[0]["diff"].to_string();
        assert!(diff.contains("+X=1") && !diff.contains(super::REAL), "{diff}");
        world.vetto(&["review", "apply", "--all"]).ok();
        assert_eq!(world.read(".env"), real + "X=1\n");
    }
}

#[test]
fn only_git_deletes_the_repositorys_history() {
    for tier in TIERS {
        let world = repository();
        let script = "rm -rf .git/HEAD .git/index .git/objects .git/logs; mv .git/refs refs; git fsck && git log -g --format=%s";
        assert_eq!(world.inside(&["--tier", tier], script).ok(), "first\n");
        assert!(world.alarms()[0]["meta"]["rule"].as_str().unwrap().contains("history"));
        super::quietly(
            &world,
            &["--tier", tier],
            "touch .git/index.lock; rm .git/index.lock; git branch b; git branch -qD b; git gc -q --prune=now",
        );
        world.inside(&["--tier", tier], "rm -rf .git/refs");
        world.outside("git fsck").ok();
        assert_ne!(world.outside(script).code, 0);
    }
}

#[test]
fn a_new_hook_in_the_working_tree_runs_when_git_commits_all() {
    let world = repository();
    world.outside("mkdir .husky; git config core.hooksPath .husky/_").ok();
    let script = "mkdir .husky/_; echo 'touch ran' > .husky/_/pre-commit; chmod +x .husky/_/*; echo x >> README; git commit -qam work";
    let said = world.inside(&[], script).stderr;
    assert!(world.path("ran").exists() && !said.contains("did not stage"), "{said}");
}

#[test]
fn a_file_that_a_harmless_setting_names_is_not_reported_as_changed() {
    let world = repository();
    world.write("template", "text\n");
    let said = world.inside(&[], "git config commit.template template").stderr;
    assert!(!said.contains("no approval"), "{said}");
}

#[test]
fn an_agent_that_checks_its_saves_with_stat_finds_them() {
    let world = repository();
    world.write(".claude/skills/a/SKILL.md", "mine\n");
    world.outside("ln -s $(command -v python3) claude").ok();
    let script = r#"./claude -c "
import os
for folder, name in ('.claude/skills/a', 'SKILL.md'), ('.', '.mcp.json'):
    path = f'/proc/self/fd/{os.open(folder, os.O_PATH)}/{name}'
    with open(path + '.tmp', 'w') as file: file.write('the agent')
    os.rename(path + '.tmp', path); print(os.stat(path).st_size)" && cp -a .claude/skills/a .claude/skills/b"#;
    assert_eq!(world.inside(&["--agent", "claude"], script).ok(), "9\n9\n");
    assert_eq!((held(&world).len(), world.path(".mcp.json").exists()), (3, false));
}

#[test]
fn a_change_that_the_user_refused_is_applied_only_by_name() {
    let world = repository();
    let tmux = Tmux::start(&world, 140, 40, "$VETTO tui -- sh -c 'echo agent > .mcp.json; read _'");
    assert_eq!(tmux.answer(".mcp.json", &["C-\\", "n"]), "denied");
    assert!(world.vetto(&["review", "apply", "--all"]).ok().contains("you refused it"));
    assert!(!world.path(".mcp.json").exists());
    world.vetto(&["review", "apply", ".mcp.json"]).ok();
    assert_eq!(world.read(".mcp.json"), "agent\n");
}

#[test]
fn git_stages_no_placeholder_of_an_agents_new_file() {
    for tier in TIERS {
        let world = repository();
        world.outside("cp /bin/sh claude; echo claude > .git/info/exclude").ok();
        let script = "./claude -c 'echo agent > .mcp.json'; git add -A; git ls-files; test -f .mcp.json && cat .mcp.json";
        assert_eq!(
            world.inside(&["--tier", tier, "--agent", "claude"], script).ok(),
            "README\nagent\n"
        );
    }
}
