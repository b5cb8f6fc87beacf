//! The untracked files that a new worktree gets.

use super::{outside_in, repository};
use crate::support::token;

#[test]
fn ignored_files_that_the_list_names_are_copied_and_secrets_stay_covered() {
    let world = repository(
        r"printf '.env\n*.local\nbuild/\n' >.gitignore; git add .gitignore; git commit -qm ignore
        printf '# for agents\r\n.env\r\n*.local\r\n!b.local\r\nloose\r\n' >.worktreeinclude
        mkdir build sub; touch build/x loose b.local 'sub/a b.local'; chmod 755 sub/*.local
        echo private >~/notes; ln -s ~/notes link.local; echo 'deny = []' >vetto.toml",
    );
    let secret = format!("API_TOKEN={}\n", token());
    world.write(".env", &secret);
    let ran = world.inside(&["--worktree=a", "--no-redact"], "cat .env >seen");
    assert!(
        ran.stderr.contains("not copied to the worktree: link.local (it is a link"),
        "{ran:#?}"
    );
    let seen = outside_in(&world, "a", "cat seen; rm seen");
    assert!(seen.contains("API_TOKEN=") && !seen.contains(&token()), "{seen}");
    assert_eq!(outside_in(&world, "a", "test -x sub/*.local && cat .env"), secret);
    let files = outside_in(&world, "a", "git ls-files --others");
    assert_eq!(files, ".env\nsub/a b.local\nvetto.toml\n");

    outside_in(&world, "a", "echo EDITED=1 >.env");
    world.inside(&["--worktree=a"], "true").ok();
    assert_eq!(outside_in(&world, "a", "cat .env"), "EDITED=1\n");
}

#[test]
fn a_hidden_file_is_copied_only_if_its_copy_is_hidden_too() {
    let world = repository(
        r#"echo 'deny = ["data/by-pattern"]' >vetto.toml; git add vetto.toml; git commit -qm policy
        echo 'deny = ["data/by-pattern", "data/by-edit"]' >vetto.toml
        mkdir data ~/.vetto; echo data >.gitignore
        echo 'deny = ["~/project/data/by-path"]' >~/.vetto/policy.toml
        for name in by-pattern by-edit by-path by-flag by-link by-hard-link; do echo API_TOKEN=hidden-$name >data/$name; done
        ln -s data/by-link .env; ln data/by-hard-link .env.local; echo plain >data/plain"#,
    );
    let read = "grep -rhs -e hidden- -e plain data; true";
    assert_eq!(world.outside(read).ok().lines().count(), 7);
    let options = ["--deny=data/by-flag", "--no-redact"];
    let script = format!("echo data >.worktreeinclude; {read}");
    assert_eq!(world.inside(&options, &script).ok(), "plain\n");

    let ran = world.inside(&[&options[..], &["--worktree=a"]].concat(), read);
    assert!(ran.stderr.contains("and 2 more (the rule that hides it would not"), "{ran:#?}");
    assert_eq!(ran.ok(), "plain\n");
    assert_eq!(outside_in(&world, "a", "ls data"), "by-flag\nby-path\nby-pattern\nplain\n");
}
