//! A command runs wherever the user installed it, and its neighbours stay out of sight.

use super::{link, script};
use crate::support::{Ran, VETTO, World};

fn run(world: &World, folder: &str, command: &[&str]) -> Ran {
    let path = format!("{}:/usr/bin:/bin", world.path(folder).display());
    Ran::of(world.command(VETTO).env("PATH", path).args(["run", "--"]).args(command))
}

#[test]
fn a_command_runs_with_its_install_tree_and_interpreter() {
    let reads_sibling = "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../data\"\n";
    for (bin, tree) in [
        ("~/.npm-global/bin", "~/.npm-global/lib/node_modules/@x/tool"),
        ("~/.nvm/versions/node/v22/bin", "~/.nvm/versions/node/v22/lib/node_modules/tool"),
        ("~/.local/bin", "~/.local/share/pipx/venvs/tool"),
        ("~/.local/bin", "~/apps/tool"),
        ("~/tools/node_modules/.bin", "~/tools/node_modules/tool"),
    ] {
        let world = World::new();
        script(&world, &format!("{tree}/bin/tool"), reads_sibling);
        world.write(&format!("{tree}/lib/x"), "");
        world.write(&format!("{tree}/data"), "found\n");
        link(
            &world,
            &format!("{bin}/tool"),
            world.path(&format!("{tree}/bin/tool")).to_str().unwrap(),
        );
        assert_eq!(run(&world, bin, &["tool"]).ok(), "found\n", "{tree}");
    }

    let world = World::new();
    script(
        &world,
        "~/venv/bin/tool",
        &format!("#!{}\necho ran\n", world.path("~/venv/bin/python").display()),
    );
    link(&world, "~/venv/bin/python", "../../pythons/3/bin/sh");
    world.outside("mkdir -p ~/pythons/3/bin && cp /bin/sh ~/pythons/3/bin/").ok();
    assert_eq!(run(&world, "~/none", &["../venv/bin/tool"]).ok(), "ran\n");
}

#[test]
fn a_folder_on_the_path_never_shows_a_whole_home_or_another_project() {
    for (bin, neighbour) in [
        ("~/bin", "~/diary"),
        ("~/.local/bin", "~/.local/share/diary"),
        ("~/other/bin", "~/other/diary"),
        ("~/", "~/diary"),
    ] {
        let world = World::new();
        for path in ["~/lib/x", "~/.local/lib/x", "~/other/lib/x", "~/other/.git/HEAD", neighbour] {
            world.write(path, "private\n");
        }
        script(
            &world,
            &format!("{}/tool", bin.trim_end_matches('/')),
            &format!("#!/bin/sh\necho ran; cat {neighbour}\n"),
        );
        assert_eq!(world.outside(&format!("{bin}/tool")).ok(), "ran\nprivate\n");
        assert_eq!(run(&world, bin, &["tool"]).stdout, "ran\n", "{bin}");
    }
}

#[test]
fn a_link_in_the_project_does_not_widen_the_next_session() {
    let world = World::new();
    world.write("~/papers/diary", "private\n");
    link(&world, "node_modules/.bin", "../../papers");
    let ran = run(&world, "node_modules/.bin", &["sh", "-c", "echo ran; cat ~/papers/diary"]);
    assert_eq!(ran.stdout, "ran\n");
}

#[test]
fn a_login_shell_keeps_the_path_and_not_the_users_start_up_files() {
    let world = World::new();
    script(&world, "~/kit/tool", "#!/bin/sh\necho \"ran$DEPLOY_TOKEN\"\n");
    world.write("~/.bash_profile", "export DEPLOY_TOKEN=secret PATH=~/kit:$PATH\n");
    assert_eq!(world.outside("bash -lc tool").ok(), "ransecret\n");
    assert_eq!(run(&world, "~/kit", &["bash", "-lc", "tool"]).ok(), "ran\n");
    assert_eq!(world.alarms().len(), 0);
}

#[test]
fn the_commands_name_chooses_the_preset() {
    let world = World::new();
    script(&world, "~/bin/codex", "#!/bin/sh\necho \"$@\"\n");
    let arguments = run(&world, "~/bin", &["codex", "exec"]).ok();
    assert!(arguments.starts_with("--no-daemon ") && arguments.ends_with(" exec\n"), "{arguments}");
    let unknown = world.refused(&["--agent", "cloud"], "true");
    assert!(unknown.code != 0 && unknown.stderr.contains("claude, codex"), "{unknown:?}");
}

#[test]
fn toolchains_are_there_when_the_whole_home_is_granted() {
    let world = World::new();
    world.write("~/.rustup/settings.toml", "found\n");
    assert_eq!(
        world.inside(&["--allow-write", "~"], "cat ~/.rustup/settings.toml").ok(),
        "found\n"
    );
}

#[test]
fn a_background_host_is_foreseen_only_for_the_agent_itself() {
    let world = World::new();
    world.outside("cp \"$(command -v curl)\" claude").ok();
    for (program, alarms) in [("./claude", 0), ("curl", 1)] {
        world.inside(super::CLAUDE, &format!("{program} -s https://downloads.claude.ai/"));
        assert_eq!((world.events_of("net_denial").len(), world.alarms().len()), (1, alarms));
    }
}
