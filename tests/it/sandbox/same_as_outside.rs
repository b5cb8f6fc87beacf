//! What the host has works inside too, or vetto says why not.

use super::TIERS;
use crate::support::{Ran, VETTO, World, wait_for};

/// Runs `script` on a host that the options of bubblewrap have changed.
#[track_caller]
fn on_host(world: &World, changes: &str, script: &str) -> Ran {
    world.write("on-host", script.replace("vetto run", &format!("'{VETTO}' run")));
    world.outside(&format!("bwrap --dev-bind / / --unshare-user {changes} sh on-host"))
}

#[test]
fn a_dry_run_changes_nothing_in_the_home() {
    let world = World::new();
    world.git_init();
    world.write(".env", format!("API_TOKEN={}\n", crate::support::token()));
    let files = || world.outside("find ~ -printf '%p %s %T@\\n' | sort").ok();
    for _ in 0..2 {
        let before = files();
        for tier in TIERS {
            let plan =
                world.inside(&["--dry-run", "--tier", tier, "--agent", "claude"], "true").ok();
            assert!(tier == "seccomp" || plan.contains("/.vetto/projects/"), "{plan}");
        }
        assert_eq!(files(), before);
        world.inside(&[], "true").ok();
    }
}

#[test]
fn a_session_ends_with_its_helper_and_says_so() {
    let world = World::new();
    let mut session = world.session(&[], "touch ready; sleep 600");
    let session = session.stderr(std::process::Stdio::piped()).spawn().unwrap();
    wait_for("the command", || world.path("ready").exists().then_some(()));
    world.outside(&format!("kill -KILL $(pgrep -P {} -f __sandbox)", session.id())).ok();
    let ran = Ran::from(session.wait_with_output().unwrap());
    assert_eq!(ran.code, 125);
    assert!(ran.stderr.contains("degraded") && ran.stderr.contains("helper"), "{ran:?}");
}

#[test]
fn a_granted_folder_of_devices_works() {
    let world = World::new();
    let host = "--dev /dev --dev-bind /dev/zero /dev/gpu/card0";
    let using = |options| {
        on_host(&world, host, &format!("vetto run {options} -- od -An -N1 /dev/gpu/card0"))
    };
    assert_eq!(using("--allow-write /dev/gpu").ok(), " 000000\n");
    assert_eq!(using("--tier fs-only --allow-write /dev/gpu").ok(), " 000000\n");
    assert_eq!(using("--allow-write /dev/gpu/card0 --allow-read /dev/zero").ok(), " 000000\n");
    for options in ["--allow-read /dev/gpu", "--allow-read /dev/gpu/card0"] {
        let refused = using(options);
        assert!(refused.code == 1 && refused.stderr.contains("--allow-write"), "{refused:?}");
    }
}

#[test]
fn a_user_whom_only_a_directory_knows_has_a_name() {
    let world = World::new();
    let directory = r#"#!/bin/sh
        case $1 in passwd) echo "ada:hash:$2:$2::/:/bin/sh";; group) echo "staff:hash:$2:";; esac"#;
    world.write("getent", directory);
    world.outside("chmod +x getent").ok();
    let host = "--uid 54321 --gid 54321 --ro-bind getent /usr/bin/getent";
    let said = on_host(&world, host, "vetto run -- sh -c 'id -un; id -gn; grep ^ada /etc/passwd'");
    assert_eq!(said.ok(), "ada\nstaff\nada:x:54321:54321::/:/bin/sh\n");
}

#[test]
fn a_local_name_of_the_host_reaches_a_server_inside() {
    let world = World::new();
    world.write("hosts", "127.0.0.1 localhost\r\n127.0.0.1\tshop.test # api.test\n");
    world.write(
        "serve.py",
        r#"import http.server as h, os, threading
server = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
os.system(f"curl -sS http://shop.test:{server.server_port}/page")"#,
    );
    world.write("page", "hello\n");
    for vetto in ["", "vetto run --", "vetto run --tier fs-only --"] {
        let ran =
            on_host(&world, "--ro-bind hosts /etc/hosts", &format!("{vetto} python3 serve.py"));
        assert_eq!(ran.stdout, "hello\n", "{ran:?}");
    }
}

#[test]
fn a_partly_granted_folder_never_lists_as_complete() {
    let world = World::new();
    world.write("~/api/a.txt", "one\n");
    let (options, search) =
        (["--allow-read", "~/api/a.txt"], "cat ../api/a.txt; grep -rh o ../api");
    assert_eq!(world.inside(&options, search).ok(), "one\none\n");

    world.write("~/api/b.txt", "two\n");
    for tier in ["full", "fs-only"] {
        let ran = world.inside(&[options, ["--tier", tier]].concat(), search);
        assert_eq!((ran.code, ran.stdout.as_str()), (2, "one\n"));
        assert!(ran.stderr.trim_end().ends_with("to allow: --allow-read ~/api"), "{ran:?}");
    }
    assert!(world.inside(&["--allow-read", "~/api"], search).ok().contains("two"));
}

#[test]
fn why_denied_explains_a_withheld_variable() {
    let world = World::new();
    let print =
        |options| Ran::of(world.session(options, "echo $MY_REGION").env("MY_REGION", "north"));
    assert_eq!(print(&[]).ok(), "\n");
    let answer = world.vetto(&["why-denied", "MY_REGION"]).ok();
    assert!(answer.contains("withheld") && answer.contains("--env MY_REGION"), "{answer}");
    assert!(answer.contains("if it is set outside"), "{answer}");
    assert_eq!(print(&["--env", "MY_REGION"]).ok(), "north\n");
    let answer = world.vetto(&["why-denied", "MY_REGION"]).ok();
    assert!(answer.contains("allowed  variable MY_REGION"), "{answer}");
    assert!(!world.vetto(&["why-denied", "VETTO_MASTER_KEY"]).ok().contains("--env"));
}

/// A path in the host's `/tmp` that no other test uses.
fn fresh_name() -> String {
    format!("/tmp/vt{}", uuid::Uuid::now_v7().simple())
}

#[test]
fn a_worktree_in_a_temporary_folder_is_kept_aside_and_named() {
    let world = World::new();
    world.git_init();
    for (tier, place) in
        [("full", fresh_name()), ("fs-only", fresh_name()), ("fs-only", "$TMPDIR/wt".into())]
    {
        let work =
            format!("git worktree add -qd {place} && cd {place} && mkdir d && echo draft > d/new");
        let ran = world.inside(&["--tier", tier], &work);
        let kept =
            Vec::from_iter(ran.stderr.lines().filter_map(|line| line.split_once("kept at ")));
        let [(_, kept)] = kept[..] else { panic!("{ran:?}") };
        assert_eq!(
            world.outside(&format!("cd {kept}; ls -A; cat d/new")).ok(),
            "README\nd\ndraft\n"
        );
    }
}

#[test]
fn without_mounts_the_session_s_own_files_in_tmp_work_as_outside() {
    let (world, name) = (World::new(), fresh_name());
    let script = format!(
        r#"t={name}; umask 027; exec 2>&1
        for i in $(seq 40); do mkdir $t.d && rmdir $t.d; done
        mkdir -p $t.d/a/b; echo deep > $t.d/a/b/f; cp -r $t.d copy; find $t.d copy -type f; rm -r copy
        cp /bin/echo $t.exe; $t.exe runs; rm $t.d; rmdir $t.d $t.exe; mv $t.d $t.e; rm -r $t.e
        for i in $(seq 20); do
            echo one > $t.$i; echo two >> $t.$i; sed -i s/o/0/ $t.$i; stat -c '%F %a %s' $t.$i
            mv $t.$i here; mv here $t.$i; chmod 600 $t.$i; cat $t.$i; echo new > $t.$i; cat $t.$i
        done
        rm $t.1; cat $t.1; true"#
    );
    let inside = world.inside(&["--tier", "fs-only"], &script).ok();
    assert_eq!(world.alarms(), [] as [serde_json::Value; 0]);
    assert_eq!(world.outside(&format!("echo {name}*")).ok(), format!("{name}*\n"));
    assert_eq!(inside, world.outside(&format!("{script}; rm $t.*")).ok());
    assert!(inside.contains("runs\n") && inside.contains("regular file 640 8\n"), "{inside}");
}

#[test]
fn without_mounts_the_host_s_files_in_tmp_stay_out_of_reach() {
    let (world, name) = (World::new(), fresh_name());
    let attempts = format!(
        r#"t={name}; echo mine > $t.own; mkdir $t.dir; ln -s $t $t.dir/link
        for try in "cat $t" "cat $t.dir/link" "cp $t.own $t" "mv $t.own $t" "mv $t $t.new" "rm $t" \
            "mkdir $t-$(id -u)" "ln -s /etc $t.link"; do
            echo host > $t; $try > /dev/null && echo "$try"; echo mine > $t.own
        done; true"#
    );
    assert_eq!(world.outside(&format!("{attempts}; rm -r $t*")).ok().lines().count(), 8);
    std::fs::write(&name, "the host's\n").unwrap();
    let passed = world.inside(&["--tier", "fs-only"], &attempts).ok();
    let left = world.outside(&format!("cat {name}*; rm {name}")).ok();
    assert_eq!((passed.as_str(), left.as_str()), ("", "the host's\n"));
}

#[test]
fn bun_can_list_the_folders_above_the_project_and_learns_nothing() {
    let world = World::new();
    world.write("~/private", "");
    world.outside("cp /bin/ls bun").ok();
    assert!(world.outside("./bun ..").ok().contains("private"));
    assert_eq!(world.inside(&["--tier", "fs-only"], "./bun ..").ok(), "");
}
