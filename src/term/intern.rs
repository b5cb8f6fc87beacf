//! Bounded tables of the texts that do not fit in a cell: link targets and clusters of characters.
//!
//! A cell holds only an id, so it can be copied and compared across grids. A full table forgets
//! its oldest text, and that id then resolves to nothing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use crate::sys::lock;

pub static LINKS: InternTable = InternTable::new();
pub static CLUSTERS: InternTable = InternTable::new();

const MAX_TEXTS: usize = 16_384;
const MAX_BYTES: usize = 2 << 20;
/// Ids leave a glyph's two flag bits free.
const ID_MASK: u32 = (1 << 30) - 1;

pub struct InternTable(Mutex<Entries>);

struct Entries {
    ids: BTreeMap<Arc<str>, u32>,
    texts: VecDeque<Arc<str>>,
    first_id: u32,
    bytes: usize,
}

impl InternTable {
    const fn new() -> Self {
        Self(Mutex::new(Entries {
            ids: BTreeMap::new(),
            texts: VecDeque::new(),
            first_id: 1,
            bytes: 0,
        }))
    }

    pub fn id(&self, text: &str) -> u32 {
        let mut entries = lock(&self.0);
        if let Some(&id) = entries.ids.get(text) {
            return id;
        }
        while (entries.texts.len() >= MAX_TEXTS || entries.bytes > MAX_BYTES)
            && let Some(oldest) = entries.texts.pop_front()
        {
            entries.ids.remove(&oldest);
            entries.bytes -= oldest.len();
            entries.first_id = (entries.first_id + 1) & ID_MASK;
        }
        let id = (entries.first_id + entries.texts.len() as u32) & ID_MASK;
        let text = Arc::<str>::from(text);
        entries.bytes += text.len();
        entries.ids.insert(text.clone(), id);
        entries.texts.push_back(text);
        id
    }

    pub fn text(&self, id: u32) -> Option<Arc<str>> {
        let entries = lock(&self.0);
        entries.texts.get((id.wrapping_sub(entries.first_id) & ID_MASK) as usize).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_forgets_its_oldest_text_and_never_confuses_two() {
        let table = InternTable::new();
        let first = table.id("first");
        assert_eq!(table.id("first"), first);
        let last = (0..MAX_TEXTS).map(|n| table.id(&n.to_string())).max().unwrap();
        assert_eq!(table.text(first), None);
        assert_eq!(*table.text(last).unwrap(), (MAX_TEXTS - 1).to_string());
    }
}
