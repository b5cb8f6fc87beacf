//! A tmux server of the test's own: type as a person would, and look at the screen.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{Ran, VETTO, World, wait_for};

/// The key that comes before each of vetto's own.
pub const PREFIX: &str = "C-\\";

pub struct Tmux<'a> {
    world: &'a World,
    socket: PathBuf,
}

impl<'a> Tmux<'a> {
    /// Runs `script` in a window of the given size, with `$VETTO` naming the binary. When it
    /// ends, the window shows `exit=CODE` and stays.
    pub fn start(world: &'a World, columns: u16, rows: u16, script: &str) -> Self {
        let tmux = Self {
            world,
            socket: world.root().join(format!("tmux-{}", uuid::Uuid::now_v7().as_u128() as u32)),
        };
        let script = format!("VETTO='{VETTO}'; {script}\necho exit=$?; exec sleep 300");
        let (columns, rows) = (columns.to_string(), rows.to_string());
        tmux.run(&[
            "-u",
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            &columns,
            "-y",
            &rows,
            "sh",
            "-c",
            &script,
        ]);
        tmux
    }

    /// Any tmux command.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        Ran::of(self.world.command("tmux").arg("-S").arg(&self.socket).args(args)).ok()
    }

    /// Keys by their tmux names, such as `C-\`, `Enter` or `y`.
    pub fn keys(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    pub fn text(&self, text: &str) {
        self.run(&["send-keys", "-l", "--", text]);
    }

    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    /// Types `line`, and Enter.
    pub fn enter(&self, line: &str) {
        self.text(line);
        self.keys(&["Enter"]);
    }

    /// The screen, once it shows `text`.
    #[track_caller]
    pub fn wait(&self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// The screen, once its banner asks for `request`, such as `read ~/notes`.
    #[track_caller]
    pub fn wait_for_request(&self, request: &str) -> String {
        self.wait_until(request, |screen| {
            let mut banner = screen.lines().skip_while(|line| !line.contains(" REQUEST "));
            banner.nth(1).is_some_and(|line| line.contains(request))
        })
    }

    /// Waits for `request`, presses `keys` once, and gives the outcome that the record has.
    #[track_caller]
    pub fn answer(&self, request: &str, keys: &[&str]) -> String {
        self.wait_for_request(request);
        let last = |kind| self.world.events_of(kind).pop();
        let is_open = |event: &serde_json::Value| {
            last("approval_resolved").is_none_or(|resolved| resolved["corr"] != event["corr"])
        };
        let asked = wait_for("the request's event", || last("approval_requested").filter(is_open));
        self.keys(keys);
        let resolved = wait_for("the outcome", || {
            let resolved = self.world.events_of("approval_resolved");
            resolved.into_iter().find(|event| event["corr"] == asked["corr"])
        });
        resolved["meta"]["outcome"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn wait_until(&self, what: &str, is_ready: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let screen = self.screen();
            if is_ready(&screen) {
                return screen;
            }
            assert!(
                start.elapsed() < Duration::from_secs(60),
                "no {what:?} on the screen:\n{screen}"
            );
            std::thread::sleep(Duration::from_millis(30));
        }
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.world.command("tmux").arg("-S").arg(&self.socket).arg("kill-server").output();
    }
}
