//! Writes protected files on the host, atomically, so that they stay read-only in every session.
//!
//! A rename detaches the mounts over the file that it replaces, but keeps those over the file that
//! it moves. So before the rename, each running session is asked to mount the new file. A session
//! listens for that on a socket in `$VETTO_HOME/running`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

use super::Content;
use crate::fs::{FileMode, Folder, create_private_dir, parent_and_name, temporary_name};
use crate::policy::{Entry, Exposure, Places, View};
use crate::sandbox::Control;
use crate::sys::procfs::{own_name, umask};

/// How long a session gets to answer. One that is stopped still watches the file when it goes on.
const TIMEOUT: Duration = Duration::from_secs(1);

/// Makes `content` the content of `path`. A file gets `mode`, or else keeps the mode that it has.
pub fn put(places: &Places, path: &Path, content: &Content, mode: Option<u32>) -> io::Result<()> {
    let (parent, name) = parent_and_name(path)?;
    if *content == Content::Absent {
        return Folder::open(parent).and_then(|folder| folder.unlink(name)).or_else(ignore_missing);
    }
    // In the home it may be a login.
    let is_private = path.starts_with(&places.home) && !path.starts_with(&places.project);
    let most = if is_private { 0o700 } else { 0o777 & !umask(None) };
    let folder = Folder::create(parent, most)?;
    let temporary = temporary_name();
    let temporary = OsStr::new(&temporary);
    if let Content::File { bytes, executable } = content {
        let old = folder.metadata(name).filter(|it| it.is_file()).map(|it| it.mode());
        let mode = with_executable(mode.or(old).unwrap_or(most & 0o666), *executable);
        folder.replace(temporary, FileMode::Exact(mode), |file| file.write_all(bytes))?;
    } else {
        folder.symlink(temporary, Path::new(OsStr::from_bytes(content.bytes())))?;
    }
    replace(places, &folder, temporary, name)
}

/// Moves the file `from`, which nothing has open for writing, to `path`. Fails across file systems.
pub fn put_inode(places: &Places, path: &Path, from: &Path) -> io::Result<()> {
    let ((parent, name), (from_folder, from_name)) =
        (parent_and_name(path)?, parent_and_name(from)?);
    let (folder, temporary) = (Folder::open(parent)?, temporary_name());
    Folder::open(from_folder)?.rename(from_name, &folder, temporary.as_ref())?;
    replace(places, &folder, temporary.as_ref(), name)
}

fn replace(places: &Places, folder: &Folder, temporary: &OsStr, name: &OsStr) -> io::Result<()> {
    ask_sessions_to_mount(places, &folder.path().join(temporary), &folder.path().join(name));
    folder.rename(temporary, folder, name).inspect_err(|_| _ = folder.unlink(temporary))
}

pub fn ignore_missing(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

/// `mode` changed so that those who may read may also execute, or so that nobody may.
pub fn with_executable(mode: u32, executable: bool) -> u32 {
    if (mode & 0o100 != 0) == executable {
        mode
    } else if executable {
        mode | (mode & 0o444) >> 2
    } else {
        mode & 0o666
    }
}

fn sockets(places: &Places) -> PathBuf {
    places.vetto_home.join("running")
}

fn ask_sessions_to_mount(places: &Places, temporary: &Path, path: &Path) {
    // By descriptor, since a socket's address is too short for a deep path.
    let Ok(folder) = File::open(sockets(places)) else { return };
    let request = [temporary, path].map(|it| it.as_os_str().as_bytes()).join(&0);
    for entry in std::fs::read_dir(own_name(&folder)).into_iter().flatten().flatten() {
        let ask = || {
            let mut session = UnixStream::connect(entry.path())?;
            session.set_read_timeout(Some(TIMEOUT))?;
            session.write_all(&request)?;
            session.shutdown(Shutdown::Write)?;
            session.read(&mut [0])
        };
        // A socket is bound before it listens, so a new one refuses connections for a moment.
        let is_old = || {
            entry
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|it| it.elapsed().is_ok_and(|age| age > TIMEOUT))
        };
        if ask().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) && is_old() {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// Answers the requests of [`put`] for one session, until it is dropped.
pub struct MountListener {
    path: PathBuf,
    listener: Arc<UnixListener>,
}

impl MountListener {
    pub fn start(view: Arc<ArcSwap<View>>, control: Control) -> io::Result<Self> {
        let (folder, name) = (sockets(&view.load().places), uuid::Uuid::now_v7().to_string());
        let open = File::open(&folder)
            .or_else(|_| create_private_dir(&folder).and(File::open(&folder)))?;
        let listener = Arc::new(UnixListener::bind(Path::new(&own_name(&open)).join(&name))?);
        let requests = listener.clone();
        std::thread::Builder::new().name("remount".into()).spawn(move || {
            for mut peer in requests.incoming().map_while(Result::ok) {
                // If this fails, the file is still watched.
                let _ = answer(&mut peer, &view.load(), &control);
            }
        })?;
        Ok(Self { path: folder.join(name), listener })
    }
}

impl Drop for MountListener {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
        let _ = rustix::net::shutdown(&*self.listener, rustix::net::Shutdown::Both);
    }
}

/// Gives the temporary file of a request the mount that the file to be replaced has.
fn answer(peer: &mut UnixStream, view: &View, control: &Control) -> io::Result<()> {
    let mut request = Vec::new();
    peer.set_read_timeout(Some(TIMEOUT))?;
    peer.take(2 * libc::PATH_MAX as u64).read_to_end(&mut request)?;
    let mut paths = request.split(|&byte| byte == 0).map(|it| Path::new(OsStr::from_bytes(it)));
    if let (Some(temporary), Some(path)) = (paths.next(), paths.next())
        && let Some(entry) = view.entry(path)
        && matches!(entry.exposure, Exposure::Read | Exposure::StandIn(_) | Exposure::Hidden)
        && temporary.parent().is_some_and(|it| Some(it) == path.parent() && view.is_exposed(it))
    {
        control.expose(&[Entry { path: temporary.to_owned(), ..entry.clone() }])?;
    }
    Ok(())
}
