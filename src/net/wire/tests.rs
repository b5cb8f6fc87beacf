use std::fmt::Debug;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::dns::{Answer, Query};
use super::*;
use crate::policy::hosts::{Host, Target};

const NAME: &str = "[a-z][a-z0-9-]{0,20}(\\.[g-z][a-z0-9]{0,20}){0,3}";

/// What rustls sends for `name`, cut into records of `size` bytes.
fn hello(name: &str, size: usize) -> Vec<u8> {
    let config = crate::net::secure::tls_client(rustls::RootCertStore::empty()).unwrap();
    let name = name.to_owned().try_into().unwrap();
    let mut client = rustls::ClientConnection::new(config, name).unwrap();
    let mut record = Vec::new();
    client.write_tls(&mut record).unwrap();
    let framed = |part: &[u8]| [&record[..3], &(part.len() as u16).to_be_bytes(), part].concat();
    record[5..].chunks(size).flat_map(framed).collect()
}

fn question(name: &str) -> Vec<u8> {
    let labels =
        name.split('.').flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat());
    [7, 9, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0].into_iter().chain(labels).chain([0, 0, 1, 0, 1]).collect()
}

fn socks_request(name: &str, port: u16) -> Vec<u8> {
    [&[5, 1, 0, 3, name.len() as u8], name.as_bytes(), &port.to_be_bytes()].concat()
}

/// The message, which no shorter part of `bytes` gives and no following bytes change.
fn whole<T: Debug + PartialEq>(parse: fn(&[u8]) -> Parsed<T>, bytes: &[u8]) -> T {
    for end in 0..bytes.len() {
        assert_eq!(parse(&bytes[..end]), Err(ParseError::Incomplete), "cut at {end}");
    }
    assert_eq!(parse(&[bytes, b"more"].concat()), parse(bytes));
    parse(bytes).unwrap().0
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 128, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_request_reads_the_same_wherever_it_is_cut(name in NAME, port in 1u16.., size in 1usize..300) {
        let target = Target { host: Host::Name(name.clone()), port };
        let connect = format!("CONNECT {}.:{port} HTTP/1.1\r\nHost: other\r\n\r\n", name.to_uppercase());
        prop_assert_eq!(whole(http::request, connect.as_bytes()), http::Request::Connect(target.clone()));
        prop_assert_eq!(&whole(socks::request, &socks_request(&name, port)), &target);
        if !name.split('.').any(|label| label.ends_with('-')) {
            prop_assert_eq!(whole(tls::server_name, &hello(&name, size)), Some(target.host));
        }
    }

    #[test]
    fn an_answer_repeats_its_question(name in NAME, address: [u8; 4]) {
        let asked = question(&name);
        let query = Query::parse(&asked).unwrap();
        prop_assert_eq!(query.name.as_ref(), Some(&name));
        let answer = query.answer(Answer::Address(address.into()));
        prop_assert_eq!(&answer[..8], [7, 9, 0x81, 0x80, 0, 1, 0, 1]);
        prop_assert!(answer[12..].starts_with(&asked[12..]) && answer.ends_with(&address));
    }

    #[test]
    fn a_damaged_message_gives_no_malformed_host(damage: [(prop::sample::Index, u8); 3]) {
        let connect = b"CONNECT a.test:443 HTTP/1.1\r\n\r\n".to_vec();
        for mut bytes in [connect, socks_request("a.test", 1), question("a.test"), hello("a.test", 99)] {
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            let connect = match http::request(&bytes) {
                Ok((http::Request::Connect(target), _)) => Some(target.host),
                _ => None,
            };
            let socks = socks::request(&bytes).ok().map(|(target, _)| target.host);
            let tls = tls::server_name(&bytes).ok().and_then(|(name, _)| name);
            let dns = Query::parse(&bytes).ok().and_then(|query| query.name).map(Host::Name);
            for host in [connect, socks, tls, dns].into_iter().flatten() {
                prop_assert_eq!(host.to_string().parse(), Ok(host));
            }
        }
    }
}

#[test]
fn credentials_in_a_target_are_refused_and_not_kept() {
    let Err(ParseError::Refused { host, .. }) =
        http::request(b"CONNECT me:pw@a.test:443 HTTP/1.1\r\n\r\n")
    else {
        panic!("accepted");
    };
    assert_eq!(host, "a.test:443");
}

#[test]
fn a_dot_inside_a_label_is_no_boundary() {
    let mut asked = question("a-b.test");
    asked[14] = b'.';
    assert_eq!(Query::parse(&asked).unwrap().name, None);
}

#[test]
fn other_protocols_have_no_server_name() {
    assert_eq!(tls::server_name(b"G"), Ok((None, 0)));
    assert!(matches!(
        tls::server_name(&[22, 3, 1, 0, 4, 1, 0, 0, 0]),
        Err(ParseError::Refused { .. })
    ));
}
