//! Infers which `i64` values are addresses. Cranelift has no pointer type, and the proofs follow only `ptr`.
//!
//! **Algorithm.** Unification, over all the functions at once. Two values are in one class if one is passed to the
//! other: along an edge, through a `select`, a call, a return or a place in a slot, or by adding a small constant. A
//! class holds addresses if one of its values is a handle, is made as an address, or is used as one.
//!
//! **Soundness.** It does not rest on the result. Where a value has the other type than its use needs, the importer
//! puts a cast, and to the passes an address that becomes an integer has escaped. A wrong guess only loses precision.
//!
//! An `iadd` of two variables stays an integer addition. Either may be the base, and in Cranelift the sum may lie in
//! another object than both, which `ptradd` forbids.
//!
//! **Bound.** One scan of each function, with a union-find.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, BlockArg, Function, InstructionData as Data, Opcode};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::marker::{self, Marker, Shape};

/// No object lies at a lower address, so a smaller constant is an offset and never the base of a sum.
pub(crate) const LEAST_ADDRESS: u64 = 1 << 16;

/// What a call names, as far as this inference cares.
#[derive(Clone, Copy)]
pub(crate) enum Callee {
    /// The function at this position, which takes and gives what the call says.
    Unit(usize),
    /// A function of the runtime.
    Runtime(coro_ir::runtime::RuntimeFunction),
    Unknown,
}

/// The class of every address.
const ADDRESS: usize = 0;

pub(crate) struct Pointers {
    classes: UnionFind<usize>,
    /// For each function, the node of its first value and that of its first result.
    starts: Vec<(usize, usize)>,
    cells: FxHashMap<(usize, ir::StackSlot, i64), usize>,
}

pub(crate) fn definition(function: &Function, value: ir::Value) -> Option<&Data> {
    Some(&function.dfg.insts[function.dfg.value_def(value).inst()?])
}

pub(crate) fn constant(function: &Function, value: ir::Value) -> Option<i64> {
    match definition(function, value)? {
        Data::UnaryImm { imm, .. } => Some(imm.bits()),
        _ => None,
    }
}

pub(crate) fn slot_address(function: &Function, value: ir::Value) -> Option<(ir::StackSlot, i64)> {
    match *definition(function, value)? {
        Data::StackAddr { stack_slot, offset, .. } => Some((stack_slot, offset.into())),
        _ => None,
    }
}

/// The base and offset of an `iadd` or `isub` of a small constant.
pub(crate) fn offset_of(function: &Function, inst: ir::Inst) -> Option<(ir::Value, i64)> {
    let Data::Binary { opcode, args: [a, b] } = function.dfg.insts[inst] else { return None };
    let small = |value| constant(function, value).filter(|it| it.unsigned_abs() < LEAST_ADDRESS);
    match opcode {
        Opcode::Iadd => small(b).map(|offset| (a, offset)).or(small(a).map(|offset| (b, offset))),
        Opcode::Isub => small(b).map(|offset| (a, -offset)),
        _ => None,
    }
}

impl Pointers {
    pub fn infer(functions: &[&Function], callee: impl Fn(usize, ir::Inst) -> Callee) -> Self {
        let (mut starts, mut count) = (Vec::new(), ADDRESS + 1);
        for function in functions {
            let values = function.dfg.num_values();
            starts.push((count, count + values));
            count += values + function.signature.returns.len().max(1);
        }
        let mut pointers =
            Self { classes: UnionFind::new(count), starts, cells: FxHashMap::default() };
        for (unit, function) in functions.iter().enumerate() {
            let is_coroutine = marker::is_coroutine(function);
            if is_coroutine {
                pointers.classes.union(pointers.starts[unit].1, ADDRESS);
            }
            let mut scan = Scan { pointers: &mut pointers, functions, unit, is_coroutine };
            for inst in marker::insts(function) {
                scan.instruction(inst);
                if function.dfg.insts[inst].opcode().is_call() {
                    scan.call(inst, callee(unit, inst));
                }
            }
        }
        pointers
    }

    fn node(&self, unit: usize, function: &Function, value: ir::Value) -> usize {
        self.starts[unit].0 + function.dfg.resolve_aliases(value).index()
    }

    pub fn is_address(&self, unit: usize, function: &Function, value: ir::Value) -> bool {
        function.dfg.value_type(value) == ir::types::I64
            && self.classes.equiv(self.node(unit, function, value), ADDRESS)
    }

    /// Of what the function's callers get, which for a coroutine is its handle.
    pub fn result_is_address(&self, unit: usize, position: usize) -> bool {
        self.classes.equiv(self.starts[unit].1 + position, ADDRESS)
    }

    pub fn slot_holds_address(&self, unit: usize, slot: ir::StackSlot) -> bool {
        self.cells.get(&(unit, slot, 0)).is_some_and(|&node| self.classes.equiv(node, ADDRESS))
    }
}

struct Scan<'a> {
    pointers: &'a mut Pointers,
    functions: &'a [&'a Function],
    unit: usize,
    is_coroutine: bool,
}

impl Scan<'_> {
    fn node(&self, value: ir::Value) -> usize {
        self.pointers.node(self.unit, self.functions[self.unit], value)
    }

    /// A constant joins nothing, since one zero may serve both as a number and as null.
    fn join(&mut self, value: ir::Value, node: usize) {
        let function = self.functions[self.unit];
        if function.dfg.value_type(value) == ir::types::I64 && constant(function, value).is_none() {
            self.pointers.classes.union(self.node(value), node);
        }
    }

    fn instruction(&mut self, inst: ir::Inst) {
        let function = self.functions[self.unit];
        let dfg = &function.dfg;
        let (args, results) = (dfg.inst_args(inst), dfg.inst_results(inst));
        match dfg.insts[inst] {
            Data::StackAddr { .. } | Data::UnaryGlobalValue { .. } | Data::FuncAddr { .. } => {
                self.join(results[0], ADDRESS);
            }
            Data::Load { arg, offset, .. } => self.access(arg, offset.into(), results[0]),
            Data::Store { args, offset, .. } => self.access(args[1], offset.into(), args[0]),
            Data::Ternary { opcode: Opcode::Select, args: [_, a, b] } => {
                self.join(a, self.node(results[0]));
                self.join(b, self.node(results[0]));
            }
            Data::MultiAry { opcode: Opcode::Return, .. } if !self.is_coroutine => {
                for (position, &value) in args.iter().enumerate() {
                    self.join(value, self.pointers.starts[self.unit].1 + position);
                }
            }
            _ if let Some((base, _)) = offset_of(function, inst) => {
                self.join(base, self.node(results[0]));
            }
            _ => {}
        }
        for edge in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            let params = dfg.block_params(edge.block(&dfg.value_lists));
            for (arg, &param) in edge.args(&dfg.value_lists).zip(params) {
                if let BlockArg::Value(value) = arg {
                    self.join(value, self.node(param));
                }
            }
        }
    }

    fn access(&mut self, address: ir::Value, offset: i64, value: ir::Value) {
        self.join(address, ADDRESS);
        if let Some((slot, start)) = slot_address(self.functions[self.unit], address) {
            let (classes, cells) = (&mut self.pointers.classes, &mut self.pointers.cells);
            let cell = *cells
                .entry((self.unit, slot, start + offset))
                .or_insert_with(|| classes.new_set());
            self.join(value, cell);
        }
    }

    fn call(&mut self, inst: ir::Inst, callee: Callee) {
        let function = self.functions[self.unit];
        let (args, results) = (function.dfg.inst_variable_args(inst), call_results(function, inst));
        for &address in function.dfg.inst_fixed_args(inst) {
            self.join(address, ADDRESS);
        }
        if let Some(marker) = Marker::called_by(function, inst) {
            let [takes, gives] = marker.shape();
            let given =
                results.iter().filter_map(|&(position, it)| Some((gives.get(position)?, it)));
            for (&shape, value) in takes.iter().zip(args.iter().copied()).chain(given) {
                if shape == Shape::Address {
                    self.join(value, ADDRESS);
                }
            }
            return;
        }
        match callee {
            Callee::Unit(unit) => {
                let target = self.functions[unit];
                let entry = target.layout.entry_block().expect("a verified function has a block");
                for (&value, &param) in args.iter().zip(target.dfg.block_params(entry)) {
                    self.join(value, self.pointers.node(unit, target, param));
                }
                let (theirs, own) =
                    (self.pointers.starts[unit].1, self.pointers.starts[self.unit].1);
                for (position, value) in results {
                    self.join(value, theirs + position);
                }
                if function.dfg.insts[inst].opcode().is_return() && !self.is_coroutine {
                    for position in 0..function.signature.returns.len() {
                        self.pointers.classes.union(own + position, theirs + position);
                    }
                }
            }
            Callee::Runtime(_) | Callee::Unknown => {}
        }
    }
}

/// The values that a call's results become, each with its position.
pub(crate) fn call_results(function: &Function, inst: ir::Inst) -> Vec<(usize, ir::Value)> {
    let dfg = &function.dfg;
    let Some(table) = dfg.insts[inst].exception_table() else {
        return dfg.inst_results(inst).iter().copied().enumerate().collect();
    };
    let normal = dfg.exception_tables[table].normal_return();
    let params = dfg.block_params(normal.block(&dfg.value_lists));
    let result = |(arg, &param)| match arg {
        BlockArg::TryCallRet(position) => Some((position as usize, param)),
        _ => None,
    };
    normal.args(&dfg.value_lists).zip(params).filter_map(result).collect()
}
