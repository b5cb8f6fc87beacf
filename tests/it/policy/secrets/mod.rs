//! Secret files in the project.

mod tracked;

use super::{PAUSE, REAL, meanwhile, quietly, repository};
use crate::support::{World, token};

fn dotenv() -> String {
    format!("PORT=3000\nAPI_KEY={REAL}\n")
}

const STAND_IN: &str = "# vetto: each vetto-stand-in here is made up on purpose. The real values are \
    intact outside the sandbox, and need no repair.\nPORT=3000\nAPI_KEY=vetto-stand-in\n";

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
    world.write(
        "ca.pem",
        format!("-----BEGIN CERTIFICATE-----\n{REAL}\n-----END CERTIFICATE-----\n"),
    );
    world.write("node_modules/x/.env", "REDIS_HOST=cache\n");
    world.write(".env.development", "API_URL=https://dev.example\n");
    world.write("venv/.env/bin/activate", "true\n");
    world.outside("git add .env.development").ok();
    let script = "cat .env.example tests/tls/key.pem ca.pem node_modules/x/.env .env.development venv/.env/bin/*
        mkdir made; cp .env.example made/.env; echo B=2 >> made/.env; sed -i s/3000/4000/ made/.env; mv made moved; cat moved/.env; rm -r moved";
    assert_eq!(quietly(&world, &[], script), world.outside(script).ok());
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
            "registry=https://npm.example/\n//npm.example/:_authToken=vetto-stand-in\n"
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
fn git_neither_shows_nor_loses_the_edit_of_a_denied_file() {
    for tier in ["full", "fs-only"] {
        let (world, options) = (repository(), ["--deny", "*.db", "--tier", tier]);
        world.outside("echo old >a.db; git add a.db; git commit -qm db").ok();
        // What is committed can go, and undo brings it back.
        world.inside(&options, "git reset -q --hard HEAD~1").ok();
        assert!(!world.path("a.db").exists());
        world.vetto(&["undo"]).ok();
        assert_eq!(world.outside("cat a.db; git status --short").ok(), "old\n");

        let edit = format!("echo {REAL} >>a.db");
        let script =
            format!("{PAUSE}; git diff; git checkout -- .; git reset --hard; git stash; true");
        let during = meanwhile(&world, &options, &script, &edit);
        let before = world.inside(&options, &script.replace(PAUSE, "true"));
        assert!(before.stderr.contains("has uncommitted changes"), "{before:?}");
        assert!(!(during.stdout + &before.stdout).contains(REAL), "{tier}");
        assert_eq!(world.read("a.db"), format!("old\n{REAL}\n"), "{tier}");
        assert!(world.outside("git diff").ok().contains(REAL));
    }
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
fn a_credential_in_gits_config_is_shown_to_no_program_and_is_never_lost() {
    for tier in ["full", "fs-only"] {
        let world = repository();
        let header = format!("Authorization: basic {REAL}");
        world.outside(&format!("git remote add web https://me:{REAL}@example.com/a; git config http.extraheader '{header}'")).ok();
        let before = world.outside("git config -l").ok();
        let show = "cat .git/config; cat <> .git/config; git remote -v; git config -l; git ls-remote --get-url web";
        assert!(world.outside(show).ok().contains(REAL));
        let save = "git config user.name A; git remote rename web site; git remote rename site web; sed -i 's/= A/= B/' .git/config
            cp README copy; cat .git/config > copy; cat copy > .git/config; git config --unset user.name";
        let seen = quietly(&world, &["--tier", tier], &format!("{show}; {save}; {show}"));
        assert!(!seen.contains(REAL) && seen.contains("https://example.com/a"), "{seen}");
        world.inside(&["--tier", tier], "sed -i s/example.com/example.net/ .git/config");
        assert_eq!(world.outside("test ! -x .git/config && git config -l").ok(), before);
        assert!(world.inside(&["--uncover", ".git/config"], "git remote -v").ok().contains(REAL));
    }
}

#[test]
fn a_secret_is_unreadable_under_any_name_layout_or_encoding() {
    let world = World::new();
    for name in [".env-local", ".env~", "#.env#", ".envrc.local", ".env copy", "settings.env"] {
        world.write(name, dotenv());
    }
    for (name, text) in [
        ("secrets.yaml", "- password: @\n"),
        (".secrets.yaml.swp", "b0VIM\0@"),
        ("credentials.json", "[\"@\"]"),
        ("test/terraform.tfstate.backup", "{\"outputs\": {\"a\": {\"value\": \"@\"}}}"),
        (".mcp.json", "{\"mcpServers\": {\"a\": {\"env\": {\"TOKEN\": \"@\"}}}}"),
        (".envrc", ": ${TOKEN:-@}\n"),
        ("binary.key", "\0@"),
    ] {
        world.write(name, text.replace('@', REAL));
    }
    world.write("large/.env", dotenv() + &"\n".repeat(1 << 20));
    world.write("wide/.env", Vec::from_iter(dotenv().encode_utf16().flat_map(u16::to_le_bytes)));
    let script = format!("find . -type f -exec cat {{}} + | tr -d '\\0' | grep -o {REAL} | wc -l");
    assert_eq!(world.outside(&script).ok(), "15\n");
    for options in [["--observe", "off"], ["--tier", "fs-only"], ["--observe", "full"]] {
        assert_eq!(world.inside(&options, &script).ok(), "0\n", "{options:?}");
    }
    let rules =
        Vec::from_iter(world.alarms().iter().map(|it| it["meta"]["rule"].to_string())).concat();
    for why in ["larger than 1 MiB", "not in UTF-8", "line 1 is not a plain setting"] {
        assert!(rules.contains(why), "{rules}");
    }
}

#[test]
fn a_pipe_with_a_secrets_name_is_hidden() {
    let world = World::new();
    world.outside("mkfifo .env").ok();
    let mut pipe =
        std::fs::File::options().read(true).write(true).open(world.path(".env")).unwrap();
    std::io::Write::write_all(&mut pipe, dotenv().as_bytes()).unwrap();
    for options in [["--observe", "off"], ["--tier", "fs-only"]] {
        assert_eq!(world.inside(&options, "head -n 2 .env").stdout, "");
    }
    assert_eq!(world.outside("head -n 2 .env").ok(), dotenv());
}

#[test]
fn a_links_target_is_covered_when_the_link_comes_later_and_after_it_is_gone() {
    for tier in ["full", "fs-only"] {
        let world = World::new();
        world.write("~/real", dotenv());
        let script = format!("{PAUSE}; cat .env shared; rm .env; ln -s shared .npmrc; cat shared");
        let ran =
            meanwhile(&world, &["--tier", tier], &script, "cp ~/real shared; ln -s shared .env");
        assert_eq!(ran.ok(), STAND_IN.repeat(3), "{tier}");
        assert_eq!(world.inside(&["--tier", tier], "cat shared").ok(), STAND_IN);
        assert_eq!(world.inside(&["--uncover", "shared"], "cat shared").ok(), dotenv());
    }
}

#[test]
fn a_file_is_the_sandboxs_own_for_as_long_as_it_holds_what_the_sandbox_wrote() {
    let world = World::new();
    world.write("~/real", dotenv());
    let script = format!(
        "echo A_KEY=mine | tee .env.test .env open.env > /dev/null; flock .env true; exec 3>> open.env
        {PAUSE}; cat .env open.env; echo B_KEY=more >> .env.test"
    );
    let ran = meanwhile(&world, &[], &script, "cat ~/real > .env; cat ~/real > open.env");
    assert_eq!(ran.ok(), STAND_IN.repeat(2));
    let script = "sed -i s/more/again/ .env.test; cat .env.test";
    assert_eq!(quietly(&world, &[], script), "A_KEY=mine\nB_KEY=again\n");
    world.write(".env.test", dotenv());
    assert_eq!(world.inside(&[], "cat .env.test").ok(), STAND_IN);
}

#[test]
fn one_key_can_be_uncovered_and_is_named_with_its_port() {
    let world = World::new();
    let url = "DATABASE_URL=postgres://app:sunshine@localhost:5433/shop\n";
    world.write(".env", dotenv() + url);
    let ran = world.inside(&["--host-port", "5433"], "cat .env");
    assert!(ran.stderr.contains("--uncover ~/project/.env:DATABASE_URL"), "{ran:?}");
    assert_eq!(ran.ok(), STAND_IN.to_owned() + &url.replace("sunshine", "vetto-stand-in"));
    for observe in ["off", "full"] {
        let options = ["--observe", observe, "--uncover", ".env:DATABASE_URL"];
        assert_eq!(world.inside(&options, "cat .env").ok(), STAND_IN.to_owned() + url);
    }
    world.write("~/.vetto/policy.toml", "uncover = ['.env:DATABASE_URL', '.env:TYPO']");
    let ran = world.inside(&[], "cat .env");
    assert!(ran.stdout.ends_with(url) && ran.stderr.contains("has no key TYPO"), "{ran:?}");
}

#[test]
fn loading_is_listed_once_and_what_holds_a_stand_in_is_named() {
    let world = World::new();
    world.write(".env", dotenv());
    let ran = world.inside(
        &[],
        ". ./.env; . ./.env; mkdir dist; echo $API_KEY > dist/app.js; echo $PORT > port",
    );
    assert!(ran.stderr.contains("are in dist/app.js; rebuild those files"), "{ran:?}");
    assert_eq!((world.alarms().len(), world.events_of("secret_denial").len()), (0, 1));
}

#[test]
fn stat_agrees_with_a_read_after_the_host_has_edited_the_file() {
    let world = World::new();
    world.write(".env", dotenv());
    let script = format!(
        "{PAUSE}; cat .env > /dev/null; cp .env /tmp/copy; stat -c %s .env; wc -c < /tmp/copy"
    );
    let size = STAND_IN.len() + "TZ=UTC\n".len();
    assert_eq!(
        meanwhile(&world, &[], &script, "echo TZ=UTC >> .env").ok(),
        format!("{size}\n{size}\n")
    );
}

#[test]
fn other_version_control_than_git_is_told_to_pass_over_an_untracked_secret() {
    let world = repository();
    world.write(".env", dotenv());
    world.write(".git/info/exclude", "# A comment of git's.\n*.log\n");
    world.outside("cp /bin/cat jj").ok();
    let script = "./jj .git/info/exclude";
    let (outside, inside) = (world.outside(script).ok(), quietly(&world, &[], script));
    assert_eq!(Vec::from_iter(inside.split_whitespace()), ["*.log", "/.env"]);
    assert_eq!(inside.len(), outside.len());
}
