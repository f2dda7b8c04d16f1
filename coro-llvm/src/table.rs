//! A map for LLVM's names, which are mostly small consecutive numbers.

use rustc_hash::FxHashMap;

use crate::cursor::Id;

pub struct Table<'s, T> {
    dense: Vec<Option<T>>,
    sparse: FxHashMap<Id<'s>, T>,
}

/// Numbers from here on are hashed, so that one large number costs no memory.
const DENSE_LIMIT: u32 = 1 << 20;

impl<T> Default for Table<'_, T> {
    fn default() -> Self {
        Self { dense: Vec::new(), sparse: FxHashMap::default() }
    }
}

impl<'s, T: Copy> Table<'s, T> {
    #[inline]
    pub fn get(&self, id: Id<'s>) -> Option<T> {
        match id {
            Id::Number(number @ ..DENSE_LIMIT) => *self.dense.get(number as usize)?,
            _ => self.sparse.get(&id).copied(),
        }
    }

    /// Returns the entry that was there before.
    #[inline]
    pub fn insert(&mut self, id: Id<'s>, entry: T) -> Option<T> {
        match id {
            Id::Number(number @ ..DENSE_LIMIT) => {
                if self.dense.len() <= number as usize {
                    self.dense.resize(number as usize + 16, None);
                }
                self.dense[number as usize].replace(entry)
            }
            _ => self.sparse.insert(id, entry),
        }
    }

    pub fn clear(&mut self) {
        self.dense.clear();
        // Clearing costs the capacity, which one large function must not leave to all that follow.
        if self.sparse.capacity() > 1024 {
            self.sparse = FxHashMap::default();
        }
        self.sparse.clear();
    }
}
