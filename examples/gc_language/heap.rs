//! A copying collector, after Cheney, that is as hard on compiled code as it can be.
//!
//! It runs at every allocation, moves every object, and poisons the space that they leave. The spaces follow one another
//! around a large arena, so a reference that missed an update stays invalid for a long time. Each root has to point at an
//! object in the old space, which also catches one that is shown twice.

use std::ops::Range;

/// An object's address, or 0 for `None`. An object is a tag, a number, and then its references.
pub type Ref = u64;

/// The offsets of an object's fields, in bytes.
pub const NUMBER: i32 = 8;
pub const REFERENCES: i32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Tag {
    /// The tags are unlike any number that a program computes.
    Int = 0x7a67_0000_0000,
    /// Its number is that of a string literal.
    Text,
    /// Its number is its length.
    List,
    /// Its number is its class, and it has one reference.
    Error,
    /// Its number is the handle of a routine that it owns, or 0.
    Routine,
    /// Its number is its new address.
    Moved,
}

const POISON: u64 = 0xdbdb_dbdb_dbdb_dbdb;
const WORD: u64 = 8;
const ARENA_WORDS: usize = 1 << 20;
const SPACE_BYTES: u64 = 1 << 20;

pub type Visit<'a> = &'a mut dyn FnMut(*mut Ref);

/// Where the references outside the heap are.
pub trait Roots {
    /// Visits those of the compiled code that is running.
    ///
    /// # Safety
    /// That code has called the runtime, and has passed this frame pointer.
    unsafe fn on_stack(&self, frame_pointer: *const usize, visit: Visit);

    /// Visits those of a routine that a heap object owns.
    ///
    /// # Safety
    /// The routine is alive.
    unsafe fn in_routine(&self, handle: *mut u8, visit: Visit) {
        // SAFETY: the caller's promise, and the collector runs no routine.
        unsafe { coroc::routine::visit_references(handle, visit) }
    }
}

pub struct Heap {
    arena: Vec<u64>,
    /// The addresses that hold objects.
    space: Range<u64>,
    /// The objects that own a routine, and that were reachable at the last collection.
    owners: Vec<Ref>,
    /// Those that were not. They and all that they refer to are kept, because their cleanups have yet to run.
    dead: Vec<Ref>,
}

impl Heap {
    pub fn new() -> Self {
        let mut arena = vec![0; ARENA_WORDS];
        let start = arena.as_mut_ptr() as u64;
        Self { arena, space: start..start, owners: Vec::new(), dead: Vec::new() }
    }

    fn word(&self, address: u64) -> *mut u64 {
        let offset = address.wrapping_sub(self.arena.as_ptr() as u64);
        assert!(offset < ARENA_WORDS as u64 * WORD, "a stale reference: {address:#x}");
        address as *mut u64
    }

    fn get(&self, address: u64) -> u64 {
        // SAFETY: `word` has checked that it is in the arena, which is only used through such addresses.
        unsafe { self.word(address).read_unaligned() }
    }

    fn set(&mut self, address: u64, value: u64) {
        // SAFETY: as in `get`.
        unsafe { self.word(address).write_unaligned(value) }
    }

    pub fn tag(&self, object: Ref) -> Tag {
        const TAGS: [Tag; 6] =
            [Tag::Int, Tag::Text, Tag::List, Tag::Error, Tag::Routine, Tag::Moved];
        let tag = TAGS.get(self.get(object).wrapping_sub(Tag::Int as u64) as usize);
        *tag.unwrap_or_else(|| panic!("a stale reference: {object:#x}"))
    }

    pub fn number(&self, object: Ref) -> u64 {
        assert!(self.tag(object) != Tag::Moved);
        self.get(object + NUMBER as u64)
    }

    fn fields(&self, object: Ref) -> Range<u64> {
        let count = match self.tag(object) {
            Tag::List => self.get(object + NUMBER as u64),
            tag => u64::from(tag == Tag::Error),
        };
        object + REFERENCES as u64..object + REFERENCES as u64 + count * WORD
    }

    pub fn references(&self, object: Ref) -> impl Iterator<Item = Ref> {
        self.fields(object).step_by(WORD as usize).map(|field| self.get(field))
    }

    pub fn objects(&self) -> impl Iterator<Item = Ref> {
        let next = |&object: &Ref| (object < self.space.end).then(|| self.fields(object).end);
        std::iter::successors(Some(self.space.start), next).filter(|&it| it < self.space.end)
    }

    /// Makes an object whose references are all `fill`. The caller collects first.
    pub fn allocate(&mut self, tag: Tag, number: u64, fill: Ref) -> Ref {
        let object = self.space.end;
        self.set(object, tag as u64);
        self.set(object + NUMBER as u64, number);
        let fields = self.fields(object);
        self.space.end = fields.end;
        assert!(self.space.end - self.space.start < SPACE_BYTES, "the heap is full");
        for field in fields.step_by(WORD as usize) {
            self.set(field, fill);
        }
        if tag == Tag::Routine {
            self.owners.push(object);
        }
        object
    }

    /// Gives up the handle of some unreachable routine, which the caller has to destroy.
    pub fn take_dead(&mut self, choice: usize) -> Option<u64> {
        let object = self.dead.swap_remove(choice.checked_rem(self.dead.len())?);
        let handle = self.number(object);
        self.set(object + NUMBER as u64, 0);
        Some(handle)
    }

    /// `held` is a reference of the runtime's own.
    ///
    /// # Safety
    /// As for [`Roots::on_stack`].
    pub unsafe fn collect(
        &mut self,
        roots: &dyn Roots,
        frame_pointer: *const usize,
        held: &mut Ref,
    ) {
        let (old, base) = (self.space.clone(), self.arena.as_ptr() as u64);
        let has_room = old.end + SPACE_BYTES < base + ARENA_WORDS as u64 * WORD;
        let start = if has_room { old.end } else { base };
        self.space = start..start;

        *held = self.forward(&old, *held);
        // SAFETY: the caller's promise. Each place that is visited holds a reference.
        unsafe { roots.on_stack(frame_pointer, &mut |place| *place = self.forward(&old, *place)) };
        let scanned = self.scan(roots, &old, start);

        let (live, dead): (Vec<Ref>, Vec<Ref>) =
            self.owners.iter().partition(|&&owner| self.tag(owner) == Tag::Moved);
        let dead = [std::mem::take(&mut self.dead), dead].concat();
        self.owners = live.into_iter().map(|owner| self.forward(&old, owner)).collect();
        self.dead = dead.into_iter().map(|owner| self.forward(&old, owner)).collect();
        self.scan(roots, &old, scanned);

        let words = ((old.end - old.start) / WORD) as usize;
        // SAFETY: the old space is in the arena, and nothing borrows it.
        unsafe { std::slice::from_raw_parts_mut(self.word(old.start), words).fill(POISON) };
    }

    /// Copies an object unless that has been done, and gives its new address.
    fn forward(&mut self, old: &Range<u64>, object: Ref) -> Ref {
        if object == 0 {
            return 0;
        }
        assert!(!self.space.contains(&object), "a root was shown twice: {object:#x}");
        assert!(old.contains(&object), "a stale reference: {object:#x}");
        if self.tag(object) != Tag::Moved {
            let (copy, size) = (self.space.end, self.fields(object).end - object);
            // SAFETY: both spaces are in the arena, and do not overlap.
            unsafe { self.word(copy).copy_from(self.word(object), (size / WORD) as usize) };
            self.space.end += size;
            self.set(object, Tag::Moved as u64);
            self.set(object + NUMBER as u64, copy);
        }
        self.get(object + NUMBER as u64)
    }

    /// Forwards what the copies from `object` on refer to, until there are no more. Gives their end.
    fn scan(&mut self, roots: &dyn Roots, old: &Range<u64>, mut object: Ref) -> u64 {
        while object < self.space.end {
            let fields = self.fields(object);
            for field in fields.clone().step_by(WORD as usize) {
                let moved = self.forward(old, self.get(field));
                self.set(field, moved);
            }
            if self.tag(object) == Tag::Routine && self.number(object) != 0 {
                let handle = self.number(object) as *mut u8;
                // SAFETY: an object loses its handle before the routine is destroyed. Each place holds a reference.
                unsafe {
                    roots.in_routine(handle, &mut |place| *place = self.forward(old, *place))
                };
            }
            object = fields.end;
        }
        object
    }
}
