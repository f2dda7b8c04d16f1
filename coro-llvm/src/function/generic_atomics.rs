//! Atomics that are aligned below their size. The processor's instructions may fault or tear there, so they go to
//! libatomic's generic functions, as in clang's own code. Those take a size, and each value by its address.

use coro_ir::{Access, Effects, IntCond, Op, Ordering, SlotData, Type, Value};

use super::Translator;

impl Translator<'_, '_> {
    pub(super) fn generic_load(&mut self, ty: Type, address: Value, ordering: Ordering) -> Value {
        let loaded = self.temporary();
        self.call_generic("__atomic_load", ty, &[address, loaded], &[ordering], &[]);
        self.emit(Op::Load(Access::default()), &[loaded], ty)
    }

    pub(super) fn generic_store(&mut self, value: Value, address: Value, ordering: Ordering) {
        let pointers = [address, self.spill(value)];
        self.call_generic("__atomic_store", self.body.ty(value), &pointers, &[ordering], &[]);
    }

    /// Gives the old value, and whether it was replaced.
    pub(super) fn generic_compare_exchange(
        &mut self,
        [address, expected, replacement]: [Value; 3],
        ordering: Ordering,
    ) -> [Value; 2] {
        let on_failure = match ordering {
            Ordering::Release => Ordering::Relaxed,
            Ordering::AcqRel => Ordering::Acquire,
            other => other,
        };
        let (ty, old) = (self.body.ty(expected), self.spill(expected));
        let (pointers, orderings) =
            ([address, old, self.spill(replacement)], [ordering, on_failure]);
        let call =
            self.call_generic("__atomic_compare_exchange", ty, &pointers, &orderings, &[Type::I8]);
        let is_replaced = self.compare_with(IntCond::Ne, self.body.result(call), 0);
        [self.emit(Op::Load(Access::default()), &[old], ty), is_replaced]
    }

    fn call_generic(
        &mut self,
        name: &str,
        ty: Type,
        pointers: &[Value],
        orderings: &[Ordering],
        results: &[Type],
    ) -> coro_ir::Inst {
        let mut args = vec![self.body.int(Type::I64, ty.bytes())];
        args.extend(pointers);
        args.extend(orderings.iter().map(|&it| self.body.int(Type::I32, memory_order(it))));
        self.call_library_with(name, &args, results, Effects::NO_UNWIND | Effects::WILL_RETURN)
    }

    /// Room for any scalar, for use within one instruction.
    pub(super) fn temporary(&mut self) -> Value {
        let slot = self.body.slots.push(SlotData { outside_frame: true, ..SlotData::new(16, 16) });
        self.body.slot_address(slot)
    }

    fn spill(&mut self, value: Value) -> Value {
        let address = self.temporary();
        self.body.append(
            self.block,
            Op::Store(Access::default()),
            &[value, address],
            &[],
            self.loc,
        );
        address
    }
}

/// The value of C's `memory_order`.
fn memory_order(ordering: Ordering) -> i32 {
    match ordering {
        Ordering::Relaxed => 0,
        Ordering::Acquire => 2,
        Ordering::Release => 3,
        Ordering::AcqRel => 4,
        Ordering::SeqCst => 5,
    }
}
