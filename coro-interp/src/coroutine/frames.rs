//! What is known of the frames that lie in memory, and how they end.
//!
//! A split coroutine is ordinary code and memory, of which only `coro.dead` is understood.

use coro_ir::{Symbol, header};

use super::State;
use crate::FaultCode::UseAfterDead;
use crate::access::Touch;
use crate::machine::{Machine, Step, Stop, Trail, fault_after};
use crate::memory::{Kind, Object, Status, offset_of};
use crate::scalar::Scalar;

/// A frame, as its object records it.
pub(crate) struct Frame {
    pub(super) offset: i64,
    pub(super) size: u64,
    /// None if the coroutine is split.
    pub(super) coroutine: Option<Symbol>,
    pub(super) created: Trail,
    pub(super) fate: Fate,
}

pub(super) enum Fate {
    /// The index of its instance.
    Alive(usize),
    Destroyed(Trail),
    DeclaredDead(Trail),
    /// Its memory ended under it.
    Dropped,
}

impl Frame {
    pub fn covers(&self, offset: i64, length: u64) -> bool {
        offset < self.offset + self.size as i64 && self.offset < offset + length as i64
    }
}

impl Machine<'_> {
    pub(super) fn frame_at(&self, handle: u64) -> Option<&Frame> {
        self.memory.find(handle).ok()?.frames.iter().find(|frame| frame.offset == offset_of(handle))
    }

    pub(super) fn name_frame(&self, frame: Option<&Frame>) -> String {
        match frame.and_then(|frame| frame.coroutine) {
            Some(coroutine) => format!("the coroutine `{}`", self.module[coroutine].name),
            None => "a coroutine".into(),
        }
    }

    pub(super) fn record_fate(&mut self, index: usize, fate: Fate) {
        let instance = &mut self.coroutines.instances[index];
        if let Fate::Destroyed(trail) | Fate::DeclaredDead(trail) = &fate {
            instance.ended = trail.clone();
        }
        if instance.handle != 0 {
            let mut frames = self.memory[instance.handle].frames.iter_mut();
            if let Some(frame) =
                frames.find(|frame| matches!(frame.fate, Fate::Alive(own) if own == index))
            {
                frame.fate = fate;
            }
        }
    }

    /// Gives the objects that are to be released with it.
    pub(super) fn end_instance(&mut self, index: usize, fate: Fate) -> Vec<Ending> {
        let status = match fate {
            Fate::DeclaredDead(_) => Status::DeclaredDead,
            Fate::Destroyed(_) => Status::Destroyed,
            Fate::Alive(_) | Fate::Dropped => Status::Released,
        };
        if matches!(self.coroutines.instances[index].state, State::Over(_)) {
            return Vec::new();
        }
        self.coroutines.instances[index].state = State::Over(status);
        self.record_fate(index, fate);
        self.retire(index)
    }

    /// Slots outlast the frame while a call is running the coroutine: split keeps those that do not
    /// cross a suspend on that call's stack.
    pub(super) fn retire(&mut self, index: usize) -> Vec<Ending> {
        let instance = &mut self.coroutines.instances[index];
        let (&State::Over(status), 0) = (&instance.state, instance.calls) else {
            return Vec::new();
        };
        self.coroutines.vacant.push(index);
        let objects = instance.slots.drain(..).chain(instance.arguments.drain(..));
        objects
            .filter(|&address| address != 0)
            .map(|address| (address, status, instance.ended.clone()))
            .collect()
    }

    /// Releases an object, and with it the coroutines whose frames it holds.
    pub fn release(&mut self, address: u64, status: Status, ended: Trail) {
        if self.memory[address].frames.is_empty() {
            return self.memory.release(address, status, ended);
        }
        self.release_all(vec![(address, status, ended)]);
    }

    pub(super) fn release_all(&mut self, mut pending: Vec<Ending>) {
        while let Some((address, status, ended)) = pending.pop() {
            for index in alive(&self.memory[address].frames) {
                pending.extend(self.end_instance(index, Fate::Dropped));
            }
            self.memory.release(address, status, ended);
        }
    }

    /// Starts or ends the lifetime of a slot. A marker on a part of an object has no effect.
    pub fn mark_lifetime(&mut self, pointer: Scalar, status: Status) {
        let address = pointer.word();
        let Ok(object) = self.memory.find(address) else { return };
        if !matches!(object.kind, Kind::Slot(..)) || offset_of(address) != 0 || object.is_released()
        {
            return;
        }
        for index in alive(&object.frames) {
            let ended = self.end_instance(index, Fate::Dropped);
            self.release_all(ended);
        }
        let here = self.trail_of(1);
        let object = &mut self.memory[address];
        if status == Status::Live {
            object.frames.clear();
            object.forget();
        } else if object.status == Status::Live {
            object.ended = here;
        }
        object.status = status;
    }

    /// `coro.dead`. It says nothing new of null or of a frame that has ended.
    pub fn declare_dead(&mut self, handle: Scalar) {
        let address = handle.word();
        if !self.memory.find(address).is_ok_and(|object| object.status == Status::Live) {
            return;
        }
        let fate = Fate::DeclaredDead(self.trail());
        match self.frame_at(address) {
            Some(&Frame { fate: Fate::Alive(index), .. }) => {
                let ended = self.end_instance(index, fate);
                self.release_all(ended);
            }
            Some(_) => {}
            None => self.memory[address].frames.push(Frame {
                offset: offset_of(address),
                size: header::SIZE,
                coroutine: None,
                created: Trail::new(),
                fate,
            }),
        }
    }

    /// Checks an access against the frames that have ended in a live object.
    ///
    /// The program's allocator may put such memory to a new use, which starts with a write. Only the
    /// frame of an unsplit coroutine that was declared dead is known not to have been given back, and the
    /// allocator may have read a split one before that is said of it.
    pub fn touch_frames(&mut self, address: u64, length: u64, touch: Touch) -> Step {
        let offset = offset_of(address);
        let frames = &self.memory[address].frames;
        let has_ended =
            |frame: &Frame| !matches!(frame.fate, Fate::Alive(_)) && frame.covers(offset, length);
        if touch == Touch::Copy || !frames.iter().any(has_ended) {
            return Ok(());
        }
        for frame in frames.iter().filter(|frame| has_ended(frame)) {
            let is_kept = frame.coroutine.is_some() && matches!(frame.fate, Fate::DeclaredDead(_));
            let is_misuse = match touch {
                Touch::Write => is_kept,
                Touch::Read | Touch::Copy => frame.coroutine.is_some(),
                Touch::Resume | Touch::Destroy => true,
            };
            if is_misuse {
                return self.ended_frame(frame, touch).map_or(Ok(()), Err);
            }
        }
        if touch == Touch::Write {
            self.memory[address].frames.retain(|frame| !has_ended(frame));
        }
        Ok(())
    }

    /// The fault that it is to touch this frame, if it was destroyed or declared dead.
    pub fn ended_frame(&self, frame: &Frame, touch: Touch) -> Option<Box<Stop>> {
        let (code, fate, note, trail) = match &frame.fate {
            Fate::Destroyed(trail) => (touch.after_destroy(), "destroyed", "destroyed here", trail),
            Fate::DeclaredDead(trail) => {
                (UseAfterDead, "declared dead", "declared dead here", trail)
            }
            Fate::Alive(_) | Fate::Dropped => return None,
        };
        let message =
            format!("{} of {}, which was {fate}", touch.noun(), self.name_frame(Some(frame)));
        Some(fault_after(code, message, &[("created here", &frame.created), (note, trail)]))
    }
}

/// An object to release, with its last status and where it ended.
type Ending = (u64, Status, Trail);

pub(super) fn alive<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> Vec<usize> {
    let instance =
        |frame: &Frame| if let Fate::Alive(index) = frame.fate { Some(index) } else { None };
    frames.into_iter().filter_map(instance).collect()
}

/// Where the frames that a live object still holds were created.
pub(crate) fn unfreed_frames(object: &Object) -> impl Iterator<Item = &Trail> {
    let unsplit = || object.frames.iter().filter(|frame| frame.coroutine.is_some());
    let kept =
        unsplit().filter(|frame| matches!(frame.fate, Fate::Alive(_) | Fate::DeclaredDead(_)));
    let is_split = object.holds_frame && !object.held_unsplit_frame;
    kept.map(|frame| &frame.created).chain(is_split.then_some(&object.created))
}
