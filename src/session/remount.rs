//! Keeps granted files current. A mount shows one inode, so a file that the host saves by rename
//! has to be mounted again.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::policy::{Entry, Exposure, Source, View};
use crate::sandbox::Control;
use crate::sys::lock;

pub struct Remounter {
    view: Arc<ArcSwap<View>>,
    control: Control,
    /// Made with its thread for the first such grant; most sessions have none.
    watcher: Mutex<Option<Arc<OwnedFd>>>,
}

fn is_granted_file(entry: &Entry) -> bool {
    matches!(entry.exposure, Exposure::Read | Exposure::Write)
        && entry.rule.source > Source::Preset
        && entry.path.symlink_metadata().is_ok_and(|found| found.is_file())
}

impl Remounter {
    pub fn new(view: Arc<ArcSwap<View>>, control: Control) -> Self {
        Self { view, control, watcher: Mutex::default() }
    }

    /// Watches those of `entries` that the user granted as single files.
    pub fn watch(&self, entries: &[Entry]) -> io::Result<()> {
        let files =
            entries.iter().filter(|entry| self.control.has_mounts() && is_granted_file(entry));
        for folder in files.filter_map(|entry| entry.path.parent()) {
            let mut slot = lock(&self.watcher);
            let watcher = slot.take().map_or_else(|| self.start(), Ok)?;
            // A folder that cannot be listed cannot be watched, and its file is still granted.
            let _ = inotify::add_watch(
                slot.insert(watcher),
                folder,
                WatchFlags::MOVED_TO | WatchFlags::CREATE,
            );
        }
        Ok(())
    }

    fn start(&self) -> io::Result<Arc<OwnedFd>> {
        let watcher = Arc::new(inotify::init(CreateFlags::CLOEXEC)?);
        let (events, view, control) = (watcher.clone(), self.view.clone(), self.control.clone());
        std::thread::Builder::new().name("granted files".into()).spawn(move || {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut events = inotify::Reader::new(&events, &mut buffer);
            while let Ok(name) = rustix::io::retry_on_intr(|| {
                events.next().map(|event| event.file_name().map(ToOwned::to_owned))
            }) {
                let name = name.as_ref().map(|name| OsStr::from_bytes(name.as_bytes()));
                remount(&view.load(), &control, name);
            }
        })?;
        Ok(watcher)
    }
}

fn remount(view: &View, control: &Control, name: Option<&OsStr>) {
    // Within a folder that is itself mounted, the new file shows without help.
    let alone =
        |entry: &Entry| entry.path.ancestors().skip(1).all(|folder| view.entry(folder).is_none());
    let named = view.entries().iter().filter(|entry| entry.path.file_name() == name);
    for entry in named.filter(|entry| is_granted_file(entry) && alone(entry)) {
        // On a failure the sandbox sees less, never more.
        let _ = control.uncover(&entry.path).and(control.expose(std::slice::from_ref(entry)));
    }
}
