//! The intrinsics, but for the arithmetic and a coroutine's operations on itself.

use coro_ir::{Abi, InstData, Intrinsic, Param, Type, header};

use crate::FaultCode::AssumeViolated;
use crate::access::Touch;
use crate::arithmetic::{numeric, with_overflow};
use crate::calls::{Callee, Continuation};
use crate::machine::{Machine, Step, Stop, defined, fault, not_modelled};
use crate::memory::{Kind, Status};
use crate::scalar::Scalar;
use crate::unwind::selector_of;

impl Machine<'_> {
    pub fn execute_intrinsic(&mut self, data: &InstData, op: Intrinsic) -> Step {
        use Intrinsic::*;
        let body = self.top().code.body;
        let args = self.get_all(&data.args)?;
        if op.needs_coroutine() {
            return self.own_operation(data, op, &args);
        }
        for (operand, &arg) in op.info().params.iter().zip(&args) {
            if operand.is_noundef() && !arg.is_defined() {
                defined(arg, &format!("the operand of `{op}`"))?;
            }
        }
        let ty = data.results.first().map_or(Type::Token, |&result| body.ty(result));
        let promise_offset = || header::promise_offset(args[1].word()) as i64;
        let result = match op {
            CoroResume | CoroDestroy => {
                let touch = if op == CoroResume { Touch::Resume } else { Touch::Destroy };
                let callee = self.header_function(args[0], touch)?;
                return self.call_with_pointer(callee, args[0], Continuation::Deliver);
            }
            CoroDone => {
                let resume = self.load_header(args[0], Touch::Read)?;
                crate::arithmetic::compare(coro_ir::IntCond::Eq, Type::Ptr, resume, Scalar::ZERO)
            }
            CoroSubfnAddr => {
                let touch = if args[1].bits == 0 { Touch::Resume } else { Touch::Destroy };
                self.load_header(args[0], touch)?
            }
            CoroPromise => args[0].offset(promise_offset()),
            CoroFromPromise => args[0].offset(-promise_offset()),
            CoroNoop => self.noop_frame()?,
            CoroSizeOf | CoroAlignOf => {
                let code =
                    body.as_symbol(data.args[0]).and_then(|coroutine| self.code_of(coroutine));
                let code = code.expect("the verifier has seen that it is a coroutine");
                let unsplit = (code.shape.frame_size, code.shape.frame_align);
                let (size, align) =
                    code.function.frame.map_or(unsplit, |frame| (frame.size, frame.align));
                Scalar::new(if op == CoroSizeOf { size } else { align })
            }
            CoroFrame => {
                if self.memory.find(args[0].word()).is_ok() {
                    self.memory[args[0].word()].holds_frame = true;
                }
                args[0]
            }
            MaskedLoad if defined(args[1], "the mask")? != 0 => self.load(args[0], ty)?,
            MaskedLoad => args[2],
            TlsAddr => args[0],
            StackAlloc => {
                let size = defined(args[0], "the size of a dynamic slot")? as u64;
                let address = self.memory.allocate(Kind::Stack, size)?;
                self.top_mut().stack_objects.push(address);
                Scalar::new(address)
            }
            StackSave => Scalar::new(self.memory.now()),
            // Fuel is the only time that passes here.
            CycleCounter => Scalar::new(!self.fuel),
            X86Rdtscp => return self.finish(data, &[Scalar::new(!self.fuel), Scalar::ZERO]),
            _ if op.is_processor_query() => {
                return Err(not_modelled(format!("the intrinsic `{op}`")));
            }
            EhTypeId => selector_of(body.as_symbol(data.args[0])),
            Freeze => Scalar { undef: 0, poison: false, ..args[0] },
            SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow
            | UMulOverflow => {
                return self.finish(data, &with_overflow(op, ty, args[0], args[1]));
            }
            _ if data.results.is_empty() => {
                self.perform(op, &args, data.args.first().map(|&arg| body.ty(arg)))?;
                Scalar::ZERO
            }
            _ => numeric(op, ty, &args)?,
        };
        self.finish(data, &[result])
    }

    /// An intrinsic that has no result.
    fn perform(&mut self, op: Intrinsic, args: &[Scalar], first_type: Option<Type>) -> Step {
        use Intrinsic::*;
        match op {
            CoroDead => self.declare_dead(args[0]),
            LifetimeStart => self.mark_lifetime(args[0], Status::Live),
            LifetimeEnd => self.mark_lifetime(args[0], Status::OutOfScope),
            Memcpy => self.copy_disjoint(args[0], args[1], args[2])?,
            Memmove => self.copy(args[0], args[1], args[2])?,
            Memset => self.fill(args[0], args[1], args[2])?,
            MaskedStore => {
                if let (Some(ty), 1..) = (first_type, defined(args[2], "the mask")?) {
                    self.store(args[1], ty, args[0])?;
                }
            }
            StackRestore => self.restore_stack(defined(args[0], "the saved stack")? as u64),
            VaStart => self.start_variadic(args[0])?,
            Assume if args[0].bits == 0 => {
                return Err(fault(AssumeViolated, "an assumption is false"));
            }
            Assume | Observe | Pause => {}
            Trap | DebugTrap => return Err(Box::new(Stop::Abort("the program traps".into()))),
            _ => return Err(not_modelled(format!("the intrinsic `{op}`"))),
        }
        Ok(())
    }

    /// Releases the dynamic slots that were made since `stack.save` gave this time.
    fn restore_stack(&mut self, saved: u64) {
        while let Some(&address) = self.top().stack_objects.last()
            && self.memory[address].birth >= saved
        {
            self.top_mut().stack_objects.pop();
            self.release(address, Status::Released, self.trail_of(1));
        }
    }

    fn noop_frame(&mut self) -> Step<Scalar> {
        if self.host.noop_frame == 0 {
            let function = self.builtin_address(Callee::Noop)?;
            let address = self.memory.allocate(Kind::Library, header::SIZE)?;
            let frame = &mut self.memory[address];
            for field in [header::RESUME, header::DESTROY] {
                frame.set(field as u64, Type::Ptr, function);
            }
            frame.status = Status::Constant;
            self.host.noop_frame = address;
        }
        Ok(Scalar::new(self.host.noop_frame))
    }

    /// Puts variadic arguments in memory, as both targets do once they have run out of registers.
    pub fn lay_out_variadic(&mut self, args: &[Scalar], params: &[Param]) -> Step<u64> {
        let (mut places, mut end) = (Vec::new(), 0u64);
        let (mut group, mut group_end) = (Abi::Plain, 0);
        for (index, param) in params.iter().enumerate() {
            let mut least_align = if index < group_end { 1 } else { 8 };
            if let Abi::Group { len, align, .. } = param.abi {
                (group, group_end) = (param.abi, index + usize::from(len));
                least_align = u64::from(align).max(8);
            }
            let is_half = index < group_end && group.packs_as_half(param.ty);
            let ty = if is_half { Type::I16 } else { param.ty };
            let (size, align) = match param.abi {
                Abi::ByValue { size, align } => (size, align.into()),
                _ => (ty.bytes(), ty.align()),
            };
            let offset = end.next_multiple_of(align.max(least_align));
            places.push((ty, offset as i64));
            end = offset.saturating_add(size);
        }
        let area = Scalar::new(self.memory.allocate(Kind::Stack, end.next_multiple_of(8))?);
        for ((&arg, param), (ty, offset)) in args.iter().zip(params).zip(places) {
            match param.abi {
                Abi::ByValue { size, .. } => {
                    self.copy(area.offset(offset), arg, Scalar::new(size))?
                }
                _ => self.store(area.offset(offset), ty, arg)?,
            }
        }
        Ok(area.word())
    }

    /// Where a `va_list` keeps its pointer to the arguments in memory.
    pub fn variadic_pointer_offset(&self) -> i64 {
        let triple = self.module.triple.as_deref().unwrap_or(std::env::consts::ARCH);
        if triple.starts_with("aarch64") { 0 } else { 8 }
    }

    /// Fills in a `va_list` that says that no argument is left in a register.
    fn start_variadic(&mut self, list: Scalar) -> Step {
        let offset = self.variadic_pointer_offset();
        self.fill(list, Scalar::ZERO, Scalar::new(if offset == 0 { 32u64 } else { 24 }))?;
        if offset != 0 {
            self.store(list, Type::I32, Scalar::new(48u32))?;
            self.store(list.offset(4), Type::I32, Scalar::new(176u32))?;
        }
        self.store(list.offset(offset), Type::Ptr, Scalar::new(self.top().variadic))
    }
}
