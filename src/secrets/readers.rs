//! What kind of program opens a secret file, as its name and arguments tell.
//!
//! A process can lie about both. So they only choose between a stand-in and a refusal, open a file
//! that git holds anyway, or decide whether a read of made-up values is an alarm.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;

use crate::observe::Guarded;
use crate::sys::procfs;

const VERSION_CONTROL: [&str; 7] = ["git", "git-crypt", "git-lfs", "gitui", "gix", "jj", "sl"];

/// Programs that show, copy or send the files that they read.
const SHOWING: &str = "7z ack ag awk base32 base64 bat batcat busybox cat column comm cp cpio curl \
    cut dd diff emacs fold gawk gh grep gzip head hexdump install jq less mawk more mv nano nc ncat \
    nl nvim od openssl paste pr rclone rev rg rsync scp sed sftp socat sort strings tac tail tar \
    tee tr ugrep uniq vi view vim wget xargs xxd xz yq zip zstd";

const SHELLS: [&str; 6] = ["sh", "ash", "bash", "dash", "fish", "zsh"];

/// Whether the process may commit what it reads.
pub fn is_version_control(attempt: &Guarded) -> bool {
    let has_libgit2 = |maps: Vec<u8>| memmem::find(&maps, b"/libgit2").is_some();
    VERSION_CONTROL.contains(&attempt.proc.comm.as_str())
        || procfs::read(attempt.host_pid, "maps").is_some_and(has_libgit2)
}

/// Whether the process is the session's `agent` itself, which shows what it reads to its model.
pub fn is_agent(attempt: &Guarded, agent: &str) -> bool {
    let line = procfs::read(attempt.host_pid, "cmdline").unwrap_or_default();
    // An interpreter comes first, and then the script.
    let words = line.split(|&byte| byte == 0).filter(|word| !word.starts_with(b"-")).take(2);
    let mut names = words.filter_map(|word| Path::new(OsStr::from_bytes(word)).file_stem());
    attempt.proc.comm.as_str() == agent || names.any(|name| name == agent)
}

/// Whether the process shows, copies or sends the file called `name`, and does not just load it.
pub fn shows(attempt: &Guarded, name: &str) -> bool {
    let line = procfs::read(attempt.host_pid, "cmdline").unwrap_or_default();
    let line = String::from_utf8_lossy(&line);
    is_shown_by(attempt.proc.comm.as_str(), &Vec::from_iter(line.split('\0')), name)
}

fn is_shown_by(program: &str, arguments: &[&str], name: &str) -> bool {
    if SHOWING.split(' ').any(|known| known == program) {
        return true;
    }
    if SHELLS.contains(&program) {
        // A shell opens the file of `cat < .env` itself.
        let is_redirection = |after: &str| {
            let mut words = after.trim_start().split([' ', ')', ';', '|', '\n', '\'', '"']);
            words.find(|word| !word.is_empty()).is_some_and(|word| word.ends_with(name))
        };
        return arguments.iter().any(|script| script.split('<').skip(1).any(is_redirection));
    }
    let names_file = |code: &str| {
        code.match_indices(name).any(|(at, _)| code[..at].ends_with(['\'', '"', '`', '/']))
    };
    let is_inline =
        |option: &str| matches!(option, "-c" | "-e" | "-p" | "-r" | "--eval" | "--print");
    arguments
        .windows(2)
        .any(|pair| is_inline(pair[0]) && pair[1].contains('(') && names_file(pair[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loading_is_told_from_showing() {
        for (command, expected) in [
            (&["cat", ".env"][..], true),
            (&["grep", "-r", "KEY"], true),
            (&["bash", "-c", "echo \"$(<.env)\""], true),
            (&["python3", "-c", "print(open('.env').read())"], true),
            (&["bash", "-c", ". ./.env; sort < list"], false),
            (&["node", "--env-file=.env", "-p", "String(process.env.PORT)"], false),
            (&["dotenv", "-e", "./.env", "next"], false),
            (&["shop-server"], false),
        ] {
            assert_eq!(is_shown_by(command[0], command, ".env"), expected, "{command:?}");
        }
    }
}
