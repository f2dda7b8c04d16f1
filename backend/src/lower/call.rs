//! The caller's side of the C convention, and tail calls.

use coro_ir::{Abi, Convention, Edge, Inst, InstData, Param, Signature, Type, Value};
use cranelift_codegen::ir::{self, AbiParam, BlockArg, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::packed_option::ReservedValue;

use super::{Lowered, Lowering, Values};
use crate::abi::{Assignment, Place, RESULT_STRIDE, STACK_ALIGN};
use crate::program::{Referent, Role};
use crate::target::{Stub, X87};

/// The most bytes of arguments that one call may put on the stack.
const MAX_STACK_ARGUMENTS: u64 = 1 << 26;

/// Control can come out of these a second time, which Cranelift's register allocator does not expect.
const RETURNS_TWICE: [&str; 7] =
    ["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "vfork", "savectx", "getcontext"];

#[derive(Clone, Copy)]
enum Callee {
    Direct(Referent),
    Indirect(ir::Value),
}

/// The two successors of a call that has an unwind edge.
struct Continuations {
    /// Gets the result registers as its parameters.
    normal: ir::Block,
    unwind: Vec<ir::ExceptionTableItem>,
}

impl Lowering<'_> {
    fn callee(&mut self, value: Value) -> Callee {
        match self.body.as_symbol(value) {
            Some(symbol) if self.program.module.function(symbol).is_some() => {
                Callee::Direct(Referent::Symbol(symbol))
            }
            _ => Callee::Indirect(self.value(value)),
        }
    }

    pub(super) fn lower_call(&mut self, inst: Inst, signature: &Signature) -> Lowered {
        let (body, module) = (self.body, &self.program.module);
        let data = &body[inst];
        if let Some(construct) = body.direct_callee(inst).and_then(|it| module[it].clif_construct())
        {
            return self.lower_construct(construct, data);
        }
        if let Some(symbol) = body.direct_callee(inst)
            && self.program.roles[symbol] == Role::Imported
            && RETURNS_TWICE.contains(&&*module[symbol].name)
        {
            let name = &module[symbol].name;
            return Err(self
                .error(format!("`{name}` is not supported, because it can return twice"))
                .with_help("move its caller into a natively compiled library"));
        }
        let callee = self.callee(data.args[0]);
        let native = self.native_signature(signature);
        let arguments = match native {
            Some(_) => self.clif_values(&data.args[1..]),
            None => self.values(&data.args[1..]),
        };
        let convention = native.map_or(CallConv::SystemV, |it| it.call_conv);
        let normal = data.edges.get(Edge::NORMAL);
        // Results are unpacked in the next block itself if this is the only way there.
        let joined = normal
            .filter(|edge| edge.args.is_empty() && convention.supports_exceptions())
            .filter(|edge| self.cfg.incoming(edge.block).len() == 1);
        let continuations = if !convention.supports_exceptions() {
            None
        } else if normal.is_some() {
            let normal = match joined {
                Some(edge) => self.block(edge.block),
                None => self.new_block(),
            };
            Some(Continuations {
                normal,
                unwind: self.unwind_to(&data.edges[Edge::UNWIND], convention)?,
            })
        } else if self.dynamic_stack.is_some() && module.effects(body, inst).may_unwind() {
            Some(Continuations { normal: self.new_block(), unwind: vec![self.unwind_to_release()] })
        } else {
            None
        };
        let results = self.call(callee, signature, &arguments, continuations)?;
        self.define_from_clif(&data.results, &results);
        if let (Some(edge), None) = (normal, joined) {
            self.jump(edge);
        }
        Ok(())
    }

    /// Calls a stub or a library function that needs no handler.
    pub(super) fn call_routine(
        &mut self,
        routine: Referent,
        arguments: &[(Type, ir::Value)],
        results: &[Type],
    ) -> Lowered<Values> {
        let (types, values): (Vec<Type>, Values) = arguments.iter().copied().unzip();
        self.call(Callee::Direct(routine), &Signature::new(&types, results), &values, None)
    }

    pub(super) fn call_library(
        &mut self,
        name: &'static str,
        arguments: &[(Type, ir::Value)],
        result: Type,
    ) -> Lowered<ir::Value> {
        Ok(self.call_routine(Referent::Library(name), arguments, &[result])?[0])
    }

    fn call(
        &mut self,
        mut callee: Callee,
        signature: &Signature,
        arguments: &[ir::Value],
        continuations: Option<Continuations>,
    ) -> Lowered<Values> {
        if let Some(native) = self.native_signature(signature) {
            let native = self.import_signature(native);
            return Ok(self.emit_call(callee, native, arguments, continuations));
        }
        let mut assignment = Assignment::new(self.machine, signature);
        if assignment.stack_size > MAX_STACK_ARGUMENTS {
            return Err(self.error(format!("a call may pass {MAX_STACK_ARGUMENTS} bytes at most")));
        }
        let mut trailing = None;
        let is_overaligned = assignment.stack_align > STACK_ALIGN && assignment.stack_size > 0;
        if is_overaligned || signature.fixed.is_some() && self.machine.counts_vector_arguments {
            trailing = Some((Param::from(Type::Ptr), self.address_of(callee)));
            let word = assignment.add_trailing_word(self.machine);
            let (size, align) = (assignment.stack_size as u32, assignment.stack_align as u32);
            callee = Callee::Direct(Referent::Stub(match is_overaligned {
                true => Stub::Aligned { callee: word, size, align },
                false => Stub::Variadic { callee: word },
            }));
        }
        let lowered_signature = assignment.caller_signature(self.machine);
        let signature_ref = self.import_signature(lowered_signature);

        let arguments = signature.params.iter().copied().zip(arguments.iter().copied());
        let mut passed = self.pass_arguments(&assignment, arguments.chain(trailing))?;
        let mut result_memory = None;
        if let Some(position) = assignment.result_memory {
            let size = signature.results.len() as u64 * u64::from(RESULT_STRIDE);
            passed[position] = self.scratch(size, RESULT_STRIDE.into())?;
            result_memory = Some(passed[position]);
        }
        let registers = self.emit_call(callee, signature_ref, &passed, continuations);
        let results = signature.results.iter().zip(&assignment.results);
        results
            .map(|(result, &place)| match place {
                Place::Register(position) => Ok(self.receive(result, &registers[position..])),
                Place::Memory(offset) => {
                    let memory = result_memory.expect("these results have memory");
                    Ok(self.load(result.ty, (memory, offset as i32)))
                }
                Place::Half(_) => unreachable!("only arguments are packed"),
                Place::X87 => {
                    let pop = Referent::Stub(Stub::X87(X87::Pop));
                    Ok(self.call_routine(pop, &[], &[Type::I128])?[0])
                }
            })
            .collect()
    }

    /// The operands for [`Assignment::caller_signature`].
    fn pass_arguments(
        &mut self,
        assignment: &Assignment,
        arguments: impl Iterator<Item = (Param, ir::Value)>,
    ) -> Lowered<Values> {
        let padding = ir::Value::reserved_value();
        let mut passed = Values::from_elem(padding, assignment.registers.len());
        let mut on_stack = Vec::new();
        for ((mut param, mut value), &place) in arguments.zip(&assignment.arguments) {
            if let Abi::ByValue { size, align } = param.abi
                && !self.machine.passes_bytes_on_stack
            {
                (param.abi, value) = (Abi::Plain, self.copy_to_scratch(value, size, align)?);
            }
            match place {
                Place::Register(position) => self.send(&param, value, &mut passed[position..]),
                Place::Memory(offset) => on_stack.push((param, value, offset)),
                Place::Half(offset) => {
                    let (_, bits) = self.float_to_bits(param.ty, value);
                    on_stack.push((Type::I16.into(), self.ins().ireduce(types::I16, bits), offset));
                }
                Place::X87 => unreachable!("only results are on the x87 stack"),
            }
        }
        let in_one_piece = assignment.passes_stack_in_one_piece(self.machine);
        let is_whole_words = |&(param, _, offset): &(Param, _, u64)| {
            offset % 8 == 0 && !matches!(param.abi, Abi::ByValue { .. })
        };
        if !in_one_piece && on_stack.iter().all(is_whole_words) {
            let first = passed.len();
            passed.resize(first + assignment.stack_size as usize / 8, padding);
            for (param, value, offset) in on_stack {
                self.send_words(&param, value, &mut passed[first + offset as usize / 8..]);
            }
        } else {
            let staged = self.stage(assignment.stack_size, &on_stack)?;
            if in_one_piece {
                passed.push(staged);
            } else {
                let offsets = (0..assignment.stack_size as i32).step_by(8);
                passed.extend(offsets.map(|offset| self.load(Type::I64, (staged, offset))));
            }
        }
        for value in passed.iter_mut().filter(|value| **value == padding) {
            *value = self.word(0);
        }
        Ok(passed)
    }

    /// Lays the stack's arguments out in memory of this frame.
    fn stage(&mut self, size: u64, arguments: &[(Param, ir::Value, u64)]) -> Lowered<ir::Value> {
        let staged = self.scratch(size, STACK_ALIGN)?;
        for &(param, value, offset) in arguments {
            let address = (staged, offset as i32);
            match param.abi {
                Abi::ByValue { size, .. } => {
                    self.copy_bytes(address, (value, 0), size, "memcpy")?
                }
                Abi::ZeroExtend | Abi::SignExtend if param.ty.bits() < 32 => {
                    let signed = param.abi == Abi::SignExtend;
                    let extended = self.resize_int(value, param.ty, Type::I32, signed);
                    self.store_raw(extended, address);
                }
                _ => self.store(param.ty, value, address),
            }
        }
        Ok(staged)
    }

    fn send_words(&mut self, param: &Param, value: ir::Value, words: &mut [ir::Value]) {
        let (ty, bits) = self.float_to_bits(param.ty, value);
        match ty {
            Type::I128 => (words[0], words[1]) = self.ins().isplit(bits),
            _ => words[0] = self.resize_int(bits, ty, Type::I64, param.abi == Abi::SignExtend),
        }
    }

    pub(super) fn send(&mut self, param: &Param, value: ir::Value, registers: &mut [ir::Value]) {
        match (param.ty, param.abi) {
            (Type::I128, _) => (registers[0], registers[1]) = self.ins().isplit(value),
            (Type::I1, Abi::SignExtend) => registers[0] = self.ins().ineg(value),
            _ => registers[0] = value,
        }
    }

    pub(super) fn receive(&mut self, param: &Param, registers: &[ir::Value]) -> ir::Value {
        match param.ty {
            Type::I128 => self.ins().iconcat(registers[0], registers[1]),
            _ => self.receive_bit(param, registers[0]),
        }
    }

    /// Only the lowest bit of an `i1` is certain, unless it was zero-extended.
    pub(super) fn receive_bit(&mut self, param: &Param, value: ir::Value) -> ir::Value {
        if param.ty == Type::I1 && param.abi != Abi::ZeroExtend {
            return self.ins().band_imm_u(value, 1);
        }
        value
    }

    fn import_signature(&mut self, signature: ir::Signature) -> ir::SigRef {
        let function = &mut *self.cursor.func;
        let entry = self.signatures.entry(signature);
        *entry.or_insert_with_key(|signature| function.import_signature(signature.clone()))
    }

    fn import_function(&mut self, referent: Referent, signature: ir::SigRef) -> ir::FuncRef {
        if let Some(&known) = self.callees.get(&(referent, signature)) {
            return known;
        }
        let (name, colocated) = self.name(referent);
        let data = ir::ExtFuncData { name, signature, colocated, patchable: false };
        let function = self.cursor.func.import_function(data);
        self.callees.insert((referent, signature), function);
        function
    }

    fn address_of(&mut self, callee: Callee) -> ir::Value {
        match callee {
            Callee::Indirect(address) => address,
            Callee::Direct(Referent::Symbol(symbol)) => self.symbol_address(symbol),
            Callee::Direct(routine) => unreachable!("{routine:?} is only ever called directly"),
        }
    }

    fn emit_call(
        &mut self,
        callee: Callee,
        signature: ir::SigRef,
        passed: &[ir::Value],
        continuations: Option<Continuations>,
    ) -> Values {
        if let Some(continuations) = continuations {
            return self.emit_try_call(callee, signature, passed, continuations);
        }
        let call = match callee {
            Callee::Direct(referent) => {
                let function = self.import_function(referent, signature);
                self.ins().call(function, passed)
            }
            Callee::Indirect(address) => self.ins().call_indirect(signature, address, passed),
        };
        self.attach_stack_map(call);
        self.cursor.func.dfg.inst_results(call).into()
    }

    fn emit_try_call(
        &mut self,
        callee: Callee,
        signature: ir::SigRef,
        passed: &[ir::Value],
        Continuations { normal, unwind }: Continuations,
    ) -> Values {
        let dfg = &mut self.cursor.func.dfg;
        let count = dfg.signatures[signature].returns.len();
        let registers = (0..count)
            .map(|index| {
                let ty = dfg.signatures[signature].returns[index].value_type;
                dfg.append_block_param(normal, ty)
            })
            .collect();
        let returned = (0..count as u32).map(BlockArg::TryCallRet);
        let normal_call = ir::BlockCall::new(normal, returned, &mut dfg.value_lists);
        let table = ir::ExceptionTableData::new(signature, normal_call, unwind);
        let table = dfg.exception_tables.push(table);
        let call = match callee {
            Callee::Direct(referent) => {
                let function = self.import_function(referent, signature);
                self.ins().try_call(function, passed, table)
            }
            Callee::Indirect(address) => self.ins().try_call_indirect(address, passed, table),
        };
        self.attach_stack_map(call);
        self.switch_to(normal);
        registers
    }

    pub(super) fn lower_tail_call(&mut self, data: &InstData, signature: &Signature) {
        let mut callee = self.callee(data.args[0]);
        let mut passed = self.clif_values(&data.args[1..]);
        let native = self.native_signature(signature);
        if native.is_none() && !self.machine.tail_entry.is_empty() {
            let has_tail_entry = |symbol| {
                let function = self.program.module.function(symbol);
                function.is_some_and(|it| it.signature.convention == Convention::Tail)
                    && self.program.is_final(symbol)
            };
            callee = Callee::Direct(match callee {
                Callee::Direct(Referent::Symbol(symbol)) if has_tail_entry(symbol) => {
                    Referent::TailEntry(symbol)
                }
                _ => {
                    passed.push(self.address_of(callee));
                    Referent::Stub(Stub::Transfer)
                }
            });
        }
        let signature = self.import_signature(native.unwrap_or(ir::Signature {
            params: vec![AbiParam::new(types::I64); passed.len()],
            returns: Vec::new(),
            call_conv: CallConv::Tail,
        }));
        match callee {
            Callee::Direct(referent) => {
                let function = self.import_function(referent, signature);
                self.ins().return_call(function, &passed)
            }
            Callee::Indirect(address) => {
                self.ins().return_call_indirect(signature, address, &passed)
            }
        };
    }
}
