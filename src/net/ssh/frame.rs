//! The frames in which the broker answers `vetto __ssh`: a kind, a 16-bit length, and the bytes.

pub const STARTED: u8 = 0;
pub const OUTPUT: u8 = 1;
pub const ERRORS: u8 = 2;
pub const EXIT: u8 = 3;
/// What ssh exits with when it fails itself.
pub const FAILED: u8 = 255;
pub const CHUNK: usize = 32 * 1024;
