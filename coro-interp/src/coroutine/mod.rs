//! Unsplit coroutines.
//!
//! Each has a notional frame, in the memory that the program gives it, with the real header and promise.
//! Its registers and other slots are kept beside it.

mod frames;

use std::rc::Rc;

use coro_ir::{Block, Edge, EntityRef, InstData, Intrinsic, Op, Slot, Type, header};

use self::frames::{Fate, alive};
pub(crate) use self::frames::{Frame, unfreed_frames};
use crate::FaultCode::*;
use crate::access::Touch;
use crate::calls::{Callee, Continuation};
use crate::code::Code;
use crate::machine::{Machine, Step, Trail, defined, fault, fault_after};
use crate::memory::{Status, offset_of};
use crate::scalar::Scalar;

/// What allocators align to unasked. A frame that needs more finds it inside a larger block.
const HEAP_ALIGN: u64 = 16;

enum State {
    Running,
    /// At the suspend that ends this block. The call at this depth has not left yet, and holds the registers.
    Saved {
        suspend: Block,
        depth: usize,
    },
    Parked {
        suspend: Block,
        registers: Vec<Scalar>,
    },
    /// Its slots take this status once no call is running it.
    Over(Status),
}

struct Instance<'m> {
    code: Rc<Code<'m>>,
    state: State,
    /// Zero before `coro.begin`.
    handle: u64,
    /// The caller's storage, or zero.
    storage: u64,
    /// What `coro.free` gives.
    memory: u64,
    slots: Vec<u64>,
    /// The copies of by-value arguments.
    arguments: Vec<u64>,
    birth: u64,
    /// How many calls on the stack are running it, or have yet to leave it.
    calls: u32,
    was_resumed: bool,
    is_being_destroyed: bool,
    ended: Trail,
}

/// One call's part in running an instance.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    instance: usize,
    pub in_ramp: bool,
    /// The block of the suspend whose save this call has passed.
    window: Option<Block>,
    /// Whether another call has resumed or destroyed the coroutine since this one saved it.
    superseded: bool,
    /// Whether this call has taken a suspended edge, and so cannot suspend again.
    is_leaving: bool,
    /// The coroutine to resume when this call returns.
    pub transfer: Option<Scalar>,
}

impl Run {
    fn new(instance: usize, in_ramp: bool) -> Self {
        Self {
            instance,
            in_ramp,
            window: None,
            superseded: false,
            is_leaving: false,
            transfer: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Coroutines<'m> {
    instances: Vec<Instance<'m>>,
    vacant: Vec<usize>,
}

impl<'m> Coroutines<'m> {
    pub fn start(&mut self, code: &Rc<Code<'m>>, birth: u64) -> Run {
        let instance = Instance {
            code: Rc::clone(code),
            state: State::Running,
            handle: 0,
            storage: 0,
            memory: 0,
            slots: vec![0; code.body.slots.len()],
            arguments: Vec::new(),
            birth,
            calls: 1,
            was_resumed: false,
            is_being_destroyed: false,
            ended: Trail::new(),
        };
        let index = self.vacant.pop().unwrap_or(self.instances.len());
        match self.instances.get_mut(index) {
            Some(vacant) => *vacant = instance,
            None => self.instances.push(instance),
        }
        Run::new(index, true)
    }

    /// Forgets the calls that held the registers of saved coroutines, when the stack is given up.
    pub fn abandon_running(&mut self) {
        for instance in &mut self.instances {
            if let State::Saved { .. } = instance.state {
                instance.state = State::Running;
            }
        }
    }
}

impl<'m> Machine<'m> {
    fn run_mut(&mut self) -> &mut Run {
        self.top_mut().run.as_mut().expect("the verifier keeps this operation inside coroutines")
    }

    fn instance(&mut self) -> &mut Instance<'m> {
        let index = self.run_mut().instance;
        &mut self.coroutines.instances[index]
    }

    /// Hands storage, or null, to the ramp that has just been entered.
    pub fn offer_storage(&mut self, storage: Scalar) -> Step {
        let storage = defined(storage, "a frame's storage")? as u64;
        if self.top().run.is_none() {
            return Err(fault(
                InvalidCall,
                "storage is passed to something that is not a coroutine",
            ));
        }
        self.instance().storage = storage;
        Ok(())
    }

    pub fn frame_slot(&mut self, run: Run, slot: Slot) -> Step<u64> {
        let instance = &self.coroutines.instances[run.instance];
        let (code, birth) = (Rc::clone(&instance.code), instance.birth);
        if code.shape.promise == Some(slot) && instance.handle != 0 {
            return Ok(instance.handle + code.shape.promise_offset);
        }
        if instance.slots[slot.index()] == 0 {
            let address = self.make_slot(&code, slot, birth, true)?;
            self.coroutines.instances[run.instance].slots[slot.index()] = address;
        }
        Ok(self.coroutines.instances[run.instance].slots[slot.index()])
    }

    /// An operation that speaks of the coroutine that it stands in.
    pub fn own_operation(&mut self, data: &InstData, op: Intrinsic, args: &[Scalar]) -> Step {
        let code = Rc::clone(&self.top().code);
        let shape = &code.shape;
        let result = match op {
            Intrinsic::CoroAlloc => Scalar::new(self.instance().storage == 0),
            Intrinsic::CoroSize => {
                Scalar::new(shape.frame_size + shape.frame_align.saturating_sub(HEAP_ALIGN))
            }
            Intrinsic::CoroAlign => Scalar::new(shape.frame_align),
            Intrinsic::CoroBegin => self.begin(&code, args[1])?,
            Intrinsic::CoroSave => {
                if let Some(&suspend) = shape.suspend_of.get(&self.top().inst()) {
                    self.save(suspend)?;
                }
                Scalar::ZERO
            }
            Intrinsic::CoroFree => {
                self.call_off_suspend()?;
                let index = self.run_mut().instance;
                let ended = self.end_instance(index, Fate::Destroyed(self.trail_of_caller()));
                self.release_all(ended);
                Scalar::new(self.instance().memory)
            }
            Intrinsic::CoroEnd if !self.run_mut().in_ramp => {
                return self.return_from_call(Default::default());
            }
            Intrinsic::CoroStorage => Scalar::new(self.instance().storage),
            Intrinsic::CoroInRamp => Scalar::new(self.run_mut().in_ramp),
            _ => Scalar::ZERO,
        };
        self.finish(data, &[result])
    }

    fn begin(&mut self, code: &Code, memory: Scalar) -> Step<Scalar> {
        let shape = &code.shape;
        let mut handle = self.instance().storage;
        if handle == 0 {
            let memory = defined(memory, "a frame's memory")? as u64;
            self.instance().memory = memory;
            handle = memory.checked_next_multiple_of(shape.frame_align).unwrap_or(memory);
        }
        // A frame that is still alive here is overwritten, as by a site that is reached again.
        let mut ended = Vec::new();
        let offset = offset_of(handle);
        let frames = self.memory.find(handle).map_or(&[][..], |object| &object.frames);
        let overwritten = frames.iter().filter(|frame| frame.covers(offset, shape.frame_size));
        for index in alive(overwritten) {
            ended.extend(self.end_instance(index, Fate::Dropped));
        }
        self.release_all(ended);
        if self.memory.find(handle).is_ok() {
            self.memory[handle].frames.retain(|frame| !frame.covers(offset, shape.frame_size));
        }

        let pointer = Scalar::new(handle);
        self.fill(pointer, Scalar::undef(Type::I8), Scalar::new(shape.frame_size))?;
        for (field, callee) in
            [(header::RESUME, Callee::Resume), (header::DESTROY, Callee::Destroy)]
        {
            let function = self.builtin_address(callee)?;
            self.store(pointer.offset(field.into()), Type::Ptr, function)?;
        }
        if let Some(promise) = shape.promise {
            self.top_mut().slots[promise.index()] = 0;
            let early = self.instance().slots[promise.index()];
            if early != 0 && self.memory[early].status == Status::Live {
                let to = pointer.offset(shape.promise_offset as i64);
                self.copy(to, Scalar::new(early), Scalar::new(code.body[promise].size))?;
            }
        }
        let top = self.top_mut();
        let variadic = top.variadic;
        let arguments = top.stack_objects.extract_if(.., |object| *object != variadic).collect();
        let instance = self.instance();
        (instance.handle, instance.arguments) = (handle, arguments);
        let (created, fate) = (self.trail_of_caller(), Fate::Alive(self.run_mut().instance));
        let object = &mut self.memory[handle];
        (object.holds_frame, object.held_unsplit_frame) = (true, true);
        let coroutine = Some(code.symbol);
        object.frames.push(Frame { offset, size: shape.frame_size, coroutine, created, fate });
        Ok(pointer)
    }

    /// From here on the coroutine counts as suspended at the end of this block.
    fn save(&mut self, suspend: Block) -> Step {
        if self.run_mut().is_leaving {
            return Err(fault(
                Unreachable,
                "a coroutine suspends again along its `suspended` edge",
            ));
        }
        self.call_off_suspend()?;
        let (body, depth) = (self.top().code.body, self.stack.len() - 1);
        let handle = Scalar::new(self.instance().handle);
        self.reach(handle, header::SIZE, Touch::Read)?;
        if body[body.terminator(suspend)].op == (Op::Suspend { is_final: true }) {
            self.store(handle.offset(header::RESUME.into()), Type::Ptr, Scalar::ZERO)?;
        }
        if matches!(self.instance().state, State::Over(_)) {
            return Err(fault(UseAfterDestroy, "a coroutine suspends after its frame has ended"));
        }
        self.instance().state = State::Saved { suspend, depth };
        self.run_mut().window = Some(suspend);
        Ok(())
    }

    /// Calls a saved suspend off, if `block` is not on the way to it.
    pub fn leave_window_for(&mut self, block: Block) -> Step {
        match self.top().run.and_then(|run| run.window) {
            Some(suspend) if !self.top().code.shape.windows.contains(&(suspend, block)) => {
                self.call_off_suspend()
            }
            _ => Ok(()),
        }
    }

    fn call_off_suspend(&mut self) -> Step {
        if self.run_mut().window.take().is_none() {
            return Ok(());
        }
        if self.run_mut().superseded {
            let is_over = matches!(self.instance().state, State::Over(_));
            let (code, verb) =
                if is_over { (UseAfterDestroy, "destroyed") } else { (NotSuspended, "resumed") };
            return Err(fault(
                code,
                format!("a suspend is called off after the coroutine was {verb}"),
            ));
        }
        if let state @ State::Saved { .. } = &mut self.instance().state {
            *state = State::Running;
        }
        Ok(())
    }

    pub fn execute_suspend(&mut self, data: &InstData) -> Step {
        let block = self.top().block;
        if self.run_mut().window != Some(block) {
            self.save(block)?;
        }
        let run = self.run_mut();
        (run.window, run.is_leaving) = (None, true);
        if self.top().code.body.as_bits(data.args[1]) != Some(0) {
            let transfer = self.get(data.args[1])?;
            if self.run_mut().in_ramp {
                let callee = self.header_function(transfer, Touch::Resume)?;
                return self.call_with_pointer(callee, transfer, Continuation::Suspend);
            }
            self.run_mut().transfer = Some(transfer);
        }
        self.take_edge(data, Edge::SUSPENDED)
    }

    /// The resume or destroy function of any coroutine.
    pub fn header_function(&mut self, handle: Scalar, touch: Touch) -> Step<Callee> {
        let function = self.load_header(handle, touch)?;
        self.check_resumable(function, handle)?;
        self.callee_at(function)
    }

    pub fn load_header(&mut self, handle: Scalar, touch: Touch) -> Step<Scalar> {
        defined(handle, "the handle")?;
        let field = if touch == Touch::Destroy { header::DESTROY } else { header::RESUME };
        let (address, offset) = self.reach(handle.offset(field.into()), 8, touch)?;
        Ok(self.memory[address].get(offset, Type::Ptr))
    }

    /// Refuses a call of a frame's function, if that is null.
    pub fn check_resumable(&self, function: Scalar, handle: Scalar) -> Step {
        if function.bits != 0 || !function.is_defined() {
            return Ok(());
        }
        let frame = self.frame_at(handle.word());
        let created = frame.map_or(Trail::new(), |frame| frame.created.clone());
        let message = format!("resume of {}, which is done", self.name_frame(frame));
        Err(fault_after(ResumeAfterDone, message, &[("created here", &created)]))
    }

    /// Resumes or destroys an unsplit coroutine.
    pub fn enter_coroutine(&mut self, handle: Scalar, touch: Touch, then: Continuation) -> Step {
        self.reach(handle, header::SIZE, touch)?;
        let Some(frame @ &Frame { fate: Fate::Alive(index), .. }) = self.frame_at(handle.word())
        else {
            return Err(fault(InvalidPointer, format!("{} of a copy of a frame", touch.noun())));
        };
        let instance = &self.coroutines.instances[index];
        let (State::Saved { suspend, .. } | State::Parked { suspend, .. }) = instance.state else {
            let (code, state) = match instance.is_being_destroyed {
                true => (touch.after_destroy(), "being destroyed"),
                false => (NotSuspended, "running"),
            };
            let message =
                format!("{} of {}, which is {state}", touch.noun(), self.name_frame(Some(frame)));
            return Err(fault_after(code, message, &[("created here", &frame.created)]));
        };
        let code = Rc::clone(&instance.code);
        let body = code.body;
        let data = &body[body.terminator(suspend)];
        let is_done = data.op == Op::Suspend { is_final: true };
        if touch == Touch::Resume && is_done {
            return self.check_resumable(Scalar::ZERO, handle);
        }
        let has_to_be_done =
            code.function.hints.contains(coro_ir::FunctionHints::DESTROYED_WHEN_DONE);
        if touch == Touch::Destroy && has_to_be_done && instance.was_resumed && !is_done {
            let name = self.name_frame(Some(frame));
            let message =
                format!("destroy of {name}, which is to be destroyed only when it is done");
            return Err(fault_after(EffectViolated, message, &[("created here", &frame.created)]));
        }
        let instance = &mut self.coroutines.instances[index];
        instance.was_resumed = true;
        instance.calls += 1;
        instance.is_being_destroyed |= touch == Touch::Destroy;
        let registers = match std::mem::replace(&mut instance.state, State::Running) {
            State::Saved { depth, .. } => {
                let saver = &mut self.stack[depth];
                saver.run.iter_mut().for_each(|run| run.superseded = true);
                Some(saver.registers.clone())
            }
            State::Parked { registers, .. } => Some(registers),
            State::Running | State::Over(_) => None,
        };
        self.push_call(code, registers, then)?;
        let top = self.top_mut();
        (top.block, top.position) = (suspend, body[suspend].insts.len() - 1);
        top.run = Some(Run::new(index, false));
        self.take_edge(data, if touch == Touch::Resume { Edge::RESUME } else { Edge::DESTROY })
    }

    /// The innermost call, which has run a coroutine, is about to end.
    pub fn leave_coroutine(&mut self, run: Run) {
        let instance = &mut self.coroutines.instances[run.instance];
        instance.calls -= 1;
        let (handle, final_suspend) = (instance.handle, instance.code.shape.final_suspend);
        let parked_at = match instance.state {
            _ if run.superseded => None,
            State::Saved { suspend, .. } => Some(suspend),
            // It leaves with its frame but at no suspend, as by an exception: it is done.
            State::Running
                if handle != 0 && !instance.is_being_destroyed && final_suspend.is_some() =>
            {
                self.memory[handle].set(offset_of(handle) as u64, Type::Ptr, Scalar::ZERO);
                final_suspend
            }
            State::Running => {
                instance.state = State::Over(Status::Destroyed);
                self.record_fate(run.instance, Fate::Destroyed(self.trail_of_caller()));
                None
            }
            State::Parked { .. } | State::Over(_) => None,
        };
        if let Some(suspend) = parked_at {
            let registers = std::mem::take(&mut self.top_mut().registers);
            self.coroutines.instances[run.instance].state = State::Parked { suspend, registers };
        }
        let ended = self.retire(run.instance);
        self.release_all(ended);
    }
}
