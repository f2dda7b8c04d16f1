//! Translates a function's body in one pass over its text.
//!
//! A value that is used before its definition is a placeholder until then. Phis become block parameters at
//! once, and the edges get their arguments at the end.

mod asm;
mod asm_syntax;
mod atomics;
mod calls;
mod casts;
mod coroutine;
mod editing;
mod emit;
mod float_intrinsics;
mod generic_atomics;
mod instructions;
mod int_intrinsics;
mod intrinsics;
mod locals;
mod memory;
mod mentions;
mod opaque;
mod sse;
mod terminators;
mod vectors;
mod wide;

use coro_ir::cfg::{Cfg, EdgeId};
use coro_ir::{Block, Body, EntityRef, Inst, Intrinsic, Loc, Symbol, Type, Values};
use smallvec::SmallVec;

pub use self::locals::Locals;
use crate::cursor::{Cursor, Id};
use crate::debug::Reference;
use crate::fault::{Fault, Result};
use crate::lines::Lines;
use crate::symbols::Header;
use crate::types::TypeId;
use crate::unit::Unit;

/// One of LLVM's values, as its scalars.
#[derive(Clone)]
struct Typed {
    ty: TypeId,
    values: Values,
}

impl Typed {
    fn void() -> Self {
        Self { ty: TypeId::VOID, values: Values::new() }
    }

    fn scalar(ty: Type, value: coro_ir::Value) -> Self {
        Self { ty: TypeId::of(ty), values: smallvec::smallvec![value] }
    }
}

struct Translator<'a, 's> {
    unit: &'a mut Unit<'s>,
    locals: &'a mut Locals<'s>,
    symbol: Symbol,
    header: &'a Header<'s>,
    cursor: Cursor<'s>,
    lines: Lines,
    /// Where the instruction at hand starts.
    at: usize,
    /// Of the last instruction that had one.
    loc: Loc,
    body: Body,
    /// Where instructions go. One of LLVM's blocks may turn into several.
    block: Block,
    /// The first of those.
    labelled: Block,
    /// The edges that lead to a label, each with the `labelled` block that it leaves.
    exits: Vec<(Block, EdgeId)>,
    /// What constant expressions compute, to go before all else.
    prologue: Vec<Inst>,
    /// The handler of the invoke at hand.
    unwind: Option<Block>,
    /// The first construct that cannot be compiled, and its place.
    first_refusal: Option<(String, Loc)>,
    opaque_calls: Vec<opaque::OpaqueCall<'s>>,
    has_stray_lifetime_marker: bool,
    /// The blocks that have a call which returns twice.
    returns_twice: Vec<Block>,
    /// A `musttail` call has ended the block, and the `ret` after it is moot.
    has_tail_call: bool,
    coroutine: coroutine::Marks,
}

pub fn define<'s>(
    unit: &mut Unit<'s>,
    locals: &mut Locals<'s>,
    symbol: Symbol,
    header: &Header<'s>,
) -> Result<()> {
    locals.clear();
    unit.debug.start_body();
    let mut body = Body::default();
    let entry = body.add_block();
    let mut translator = Translator {
        loc: unit.module[symbol].loc,
        unit,
        locals,
        symbol,
        header,
        cursor: header.body,
        lines: header.lines,
        at: header.body.position(),
        body,
        block: entry,
        labelled: entry,
        exits: Vec::new(),
        prologue: Vec::new(),
        unwind: None,
        first_refusal: None,
        opaque_calls: Vec::new(),
        has_stray_lifetime_marker: false,
        returns_twice: Vec::new(),
        has_tail_call: false,
        coroutine: coroutine::Marks::default(),
    };
    if let Some(construct) = &header.refusal {
        translator.refuse_function(construct, translator.loc)?;
    } else if let Err(fault) = translator.translate() {
        let refusal = translator.first_refusal.take().filter(|_| fault.is_unsupported);
        let (construct, loc) = refusal.ok_or(fault)?;
        translator.refuse_function(&construct, loc)?;
    }
    let is_coroutine = translator.coroutine.has_id;
    let result_class = translator.result_class();
    let body = Box::new(translator.body);
    let function = unit.module.function_mut(symbol).expect("a header belongs to a function");
    (function.body, function.is_coroutine) = (Some(body), is_coroutine);
    function.result_class = result_class;
    Ok(())
}

impl<'s> Translator<'_, 's> {
    fn add_params(&mut self) -> SmallVec<[coro_ir::Value; 8]> {
        let function = self.unit.module.function(self.symbol).expect("it is a function");
        let params = function.signature.params.iter();
        params.map(|param| self.body.add_param(self.block, param.ty)).collect()
    }

    fn translate(&mut self) -> Result<()> {
        let params = self.add_params();
        let mut carried = &params[..];
        for (param, &name) in self.header.params.iter().zip(&self.header.param_names) {
            let value = self.unload_carriers(param.ty, &mut carried)?;
            self.define_local(name, &value)?;
        }
        self.cursor.expect(b'{')?;
        let mut is_entry = true;
        while is_entry || self.cursor.peek() != b'}' {
            self.open_block(std::mem::take(&mut is_entry))?;
            while !self.is_ended() || self.has_tail_call {
                self.statement()?;
            }
        }
        self.finish()
    }

    fn is_ended(&self) -> bool {
        self.body[self.block].insts.last().is_some_and(|&inst| self.body[inst].is_terminator())
    }

    fn statement(&mut self) -> Result<()> {
        if self.cursor.peek() == b'#' {
            return self.debug_record();
        }
        let start = self.checkpoint();
        self.at = self.cursor.position();
        let first = self.body.insts.len();
        let debug = match self.named_instruction() {
            Err(fault) if fault.is_unsupported => return self.refuse(&start, fault),
            other => other?,
        };
        if self.body.insts.len() == first {
            return Ok(());
        }
        self.unit.expand_by(self.body.insts.len() - first, self.at)?;
        self.locate(debug, false)?;
        for index in first..self.body.insts.len() {
            self.body[Inst::new(index)].loc = self.loc;
        }
        Ok(())
    }

    /// Sets `loc` for the instruction at hand.
    fn locate(&mut self, debug: Option<Reference<'s>>, is_refused: bool) -> Result<()> {
        if let Some(reference) = debug {
            self.loc =
                self.unit.debug.location(reference, &mut self.unit.module, &mut self.body)?;
        } else if !self.header.has_debug_info {
            // Among source lines, a line of the IR would only mislead.
            let is_wanted = !self.unit.debug.is_present() || is_refused;
            let place = is_wanted.then(|| self.lines.advance(self.unit.source, self.at));
            self.loc = place.map_or_else(Loc::default, |place| self.unit.own_location(place));
        }
        Ok(())
    }

    /// Reads `%name =` if it is there.
    fn result_name(&mut self) -> Result<Option<Id<'s>>> {
        if self.cursor.peek() != b'%' {
            return Ok(None);
        }
        let name = self.cursor.id(b'%')?;
        self.cursor.expect(b'=')?;
        Ok(Some(name))
    }

    /// Gives the instruction's debug location.
    fn named_instruction(&mut self) -> Result<Option<Reference<'s>>> {
        let name = self.result_name()?;
        let result = self.instruction(name)?;
        if result.ty != TypeId::VOID {
            self.define_local(name, &result)?;
        } else if name.is_some() {
            return Err(self.fault("this instruction gives no value to name"));
        }
        let mut debug = None;
        while self.cursor.eat(b',') {
            let kind = self.cursor.id(b'!')?;
            let node = Reference::read(&mut self.cursor)?;
            match (kind, &result.values[..]) {
                (Id::Text(b"dbg"), _) => debug = node,
                (Id::Text(b"coro.outside.frame"), &[value]) => {
                    if let Some((slot, _)) = self.body.as_slot(value) {
                        self.body[slot].outside_frame = true;
                    }
                }
                _ => {}
            }
        }
        Ok(debug)
    }

    /// Takes a slot's name from `#dbg_declare`, and ignores the other records.
    fn debug_record(&mut self) -> Result<()> {
        let kind = self.cursor.id(b'#')?;
        let mut inside = self.cursor;
        if kind == Id::Text(b"dbg_declare") && inside.eat(b'(') {
            self.name_slot(inside)?;
        }
        self.cursor.skip_group()
    }

    /// Reads `ptr %slot, !variable`, where either may have `metadata` before it.
    fn name_slot(&mut self, mut cursor: Cursor<'s>) -> Result<()> {
        cursor.eat_word("metadata");
        if !cursor.eat_word("ptr") || cursor.peek() != b'%' {
            return Ok(());
        }
        let slot = self.locals.defined(cursor.id(b'%')?).and_then(|value| self.body.as_slot(value));
        cursor.expect(b',')?;
        cursor.eat_word("metadata");
        if let (Some((slot, 0)), Some(variable)) = (slot, Reference::read(&mut cursor)?)
            && let Some(name) = self.unit.debug.variable_name(variable)?
        {
            self.body[slot].name = Some(name);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.complete_opaque_calls()?;
        self.check_all_defined()?;
        self.pass_phi_values()?;
        let entry = self.body.entry();
        self.body[entry].insts.splice(..0, self.prologue.drain(..));
        if self.has_stray_lifetime_marker {
            // The marker may be any slot's, so that the others no longer tell the whole story.
            let is_marker = |inst: &coro_ir::InstData| {
                inst.is(Intrinsic::LifetimeStart) || inst.is(Intrinsic::LifetimeEnd)
            };
            for block in self.body.blocks.values_mut() {
                block.insts.retain(|&inst| !is_marker(&self.body.insts[inst]));
            }
        }
        self.body.resolve_aliases();
        self.forget_origins_after_setjmp();
        self.shape_coroutine();
        let cfg = Cfg::new(&self.body);
        self.body.remove_unreachable_blocks(&cfg);
        Ok(())
    }

    /// A fault of the instruction at hand as a whole.
    fn fault(&self, message: impl Into<String>) -> Box<Fault> {
        crate::fault::malformed(self.at, message)
    }

    fn unsupported(&self, construct: impl Into<String>) -> Box<Fault> {
        crate::fault::unsupported(self.at, construct)
    }
}
