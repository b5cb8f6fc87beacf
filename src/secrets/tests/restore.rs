use super::super::{MARK, RestoreError, restore};
use super::stand_in;

const DOTENV: &str =
    "# Shop\nPORT=1 # usual\n\n# old: sunshine\nAPI_KEY='one'\nDB=pg://u:two@h:1/a\n# end\n";

/// What `real` becomes when `edit` is made to its stand-in, in which `X` is the mark.
fn edited(name: &str, real: &str, edit: impl Fn(&str) -> String) -> Result<String, RestoreError> {
    let draft = edit(&stand_in(name, real).unwrap().content.replace(MARK, "X")).replace('X', MARK);
    let restored = restore(name, real.as_bytes(), draft.as_bytes())?;
    Ok(String::from_utf8(restored).unwrap().replace(MARK, "X"))
}

#[test]
fn an_edit_keeps_the_real_values_and_the_comments() {
    assert_eq!(
        edited(".env", DOTENV, |it| format!("{it}B=1\n")).unwrap(),
        format!("{DOTENV}B=1\n")
    );
    for (from, to) in [("PORT=1", "PORT=22"), ("h:1/a", "h:2/b"), ("\nDB=", "\nB=1\nDB=")] {
        let restored = edited(".env", DOTENV, |it| it.replace(from, to));
        assert_eq!(restored.unwrap(), DOTENV.replace(from, to));
    }
    let unended = "\u{feff}A_KEY=one\r\n# end";
    let restored = edited(".env", unended, |it| format!("{it}B=1\r\n"));
    assert_eq!(restored.unwrap(), format!("{unended}\r\nB=1\r\n"));
    let restored = edited(".npmrc", "_authToken=sunshine\n", |it| format!("{it}a=1\n"));
    assert_eq!(restored.unwrap(), "_authToken=sunshine\na=1\n");
}

#[test]
fn a_moved_stand_in_stays_one_and_the_real_value_is_not_lost() {
    for (from, to, old) in [
        ("API_KEY", "VITE_A", "API_KEY='one'"),
        ("@h:", "@h.example:", "DB=pg://u:two@h:1/a"),
        ("h:1/a", "h:1/a?host=other", "DB=pg://u:two@h:1/a"),
        ("h:1/a", "h:1@other/a", "DB=pg://u:two@h:1/a"),
    ] {
        let restored = edited(".env", DOTENV, |it| it.replace(from, to)).unwrap();
        let changed = restored.lines().find(|line| line.contains(to)).unwrap();
        assert!(
            changed.contains('X') && restored.ends_with(&format!("review: {old}\n")),
            "{restored}"
        );
    }
    let onto_plain = edited(".env", DOTENV, |it| it.replace("PORT=1", "PORT=X"));
    assert_eq!(onto_plain, Err(RestoreError::WouldLose("PORT".into())));
    let wrapped = edited(".env", DOTENV, |it| it.replace("PORT=1", "VITE_A=\"") + "\"\n").unwrap();
    assert!(wrapped.contains("VITE_A=\"\n\nAPI_KEY='X'\nDB=pg://u:X@h:1/a\n\"\n"), "{wrapped}");
}

#[test]
fn the_items_of_a_list_keep_their_own_values() {
    let real = r#"[{"host":"a","token":"one"}, /* b */ {"host":"b","token":"two"}]"#;
    let json = |draft: &'static str| edited("secrets.json", real, |_| draft.into());
    let swapped = json(r#"[{"host":"b","token":"X-2"}, {"host":"a","token":"X"}]"#).unwrap();
    assert_eq!(
        swapped,
        "[{\"host\":\"b\",\"token\":\"two\"}, {\"host\":\"a\",\"token\":\"one\"}] /* b */\n"
    );
    assert_eq!(json(r#"[{"token":"X"}]"#), Err(RestoreError::WouldLose("token".into())));
    assert_eq!(json(r#"{"token":["X","X","X-2"]}"#), Err(RestoreError::Repeated("token".into())));
}

#[test]
fn an_addition_never_overrides_or_spoils_a_real_value() {
    let doubled = edited(".npmrc", "//h/:_authToken=sunshine\n", |it| it.repeat(2));
    assert_eq!(doubled, Err(RestoreError::NoPlace));
    assert_eq!(edited("master.key", "sunshine", |_| "new\n".into()), Err(RestoreError::NoPlace));
}
