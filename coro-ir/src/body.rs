//! The code of one function.

use std::ops::{Index, IndexMut};

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use crate::instruction::concat;
use crate::{
    Block, Const, Constant, Edge, InlineSite, InlinedCall, Inst, InstData, Loc, Name, Op, Slot,
    Symbol, Type, Value, Values,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlockData {
    pub params: Values,
    /// Ends with the terminator. A block with no instructions has been removed.
    pub insts: Vec<Inst>,
    pub name: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueDef {
    Result(Inst),
    Param(Block),
    /// Kept apart, so that the table of values stays small enough for the caches.
    Const(Constant),
    /// Replaced by another value. It is used only until the next [`Body::resolve_aliases`].
    Alias(Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueData {
    pub ty: Type,
    pub def: ValueDef,
}

/// Marks a slot as the storage of an elided frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameSlot {
    /// Until this coroutine is split, the slot is as large and as aligned as its frame, whatever its fields say.
    pub coroutine: Symbol,
    /// The entry of the plan that proved it. Storage that the input sets aside itself has none, and no budget.
    pub site: Option<u32>,
    pub flags: FrameFlags,
}

bitflags::bitflags! {
    /// What the passes tell one another of an elided frame.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct FrameFlags: u16 {
        /// It is in use across no suspend of its holder.
        const ON_STACK = 1;
        /// A usual run of its holder does not make it.
        const RARE = 1 << 1;
        /// Any number of its holders can be alive at once.
        const MANY_PARENTS = 1 << 2;
        /// The source insists on its elision.
        const MUST_ELIDE = 1 << 3;
        /// The slot has its size, and placement may still send the frame back to the heap.
        const UNPLACED = 1 << 4;
        /// It has the code that counts or checks it at run time.
        const INSTRUMENTED = 1 << 5;
        /// It would contain its holder, so it has to go on a side stack.
        const RECURSIVE = 1 << 6;
        /// If it is over budget, it goes to the heap.
        const NO_SIDE_STACK = 1 << 7;
        /// Its holder writes into it the link to a side stack that its coroutine reads.
        const LINKED = 1 << 8;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlotData {
    pub size: u64,
    /// A power of two.
    pub align: u64,
    /// The source variable.
    pub name: Option<Name>,
    /// In a C++ coroutine, the class of the object, as [`Function::result_class`](crate::Function) has it.
    pub class: Option<Name>,
    /// In a coroutine, stays on the stack of whoever is running it, and so does not survive a suspend.
    pub outside_frame: bool,
    /// In a coroutine, moves into the frame even if it lives across no suspend.
    pub in_frame: bool,
    pub frame: Option<FrameSlot>,
}

impl SlotData {
    pub fn new(size: u64, align: u64) -> Self {
        Self {
            size,
            align,
            name: None,
            class: None,
            outside_frame: false,
            in_frame: false,
            frame: None,
        }
    }
}

crate::worded_enum! {
    AnnotationKind { Value = "value", Pointer = "pointer", Variable = "variable", }
}

/// A tag that has left its `annotate` instruction and sits on the value, where it hinders no pass.
/// It is no use of the value, and goes when the value does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotation {
    pub value: Value,
    pub kind: AnnotationKind,
    pub tag: Name,
    pub loc: Loc,
}

/// The arenas may hold entries that no block uses any more.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub blocks: PrimaryMap<Block, BlockData>,
    pub insts: PrimaryMap<Inst, InstData>,
    pub values: PrimaryMap<Value, ValueData>,
    pub slots: PrimaryMap<Slot, SlotData>,
    pub inlined_calls: PrimaryMap<InlineSite, InlinedCall>,
    pub annotations: Vec<Annotation>,
    /// The source variables that values stand for.
    pub names: FxHashMap<Value, Name>,
    constants: PrimaryMap<Constant, Const>,
    interned: FxHashMap<(Type, Const), Value>,
}

impl Body {
    /// An empty body with room for about this much code.
    pub fn with_capacity(blocks: usize, insts: usize) -> Self {
        // C++ code has about one constant for this many instructions.
        const INSTS_PER_CONSTANT: usize = 2;
        let constants = insts / INSTS_PER_CONSTANT;
        Self {
            blocks: PrimaryMap::with_capacity(blocks),
            insts: PrimaryMap::with_capacity(insts),
            values: PrimaryMap::with_capacity(insts + constants),
            constants: PrimaryMap::with_capacity(constants),
            interned: FxHashMap::with_capacity_and_hasher(constants, Default::default()),
            ..Self::default()
        }
    }

    /// The first block. Its parameters are the function's, and no edge leads to it.
    #[inline]
    pub fn entry(&self) -> Block {
        Block::from_u32(0)
    }

    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    /// Takes back the block that was added last. Nothing may refer to it.
    pub fn pop_block(&mut self) -> BlockData {
        let mut blocks: Vec<BlockData> = std::mem::take(&mut self.blocks).into();
        let last = blocks.pop().expect("a block has been added");
        self.blocks = blocks.into();
        last
    }

    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let value = self.values.push(ValueData { ty, def: ValueDef::Param(block) });
        self.blocks[block].params.push(value);
        value
    }

    /// The blocks that have not been removed.
    pub fn live_blocks(&self) -> impl Iterator<Item = Block> + '_ {
        self.blocks.iter().filter(|(_, data)| !data.insts.is_empty()).map(|(block, _)| block)
    }

    /// The instructions that stand in a block.
    #[inline]
    pub fn live_insts(&self) -> impl Iterator<Item = Inst> + '_ {
        concat([].iter(), self.blocks.values().map(|data| data.insts.iter())).copied()
    }

    /// Makes an instruction that stands in no block yet.
    pub fn make_inst(&mut self, op: Op, args: &[Value], results: &[Type], loc: Loc) -> Inst {
        let inst = self.insts.next_key();
        let (args, edges) = (Values::from_slice(args), Vec::new());
        self.insts.push(InstData { op, args, results: Default::default(), edges, loc });
        for &ty in results {
            let result = self.values.push(ValueData { ty, def: ValueDef::Result(inst) });
            self.insts[inst].results.push(result);
        }
        inst
    }

    pub fn append(
        &mut self,
        block: Block,
        op: Op,
        args: &[Value],
        results: &[Type],
        loc: Loc,
    ) -> Inst {
        let inst = self.make_inst(op, args, results, loc);
        self.blocks[block].insts.push(inst);
        inst
    }

    /// Appends a terminator that has no results.
    pub fn terminate(
        &mut self,
        block: Block,
        op: Op,
        args: &[Value],
        edges: Vec<Edge>,
        loc: Loc,
    ) -> Inst {
        let inst = self.append(block, op, args, &[], loc);
        self.insts[inst].edges = edges;
        inst
    }

    /// The last instruction of a block that has one.
    #[inline]
    pub fn terminator(&self, block: Block) -> Inst {
        *self.blocks[block].insts.last().expect("a live block ends with a terminator")
    }

    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        self.blocks[block].insts.last().map_or(&[], |&inst| &self.insts[inst].edges)
    }

    #[inline]
    pub fn edges_mut(&mut self, block: Block) -> &mut [Edge] {
        self.blocks[block].insts.last().map_or(&mut [], |&inst| &mut self.insts[inst].edges)
    }

    /// The first result of an instruction that has one.
    #[inline]
    pub fn result(&self, inst: Inst) -> Value {
        self.insts[inst].results[0]
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// Equal constants are the same value, but for those of [`Self::distinct_constant`].
    pub fn constant(&mut self, ty: Type, constant: Const) -> Value {
        let constant = match constant {
            Const::Bits(bits) => Const::Bits(bits & ty.mask()),
            other => other,
        };
        *self.interned.entry((ty, constant)).or_insert_with(|| {
            self.values.push(ValueData { ty, def: ValueDef::Const(self.constants.push(constant)) })
        })
    }

    /// A constant that is a value of its own, so that an annotation on it goes when its uses do.
    pub fn distinct_constant(&mut self, ty: Type, constant: Const) -> Value {
        self.values.push(ValueData { ty, def: ValueDef::Const(self.constants.push(constant)) })
    }

    pub fn is_distinct_constant(&self, value: Value) -> bool {
        self.as_const(value)
            .is_some_and(|constant| self.interned.get(&(self.ty(value), constant)) != Some(&value))
    }

    /// Changes what the constants stand for. Those that become equal become one value.
    pub(crate) fn map_constants(&mut self, map: impl Fn(Const) -> Const) {
        self.interned.clear();
        for (value, data) in self.values.iter_mut() {
            if let ValueDef::Const(index) = data.def {
                let constant = &mut self.constants[index];
                *constant = map(*constant);
                let first = *self.interned.entry((data.ty, *constant)).or_insert(value);
                if first != value {
                    data.def = ValueDef::Alias(first);
                }
            }
        }
        self.resolve_aliases();
    }

    /// An integer, wrapped to its type.
    pub fn int(&mut self, ty: Type, number: impl Into<i128>) -> Value {
        self.constant(ty, Const::Bits(number.into() as u128))
    }

    pub fn null(&mut self) -> Value {
        self.constant(Type::Ptr, Const::ZERO)
    }

    pub fn symbol_address(&mut self, symbol: Symbol) -> Value {
        self.constant(Type::Ptr, Const::Symbol(symbol, 0))
    }

    pub fn slot_address(&mut self, slot: Slot) -> Value {
        self.constant(Type::Ptr, Const::Slot(slot, 0))
    }

    #[inline]
    pub fn as_const(&self, value: Value) -> Option<Const> {
        match self.values[value].def {
            ValueDef::Const(index) => Some(self.constants[index]),
            _ => None,
        }
    }

    #[inline]
    pub fn as_bits(&self, value: Value) -> Option<u128> {
        match self.as_const(value)? {
            Const::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    /// The symbol whose very address this is.
    #[inline]
    pub fn as_symbol(&self, value: Value) -> Option<Symbol> {
        match self.as_const(value)? {
            Const::Symbol(symbol, 0) => Some(symbol),
            _ => None,
        }
    }

    /// The slot that this constant points into, and the offset.
    #[inline]
    pub fn as_slot(&self, value: Value) -> Option<(Slot, i64)> {
        match self.as_const(value)? {
            Const::Slot(slot, offset) => Some((slot, offset)),
            _ => None,
        }
    }

    #[inline]
    pub fn defining_inst(&self, value: Value) -> Option<&InstData> {
        match self.values[value].def {
            ValueDef::Result(inst) => Some(&self.insts[inst]),
            _ => None,
        }
    }

    /// The symbol that a call or a tail call names.
    #[inline]
    pub fn direct_callee(&self, inst: Inst) -> Option<Symbol> {
        let data = &self.insts[inst];
        matches!(data.op, Op::Call(_) | Op::TailCall(_)).then(|| self.as_symbol(data.args[0]))?
    }

    /// Makes every use of `old` mean `new`. Operands show it after [`Self::resolve_aliases`].
    pub fn replace(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        if old == new {
            return;
        }
        if let Some(constant) = self.as_const(old) {
            self.interned.remove(&(self.values[old].ty, constant));
        }
        self.values[old].def = ValueDef::Alias(new);
        if let Some(name) = self.names.remove(&old)
            && self.as_const(new).is_none()
        {
            self.names.entry(new).or_insert(name);
        }
    }

    /// What a value stands for now.
    #[inline]
    pub fn resolve(&mut self, value: Value) -> Value {
        resolve(&mut self.values, value)
    }

    #[inline]
    pub fn resolve_uses(&mut self, inst: Inst) {
        for value in self.insts[inst].uses_mut() {
            *value = resolve(&mut self.values, *value);
        }
    }

    pub fn resolve_aliases(&mut self) {
        for &inst in self.blocks.values().flat_map(|data| &data.insts) {
            for value in self.insts[inst].uses_mut() {
                *value = resolve(&mut self.values, *value);
            }
        }
        for annotation in &mut self.annotations {
            annotation.value = resolve(&mut self.values, annotation.value);
        }
    }
}

/// Shortens the chain as it goes, so that long chains cost their length only once.
#[inline]
fn resolve(values: &mut PrimaryMap<Value, ValueData>, mut value: Value) -> Value {
    while let ValueDef::Alias(next) = values[value].def {
        if let further @ ValueDef::Alias(_) = values[next].def {
            values[value].def = further;
        }
        value = next;
    }
    value
}

macro_rules! index_by {
    ($($key:ty => $field:ident: $data:ty;)*) => {$(
        impl Index<$key> for Body {
            type Output = $data;
            #[inline]
            fn index(&self, key: $key) -> &$data {
                &self.$field[key]
            }
        }

        impl IndexMut<$key> for Body {
            #[inline]
            fn index_mut(&mut self, key: $key) -> &mut $data {
                &mut self.$field[key]
            }
        }
    )*};
}

index_by! {
    Block => blocks: BlockData;
    Inst => insts: InstData;
    Slot => slots: SlotData;
}
