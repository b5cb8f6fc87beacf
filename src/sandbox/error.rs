//! A step of the set-up that failed.

use std::{fmt, io};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

/// Which step failed, why, and what to do about it.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub struct StepError {
    pub step: String,
    pub cause: String,
    #[serde(with = "errno_number")]
    pub errno: Option<Errno>,
    pub fix: Option<String>,
}

impl fmt::Display for StepError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "could not {}: {}", self.step, self.cause)?;
        self.fix.iter().try_for_each(|fix| write!(f, "\nfix: {fix}"))
    }
}

impl From<StepError> for io::Error {
    fn from(error: StepError) -> Self {
        error.errno.map_or_else(|| Self::other(error), Self::from)
    }
}

/// Names the step that a result belongs to, in words that follow "could not".
pub trait During<T> {
    fn during(self, step: impl fmt::Display) -> Result<T, StepError>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: impl fmt::Display) -> Result<T, StepError> {
        self.map_err(|error| {
            let error = error.into();
            StepError {
                step: step.to_string(),
                cause: error.to_string(),
                errno: Errno::from_io_error(&error),
                fix: None,
            }
        })
    }
}

/// Serialises an errno as its number.
mod errno_number {
    use rustix::io::Errno;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(errno: &Option<Errno>, to: S) -> Result<S::Ok, S::Error> {
        errno.map(Errno::raw_os_error).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Errno>, D::Error> {
        Ok(Option::deserialize(from)?.map(Errno::from_raw_os_error))
    }
}
