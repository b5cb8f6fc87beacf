//! Tests that run the real binary in a temporary folder. One program, so that it links once.

mod agents;
mod forensics;
mod manual;
mod network;
mod observe;
mod policy;
mod record;
mod redaction;
mod sandbox;
mod screens;
mod sessions;
mod support;
mod terminal;
mod undo;
mod worktrees;
