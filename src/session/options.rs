//! The options that `vetto run` and `vetto tui` share.

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "session_options")]
pub struct Options {
    /// Name the session, for `attach`, `stop`, `undo` and the rest [default: the project's name]
    #[arg(long, value_parser = super::api::parse_name)]
    pub name: Option<String>,
    /// Work in a separate git worktree and branch of this name, and create them if needed
    #[arg(long, value_name = "NAME", value_parser = super::worktrees::parse_name)]
    pub worktree: Option<String>,
    /// Print the plan and start nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Run the probes of `vetto verify` first, and start only if none fails
    #[arg(long)]
    pub verify: bool,
    /// Exit 126 after an unexpected denial, or 125 if denials could not be seen
    #[arg(long)]
    pub fail_on_block: bool,
    /// Do not record the screen; events are still recorded
    #[arg(long)]
    pub no_record: bool,
    /// Save nothing for `vetto diff` and `vetto undo`
    #[arg(long)]
    pub no_undo: bool,
    /// Show live output unredacted; the record is still redacted
    #[arg(long)]
    pub no_redact: bool,
    /// Redact standard output even when it goes to a file or a pipe
    #[arg(long, conflicts_with = "no_redact")]
    pub redact_output: bool,
    #[command(flatten)]
    pub policy: crate::policy::Options,
    #[command(flatten)]
    pub outputs: crate::report::RecordOptions,
}
