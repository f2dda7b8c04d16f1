//! Dispatches on an intrinsic's name, and translates those that are not arithmetic.

use coro_ir::{
    AnnotationKind, BinaryOp, CastOp, Const, Intrinsic, Op, SlotData, Type, Value, Values,
};

use super::calls::Site;
use super::{Translator, Typed};
use crate::fault::{Fault, Result, shown};
use crate::types::{Scalar, TypeId};

/// The name without the types at its end, such as `.p0.i64` or `.v4f32`.
fn stem(mut name: &str) -> &str {
    let is_type = |part: &str| {
        let digits = part.trim_start_matches(|letter: char| letter.is_ascii_lowercase());
        matches!(&part[..part.len() - digits.len()], "i" | "p" | "f" | "v" | "bf")
            && !digits.is_empty()
    };
    while let Some((rest, _)) = name.rsplit_once('.').filter(|&(_, last)| is_type(last)) {
        name = rest;
    }
    name
}

impl<'s> Translator<'_, 's> {
    /// `name` is what follows `llvm.`.
    pub(super) fn call_intrinsic(&mut self, name: &str, site: &Site<'s>) -> Result<Typed> {
        if let Some(name) = name.strip_prefix("coro.") {
            return self.coroutine_intrinsic(name, site);
        }
        let ty = site.result.ty;
        match stem(name) {
            "lifetime.start" => self.lifetime_marker(Intrinsic::LifetimeStart, site),
            "lifetime.end" => self.lifetime_marker(Intrinsic::LifetimeEnd, site),
            "memcpy" | "memcpy.inline" => self.bulk_access(Intrinsic::Memcpy, Type::Ptr, site),
            "memmove" => self.bulk_access(Intrinsic::Memmove, Type::Ptr, site),
            "memset" | "memset.inline" => self.bulk_access(Intrinsic::Memset, Type::I8, site),
            "assume" => self.as_in_table(Intrinsic::Assume, site),
            "eh.typeid.for" => self.as_in_table(Intrinsic::EhTypeId, site),
            "stacksave" => self.as_in_table(Intrinsic::StackSave, site),
            "stackrestore" => self.as_in_table(Intrinsic::StackRestore, site),
            "va_start" => self.as_in_table(Intrinsic::VaStart, site),
            "va_copy" => {
                let [to, from] = self.arguments_of(site, [Type::Ptr; 2])?;
                let size = self.body.int(Type::I64, if self.unit.is_aarch64 { 32 } else { 24 });
                self.perform(Intrinsic::Memcpy, &[to, from, size]);
                Ok(Typed::void())
            }
            "trap" | "ubsantrap" => Ok(self.signal(Intrinsic::Trap)),
            "debugtrap" => Ok(self.signal(Intrinsic::DebugTrap)),
            "x86.sse2.pause" | "aarch64.hint" | "aarch64.isb" => Ok(self.signal(Intrinsic::Pause)),
            "x86.sse2.mfence" | "x86.sse2.lfence" | "x86.sse.sfence" | "aarch64.dmb"
            | "aarch64.dsb" => {
                self.body.append(
                    self.block,
                    Op::Fence(coro_ir::Ordering::SeqCst),
                    &[],
                    &[],
                    self.loc,
                );
                Ok(Typed::void())
            }
            "readcyclecounter" | "readsteadycounter" | "x86.rdtsc" => {
                self.as_in_table(Intrinsic::CycleCounter, site)
            }
            "x86.xgetbv" => self.as_in_table(Intrinsic::X86Xgetbv, site),
            "x86.rdtscp" => {
                self.arguments_of(site, [])?;
                let fields = [Type::I64, Type::I32].map(TypeId::of);
                let values = self.results_in_table(Intrinsic::X86Rdtscp, &[]);
                Ok(Typed { ty: self.unit.types.structure(&fields, self.at)?, values })
            }
            "read_register" | "read_volatile_register" => self.read_register(site),
            // The operand of `threadlocal.address` has already been made this thread's.
            "threadlocal.address"
            | "expect"
            | "expect.with.probability"
            | "launder.invariant.group"
            | "strip.invariant.group"
            | "ssa.copy"
            | "arithmetic.fence" => {
                site.args.first().cloned().ok_or_else(|| self.wrong_arguments())
            }
            "dbg.declare" => self.name_slot(site.text).map(|()| Typed::void()),
            "va_end"
            | "dbg.value"
            | "dbg.label"
            | "dbg.assign"
            | "donothing"
            | "sideeffect"
            | "prefetch"
            | "aarch64.prefetch"
            | "invariant.end"
            | "experimental.noalias.scope.decl"
            | "fake.use"
            | "instrprof.increment"
            | "instrprof.increment.step"
            | "instrprof.cover"
            | "instrprof.mcdc.parameters"
            | "instrprof.mcdc.tvbitmap.update"
            | "pseudoprobe" => Ok(Typed::void()),
            "is.constant"
            | "allow.runtime.check"
            | "allow.ubsan.check"
            | "type.test"
            | "public.type.test"
            | "objectsize"
            | "frameaddress"
            | "returnaddress"
                if self.unit.is_for_editing =>
            {
                self.chosen_by_clang(ty)
            }
            "invariant.start" | "is.constant" | "allow.runtime.check" | "allow.ubsan.check" => {
                self.uniform(ty, Const::ZERO)
            }
            "type.test" | "public.type.test" => Ok(Typed::scalar(Type::I1, self.bits(Type::I1, 1))),
            "objectsize" => {
                let wants_least = self.immediate(self.argument_of(site, 1, Type::I1)?)? != 0;
                let unknown = if wants_least { 0 } else { self.lane(ty, Scalar::is_int)?.mask() };
                self.uniform(ty, Const::Bits(unknown))
            }
            // An address on the stack, which holds the record that ends a chain of frames.
            "frameaddress" if self.immediate(self.argument_of(site, 0, Type::I32)?)? == 0 => {
                let slot =
                    self.body.slots.push(SlotData { outside_frame: true, ..SlotData::new(16, 16) });
                let (address, zero, size) = (
                    self.body.slot_address(slot),
                    self.bits(Type::I8, 0),
                    self.bits(Type::I64, 16),
                );
                self.perform(Intrinsic::Memset, &[address, zero, size]);
                Ok(Typed::scalar(Type::Ptr, address))
            }
            // LLVM allows null for a frame or a caller that cannot be identified.
            "frameaddress" | "returnaddress" => Ok(Typed::scalar(Type::Ptr, self.body.null())),
            "ptrmask" => {
                // Adding the difference keeps the pointer's object known.
                let [pointer, mask] = self.arguments_of(site, [Type::Ptr, Type::I64])?;
                let address = self.cast(CastOp::PtrToInt, pointer, Type::I64);
                let masked = self.binary(BinaryOp::And, address, mask);
                let difference = self.binary(BinaryOp::Sub, masked, address);
                Ok(Typed::scalar(
                    Type::Ptr,
                    self.emit(Op::PtrAdd, &[pointer, difference], Type::Ptr),
                ))
            }
            "load.relative" => {
                let base = self.argument_of(site, 0, Type::Ptr)?;
                let offset = site.args.get(1).ok_or_else(|| self.wrong_arguments())?;
                let offset = self.word_from(offset, true)?;
                let entry = self.emit(Op::PtrAdd, &[base, offset], Type::Ptr);
                let distance = self.emit(Op::Load(Default::default()), &[entry], Type::I32);
                let distance = self.cast(CastOp::SExt, distance, Type::I64);
                let start = self.cast(CastOp::PtrToInt, base, Type::I64);
                let target = self.binary(BinaryOp::Add, start, distance);
                Ok(Typed::scalar(Type::Ptr, self.cast(CastOp::IntToPtr, target, Type::Ptr)))
            }
            "annotation" => self.annotate(AnnotationKind::Value, site),
            "ptr.annotation" => self.annotate(AnnotationKind::Pointer, site),
            "var.annotation" => {
                self.annotate(AnnotationKind::Variable, site).map(|_| Typed::void())
            }
            stem => {
                let result = match stem.split_once('.') {
                    Some(("masked", access)) => self.masked_access(access, site)?,
                    Some(("x86", name)) => self.sse_intrinsic(name, site)?,
                    _ if let Some(op) = stem.strip_prefix("vector.reduce.") => {
                        self.reduce(op, site)?
                    }
                    _ => self.lanewise(stem, site)?,
                };
                result.ok_or_else(|| self.unsupported(format!("the intrinsic `llvm.{name}`")))
            }
        }
    }

    pub(super) fn wrong_arguments(&self) -> Box<Fault> {
        self.fault("this intrinsic takes other arguments")
    }

    pub(super) fn argument_of(&self, site: &Site<'s>, position: usize, ty: Type) -> Result<Value> {
        let arg = site.args.get(position).filter(|arg| arg.ty == TypeId::of(ty));
        arg.map(|arg| arg.values[0]).ok_or_else(|| self.wrong_arguments())
    }

    pub(super) fn arguments_of<const N: usize>(
        &self,
        site: &Site<'s>,
        types: [Type; N],
    ) -> Result<[Value; N]> {
        if site.args.iter().map(|arg| arg.ty).ne(types.map(TypeId::of)) {
            return Err(self.wrong_arguments());
        }
        Ok(std::array::from_fn(|position| site.args[position].values[0]))
    }

    pub(super) fn immediate(&self, value: Value) -> Result<u128> {
        self.body
            .as_bits(value)
            .ok_or_else(|| self.fault("this intrinsic needs a constant argument"))
    }

    /// An intrinsic that takes and gives just what the IR's does.
    pub(super) fn as_in_table(&mut self, intrinsic: Intrinsic, site: &Site<'s>) -> Result<Typed> {
        let info = intrinsic.info();
        if site
            .args
            .iter()
            .map(|arg| Some(arg.ty))
            .ne(info.params.iter().map(|param| param.ty().map(TypeId::of)))
        {
            return Err(self.wrong_arguments());
        }
        let args: Values = site.args.iter().map(|arg| arg.values[0]).collect();
        if let Some(ty) = info.results.first().and_then(|result| result.ty()) {
            return Ok(Typed::scalar(ty, self.intrinsic(intrinsic, &args, ty)));
        }
        if info.effects.may_unwind() {
            self.emit_unwinding(Op::Intrinsic(intrinsic), &args, &[]);
        } else {
            self.perform(intrinsic, &args);
        }
        Ok(Typed::void())
    }

    /// Appends an intrinsic whose table says the type of each result.
    pub(super) fn results_in_table(&mut self, intrinsic: Intrinsic, args: &[Value]) -> Values {
        let types: Vec<Type> = intrinsic.info().results.iter().filter_map(|it| it.ty()).collect();
        let inst = self.body.append(self.block, Op::Intrinsic(intrinsic), args, &types, self.loc);
        self.body[inst].results[..].into()
    }

    fn read_register(&mut self, site: &Site<'s>) -> Result<Typed> {
        let mut argument = site.text;
        argument.expect_word("metadata")?;
        let name = self.unit.debug.only_string(argument)?;
        let value = self.read_system_register(name);
        let refusal = || self.unsupported(format!("reading the register `{}`", shown(name)));
        Ok(Typed::scalar(Type::I64, value.ok_or_else(refusal)?))
    }

    fn signal(&mut self, intrinsic: Intrinsic) -> Typed {
        self.perform(intrinsic, &[]);
        Typed::void()
    }

    fn lifetime_marker(&mut self, marker: Intrinsic, site: &Site<'s>) -> Result<Typed> {
        // Before LLVM 22 a size comes first.
        let pointer = self.argument_of(site, site.args.len().saturating_sub(1), Type::Ptr)?;
        match self.body.as_const(pointer) {
            Some(Const::Slot(_, 0)) => drop(self.perform(marker, &[pointer])),
            Some(Const::Poison | Const::Undef) => {}
            _ if self
                .body
                .defining_inst(pointer)
                .is_some_and(|inst| inst.is(Intrinsic::StackAlloc)) => {}
            _ => self.has_stray_lifetime_marker = true,
        }
        Ok(Typed::void())
    }

    fn bulk_access(
        &mut self,
        intrinsic: Intrinsic,
        source: Type,
        site: &Site<'s>,
    ) -> Result<Typed> {
        let (to, from) =
            (self.argument_of(site, 0, Type::Ptr)?, self.argument_of(site, 1, source)?);
        let is_volatile = self.immediate(self.argument_of(site, 3, Type::I1)?)? != 0;
        let length = self.word_from(&site.args[2], false)?;
        let pointers = [to, from];
        let observed =
            &pointers[..usize::from(is_volatile) * if source == Type::Ptr { 2 } else { 1 }];
        let observe = |this: &mut Self| {
            for &pointer in observed {
                this.perform(Intrinsic::Observe, &[pointer]);
            }
        };
        observe(self);
        self.perform(intrinsic, &[to, from, length]);
        observe(self);
        Ok(Typed::void())
    }

    fn annotate(&mut self, kind: AnnotationKind, site: &Site<'s>) -> Result<Typed> {
        let text = self.argument_of(site, 1, Type::Ptr)?;
        let tag = self.body.as_symbol(text).map(|symbol| self.unit.string_in(symbol));
        let tag = tag.transpose()?.unwrap_or_default();
        let mut tagged = site.args[0].clone();
        // Each instruction spells the tag out when it is printed.
        self.unit.expand_by(tag.len() * tagged.values.len().max(1), self.at)?;
        for value in &mut tagged.values {
            *value = self.emit(Op::Annotate(kind, tag.clone()), &[*value], self.body.ty(*value));
        }
        Ok(tagged)
    }

    /// Arithmetic on scalars, or on each lane of vectors. None if the intrinsic is not known.
    fn lanewise(&mut self, name: &str, site: &Site<'s>) -> Result<Option<Typed>> {
        let types = &mut self.unit.types;
        let Some((count, lane)) = site.args.first().and_then(|first| types.lanes(first.ty)) else {
            return Ok(None);
        };
        let results = types.scalars(site.result.ty, self.at)?;
        let lanes: Option<Vec<(usize, Scalar)>> =
            site.args.iter().map(|arg| types.lanes(arg.ty)).collect();
        let fits =
            |lanes: &Vec<(usize, Scalar)>| lanes.iter().all(|&(own, _)| own == count || own == 1);
        let Some(lanes) = lanes
            .filter(fits)
            .filter(|_| !results.is_empty() && results.len().is_multiple_of(count))
        else {
            return Ok(None);
        };
        let call = LaneCall {
            name,
            lane,
            params: lanes.iter().map(|&(_, lane)| lane).collect(),
            results: results.iter().copied().step_by(count).collect(),
        };
        let mut columns = Vec::new();
        for index in 0..count {
            let args: Values =
                site.args.iter().map(|arg| arg.values[index % arg.values.len()]).collect();
            let column = match lane {
                _ if lane.is_int() => self.int_call(&call, &args),
                _ if lane.is_float() => self.float_call(&call, &args),
                _ => None,
            };
            let Some(column) = column else { return Ok(None) };
            if column.iter().map(|&value| self.body.ty(value)).ne(results
                .iter()
                .skip(index)
                .step_by(count)
                .map(|scalar| scalar.ty))
            {
                return Err(self.fault("this intrinsic gives another type"));
            }
            columns.push(column);
        }
        let values =
            (0..results.len()).map(|index| columns[index % count][index / count]).collect();
        Ok(Some(Typed { ty: site.result.ty, values }))
    }
}

/// The types of one lane's share of an intrinsic.
pub struct LaneCall<'a> {
    pub name: &'a str,
    /// That of the first parameter.
    pub lane: Scalar,
    pub params: Vec<Scalar>,
    pub results: Vec<Scalar>,
}

impl LaneCall<'_> {
    pub fn is_uniform(&self) -> bool {
        self.params.iter().all(|&param| param == self.lane)
    }
}
