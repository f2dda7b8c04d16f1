//! A map for LLVM's names, which are mostly small consecutive numbers.

use rustc_hash::FxHashMap;

use crate::cursor::Id;

pub struct Table<'s, T> {
    dense: Vec<Option<T>>,
    sparse: FxHashMap<Id<'s>, T>,
    /// Larger numbers are hashed. It grows with each entry, so gaps cost a bounded amount of memory.
    dense_limit: usize,
}

const FIRST_DENSE_LIMIT: usize = 256;
const GAP_PER_ENTRY: usize = 16;

impl<T> Default for Table<'_, T> {
    fn default() -> Self {
        Self { dense: Vec::new(), sparse: FxHashMap::default(), dense_limit: FIRST_DENSE_LIMIT }
    }
}

impl<'s, T: Copy> Table<'s, T> {
    #[inline]
    pub fn get(&self, id: Id<'s>) -> Option<T> {
        match id {
            Id::Number(number) if let Some(&Some(entry)) = self.dense.get(number as usize) => {
                Some(entry)
            }
            _ => self.sparse.get(&id).copied(),
        }
    }

    /// Returns the entry that was there before.
    #[inline]
    pub fn insert(&mut self, id: Id<'s>, entry: T) -> Option<T> {
        let earlier = self.get(id);
        self.dense_limit += GAP_PER_ENTRY;
        match id {
            Id::Number(number) if (number as usize) < self.dense_limit => {
                if self.dense.len() <= number as usize {
                    self.dense.resize(number as usize + 16, None);
                }
                self.dense[number as usize] = Some(entry);
            }
            _ => drop(self.sparse.insert(id, entry)),
        }
        earlier
    }

    pub fn clear(&mut self) {
        self.dense.clear();
        self.dense_limit = FIRST_DENSE_LIMIT;
        // Clearing costs the capacity, which one large function must not leave to all that follow.
        if self.sparse.capacity() > 1024 {
            self.sparse = FxHashMap::default();
        }
        self.sparse.clear();
    }
}
