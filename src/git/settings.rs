//! Which of git's settings hold a command, and which changes to them are harmless: those that cannot
//! run a program, reveal a file, redirect a push, fetch or credential, force, or delete. A setting
//! that is not known here is not harmless.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::config::{self, Setting};
use super::{Repository, is_internal};
use crate::formats::names::{is_in, starts_like};
use crate::fs::{key, normalize, real_path};

/// Settings that may be added and removed. A final `*` stands for any ending, and `=` is followed
/// by the only values that pass.
const HARMLESS: &str = "add.ignoreerrors advice.* am.keepcr am.threeway apply.* author.* \
    blame.blankboundary blame.coloring blame.date blame.mark* blame.show* branch.autosetup* \
    branch.sort branch.*.description branch.*.gh-merge-base branch.*.github-pr-* branch.*.merge \
    branch.*.rebase branch.*.vscode-merge-base checkout.guess checkout.thresholdforparallelism \
    checkout.workers color.* column.* commit.cleanup commit.gpgsign commit.status commitgraph.* \
    committer.* core.abbrev core.autocrlf core.bare core.bigfilethreshold core.checkstat \
    core.commentchar core.commentstring core.commitgraph core.compression core.deltabasecachelimit \
    core.eol core.filemode core.fscache core.fsmonitor=false core.ignorecase \
    core.logallrefupdates=true,always core.longpaths core.loosecompression core.multipackindex \
    core.packedgit* core.precomposeunicode core.preloadindex core.quotepath \
    core.repositoryformatversion core.safecrlf core.sparsecheckout* core.splitindex core.symlinks \
    core.trustctime core.untrackedcache core.warnambiguousrefs core.whitespace diff.algorithm \
    diff.colormoved* diff.context diff.dirstat diff.dstprefix diff.indentheuristic \
    diff.interhunkcontext diff.mnemonicprefix diff.noprefix diff.relative diff.rename* \
    diff.srcprefix diff.stat* diff.submodule diff.suppressblankempty diff.wordregex \
    diff.wserrorhighlight diff.*.wordregex diff.*.xfuncname extensions.objectformat=sha1,sha256 \
    extensions.refstorage=files,reftable extensions.relativeworktrees extensions.worktreeconfig \
    feature.manyfiles fetch.fsckobjects=true fetch.negotiationalgorithm fetch.output fetch.parallel \
    fetch.prune=false fetch.prunetags=false fetch.unpacklimit fetch.writecommitgraph \
    format.coverletter format.numbered format.signoff format.subjectprefix format.thread gc.aggressive* \
    gc.auto gc.autodetach gc.autopacklimit gc.writecommitgraph grep.* http.lowspeed* http.maxrequests \
    http.minsessions http.postbuffer http.version i18n.* index.* init.defaultbranch \
    interactive.singlekey lfs.repositoryformatversion lfs.*.access lfs.*.locksverify log.abbrevcommit \
    log.date log.decorate log.follow log.graphcolors log.mailmap log.showroot maintenance.auto \
    maintenance.autodetach merge.autostash merge.conflictstyle merge.directoryrenames merge.ff \
    merge.log merge.rename* merge.renormalize merge.stat merge.verbosity pack.* protocol.version \
    pull.ff pull.rebase push.autosetupremote push.default=simple,current,nothing push.negotiate \
    push.useforceifincludes=true rebase.abbreviatecommands rebase.autosquash rebase.autostash \
    rebase.missingcommitscheck=warn,error rebase.rebasemerges rebase.stat remote.*.gh-resolved \
    remote.*.tagopt=--tags,--no-tags rerere.* revert.reference sparse.* splitindex.maxpercentchange \
    stash.show* status.* submodule.active submodule.alternate* submodule.fetchjobs \
    submodule.*.active submodule.*.branch submodule.*.update=checkout,rebase,merge,none tag.gpgsign \
    tag.sort transfer.fsckobjects=true transfer.unpacklimit user.email user.name \
    user.useconfigonly=true versionsort.* worktree.guessremote worktree.userelativepaths";

/// Once one of these is set at any level, its setting stays as it is.
const PROTECTIVE: &str = "commit.gpgsign=true fetch.fsckobjects=true fetch.prune=false \
    fetch.prunetags=false gc.auto=false maintenance.auto=false push.default=nothing \
    push.useforceifincludes=true rebase.missingcommitscheck=error tag.gpgsign=true \
    transfer.fsckobjects=true user.useconfigonly=true";

/// The last words of git's settings that hold a command.
const COMMANDS: &str = "alternaterefscommand askpass cccmd clean cmd command defaultkeycommand \
    difffilter driver editor external fsmonitor gitproxy headercmd helper httpd packobjectshook pager \
    path process program receivepack recentobjectshook sendmailcmd smtpserver smudge sshcommand \
    textconv tocmd tunnel update uploadpack";

/// Whether the setting called `name` holds a command line.
pub fn is_command(name: &str) -> bool {
    is_in("alias.* pager.*", name) || is_in(COMMANDS, name.rsplit('.').next().unwrap_or(name))
}

/// What the verdict on a change depends on, besides the file itself.
pub struct Surroundings<'a> {
    /// The settings that git reads together with the file, given the file's own.
    pub settings_beside: &'a dyn Fn(&[Setting]) -> Vec<Setting>,
    /// Whether a session added the remote with this address.
    pub is_sessions_remote: &'a dyn Fn(&str) -> bool,
    pub is_writable: &'a dyn Fn(&Path) -> bool,
    /// Whether the sandbox may be kept from reading a path.
    pub may_be_secret: &'a dyn Fn(&Path) -> bool,
}

/// Whether the configuration file at `path` may go from `old` to `new`.
pub fn is_harmless(path: &Path, old: &[u8], new: &[u8], around: &Surroundings) -> bool {
    let parse = |bytes| config::parse(&String::from_utf8_lossy(bytes));
    let (Some(git_dir), Some(old), Some(new)) = (path.parent(), parse(old), parse(new)) else {
        return false;
    };
    let (had, has): (HashSet<_>, HashSet<_>) = (old.iter().collect(), new.iter().collect());
    let beside = (around.settings_beside)(&old);
    let mut before = Before::new(around, git_dir, beside.iter().chain(&old));
    before.removed = had.difference(&has).map(|it| (&*it.name, it.text())).collect();
    let (were, are) = (addresses(&old), addresses(&new));
    let fresh = are.iter().filter(|(name, _)| !were.contains_key(*name));
    let fresh: HashSet<_> = fresh.map(|(_, list)| list).collect();
    let renamed =
        were.iter().filter(|(name, list)| !are.contains_key(*name) && fresh.contains(list));
    before.renamed = renamed.map(|(name, _)| *name).collect();
    // A later setting overrides an earlier one, so those that matter must also keep their order.
    let stays = |it: &&Setting| had.contains(it) && has.contains(it) && !before.may_add(it);
    has.difference(&had).all(|it| before.may_add(it))
        && had.difference(&has).all(|it| before.may_remove(it))
        && old.iter().filter(stays).eq(new.iter().filter(stays))
}

/// A repository as it is before the change, by its settings at every level.
struct Before<'a> {
    around: &'a Surroundings<'a>,
    git_dir: &'a Path,
    /// Each remote, and whether all its addresses are the user's own.
    remotes: HashMap<&'a str, bool>,
    /// The addresses that the user gave to remotes.
    own: HashSet<&'a str>,
    /// The remotes that git uses without being told to.
    defaults: HashSet<&'a str>,
    submodules: HashSet<&'a str>,
    /// The value of each protective setting that is set.
    protective: HashMap<&'a str, &'a str>,
    /// The name and value of each setting that the change removes.
    removed: HashSet<(&'a str, &'a str)>,
    /// The remotes that the change gives another name, with all their addresses.
    renamed: HashSet<&'a str>,
}

impl<'a> Before<'a> {
    fn new(
        around: &'a Surroundings<'a>,
        git_dir: &'a Path,
        settings: impl Iterator<Item = &'a Setting>,
    ) -> Self {
        let (remotes, own, submodules, protective, removed, renamed) = Default::default();
        let defaults = HashSet::from(["origin"]);
        let mut this = Self {
            around,
            git_dir,
            remotes,
            own,
            defaults,
            submodules,
            protective,
            removed,
            renamed,
        };
        for setting in settings {
            let (subsection, value) = (&*setting.subsection, setting.text());
            match &*setting.name {
                "remote.*.url" => {
                    let is_own = !(around.is_sessions_remote)(value);
                    *this.remotes.entry(subsection).or_insert(true) &= is_own;
                    this.own.extend(is_own.then_some(value));
                }
                "remote.*.pushurl" => _ = this.remotes.entry(subsection).or_insert(true),
                "submodule.*.url" => _ = this.submodules.insert(subsection),
                name if is_listed(PROTECTIVE, setting) => {
                    this.protective.insert(name, canonical(setting));
                }
                _ => this.defaults.extend(chosen_remote(setting)),
            }
        }
        this
    }

    fn may_add(&self, setting: &Setting) -> bool {
        let (name, subsection, value) = (&*setting.name, &*setting.subsection, setting.text());
        // Renaming a branch or a remote moves its settings.
        let is_moved = self.removed.contains(&(name, value))
            && (name.starts_with("branch.") || !self.renamed.is_empty());
        if let Some(remote) = chosen_remote(setting) {
            let is_own = self.remotes.get(remote).copied().unwrap_or(self.own.contains(remote));
            return is_plain_address(remote)
                && (self.own.is_empty() || remote == "." || is_own || is_moved);
        }
        // As `git clone --mirror` makes it. Nothing in it is the user's.
        let is_mirror =
            || self.own.is_empty() && !is_internal(key(self.git_dir)) && self.remotes.len() == 1;
        match name {
            "remote.*.url" | "remote.*.pushurl" => {
                is_plain_address(value)
                    && (name == "remote.*.url" || is_moved)
                    && !self.remotes.contains_key(subsection)
                    && !subsection.contains([':', '/'])
                    && !subsection.starts_with('.')
                    && (self.own.is_empty() || !self.defaults.contains(subsection))
            }
            "remote.*.fetch" => is_tracking_refspec(subsection, value) || is_moved || is_mirror(),
            "remote.*.mirror" => is_mirror(),
            "submodule.*.url" => is_plain_address(value) && !self.submodules.contains(subsection),
            "core.worktree" => self.is_own_tree(value),
            "commit.template" | "blame.ignorerevsfile" => self.reveals_nothing(value),
            _ => {
                is_listed(HARMLESS, setting)
                    && self.protective.get(name).is_none_or(|kept| *kept == canonical(setting))
            }
        }
    }

    fn may_remove(&self, setting: &Setting) -> bool {
        match &*setting.name {
            "branch.*.remote" | "branch.*.pushremote" | "submodule.*.url" => true,
            "commit.template" | "blame.ignorerevsfile" => true,
            "remote.*.url" | "remote.*.pushurl" => self.renamed.contains(&*setting.subsection),
            "remote.*.fetch" => setting.text().contains(":refs/remotes/"),
            // `git submodule deinit` does this.
            "core.worktree" => self.git_dir.ancestors().any(|it| it.ends_with("modules")),
            _ => is_listed(HARMLESS, setting) && !is_listed(PROTECTIVE, setting),
        }
    }

    /// Whether `value` names an ordinary folder whose `.git` leads back, as a submodule's does.
    /// In any other, a checkout on the host could write protected files.
    fn is_own_tree(&self, value: &str) -> bool {
        let tree = real_path(&self.git_dir.join(value));
        tree == normalize(&self.git_dir.join(value))
            && !value.starts_with(['~', '%'])
            && (self.around.is_writable)(&tree)
            && !is_internal(key(&tree))
            && !tree.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            && (!self.git_dir.ends_with(".git") || self.git_dir.parent() == Some(&tree))
            && Repository::at(&tree).is_some_and(|it| it.git_dir == self.git_dir)
    }

    /// Whether `value` names a file of the working tree that the sandbox could read anyway.
    fn reveals_nothing(&self, value: &str) -> bool {
        let Some(top) = self.git_dir.parent() else { return false };
        let path = top.join(value);
        self.git_dir.ends_with(".git")
            && !value.starts_with(['~', '%', ':'])
            && path.starts_with(top)
            && real_path(&path) == path
            && !path.is_symlink()
            && (self.around.is_writable)(&path)
            && !is_internal(key(&path))
            && !(self.around.may_be_secret)(&path)
    }
}

/// The settings that hold each remote's addresses, as names and values.
fn addresses(settings: &[Setting]) -> HashMap<&str, Vec<(&str, &str)>> {
    let mut all = HashMap::<_, Vec<_>>::new();
    for it in settings.iter().filter(|it| matches!(&*it.name, "remote.*.url" | "remote.*.pushurl"))
    {
        all.entry(&*it.subsection).or_default().push((&*it.name, it.text()));
    }
    all
}

/// The remote, by name or address, that `setting` makes git use without being told to.
fn chosen_remote(setting: &Setting) -> Option<&str> {
    match &*setting.name {
        "branch.*.remote" | "branch.*.pushremote" => Some(setting.text()),
        "remote.pushdefault" | "checkout.defaultremote" => Some(setting.text()),
        "remote.*.promisor" | "remote.*.partialclonefilter" => Some(&setting.subsection),
        _ => None,
    }
}

fn is_listed(list: &str, setting: &Setting) -> bool {
    list.split(' ').any(|entry| match entry.split_once('=') {
        Some((name, values)) => {
            name == setting.name && values.split(',').any(|value| value == canonical(setting))
        }
        None => starts_like(entry, &setting.name),
    })
}

/// The value, with each of git's spellings of a boolean as `true` or `false`.
fn canonical(setting: &Setting) -> &str {
    match setting.value.as_deref().map(str::to_ascii_lowercase).as_deref() {
        None | Some("true" | "yes" | "on" | "1") => "true",
        Some("false" | "no" | "off" | "0" | "") => "false",
        Some(_) => setting.text(),
    }
}

/// Whether a fetch by `refspec` writes only `remote`'s own branches, or the tag of a shallow clone.
fn is_tracking_refspec(remote: &str, refspec: &str) -> bool {
    refspec.trim_start_matches('+').split_once(':').is_some_and(|(from, to)| {
        to.starts_with(&format!("refs/remotes/{remote}/"))
            || (from == to && to.starts_with("refs/tags/") && !to.contains('*'))
    })
}

/// Rules out remote helpers (`ext::sh`, `helper://`) and what a program could take for an option.
fn is_plain_address(address: &str) -> bool {
    let (scheme, rest) = address.split_once("://").unwrap_or(("ssh", address));
    matches!(scheme, "https" | "http" | "ssh" | "git" | "file")
        && !rest.starts_with('-')
        && !rest.contains("@-")
        && !rest.split('[').next().is_some_and(|start| start.contains("::"))
        && !address.contains(char::is_control)
}
