//! Exceptions in functions that go back to the user, whose own unwinder reads Cranelift's exception tables.
//!
//! Each clause of a landing pad is one entry of the table, and a cleanup is a last entry that takes any exception. The
//! pad's exception is the address of the two payloads. To go on unwinding is to call the user's function with those.

use coro_clif::Handler;
use coro_ir::{Clause, Edge, LandingPad, Type};
use cranelift_codegen::ir::{self, BlockArg, ExceptionTableItem, InstBuilder, types};
use cranelift_codegen::isa::CallConv;

use super::{Lowered, Lowering, UNREACHABLE};
use crate::guest::Guest;

const PAYLOAD_OFFSETS: [i32; 2] = [0, 8];

impl Lowering<'_> {
    /// The table for a call of this convention that unwinds along `edge`.
    pub(super) fn guest_handlers(
        &mut self,
        guest: &Guest,
        pad: &LandingPad,
        edge: &Edge,
        convention: CallConv,
    ) -> Lowered<Vec<ExceptionTableItem>> {
        let mut handlers = Vec::new();
        for clause in &pad.clauses {
            let Clause::Catch(Some(symbol)) = *clause else { continue };
            let handler = self.program.module[symbol].clif_construct().and_then(Handler::of);
            handlers.extend(handler.map(|handler| (handler, Some(symbol))));
        }
        if pad.cleanup && guest.rethrow.is_some() {
            handlers.push((Handler::Default, None));
        }
        let default = handlers.iter().position(|&(handler, _)| handler == Handler::Default);
        handlers.truncate(default.map_or(usize::MAX, |position| position + 1));

        let count = convention.exception_payload_types(types::I64).len() as u32;
        let (from, area) = (self.current_block(), self.payload_area(edge.block)?);
        let mut items = Vec::new();
        for (handler, caught) in handlers {
            let block = self.new_block();
            self.cursor.func.layout.set_cold(block);
            self.switch_to(block);
            let exception = self.area_address(area, 0);
            for offset in PAYLOAD_OFFSETS.into_iter().take(count as usize) {
                let payload = self.add_param(block, types::I64);
                self.store_raw(payload, (exception, offset));
            }
            let selector = caught.map_or(0, |symbol| super::control::selector_of(Some(symbol)));
            let (selector, mut to) = (self.constant(Type::I64, selector), self.destination(edge));
            to.args.extend([exception, selector].map(BlockArg::Value));
            self.ins().jump(to.block, &to.args);
            let lists = &mut self.cursor.func.dfg.value_lists;
            let target = ir::BlockCall::new(block, (0..count).map(BlockArg::TryCallExn), lists);
            items.push(match handler {
                Handler::Tag(tag) => ExceptionTableItem::Tag(tag, target),
                Handler::Default => ExceptionTableItem::Default(target),
            });
        }
        self.switch_to(from);
        Ok(items)
    }

    fn payload_area(&mut self, pad: coro_ir::Block) -> Lowered<super::slots::Area> {
        if let Some(&known) = self.payload_areas.get(&pad) {
            return Ok(known);
        }
        let area = self.new_area(16, 8)?;
        self.payload_areas.insert(pad, area);
        Ok(area)
    }

    /// Without the user's function no table has an entry that leads here.
    pub(super) fn guest_rethrow(&mut self, guest: &Guest, exception: ir::Value) {
        if let Some((import, signature)) = &guest.rethrow {
            let payloads = PAYLOAD_OFFSETS.map(|offset| self.load(Type::I64, (exception, offset)));
            let function = &mut *self.cursor.func;
            let (name, signature) =
                (import.external.name_in(function), function.import_signature(signature.clone()));
            let colocated = import.colocated;
            let callee = function.import_function(ir::ExtFuncData {
                name,
                signature,
                colocated,
                patchable: false,
            });
            let call = self.ins().call(callee, &payloads);
            self.attach_stack_map(call);
        }
        self.ins().trap(UNREACHABLE);
    }
}
