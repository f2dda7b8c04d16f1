//! A set of a coroutine's suspends, by their numbers.

use std::ops::Range;

use smallvec::SmallVec;

/// Held as runs of consecutive numbers. Suspends are numbered in reverse postorder, so what lives across thousands of
/// them usually takes one run.
#[derive(Clone, Default)]
pub(crate) struct SuspendSet {
    /// In order. No two of them touch.
    runs: SmallVec<[Range<u32>; 2]>,
}

impl SuspendSet {
    /// Adds a run that starts beyond the end of the last one.
    pub fn push(&mut self, run: Range<u32>) {
        debug_assert!(!run.is_empty() && self.runs.last().is_none_or(|last| last.end < run.start));
        self.runs.push(run);
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn len(&self) -> usize {
        self.runs.iter().map(|run| run.len()).sum()
    }

    /// In order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().cloned().flatten()
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.runs.iter().all(|run| {
            let first_reaching = other.runs.partition_point(|theirs| theirs.end < run.end);
            other.runs.get(first_reaching).is_some_and(|theirs| theirs.start <= run.start)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(runs: &[(u32, u32)]) -> SuspendSet {
        SuspendSet { runs: runs.iter().map(|&(start, end)| start..end).collect() }
    }

    #[test]
    fn a_subset_has_each_run_within_one_of_the_other() {
        let other = set(&[(1, 4), (6, 9)]);
        assert!(set(&[]).is_subset(&other));
        assert!(set(&[(1, 2), (3, 4), (6, 9)]).is_subset(&other));
        for run in [(0, 2), (3, 5), (3, 7), (4, 6), (8, 10)] {
            assert!(!set(&[run]).is_subset(&other), "{run:?}");
        }
    }
}
