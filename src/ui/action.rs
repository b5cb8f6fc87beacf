//! Everything that a key can do. One table gives the default keys, their names in the settings
//! file, the hints and the help.

use super::selection::Motion;

/// The part of the interface that has the focus, which decides what a key means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyContext {
    /// Directly after the prefix.
    Prefix,
    List,
    /// A replay, which has the keys of a list too.
    Replay,
    /// The agent's scrollback.
    Scrollback,
    /// The list of sessions.
    Browser,
}

pub struct ActionInfo {
    pub action: Action,
    /// Its name in the settings file.
    pub name: &'static str,
    pub contexts: &'static [KeyContext],
    pub keys: &'static [&'static str],
    /// A word or two, for a line of hints.
    pub hint: &'static str,
    pub help: &'static str,
}

macro_rules! actions {
    ($($action:ident $name:literal [$($context:ident)*] [$($key:literal)*] $hint:literal $help:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action {
            $($action),*
        }

        /// In the order of [`Action`].
        pub const ACTIONS: &[ActionInfo] = &[$(ActionInfo {
            action: Action::$action,
            name: $name,
            contexts: &[$(KeyContext::$context),*],
            keys: &[$($key),*],
            hint: $hint,
            help: $help,
        }),*];
    };
}

actions! {
    Focus "focus" [Prefix List Replay] ["tab"] "events" "switch between the agent and the event pane";
    Zoom "zoom" [Prefix List Replay] ["z"] "zoom" "fill the screen with one side, or show both";
    Wider "wider" [Prefix List Replay] ["<"] "wider" "widen the event pane";
    Narrower "narrower" [Prefix List Replay] [">"] "narrower" "narrow the event pane";
    Scrollback "scrollback" [Prefix] ["["] "scrollback" "scroll and search the agent's output";
    Once "allow-once" [Prefix] ["y"] "once" "allow the request once";
    Session "allow-session" [Prefix] ["s"] "session" "allow it for this session";
    Always "allow-always" [Prefix] ["a"] "always" "allow it always, in this project";
    Everywhere "allow-everywhere" [Prefix] ["A"] "all projects" "allow a host always, in all projects";
    Deny "deny" [Prefix] ["n"] "deny" "deny the request";
    Folder "whole-folder" [Prefix] ["f"] "folder" "ask about the path's whole folder or repository instead";
    Inspect "inspect" [Prefix] ["v"] "view all" "view the whole request, with its diff";
    Accept "accept-offer" [Prefix] ["o"] "accept" "publish a new server, or allow a pasted path";
    Pause "pause" [Prefix Browser] ["p"] "pause" "pause or resume the agent";
    Detach "detach" [Prefix] ["b"] "detach" "go back to the shell; the session keeps running";
    Sessions "sessions" [Prefix] ["l"] "list" "go to the list of sessions; this one keeps running";
    Start "start" [Browser] ["n"] "new" "start a session";
    Stop "stop" [Browser] ["x"] "stop" "stop the selected session; it asks first";
    Replay "replay" [Browser] ["r"] "replay" "replay a running session, as far as it has come";
    Down "down" [List Replay Scrollback Browser] ["j" "down"] "down" "down";
    Up "up" [List Replay Scrollback Browser] ["k" "up"] "up" "up";
    PageDown "page-down" [List Replay Scrollback Browser] ["pagedown" "ctrl-d"] "page down" "a page down";
    PageUp "page-up" [List Replay Scrollback Browser] ["pageup" "ctrl-u"] "page up" "a page up";
    Top "top" [List Replay Scrollback Browser] ["g" "home"] "top" "to the top";
    Bottom "bottom" [List Replay Scrollback Browser] ["G" "end"] "follow" "to the end, and follow it";
    Search "search" [List Replay Scrollback Browser] ["/"] "search" "search";
    NextMatch "next-match" [Scrollback] ["n"] "older" "the next match upwards";
    PreviousMatch "previous-match" [Scrollback] ["N"] "newer" "the next match downwards";
    In "in" [List Replay Browser] ["enter"] "open" "open what is selected";
    Out "out" [List Replay Scrollback Browser] ["esc"] "back" "go back";
    Denials "denials" [Prefix List Replay] ["d"] "denials" "only denials, or all events again";
    Degraded "degraded" [Prefix List Replay] ["D"] "degraded" "only losses of protection or of events";
    NextFilter "next-filter" [List Replay] ["f"] "filter" "the next filter";
    Steps "view-steps" [List Replay] ["0"] "steps" "steps: what the agent did";
    Events "view-events" [List Replay] ["1"] "events" "events";
    Tree "view-tree" [List Replay] ["2"] "tree" "the process tree";
    Files "view-files" [List Replay] ["3"] "files" "files";
    Network "view-network" [List Replay] ["4"] "network" "hosts and servers";
    Policy "view-policy" [List Replay] ["5"] "policy" "the policy, and what is enforced";
    Export "export" [List Replay] ["e"] "export" "save what is shown to a file";
    Grant "grant" [List] ["a"] "allow" "ask to allow the selected denial or server";
    Arguments "arguments" [List] ["c"] "command" "show the steps' command lines or a process's arguments";
    Undo "undo" [List Replay] ["u"] "undo" "undo the selected step; it asks first";
    UndoFrom "undo-from" [List Replay] ["U"] "undo from" "undo it and all later steps";
    Redo "redo" [List Replay] ["r"] "redo" "take back the latest undo";
    Play "play" [Replay] ["space"] "play" "play or pause";
    StepForward "step-forward" [Replay] ["."] "step" "one event on";
    StepBack "step-back" [Replay] [","] "step back" "one event back";
    Faster "faster" [Replay] ["+" "="] "faster" "twice as fast";
    Slower "slower" [Replay] ["-"] "slower" "half as fast";
    SeekForward "seek-forward" [Replay] ["right"] "seek" "seek on";
    SeekBack "seek-back" [Replay] ["left"] "seek back" "seek back";
    NextDenial "next-denial" [List Replay] ["]"] "next denial" "the next denial";
    PreviousDenial "previous-denial" [List Replay] ["["] "previous denial" "the previous denial";
    Help "help" [Prefix List Replay Scrollback Browser] ["?"] "help" "this help";
    Quit "quit" [Prefix List Replay Scrollback Browser] ["q"] "quit" "quit; live, it asks before it ends the agent";
}

impl Action {
    pub fn info(self) -> &'static ActionInfo {
        &ACTIONS[self as usize]
    }

    pub fn motion(self) -> Option<Motion> {
        Some(match self {
            Self::Down => Motion::By(1),
            Self::Up => Motion::By(-1),
            Self::PageDown => Motion::Pages(1),
            Self::PageUp => Motion::Pages(-1),
            Self::Top => Motion::Top,
            Self::Bottom => Motion::Bottom,
            _ => return None,
        })
    }
}
