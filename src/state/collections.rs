//! Bounded collections that are cheap to clone, so that replay can keep many states.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The first items of a list, and how many more there were.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Capped{T}")]
pub struct Capped<T> {
    items: Arc<Vec<T>>,
    /// How many events are not in `items` because it was full.
    pub omitted: u64,
}

impl<T> Default for Capped<T> {
    fn default() -> Self {
        Self::new(Vec::new(), 0)
    }
}

impl<T> Capped<T> {
    pub fn new(items: Vec<T>, omitted: u64) -> Self {
        Self { items: Arc::new(items), omitted }
    }

    pub fn total(&self) -> u64 {
        self.items.len() as u64 + self.omitted
    }

    /// Whether it has no item, listed or omitted.
    pub fn is_unused(&self) -> bool {
        self.total() == 0
    }
}

impl<T: Clone> Capped<T> {
    pub(super) fn push(&mut self, item: &T, limit: usize) {
        if self.items.len() < limit {
            Arc::make_mut(&mut self.items).push(item.clone());
        } else {
            self.omitted += 1;
        }
    }

    /// Adds `item` unless it is listed already.
    pub(super) fn push_new(&mut self, item: &T, limit: usize)
    where
        T: PartialEq,
    {
        if !self.items.contains(item) {
            self.push(item, limit);
        }
    }

    /// Removes the items for which `matches` holds. If there is none, one of the omitted must be meant.
    pub(super) fn withdraw(&mut self, matches: impl Fn(&T) -> bool) {
        if self.items.iter().any(&matches) {
            Arc::make_mut(&mut self.items).retain(|item| !matches(item));
        } else {
            self.omitted = self.omitted.saturating_sub(1);
        }
    }

    pub(super) fn remove(&mut self, index: usize) -> T {
        Arc::make_mut(&mut self.items).remove(index)
    }
}

impl<T> std::ops::Deref for Capped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

/// A key of a [`CowMap`]. Its number chooses the page and the order; keys are compared only if
/// their numbers are equal.
pub(super) trait PageKey: Hash + Eq {
    /// Keys whose numbers differ only in this many low bits share a page.
    const PAGE_BITS: u32 = 57;

    fn number(&self) -> u64 {
        foldhash::quality::FixedState::default().hash_one(self)
    }
}

/// An integer is its own number, so entries stay in order and a new, higher one copies only the
/// last page.
impl PageKey for u64 {
    const PAGE_BITS: u32 = 8;

    fn number(&self) -> u64 {
        *self
    }
}

/// Sorted by the number before each entry.
type Page<K, V> = Vec<(u64, (K, V))>;

/// A map whose clones share every page that neither has changed.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct CowMap<K, V> {
    pages: BTreeMap<u64, Arc<Page<K, V>>>,
    len: usize,
}

impl<K, V> Default for CowMap<K, V> {
    fn default() -> Self {
        Self { pages: BTreeMap::new(), len: 0 }
    }
}

/// Where `key` is in `page`, or else where it belongs.
fn place<K: Borrow<Q>, Q: Eq, V>(page: &Page<K, V>, number: u64, key: &Q) -> Result<usize, usize> {
    let first = page.partition_point(|(own, _)| *own < number);
    let mut alike = page[first..].iter().take_while(|(own, _)| *own == number);
    alike.position(|(_, (own, _))| own.borrow() == key).map(|at| first + at).ok_or(first)
}

impl<K: Clone, V: Clone> CowMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get<Q: PageKey>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let number = key.number();
        let page = self.pages.get(&(number >> Q::PAGE_BITS))?;
        let (_, (_, value)) = &page[place(page, number, key).ok()?];
        Some(value)
    }

    pub fn get_mut<Q: PageKey>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let number = key.number();
        let page = self.pages.get_mut(&(number >> Q::PAGE_BITS))?;
        let at = place(page, number, key).ok()?;
        let (_, (_, value)) = &mut Arc::make_mut(page)[at];
        Some(value)
    }

    pub fn insert<Q: PageKey + Into<K>>(&mut self, key: Q, value: V)
    where
        K: Borrow<Q>,
    {
        let number = key.number();
        let page = Arc::make_mut(self.pages.entry(number >> Q::PAGE_BITS).or_default());
        match place(page, number, &key) {
            Ok(at) => page[at] = (number, (key.into(), value)),
            Err(at) => {
                page.insert(at, (number, (key.into(), value)));
                self.len += 1;
            }
        }
    }

    pub fn remove<Q: PageKey>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let number = key.number();
        let page = self.pages.get_mut(&(number >> Q::PAGE_BITS))?;
        let at = place(page, number, key).ok()?;
        let (_, (_, value)) = Arc::make_mut(page).remove(at);
        if page.is_empty() {
            self.pages.remove(&(number >> Q::PAGE_BITS));
        }
        self.len -= 1;
        Some(value)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &(K, V)> {
        self.pages.values().flat_map(|page| page.iter().map(|(_, entry)| entry))
    }
}
