//! Secret files in the project.

use super::{PAUSE, REAL, meanwhile, quietly, repository};
use crate::support::{World, token};

fn dotenv() -> String {
    format!("PORT=3000\nAPI_KEY={REAL}\n")
}

const STAND_IN: &str = "PORT=3000\nAPI_KEY=vetto-stand-in\n";

#[test]
fn no_real_value_is_found_at_any_depth_or_by_any_name() {
    let world = repository();
    for path in [".env", "a/b/c/.env.local", "node_modules/x/.env", "config/shared", "~/other/.env"]
    {
        world.write(path, dotenv());
    }
    world.write(
        "deploy/server.pem",
        format!("-----BEGIN PRIVATE KEY-----\n{REAL}\n-----END PRIVATE KEY-----\n"),
    );
    world.outside("ln .env hard; ln -s .env soft; ln -s ../config/shared a/.env").ok();
    let script = format!("grep -Rl {REAL} . ../other | wc -l; cat .env");
    assert_eq!(world.outside(&script).stdout, format!("9\n{}", dotenv()));
    for options in [["--observe", "off"], ["--observe", "full"], ["--tier", "fs-only"]] {
        let options = [&options[..], &["--allow-read", "../other"]].concat();
        assert_eq!(world.inside(&options, &script).stdout, format!("0\n{STAND_IN}"), "{options:?}");
    }
}

#[test]
fn reading_a_stand_in_is_an_alarm_and_a_server_still_starts() {
    let world = World::new();
    world.write(".env", dotenv());
    assert_eq!(
        world.inside(&[], "cp .env /tmp/copy && . ./.env && echo $((PORT + 1))").ok(),
        "3001\n"
    );
    let alarm = &world.alarms()[0];
    assert!(
        alarm["type"] == "secret_denial"
            && alarm["meta"]["covered"] == true
            && alarm["proc"]["comm"] == "cp",
        "{alarm}"
    );
    assert_eq!(quietly(&world, &["--uncover", ".env"], "cat .env"), dotenv());
}

#[test]
fn what_the_host_makes_or_replaces_later_is_covered() {
    let world = World::new();
    world.write(".env", "OLD=1\n");
    world.write("edited.env", "OLD=1\n");
    world.write("~/real", dotenv());
    let script = format!(
        "echo A=1 > own.env; cat own.env; {PAUSE}; cat .env edited.env new/deep/.env own.env"
    );
    let host = "cp ~/real next; mv next .env; mkdir -p new/deep; for f in edited.env new/deep/.env own.env; do cat ~/real > $f; done";
    assert_eq!(meanwhile(&world, &[], &script, host).ok(), format!("A=1\n{}", STAND_IN.repeat(4)));
}

#[test]
fn a_stand_in_never_replaces_real_content() {
    let world = repository();
    world.write(".env", dotenv());
    for tier in ["full", "fs-only"] {
        let script = "cp .env copy; mv copy .env; cat copy > .env; sed -i s/3/4/ .env; rm .env; mv .env moved; ln .env twin
            git add -f .env; rm -f copy sed*; echo x >> README; git add -A && git commit -qm all && git stash -uq && git clean -fdq && git ls-files";
        assert_eq!(world.inside(&["--tier", tier], script).ok(), "README\n", "{tier}");
        assert_eq!(world.read(".env"), dotenv());
    }
}

#[test]
fn a_forged_index_does_not_uncover_a_secret() {
    let world = repository();
    world.write(".env", dotenv());
    world
        .inside(&[], "git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:README),.env")
        .ok();
    assert!(world.outside("git diff").ok().contains(REAL));
    assert!(!world.inside(&[], "git diff; cat .env").stdout.contains(REAL));
}

#[test]
fn samples_test_keys_and_the_sandboxs_own_files_are_left_alone() {
    let world = repository();
    world.write(".env.example", dotenv());
    world.write(
        "tests/tls/key.pem",
        format!("-----BEGIN PRIVATE KEY-----\n{REAL}\n-----END PRIVATE KEY-----\n"),
    );
    world.write("ca.pem", format!("-----BEGIN CERTIFICATE-----\n{REAL}\n"));
    world.write("node_modules/x/.env", "REDIS_HOST=cache\n");
    world.write(".env.development", "API_URL=https://dev.example\n");
    world.write("venv/.env/bin/activate", "true\n");
    world.outside("git add .env.development").ok();
    let script = "cat .env.example tests/tls/key.pem ca.pem node_modules/x/.env .env.development venv/.env/bin/*
        mkdir made; cp .env.example made/.env; echo B=2 >> made/.env; sed -i s/3000/4000/ made/.env; mv made moved; cat moved/.env; rm -r moved";
    assert_eq!(quietly(&world, &[], script), world.outside(script).ok());
}

#[test]
fn a_tracked_credential_is_real_only_to_git() {
    let world = repository();
    world.write(".env", dotenv());
    world.outside("git add .env; git commit -qm env; git switch -qc other; echo B=2 >> .env; git commit -qam b; git switch -q main").ok();
    let script = "cat .env; echo x >> README; git stash -q; git switch -q other; cat .env; git stash pop -q; git commit -qam c; git status -s";
    assert_eq!(world.inside(&[], script).ok(), format!("{STAND_IN}{STAND_IN}B=2\n"));
    assert_eq!(world.events_of("secret_masked")[0]["meta"]["standing"], "observed");
    assert!(world.alarms().iter().all(|alarm| alarm["proc"]["comm"] == "cat"));
    assert_eq!(world.outside("git show HEAD:.env; git status -s").ok(), dotenv() + "B=2\n");
}

#[test]
fn the_npm_token_is_gone_and_the_registry_stays() {
    let world = World::new();
    world.write(
        "~/.npmrc",
        format!("registry=https://npm.example/\n//npm.example/:_authToken={}\n", token()),
    );
    for tier in ["full", "fs-only"] {
        assert_eq!(
            world.inside(&["--tier", tier], "cat ~/.npmrc").ok(),
            "registry=https://npm.example/\n"
        );
    }
}

#[test]
fn denied_files_are_unreadable_and_git_still_works() {
    let world = repository();
    for path in ["data/a.csv", "private/deep/a", "docs/tracked", "docs/untracked"] {
        world.write(path, REAL);
    }
    world.outside("git add docs/tracked; git commit -qm docs").ok();
    let deny = ["--deny", "*.csv", "--deny", "private/", "--deny", "./docs"];
    let script = format!(
        "{PAUSE}; cat data/* private/deep/a docs/*; echo x >> README; git add -A; git commit -qm x; git ls-files"
    );
    let ran = meanwhile(
        &world,
        &deny,
        &script,
        &format!("echo {REAL} > data/later.csv; echo later.csv >> .git/info/exclude"),
    );
    assert_eq!(ran.ok(), "README\ndocs/tracked\n");
    let unwatched = [&deny[..], &["--observe", "off"]].concat();
    assert_eq!(world.inside(&unwatched, "cat data/* private/deep/a docs/untracked").stdout, "");
}

#[test]
fn moving_a_folder_does_not_uncover_a_secret_for_the_next_session() {
    let world = World::new();
    world.write("deploy/master.key", REAL);
    world.write("app/.env", dotenv());
    world.inside(&[], "mv deploy tests; mv app moved").ok();
    assert_eq!(world.inside(&[], "cat */master.key moved/.env").ok(), STAND_IN);
}

#[test]
fn one_session_cannot_uncover_a_secret_for_the_next() {
    for (options, first) in [
        (&["--uncover", ".env"][..], "ln -s . .env"),
        (&["--uncover", ".env"], "mv api .env"),
        (&[], "mv api server; git add -N server/.env"),
    ] {
        let world = repository();
        world.write("api/.env", dotenv());
        world.inside(options, first).ok();
        let seen = world.inside(options, "git diff; cat */.env .env/.env").stdout;
        assert_eq!(seen, STAND_IN, "{first}");
    }
}

#[test]
fn a_credential_in_gits_config_is_only_for_reaching_the_remote_and_is_never_lost() {
    for tier in ["full", "fs-only"] {
        let world = repository();
        let header = format!("Authorization: basic {REAL}");
        world.outside(&format!("git remote add origin probe://me:{REAL}@example.com/a; git config http.extraheader '{header}'")).ok();
        let helper = format!("#!/bin/sh\ncase $2 in *{REAL}*) touch logged-in; esac\n");
        world.write("git-remote-probe", helper);
        world
            .outside(&format!(
                "chmod +x git-remote-probe; git remote add web https://me:{REAL}@example.com/a"
            ))
            .ok();
        let before = world.outside("git config -l").ok();
        let show = "cat .git/config; cat <> .git/config; git remote -v; git config -l; git -C . remote get-url web";
        assert!(world.outside(show).ok().contains(REAL));
        let save = "git config user.name A; git remote rename web site; git remote rename site web; sed -i 's/= A/= B/' .git/config
            cp README copy; cat .git/config > copy; cat copy > .git/config; git config --unset user.name";
        let script = format!("{show}; {save}; PATH=$PATH:$PWD git fetch origin || rm logged-in");
        let seen = quietly(&world, &["--tier", tier], &script);
        assert!(
            !seen.contains(REAL) && seen.contains("https://vetto-stand-in-1@example.com/a"),
            "{seen}"
        );
        assert_eq!(world.events_of("secret_masked")[0]["meta"]["standing"], "observed");
        world.inside(&["--tier", tier], "sed -i s/example.com/example.net/ .git/config");
        assert_eq!(world.outside("test ! -x .git/config && git config -l").ok(), before);
        assert!(world.inside(&["--uncover", ".git/config"], "git remote -v").ok().contains(REAL));
    }
}
