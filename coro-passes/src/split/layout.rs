//! Gives each resident of a frame its offset.
//!
//! **Algorithm.** First fit. The header and the promise are where the ABI wants them. The rest goes, most aligned and
//! then largest first, to the lowest offset that is free at all of its points, which fills holes and packs small fields
//! into large ones.
//!
//! **State.** The bytes that are taken at each point, those that are always taken, and those that are ever taken.
//!
//! **Invariant and soundness.** Two fields overlap only if both have lists of points and those have none in common. By
//! the invariant of `crossing`, they then never need their bytes at the same time. `checker` verifies the result.
//!
//! **Bound.** A set of taken bytes has at most [`MAX_RANGES`] ranges, so a field takes time in the number of its points,
//! which `crossing` bounds.

use std::ops::Range;

use coro_ir::{SlotData, Type, header};

use super::crossing::Resident;

/// Beyond this many ranges the smallest hole between two of them counts as taken, which can only waste its bytes.
const MAX_RANGES: usize = 16;

pub(super) struct Layout {
    pub size: u64,
    pub align: u64,
    pub promise: u64,
    /// A coroutine with one suspend needs no state.
    pub state: Option<(u64, Type)>,
    /// One for each resident.
    pub offsets: Vec<u64>,
}

/// Sorted ranges that do not touch.
#[derive(Clone, Default)]
struct Taken(Vec<Range<u64>>);

impl Taken {
    fn add(&mut self, range: Range<u64>) {
        let first = self.0.partition_point(|taken| taken.end < range.start);
        let last = self.0.partition_point(|taken| taken.start <= range.end);
        let merged =
            self.0[first..last].iter().fold(range, |a, b| a.start.min(b.start)..a.end.max(b.end));
        self.0.drain(first..last);
        self.0.insert(first, merged);
        if self.0.len() > MAX_RANGES {
            let hole_before = |&index: &usize| self.0[index].start - self.0[index - 1].end;
            let index = (1..self.0.len()).min_by_key(hole_before).expect("there are holes");
            self.0[index - 1].end = self.0.remove(index).end;
        }
    }
}

#[derive(Default)]
struct Packer {
    /// By the fields that share with nothing.
    always: Taken,
    /// By any field.
    ever: Taken,
    at_point: Vec<Taken>,
}

impl Packer {
    fn reserve(&mut self, range: Range<u64>) {
        self.always.add(range.clone());
        self.ever.add(range);
    }

    fn place(&mut self, size: u64, align: u64, points: Option<&[u32]>) -> u64 {
        let mut taken = if points.is_some() { self.always.0.clone() } else { self.ever.0.clone() };
        for &point in points.unwrap_or(&[]) {
            self.at_point.resize(self.at_point.len().max(point as usize + 1), Taken::default());
            let ranges = &self.at_point[point as usize].0;
            // Neighbouring points tend to hold the same fields.
            if !taken.ends_with(ranges) {
                taken.extend_from_slice(ranges);
            }
        }
        taken.sort_unstable_by_key(|range| range.start);
        let mut offset = 0;
        // Even an empty slot has an address of its own.
        let size = size.max(1);
        for range in taken {
            if offset + size <= range.start {
                break;
            }
            offset = offset.max(range.end.next_multiple_of(align));
        }
        let range = offset..offset + size;
        match points {
            Some(points) => {
                for &point in points {
                    self.at_point[point as usize].add(range.clone());
                }
            }
            None => self.always.add(range.clone()),
        }
        self.ever.add(range);
        offset
    }
}

pub(super) fn arrange(
    residents: &[Resident],
    promise: Option<&SlotData>,
    suspends: usize,
) -> Layout {
    let mut packer = Packer::default();
    packer.reserve(0..header::SIZE);
    let promise_offset = header::promise_offset(promise.map_or(1, |promise| promise.align));
    if let Some(promise) = promise {
        packer.reserve(promise_offset..promise_offset + promise.size);
    }

    let mut order: Vec<usize> = (0..residents.len()).collect();
    order.sort_by_key(|&index| {
        std::cmp::Reverse((
            residents[index].align,
            residents[index].points.is_none(),
            residents[index].size,
        ))
    });
    let state = [Type::I8, Type::I16, Type::I32]
        .into_iter()
        .find(|ty| suspends as u128 <= ty.mask() + 1)
        .filter(|_| suspends > 1);
    let mut offsets = vec![0; residents.len()];
    let (before_state, after_state) = order.split_at(
        order.partition_point(|&index| residents[index].align > state.map_or(0, Type::align)),
    );
    let mut place_all = |packer: &mut Packer, indices: &[usize]| {
        for &index in indices {
            let resident = &residents[index];
            offsets[index] =
                packer.place(resident.size, resident.align, resident.points.as_deref());
        }
    };
    place_all(&mut packer, before_state);
    let state = state.map(|ty| (packer.place(ty.bytes(), ty.align(), None), ty));
    place_all(&mut packer, after_state);

    let align = residents
        .iter()
        .map(|resident| resident.align)
        .chain(promise.map(|promise| promise.align))
        .fold(Type::Ptr.align(), u64::max);
    let end = packer.ever.0.last().map_or(0, |range| range.end);
    Layout { size: end.next_multiple_of(align), align, promise: promise_offset, state, offsets }
}
