//! Every read and write of the program's memory, checked.

use coro_ir::Type;

use crate::FaultCode::{self, *};
use crate::machine::{Machine, Step, Stop, defined, fault, fault_after, not_modelled};
use crate::memory::{Allocator, Kind, Object, Status, Stray, offset_of, same_object};
use crate::scalar::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Touch {
    Read,
    /// A read that only moves the bytes, and so may pass over what is left of a frame.
    Copy,
    Write,
    Resume,
    Destroy,
}

impl Touch {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Read | Self::Copy => "read",
            Self::Write => "write",
            Self::Resume => "resume",
            Self::Destroy => "destroy",
        }
    }

    /// The fault that this is, where a coroutine has been destroyed.
    pub fn after_destroy(self) -> FaultCode {
        if self == Self::Destroy { DoubleDestroy } else { UseAfterDestroy }
    }
}

/// Bulk work costs one unit of fuel for this many bytes.
const BYTES_PER_FUEL: u64 = 64;

impl Machine<'_> {
    /// The object that an address points into, which may have ended.
    pub fn object_at(&self, address: u64, touch: Touch) -> Step<&Object> {
        let noun = touch.noun();
        self.memory.find(address).map_err(|stray| match stray {
            Stray::Wild if address < 4096 => fault(InvalidPointer, format!("{noun} through null")),
            Stray::Wild => fault(InvalidPointer, format!("{noun} at {address:#x}, in no object")),
            Stray::Forgotten { .. } if matches!(touch, Touch::Resume | Touch::Destroy) => {
                fault(touch.after_destroy(), format!("{noun} of a coroutine that ended long ago"))
            }
            Stray::Forgotten { on_heap } => fault(
                if on_heap { UseAfterFree } else { UseAfterScope },
                format!("{noun} of memory that was released long ago"),
            ),
        })
    }

    /// Checks an access, and gives its address and its offset in its object.
    pub fn reach(&mut self, pointer: Scalar, length: u64, touch: Touch) -> Step<(u64, u64)> {
        let address = defined(pointer, "the address")? as u64;
        let object = self.object_at(address, touch)?;
        match object.status {
            Status::Live => self.check_bans(address, object, touch)?,
            Status::Constant if touch != Touch::Write => {}
            _ => return Err(self.unusable(object, offset_of(address), touch)),
        }
        let offset = offset_of(address);
        if offset < 0 || length > object.size || offset as u64 > object.size - length {
            return Err(self.out_of_bounds(object, offset, length, touch));
        }
        if !object.frames.is_empty() {
            self.touch_frames(address, length, touch)?;
        }
        if pointer.loan != 0 && touch == Touch::Write {
            self.check_write_through(pointer)?;
        }
        if length >= BYTES_PER_FUEL {
            self.burn(length / BYTES_PER_FUEL)?;
        }
        Ok((address, offset as u64))
    }

    #[cold]
    fn out_of_bounds(&self, object: &Object, offset: i64, length: u64, touch: Touch) -> Box<Stop> {
        if let Kind::Foreign(symbol) = object.kind {
            return not_modelled(format!("the global `{}`", self.module[symbol].name));
        }
        let (noun, name, size) = (touch.noun(), self.describe(object), object.size);
        let message =
            format!("{noun} of {length} bytes at offset {offset} of {name}, which has {size}");
        fault_after(OutOfBounds, message, &[("allocated here", &object.created)])
    }

    /// The fault that it is to touch an object that is not live.
    #[cold]
    pub fn unusable(&self, object: &Object, offset: i64, touch: Touch) -> Box<Stop> {
        let (noun, name) = (touch.noun(), self.describe(object));
        let frame = object.frames.iter().rev().find(|frame| frame.covers(offset, 1));
        if let Some(stop) = frame.and_then(|frame| self.ended_frame(frame, touch)) {
            return stop;
        }
        let on_heap = matches!(object.kind, Kind::Heap(_));
        let is_frame = object.holds_frame || matches!(touch, Touch::Resume | Touch::Destroy);
        let (code, message, note) = match object.status {
            Status::Constant => (WriteToConstant, format!("write to {name}, a constant"), ""),
            Status::Released if on_heap && is_frame => {
                (touch.after_destroy(), format!("{noun} of a frame that was freed"), "freed here")
            }
            Status::Released if on_heap => {
                (UseAfterFree, format!("{noun} of {name} that was freed"), "freed here")
            }
            Status::Destroyed => (
                touch.after_destroy(),
                format!("{noun} of {name}, whose coroutine was destroyed"),
                "destroyed here",
            ),
            Status::DeclaredDead => (
                UseAfterDead,
                format!("{noun} of {name}, whose coroutine was declared dead"),
                "declared dead here",
            ),
            _ => (UseAfterScope, format!("{noun} of {name} outside its lifetime"), "it ended here"),
        };
        fault_after(code, message, &[("allocated here", &object.created), (note, &object.ended)])
    }

    pub fn describe(&self, object: &Object) -> String {
        match object.kind {
            Kind::Global(symbol) | Kind::Foreign(symbol) => {
                format!("the global `{}`", self.module[symbol].name)
            }
            Kind::Code(_) => "a function".into(),
            Kind::Library => "memory of the C library".into(),
            Kind::Slot(function, slot) => {
                let owner = &self.module[function].name;
                match self.module.body(function).and_then(|body| body[slot].name.as_ref()) {
                    Some(name) => format!("the variable `{name}` of `{owner}`"),
                    None => format!("a variable of `{owner}`"),
                }
            }
            Kind::Stack => "stack memory".into(),
            Kind::Heap(Allocator::Exception) => "an exception".into(),
            Kind::Heap(_) => "a heap block".into(),
        }
    }

    pub fn load(&mut self, pointer: Scalar, ty: Type) -> Step<Scalar> {
        let (address, offset) = self.reach(pointer, ty.bytes(), Touch::Read)?;
        Ok(self.memory[address].get(offset, ty))
    }

    /// Loads a value that a library function or an operation needs whole.
    pub fn load_word(&mut self, pointer: Scalar, ty: Type, role: &str) -> Step<u64> {
        Ok(defined(self.load(pointer, ty)?, role)? as u64)
    }

    pub fn store(&mut self, pointer: Scalar, ty: Type, value: Scalar) -> Step {
        let (address, offset) = self.reach(pointer, ty.bytes(), Touch::Write)?;
        self.memory[address].set(offset, ty, value);
        if value.loan != 0 {
            self.note_copy(value, address);
        }
        Ok(())
    }

    pub fn store_bytes(&mut self, pointer: Scalar, bytes: &[u8]) -> Step {
        let (address, offset) = self.reach(pointer, bytes.len() as u64, Touch::Write)?;
        self.memory[address].set_bytes(offset, bytes);
        Ok(())
    }

    /// With a length of zero, any pointer will do.
    pub fn fill(&mut self, pointer: Scalar, byte: Scalar, length: Scalar) -> Step {
        let length = defined(length, "the length")? as u64;
        if length != 0 {
            let (address, offset) = self.reach(pointer, length, Touch::Write)?;
            self.memory[address].fill(offset, length, byte);
        }
        Ok(())
    }

    /// With a length of zero, any pointers will do.
    pub fn copy(&mut self, to: Scalar, from: Scalar, length: Scalar) -> Step {
        let length = defined(length, "the length")? as u64;
        if length == 0 {
            return Ok(());
        }
        let (source, offset) = self.reach(from, length, Touch::Copy)?;
        let (bytes, known) = self.memory[source].bytes(offset, length);
        let cells = [bytes, known].concat();
        let (target, offset) = self.reach(to, length, Touch::Write)?;
        let (bytes, known) = self.memory[target].bytes_mut(offset, length);
        bytes.copy_from_slice(&cells[..length as usize]);
        known.copy_from_slice(&cells[length as usize..]);
        Ok(())
    }

    pub fn copy_disjoint(&mut self, to: Scalar, from: Scalar, length: Scalar) -> Step {
        self.copy(to, from, length)?;
        let (to, from, length) = (to.word(), from.word(), length.word());
        if same_object(to, from) && (1..length).contains(&to.abs_diff(from)) {
            return Err(fault(OverlappingCopy, "the source and destination of `memcpy` overlap"));
        }
        Ok(())
    }

    /// The bytes before the first zero, or `limit` of them.
    pub fn load_string(&mut self, pointer: Scalar, limit: u64) -> Step<Vec<u8>> {
        let mut text = Vec::new();
        while (text.len() as u64) < limit {
            self.burn(1)?;
            match self.load_word(pointer.offset(text.len() as i64), Type::I8, "a string's byte")? {
                0 => break,
                byte => text.push(byte as u8),
            }
        }
        Ok(text)
    }

    pub fn allocate_on_heap(&mut self, allocator: Allocator, size: u64) -> Step<Scalar> {
        let address = self.memory.allocate(Kind::Heap(allocator), size)?;
        self.memory[address].created = self.trail();
        Ok(Scalar::new(address))
    }

    /// Null is ignored.
    pub fn free(&mut self, allocator: Allocator, pointer: Scalar) -> Step {
        let address = defined(pointer, "the pointer to free")? as u64;
        if address == 0 {
            return Ok(());
        }
        let Ok(object) = self.memory.find(address) else {
            return Err(fault(InvalidFree, "the pointer to free is in no live object"));
        };
        let notes = [("allocated here", &object.created), ("freed here", &object.ended)];
        let (code, message) = match object.kind {
            Kind::Heap(_) if object.is_released() && object.holds_frame => {
                (DoubleDestroy, "a frame is freed twice".into())
            }
            Kind::Heap(_) if object.is_released() => (InvalidFree, "a block is freed twice".into()),
            Kind::Heap(_) if offset_of(address) != 0 => {
                (InvalidFree, "the pointer to free is not the start of its block".into())
            }
            Kind::Heap(own) if own != allocator => {
                (InvalidFree, "the block comes from another allocator".into())
            }
            Kind::Heap(_) => {
                self.check_free(object)?;
                self.release(address, Status::Released, self.trail());
                return Ok(());
            }
            _ => (InvalidFree, format!("free of {}", self.describe(object))),
        };
        Err(fault_after(code, message, &notes))
    }
}
