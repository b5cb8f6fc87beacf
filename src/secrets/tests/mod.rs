//! What stand-ins keep and lose, and the way back from them.

mod planted;
mod restore;
mod stand_ins;

use super::classify::NOTICE;
use super::{NotUnderstood, Shown, StandIn};

const REAL: &str = "q7Zr2mXv9Lk4Tn8Wb3Yc";

/// The stand-in for `text`, in which `REAL` stands for a token.
fn stand_in(name: &str, text: &str) -> Result<StandIn, NotUnderstood> {
    StandIn::of(name, text.replace("REAL", REAL).as_bytes(), &Shown::default())
}

/// The same without its notice, and with `X` for the mark.
fn shown(name: &str, text: &str) -> String {
    let content = stand_in(name, text).unwrap_or_else(|why| panic!("{text}: {why}")).content;
    let body = content.strip_prefix(NOTICE).map_or(&*content, |rest| rest.trim_start());
    body.replace(super::MARK, "X")
}
