//! Random choices that depend on a seed alone, and that change little when a program loses a statement.

/// SplitMix64.
#[derive(Clone, Debug)]
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.next() % limit as u64) as usize
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The choice with the best draw. Taking another one away does not change the winner.
    pub fn among<T>(&mut self, keyed: impl IntoIterator<Item = (u64, T)>) -> Option<T> {
        let salt = self.next();
        let best = keyed.into_iter().max_by_key(|(key, _)| Self(key ^ salt).next());
        best.map(|(_, choice)| choice)
    }
}
