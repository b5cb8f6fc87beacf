//! Events about the record itself.

use super::is_default;
use crate::event::field::{Operational, record};
use crate::event::{Decision, Digest};

record! {
    /// Pins `screen.cast` up to a full repaint.
    pub struct ScreenCheckpoint {
        /// The byte at which the repaint's line starts, or the file's length for the last checkpoint.
        pub offset: u64,
        /// Seconds since the recording began.
        pub time: f64,
        /// Of the recording's bytes from the previous checkpoint's offset to this one's.
        pub digest: Digest,
    }

    /// Events were dropped. It accounts for the sequence numbers skipped directly before it.
    pub struct EventsLost {
        pub missed: u64,
        /// How many of them were denials.
        #[serde(skip_serializing_if = "is_default")]
        pub denials: u64,
        pub reason: Operational,
    }

    /// Routine events since the last of these that were only counted, because the log had reached
    /// its cap.
    pub struct EventsCounted {
        pub files: u64,
        pub processes: u64,
        pub execs: u64,
    }

    /// Stands in for an event that held a forbidden value.
    pub struct RedactionDrop {
        /// The type of the event that it replaces.
        pub r#type: Operational,
        #[serde(skip_serializing_if = "is_default")]
        pub decision: Option<Decision>,
    }
}
