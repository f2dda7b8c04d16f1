//! Sets of byte offsets within an object.

use smallvec::SmallVec;

use crate::analysis::span::Span;

/// A set with more ranges fills its narrowest gap, so that every operation takes bounded time.
const MAX_RANGES: usize = 16;

/// Ranges in ascending order, which neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::elide) struct Bytes(SmallVec<[Span; 1]>);

impl From<Span> for Bytes {
    fn from(span: Span) -> Self {
        Self([span].into())
    }
}

impl Bytes {
    pub fn all() -> Self {
        Span::ANY.into()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Span> + '_ {
        self.0.iter().copied()
    }

    pub fn overlaps(&self, span: Span) -> bool {
        self.ranges().any(|range| range.overlaps(span))
    }

    /// Returns whether the set grew.
    pub fn insert(&mut self, span: Span) -> bool {
        if self.ranges().any(|range| range.contains(span)) {
            return false;
        }
        let first = self.0.partition_point(|range| range.high + 1 < span.low);
        let end = self.0.partition_point(|range| range.low <= span.high + 1);
        let merged = self.0.drain(first..end).fold(span, Span::hull);
        self.0.insert(first, merged);
        if self.0.len() > MAX_RANGES {
            let gap_before = |index: &usize| self.0[*index].low - self.0[index - 1].high;
            let index = (1..self.0.len()).min_by_key(gap_before).unwrap_or(1);
            self.0[index - 1].high = self.0.remove(index).high;
        }
        true
    }

    /// The part of the set that lies in the span.
    pub fn within(&self, span: Span) -> Self {
        let part =
            |range: Span| Span { low: range.low.max(span.low), high: range.high.min(span.high) };
        Self(self.ranges().filter(|range| range.overlaps(span)).map(part).collect())
    }

    pub fn union(&mut self, other: &Self) {
        for range in other.ranges() {
            self.insert(range);
        }
    }
}

#[test]
fn a_full_set_only_grows() {
    let mut bytes = Bytes::default();
    let offsets = (0..40).map(|index| index * index * 2);
    for offset in offsets.clone() {
        bytes.insert(Span::at(offset));
    }
    assert_eq!(bytes.ranges().count(), MAX_RANGES);
    assert!(offsets.clone().all(|offset| bytes.overlaps(Span::at(offset))));
    assert!(!bytes.overlaps(Span::at(39 * 39 * 2 - 1)), "the widest gap stays open");
}
