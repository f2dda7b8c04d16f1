//! Collects the constraints of the local pointer analysis, and solves them with a worklist.

use std::collections::BTreeMap;

use coro_ir::cfg::Cfg;
use coro_ir::{
    Body, Const, Inst, InstData, Module, Op, SecondaryMap, Slot, Type, Value, ValueDef, dense_map,
};
use smallvec::SmallVec;

use super::{Derivation, MAX_TARGETS, Node, ParamFacts, Pointers, Target};
use crate::analysis::coroutine::Shape;
use crate::analysis::guards::{guards, resumed_handle};
use crate::analysis::operands::{is_lifetime_marker, pointer_use, touched_bytes};
use crate::analysis::span::Span;
use crate::analysis::spills::Spills;
use crate::analysis::walk::points;

/// Bounds the time to search a slot's list of touched bytes.
const MAX_SPANS: usize = 32;
const CELL_BYTES: u64 = 8;

/// What follows for each target of a value or cell.
#[derive(Clone, Copy)]
enum Constraint {
    /// It is a target of this node too.
    Copy(Node),
    /// The same, moved by one of these distances.
    Offset(Node, Span),
    /// This plain load or store goes through the pointer.
    Access(Inst),
    /// The pointer is the operand at this position of any other instruction.
    Operand(Inst, usize),
    /// Exposed code uses the pointer.
    Exposed,
    Escape,
}

/// The accesses that reach a slot's bytes other than as a cell, in one direction: reading or writing.
#[derive(Default)]
struct RawAccesses {
    bytes: SecondaryMap<Slot, Vec<Span>>,
    /// The cells that none of them overlaps yet. Each leaves at most once, which keeps the time linear.
    untouched: BTreeMap<(Slot, i64), Node>,
}

impl RawAccesses {
    /// Records an access, and gives the cells that it is the first to overlap.
    fn add(&mut self, slot: Slot, bytes: Span) -> SmallVec<[Node; 2]> {
        add_span(&mut self.bytes[slot], bytes);
        if self.untouched.is_empty() {
            return SmallVec::new();
        }
        let touched = self.untouched.extract_if(cells_overlapping(slot, bytes), |_, _| true);
        touched.map(|(_, cell)| cell).collect()
    }

    /// Records a new cell, and says whether an access overlaps it already.
    fn add_cell(&mut self, slot: Slot, offset: i64, cell: Node) -> bool {
        let bytes = Span::at(offset).bytes(CELL_BYTES);
        let is_touched = self.bytes[slot].iter().any(|span| span.overlaps(bytes));
        if !is_touched {
            self.untouched.insert((slot, offset), cell);
        }
        is_touched
    }
}

fn cells_overlapping(slot: Slot, bytes: Span) -> std::ops::RangeInclusive<(Slot, i64)> {
    (slot, bytes.low - (CELL_BYTES as i64 - 1))..=(slot, bytes.high)
}

/// Once the list is full, its last span grows to cover each new one.
fn add_span(spans: &mut Vec<Span>, span: Span) {
    if spans.iter().any(|known| known.contains(span)) {
        return;
    }
    match spans.get_mut(MAX_SPANS - 1) {
        Some(last) => *last = last.hull(span),
        None => spans.push(span),
    }
}

pub(super) struct Solver<'a> {
    module: &'a Module,
    body: &'a Body,
    spills: &'a Spills,
    result: Pointers,
    /// Whether any value or cell can get a known target. In most functions none can, and no node is made.
    has_nodes: bool,
    ignores_resumes: bool,
    /// By node.
    constraints: Vec<SmallVec<[Constraint; 2]>>,
    cells: BTreeMap<(Slot, i64), Node>,
    raw_reads: RawAccesses,
    raw_writes: RawAccesses,
    worklist: Vec<(Constraint, Target)>,
}

impl<'a> Solver<'a> {
    pub fn new(module: &'a Module, body: &'a Body, spills: &'a Spills) -> Self {
        Self {
            module,
            body,
            spills,
            result: Pointers { slots: dense_map(body.slots.len()), ..Pointers::default() },
            has_nodes: false,
            ignores_resumes: false,
            constraints: Vec::new(),
            cells: BTreeMap::new(),
            raw_reads: RawAccesses::default(),
            raw_writes: RawAccesses::default(),
            worklist: Vec::new(),
        }
    }

    /// Makes each pointer parameter a target of its own.
    pub fn with_params(mut self) -> Self {
        let body = self.body;
        for (position, &param) in body[body.entry()].params.iter().enumerate() {
            self.result.params.push(ParamFacts::default());
            if body.ty(param) == Type::Ptr {
                self.has_nodes = true;
                let node = self.node_of(param);
                self.add_target(node, Target::Param(position));
            }
        }
        self
    }

    pub fn ignoring_resumes(self) -> Self {
        Self { ignores_resumes: true, ..self }
    }

    pub fn solve(mut self, cfg: &Cfg, shape: &Shape) -> Pointers {
        let body = self.body;
        self.has_nodes = self.has_nodes
            || body.live_insts().any(|inst| passes_on_slot_address(body, &body[inst]));
        for (point, inst) in points(body, cfg) {
            let data = &body[inst];
            let is_relevant =
                self.has_nodes || data.args.iter().any(|&value| body.as_slot(value).is_some());
            if !is_relevant || is_lifetime_marker(data) {
                continue;
            }
            if let Some(handle) = resumed_handle(self.module, body, inst)
                && self.result.nodes[handle].is_some()
            {
                self.result.guards.insert(inst, guards(body, cfg, point.block, handle));
            }
            self.constrain_operands(inst);
            if self.has_nodes {
                self.constrain_edges(data);
            }
            if shape.is_exposed(point) {
                for value in data.uses() {
                    self.constrain(value, Constraint::Exposed);
                }
            }
            while let Some((constraint, target)) = self.worklist.pop() {
                self.apply(constraint, target);
            }
        }
        self.result
    }

    /// A result gets a node only if an operand is followed. Definitions come before their uses, so that is known.
    fn constrain_operands(&mut self, inst: Inst) {
        let (body, data) = (self.body, &self.body[inst]);
        if let Some(derivation) = Derivation::of(body, data) {
            let (source, result) = (data.args[0], data.results[0]);
            if self.is_followed(source) {
                let distance = match derivation {
                    Derivation::Same => Span::at(0),
                    Derivation::Plus(bytes) => Span::of(body, bytes),
                    Derivation::Within => Span::ANY,
                };
                self.result.bases[result] = self.result.base(body, source);
                let node = self.node_of(result);
                self.constrain(source, Constraint::Offset(node, distance));
            }
            return;
        }
        match data.op {
            Op::Select => {
                if data.args[1..].iter().any(|&arm| self.is_followed(arm)) {
                    let node = self.node_of(data.results[0]);
                    self.constrain(data.args[1], Constraint::Copy(node));
                    self.constrain(data.args[2], Constraint::Copy(node));
                }
            }
            Op::Load(access) if access.is_plain() => {
                if self.is_followed(data.args[0]) {
                    if self.has_nodes && body.ty(data.results[0]) == Type::Ptr {
                        self.node_of(data.results[0]);
                    }
                    self.constrain(data.args[0], Constraint::Access(inst));
                }
            }
            Op::Store(access) if access.is_plain() => {
                self.constrain(data.args[1], Constraint::Access(inst))
            }
            _ => {
                for (position, &value) in data.args.iter().enumerate() {
                    if self.is_followed(value) {
                        self.constrain(value, Constraint::Operand(inst, position));
                    }
                }
            }
        }
    }

    fn constrain_edges(&mut self, data: &InstData) {
        let body = self.body;
        for edge in &data.edges {
            for (&value, &param) in edge.args.iter().zip(&body[edge.block].params) {
                if body.ty(param) == Type::Ptr {
                    let node = self.node_of(param);
                    self.constrain(value, Constraint::Copy(node));
                }
            }
        }
    }

    /// A block's parameters have their nodes by the time the scan gets there, from the first edge that leads to it.
    fn is_followed(&self, value: Value) -> bool {
        self.result.nodes[value].is_some() || self.body.as_slot(value).is_some()
    }

    fn new_node(&mut self) -> Node {
        self.result.targets.push(SmallVec::new());
        self.constraints.push(SmallVec::new());
        self.constraints.len() as Node - 1
    }

    fn node_of(&mut self, value: Value) -> Node {
        let node = self.result.nodes[value].unwrap_or_else(|| self.new_node());
        *self.result.nodes[value].insert(node)
    }

    /// Applies the constraint to every target that the value has or will have.
    fn constrain(&mut self, value: Value, constraint: Constraint) {
        if let Some(node) = self.result.nodes[value] {
            return self.constrain_node(node, constraint);
        }
        let target = match self.body.as_const(value) {
            Some(Const::Slot(slot, offset)) => Target::Slot(slot, Span::at(offset)),
            Some(Const::Bits(0)) => Target::Null,
            Some(Const::Undef | Const::Poison) => return,
            _ => Target::Unknown,
        };
        self.worklist.push((constraint, target));
    }

    fn constrain_node(&mut self, node: Node, constraint: Constraint) {
        self.constraints[node as usize].push(constraint);
        let targets = &self.result.targets[node as usize];
        self.worklist.extend(targets.iter().map(|&target| (constraint, target)));
    }

    fn add_target(&mut self, node: Node, target: Target) {
        let targets = &mut self.result.targets[node as usize];
        let covers = |known: &Target| match (*known, target) {
            (Target::Slot(a, outer), Target::Slot(b, inner)) => a == b && outer.contains(inner),
            _ => *known == target,
        };
        if targets.iter().any(covers) {
            return;
        }
        let count = targets.len() - usize::from(targets.contains(&Target::Null));
        if !matches!(target, Target::Unknown | Target::Null) && count >= MAX_TARGETS {
            self.worklist.push((Constraint::Escape, target));
            return self.add_target(node, Target::Unknown);
        }
        targets.push(target);
        let constraints = &self.constraints[node as usize];
        self.worklist.extend(constraints.iter().map(|&constraint| (constraint, target)));
    }

    fn apply(&mut self, constraint: Constraint, target: Target) {
        match (constraint, target) {
            (Constraint::Copy(node), _) => {
                if let Target::Slot(slot, _) = target {
                    self.result.slots[slot].is_copied = true;
                }
                self.add_target(node, target);
            }
            (Constraint::Offset(node, distance), Target::Slot(slot, offsets)) => {
                // Widening: a pointer that moves to a second place in one slot is likely to step through an array.
                let is_in_slot =
                    |known: &Target| matches!(known, Target::Slot(it, _) if *it == slot);
                let is_stepping = distance != Span::at(0)
                    && self.result.targets[node as usize].iter().any(is_in_slot);
                let offsets = if is_stepping { Span::ANY } else { offsets.plus(distance) };
                self.add_target(node, Target::Slot(slot, offsets));
            }
            (Constraint::Offset(node, _), _) => self.add_target(node, target),
            (Constraint::Access(inst), _) => self.access(inst, target),
            (Constraint::Operand(inst, position), _) => self.operand(inst, position, target),
            (Constraint::Exposed, Target::Slot(slot, _)) if !self.body[slot].outside_frame => {
                self.escape(target)
            }
            (Constraint::Exposed, _) => {}
            (Constraint::Escape, _) => self.escape(target),
        }
    }

    fn escape(&mut self, target: Target) {
        match target {
            Target::Slot(slot, _) if !self.result.slots[slot].escapes => {
                self.result.slots[slot].escapes = true;
                self.read_raw(slot, Span::ANY);
                self.write_raw(slot, Span::ANY);
            }
            Target::Param(position) => self.result.params[position].escapes = true,
            Target::Slot(..) | Target::Unknown | Target::Null => {}
        }
    }

    fn operand(&mut self, inst: Inst, position: usize, target: Target) {
        if matches!(target, Target::Unknown | Target::Null) || self.skips_resume(inst, target) {
            return;
        }
        let usage = pointer_use(self.module, self.body, inst, position);
        if usage.captures || usage.forwards {
            return self.escape(target);
        }
        match target {
            Target::Slot(slot, offsets) if usage.reads || usage.writes => {
                let bytes = offsets.plus(touched_bytes(self.module, self.body, inst, position));
                add_span(&mut self.result.slots[slot].indirect_bytes, bytes);
                // What writes through an operand may read it first.
                self.read_raw(slot, bytes);
                if usage.writes {
                    self.write_raw(slot, bytes);
                }
            }
            Target::Param(position) => self.result.params[position].is_written |= usage.writes,
            _ => {}
        }
    }

    /// Whether this is a resume that the target does not reach, or is taken not to.
    fn skips_resume(&self, inst: Inst, target: Target) -> bool {
        let Target::Slot(slot, offsets) = target else { return false };
        let is_ignored = || {
            self.body[slot].frame.is_some()
                && resumed_handle(self.module, self.body, inst).is_some()
        };
        offsets.exact() == Some(0)
            && (self.result.is_guarded(inst, slot) || (self.ignores_resumes && is_ignored()))
    }

    fn access(&mut self, inst: Inst, target: Target) {
        let (body, data) = (self.body, &self.body[inst]);
        let (is_store, offset, pointer, value) = match data.op {
            Op::Load(access) => (false, access.offset, data.args[0], data.results[0]),
            Op::Store(access) => (true, access.offset, data.args[1], data.args[0]),
            _ => unreachable!("only loads and stores are accesses"),
        };
        let ty = body.ty(value);
        let mut cell = None;
        match target {
            Target::Slot(slot, offsets) => {
                let starts = offsets.plus(Span::at(offset.into()));
                let bytes = starts.bytes(ty.bytes());
                if !matches!(body.values[pointer].def, ValueDef::Const(_)) {
                    add_span(&mut self.result.slots[slot].indirect_bytes, bytes);
                }
                match starts.exact() {
                    _ if !self.has_nodes => {}
                    Some(start) if ty == Type::Ptr => cell = Some(self.cell(slot, start)),
                    // A spilled value is read only as it was written, even where it shares bytes with a pointer.
                    Some(start) if self.spills.contains(body, slot, start, ty) => {}
                    _ if is_store => self.write_raw(slot, bytes),
                    _ => self.read_raw(slot, bytes),
                }
            }
            Target::Param(position) => self.result.params[position].is_written |= is_store,
            Target::Unknown => {}
            Target::Null => return,
        }
        if ty != Type::Ptr || !self.has_nodes {
            return;
        }
        if is_store {
            return self.constrain(value, cell.map_or(Constraint::Escape, Constraint::Copy));
        }
        let loaded = self.node_of(value);
        match cell {
            Some(cell) => self.constrain_node(cell, Constraint::Copy(loaded)),
            None => self.add_target(loaded, Target::Unknown),
        }
    }

    fn cell(&mut self, slot: Slot, offset: i64) -> Node {
        if let Some(&cell) = self.cells.get(&(slot, offset)) {
            return cell;
        }
        let bytes = Span::at(offset).bytes(CELL_BYTES);
        // To each of two cells that overlap, the other's loads and stores are raw accesses.
        if self.cells.range(cells_overlapping(slot, bytes)).next().is_some() {
            self.read_raw(slot, bytes);
            self.write_raw(slot, bytes);
        }
        let cell = self.new_node();
        self.cells.insert((slot, offset), cell);
        if self.raw_reads.add_cell(slot, offset, cell) {
            self.constrain_node(cell, Constraint::Escape);
        }
        if self.raw_writes.add_cell(slot, offset, cell) {
            self.add_target(cell, Target::Unknown);
        }
        cell
    }

    fn read_raw(&mut self, slot: Slot, bytes: Span) {
        if self.has_nodes {
            for cell in self.raw_reads.add(slot, bytes) {
                self.constrain_node(cell, Constraint::Escape);
            }
        }
    }

    fn write_raw(&mut self, slot: Slot, bytes: Span) {
        if self.has_nodes {
            for cell in self.raw_writes.add(slot, bytes) {
                self.add_target(cell, Target::Unknown);
            }
        }
    }
}

/// Whether a slot's constant address is stored, selected, offset or passed along an edge here.
fn passes_on_slot_address(body: &Body, data: &InstData) -> bool {
    let operands = match data.op {
        Op::Select => &data.args[1..],
        Op::Store(_) => &data.args[..1],
        _ if Derivation::of(body, data).is_some() => &data.args[..1],
        _ => &[],
    };
    let has_slot = |values: &[Value]| values.iter().any(|&value| body.as_slot(value).is_some());
    has_slot(operands) || data.edges.iter().any(|edge| has_slot(&edge.args))
}
