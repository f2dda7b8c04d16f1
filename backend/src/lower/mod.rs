//! From one function of the IR to Cranelift's.

mod call;
mod clif;
mod control;
mod division;
mod dynamic_stack;
mod entry;
mod float;
mod guest_exceptions;
mod integer;
mod intrinsic;
mod joins;
mod memory;
mod processor;
mod sharing;
mod slots;
mod square_root;
mod stack_maps;
mod unsupported;

use coro_ir::cfg::Cfg;
use coro_ir::cold::cold_blocks;
use coro_ir::{
    Block, Body, Const, EntityRef, Inst, InstData, Loc, Op, SecondaryMap, Signature, SourceError,
    Symbol, Type, Value, dense_map,
};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self, InstBuilder, types};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use self::unsupported::refuse_unsupported;
use crate::abi::machine_type;
use crate::program::{Program, Referent};
use crate::target::Machine;
use crate::unwind::Handlers;

pub(crate) const TRAP: ir::TrapCode = ir::TrapCode::unwrap_user(1);
pub(crate) const UNREACHABLE: ir::TrapCode = ir::TrapCode::unwrap_user(2);

type Values = SmallVec<[ir::Value; 8]>;
type Lowered<T = ()> = Result<T, SourceError>;

/// What the numbers in a lowered function stand for. Its source locations are instructions of the body.
pub(crate) struct Legend {
    /// By the index of an external name.
    pub referents: Vec<Referent>,
    pub handlers: Handlers,
}

/// Fills in `function`, which is empty.
pub(crate) fn lower(
    program: &Program,
    symbol: Symbol,
    function: &mut ir::Function,
) -> Lowered<Legend> {
    let source = program.module.function(symbol).expect("only functions are lowered");
    let body = source.body.as_deref().expect("only definitions are lowered");
    let cfg = Cfg::new(body);
    refuse_unsupported(&program.module, symbol, body, &cfg)?;
    let mut lowering = Lowering {
        program,
        machine: program.machine,
        symbol,
        signature: &source.signature,
        body,
        cfg: &cfg,
        cursor: FuncCursor::new(function),
        loc: Loc::default(),
        values: dense_map(body.values.len()),
        blocks: dense_map(body.blocks.len()),
        slots: slots::Slots::default(),
        idle_selectors: joins::idle_selectors(body, &cfg),
        params_in_memory: FxHashMap::default(),
        entry: entry::Entry::default(),
        dynamic_stack: None,
        legend: Legend { referents: Vec::new(), handlers: Handlers::default() },
        has_operations: false,
        roots: stack_maps::Roots::default(),
        payload_areas: FxHashMap::default(),
        after_trap: None,
        names: FxHashMap::default(),
        addresses: FxHashMap::default(),
        signatures: FxHashMap::default(),
        callees: FxHashMap::default(),
    };
    lowering.lower_body()?;
    if lowering.has_operations && program.guest.is_none() {
        lowering.verify()?;
    }
    Ok(lowering.legend)
}

struct Lowering<'a> {
    program: &'a Program,
    machine: &'static Machine,
    symbol: Symbol,
    signature: &'a Signature,
    body: &'a Body,
    cfg: &'a Cfg,
    cursor: FuncCursor<'a>,
    /// Of the instruction that is being lowered.
    loc: Loc,
    values: SecondaryMap<Value, PackedOption<ir::Value>>,
    blocks: SecondaryMap<Block, PackedOption<ir::Block>>,
    slots: slots::Slots,
    /// The block parameters that are left out, with their positions.
    idle_selectors: SecondaryMap<Value, Option<u32>>,
    params_in_memory: FxHashMap<Block, slots::Area>,
    entry: entry::Entry,
    dynamic_stack: Option<dynamic_stack::DynamicStack>,
    legend: Legend,
    /// Whether an instruction was written back from its name.
    has_operations: bool,
    roots: stack_maps::Roots,
    payload_areas: FxHashMap<Block, slots::Area>,
    /// The block for whatever follows the latest `trap`.
    after_trap: Option<ir::Block>,
    names: FxHashMap<Referent, ir::UserExternalNameRef>,
    addresses: FxHashMap<Symbol, ir::GlobalValue>,
    signatures: FxHashMap<ir::Signature, ir::SigRef>,
    callees: FxHashMap<(Referent, ir::SigRef), ir::FuncRef>,
}

impl<'a> Lowering<'a> {
    fn lower_body(&mut self) -> Lowered {
        let (body, cfg) = (self.body, self.cfg);
        let cold = cold_blocks(&self.program.module, body, cfg);
        for &block in cfg.order() {
            self.declare_block(block, cold[block])?;
        }
        self.place_slots()?;
        self.switch_to(self.block(body.entry()));
        self.lower_entry()?;
        self.open_dynamic_stack()?;
        for &block in cfg.order() {
            if block != body.entry() {
                self.enter(block);
                self.inherit_roots(block);
            }
            for &inst in &body[block].insts {
                self.lower_inst(block, inst)?;
            }
            self.hand_on_roots(block);
        }
        self.close_dynamic_stack()
    }

    fn declare_block(&mut self, block: Block, is_cold: bool) -> Lowered {
        let function = &mut *self.cursor.func;
        let lowered = function.dfg.make_block();
        self.blocks[block] = lowered.into();
        function.layout.append_block(lowered);
        if is_cold {
            function.layout.set_cold(lowered);
        }
        if block != self.body.entry() {
            self.declare_params(block)?;
        }
        if self.body.is_landing_pad(block) {
            self.add_param(lowered, types::I64);
            self.add_param(lowered, types::I64);
        }
        Ok(())
    }

    fn lower_inst(&mut self, block: Block, inst: Inst) -> Lowered {
        let body = self.body;
        let data = &body[inst];
        self.loc = data.loc;
        self.cursor.set_srcloc(match &self.program.guest {
            Some(guest) => {
                let place = Loc { inlined_at: None.into(), ..data.loc };
                guest.locations.get(&place).copied().unwrap_or_default()
            }
            None => ir::SourceLoc::new(inst.index() as u32),
        });
        if !self.machine.has_x87 {
            self.refuse_x87(data.args.iter().chain(&data.results).map(|&value| body.ty(value)))?;
        }
        let result = match &data.op {
            Op::Binary(op) => {
                let (ty, [a, b]) = (body.ty(data.args[0]), self.operands(data));
                if op.is_float() {
                    self.float_binary(*op, ty, a, b)?
                } else if let Some(divisor) = body.as_bits(data.args[1])
                    && let Some(result) = self.divide_by_constant(*op, ty, a, divisor)
                {
                    result
                } else {
                    self.int_binary(*op, ty, a, b)?
                }
            }
            Op::ICmp(cond) => {
                let [a, b] = self.operands(data);
                self.int_compare(*cond, body.ty(data.args[0]), a, b)
            }
            Op::FCmp(cond) => {
                let [a, b] = self.operands(data);
                self.float_compare(*cond, body.ty(data.args[0]), a, b)?
            }
            Op::Cast(op) => {
                let [value] = self.operands(data);
                self.cast(*op, body.ty(data.args[0]), body.ty(data.results[0]), value)?
            }
            Op::Select => {
                let [condition, if_true, if_false] = self.operands(data);
                self.select(body.ty(data.args[1]), condition, [if_true, if_false])
            }
            Op::PtrAdd => {
                let [pointer, bytes] = self.operands(data);
                self.ins().iadd(pointer, bytes)
            }
            Op::Annotate(..) => self.value(data.args[0]),
            Op::Load(access) => self.lower_load(data, *access)?,
            Op::Store(access) => return self.lower_store(data, *access),
            Op::AtomicRmw(op, _) => self.lower_atomic_rmw(data, *op)?,
            Op::CmpXchg(_) => return self.lower_compare_exchange(data),
            Op::Fence(ordering) => {
                self.fence(*ordering);
                return Ok(());
            }
            Op::Call(_) if let Some(name) = self.as_square_root(inst) => {
                return self.lower_square_root(inst, name);
            }
            Op::Call(call) => return self.lower_call(inst, &call.signature),
            Op::Intrinsic(intrinsic) => return self.lower_intrinsic(data, *intrinsic),
            Op::LandingPad(pad) => return self.lower_landing_pad(block, data, pad),
            _ => return self.lower_terminator(data),
        };
        self.values[data.results[0]] = result.into();
        Ok(())
    }

    fn refuse_x87(&self, mut types: impl Iterator<Item = Type>) -> Lowered {
        if types.any(|ty| ty == Type::F80) {
            return Err(self.error("the type `f80` exists only on x86-64"));
        }
        Ok(())
    }

    fn error(&self, message: impl Into<String>) -> SourceError {
        let module = &self.program.module;
        module
            .error_at(if self.loc.is_known() { self.loc } else { module[self.symbol].loc }, message)
    }

    fn ins(&mut self) -> ir::InsertBuilder<'_, &mut FuncCursor<'a>> {
        self.cursor.ins()
    }

    fn block(&self, block: Block) -> ir::Block {
        self.blocks[block].expect("every reachable block is declared")
    }

    fn current_block(&self) -> ir::Block {
        self.cursor.current_block().expect("lowering is always in a block")
    }

    /// A block that follows the current one, and is as cold.
    fn new_block(&mut self) -> ir::Block {
        let current = self.current_block();
        let function = &mut *self.cursor.func;
        let block = function.dfg.make_block();
        function.layout.insert_block_after(block, current);
        if function.layout.is_cold(current) {
            function.layout.set_cold(block);
        }
        block
    }

    fn add_param(&mut self, block: ir::Block, ty: ir::Type) -> ir::Value {
        self.cursor.func.dfg.append_block_param(block, ty)
    }

    fn switch_to(&mut self, block: ir::Block) {
        self.cursor.goto_bottom(block);
    }

    fn define(&mut self, results: &[Value], lowered: &[ir::Value]) {
        for (&result, &lowered) in results.iter().zip(lowered) {
            self.values[result] = lowered.into();
        }
    }

    fn operands<const N: usize>(&mut self, data: &InstData) -> [ir::Value; N] {
        std::array::from_fn(|index| self.value(data.args[index]))
    }

    fn values(&mut self, values: &[Value]) -> Values {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// A constant has no place, so it is made anew at each use.
    fn value(&mut self, value: Value) -> ir::Value {
        if let Some(lowered) = self.values[value].expand() {
            return lowered;
        }
        match self.body.as_const(value).expect("a definition dominates its uses") {
            Const::Bits(bits) => self.constant(self.body.ty(value), bits),
            Const::Undef | Const::Poison => self.constant(self.body.ty(value), 0),
            Const::Symbol(symbol, offset) => {
                let address = self.symbol_address(symbol);
                self.add_offset(address, offset)
            }
            Const::Slot(slot, offset) => self.slot_address(slot, offset),
        }
    }

    fn constant(&mut self, ty: Type, bits: u128) -> ir::Value {
        use ir::immediates::{Ieee32, Ieee64};
        let bits = bits & ty.mask();
        match machine_type(ty) {
            _ if ty.is_opaque() => self.opaque_constant(ty, bits),
            types::F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            types::F64 => self.ins().f64const(Ieee64::with_bits(bits as u64)),
            types::I128 => {
                let (low, high) = (self.word(bits as i64), self.word((bits >> 64) as i64));
                self.ins().iconcat(low, high)
            }
            types::I64X2 => {
                let bytes = self.cursor.func.dfg.constants.insert(bits.to_le_bytes()[..].into());
                self.ins().vconst(types::I64X2, bytes)
            }
            narrow => self.ins().iconst(narrow, bits as i64),
        }
    }

    fn word(&mut self, number: i64) -> ir::Value {
        self.ins().iconst(types::I64, number)
    }

    fn add_offset(&mut self, address: ir::Value, offset: i64) -> ir::Value {
        if offset == 0 { address } else { self.ins().iadd_imm_s(address, offset) }
    }

    /// Also says whether a relative call reaches it.
    fn name(&mut self, referent: Referent) -> (ir::ExternalName, bool) {
        let (referents, function) = (&mut self.legend.referents, &mut *self.cursor.func);
        if let Some(guest) = &self.program.guest {
            return guest.name(referent, function);
        }
        let name = *self.names.entry(referent).or_insert_with(|| {
            referents.push(referent);
            let name = ir::UserExternalName::new(0, referents.len() as u32 - 1);
            function.declare_imported_user_function(name)
        });
        (ir::ExternalName::user(name), self.program.is_near(referent))
    }

    fn global_value(&mut self, symbol: Symbol) -> ir::GlobalValue {
        if let Some(&known) = self.addresses.get(&symbol) {
            return known;
        }
        let program = self.program;
        let is_thread_local = program.module.global(symbol).is_some_and(|it| it.thread_local);
        let (name, is_near) = self.name(Referent::Symbol(symbol));
        let data = ir::GlobalValueData::Symbol {
            name,
            offset: 0.into(),
            colocated: is_near && (program.guest.is_some() || !program.is_pic()),
            tls: is_thread_local && program.has_thread_locals(),
        };
        let global = self.cursor.func.create_global_value(data);
        self.addresses.insert(symbol, global);
        global
    }

    fn symbol_address(&mut self, symbol: Symbol) -> ir::Value {
        let global = self.global_value(symbol);
        self.ins().symbol_value(types::I64, global)
    }
}
