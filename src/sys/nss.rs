//! Name lookups in a build that is linked statically with glibc.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Keeps lookups to the services that are linked in. Any other that `/etc/nsswitch.conf` names
/// would be loaded from the host, with a second and perhaps different glibc.
pub fn use_built_in_services() {
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both arguments are C strings, which glibc only reads.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
