//! `stack.alloc`, for which Cranelift has no instruction.
//!
//! The memory comes from `malloc`. Each activation chains its blocks, newest first, and frees them on every
//! way out, unwinding included.

use coro_ir::{Intrinsic, LandingPad, Type};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};

use super::slots::Area;
use super::{Lowered, Lowering, TRAP};
use crate::program::Referent;

/// Holds the link to the next block, and keeps `malloc`'s alignment.
const HEADER_SIZE: u64 = 16;

#[derive(Clone, Copy)]
pub(super) struct DynamicStack {
    newest: Area,
    /// The landing pad of calls that have none of their own.
    release_pad: Option<ir::Block>,
}

impl Lowering<'_> {
    pub(super) fn open_dynamic_stack(&mut self) -> Lowered {
        if self.body.live_insts().any(|inst| self.body[inst].is(Intrinsic::StackAlloc)) {
            let newest = self.new_area(8, 8)?;
            self.dynamic_stack = Some(DynamicStack { newest, release_pad: None });
            let null = self.word(0);
            self.set_newest_block(null);
        }
        Ok(())
    }

    pub(super) fn close_dynamic_stack(&mut self) -> Lowered {
        let Some(pad) = self.dynamic_stack.and_then(|stack| stack.release_pad) else {
            return Ok(());
        };
        self.switch_to(pad);
        self.rethrow(self.cursor.func.dfg.block_params(pad)[0])
    }

    pub(super) fn unwind_to_release(&mut self) -> ir::ExceptionTableItem {
        let mut stack = self.dynamic_stack.expect("only a dynamic stack is released");
        let pad = *stack.release_pad.get_or_insert_with(|| {
            let pad = self.new_block();
            self.cursor.func.layout.set_cold(pad);
            self.add_param(pad, types::I64);
            self.add_param(pad, types::I64);
            pad
        });
        self.dynamic_stack = Some(stack);
        self.handler(&LandingPad::default(), pad, &[])
    }

    pub(super) fn newest_block(&mut self) -> ir::Value {
        let Some(stack) = self.dynamic_stack else { return self.word(0) };
        let address = self.area_address(stack.newest, 0);
        self.load(Type::Ptr, (address, 0))
    }

    fn set_newest_block(&mut self, block: ir::Value) {
        let stack = self.dynamic_stack.expect("the function allocates");
        let address = self.area_address(stack.newest, 0);
        self.store_raw(block, (address, 0));
    }

    pub(super) fn allocate_dynamic(&mut self, size: ir::Value, align: u64) -> Lowered<ir::Value> {
        let align = align.max(HEADER_SIZE);
        let extra = self.word(align as i64);
        let size = self.ins().uadd_overflow_trap(size, extra, TRAP);
        let block = self.call_library("malloc", &[(Type::I64, size)], Type::Ptr)?;
        self.ins().trapz(block, TRAP);
        let older = self.newest_block();
        self.store_raw(older, (block, 0));
        self.set_newest_block(block);
        let past_header = self.add_offset(block, HEADER_SIZE as i64);
        Ok(self.align_up(past_header, align))
    }

    /// Frees the blocks that are newer than `kept`.
    pub(super) fn restore_dynamic_stack(&mut self, kept: ir::Value) -> Lowered {
        if self.dynamic_stack.is_none() {
            return Ok(());
        }
        let (done, free, test) = (self.new_block(), self.new_block(), self.new_block());
        self.ins().jump(test, &[]);
        self.switch_to(test);
        let block = self.newest_block();
        let is_newer = self.ins().icmp(IntCC::NotEqual, block, kept);
        self.ins().brif(is_newer, free, &[], done, &[]);
        self.switch_to(free);
        let older = self.load(Type::Ptr, (block, 0));
        self.set_newest_block(older);
        self.call_routine(Referent::Library("free"), &[(Type::Ptr, block)], &[])?;
        self.ins().jump(test, &[]);
        self.switch_to(done);
        Ok(())
    }

    pub(super) fn release_dynamic_stack(&mut self) -> Lowered {
        if self.dynamic_stack.is_none() {
            return Ok(());
        }
        let null = self.word(0);
        self.restore_dynamic_stack(null)
    }
}
