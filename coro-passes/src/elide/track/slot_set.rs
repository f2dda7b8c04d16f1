//! A set of slots that is cheap to copy.

use std::rc::Rc;

use coro_ir::{EntityRef, Slot};

/// Its last word is never zero, so that equal sets compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct SlotSet(Option<Rc<[u64]>>);

impl SlotSet {
    fn from_words(mut words: Vec<u64>) -> Self {
        while words.pop_if(|word| *word == 0).is_some() {}
        Self((!words.is_empty()).then(|| words.into()))
    }

    fn words(&self) -> &[u64] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.words().get(slot.index() / 64).is_some_and(|word| word >> (slot.index() % 64) & 1 != 0)
    }

    pub fn set(&mut self, slot: Slot, is_member: bool) {
        if self.contains(slot) != is_member {
            let mut words = self.words().to_vec();
            words.resize(words.len().max(slot.index() / 64 + 1), 0);
            words[slot.index() / 64] ^= 1 << (slot.index() % 64);
            *self = Self::from_words(words);
        }
    }

    pub fn union(&self, other: &Self) -> Self {
        if self == other {
            return self.clone();
        }
        let mut words = self.words().to_vec();
        words.resize(words.len().max(other.words().len()), 0);
        words.iter_mut().zip(other.words()).for_each(|(word, more)| *word |= more);
        Self::from_words(words)
    }
}

#[test]
fn sets_with_the_same_members_are_equal() {
    let of = |members: &[usize]| {
        let mut set = SlotSet::default();
        members.iter().for_each(|&index| set.set(Slot::new(index), true));
        set
    };
    let mut both = of(&[3]).union(&of(&[200]));
    assert_eq!(both, of(&[200, 3]));
    assert!(both.contains(Slot::new(200)) && !both.contains(Slot::new(8)));
    both.set(Slot::new(200), false);
    assert_eq!(both, of(&[3]));
}
