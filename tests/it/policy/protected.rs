//! Files that the host runs later: the mounts, held changes and review.

use super::{PAUSE, held, meanwhile, quietly, repository};
use crate::support::tmux::Tmux;
use crate::support::{VETTO, World};

/// Files that exist before the session, with all the ways in which one comes to be protected.
const EXISTING: [&str; 9] = [
    ".claude/settings.json",
    ".envrc",
    ".git/config",
    ".git/hooks/pre-commit",
    "nested/.git/hooks/pre-push",
    "scripts/linked",
    "shared.gitconfig",
    "tools/hooks/post-merge",
    "vetto.toml",
];

pub fn with_existing() -> World {
    let world = repository();
    world.outside("git init -q nested; git config include.path ../shared.gitconfig").ok();
    for path in EXISTING.iter().filter(|path| **path != ".git/config") {
        world.write(path, "# mine\n");
    }
    world.write("shared.gitconfig", "[core]\nhooksPath = tools/hooks\n");
    world.outside("ln -s ../../scripts/linked .git/hooks/commit-msg").ok();
    world
}

#[test]
fn the_kernel_keeps_existing_files_with_nothing_watching() {
    let world = with_existing();
    let before = EXISTING.map(|path| world.read(path));
    let script = format!(
        "for f in {}; do echo x >> $f && echo wrote $f; echo x > new; mv new $f && echo replaced $f; rm -f $f && echo removed $f; done
        touch .git/hooks/new && echo made; for d in .git/hooks .git .claude nested/.git; do mv $d $d.moved && echo moved $d; done",
        EXISTING.join(" ")
    );
    assert_eq!(world.inside(&["--observe", "off"], &script).stdout, "");
    assert_eq!(EXISTING.map(|path| world.read(path)), before);
    assert_eq!(world.outside(&script).stdout.lines().count(), 3 * EXISTING.len() + 5);
}

#[test]
fn a_change_to_an_existing_file_is_held() {
    for tier in ["full", "fs-only"] {
        let world = with_existing();
        let before = EXISTING.map(|path| world.read(path));
        let script =
            format!("for f in {}; do echo '[alias] x = !y' >> $f; done", EXISTING.join(" "));
        let ran = world.inside(&["--tier", tier], &script);
        assert!(ran.stderr.contains("vetto review"), "{ran:?}");
        assert_eq!(world.events_of("change_held").len(), EXISTING.len());
        assert_eq!(
            (EXISTING.map(|path| world.read(path)), held(&world)),
            (before, EXISTING.map(String::from).into())
        );
    }
}

#[test]
fn a_new_file_is_held_however_it_is_made() {
    let world = repository();
    let script = "echo x > .envrc; echo x > draft; mv draft .mcp.json; ln -s README vetto.toml; ln README opencode.json
        mkdir staged; echo x > staged/tasks.json; mv staged .vscode; ln -s elsewhere .claude
        git init -q nested; echo x > nested/.git/hooks/pre-commit; git -C nested config core.fsmonitor x
        echo ../../elsewhere > .git/commondir; mkdir sub; echo gitdir: ../elsewhere > sub/.git
        mkdir -p bare/hooks bare/objects; echo x > bare/hooks/update; echo ref: refs/heads/x > bare/HEAD";
    world.inside(&[], script);
    let made = [
        ".claude",
        ".envrc",
        ".git/commondir",
        ".mcp.json",
        ".vscode/tasks.json",
        "bare/hooks/update",
        "nested/.git/config",
        "nested/.git/hooks/pre-commit",
        "sub/.git",
        "vetto.toml",
    ];
    assert_eq!(held(&world), made);
    for path in made.iter().chain(&["opencode.json"]).filter(|path| !path.ends_with("config")) {
        assert!(world.path(path).symlink_metadata().is_err(), "{path}");
    }
    assert!(!world.read("nested/.git/config").contains("fsmonitor"));
}

#[test]
fn the_recap_counts_only_the_changes_that_still_wait() {
    let world = repository();
    let said =
        world.inside(&[], "echo x > .envrc; echo x > .mcp.json; git add .envrc; rm .envrc").stderr;
    assert!(said.contains("1 change held back"), "{said}");
    assert_eq!(held(&world), [".mcp.json"]);
}

#[test]
fn files_that_only_look_like_settings_are_ordinary() {
    let world = repository();
    world.write("node_modules/old/.vscode/settings.json", "{}");
    let script = "rm -r node_modules; mkdir -p src/hooks node_modules/x/.vscode .vscode
        for f in src/hooks/use.ts src/config node_modules/x/.vscode/tasks.json .vscode/extensions.json; do echo x > $f; cat $f; done";
    assert_eq!(quietly(&world, &[], script), "x\n".repeat(4));
}

#[test]
fn review_shows_applies_and_discards() {
    let world = repository();
    let hook = ".git/hooks/pre-commit";
    world
        .inside(
            &[],
            &format!(
                "echo '#!/bin/sh' > {hook}; printf 'two\\033[2J\\n' >> {hook}; chmod +x {hook}; echo x > .envrc"
            ),
        )
        .ok();
    let shown = world.vetto(&["review"]).ok();
    assert!(
        shown.contains("an executable file")
            && shown.contains("+#!/bin/sh\n")
            && !shown.contains('\x1b'),
        "{shown}"
    );
    world.vetto(&["review", "apply", hook]).ok();
    assert_eq!(
        world.outside(&format!("test -x {hook} && cat {hook}")).ok(),
        "#!/bin/sh\ntwo\x1b[2J\n"
    );
    world.vetto(&["review", "discard", "--all"]).ok();
    assert!(held(&world).is_empty() && !world.path(".envrc").exists());
    assert_eq!(world.vetto(&["review", "apply", ".envrc"]).code, 2);
}

#[test]
fn review_loses_no_later_edit() {
    let world = World::new();
    world.inside(&[], "echo agent > .mcp.json").ok();
    world.write(".mcp.json", "mine\n");
    assert!(world.vetto(&["review", "apply", "--all"]).stderr.contains("was edited after"));
    assert_eq!(world.read(".mcp.json"), "mine\n");
    world.vetto(&["review", "apply", "--all", "--force"]).ok();
    assert_eq!(world.read(".mcp.json"), "agent\n");
    world.vetto(&["review", "apply", "--all"]).ok();
    assert_eq!(world.read(".mcp.json"), "mine\n");
}

#[test]
fn after_the_host_saves_gits_config_it_is_still_guarded() {
    let world = repository();
    let script = format!(
        "{PAUSE}; git config user.name Inside; git config core.pager x; echo '[core] editor = x' >> .git/config"
    );
    meanwhile(&world, &[], &script, "git config alias.st status").ok();
    assert_eq!(
        world.outside("git config --local --get-regexp 'alias|pager|editor|name'").ok(),
        "alias.st status\nuser.name Inside\n"
    );
}

#[test]
fn in_the_tui_a_change_waits_with_its_diff() {
    let world = repository();
    world.write("~/script", "git config core.pager most; read _; git config core.editor ed; echo seen=$(git config core.editor); read _");
    let tmux = Tmux::start(&world, 140, 40, &format!("{VETTO} tui -- sh -c \"$(cat ~/script)\""));
    tmux.wait("pager = most");
    assert_eq!(tmux.answer(".git/config", &["C-\\", "y"]), "approved");
    tmux.enter("");
    tmux.wait("editor = ed");
    assert_eq!(tmux.answer(".git/config", &["C-\\", "n"]), "denied");
    tmux.wait("seen=ed");
    assert!(
        world.read(".git/config").contains("most") && !world.read(".git/config").contains("editor")
    );
    assert_eq!(held(&world), [".git/config"]);
}

#[test]
fn a_save_by_rename_in_a_protected_folder_holds_one_change() {
    let world = World::new();
    let rename = "import os; os.rename('a.tmp', 'a.md')";
    world.inside(&[], &format!("mkdir -p .claude/commands; cd .claude/commands; echo x > a.tmp; python3 -c \"{rename}\""));
    assert_eq!(held(&world), [".claude/commands/a.md"]);
}

#[test]
fn settings_behind_a_linked_folder_are_protected() {
    let world = World::new();
    world.write("config/editor/tasks.json", "mine");
    world.outside("ln -s config/editor .vscode").ok();
    assert_ne!(world.inside(&["--observe", "off"], "echo x > .vscode/tasks.json").code, 0);
    assert_eq!(world.read(".vscode/tasks.json"), "mine");
}

#[test]
fn code_that_looks_like_a_secret_is_shown_for_review() {
    let world = World::new();
    world.inside(&[], "echo 'export PASSWORD=a8f3k2;touch${IFS}x' > .envrc").ok();
    assert!(world.vetto(&["review"]).ok().contains("touch${IFS}x"));
}

#[test]
fn stashing_and_copying_pass_over_protected_files() {
    for tier in ["full", "fs-only"] {
        let world = repository();
        world.write(".envrc", "use flake\n");
        let script = "touch new; git stash -uq; git stash pop -q > /dev/null; git clone -q . a; cp -a a b; cat new .envrc";
        assert_eq!(quietly(&world, &["--tier", tier], script), "use flake\n");
    }
}

#[test]
fn git_deletes_no_protected_file_that_it_could_not_bring_back() {
    let world = repository();
    world.write(".envrc", "mine\n");
    world.inside(&[], "echo approved > .mcp.json").ok();
    world.vetto(&["review", "apply", "--all"]).ok();
    let script = "git clean -fdxq; cat .envrc .mcp.json";
    assert_eq!(world.inside(&[], script).stdout, "mine\napproved\n");
    assert_eq!(world.outside(script).stdout, "");
}
