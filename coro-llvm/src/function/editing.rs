//! What differs when clang, and not our back end, is going to compile the text.

use coro_ir::edits::Origin;
use coro_ir::{Access, Block, Op, SecondaryMap, SlotData, Value, Values};

use super::{Translator, Typed};
use crate::fault::Result;
use crate::types::TypeId;

impl Translator<'_, '_> {
    /// A value that no pass can know, and that has no effect on any memory of the program.
    pub(super) fn chosen_by_clang(&mut self, ty: TypeId) -> Result<Typed> {
        let slot = self.body.slots.push(SlotData { outside_frame: true, ..SlotData::new(16, 16) });
        let (address, mut values) = (self.body.slot_address(slot), Values::new());
        for scalar in self.unit.types.scalars(ty, self.at)?.to_vec() {
            let load = Op::Load(Access { volatile: true, ..Access::default() });
            let value = self.emit(load, &[address], scalar.ty);
            values.push(self.wrap(value, scalar));
        }
        Ok(Typed { ty, values })
    }

    /// None if the call is not to be edited. Under `optnone`, a slot's size would not become a constant.
    pub(super) fn origin_of_call(&self, callee: Value) -> Option<Origin> {
        let mut parties = [self.symbol].into_iter().chain(self.body.as_symbol(callee));
        let is_editable =
            self.unit.is_for_editing && !parties.any(|party| self.unit.optnone.contains(&party));
        Origin::new(self.at as u32).filter(|_| is_editable)
    }

    /// A second return of `setjmp` may reach a site again while its coroutine is alive, by an edge that no proof sees.
    /// A call with no origin is not edited.
    pub(super) fn forget_origins_after_setjmp(&mut self) {
        let mut seen = SecondaryMap::<Block, bool>::new();
        while let Some(block) = self.returns_twice.pop() {
            if std::mem::replace(&mut seen[block], true) {
                continue;
            }
            for &inst in &self.body.blocks[block].insts {
                let data = &mut self.body.insts[inst];
                if let Op::Call(call) = &mut data.op {
                    call.origin = None;
                }
                self.returns_twice.extend(data.edges.iter().map(|edge| edge.block));
            }
        }
    }
}
