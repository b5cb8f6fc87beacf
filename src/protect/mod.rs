//! Files that the host runs later, outside the sandbox, such as git hooks and an agent's settings.
//!
//! | Question | Where |
//! |---|---|
//! | Which paths are protected? | `rules`; `named` for those that a setting names; `scan` and `refresh` mount them read-only |
//! | What becomes of a call on one? | `guard` |
//! | Which changes need no approval? | `judge`, by content; `origins`, by where git got it |
//! | Where do the others wait? | `held`, until `host` writes them |
//! | What if a change got past? | `journal`, `sweep` and `recover` |

mod content;
mod describe;
pub mod guard;
mod held;
mod host;
mod journal;
mod judge;
mod lists;
mod named;
mod origins;
mod recover;
mod refresh;
mod rules;
mod scan;
mod sweep;

pub use content::Content;
pub use describe::describe;
use describe::list_paths;
pub use held::{Change, Held};
pub use recover::recover;
pub use refresh::Refresher;
pub use rules::protection;
pub use scan::{protect_found, warn_of_unwatched_checkouts};

/// The version of the formats of held changes and journals.
const FORMAT: u32 = 1;
