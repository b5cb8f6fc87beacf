//! File operations that stay safe while an agent changes the same folders: they follow no link
//! that it could have planted, and a file is replaced all at once.

mod files;
mod path;

pub use files::*;
pub use path::*;
