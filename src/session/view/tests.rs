//! Grants made while a session runs, and what is kept of them.

use std::fs;

use std::path::PathBuf;

use super::*;
use crate::policy::{Access, Options, Scope, Verdict, resolve, save_grant};

fn with(view: &View, grant: &Grant) -> Result<(View, Vec<crate::policy::Entry>), Error> {
    let wider = widen(view, grant, &Redactor::default())?;
    let mounts = wider.entries_since(view);
    Ok((wider, mounts))
}

struct Machine {
    _root: tempfile::TempDir,
    places: Places,
}

impl Machine {
    fn with(files: &[&str]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        for path in files.iter().map(|file| home.join(file)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "KEY=value\n").unwrap();
        }
        Self {
            _root: root,
            places: Places::around(home.join("work/app"), home.clone(), home.join(".vetto")),
        }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.places.home.join(relative)
    }

    fn view(&self) -> View {
        let policy = resolve(&Options::default(), &self.places, true).unwrap().effective;
        build(&policy, &self.places, &Redactor::default()).unwrap()
    }
}

#[test]
fn a_grant_above_the_project_mounts_the_project_and_all_covers_again() {
    let host = Machine::with(&["work/app/.env", "work/lib/.env"]);
    let (view, mounts) = with(&host.view(), &Grant::Read(host.path("work"))).unwrap();
    let paths: Vec<_> = mounts.iter().map(|entry| entry.path.clone()).collect();
    assert_eq!(
        paths,
        ["work", "work/app", "work/app/.env", "work/lib/.env"].map(|it| host.path(it))
    );
    assert!(
        view.is_writable(&host.path("work/app/a")) && !view.is_writable(&host.path("work/lib/a"))
    );
    assert!(view.covers(&host.path("work/lib/.env")));
}

#[test]
fn a_live_grant_never_mounts_over_the_private_home_or_a_store() {
    let host = Machine::with(&["work/app/a", "notes/a", ".ssh/id_rsa", ".vetto/a"]);
    let view = host.view();
    let above = host.places.home.parent().unwrap().to_owned();
    let (_, mounts) = with(&view, &Grant::Read(above)).unwrap();
    let paths: Vec<_> = mounts.iter().map(|entry| entry.path.clone()).collect();
    assert_eq!(paths, ["notes", "work", "work/app"].map(|it| host.path(it)));
    assert!(with(&view, &Grant::Read(host.path(".ssh/id_rsa"))).is_err());
    assert!(with(&view, &Grant::Uncover(host.path(".vetto/a"))).is_err());
}

#[test]
fn the_grant_in_a_refusal_allows_the_access_now_and_in_the_next_session() {
    let host = Machine::with(&["work/app/.env", "notes/a", "out/a", ".aws/config", ".npmrc"]);
    for (path, access) in [
        ("notes/a", Access::Read),
        ("out/new", Access::Create),
        ("work/app/.env", Access::Read),
        (".aws/config", Access::Read),
    ] {
        let (view, path) = (host.view(), host.path(path));
        let (Verdict::Unseen(refusal) | Verdict::Covered(refusal)) =
            view.check(&path, access, "cat")
        else {
            panic!("{path:?} is not refused");
        };
        assert_eq!(refusal.prompt, !refusal.secret, "{path:?}");
        let grant = refusal.grant.unwrap();
        save_grant(&host.places, &grant, Scope::Always).unwrap();
        for view in [with(&view, &grant).unwrap().0, host.view()] {
            assert_eq!(
                view.check(&path, access, "cat"),
                Verdict::Allow { record: true },
                "{path:?}"
            );
            assert!(!view.covers(&path));
        }
    }
}

#[test]
fn a_probe_is_expected_only_of_its_program() {
    let host = Machine::with(&["work/app/a"]);
    let view = host.view();
    for (path, program, expected) in [
        (".netrc", "git-remote-http", true),
        (".netrc", "cat", false),
        (".config/nvim/init.lua", "nvim", true),
        (".aws/credentials", "aws", false),
        (".catalog", "cat", false),
    ] {
        let verdict = view.check(&host.path(path), Access::Read, program);
        assert!(
            matches!(&verdict, Verdict::Unseen(it) if it.expected == expected),
            "{program} {path}: {verdict:?}"
        );
    }
}

#[test]
fn a_live_grant_gives_the_mounts_of_a_launch_with_that_grant() {
    let host = Machine::with(&["work/app/.envrc", ".config/gh/hosts.yml", ".config/tool/settings"]);
    fs::write(host.path("work/app/.envrc"), "export API_KEY=plum7orchard4lantern9\n").unwrap();
    let mounts = |view: &View| {
        Vec::from_iter(view.entries().iter().map(|it| (it.path.clone(), it.exposure.clone())))
    };
    for grant in [Grant::Read(host.path(".config")), Grant::Uncover(host.path("work/app/.envrc"))] {
        let before = host.view();
        let (live, _) = with(&before, &grant).unwrap();
        save_grant(&host.places, &grant, Scope::Always).unwrap();
        assert_ne!(mounts(&live), mounts(&before));
        assert_eq!(mounts(&live), mounts(&host.view()), "{grant:?}");
        assert!(live.covers(&host.path(".config/gh")));
    }
}

#[test]
fn where_case_is_ignored_no_spelling_gets_past_a_rule() {
    let host = Machine::with(&["work/app/a"]);
    let allows = |view: &View, path: &str, access| {
        let path = host.path("work/app").join(path);
        view.check_spelling(&path, access, "sh").is_none()
            && matches!(view.check(&path, access, "sh"), Verdict::Allow { .. })
    };
    let exact = host.view();
    // With a second name for each entry, the project answers as one that ignores case does.
    fs::hard_link(host.path("work/app/a"), host.path("work/app/A")).unwrap();
    let caseless = host.view();
    for (path, access) in [
        (".ENV", Access::Read),
        ("a/Server.PEM", Access::Read),
        ("a/.renviron", Access::Read),
        ("\u{17f}ecrets.json", Access::Read),
        (".VSCode/Tasks.json", Access::Create),
        ("a/.GIT", Access::Create),
        (".git/HOOKS/pre-push", Access::Create),
        (".git/hoo\u{212a}s/pre-push", Access::Create),
        (".GIT/Config", Access::Write),
        (".git/head", Access::Delete),
        (".GIT/OBJECTS/ab/cd", Access::Delete),
    ] {
        assert!(allows(&exact, path, access) && !allows(&caseless, path, access), "{path}");
    }
    for path in ["README.MD", "src/Index", ".git/refs/heads/Topic", "site.git/src/Objects"] {
        assert!(allows(&caseless, path, Access::Create), "{path}");
    }
}
