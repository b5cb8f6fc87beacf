//! Stand-in addresses: the DNS stub gives one to each name, and the broker maps it back.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Mutex;

use super::address::{STAND_INS, is_stand_in};
use crate::policy::hosts::{Host, Target};
use crate::sys::lock;

const FIRST: u32 = STAND_INS.0.to_bits() + 1;
const MAX_NAMES: usize = 65_000;

#[derive(Default)]
pub struct StandIns(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// The name of each address, from [`FIRST`] on.
    names: Vec<String>,
    indexes: HashMap<String, usize>,
}

impl StandIns {
    /// The address of `name`, which it keeps for the whole session. `None` if the table is full.
    pub fn address(&self, name: &str) -> Option<Ipv4Addr> {
        let Table { names, indexes } = &mut *lock(&self.0);
        if !indexes.contains_key(name) && names.len() < MAX_NAMES {
            indexes.insert(name.to_owned(), names.len());
            names.push(name.to_owned());
        }
        Some(Ipv4Addr::from_bits(FIRST + *indexes.get(name)? as u32))
    }

    /// `target`, with the name in place of a stand-in address.
    pub fn restore_name(&self, target: &Target) -> Target {
        let name = match target.host {
            Host::Address(address) => self.name(address),
            Host::Name(_) => None,
        };
        Target { host: name.map_or_else(|| target.host.clone(), Host::Name), port: target.port }
    }

    fn name(&self, address: IpAddr) -> Option<String> {
        match address.to_canonical() {
            IpAddr::V4(own) if is_stand_in(address) => {
                lock(&self.0).names.get(own.to_bits().checked_sub(FIRST)? as usize).cloned()
            }
            _ => None,
        }
    }
}
