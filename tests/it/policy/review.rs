//! `vetto review` when things go wrong: a full disk, a kill, damage, a rename, and limits.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use super::{PAUSE, held, json, paused, repository};
use crate::support::{Ran, VETTO, World, wait_for};

fn store(world: &World) -> std::path::PathBuf {
    fs::read_dir(world.path("~/.vetto/projects")).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn on_a_full_disk_each_file_stays_wholly_old() {
    let world = repository();
    let script = format!(
        "mount -t tmpfs -o size=1m none .; cd $PWD; git init -q --template=; echo mine > .mcp.json; chmod 640 .mcp.json; cp .git/config ~/config
        '{VETTO}' run -- sh -c 'seq 50000 > .mcp.json'; cat /dev/zero > filler
        '{VETTO}' review apply --all; echo apply=$?; cat .mcp.json; ls -A; rm filler
        '{VETTO}' review apply --all >/dev/null; stat -c '%a' .mcp.json; wc -l < .mcp.json"
    );
    let ran = Ran::of(world.command("unshare").args(["-rm", "sh", "-c", &script]));
    assert!(ran.stderr.contains("not applied") && ran.stderr.contains("No space left"), "{ran:?}");
    assert_eq!(ran.stdout, "apply=1\nmine\n.git\n.mcp.json\nfiller\n640\n50000\n");
}

#[test]
fn a_killed_apply_leaves_each_file_wholly_old_or_wholly_new() {
    let world = repository();
    let paths = Vec::from_iter((0..12).map(|n| format!(".claude/commands/{n}.md")));
    let (old, new) = ("old\n".repeat(9000), "new\n".repeat(5000));
    let reset = || paths.iter().for_each(|path| _ = world.write(path, &old));
    reset();
    world.inside(&[], "for f in .claude/commands/*; do yes new | head -n 5000 > $f; done").ok();
    let (changes, saved) = (store(&world).join("held"), world.path("~/saved"));
    world.outside(&format!("cp -r {} {}", changes.display(), saved.display())).ok();
    let mut partly_applied = 0;
    let calls = ["write", "/^f(data)?sync", "/^rename", "/^unlink"];
    for (call, nth) in calls.iter().flat_map(|call| [1, 2, 3, 7, 12].map(|nth| (call, nth))) {
        reset();
        world.outside(&format!("cp {}/*.json {}", saved.display(), changes.display())).ok();
        let kill = format!("--inject={call}:signal=KILL:when={nth}");
        let apply = ["-f", &kill, VETTO, "review", "apply", "--all"];
        world.command("strace").args(apply).output().unwrap();
        let contents = Vec::from_iter(paths.iter().map(|path| world.read(path)));
        assert!(contents.iter().all(|it| *it == old || *it == new));
        partly_applied += usize::from(contents.contains(&old) && contents.contains(&new));
        world.vetto(&["review", "apply", "--all"]).ok();
        assert!(paths.iter().all(|path| world.read(path) == new));
    }
    assert!(partly_applied > 0, "no kill hit a running apply");
}

#[test]
fn an_applied_file_stays_read_only_in_every_running_session() {
    let world = repository();
    world.write(".mcp.json", "mine\n");
    fs::set_permissions(world.path(".mcp.json"), PermissionsExt::from_mode(0o640)).unwrap();
    world.inside(&[], "echo approved > .mcp.json").ok();
    let script = "touch ready$N; until [ -e go ]; do sleep 0.01; done; cat .mcp.json; for f in .mcp.json .git/config; do echo x >> $f || echo refused; done";
    let start = |n: u8| {
        let mut session = world.session(&["--observe", "off"], &format!("N={n}; {script}"));
        let child = session.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        wait_for("the session", || world.path(&format!("ready{n}")).exists().then_some(()));
        child
    };
    let sessions = [start(1), start(2)];
    world.vetto(&["review", "apply", "--all"]).ok();
    world.inside(&[], "git config user.name Other; touch go").ok();
    for session in sessions {
        assert_eq!(
            Ran::from(session.wait_with_output().unwrap()).ok(),
            "approved\nrefused\nrefused\n"
        );
    }
    assert_eq!(world.outside("stat -c %a .mcp.json; git config user.name").ok(), "640\nOther\n");
}

#[test]
fn the_host_never_reads_half_of_gits_configuration() {
    let world = repository();
    let mut saver = paused(
        &world,
        &[],
        "touch ready; for n in $(seq 60); do git config user.name \"Name $n\"; done",
    );
    while saver.try_wait().unwrap().is_none() {
        let config = world.read(".git/config");
        assert!(
            config.starts_with("[core]")
                && config.ends_with('\n')
                && config.matches("name =").count() <= 1,
            "{config}"
        );
    }
    assert!(world.read(".git/config").contains("Name 60\n"));
}

#[test]
fn review_says_which_process_made_a_change_and_when() {
    let world = repository();
    world.inside(&[], "echo x | tee .mcp.json").ok();
    let shown = world.vetto(&["review"]).ok();
    assert!(shown.contains("Changed by tee (pid ") && shown.contains(") on 20"), "{shown}");
}

#[test]
fn a_damaged_held_change_is_named_and_the_rest_works() {
    let world = repository();
    world.inside(&[], "echo x > .mcp.json").ok();
    fs::write(store(&world).join("held/0123456789ab.json"), "{").unwrap();
    let ran = world.vetto(&["review", "apply", "--all"]);
    assert!(ran.code == 0 && ran.stderr.contains("0123456789ab.json"), "{ran:?}");
    assert_eq!(world.read(".mcp.json"), "x\n");
}

#[test]
fn a_damaged_journal_is_named_with_what_changed_since() {
    let world = repository();
    let mut child = paused(&world, &["--observe", "off"], &format!("echo x > .mcp.json; {PAUSE}"));
    child.kill().and_then(|()| child.wait()).unwrap();
    let journal =
        fs::read_dir(store(&world).join("unswept")).unwrap().next().unwrap().unwrap().path();
    fs::write(journal, "{\"version\":\n").unwrap();
    let said = world.vetto(&["review"]).stderr;
    assert!(said.contains("is damaged") && said.contains("since it began: .mcp.json"), "{said}");
}

#[test]
fn held_changes_follow_a_renamed_project() {
    let world = repository();
    world.inside(&[], "echo x > .mcp.json").ok();
    let script = format!(
        "mv ~/project ~/renamed; cd ~/renamed; '{VETTO}' review apply .mcp.json >/dev/null; cat .mcp.json; ls ~"
    );
    assert_eq!(world.outside(&script).ok(), "x\nrenamed\n");
}

#[test]
fn equal_files_are_held_apart_and_past_a_limit_nothing_is_lost() {
    let world = repository();
    let script = "mkdir -p .claude/commands; n=0; while [ $n -lt 2010 ] && echo same > .claude/commands/$n.md; do n=$((n+1)); done; echo $n";
    let ran = world.inside(&[], script);
    assert!(ran.stdout == "2000\n" && ran.stderr.contains("quota"), "{ran:?}");
    assert_eq!(json(&world, &["review", "--json"]).as_array().unwrap().len(), 2000);

    let world = repository();
    let said = world.inside(&[], "head -c 17000000 /dev/zero > .mcp.json").stderr;
    let kept = said.split("its content is in ").nth(1).unwrap().lines().next().unwrap();
    assert_eq!((fs::metadata(kept).unwrap().len(), held(&world).len()), (17_000_000, 0));
}
