//! The names of a body's values and blocks, and the operands that use them.

use coro_ir::{
    Block, CastOp, Const, Inst, Intrinsic, Op, Type, Value, ValueData, ValueDef, Values,
};
use rustc_hash::FxHashMap;

use super::{Translator, Typed};
use crate::constants::{Constant, Piece};
use crate::cursor::Id;
use crate::fault::{Result, malformed};
use crate::table::Table;
use crate::types::{Kind, Scalar, TypeId};

#[derive(Clone, Copy)]
struct Local {
    ty: TypeId,
    /// Its run of `Locals::scalars`.
    start: u32,
    end: u32,
    is_defined: bool,
}

#[derive(Clone, Copy)]
struct Label {
    block: Block,
    is_defined: bool,
}

/// Kept from one body to the next, for the sake of its memory.
#[derive(Default)]
pub struct Locals<'s> {
    values: Table<'s, Local>,
    scalars: Vec<Value>,
    labels: Table<'s, Label>,
    /// The first uses that came before their definitions.
    early_values: Vec<(Id<'s>, usize)>,
    early_labels: Vec<(Id<'s>, usize)>,
    /// What a value or a block is called if the text does not say.
    next_number: u32,
    /// For the labels at the two ends of an edge, what the phis take along it.
    incoming: FxHashMap<(Block, Block), Values>,
    /// Where each block's first phi is.
    first_phis: FxHashMap<Block, usize>,
}

impl<'s> Locals<'s> {
    pub(super) fn clear(&mut self) {
        self.values.clear();
        self.scalars.clear();
        self.labels.clear();
        self.early_values.clear();
        self.early_labels.clear();
        (self.next_number, self.incoming, self.first_phis) = Default::default();
    }

    /// The first scalar of a value that has been defined.
    pub(super) fn defined(&self, id: Id<'s>) -> Option<Value> {
        self.all_defined(id).first().copied()
    }

    /// The scalars of a value, or none if it has not been defined.
    pub(super) fn all_defined(&self, id: Id<'s>) -> &[Value] {
        let local = self.values.get(id).filter(|local| local.is_defined);
        local.map_or(&[], |local| self.scalars_of(local))
    }

    fn scalars_of(&self, local: Local) -> &[Value] {
        &self.scalars[local.start as usize..local.end as usize]
    }

    fn insert(&mut self, id: Id<'s>, value: &Typed, is_defined: bool) -> Option<Local> {
        let start = self.scalars.len() as u32;
        self.scalars.extend_from_slice(&value.values);
        self.values
            .insert(id, Local { ty: value.ty, start, end: self.scalars.len() as u32, is_defined })
    }

    pub(super) fn numbered(&mut self, name: Option<Id<'s>>) -> Id<'s> {
        let id = name.unwrap_or(Id::Number(self.next_number));
        if let Id::Number(number) = id {
            self.next_number = number.saturating_add(1);
        }
        id
    }
}

impl<'s> Translator<'_, 's> {
    pub(super) fn define_local(&mut self, name: Option<Id<'s>>, value: &Typed) -> Result<()> {
        self.count_scalars(value)?;
        let id = self.locals.numbered(name);
        if let Some(early) = self.locals.insert(id, value, true) {
            if early.is_defined {
                return Err(self.fault(format!("`%{id}` is defined twice")));
            }
            self.check_use(id, value.ty, early.ty, self.at)?;
            for (&placeholder, &real) in self.locals.scalars_of(early).iter().zip(&value.values) {
                // Only code that cannot be reached may define a value as itself.
                let is_itself = self.body.resolve(real) == placeholder;
                let real = if is_itself {
                    self.body.constant(self.body.ty(real), Const::Poison)
                } else {
                    real
                };
                self.body.replace(placeholder, real);
            }
        }
        if let (Id::Text(_), &[only]) = (id, &value.values[..])
            && self.body.as_const(only).is_none()
            && let Some(name) = id.name()
        {
            self.body.names.entry(only).or_insert(name);
        }
        Ok(())
    }

    /// Makes the placeholders that a value's uses have left into the results of an instruction.
    pub(super) fn define_as_results(&mut self, id: Id<'s>, inst: Inst) {
        let Some(local) = self.locals.values.get(id).filter(|local| !local.is_defined) else {
            return;
        };
        self.locals.values.insert(id, Local { is_defined: true, ..local });
        for &placeholder in self.locals.scalars_of(local) {
            self.body.values[placeholder].def = ValueDef::Result(inst);
            self.body[inst].results.push(placeholder);
        }
    }

    fn count_scalars(&mut self, value: &Typed) -> Result<()> {
        self.unit.expand_by(value.values.len().saturating_sub(1), self.at)
    }

    fn check_use(&self, id: Id<'s>, defined: TypeId, used: TypeId, at: usize) -> Result<()> {
        if defined == used {
            return Ok(());
        }
        let [defined, used] = [defined, used].map(|ty| self.unit.types.describe(ty));
        Err(malformed(at, format!("`%{id}` has the type `{defined}`, but is used as `{used}`")))
    }

    pub(super) fn ty(&mut self) -> Result<TypeId> {
        self.unit.types.parse(&mut self.cursor)
    }

    /// Reads a type and a value of it.
    pub(super) fn typed(&mut self) -> Result<Typed> {
        let ty = self.ty()?;
        self.operand(ty)
    }

    /// Reads this type and a value of it.
    pub(super) fn typed_as(&mut self, ty: Type) -> Result<Value> {
        self.unit.expect_type(&mut self.cursor, TypeId::of(ty))?;
        Ok(self.operand(TypeId::of(ty))?.values[0])
    }

    pub(super) fn operand(&mut self, ty: TypeId) -> Result<Typed> {
        let is_local = self.cursor.peek() == b'%';
        let value = if is_local { self.local_operand(ty)? } else { self.constant_operand(ty)? };
        self.count_scalars(&value)?;
        Ok(value)
    }

    fn local_operand(&mut self, ty: TypeId) -> Result<Typed> {
        let (at, id) = (self.cursor.position(), self.cursor.id(b'%')?);
        if let Some(local) = self.locals.values.get(id) {
            self.check_use(id, local.ty, ty, at)?;
            return Ok(Typed { ty, values: Values::from_slice(self.locals.scalars_of(local)) });
        }
        let scalars = self.unit.types.scalars(ty, at)?;
        let def = ValueDef::Param(self.block);
        let placeholder = |scalar: &Scalar| self.body.values.push(ValueData { ty: scalar.ty, def });
        let value = Typed { ty, values: scalars.iter().map(placeholder).collect() };
        self.locals.insert(id, &value, false);
        self.locals.early_values.push((id, at));
        Ok(value)
    }

    fn constant_operand(&mut self, ty: TypeId) -> Result<Typed> {
        let mut values = Values::new();
        if let Kind::Scalar(scalar) = self.unit.types[ty].kind {
            let constant = self.unit.scalar_constant(&mut self.cursor, scalar, 0)?;
            values.push(self.materialise(scalar, &constant));
            return Ok(Typed { ty, values });
        }
        self.unit.types.scalars(ty, self.at)?;
        for (_, piece) in self.unit.constant(&mut self.cursor, ty)? {
            match piece {
                Piece::Scalar(scalar, constant) => values.push(self.materialise(scalar, &constant)),
                Piece::Uniform(part, constant) => {
                    values.extend(self.uniform(part, constant)?.values)
                }
                Piece::Bytes(bytes) => {
                    values.extend(bytes.iter().map(|&byte| self.body.int(Type::I8, byte)))
                }
            }
        }
        Ok(Typed { ty, values })
    }

    /// A value whose scalars are all zero, undef or poison.
    pub(super) fn uniform(&mut self, ty: TypeId, constant: Const) -> Result<Typed> {
        let scalars = self.unit.types.scalars(ty, self.at)?;
        let constant = Constant::Known(constant);
        Ok(Typed {
            ty,
            values: scalars.iter().map(|&scalar| self.materialise(scalar, &constant)).collect(),
        })
    }

    fn materialise(&mut self, scalar: Scalar, constant: &Constant) -> Value {
        match *constant {
            // The spare bits must be zero.
            Constant::Known(Const::Undef) if scalar.is_odd() => {
                self.body.constant(scalar.ty, Const::ZERO)
            }
            Constant::Known(Const::Symbol(symbol, offset)) if scalar.ty == Type::Ptr => {
                if !self.unit.module.global(symbol).is_some_and(|global| global.thread_local) {
                    return self.body.constant(Type::Ptr, Const::Symbol(symbol, offset));
                }
                let variable = self.body.symbol_address(symbol);
                let address = self.intrinsic(Intrinsic::TlsAddr, &[variable], Type::Ptr);
                self.offset_by(address, offset)
            }
            Constant::Known(known @ (Const::Bits(_) | Const::Undef | Const::Poison)) => {
                self.body.constant(scalar.ty, known)
            }
            _ => {
                let word = self.address_arithmetic(constant);
                match scalar.ty {
                    Type::Ptr => self.cast(CastOp::IntToPtr, word, Type::Ptr),
                    _ => self.resize(word, Type::I64.into(), scalar, false),
                }
            }
        }
    }

    fn address_arithmetic(&mut self, constant: &Constant) -> Value {
        match constant {
            Constant::Known(Const::Symbol(..)) => {
                let address = self.materialise(Type::Ptr.into(), constant);
                self.cast(CastOp::PtrToInt, address, Type::I64)
            }
            Constant::Known(known) => self.body.constant(Type::I64, *known),
            Constant::Computed(op, operands) => {
                let [left, right] =
                    operands.each_ref().map(|operand| self.address_arithmetic(operand));
                self.binary(*op, left, right)
            }
        }
    }

    /// Reads `%name`, which names a block.
    pub(super) fn block_name(&mut self) -> Result<Block> {
        let (at, id) = (self.cursor.position(), self.cursor.id(b'%')?);
        if let Some(label) = self.locals.labels.get(id) {
            return Ok(label.block);
        }
        let block = self.body.add_block();
        self.locals.labels.insert(id, Label { block, is_defined: false });
        self.locals.early_labels.push((id, at));
        Ok(block)
    }

    /// Reads `label %name`.
    pub(super) fn destination(&mut self) -> Result<Block> {
        self.cursor.expect_word("label")?;
        let (at, block) = (self.cursor.position(), self.block_name()?);
        if block == self.body.entry() {
            return Err(malformed(at, "nothing may branch to a function's first block"));
        }
        Ok(block)
    }

    pub(super) fn open_block(&mut self, is_entry: bool) -> Result<()> {
        let (at, mut name) = (self.cursor.position(), None);
        if self.cursor.at_label() {
            name = Some(self.cursor.bare_id()?);
            self.cursor.expect(b':')?;
        }
        let id = self.locals.numbered(name);
        let block = match self.locals.labels.get(id) {
            Some(Label { is_defined: true, .. }) => {
                return Err(malformed(at, format!("the label `{id}` is defined twice")));
            }
            Some(label) => label.block,
            None if is_entry => self.body.entry(),
            None => self.body.add_block(),
        };
        self.locals.labels.insert(id, Label { block, is_defined: true });
        self.body[block].name = id.name();
        (self.block, self.labelled) = (block, block);
        Ok(())
    }

    pub(super) fn phi(&mut self) -> Result<Typed> {
        let block = self.labelled;
        if block == self.body.entry() || block != self.block || !self.body[block].insts.is_empty() {
            return Err(self.fault("a phi must come first in a block that has predecessors"));
        }
        let ty = self.ty()?;
        let scalars = self.unit.types.scalars(ty, self.at)?;
        let earlier = self.body[block].params.len();
        self.locals.first_phis.entry(block).or_insert(self.at);
        let mut has_more = self.cursor.peek() == b'[';
        while has_more {
            self.cursor.expect(b'[')?;
            let start = self.cursor;
            let value = self.operand(ty);
            self.prologue.append(&mut self.body[block].insts);
            let values = match value {
                Err(fault) if fault.is_unsupported => {
                    let types: Vec<Type> = scalars.iter().map(|scalar| scalar.ty).collect();
                    self.refuse_incoming(start, &fault, &types)?
                }
                other => other?.values,
            };
            self.cursor.expect(b',')?;
            let from = self.block_name()?;
            self.cursor.expect(b']')?;
            // A switch with several edges to here is listed once for each.
            let passed = self.locals.incoming.entry((from, block)).or_default();
            if passed.len() == earlier {
                passed.extend(values);
            }
            has_more = self.cursor.eat_operand_comma();
        }
        Ok(Typed {
            ty,
            values: scalars.iter().map(|scalar| self.body.add_param(block, scalar.ty)).collect(),
        })
    }

    pub(super) fn pass_phi_values(&mut self) -> Result<()> {
        for &(from, edge) in &self.exits {
            let to = self.body.edge(edge).block;
            let count = self.body[to].params.len();
            if count == 0 {
                continue;
            }
            let at = self.locals.first_phis[&to];
            self.unit.expand_by(count, at)?;
            let passed =
                self.locals.incoming.get(&(from, to)).and_then(|passed| passed.get(..count));
            let lacking =
                || malformed(at, "a phi of this block lacks a value for one of its predecessors");
            self.body.edge_mut(edge).args = passed.ok_or_else(lacking)?.into();
        }
        Ok(())
    }

    pub(super) fn check_all_defined(&mut self) -> Result<()> {
        for &(id, at) in &self.locals.early_labels {
            if self.locals.labels.get(id).is_some_and(|label| !label.is_defined) {
                return Err(malformed(at, format!("the label `{id}` is not defined")));
            }
        }
        for &(id, at) in &self.locals.early_values {
            if self.locals.values.get(id).is_some_and(|local| local.is_defined) {
                continue;
            }
            // A refused instruction that has no name may have a result all the same, and take a number.
            return Err(match (id, &self.first_refusal) {
                (Id::Number(_), Some((construct, _))) => self.unsupported(construct),
                _ => malformed(at, format!("`%{id}` is not defined")),
            });
        }
        Ok(())
    }

    /// Ends the block with a terminator that has no edges.
    pub(super) fn end(&mut self, op: Op, args: &[Value]) {
        self.body.append(self.block, op, args, &[], self.loc);
    }
}
