//! The rules that one instruction must keep, wherever it stands.

use super::symbol::{check_align, check_reference, check_signature};
use super::{Check, Verifier, require};
use crate::typing::{Expected, counted};
use crate::{
    Access, Body, Call, CallConv, CallHints, CastOp, Const, Convention, Edge, Inst, InstData,
    Intrinsic, Op, Operand, Ordering, Signature, Type, Value, ValueDef,
};

/// Checks the number of operands, and of each edge's arguments.
pub(crate) fn check_counts(body: &Body, word: &str, data: &InstData, operands: usize) -> Check {
    let given = data.args.len();
    require!(given == operands, "`{word}` takes {}, not {given}", counted(operands, "operand"));
    for edge in &data.edges {
        let (wanted, given) = (body[edge.block].params.len(), edge.args.len());
        require!(edge.block != body.entry(), "`{word}` cannot lead to the entry block");
        require!(
            wanted == given,
            "`{word}` passes {} to a block that takes {wanted}",
            counted(given, "argument")
        );
    }
    Ok(())
}

impl Verifier<'_> {
    pub(super) fn check_instruction(&self, inst: Inst) -> Check {
        let data = &self.body[inst];
        self.check_loc(data.loc)?;
        self.check_edges(data)?;
        self.check_types(data)?;
        data.uses().try_for_each(|value| self.check_use(data, value))?;
        let operand_type = || self.body.ty(data.args[0]);
        let result_type = || self.body.ty(data.results[0]);
        match &data.op {
            Op::Cast(op) => check_cast(*op, operand_type(), result_type())?,
            Op::Load(access) => check_access("load", *access, result_type(), Ordering::Release)?,
            Op::Store(access) => check_access("store", *access, operand_type(), Ordering::Acquire)?,
            Op::Fence(ordering) => {
                require!(*ordering != Ordering::Relaxed, "a `fence` cannot be `relaxed`");
            }
            Op::AtomicRmw(..) | Op::CmpXchg(_) => {
                require!(result_type() != Type::I1, "`{}` cannot work on `i1`", data.op.word());
            }
            Op::Call(call) => self.check_call(inst, call)?,
            Op::Intrinsic(intrinsic) => self.check_intrinsic(*intrinsic, data)?,
            Op::LandingPad(pad) => {
                require!(
                    pad.cleanup || !pad.clauses.is_empty(),
                    "a `landingpad` needs `cleanup`, `catch` or `filter`"
                );
                pad.types().try_for_each(|symbol| check_reference(self.module, symbol))?;
            }
            Op::Switch(cases) => check_cases(cases, operand_type())?,
            Op::TailCall(signature) => {
                let own = &self.function.signature;
                let is_tail = matches!(
                    own.convention,
                    Convention::Tail | Convention::Cranelift(CallConv::Tail)
                );
                require!(is_tail, "`tailcall` can stand only in a `tail` function");
                check_signature(signature)?;
                let types = |it: &Signature| it.results.iter().map(|it| it.ty).collect::<Vec<_>>();
                require!(
                    signature.convention == own.convention && types(signature) == types(own),
                    "a `tailcall` needs its function's convention and results"
                );
                require!(!self.function.is_coroutine, "`tailcall` cannot stand in a coroutine");
            }
            Op::Suspend { .. } => {
                require!(self.function.is_coroutine, "`suspend` can stand only in a coroutine");
                require!(
                    self.is_none_or_from(data.args[0], Intrinsic::CoroSave),
                    "`suspend` takes the token of a `coro.save`"
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn check_edges(&self, data: &InstData) -> Check {
        let (word, given) = (data.op.word(), data.edges.len());
        let wanted = match &data.op {
            Op::Jump => 1,
            Op::Branch => 2,
            Op::Suspend { .. } => 3,
            Op::Switch(cases) => cases.len() + 1,
            Op::Intrinsic(it) if given != 0 && !it.info().effects.may_unwind() => {
                return Err(format!("`{word}` never unwinds, so it takes no edges"));
            }
            Op::Call(_) | Op::Intrinsic(_) if given != 0 => 2,
            _ => 0,
        };
        require!(given == wanted, "`{word}` takes {}, not {given}", counted(wanted, "edge"));
        for (position, edge) in data.edges.iter().enumerate() {
            require!(
                self.body.blocks.get(edge.block).is_some_and(|block| !block.insts.is_empty()),
                "`{word}` leads to a block that is empty or removed"
            );
            let unwinds = data.has_handler() && position == Edge::UNWIND;
            match (unwinds, self.body.is_landing_pad(edge.block)) {
                (true, false) => return Err(format!("`{word}` unwinds to no `landingpad`")),
                (false, true) => {
                    return Err(format!("`{word}` leads to a `landingpad` without unwinding"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_types(&self, data: &InstData) -> Check {
        let (body, word) = (self.body, data.op.word());
        let shape = data.op.shape(&self.function.signature);
        check_counts(body, word, data, shape.operands.len())?;
        let (wanted, given) = (shape.results.len(), data.results.len());
        require!(wanted == given, "`{word}` gives {}, not {given}", counted(wanted, "result"));

        let params = data.edges.iter().flat_map(|edge| &body[edge.block].params);
        let passed = params.map(|&param| Expected::Is(body.ty(param)));
        let expected = shape.operands.into_iter().chain(passed).chain(shape.results);
        let mut shared = None;
        for (value, expected) in data.uses().chain(data.results.iter().copied()).zip(expected) {
            let actual = body.ty(value);
            let wanted = match expected {
                Expected::Is(ty) => ty,
                Expected::Shared => *shared.get_or_insert(actual),
                Expected::Stated => actual,
            };
            require!(actual == wanted, "`{word}` needs `{wanted}` where it has `{actual}`");
            require!(
                matches!(expected, Expected::Is(_)) || shape.class.admits(actual),
                "`{word}` works on {}, not `{actual}`",
                shape.class.description()
            );
        }
        Ok(())
    }

    fn check_use(&self, data: &InstData, value: Value) -> Check {
        let ty = self.body.ty(value);
        if let ValueDef::Alias(_) = self.body.values[value].def {
            return Err(format!("`{}` uses a replaced value", data.op.word()));
        }
        let Some(constant) = self.body.as_const(value) else { return Ok(()) };
        match constant {
            Const::Bits(bits) => {
                require!(bits <= ty.mask(), "the constant {bits:#x} is too wide for `{ty}`");
            }
            Const::Undef | Const::Poison => {}
            _ if ty != Type::Ptr => return Err(format!("an address is a `ptr`, not an `{ty}`")),
            Const::Symbol(..) if data.is(Intrinsic::TlsAddr) => {}
            Const::Symbol(symbol, _) => check_reference(self.module, symbol)?,
            Const::Slot(slot, _) => {
                require!(self.body.slots.is_valid(slot), "a slot of another function is in use");
            }
        }
        Ok(())
    }

    fn check_call(&self, inst: Inst, call: &Call) -> Check {
        check_signature(&call.signature)?;
        if call.hints.contains(CallHints::IN_STORAGE) {
            let callee = self.body.direct_callee(inst).and_then(|it| self.module.function(it));
            require!(
                callee.is_some_and(|callee| {
                    (callee.is_coroutine || callee.frame.is_some())
                        && callee.signature.passes_like(&call.signature)
                }),
                "an `in_storage` call must name a coroutine and match its signature"
            );
        }
        Ok(())
    }

    fn is_none_or_from(&self, token: Value, source: Intrinsic) -> bool {
        self.body.as_bits(token).is_some()
            || self.body.defining_inst(token).is_some_and(|data| data.is(source))
    }

    fn check_intrinsic(&self, intrinsic: Intrinsic, data: &InstData) -> Check {
        let body = self.body;
        require!(
            self.function.is_coroutine || !intrinsic.needs_coroutine(),
            "`{intrinsic}` can stand only in a coroutine"
        );
        let (mut immediate, mut symbol) = (0, None);
        for (operand, &value) in intrinsic.info().params.iter().zip(&data.args) {
            match operand {
                Operand::Immediate => {
                    let bits = body.as_bits(value);
                    immediate =
                        bits.ok_or_else(|| format!("`{intrinsic}` needs a constant"))? as u64;
                }
                Operand::Symbol => {
                    symbol = body.as_symbol(value);
                    require!(symbol.is_some(), "`{intrinsic}` needs the name of a symbol");
                }
                Operand::Is(Type::Token) => {
                    let is_id = self.is_none_or_from(value, Intrinsic::CoroId);
                    require!(is_id, "`{intrinsic}` takes the token of `coro.id`");
                }
                _ => {}
            }
        }
        match intrinsic {
            Intrinsic::CoroId => {
                require!(
                    matches!(body.as_const(data.args[0]), Some(Const::ZERO | Const::Slot(_, 0))),
                    "`coro.id` takes the promise's slot, or `null`"
                );
            }
            Intrinsic::CoroPromise | Intrinsic::CoroFromPromise | Intrinsic::StackAlloc => {
                check_align(immediate)?;
            }
            Intrinsic::CoroSubfnAddr => {
                require!(immediate <= 1, "`coro.subfn.addr` takes 0 for resume or 1 for destroy");
            }
            Intrinsic::CoroFrame => {
                let function = symbol.and_then(|symbol| self.module.function(symbol));
                let is_split = function.is_some_and(|function| function.frame.is_some());
                require!(is_split, "`coro.frame` needs a coroutine that has been split");
            }
            Intrinsic::CoroSizeOf | Intrinsic::CoroAlignOf => {
                let function = symbol.and_then(|symbol| self.module.function(symbol));
                let has_frame = function.is_some_and(|function| {
                    function.frame.is_some() || (function.is_coroutine && function.body.is_some())
                });
                require!(has_frame, "this needs a coroutine that the module defines");
            }
            Intrinsic::TlsAddr => {
                let global = symbol.and_then(|symbol| self.module.global(symbol));
                let is_thread_local = global.is_some_and(|global| global.thread_local);
                require!(is_thread_local, "`tls.addr` needs a thread-local global");
            }
            Intrinsic::VaStart => {
                let is_variadic = self.function.signature.fixed.is_some();
                require!(is_variadic, "`va.start` can stand only in a variadic function");
            }
            Intrinsic::Bswap => {
                require!(body.ty(data.args[0]).bytes() > 1, "`bswap` needs at least two bytes");
            }
            _ => {}
        }
        Ok(())
    }
}

fn check_cast(op: CastOp, from: Type, to: Type) -> Check {
    let (ints, floats) = (from.is_int() && to.is_int(), from.is_float() && to.is_float());
    let holds_bits =
        |int: Type, it: Type| int.is_int() && it.is_float_or_opaque() && int.bytes() == it.align();
    let fits = match op {
        CastOp::Trunc => ints && from.bits() > to.bits(),
        CastOp::ZExt | CastOp::SExt => ints && from.bits() < to.bits(),
        CastOp::FpTrunc => floats && from.bits() > to.bits(),
        CastOp::FpExt => floats && from.bits() < to.bits(),
        CastOp::FpToUi | CastOp::FpToSi => from.is_float() && to.is_int(),
        CastOp::UiToFp | CastOp::SiToFp => from.is_int() && to.is_float(),
        CastOp::PtrToInt => to == Type::I64,
        CastOp::IntToPtr => to == Type::Ptr,
        CastOp::Bitcast => holds_bits(from, to) || holds_bits(to, from),
    };
    require!(fits, "`{op}` cannot turn `{from}` into `{to}`");
    Ok(())
}

fn check_access(word: &str, access: Access, ty: Type, forbidden: Ordering) -> Check {
    if let Some(ordering) = access.atomic {
        let suits = ordering != forbidden && ordering != Ordering::AcqRel;
        require!(suits, "a `{word}` cannot be `{ordering}`");
        require!(ty != Type::F80 && !ty.is_opaque(), "a `{word}` of `{ty}` cannot be atomic");
    }
    require!(
        access.is_plain() || !access.has_cranelift_flags(),
        "a volatile or atomic `{word}` takes none of Cranelift's flags"
    );
    Ok(())
}

fn check_cases(cases: &[u128], ty: Type) -> Check {
    let mut seen = rustc_hash::FxHashSet::default();
    for &case in cases {
        require!(case <= ty.mask(), "the `switch` case {case} is too wide for `{ty}`");
        require!(seen.insert(case), "`switch` has the case {} twice", ty.signed(case));
    }
    Ok(())
}
