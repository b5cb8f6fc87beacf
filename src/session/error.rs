//! Why a session did not start, or could not be closed.

use std::io;

use crate::policy::{self, Observation, Tier};
use crate::sandbox::StepError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}: command not found")]
    NotFound(String),
    #[error("{}\nor: start with less protection, with `{}`", .0.cause, .0.options())]
    Unavailable(Box<Downgrade>),
    #[error(transparent)]
    Sandbox(#[from] StepError),
    #[error(transparent)]
    Policy(#[from] policy::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Another part's error, which names its own cause.
    #[error(transparent)]
    Part(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(super) fn part(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Part(Box::new(error))
    }

    /// 127 for a command that is not there, and 125 for the rest.
    pub fn exit_code(&self) -> u8 {
        if matches!(self, Self::NotFound(_)) { 127 } else { 125 }
    }
}

/// The most that this host gives, where that is less than was asked for.
#[derive(Debug)]
pub struct Downgrade {
    pub cause: StepError,
    pub tier: Tier,
    pub observe: Observation,
}

impl Downgrade {
    /// The options that ask for it.
    pub fn options(&self) -> String {
        let tier = (self.tier != Tier::Full).then(|| format!("--tier {}", self.tier));
        let observe =
            (self.observe != Observation::Full).then(|| format!("--observe {}", self.observe));
        tier.into_iter().chain(observe).collect::<Vec<_>>().join(" ")
    }
}
