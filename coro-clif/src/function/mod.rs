//! Translates one function, a block at a time.

mod arithmetic;
mod calls;
mod markers;
mod memory;
mod routines;
mod stack_maps;

use std::sync::Arc;

use coro_ir::builder::Builder;
use coro_ir::clif::COLD;
use coro_ir::{
    Block, Call, CastOp, Cleanup, Definition, Edge, Effects, FunctionHints, IntCond, Op,
    SecondaryMap, Signature, Slot, SlotData, SourceError, Symbol, Type, Value, Values,
};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{self, BlockArg, Function, InstructionData as Data, Opcode};
use rustc_hash::FxHashMap;

use crate::import::Importer;
use crate::marker;
use crate::operation::Operation;
use crate::types::{Refusal, ir_type};

pub(crate) fn translate(importer: &mut Importer, unit: usize) -> Result<(), SourceError> {
    let (function, symbol) = (importer.resolver.units[unit].function, importer.symbols[unit]);
    let (loc, is_coroutine) = (importer.module[symbol].loc, marker::is_coroutine(function));
    let mut builder = Builder::new(&mut importer.module, Some(symbol), is_coroutine, loc);
    // A copy has been accepted as it is, whatever the batch that it is copied into holds.
    builder.needs_explicit_cleanups =
        importer.has_collector && importer.resolver.units[unit].role != crate::Role::Copy;
    let mut translator = Translator {
        importer,
        unit,
        function,
        builder,
        is_coroutine,
        is_open: false,
        keeps_regions: memory::can_keep_regions(function, is_coroutine),
        values: SecondaryMap::new(),
        blocks: SecondaryMap::new(),
        slots: SecondaryMap::new(),
        spills: FxHashMap::default(),
        cleanups: FxHashMap::default(),
    };
    let mut at = None;
    let translated = translator.translate(&mut at);
    let builder = translator.builder;
    translated.map_err(|fault| importer.error(unit, at, fault))?;
    builder.finish(&mut importer.module)
}

struct Translator<'a, 'i> {
    importer: &'a mut Importer<'i>,
    unit: usize,
    function: &'i Function,
    builder: Builder,
    is_coroutine: bool,
    /// Whether the marker that makes the function a coroutine has been passed.
    is_open: bool,
    keeps_regions: bool,
    values: SecondaryMap<ir::Value, Option<Value>>,
    blocks: SecondaryMap<ir::Block, Option<Block>>,
    slots: SecondaryMap<ir::StackSlot, Option<Slot>>,
    /// The slots that only keep a reference for the stack maps. They become variables.
    spills: FxHashMap<ir::StackSlot, stack_maps::Spill>,
    cleanups: FxHashMap<ir::Value, Cleanup>,
}

impl<'i> Translator<'_, 'i> {
    /// `at` follows the instruction that is being translated.
    fn translate(&mut self, at: &mut Option<ir::Inst>) -> Refusal {
        let function = self.function;
        self.refuse_what_cannot_pass()?;
        self.find_spills()?;
        let dominators =
            DominatorTree::with_function(function, &ControlFlowGraph::with_function(function));
        // In this order a value is defined before it is used. Unreachable blocks are left out.
        let order: Vec<ir::Block> = dominators.cfg_rpo().copied().collect();
        let params = self.builder.body[self.builder.body.entry()].params.clone();
        self.bind(function.dfg.block_params(order[0]), &params);
        for &block in &order[1..] {
            let translated = self.builder.body.add_block();
            self.blocks[block] = Some(translated);
            for &param in function.dfg.block_params(block) {
                let ty = self.type_of(param)?;
                self.values[param] = Some(self.builder.body.add_param(translated, ty));
            }
        }
        for &block in &order {
            if let Some(translated) = self.blocks[block] {
                self.builder.switch_to(translated);
            }
            if function.layout.is_cold(block) {
                self.mark_cold();
            }
            for inst in function.layout.block_insts(block) {
                *at = Some(inst);
                let importer = &mut *self.importer;
                self.builder.loc = importer.environment.place(&mut importer.module, self.unit, *at);
                self.instruction(inst)?;
            }
        }
        Ok(())
    }

    fn refuse_what_cannot_pass(&mut self) -> Refusal {
        let function = self.function;
        let purposes = || function.signature.params.iter().map(|param| param.purpose);
        let refused = [
            (function.stack_limit.is_some(), "a `stack_limit`"),
            (!function.debug_tags.is_empty(), "a debug tag"),
            (function.sized_stack_slots.values().any(|it| it.key.is_some()), "a slot with a key"),
            (function.dfg.ext_funcs.values().any(|it| it.patchable), "a patchable call"),
            (
                self.is_coroutine && purposes().any(|it| it == ir::ArgumentPurpose::StructReturn),
                "an `sret` parameter of a coroutine",
            ),
        ];
        if let Some((_, what)) = refused.iter().find(|(is_there, _)| *is_there) {
            return Err(format!("{what} is not supported"));
        }
        if function.dfg.values_labels.as_ref().is_some_and(|labels| !labels.is_empty()) {
            let warning = "value labels are dropped from the functions that use coroutines";
            self.importer.module.warn(warning.into());
        }
        Ok(())
    }

    fn instruction(&mut self, inst: ir::Inst) -> Refusal {
        let dfg = &self.function.dfg;
        match dfg.insts[inst] {
            // `stack_switch` counts as a call, but has no callee.
            data if data.opcode().is_call() && data.opcode() != Opcode::StackSwitch => {
                self.call(inst)?
            }
            Data::Jump { destination, .. } => {
                let edges = vec![self.edge(destination, &[], &[])];
                self.builder.emit(Op::Jump, &[], None, edges);
            }
            Data::Brif { arg, blocks, .. } => {
                let condition = self.is_true(arg);
                let edges = blocks.map(|block| self.edge(block, &[], &[])).into();
                self.builder.emit(Op::Branch, &[condition], None, edges);
            }
            Data::BranchTable { arg, table, .. } => {
                let (table, index) = (&dfg.jump_tables[table], self.value(arg));
                let targets = table.as_slice().iter().copied().chain([table.default_block()]);
                let edges = targets.map(|block| self.edge(block, &[], &[])).collect();
                let cases = (0..table.as_slice().len() as u128).collect();
                self.builder.emit(Op::Switch(cases), &[index], None, edges);
            }
            Data::MultiAry { opcode: Opcode::Return, .. } => {
                let values: Values = dfg.inst_args(inst).iter().map(|&it| self.value(it)).collect();
                self.return_(&values);
            }
            Data::Trap { .. } => {
                self.operation(inst)?;
                self.builder.emit(Op::Unreachable, &[], None, Vec::new());
            }
            Data::NullAry { opcode: Opcode::Nop } => {}
            _ => {
                if !self.memory(inst)? && !self.arithmetic(inst)? {
                    self.operation(inst)?;
                }
            }
        }
        Ok(())
    }

    fn return_(&mut self, values: &[Value]) {
        if self.is_coroutine {
            return self.complete(values);
        }
        let own = self.signature_of(self.importer.symbols[self.unit]);
        let values: Values =
            values.iter().zip(&own.results).map(|(&it, to)| self.convert(it, to.ty)).collect();
        self.builder.run_all_cleanups("return", &values);
        self.builder.emit(Op::Return, &values, None, Vec::new());
    }

    /// Passes an instruction through as it is.
    fn operation(&mut self, inst: ir::Inst) -> Refusal {
        let dfg = &self.function.dfg;
        let symbol = Operation::declare(&mut self.importer.module, dfg, inst)?;
        let types = |values: &[ir::Value]| {
            values.iter().map(|&it| ir_type(dfg.value_type(it))).collect::<Refusal<Vec<_>>>()
        };
        let (args, results) = (dfg.inst_args(inst), dfg.inst_results(inst));
        let (arg_types, result_types) = (types(args)?, types(results)?);
        let args: Values =
            args.iter().zip(&arg_types).map(|(&it, &ty)| self.value_as(it, ty)).collect();
        let given = self.call_construct(symbol, &args, &result_types);
        self.bind(results, &given);
        Ok(())
    }

    fn call_construct(&mut self, symbol: Symbol, args: &[Value], results: &[Type]) -> Values {
        let body = &mut self.builder.body;
        let types: Vec<Type> = args.iter().map(|&value| body.ty(value)).collect();
        let signature = Signature {
            convention: coro_ir::Convention::Cranelift(coro_ir::CallConv::Fast),
            ..Signature::new(&types, results)
        };
        let operands = [&[body.symbol_address(symbol)], args].concat();
        let call = Op::Call(Call::new(Arc::new(signature)));
        let call = self.builder.emit(call, &operands, None, Vec::new());
        self.builder.body[call].results.iter().copied().collect()
    }

    fn mark_cold(&mut self) {
        // It counts as writing what it is given, which is nothing, so that it stays where it is.
        let effects = Effects::SIMPLE | Effects::ARG_MEMORY;
        let function =
            coro_ir::Function { effects, hints: FunctionHints::COLD, ..Default::default() };
        let symbol = self.importer.module.declare_clif(COLD, Definition::Function(function));
        self.call_construct(symbol, &[], &[]);
    }

    fn stated_signature(&self, call: ir::Inst) -> &'i ir::Signature {
        let dfg = &self.function.dfg;
        &dfg.signatures[dfg.call_signature(call).expect("it is a call")]
    }

    fn signature_of(&self, function: Symbol) -> Arc<Signature> {
        self.importer.module.function(function).expect("it is a function").signature.clone()
    }

    /// `returned` and `thrown` are what a `try_call` gives to its edges.
    fn edge(&mut self, call: ir::BlockCall, returned: &[Value], thrown: &[Value]) -> Edge {
        let lists = &self.function.dfg.value_lists;
        let block = self.blocks[call.block(lists)].expect("a successor is reachable");
        let params = self.builder.body[block].params.clone();
        let args = call.args(lists).zip(params).map(|(arg, param)| {
            let value = match arg {
                BlockArg::Value(value) => self.value(value),
                BlockArg::TryCallRet(position) => returned[position as usize],
                BlockArg::TryCallExn(position) => thrown[position as usize],
            };
            self.convert(value, self.builder.body.ty(param))
        });
        Edge { block, args: args.collect() }
    }

    fn slot(&mut self, slot: ir::StackSlot) -> Refusal<Slot> {
        let data = &self.function.sized_stack_slots[slot];
        let align = 1u64.checked_shl(data.align_shift.into()).ok_or("a slot is too aligned")?;
        // Cranelift aligns every slot to a word, and code may rely on that.
        let data = SlotData::new(data.size.into(), align.max(Type::Ptr.align()));
        let name = Some(slot.to_string().into());
        let slots = &mut self.builder.body.slots;
        Ok(*self.slots[slot].get_or_insert_with(|| slots.push(SlotData { name, ..data })))
    }

    /// The type that a value gets where the translation has a choice.
    fn type_of(&self, value: ir::Value) -> Refusal<Type> {
        match self.is_address(value) {
            true => Ok(Type::Ptr),
            false => ir_type(self.function.dfg.value_type(value)),
        }
    }

    fn is_address(&self, value: ir::Value) -> bool {
        self.importer.pointers.is_address(self.unit, self.function, value)
    }

    fn bind(&mut self, values: &[ir::Value], translated: &[Value]) {
        for (&value, &translated) in values.iter().zip(translated) {
            self.values[value] = Some(translated);
        }
    }

    /// An `i64` may come as a `ptr`.
    fn value(&self, value: ir::Value) -> Value {
        self.values[self.function.dfg.resolve_aliases(value)]
            .expect("a definition dominates its uses")
    }

    fn value_as(&mut self, value: ir::Value, ty: Type) -> Value {
        self.convert(self.value(value), ty)
    }

    /// The value as an integer if it is an address, and otherwise as it is.
    fn plain(&mut self, value: Value) -> Value {
        self.convert(value, Type::I64)
    }

    /// Casts between `i64` and `ptr`, and leaves any other pair of types alone.
    fn convert(&mut self, value: Value, to: Type) -> Value {
        let body = &mut self.builder.body;
        let op = match (body.ty(value), to) {
            (Type::I64, Type::Ptr) => CastOp::IntToPtr,
            (Type::Ptr, Type::I64) => CastOp::PtrToInt,
            _ => return value,
        };
        match body.as_bits(value) {
            Some(bits) => body.constant(to, coro_ir::Const::Bits(bits)),
            None => self.builder.cast(op, value, to),
        }
    }

    fn is_true(&mut self, value: ir::Value) -> Value {
        self.builder.compare(IntCond::Ne, self.value(value), 0)
    }
}
