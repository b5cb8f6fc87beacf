//! What waits for the user: live requests, and changes that are held for review.

mod queue;

pub use queue::{Approvals, EXPIRY, Grantor, Pending};
