use hyper::Request;

use super::choice::{Choice, Wanted};
use crate::policy::Grant;
use crate::policy::hosts::{ServerCredential, ServerKind, Target};

fn credential(base: &str) -> ServerCredential {
    ServerCredential {
        name: "T".into(),
        base: base.parse().unwrap(),
        header: "authorization".into(),
        value: "Bearer x".into(),
        kind: ServerKind::Registry,
        needs_approval: false,
    }
}

/// `line` is a method and a path at `https://a.test`, and perhaps a header's name.
fn wanted(line: &str) -> Wanted {
    let words = Vec::from_iter(line.split(' '));
    let request = Request::builder().method(words[0]).uri(words[1]);
    let request = words[2..].iter().fold(request, |request, name| request.header(*name, "PUT"));
    Wanted::new(&Target::parse("a.test", Some(443)).unwrap(), true, &request.body(()).unwrap())
}

#[test]
fn a_registry_s_credential_goes_only_to_reads_beneath_its_url() {
    let added = |line| wanted(line).choose(&credential("a.test/npm/"), &[]) == Choice::Add;
    for line in
        ["GET /npm", "HEAD /npm/@a%2fb?x=/../", "POST /npm/-/npm/v1/security/advisories/bulk"]
    {
        assert!(added(line), "{line}");
    }
    for line in [
        "GET /",
        "GET /npm2/x",
        "GET /npm%2fx",
        "GET /npm/../x",
        "GET /npm/%2e%2E/x",
        "GET /npm/a%2f..%2f..%2fx",
        "GET /npm/%252e%252e/x",
        "GET /npm/a%5c..%5c..%5cx",
        "GET /npm/..;/x",
        "GET /npm/%c0%ae%c0%ae/x",
        "PUT /npm/x",
        "POST /npm/-/npm/v1/tokens?/git-upload-pack",
        "GET /npm/x X-HTTP-Method-Override",
        "GET /npm/x?_method=DELETE",
        "GET /npm/x Upgrade",
        "TRACE /npm/x",
    ] {
        assert!(!added(line), "{line}");
    }
}

#[test]
fn each_offered_grant_leads_to_the_credential_being_added() {
    let asked_for = ServerCredential { needs_approval: true, ..credential("a.test/npm") };
    for (line, expected) in [
        ("GET /npm/x", "T@https://a.test/npm"),
        ("PUT /npm/x", "T@https://a.test/npm https://a.test/npm"),
        ("GET /files/a/x.whl", "T@https://a.test/files"),
        ("GET /lib.git/info/refs", "T@https://a.test/lib.git"),
    ] {
        let mut grants = Vec::new();
        while let Choice::Withhold { grant, .. } = wanted(line).choose(&asked_for, &grants) {
            assert!(grants.len() < 2, "{line}");
            grants.push(grant.unwrap());
        }
        assert_eq!(Vec::from_iter(grants.iter().map(Grant::target)).join(" "), expected);
    }
    for other in ["U@a.test/npm", "T@b.test/npm", "T@http://a.test:443/npm", "T@a.test/np"] {
        let grants = [Grant::Credential(other.parse().unwrap())];
        assert_ne!(wanted("GET /npm/x").choose(&asked_for, &grants), Choice::Add, "{other}");
    }
}

#[test]
fn the_longest_url_comes_first_and_other_servers_never() {
    let all = ["a.test", "a.test/x/y", "a.test/x", "b.test/x", "a.test:8443/x"].map(credential);
    let found = wanted("GET /x/z").candidates(&all);
    assert_eq!(Vec::from_iter(found.iter().map(|it| &it.base.rest)), ["/x", "", "/x/y"]);
}
