use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::*;

/// A folder with the links `file-link` and `folder-link`, and the file outside it that they lead to.
fn with_links() -> (TempDir, Folder, PathBuf) {
    let top = tempfile::tempdir().unwrap();
    let real = top.path().canonicalize().unwrap();
    let (folder, outside) = (Folder::trusted(&real.join("in")).unwrap(), real.join("out/file"));
    fs::create_dir(real.join("out")).unwrap();
    fs::write(&outside, "outside").unwrap();
    symlink("../out/file", real.join("in/file-link")).unwrap();
    symlink("../out", real.join("in/folder-link")).unwrap();
    (top, folder, outside)
}

fn mode(path: &Path) -> u32 {
    path.symlink_metadata().unwrap().mode() & 0o777
}

#[test]
fn nothing_is_read_through_a_link_or_from_outside() {
    let (_top, folder, _) = with_links();
    for path in ["file-link", "folder-link/file", "../out/file"] {
        assert_eq!(fs::read(folder.path().join(path)).unwrap(), b"outside");
        assert_eq!(folder.read(path).unwrap(), None, "{path}");
        assert!(folder.open_file(path).is_err() && folder.append(path.as_ref()).is_err(), "{path}");
    }
    assert!(read_no_symlinks(&folder.path().join("folder-link/file"), 100).is_err());
    assert!(Folder::create(&folder.path().join("folder-link/new"), 0o700).is_err());
    assert!(regular_files(&folder, Path::new("")).unwrap().is_empty());
}

#[test]
fn a_write_replaces_a_link_and_leaves_its_target() {
    let writes: [fn(&Folder, &str) -> io::Result<()>; 2] = [
        |folder, name| folder.write(name, b"new"),
        |folder, name| replace_private(&folder.path().join(name), b"new"),
    ];
    for write in writes {
        let (_top, folder, outside) = with_links();
        fs::hard_link(&outside, folder.path().join("hard-link")).unwrap();
        for name in ["file-link", "hard-link"] {
            let path = folder.path().join(name);
            assert!(create_private(&path).is_err());
            assert!(Destination::open(&path).unwrap().check_writable().is_err());
            write(&folder, name).unwrap();
            assert_eq!(folder.read(name).unwrap().unwrap(), b"new");
        }
        folder.write("folder-link/file", b"new").unwrap();
        assert_eq!(fs::read(outside).unwrap(), b"outside");
    }
}

#[test]
fn a_write_keeps_the_mode_in_a_new_inode() {
    let (_top, folder, _) = with_links();
    let path = folder.path().join("script");
    let inode = || path.metadata().unwrap().ino();
    folder.write("script", b"first").unwrap();
    assert_eq!(mode(&path), 0o600);
    fs::set_permissions(&path, Permissions::from_mode(0o754)).unwrap();

    let first = inode();
    folder.write("script", b"third").unwrap();
    assert_eq!((inode() == first, mode(&path)), (false, 0o754));
    replace_private(&path, b"fourth").unwrap();
    assert_eq!(mode(&path), 0o600);
}

#[test]
fn a_failed_replacement_leaves_the_old_file_and_no_other() {
    let (_top, folder, _) = with_links();
    folder.write("file", b"old").unwrap();
    let fail = |file: &mut fs::File| file.write_all(b"half").and(Err(io::Error::other("full")));
    assert!(folder.replace("file".as_ref(), FileMode::Keep, fail).is_err());
    assert_eq!(folder.read("file").unwrap().unwrap(), b"old");
    assert_eq!(folder.list().unwrap().len(), 3);
}

#[test]
fn trees_merge_and_are_removed_whatever_their_permissions() {
    let (_top, folder, outside) = with_links();
    for path in ["from/tree/both", "from/tree/locked/new", "to/tree/both/old", "to/tree/kept"] {
        folder.write(path, path.as_bytes()).unwrap();
    }
    folder.ensure_symlink(Path::new("from/tree/link"), outside.parent().unwrap()).unwrap();
    let locked = folder.path().join("from/tree/locked");
    fs::set_permissions(locked, Permissions::from_mode(0o000)).unwrap();

    let [from, to] = ["from", "to"].map(|name| folder.subfolder(name).unwrap());
    move_tree(&from, "tree".as_ref(), &to).unwrap();
    let mut files = regular_files(&folder, Path::new("")).unwrap();
    files.sort();
    assert_eq!(files, ["to/tree/both", "to/tree/kept", "to/tree/locked/new"].map(PathBuf::from));
    remove_tree(&to, "tree".as_ref()).unwrap();
    assert!(to.list().unwrap().is_empty() && outside.exists());
}

#[test]
fn the_short_way_to_a_real_path_sees_every_link() {
    let (_top, folder, outside) = with_links();
    symlink("nowhere", folder.path().join("dead-link")).unwrap();
    for linked in ["file-link", "folder-link", "folder-link/file", "folder-link/new", "dead-link"] {
        assert!(!has_no_links(&folder.path().join(linked)), "{linked}");
    }
    for plain in [".", "missing/deeper", "../out/file", "../out/file/beneath"] {
        assert!(has_no_links(&folder.path().join(plain)), "{plain}");
    }
    assert_eq!(real_path(&folder.path().join("file-link")), outside);
    assert_eq!(real_path(&folder.path().join("../out/./file")), outside);
}

#[test]
fn spellings_fold_to_one_form_and_trying_an_empty_folder_leaves_nothing() {
    assert_eq!(fold_case("DONNE\u{301}ES".as_bytes()), fold_case("données".as_bytes()));
    assert_ne!(fold_case(b"donnees"), fold_case("données".as_bytes()));
    let folder = tempfile::tempdir().unwrap();
    std::fs::File::open(folder.path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(!ignores_case(folder.path(), false));
    assert_eq!(folder.path().metadata().unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
    assert!(!ignores_case(folder.path(), true));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
