//! File operations that stay safe while an agent changes the same folders: they follow no link
//! that it could have planted, and they replace a file atomically.
//!
//! | To | Use |
//! |---|---|
//! | Read one file that an agent can reach | [`read_no_symlinks`], [`open_no_symlinks`] |
//! | Work in a folder that an agent can write to | `Folder` |
//! | Search whole trees | `walk`, with `Listings` |
//! | Write a file in vetto's own home | [`replace_private`], [`open_private`] |
//! | Save a file's content | `Blobs` |
//! | Write a file that the user named | [`Destination`] |

#[cfg(target_os = "linux")]
mod blobs;
mod case;
#[cfg(target_os = "linux")]
mod folder;
#[cfg(target_os = "linux")]
mod listings;
mod metadata;
mod open;
mod path;
mod private;
mod replace;
#[cfg(all(test, target_os = "linux"))]
mod tests;
#[cfg(target_os = "linux")]
mod tree;
#[cfg(target_os = "linux")]
mod walk;

#[cfg(target_os = "linux")]
pub use blobs::{Blob, Blobs, Content, hard_link};
pub use case::{fold_case, ignores_case};
#[cfg(target_os = "linux")]
pub use folder::Folder;
#[cfg(target_os = "linux")]
pub use listings::Listings;
pub use metadata::{born_at, changed_at, identity_if_linked, set_executable};
pub use open::{
    has_no_links, open_beneath, open_no_symlinks, read_beneath, read_no_symlinks, relative,
};
pub use path::{Route, ancestors, key, normalize, parent_and_name, real_path, split_name};
pub use private::{create_private, create_private_dir, open_private, replace_private};
pub use replace::{Destination, FileMode, is_temporary_name, temporary_name};
#[cfg(target_os = "linux")]
pub use tree::{move_tree, regular_files, remove_older_than, remove_tree};
#[cfg(target_os = "linux")]
pub use walk::{Found, Hit, walk};
