//! The program's objects, and the addresses that name them.
//!
//! An address holds its object's number in its high bits, and objects lie far apart. A pointer thus keeps
//! its provenance through integers and bytewise copies with no table beside it, and an access that runs
//! off one object lands in no other.

use std::collections::VecDeque;

use coro_ir::{Slot, Symbol, Type};

use crate::Limit;
use crate::calls::Callee;
use crate::coroutine::Frame;
use crate::machine::{Step, Stop, Trail};
use crate::scalar::Scalar;

const OFFSET_BITS: u32 = 30;
const INDEX_BITS: u32 = 23;
/// Keeps addresses positive.
const GENERATIONS: u64 = 1 << (63 - OFFSET_BITS - INDEX_BITS);
/// Where an object starts in its range, so that an address below it still names it.
const START: u64 = 1 << 28;
const MAX_OBJECT_SIZE: u64 = 1 << 29;
const MAX_TOTAL_SIZE: u64 = 1 << 30;
/// An object's history is kept until this many others of its class have been released.
const QUARANTINE: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Global(Symbol),
    /// A global that the module only declares.
    Foreign(Symbol),
    Code(Callee),
    /// What the C library owns.
    Library,
    /// A slot of this function.
    Slot(Symbol, Slot),
    /// A by-value argument or a dynamic slot.
    Stack,
    Heap(Allocator),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Allocator {
    /// `malloc` and `operator new`, which programs that replace one of them do mix.
    C,
    Runtime,
    Exception,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Live,
    Constant,
    /// A slot before its `lifetime.start` or after its `lifetime.end`.
    OutOfScope,
    /// Freed, or left behind by its function.
    Released,
    /// A slot of a coroutine that is no more.
    Destroyed,
    /// A slot of a coroutine that `coro.dead` has named.
    DeclaredDead,
}

pub(crate) struct Object {
    pub kind: Kind,
    pub status: Status,
    pub size: u64,
    /// Rises with each object made, which tells what is older than a call.
    pub birth: u64,
    pub created: Trail,
    pub ended: Trail,
    /// Whether a coroutine frame is known to have been made here.
    pub holds_frame: bool,
    /// If so, `frames` tells of all its frames, and the object may be an arena that outlives them.
    pub held_unsplit_frame: bool,
    pub frames: Vec<Frame>,
    generation: u64,
    /// The bytes, and then for each a mask of its defined bits: zeroed pages are undef, and cost nothing
    /// until they are used. A poison byte has no defined bit and every bit set.
    cells: Vec<u8>,
}

impl Object {
    pub fn is_released(&self) -> bool {
        matches!(self.status, Status::Released | Status::Destroyed | Status::DeclaredDead)
    }

    /// The bytes of a range, and the masks of their defined bits.
    pub fn bytes(&self, offset: u64, length: u64) -> (&[u8], &[u8]) {
        let (bytes, defined) = self.cells.split_at(self.size as usize);
        let range = offset as usize..(offset + length) as usize;
        (&bytes[range.clone()], &defined[range])
    }

    pub fn bytes_mut(&mut self, offset: u64, length: u64) -> (&mut [u8], &mut [u8]) {
        let (bytes, defined) = self.cells.split_at_mut(self.size as usize);
        let range = offset as usize..(offset + length) as usize;
        (&mut bytes[range.clone()], &mut defined[range])
    }

    /// A value that is only partly poison counts as partly undef, so that a copy may be done in words.
    pub fn get(&self, offset: u64, ty: Type) -> Scalar {
        let widen = |part: &[u8]| {
            let mut wide = [0; 16];
            wide[..part.len()].copy_from_slice(part);
            u128::from_le_bytes(wide)
        };
        let (bytes, defined) = self.bytes(offset, ty.bytes());
        let (bits, defined) = (widen(bytes), widen(defined));
        if defined == 0 && bits & ty.mask() == ty.mask() {
            return Scalar::poison(ty);
        }
        Scalar::partial(ty, bits, !defined)
    }

    pub fn set(&mut self, offset: u64, ty: Type, value: Scalar) {
        let (bits, known) = if value.poison { (u128::MAX, 0) } else { (value.bits, !value.undef) };
        let (bytes, defined) = self.bytes_mut(offset, ty.bytes());
        bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
        defined.copy_from_slice(&known.to_le_bytes()[..bytes.len()]);
    }

    pub fn set_bytes(&mut self, offset: u64, source: &[u8]) {
        let (bytes, defined) = self.bytes_mut(offset, source.len() as u64);
        bytes.copy_from_slice(source);
        defined.fill(u8::MAX);
    }

    pub fn fill(&mut self, offset: u64, length: u64, byte: Scalar) {
        let (bytes, defined) = self.bytes_mut(offset, length);
        bytes.fill(byte.bits as u8);
        defined.fill(!byte.undef as u8);
    }

    /// Makes every byte undef.
    pub fn forget(&mut self) {
        match self.size as usize * 2 {
            small @ ..=256 => {
                self.cells.clear();
                self.cells.resize(small, 0);
            }
            large => self.cells = vec![0; large],
        }
    }
}

/// Why an address names no object.
pub(crate) enum Stray {
    Wild,
    /// Its object was released so long ago that only its class is known.
    Forgotten {
        on_heap: bool,
    },
}

#[derive(Default)]
pub(crate) struct Memory {
    objects: Vec<Object>,
    /// The numbers of released objects, oldest first: those of the stack, and those of the heap.
    released: [VecDeque<usize>; 2],
    total_size: u64,
    births: u64,
}

fn is_heap(kind: Kind) -> bool {
    matches!(kind, Kind::Heap(_))
}

/// Number zero is left to null and small integers.
fn index_of(address: u64) -> usize {
    ((address >> OFFSET_BITS) as usize & ((1 << INDEX_BITS) - 1)).wrapping_sub(1)
}

/// How far an address is from the start of its object.
pub(crate) fn offset_of(address: u64) -> i64 {
    (address & ((1 << OFFSET_BITS) - 1)) as i64 - START as i64
}

pub(crate) fn same_object(a: u64, b: u64) -> bool {
    a >> OFFSET_BITS == b >> OFFSET_BITS
}

impl Memory {
    /// The birth that the next object will have.
    pub fn now(&self) -> u64 {
        self.births
    }

    /// Makes an object of undef bytes, which is aligned for any purpose.
    pub fn allocate(&mut self, kind: Kind, size: u64) -> Step<u64> {
        let queue = &mut self.released[usize::from(is_heap(kind))];
        let reused = if queue.len() > QUARANTINE { queue.pop_front() } else { None };
        let index = reused.unwrap_or(self.objects.len());
        if size > MAX_OBJECT_SIZE
            || self.total_size + size > MAX_TOTAL_SIZE
            || index + 1 >= 1 << INDEX_BITS
        {
            return Err(Box::new(Stop::Exhausted(Limit::Memory)));
        }
        let (generation, cells) = self.objects.get_mut(index).map_or((0, Vec::new()), |old| {
            ((old.generation + 1) % GENERATIONS, std::mem::take(&mut old.cells))
        });
        let mut object = Object {
            kind,
            status: Status::Live,
            size,
            birth: self.births,
            created: Trail::new(),
            ended: Trail::new(),
            holds_frame: false,
            held_unsplit_frame: false,
            frames: Vec::new(),
            generation,
            cells,
        };
        object.forget();
        match reused {
            Some(index) => self.objects[index] = object,
            None => self.objects.push(object),
        }
        self.births += 1;
        self.total_size += size;
        Ok((generation << INDEX_BITS | (index as u64 + 1)) << OFFSET_BITS | START)
    }

    pub fn release(&mut self, address: u64, status: Status, ended: Trail) {
        let index = index_of(address);
        let object = &mut self.objects[index];
        (object.status, object.ended) = (status, ended);
        if object.size > 32 {
            object.cells = Vec::new();
        }
        self.total_size -= object.size;
        self.released[usize::from(is_heap(object.kind))].push_back(index);
    }

    pub fn find(&self, address: u64) -> Result<&Object, Stray> {
        let object = self.objects.get(index_of(address)).ok_or(Stray::Wild)?;
        match address >> (OFFSET_BITS + INDEX_BITS) {
            generation if generation == object.generation => Ok(object),
            generation if generation > object.generation => Err(Stray::Wild),
            _ => Err(Stray::Forgotten { on_heap: is_heap(object.kind) }),
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter()
    }
}

/// The object of an address that is known to name one.
impl std::ops::Index<u64> for Memory {
    type Output = Object;
    fn index(&self, address: u64) -> &Object {
        &self.objects[index_of(address)]
    }
}

impl std::ops::IndexMut<u64> for Memory {
    fn index_mut(&mut self, address: u64) -> &mut Object {
        &mut self.objects[index_of(address)]
    }
}
