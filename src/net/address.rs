//! Addresses with a special meaning: the broker's own, and those that are not the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::policy::hosts::{BROKER_PORT, in_network};

/// Where the proxy listens inside.
pub const PROXY: SocketAddr = SocketAddr::new(v4([127, 0, 0, 1]), BROKER_PORT);

/// The network of the stand-in addresses inside, from a range set aside for testing (RFC 2544).
pub const STAND_INS: (Ipv4Addr, u8) = (Ipv4Addr::new(198, 19, 0, 1), 16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Public,
    Loopback,
    /// An address of one of the host's own devices.
    Own,
    Private,
    LinkLocal,
    /// A cloud's instance metadata, which hands out credentials.
    Metadata,
    /// Multicast, broadcast or unassigned.
    Reserved,
}

const METADATA: [IpAddr; 9] = [
    v4([169, 254, 169, 254]),
    v4([169, 254, 170, 2]),
    v4([169, 254, 170, 23]),
    v4([100, 100, 100, 200]),
    v4([168, 63, 129, 16]),
    v4([192, 0, 0, 192]),
    v6([0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254]),
    v6([0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23]),
    v6([0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254]),
];

const fn v4(octets: [u8; 4]) -> IpAddr {
    IpAddr::V4(Ipv4Addr::from_octets(octets))
}

const fn v6(segments: [u16; 8]) -> IpAddr {
    IpAddr::V6(Ipv6Addr::from_segments(segments))
}

/// `port` on both loopback addresses.
pub fn loopbacks(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

/// Whether `name` is a cloud's name for its metadata service.
pub fn is_metadata_name(name: &str) -> bool {
    matches!(name, "metadata" | "metadata.google.internal" | "metadata.goog")
        || name.split('.').next() == Some("instance-data")
}

pub fn is_stand_in(address: IpAddr) -> bool {
    in_network(address.to_canonical(), STAND_INS.0.into(), STAND_INS.1)
}

/// The class of `address`, where `own` are the host's.
pub fn classify(address: IpAddr, own: &[IpAddr]) -> Class {
    match address.to_canonical() {
        address if address.is_loopback() || address.is_unspecified() => Class::Loopback,
        address if METADATA.contains(&address) => Class::Metadata,
        address if own.contains(&address) => Class::Own,
        IpAddr::V4(address) => match address.octets() {
            [169, 254, ..] => Class::LinkLocal,
            [10, ..] | [172, 16..32, ..] | [192, 168, ..] | [100, 64..128, ..] => Class::Private,
            [0 | 224.., ..] | [192, 0, 0, _] => Class::Reserved,
            _ => Class::Public,
        },
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address embedded in them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                let embedded = Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
                match classify(embedded.into(), own) {
                    Class::Loopback => Class::Reserved,
                    class => class,
                }
            }
            [0xfe80..0xfec0, ..] => Class::LinkLocal,
            [0xfc00..0xfe00 | 0xfec0..0xff00, ..] | [0x64, 0xff9b, 1, ..] => Class::Private,
            // Teredo hides an IPv4 address.
            [0x2001, 0, ..] => Class::Reserved,
            [0x2000..0x4000, ..] => Class::Public,
            _ => Class::Reserved,
        },
    }
}

impl Class {
    pub fn description(self) -> &'static str {
        match self {
            Self::Public => "a public address",
            Self::Loopback => "this machine's loopback",
            Self::Own => "this machine's own address",
            Self::Private => "a private address",
            Self::LinkLocal => "a link-local address",
            Self::Metadata => "a cloud metadata service",
            Self::Reserved => "a reserved address",
        }
    }
}
