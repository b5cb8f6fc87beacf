//! Changes that real git makes to a repository's configuration, and whether they pass.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::*;
use crate::git::config::Setting;
use crate::policy::{Options, Places, Scan, resolve};
use crate::protect::named::would_run;
use crate::protect::{Content, judge};

const OWN: &str =
    "git remote add origin https://example.com/a; git config branch.main.remote origin
    git remote add mine https://example.com/b; git config remote.mine.pushurl nowhere
    git remote add added https://example.com/session";

struct Project {
    _root: tempfile::TempDir,
    view: View,
}

impl Project {
    fn after(script: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        fs::create_dir_all(home.join("p")).unwrap();
        let places = Places::around(home.join("p"), home.clone(), home.join(".vetto"));
        let policy = resolve(&Options::default(), &places, true).unwrap().effective;
        let view = Scan::new(&policy, &places, Vec::new()).and_then(Scan::finish).unwrap();
        let project = Self { _root: root, view };
        project.run(&format!("git init -q -b main; {script}"));
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.view.places.project.join(name)
    }

    fn run(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.path("")).env("HOME", &self.view.places.home);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Whether what `script` does to the file `name` passes. The file is then put back.
    fn passes(&self, name: &str, script: &str) -> bool {
        let path = self.path(name);
        let old = Content::at(&path).unwrap();
        self.run(script);
        let new = Content::at(&path).unwrap();
        assert_ne!(old, new, "{script}");
        if old == Content::Absent { fs::remove_file(&path) } else { fs::write(&path, old.bytes()) }
            .unwrap();
        judge::is_harmless(&self.view, &path, &old, &new, &|url| url.ends_with("/session"))
    }

    fn check(&self, passing: &[&str], held: &[&str]) {
        for (scripts, expected) in [(passing, true), (held, false)] {
            for script in scripts {
                assert_eq!(
                    self.passes(".git/config", &format!("git {script}")),
                    expected,
                    "{script}"
                );
            }
        }
    }
}

#[test]
fn what_redirects_forces_or_deletes_is_held() {
    Project::after(OWN).check(
        &[
            "remote add new git@example.com:a/b.git",
            "remote add new ssh://[::1]/x",
            "remote rename mine ours",
            "config branch.main.remote mine",
            "config branch.new.remote https://example.com/a",
            "config --remove-section branch.main",
            "config --add remote.origin.fetch '+refs/pull/*/head:refs/remotes/origin/pr/*'",
            "config push.default current",
        ],
        &[
            "remote set-url origin https://example.com/other",
            "remote set-url --add origin https://example.com/other",
            "remote set-url --push origin https://example.com/other",
            "remote remove mine",
            "remote add new 'ext::sh -c x'",
            "remote add --mirror=push new https://example.com/other",
            "config remote.new.pushurl https://example.com/other",
            "config --unset remote.mine.pushurl",
            "config remote.https://example.com/a.url https://example.com/other",
            "config branch.main.remote added",
            "config branch.main.remote unknown",
            "config branch.new.pushRemote https://example.com/other",
            "config remote.pushDefault added",
            "config remote.added.promisor true",
            "config remote.origin.push +HEAD",
            "config remote.origin.fetch '+refs/heads/*:refs/heads/*'",
            "config remote.added.fetch '+refs/heads/*:refs/remotes/origin/*'",
            "config url.https://example.net/.insteadOf https://example.com/",
            "config push.default matching",
            "config fetch.pruneTags true",
            "config gc.pruneExpire now",
            "config core.logAllRefUpdates false",
            "config core.worktree \"$PWD/.git\"",
            "config extensions.refStorage files:///tmp/x",
            "config submodule.a.update '!x'",
            "config never.heard true",
        ],
    );
}

#[test]
fn a_new_remote_is_a_default_only_where_the_user_has_none() {
    let point = ["remote add origin https://example.com/other", "config branch.main.remote added"];
    let added = "git remote add added https://example.com/session";
    Project::after(added).check(&point, &[]);
    Project::after(&format!("{added}; git remote add mine https://example.com/a"))
        .check(&[], &point);
}

#[test]
fn settings_at_other_levels_count() {
    let project = Project::after(&format!(
        "{OWN}; git config --global commit.gpgSign yes; git config transfer.fsckObjects true
        git config extensions.worktreeConfig true; git config core.hooksPath /dev/null"
    ));
    project.check(
        &["config commit.gpgSign true", "config tag.gpgSign false"],
        &[
            "config commit.gpgSign false",
            "config --unset transfer.fsckObjects",
            "config --unset core.hooksPath",
        ],
    );
    let redirect = "git config --worktree remote.origin.pushurl https://example.com/other";
    assert!(!project.passes(".git/config.worktree", redirect));
    assert!(
        project.passes(".git/config.worktree", "git config --worktree core.sparseCheckout true")
    );
    assert!(
        !project.passes(".git/commondir", "git init -q other; echo ../other/.git > .git/commondir")
    );
}

#[test]
fn a_template_passes_only_if_it_reveals_nothing() {
    Project::after("ln -s ../notes link; echo A=1 > .env").check(
        &["config commit.template .gitmessage", "config http.postBuffer 524288000"],
        &["~/notes", "../notes", "/etc/passwd", "link", ".env", ".git/config"]
            .map(|path| format!("config commit.template '{path}'"))
            .each_ref()
            .map(String::as_str),
    );
}

#[test]
fn no_setting_in_gits_own_list_passes_if_it_names_a_program_a_file_or_a_server() {
    let project = Project::after(OWN);
    let (path, list) = (project.path(".git/config"), project.run("git help -c"));
    let old = fs::read_to_string(&path).unwrap();
    let endings = "cmd command program helper driver hook editor tool path dir directory file uri url \
        proxy server cert template insteadof";
    let mut tried = 0;
    for key in list.lines().filter(|line| !line.contains(' ')) {
        let Some(setting) = Setting::from_pair(key, String::new()) else { continue };
        let (section, last) = (key.split('.').next().unwrap(), key.rsplit('.').next().unwrap());
        let is_risky =
            endings.split(' ').any(|end| setting.name.ends_with(end)) && key != "core.quotePath";
        if is_risky && !["color", "advice", "submodule"].contains(&section) && !last.contains('<') {
            let subsection = if setting.subsection.is_empty() { "" } else { " \"origin\"" };
            let new = format!("{old}[{section}{subsection}]\n{last} = /x\n");
            let file = |text: &str| Content::File { bytes: text.into(), executable: false };
            assert!(
                !is_harmless(&project.view, &path, &file(&old), &file(&new), &|_| false),
                "{key}"
            );
            tried += 1;
        }
    }
    assert!(tried > 50, "{tried}");
}

#[test]
fn a_review_of_a_setting_finds_the_files_that_it_would_run() {
    let project = Project::after(
        "mkdir h; touch h/pre-commit h/pre-push.sample old.sh; git config filter.a.clean 'sh old.sh'
        cp .git/config new; git config -f new core.hooksPath h; git config -f new alias.a '!./missing'",
    );
    let new = Content::at(&project.path("new")).unwrap();
    let found = would_run(&project.view, &project.path(".git/config"), &new);
    assert_eq!(found, [project.path("h/pre-commit")]);
}
