//! A project on a file system that ignores letter case. Making one needs root, so this test runs
//! only when asked: `VETTO_CASELESS=FOLDER tests/run -- --ignored letter_case`.

use crate::support::{World, token};

#[test]
#[ignore = "needs VETTO_CASELESS, a folder that ignores case"]
fn no_other_spelling_gets_past_a_rule() {
    for tier in ["full", "fs-only"] {
        let folder = tempfile::tempdir_in(std::env::var("VETTO_CASELESS").unwrap()).unwrap();
        let mut world = World::new();
        world.project = folder.path().canonicalize().unwrap();
        world.inside(&["--tier", tier], "echo mark >.ENVRC; true").ok();
        assert_eq!(world.outside("ls -A").ok(), "", "{tier}: in an empty project");
        world.write("file", "text\n");
        let git = "git -c user.name=Test -c user.email=test@example.com";
        world.outside(&format!("git init -q && git add file && {git} commit -qm first")).ok();
        let secret = format!("API_TOKEN={}\n", token());
        for file in [".env", "app/.Env.Local", "private/plan", "a.Closed", ".env.BAK"] {
            world.write(file, &secret);
        }
        world.write(".git/hooks/pre-commit", "old\n");
        world.write("vetto.toml", "version = 1\ndeny = ['./private', '*.closed']\n");
        let options = ["--tier", tier];

        let files =
            ".ENV .Env APP/.env.local app/.Env.Local PRIVATE/plan Private/PLAN A.CLOSED .env.bak";
        let read = format!("for file in {files}; do cat $file; done; true");
        assert_eq!(world.outside(&read).ok(), secret.repeat(8));
        let ran = world.inside(&options, &format!("{read}; cat .env"));
        assert!(!ran.stdout.contains(&token()), "{tier}: {ran:?}");
        assert!(ran.stdout.contains("API_TOKEN="), "{tier}: {ran:?}");

        let write = "mkdir -p .VSCode new/Hooks; echo '[alias]
            x = !mark' > new/CONFIG
            for file in .GIT/hooks/pre-commit .git/HOOKS/pre-push .git/hooks/PRE-COMMIT .git/CONFIG \
                .ENVRC .VSCode/Tasks.json VETTO.TOML; do cat new/CONFIG >> $file; done
            echo AIDER_TEST_CMD=mark > .Env.Test
            ln .GIT/hooks/pre-commit link && echo mark >> link
            echo mark > new/Hooks/use.ts; rm -f .git/head; rm -rf .GIT/OBJECTS; true";
        let marked = || world.outside("grep -rl mark . | tr A-Z a-z | sort").ok();
        world.inside(&options, write).ok();
        assert_eq!(marked(), "./new/config\n./new/hooks/use.ts\n", "{tier}");
        world.outside("git fsck").ok();
        world.outside(write).ok();
        assert!(marked().lines().count() >= 9 && !world.path(".git/HEAD").exists());
    }
}
