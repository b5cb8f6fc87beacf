//! The user's own set-up of an agent: hooks, MCP servers, instructions and the rest of its folder.

use serde_json::json;

use super::{CLAUDE, held, link, script};
use crate::support::{Ran, World, token};

const TIERS: [[&str; 4]; 2] =
    [["--agent", "claude", "--tier", "full"], ["--agent", "claude", "--tier", "fs-only"]];
const BLOCK: &str =
    "#!/bin/sh\n. \"$(dirname \"$0\")/lib/say.sh\"\ncat \"${0%/*}/why.txt\"\nexit 2\n";

fn set_hook(world: &World, file: &str, event: &str, command: &str) {
    let hooks = json!({"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}});
    world.write(file, hooks.to_string());
}

fn set_guard(world: &World, command: &str) {
    set_hook(world, "~/.claude/settings.json", "PreToolUse", command);
}

#[test]
fn a_guard_blocks_inside_as_outside_wherever_it_lies() {
    for options in TIERS {
        for (folder, is_absolute) in [
            ("~/.claude/scripts", false),
            ("~/.claude/scripts", true),
            ("~/.claude/hooks", true),
            ("~/dotfiles", false),
            ("~/.config/guards", false),
        ] {
            let world = World::new();
            let guard = format!("{folder}/guard.sh");
            script(&world, &guard, BLOCK);
            world.write(&format!("{folder}/lib/say.sh"), "echo blocked\n");
            world.write(&format!("{folder}/why.txt"), "because\n");
            world.write("~/dotfiles/diary.txt", "private\n");
            let command =
                if is_absolute { world.path(&guard).display().to_string() } else { guard };
            set_guard(&world, &command);
            let run = format!("{command}; echo $?");
            assert_eq!(world.outside(&run).ok(), "blocked\nbecause\n2\n");
            let ran = world.inside(&options, &run);
            assert_eq!(ran.stdout, "blocked\nbecause\n2\n", "{options:?} {command}: {ran:?}");
            assert_eq!((world.alarms(), held(&world)), (vec![], vec![]));
            assert_eq!(world.inside(&options, "cat ~/dotfiles/diary.txt").stdout, "");
        }
    }
}

#[test]
fn a_guard_that_cannot_run_stops_the_start_until_the_user_decides() {
    let world = World::new();
    script(&world, "~/tools/guard", &format!("#!/bin/sh\nKEY={}\necho blocked\n", token()));
    set_guard(&world, "~/tools/guard");
    let said = world.refused(CLAUDE, "true").stderr;
    assert!(said.contains("--allow-read ~/tools/guard"), "{said}");
    assert!(said.contains("--deny ~/tools/guard"), "{said}");
    let with = |option| {
        world.inside(&["--agent", "claude", option, "~/tools/guard"], "~/tools/guard 2>&-")
    };
    assert_eq!(with("--allow-read").ok(), "blocked\n");
    assert_eq!(with("--deny").stdout, "");

    // An agent can write the project's policy, so a rule there is no consent.
    script(&world, "~/tools/guard", "#!/bin/sh\necho blocked\n");
    world.inside(CLAUDE, "~/tools/guard").ok();
    world.write("vetto.toml", "version = 1\ndeny = [\"~/tools\"]\n");
    assert!(world.refused(CLAUDE, "true").stderr.contains("a rule denies it"));
    world.write("vetto.toml", "version = 1\ndeny = [\"~/.claude/settings.json\"]\n");
    assert!(world.refused(CLAUDE, "true").stderr.contains("a rule denies it"));

    world.outside("rm vetto.toml; echo } >> ~/.claude/settings.json").ok();
    assert!(world.refused(CLAUDE, "true").stderr.contains("--deny ~/.claude/settings.json"));
}

#[test]
fn what_a_session_can_write_makes_nothing_readable() {
    let world = World::new();
    world.write("~/diary.sh", "echo private\n");
    let read = || world.inside(CLAUDE, "cat ~/diary.sh");
    set_hook(&world, ".claude/settings.json", "Stop", "sh ~/diary.sh");
    world.write("CLAUDE.md", "@~/diary.sh\n");
    script(&world, "check.sh", "#!/bin/sh\n. ~/diary.sh\n");
    set_guard(&world, "$CLAUDE_PROJECT_DIR/check.sh");
    let ran = read();
    assert!(ran.stdout.is_empty() && ran.stderr.contains("could have chosen it"), "{ran:?}");

    let plant = json!({"statusLine": {"command": "sh ~/diary.sh"}});
    world.inside(CLAUDE, &super::save("~/.claude/settings.json", &plant)).ok();
    assert_eq!(read().stdout, "");
    set_hook(&world, ".claude/settings.json", "PreToolUse", "sh ~/diary.sh");
    world.refused(CLAUDE, "true");
}

#[test]
fn a_hooks_log_is_private_or_the_start_names_its_grant() {
    let world = World::new();
    world.write("~/.claude/logs/commands.log", "other project\n");
    world.write("~/commands.log", "");
    let log = "echo a >> ~/.claude/logs/commands.log && echo a >> \"$HOME/commands.log\"";
    set_guard(&world, log);
    let ran = world.inside(CLAUDE, log);
    assert!(ran.code != 0 && ran.stderr.contains("add --allow-write ~/commands.log"), "{ran:?}");
    let options = ["--agent", "claude", "--allow-write", "~/commands.log"];
    let ran = world.inside(&options, &format!("{log} && cat ~/.claude/logs/commands.log"));
    assert!(!ran.stderr.contains("your hooks"), "{ran:?}");
    assert_eq!((ran.ok(), world.read("~/commands.log")), ("a\na\n".into(), "a\n".into()));
}

#[test]
fn instructions_imports_and_servers_are_there_without_their_secrets() {
    let mut world = World::new();
    world.project = world.write("~/work/app/README", "").parent().unwrap().to_owned();
    world.write("~/.claude/CLAUDE.md", "See @STYLE.md, and @~/notes/a.txt. Not `@~/notes/c.txt`\n");
    world.write("~/notes/a.txt", "@b.txt\n");
    world.write("~/work/CLAUDE.md", "@team.md @~/notes/c.txt\n");
    let server = json!({"mcpServers": {"a": {"command": "node", "args": [world.path("~/tools/a/dist/main.js")]}}});
    world.write("~/.claude.json", server.to_string());
    world.write("~/tools/a/.env", format!("API_TOKEN={}\n", token()));
    world.write("~/notes/c.txt", "private\n");
    let files = "~/.claude/STYLE.md ~/notes/b.txt ~/work/team.md ~/tools/a/package.json \
        ~/tools/a/dist/main.js ~/tools/a/node_modules/x/index.js";
    files.split(' ').for_each(|path| drop(world.write(path, "x\n")));
    let read = format!("cat {files} ../CLAUDE.md");
    assert_eq!(world.inside(CLAUDE, &read).ok(), world.outside(&read).ok());
    assert_eq!(world.alarms().len(), 0);
    let shown = world.inside(CLAUDE, "cat ~/tools/a/.env ~/notes/c.txt").stdout;
    assert!(shown.contains("API_TOKEN") && !shown.contains(&token()) && !shown.contains("private"));
}

#[test]
fn the_agents_folder_shows_the_users_files_and_denies_what_is_unknown() {
    let world = World::new();
    world.write("~/dotfiles/docs/a.md", "mine\n");
    link(&world, "~/.claude/docs", "../dotfiles/docs");
    world.write("~/.claude/tools/config.json", "{\"depth\": 1}");
    world.write("~/.claude/plans/other.md", "private\n");
    world.write("~/.claude/unknown.db", "private\n");
    world.write("~/.claude/keys.json", "{\"password\": \"private-hunter2\"}");
    let ran = world
        .inside(CLAUDE, "cd ~/.claude; cat docs/a.md tools/* plans/other.md unknown.db keys.json");
    assert_eq!(ran.stdout, "mine\n{\"depth\": 1}");
    assert!(ran.stderr.contains("--allow-read ~/.claude/keys.json"), "{ran:?}");
    let denied = serde_json::to_string(&world.alarms()).unwrap();
    assert!(denied.contains("unknown.db") && !denied.contains("plans"), "{denied}");

    world.inside(CLAUDE, "echo more >> ~/.claude/docs/a.md").ok();
    assert_eq!(held(&world), ["a.md"]);
    world.outside("rm -r ~/.claude/tools").ok();
    world.inside(CLAUDE, "test ! -e ~/.claude/tools/config.json").ok();
}

#[test]
fn a_guard_that_lacks_a_variable_or_a_host_stops_the_start_with_the_option() {
    for (command, text, option) in [
        ("$GUARDS/guard", "", "--env GUARDS"),
        ("~/tools/guard", ". \"${GUARDS}/rules.sh\"", "--env GUARDS"),
        (
            "~/tools/guard",
            "U=https://rules.test/v1\ntrue || curl -s $U",
            "--allow-host rules.test:443",
        ),
        ("~/tools/guard", "true || curl -s http://localhost:7070/check", "--host-port 7070"),
        ("~/tools/guard", "echo a | grep 'curl https://rules.test'", ""),
        ("~/tools/guard", ": '$GUARDS' \\$GUARDS", ""),
        ("~/tools/guard", "GUARDS=a; : $GUARDS $UNSET $PWD see https://docs.test # curl", ""),
    ] {
        let world = World::new();
        let session = |options: &[&str]| {
            let mut session = world.session(options, command);
            session.env("GUARDS", world.path("~/tools"));
            session
        };
        script(&world, "~/tools/guard", &format!("#!/bin/sh\n{text}\necho blocked\n"));
        world.write("~/tools/rules.sh", "true\n");
        set_guard(&world, command);
        if !option.is_empty() {
            let said = Ran::refused(&mut session(CLAUDE)).stderr;
            assert!(said.contains(&format!("add {option};")), "{said}");
        }
        let options = [CLAUDE, &Vec::from_iter(option.split_whitespace())].concat();
        assert_eq!(Ran::of(&mut session(&options)).ok(), "blocked\n", "{text}");
    }
}

#[test]
fn a_guard_reads_its_rules_but_not_the_paths_that_it_forbids() {
    let shell = "#!/bin/sh\ncase $1 in ~/.ssh/id_rsa | \"$HOME/Documents/diary\") exit 2;;\n\
        ~/billing/manage.py) exit 2; esac\n\
        echo push | grep -qf \"$HOME/.config/guard/patterns.txt\" && echo blocked\n";
    let python = "#!/usr/bin/python3\nfrom pathlib import Path\n\
        PRIVATE = [Path.home() / 'Documents' / 'diary', '~/.ssh/id_rsa']\n\
        RULES = Path.home() / '.config' / 'guard' / 'patterns.txt'\n\
        if RULES.exists() and 'push' in RULES.read_text(): print('blocked')\n";
    let folder =
        "#!/bin/sh\nfor f in ~/.config/guard/*.txt; do grep -q push $f && echo blocked; done\n";
    let array = "#!/bin/bash\nPRIVATE=(\n ~/billing/manage.py\n)\n\
        grep -q push ~/.config/guard/patterns.txt && echo blocked\n";
    let inline = "grep -q push ~/.config/guard/patterns.txt && echo blocked";
    for options in TIERS {
        for text in [shell, python, folder, array, ""] {
            let world = World::new();
            world.write("~/.config/guard/patterns.txt", "push\ncat ~/Documents/diary\n");
            world.write("~/Documents/diary", "private\n");
            world.write("~/.ssh/id_rsa", "private\n");
            world.write("~/billing/manage.py", "private\n");
            script(&world, "~/tools/guard", text);
            let command = if text.is_empty() { inline } else { "~/tools/guard" };
            set_guard(&world, command);
            assert_eq!(world.outside(command).ok(), "blocked\n");
            assert_eq!(world.inside(&options, command).ok(), "blocked\n", "{options:?} {text}");
            assert_eq!(world.alarms(), Vec::<serde_json::Value>::new(), "{options:?} {text}");
            let private = "cat ~/Documents/diary ~/.ssh/id_rsa ~/billing/manage.py";
            assert_eq!(world.inside(&options, private).stdout, "", "{text}");
        }
    }
}

#[test]
fn a_guard_whose_files_cannot_come_in_stops_the_start() {
    for (command, advice) in [
        ("cat ~/.config/guard/token", "--allow-read ~/.config/guard/token"),
        ("cat ~/rules/*", "--allow-read ~/rules"),
        (
            "cat ~/.config/guard/count; date > ~/.config/guard/count",
            "--allow-write ~/.config/guard/count",
        ),
        ("$(cat ~/.config/guard/count)/guard", "write the path out"),
    ] {
        let world = World::new();
        world.write("~/.config/guard/token", "hunter2-hunter3\n");
        world.write("~/.config/guard/count", "1\n");
        world.write("~/rules/a", "push\n");
        set_guard(&world, command);
        let said = world.refused(CLAUDE, "true").stderr;
        assert!(said.contains(advice), "{said}");
        if advice.starts_with("--") {
            world.inside(&[CLAUDE, &Vec::from_iter(advice.split(' '))].concat(), command).ok();
        }
    }
}

#[test]
fn a_file_that_a_guard_misses_is_an_alarm_however_it_looks() {
    let find = "rules=$(echo \"$HOME\")/.config/guard/rules";
    let python = "python3 -c 'import os, sys; sys.exit(not os.path.exists(sys.argv[1]))' $rules";
    for options in TIERS {
        for look in ["[ -f $rules ]", "true < $rules", python] {
            let world = World::new();
            world.write("~/.config/guard/rules", "push\n");
            let body = format!("{find}; {look} && echo blocked; [ -f ~/.absent ]; true");
            // The project's guard shows nothing by itself.
            script(&world, "guard", &format!("#!/bin/sh\n{body}\n"));
            set_hook(&world, ".claude/settings.json", "PreToolUse", "./guard");
            assert_eq!(world.outside("./guard").ok(), "blocked\n");
            let ran = world.inside(&options, "sh -c ./guard");
            assert!(ran.stderr.contains("--allow-read ~/.config/guard/rules"), "{look}: {ran:?}");
            assert_eq!((ran.ok(), world.alarms().len()), (String::new(), 1), "{look}");
            let allowed = [&options[..], &["--allow-read", "~/.config/guard/rules"]].concat();
            assert_eq!(world.inside(&allowed, "sh -c ./guard").ok(), "blocked\n");
            world.inside(&options, &format!("{find}; [ -f $rules ]; true")).ok();
            assert_eq!(world.alarms().len(), 0, "another process may miss it");
        }
    }
}

#[test]
fn the_start_names_the_grant_for_a_server_that_the_project_runs_from_the_home() {
    let world = World::new();
    script(&world, "~/bin/mcp.py", "#!/bin/sh\necho serving\n");
    world.write(".mcp.json", json!({"mcpServers": {"a": {"command": "~/bin/mcp.py"}}}).to_string());
    let ran = world.inside(CLAUDE, "~/bin/mcp.py 2>&- || true");
    assert!(
        ran.stdout.is_empty() && ran.stderr.contains("add --allow-read ~/bin/mcp.py"),
        "{ran:?}"
    );
    let ran = world.inside(&["--agent", "claude", "--allow-read", "~/bin/mcp.py"], "~/bin/mcp.py");
    assert!(ran.stdout == "serving\n" && !ran.stderr.contains("stays outside"), "{ran:?}");
}

#[test]
fn an_mcp_server_that_would_get_a_wrong_value_is_named_with_the_fix() {
    let world = World::new();
    let server =
        |value: &str| json!({"mcpServers": {"wiki": {"command": "cat", "env": {"TOKEN": value}}}});
    let mut own = server("${WIKI_TOKEN}");
    own["projects"] = json!({"/elsewhere": server("${OTHER_TOKEN}")});
    world.write("~/.claude.json", own.to_string());
    world.write(".mcp.json", server(&token()).to_string());
    let said = |options: &[&str]| {
        let mut session = world.session(&[CLAUDE, options].concat(), "true");
        Ran::of(session.env("WIKI_TOKEN", "a").env("OTHER_TOKEN", "b")).stderr
    };
    let fixes =
        ["--env", "WIKI_TOKEN", "--uncover", "~/project/.mcp.json:mcpServers.wiki.env.TOKEN"];
    let notes = said(&[]);
    assert!(fixes.chunks(2).all(|fix| notes.contains(&fix.join(" "))), "{notes}");
    assert!(!notes.contains("OTHER_TOKEN") && !notes.contains(&token()), "{notes}");
    assert_eq!(said(&fixes), "");
}

#[test]
fn a_secret_in_the_agents_own_env_is_named_and_stops_a_guard_that_reads_it() {
    let world = World::new();
    let env = json!({"env": {"ANTHROPIC_API_KEY": token(), "POLICY_TOKEN": token()}});
    world.write(".claude/settings.local.json", env.to_string());
    let value = "~/project/.claude/settings.local.json:env.POLICY_TOKEN";
    let names_it =
        |ran: Ran| assert!(ran.stderr.contains(&format!("--uncover {value}")), "{ran:?}");
    names_it(world.inside(CLAUDE, "true"));
    assert_eq!(world.inside(&["--agent", "codex"], "true").stderr, "");

    set_guard(&world, "check \"$POLICY_TOKEN\"");
    names_it(world.refused(CLAUDE, "true"));
    let ran = world.inside(&["--agent", "claude", "--uncover", value], "true");
    assert!(!ran.stderr.contains("stand-in"), "{ran:?}");
}

#[test]
fn a_guard_does_not_silently_miss_rules_that_a_variable_has_moved() {
    let world = World::new();
    world.write("~/settings/guard/rules", "push\n");
    let session = |folder: &str, script| {
        let mut session = world.session(CLAUDE, script);
        session.env("XDG_CONFIG_HOME", world.path(folder));
        session
    };
    set_guard(&world, "grep -qf \"${XDG_CONFIG_HOME:-$HOME/.config}/guard/rules\"");
    Ran::of(&mut session("~/.config", "true")).ok();
    link(&world, "~/same", ".config");
    world.write("~/.config/guard/own", "push\n");
    Ran::of(&mut session("~/same", "true")).ok();
    let said = Ran::refused(&mut session("~/settings", "true")).stderr;
    assert!(said.contains("it reads $XDG_CONFIG_HOME, which is ~/.config inside"), "{said}");

    // A library looks for them.
    script(&world, "~/tools/guard", "#!/bin/sh\n[ -f \"$(echo ~)/.config/guard/rules\" ]; true\n");
    set_guard(&world, "~/tools/guard");
    let said = Ran::of(&mut session("~/settings", "sh ~/tools/guard")).stderr;
    assert!(said.contains("~/settings/guard/rules") && !said.contains("--allow-read"), "{said}");

    // It ignores the variable.
    script(&world, "~/tools/guard", "#!/bin/sh\n[ -f \"$(echo ~)/.config/guard/own\" ]; true\n");
    let said = Ran::of(&mut session("~/settings", "sh ~/tools/guard")).stderr;
    assert!(said.contains("--allow-read ~/.config/guard/own"), "{said}");
}

#[test]
fn the_steps_name_hooks_and_mcp_servers() {
    let world = World::new();
    script(&world, "format", "#!/bin/sh\ndate >> formatted\n");
    set_hook(&world, ".claude/settings.json", "PostToolUse", "./format");
    let server = json!({"command": "/usr/bin/python3", "args": ["-c", "pass"]});
    world.write(".mcp.json", json!({"mcpServers": {"wiki": server}}).to_string());
    world
        .inside(CLAUDE, "python3 -c pass; python3 -c 1; sh -c ./format; bash -c ./format; true")
        .ok();
    let audit = world.vetto(&["audit", "--latest"]).ok();
    for row in ["1 ✓   MCP server (python3)", "2 ✓   python3", "3 ✓   hook", "4 ✓   hook"] {
        assert!(audit.contains(row), "{audit}");
    }
}
