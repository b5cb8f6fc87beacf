//! The names in a large project's folders, kept from one launch to the next.
//!
//! Creating, deleting or renaming an entry moves its folder's change time, which no program can set
//! back. So a kept listing is used only while that time is the same, and a walk then costs one `stat`
//! for each folder. Only names are kept: a file that matters is still examined at every start.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use rustix::fs::{AtFlags, FileType, OFlags, Stat};

use super::{key, open_no_symlinks, replace_private};
use crate::sys::lock;

/// A folder that changed more recently could change again within the same tick of its file system's
/// clock, so its listing is not kept.
const SETTLED: Duration = Duration::from_secs(2);
/// The file is written again once this many folders had to be read.
const WORTH_SAVING: usize = 32;
/// ext2 to ext4, XFS, btrfs, F2FS, ZFS, bcachefs and tmpfs. A network's or FUSE's times may be stale.
const LOCAL_FILE_SYSTEMS: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e, 0x0102_1994];

/// A folder's inode and change time, as they are stored.
type Stamp = [u8; 24];

#[allow(clippy::unnecessary_cast)] // These types differ between architectures.
fn stamp(folder: &Stat) -> Stamp {
    let words = [folder.st_ino as u64, folder.st_ctime as u64, folder.st_ctime_nsec as u64];
    std::array::from_fn(|at| words[at / 8].to_le_bytes()[at % 8])
}

/// One entry of a folder.
pub struct Name<'a> {
    pub name: &'a [u8],
    pub inode: u64,
    pub kind: FileType,
}

/// A folder's entries, each as its inode, its kind, the length of its name, and that name.
#[derive(Default)]
pub struct Listing(Vec<u8>);

impl Listing {
    /// Returns false for an entry that it cannot hold.
    pub fn push(&mut self, Name { name, inode, kind }: &Name) -> bool {
        let Ok(length) = u8::try_from(name.len()) else { return false };
        self.0.extend(inode.to_le_bytes());
        self.0.extend([(kind.as_raw_mode() >> 12) as u8, length]);
        self.0.extend(*name);
        *kind != FileType::Unknown
    }
}

fn names(mut listing: &[u8]) -> impl Iterator<Item = Name<'_>> {
    std::iter::from_fn(move || {
        let (inode, rest) = listing.split_first_chunk()?;
        let ([kind, length], rest) = rest.split_first_chunk()?;
        let name;
        (name, listing) = rest.split_at_checked(usize::from(*length))?;
        let kind = FileType::from_raw_mode(u32::from(*kind) << 12);
        Some(Name { name, inode: u64::from_le_bytes(*inode), kind })
    })
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

pub struct Listings {
    file: PathBuf,
    top: PathBuf,
    open_top: File,
    top_stat: Stat,
    /// The file: for each folder its stamp, the length of its listing and that listing; then a CRC.
    bytes: Vec<u8>,
    /// Where each listing lies in `bytes`, and whether a walk has used it.
    kept: HashMap<Stamp, (std::ops::Range<usize>, AtomicBool)>,
    fresh: Mutex<HashMap<Stamp, Listing>>,
}

impl Listings {
    /// What `file` keeps of the folders beneath `top`; nothing if it is missing or damaged. `None`
    /// if the change times there cannot be trusted.
    pub fn load(file: PathBuf, top: &Path) -> Option<Self> {
        let open_top = open_no_symlinks(top, OFlags::PATH).ok()?;
        if !LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(&open_top).ok()?.f_type as u32)) {
            return None;
        }
        let bytes = std::fs::read(&file).unwrap_or_default();
        let whole = bytes.split_last_chunk().filter(|(body, crc)| checksum(body) == **crc);
        let (mut rest, mut kept) = (whole.map_or(&[][..], |(body, _)| body), HashMap::default());
        let end = rest.len();
        kept.reserve(end / 200);
        while let Some((stamp, after)) = rest.split_first_chunk()
            && let Some((length, after)) = after.split_first_chunk()
            && let Some(next) = after.get(u32::from_le_bytes(*length) as usize..)
        {
            kept.insert(*stamp, (end - after.len()..end - next.len(), AtomicBool::new(false)));
            rest = next;
        }
        let top_stat = rustix::fs::fstat(&open_top).ok()?;
        Some(Self {
            file,
            top: top.into(),
            open_top,
            top_stat,
            bytes,
            kept,
            fresh: Mutex::default(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    fn relative<'a>(&self, folder: &'a Path) -> Option<&'a [u8]> {
        key(folder).strip_prefix(key(&self.top))?.strip_prefix(b"/")
    }

    /// The entries of `folder`, if they are kept and it has not changed since.
    pub fn get(&self, folder: &Path) -> Option<impl Iterator<Item = Name<'_>>> {
        let relative = self.relative(folder).filter(|_| !self.is_empty())?;
        let found = rustix::fs::statat(&self.open_top, relative, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let (place, is_used) =
            self.kept.get(&stamp(&found)).filter(|_| found.st_dev == self.top_stat.st_dev)?;
        is_used.store(true, Relaxed);
        Some(names(&self.bytes[place.clone()]))
    }

    /// Call it before `folder` is read through `open`. If its listing can be kept, the result keeps it.
    pub fn keeper(&self, folder: &Path, open: &File) -> Option<impl FnOnce(Listing)> {
        self.relative(folder)?;
        let found = rustix::fs::fstat(open).ok()?;
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(found.st_ctime.try_into().ok()?);
        // `changed` is rounded down.
        let is_settled = changed.elapsed().is_ok_and(|age| age > SETTLED + Duration::from_secs(1));
        (is_settled && found.st_dev == self.top_stat.st_dev)
            .then_some(move |listing| drop(lock(&self.fresh).insert(stamp(&found), listing)))
    }

    /// Whether enough folders had to be read for [`Self::save`] to pay.
    pub fn is_outdated(&self) -> bool {
        lock(&self.fresh).len() >= WORTH_SAVING
    }

    /// Writes the listings that walks have used or read. A folder is left out unless its names, a
    /// line each, are `fit` to be stored.
    pub fn save(&self, fit: impl Fn(&[u8]) -> bool) -> io::Result<()> {
        let mut fresh = std::mem::take(&mut *lock(&self.fresh));
        fresh.retain(|_, listing| {
            fit(&Vec::from_iter(names(&listing.0).map(|it| it.name)).join(&b'\n'))
        });
        let used = self.kept.iter().filter(|(_, (_, is_used))| is_used.load(Relaxed));
        let used = used.map(|(stamp, (place, _))| (stamp, &self.bytes[place.clone()]));
        let mut bytes = Vec::new();
        for (stamp, listing) in used.chain(fresh.iter().map(|(stamp, it)| (stamp, &it.0[..]))) {
            bytes.extend(stamp);
            bytes.extend(u32::try_from(listing.len()).map_err(io::Error::other)?.to_le_bytes());
            bytes.extend(listing);
        }
        bytes.extend(checksum(&bytes));
        replace_private(&self.file, &bytes)
    }
}
