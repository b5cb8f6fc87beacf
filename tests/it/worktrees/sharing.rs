//! What a worktree shares with its project, and what stays its own.

use super::{outside_in, repository};
use crate::support::{VETTO, token};

#[test]
fn trust_saved_grants_and_the_private_home_are_the_project_s() {
    let world = repository(
        r#"mkdir ~/lib ~/docs ~/data; for it in lib docs data; do echo $it >~/$it/a; done; echo no >~/lib/b
        printf 'allow-read = ["../lib"]\ndeny = ["../lib/b"]\n' >vetto.toml
        echo .env | tee .gitignore >.worktreeinclude"#,
    );
    world.write(".env", format!("API_TOKEN={}\n", token()));
    world.vetto(&["policy", "trust"]).ok();
    world.inside(&[], "mkdir -p ~/.tool; echo cached >~/.tool/a").ok();
    let store = world.path("~/.vetto/projects").read_dir().unwrap().next().unwrap().unwrap().path();
    let saved = format!("allow-read = [\"~/docs\"]\nuncover = [{:?}]\n", world.path(".env"));
    std::fs::write(store.join("grants.toml"), saved).unwrap();

    let script =
        format!("cat ~/lib/a ~/lib/b ~/docs/a ~/data/a ~/.tool/a; grep -c {} .env", token());
    let ran = world.inside(&["--worktree=a", "--allow-read=../data"], &script);
    assert_eq!(ran.ok(), "lib\ndocs\ndata\ncached\n1\n");

    // Trust is for one content, and a worktree that git alone made shares nothing.
    outside_in(&world, "a", "echo '# edited' >>vetto.toml");
    assert_eq!(world.inside(&["--worktree=a"], "cat ~/lib/a ~/docs/a").stdout, "docs\n");
    let plain = format!("git worktree add -q ../plain; cd ../plain; {VETTO} run cat ~/docs/a");
    assert_eq!(world.outside(&plain).stdout, "");
}

#[test]
fn held_changes_stay_with_their_worktree_and_its_commits_are_no_user_s() {
    let world = repository("");
    let script = "echo '{}' >.mcp.json; blob=$(echo planted | git hash-object -w --stdin)
        git update-index --add --cacheinfo 100644,$blob,.envrc; git commit -qm plant";
    world.inside(&["--worktree=a"], script).ok();
    assert!(outside_in(&world, "a", &format!("{VETTO} review")).contains(".mcp.json"));
    assert!(!world.vetto(&["review"]).ok().contains(".mcp.json"));

    world.outside("git branch b a").ok();
    let ran = world.inside(&["--worktree=b"], "true");
    assert!(ran.stderr.contains("vetto review"), "{ran:#?}");
    assert!(!world.path("~/project.worktrees/b/.envrc").exists());
    world.inside(&[], "git merge -q a").ok();
    assert!(!world.path(".envrc").exists());
}

#[test]
fn undo_in_one_worktree_leaves_the_others_and_their_branches() {
    let world = repository("");
    let state = "git log --format=%s; git status --short; cat README";
    let work = |name: &str| {
        let script =
            format!("echo {name} >README; git commit -qam {name}; git gc -q; echo {name} >loose");
        world.inside(&["--worktree", name], &script).ok();
    };
    ["b", "a", "c"].into_iter().for_each(work);
    world.outside("echo main >README; git commit -qam main").ok();

    outside_in(&world, "a", &format!("{VETTO} undo --from 1"));
    assert_eq!(outside_in(&world, "a", state), "first\nhello\n");
    for name in ["b", "c"] {
        assert_eq!(outside_in(&world, name, state), format!("{name}\nfirst\n?? loose\n{name}\n"));
    }
    assert_eq!(world.outside(state).ok(), "main\nfirst\nmain\n");
    outside_in(&world, "a", &format!("{VETTO} redo"));
    assert_eq!(outside_in(&world, "a", state), "a\nfirst\n?? loose\na\n");
}

#[test]
fn an_absolute_rule_for_the_project_holds_in_its_worktree() {
    let world = repository("echo private >notes; git add notes; git commit -qm notes");
    let deny = format!("deny = [{:?}]\n", world.path("notes"));
    assert_eq!(world.inside(&["--worktree=open"], "cat notes").ok(), "private\n");
    world.write("vetto.toml", deny);
    world.vetto(&["policy", "trust"]).ok();
    assert_eq!(world.inside(&["--worktree=shut"], "cat notes || echo refused").ok(), "refused\n");
}
