//! Writes a body. Blocks come in reverse postorder and are numbered as they come, so the text does not
//! depend on the state of the arenas.

use std::fmt::Write;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::lexer::{is_numbered, is_numbered_block, quote, write_name};
use super::literal::{typed_word, write_bits};
use super::print_module::Printer;
use super::words::Words;
use crate::cfg::Cfg;
use crate::typing::Expected;
use crate::{
    Access, Block, Body, Call, Clause, Const, Edge, Inst, InstData, LandingPad, Name, Op, Param,
    Signature, Slot, Value, ValueDef,
};

/// Tells apart the things of one kind: by a number if they have no name, else by a `#` suffix.
#[derive(Default)]
struct Numbering<'a>(FxHashMap<Option<&'a str>, u32>);

impl<'a> Numbering<'a> {
    fn next(&mut self, name: Option<&'a Name>) -> u32 {
        let count = self.0.entry(name.map(|name| &**name)).or_default();
        *count += 1;
        *count - 1
    }
}

fn write_numbered(
    out: &mut String,
    name: Option<&Name>,
    number: u32,
    force_quotes: fn(&str) -> bool,
) {
    match name {
        None => _ = write!(out, "{number}"),
        Some(name) => {
            write_name(out, name, force_quotes(name));
            if number != 0 {
                _ = write!(out, "#{number}");
            }
        }
    }
}

/// Each is followed by those that it leads to, so that the order is the same once the text is read back.
fn unreachable_blocks(body: &Body, cfg: &Cfg) -> Vec<Block> {
    let (mut order, mut is_listed) = (Vec::new(), SecondaryMap::<Block, bool>::new());
    let mut pending = Vec::new();
    for root in body.live_blocks() {
        pending.push(root);
        while let Some(block) = pending.pop() {
            let is_dead = !cfg.is_reachable(block) && !body[block].insts.is_empty();
            if is_dead && !std::mem::replace(&mut is_listed[block], true) {
                order.push(block);
                pending.extend(body.edges(block).iter().rev().map(|edge| edge.block));
            }
        }
    }
    order
}

pub(super) struct BodyPrinter<'a> {
    body: &'a Body,
    signature: &'a Signature,
    cfg: Cfg,
    order: Vec<Block>,
    /// None for a value that nothing in the body defines.
    values: SecondaryMap<Value, Option<u32>>,
    blocks: SecondaryMap<Block, Option<u32>>,
    slots: SecondaryMap<Slot, u32>,
    /// Whether the block being written is unreachable, and so may use values that are gone or that only define each other.
    in_dead_code: bool,
}

impl<'a> BodyPrinter<'a> {
    pub fn new(body: &'a Body, signature: &'a Signature) -> Self {
        let cfg = Cfg::new(body);
        let order = [cfg.order(), &unreachable_blocks(body, &cfg)].concat();
        let (mut values, mut blocks, mut slots) =
            (SecondaryMap::new(), SecondaryMap::new(), SecondaryMap::new());
        let [mut value_names, mut block_names, mut slot_names] = <[Numbering; 3]>::default();
        for &block in &order {
            blocks[block] = Some(block_names.next(body[block].name.as_ref()));
            let results = body[block].insts.iter().flat_map(|&inst| &body[inst].results);
            for value in body[block].params.iter().chain(results) {
                values[*value] = Some(value_names.next(body.names.get(value)));
            }
        }
        for (slot, data) in &body.slots {
            slots[slot] = slot_names.next(data.name.as_ref());
        }
        Self { body, signature, cfg, order, values, blocks, slots, in_dead_code: false }
    }

    pub fn write_param_name(&self, out: &mut String, position: usize) {
        if let Some(&param) = self.body[self.body.entry()].params.get(position) {
            self.value_name(out, param);
            out.push_str(": ");
        }
    }

    pub fn print(mut self, printer: &mut Printer) {
        self.declarations(printer);
        for block in std::mem::take(&mut self.order) {
            self.block(printer, block);
        }
        self.in_dead_code = false;
        for annotation in &self.body.annotations {
            let value = self.resolve(annotation.value);
            if self.values[value].is_some() || self.body.as_const(value).is_some() {
                _ = write!(printer.out, "  tag {} ", annotation.kind);
                quote(&mut printer.out, annotation.tag.as_bytes());
                printer.out.push(' ');
                self.operand(printer, value, true);
                printer.location(annotation.loc);
                printer.out.push('\n');
            }
        }
    }

    pub fn block(&mut self, printer: &mut Printer, block: Block) {
        self.in_dead_code = !self.cfg.is_reachable(block);
        self.label(printer, block);
        for &inst in &self.body[block].insts {
            printer.out.push_str("  ");
            self.instruction(printer, inst);
            printer.location(self.body[inst].loc);
            printer.out.push('\n');
        }
    }

    fn declarations(&self, printer: &mut Printer) {
        for (site, call) in self.body.inlined_calls.iter().filter(|_| printer.options.locations) {
            _ = write!(printer.out, "  ^{} = inlined ", site.as_u32());
            quote(&mut printer.out, call.callee.as_bytes());
            printer.location(call.loc);
            printer.out.push('\n');
        }
        for (slot, data) in &self.body.slots {
            printer.out.push_str("  ");
            self.slot_name(&mut printer.out, slot);
            _ = write!(printer.out, " = slot {} align {}", data.size, data.align);
            if data.outside_frame {
                printer.out.push_str(" outside_frame");
            } else if data.in_frame {
                printer.out.push_str(" in_frame");
            }
            if let Some(frame) = data.frame {
                printer.out.push_str(" frame ");
                printer.symbol(frame.coroutine);
                if let Some(site) = frame.site {
                    _ = write!(printer.out, " site {site}");
                }
                frame.flags.write(&mut printer.out);
            }
            printer.out.push('\n');
        }
    }

    fn label(&self, printer: &mut Printer, block: Block) {
        let (data, is_entry) = (&self.body[block], block == self.body.entry());
        if is_entry && data.name.is_none() {
            return;
        }
        self.block_name(&mut printer.out, block);
        if !is_entry && !data.params.is_empty() {
            printer.out.push('(');
            for &param in &data.params {
                printer.separate();
                self.value_name(&mut printer.out, param);
                _ = write!(printer.out, ": {}", self.body.ty(param));
            }
            printer.out.push(')');
        }
        printer.out.push_str(":\n");
    }

    fn value_name(&self, out: &mut String, value: Value) {
        out.push('%');
        match self.values[value] {
            Some(number) => write_numbered(out, self.body.names.get(&value), number, is_numbered),
            None => _ = write!(out, "missing.{}", value.as_u32()),
        }
    }

    fn slot_name(&self, out: &mut String, slot: Slot) {
        out.push('$');
        write_numbered(out, self.body[slot].name.as_ref(), self.slots[slot], is_numbered);
    }

    fn block_name(&self, out: &mut String, block: Block) {
        let Some(number) = self.blocks[block] else {
            _ = write!(out, "missing.{}", block.as_u32());
            return;
        };
        let name = self.body[block].name.as_ref();
        out.extend(name.is_none().then_some('b'));
        write_numbered(out, name, number, |name| {
            is_numbered_block(name) || name.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        });
    }

    fn resolve(&self, mut value: Value) -> Value {
        while let ValueDef::Alias(next) = self.body.values[value].def {
            value = next;
        }
        value
    }

    fn as_const(&self, value: Value) -> Option<Const> {
        let value = self.resolve(value);
        let is_gone = self.in_dead_code && self.values[value].is_none();
        self.body.as_const(value).or(is_gone.then_some(Const::Undef))
    }

    /// With `typed`, the operand's type can be read from the text alone.
    fn operand(&self, printer: &mut Printer, value: Value, typed: bool) {
        let (ty, start) = (self.body.ty(value), printer.out.len());
        match self.as_const(value) {
            None => self.value_name(&mut printer.out, self.resolve(value)),
            Some(Const::Bits(bits)) => write_bits(&mut printer.out, ty, bits),
            Some(Const::Undef) => printer.out.push_str("undef"),
            Some(Const::Poison) => printer.out.push_str("poison"),
            Some(Const::Symbol(symbol, offset)) => {
                printer.symbol(symbol);
                printer.offset(offset);
            }
            Some(Const::Slot(slot, offset)) => {
                self.slot_name(&mut printer.out, slot);
                printer.offset(offset);
            }
        }
        let text = &printer.out[start..];
        let shows_type = text.starts_with(['@', '$'])
            || (text.starts_with('%') && !self.in_dead_code)
            || typed_word(text).is_some();
        if typed && !shows_type {
            printer.out.insert_str(start, &format!("{ty} "));
        }
    }

    /// Writes the first `count` operands, with a type where the reader could not work out the shared one.
    fn operands(&self, printer: &mut Printer, data: &InstData, count: usize) {
        let expected = data.op.shape(self.signature).operands;
        let is_shared = |&position: &usize| expected.get(position) == Some(&Expected::Shared);
        let mut shared = (0..data.args.len()).filter(is_shared);
        let first = shared.clone().next();
        let telling = shared.find(|&position| self.as_const(data.args[position]).is_none());
        for (position, &value) in data.args.iter().enumerate().take(count) {
            printer.out.push_str(if position == 0 { " " } else { ", " });
            self.operand(printer, value, Some(position) == telling.or(first));
        }
    }

    /// Those from `first_typed` on are written with their types.
    fn arguments(&self, printer: &mut Printer, values: &[Value], first_typed: usize) {
        printer.out.push('(');
        for (position, &value) in values.iter().enumerate() {
            printer.separate();
            self.operand(printer, value, position >= first_typed);
        }
        printer.out.push(')');
    }

    fn edge(&self, printer: &mut Printer, before: &str, edge: &Edge) {
        printer.out.push_str(before);
        self.block_name(&mut printer.out, edge.block);
        if !edge.args.is_empty() {
            self.arguments(printer, &edge.args, usize::MAX);
        }
    }

    fn instruction(&self, printer: &mut Printer, inst: Inst) {
        let data = &self.body[inst];
        for &result in &data.results {
            printer.separate();
            self.value_name(&mut printer.out, result);
        }
        if !data.results.is_empty() {
            printer.out.push_str(" = ");
        }
        printer.out.push_str(data.op.word());
        let result_type = data.results.first().map_or("?", |&result| self.body.ty(result).word());
        match &data.op {
            Op::ICmp(condition) => _ = write!(printer.out, " {condition}"),
            Op::FCmp(condition) => _ = write!(printer.out, " {condition}"),
            Op::AtomicRmw(op, _) => _ = write!(printer.out, " {op}"),
            Op::Load(_) => _ = write!(printer.out, " {result_type}"),
            Op::Annotate(kind, tag) => {
                _ = write!(printer.out, " {kind} ");
                quote(&mut printer.out, tag.as_bytes());
            }
            _ => {}
        }
        let listed = match data.op {
            Op::Suspend { .. } => 0,
            Op::Call(_) | Op::TailCall(_) => 1,
            _ => usize::MAX,
        };
        self.operands(printer, data, listed);

        let mut edge_words: &[&str] = &[" to ", " unwind "];
        match &data.op {
            Op::Cast(_) => _ = write!(printer.out, " to {result_type}"),
            Op::Load(access) | Op::Store(access) => self.access(printer, data, *access),
            Op::AtomicRmw(_, ordering) | Op::CmpXchg(ordering) | Op::Fence(ordering) => {
                _ = write!(printer.out, " {ordering}");
            }
            Op::Call(call) => self.call(printer, inst, call),
            Op::TailCall(signature) => {
                self.arguments(printer, &data.args[1..], usize::MAX);
                if **signature != Signature::tail() {
                    printer.out.push_str(" as ");
                    printer.signature(signature, |_, _| {});
                }
            }
            Op::LandingPad(pad) => landing_pad(printer, pad),
            Op::Unsupported(what) => {
                printer.out.push(' ');
                quote(&mut printer.out, what.as_bytes());
            }
            Op::Jump => edge_words = &[" "],
            Op::Branch => edge_words = &[", ", ", "],
            Op::Switch(cases) => return self.switch(printer, data, cases),
            Op::Suspend { is_final } => {
                printer.out.push_str(if *is_final { " final" } else { "" });
                for (word, &value) in [" save ", " transfer "].iter().zip(&data.args) {
                    if self.as_const(value) != Some(Const::ZERO) {
                        printer.out.push_str(word);
                        self.operand(printer, value, false);
                    }
                }
                edge_words = &[" resume ", " destroy ", " suspended "];
            }
            _ => {}
        }
        edge_words.iter().zip(&data.edges).for_each(|(word, edge)| self.edge(printer, word, edge));
    }

    fn access(&self, printer: &mut Printer, data: &InstData, access: Access) {
        // The first offset after a slot or a symbol is read as a part of that constant.
        let address = data.args.last().and_then(|&address| self.as_const(address));
        if access.offset != 0 && matches!(address, Some(Const::Slot(_, 0) | Const::Symbol(_, 0))) {
            printer.out.push_str("+0");
        }
        printer.offset(access.offset.into());
        if access.volatile {
            printer.out.push_str(" volatile");
        }
        access.atomic.iter().for_each(|ordering| _ = write!(printer.out, " atomic {ordering}"));
        if let Some(code) = access.trap {
            _ = write!(printer.out, " traps({code})");
        }
        access.hints.write(&mut printer.out);
        if let Some(region) = access.region {
            _ = write!(printer.out, " region({region})");
        }
    }

    fn call(&self, printer: &mut Printer, inst: Inst, call: &Call) {
        let callee = self.body.direct_callee(inst).and_then(|it| printer.module.function(it));
        let implied = callee.map(|it| &*it.signature).filter(|it| implies(it, &call.signature));
        let first_typed =
            implied.and_then(|it| it.fixed).map_or(usize::MAX, |fixed| fixed as usize);
        self.arguments(printer, &self.body[inst].args[1..], first_typed);
        if implied.is_none() {
            printer.out.push_str(" as ");
            printer.signature(&call.signature, |_, _| {});
        }
        call.effects.write(&mut printer.out);
        call.hints.write(&mut printer.out);
    }

    fn switch(&self, printer: &mut Printer, data: &InstData, cases: &[u128]) {
        data.edges.last().into_iter().for_each(|default| self.edge(printer, ", ", default));
        printer.out.push_str(" [");
        for (&case, edge) in cases.iter().zip(&data.edges) {
            printer.separate();
            _ = write!(printer.out, "{}", self.body.ty(data.args[0]).signed(case));
            self.edge(printer, ": ", edge);
        }
        printer.out.push(']');
    }
}

/// Whether a call that states no signature gets this one from its callee.
fn implies(callee: &Signature, call: &Signature) -> bool {
    let is_plain = |param: &Param| callee.fixed.is_some() && *param == param.ty.into();
    call.params.strip_prefix(&callee.params[..]).is_some_and(|extra| extra.iter().all(is_plain))
        && (&call.results, call.fixed, call.convention)
            == (&callee.results, callee.fixed, callee.convention)
}

fn landing_pad(printer: &mut Printer, pad: &LandingPad) {
    if pad.cleanup {
        printer.out.push_str(" cleanup");
    }
    for clause in &pad.clauses {
        match clause {
            Clause::Catch(None) => printer.out.push_str(" catch any"),
            Clause::Catch(Some(caught)) => {
                printer.out.push_str(" catch ");
                printer.symbol(*caught);
            }
            Clause::Filter(allowed) => {
                printer.out.push_str(" filter [");
                for &symbol in allowed {
                    printer.separate();
                    printer.symbol(symbol);
                }
                printer.out.push(']');
            }
        }
    }
}
