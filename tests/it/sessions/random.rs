//! A session that is attached, detached, resized and has its client killed at random, beside one that
//! is left alone.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rustix::process::Signal;
use vetto::term::Size;

use super::DETACH;
use crate::support::user::{SIZE, User};
use crate::support::{World, wait_for};

/// Saves each key at once, and prints lines about it while the next disturbance happens.
const PROGRAM: &str = r#"
import os, queue, threading, time, tty
tty.setcbreak(0)
keys = queue.Queue()
def read():
    while key := os.read(0, 1):
        with open("input", "ab") as saved:
            saved.write(key)
        keys.put(key.decode())
threading.Thread(target=read, daemon=True).start()
print("ready", flush=True)
for number, key in enumerate(iter(keys.get, ".")):
    for line in range(12):
        print(f"\x1b[3{line % 7 + 1}m{number}.{line}\x1b[m", f"{key}漢 " * (number * line % 31) + "|", flush=True)
        time.sleep(0.001)
print("finished", flush=True)
keys.get()
"#;

#[derive(Clone, Copy, Debug)]
enum Disturbance {
    Detach,
    TakeOver,
    Kill,
    Resize,
}

fn start(world: &World) -> User<'_> {
    world.write("program.py", PROGRAM);
    world.write("input", "");
    let user = User::start(world, "tui --zoom --name a", "exec python3 program.py");
    user.sees("ready");
    user
}

/// The agent's last screen, and the text of the oldest lines in its scrollback.
fn last_screen(mut user: User) -> [String; 2] {
    let without_status = |screen: String| screen.trim_end().rsplit_once('\n').unwrap().0.to_owned();
    user.types(".");
    user.sees("finished");
    let last = without_status(user.screen());
    user.types("\x1c[g");
    user.sees("1.11");
    user.sees("ready");
    let first = without_status(user.screen());
    user.types("q.");
    assert_eq!(user.exit_code(), Some(0));
    [last, first]
}

#[test]
fn two_hundred_disturbances_change_nothing() {
    use Disturbance::*;
    let size = (40..200_u16, 10..50_u16).prop_map(|(columns, rows)| Size { columns, rows });
    let one = (prop::sample::select(&[Detach, TakeOver, Kill, Resize][..]), size, "[a-z]");
    let plan = prop::collection::vec(one, 200).new_tree(&mut TestRunner::deterministic());
    let plan = plan.unwrap().current();

    let world = World::new();
    let (mut user, mut typed) = (start(&world), String::new());
    for (disturbance, size, key) in &plan {
        typed += key;
        user.types(&format!("{key}{}", if matches!(disturbance, Detach) { DETACH } else { "" }));
        match disturbance {
            Resize => {
                user.resize(*size);
                continue;
            }
            Detach => assert_eq!(user.exit_code(), Some(0)),
            // What a terminal has not handed over yet is its shell's.
            TakeOver => user.delivered(&typed),
            Kill => {
                user.delivered(&typed);
                user.signal(Signal::KILL);
            }
        }
        let next = User::attach(&world, "a", *size);
        next.receives("\x1b[?1049h");
        wait_for("the terminal to be restored", || user.is_in_line_mode().then_some(()));
        user = next;
    }
    user.delivered(&typed);
    let last = User::attach(&world, "a", SIZE);
    last.receives("\x1b[?1049h");
    let disturbed = last_screen(last);
    assert_eq!(world.read("input"), typed.clone() + "..");
    world.vetto(&["audit", "a", "--verify-chain"]).ok();

    let calm = World::new();
    let user = start(&calm);
    user.types(&typed);
    assert_eq!(disturbed, last_screen(user));
}
