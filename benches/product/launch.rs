//! What a session costs before and after its command.

use crate::harness::{Home, Target, interleaved, median_times, row, time, time_to_exit};

const BWRAP: &str = "bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc \
    --tmpfs /tmp true";
const NONO: &str = "nono run -s --allow-cwd -- true";

pub fn run() {
    let home = Home::new();
    home.write_tree(50);
    let peer = |line: &str| home.command(&line.split(' ').collect::<Vec<_>>());
    let session = || home.session(&[], &["true"]);

    let [ours, bwrap, nono] = median_times(41, [session(), peer(BWRAP), peer(NONO)]);
    let work = "`vetto run -- true`, with its record";
    row(work, "s", ours, ("bwrap", bwrap), Target::AtMost(2.0));
    row(work, "s", ours, ("nono", nono), Target::AtMost(1.0 / 3.0));

    let namesake = std::env::var("PEER_VETTO").unwrap_or_default();
    let mut commands =
        [session(), peer("srt true"), home.command(&[&namesake, "--tui", "none", "--", "true"])];
    // Its version 0.6.5 runs the command, and then exits 125.
    let codes = [&[0][..], &[0], &[0, 125]];
    let [ours, srt, namesake] =
        interleaved(5, |which| time_to_exit(&mut commands[which], codes[which]));
    row(work, "s", ours, ("srt", srt), Target::None);
    row(work, "s", ours, ("the crate vetto", namesake), Target::None);

    if let Some(real) = Home::with_real_tree() {
        real.settle();
        let nono = real.command(&Vec::from_iter(NONO.split(' ')));
        let first = time(&mut real.session(&[], &["true"]));
        let [ours, nono] = median_times(41, [real.session(&[], &["true"]), nono]);
        row("the same in the real tree", "s", ours, ("nono", nono), Target::AtMost(0.5));
        row("the first time there", "s", first, ("nono", nono), Target::None);
    }

    let large = Home::new();
    large.write_tree(100_000);
    large.settle();
    let walk = large.command(&["rg", "--files", "--no-ignore", "--hidden"]);
    let [small, large, walk] = median_times(11, [session(), large.session(&[], &["true"]), walk]);
    row(
        "what 100,000 files add to it",
        "s",
        large - small,
        ("`rg --files`", walk),
        Target::AtMost(1.5),
    );
}
