//! Applies a plan's Landlock rules to the calling process.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use super::plan::{Plan, Right};

pub fn restrict(plan: &Plan) -> io::Result<()> {
    if !plan.uses_landlock() {
        return Ok(());
    }
    let abi = ABI::from(plan.landlock_abi as i32);
    let scopes = Scope::from_all(abi);
    let files = plan.capabilities.confines_files;
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if files {
        ruleset = ruleset.handle_access(AccessFs::from_all(abi)).map_err(io::Error::other)?;
    }
    if !scopes.is_empty() {
        ruleset = ruleset.scope(scopes).map_err(io::Error::other)?;
    }
    let mut ruleset = ruleset.create().map_err(io::Error::other)?;
    if files {
        for rule in &plan.rules {
            // What cannot be opened cannot be granted, and stays refused.
            if let Ok(path) =
                rustix::fs::open(&rule.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            {
                allow(&mut ruleset, path.as_fd(), rights(rule.right, abi), abi)?;
            }
        }
        for stream in [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()] {
            allow_reopening(&mut ruleset, stream, abi)?;
        }
    }
    ruleset.restrict_self().map(drop).map_err(io::Error::other)
}

fn rights(right: Right, abi: ABI) -> BitFlags<AccessFs> {
    match right {
        Right::Read => AccessFs::from_read(ABI::V1),
        Right::Write => AccessFs::from_all(abi),
        Right::WriteUnlisted => AccessFs::from_all(abi) & !AccessFs::ReadDir,
    }
}

fn allow(
    ruleset: &mut RulesetCreated,
    path: BorrowedFd<'_>,
    mut rights: BitFlags<AccessFs>,
    abi: ABI,
) -> io::Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(path)?.st_mode) != FileType::Directory {
        rights &= AccessFs::from_file(abi);
    }
    ruleset.add_rule(PathBeneath::new(path, rights)).map(drop).map_err(io::Error::other)
}

/// `> /dev/stderr` opens the stream's file again, wherever it is: allow what the stream allows.
fn allow_reopening(
    ruleset: &mut RulesetCreated,
    stream: BorrowedFd<'_>,
    abi: ABI,
) -> io::Result<()> {
    let kind = FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode);
    if !matches!(kind, FileType::RegularFile | FileType::CharacterDevice) {
        return Ok(());
    }
    let rights = match rustix::fs::fcntl_getfl(stream)? & OFlags::ACCMODE {
        OFlags::RDONLY => AccessFs::ReadFile.into(),
        OFlags::WRONLY => AccessFs::WriteFile | AccessFs::Truncate,
        _ => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
    };
    // A file with no path, such as a memfd, takes no rule and needs none.
    let _ = allow(ruleset, stream, rights, abi);
    Ok(())
}
