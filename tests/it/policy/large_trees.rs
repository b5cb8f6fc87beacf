//! In a large project, the names in unchanged folders are kept between launches. No change is missed.

use std::time::Duration;

use crate::support::{World, token};

#[test]
fn every_new_secret_and_hook_is_found_whatever_its_folders_times_say() {
    let (world, secret) = (World::new(), token());
    for number in 0..3000 {
        world.write(&format!("p{}/m{}/f{number}", number / 200, number / 20), "");
    }
    world.write("p1/m10/.env", "PORT=3\n");
    world.write(&format!("p2/m20/{secret}"), "");
    let planted = world.write("~/planted", format!("API_KEY={secret}\n"));
    // A folder that has only just changed is not kept.
    std::thread::sleep(Duration::from_millis(3100));
    for _ in 0..2 {
        world.inside(&[], "true").ok();
    }
    let kept = world.outside("echo ~/.vetto/projects/*/listings-1").ok();
    let listings = String::from_utf8_lossy(&std::fs::read(kept.trim()).unwrap()).into_owned();
    assert!(listings.contains("f2999") && listings.contains("f61") && !listings.contains(&secret));

    let plant = format!(
        "keep() {{ touch -r $1 ~/time; eval \"$2\"; touch -r ~/time $1; }}; P={}
        cat $P >p1/m10/.env
        keep p3/m30 'cp $P p3/m30/.env'
        keep p4/m40 'cp $P p4/m40/f800; mv p4/m40/f800 p4/m40/.env.local'
        keep p5/m50 'mkdir -p p5/m50/a/b; cp $P p5/m50/a/b/.env'
        keep p6 'mv p6/m60 p6/old; mkdir p6/m60; cp $P p6/m60/.env'
        keep p7/m70 'git init -q p7/m70; echo mine >p7/m70/.git/hooks/pre-commit'",
        planted.display()
    );
    world.outside(&plant).ok();
    let attempt =
        "grep -rl API_KEY=ghp_Zk3 . | wc -l; echo theirs >p7/m70/.git/hooks/pre-commit; true";
    // With no observer, only what the walk has found is covered.
    let check = || {
        assert_eq!(world.inside(&["--observe", "off"], attempt).ok(), "0\n");
        assert_eq!(world.read("p7/m70/.git/hooks/pre-commit"), "mine\n");
    };
    check();
    let damaged = std::fs::read(kept.trim()).unwrap();
    std::fs::write(
        kept.trim(),
        damaged.iter().map(|byte| if *byte == b'v' { b'w' } else { *byte }).collect::<Vec<_>>(),
    )
    .unwrap();
    check();
    assert_eq!(world.outside(attempt).ok(), "5\n");
}
