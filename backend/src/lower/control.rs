//! Branches, switches, landing pads and the ways out of a function.

use coro_ir::{Block, Clause, Edge, EntityRef, InstData, LandingPad, Op, Symbol, Type};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, BlockArg, InstBuilder, types};

use super::joins::Destination;
use super::{Lowered, Lowering, UNREACHABLE};
use crate::program::{Referent, own_clauses};
use cranelift_codegen::isa::CallConv;

/// Up to this many cases are tested one by one.
const MOST_CASES_IN_A_CHAIN: usize = 4;
/// A jump table may have this many entries for each case.
const TABLE_ENTRIES_PER_CASE: u128 = 8;

struct Switch {
    ty: Type,
    value: ir::Value,
    default: Destination,
}

impl Lowering<'_> {
    pub(super) fn lower_terminator(&mut self, data: &InstData) -> Lowered {
        match &data.op {
            Op::Jump => self.jump(&data.edges[0]),
            Op::Branch => {
                let [condition] = self.operands(data);
                let (yes, no) = (
                    self.two_way_destination(&data.edges[0]),
                    self.two_way_destination(&data.edges[1]),
                );
                self.ins().brif(condition, yes.block, &yes.args, no.block, &no.args);
            }
            Op::Switch(numbers) => {
                let (ty, [value]) = (self.body.ty(data.args[0]), self.operands(data));
                let default = self.branch_destination(&data.edges[numbers.len()]);
                let cases = numbers.iter().zip(&data.edges);
                let mut cases: Vec<_> =
                    cases.map(|(&number, edge)| (number, self.branch_destination(edge))).collect();
                cases.sort_unstable_by_key(|&(number, _)| number);
                self.dispatch(&Switch { ty, value, default }, &cases);
            }
            Op::Return => {
                self.release_dynamic_stack()?;
                self.lower_return(&data.args)?;
            }
            Op::Rethrow => {
                let [exception] = self.operands(data);
                self.rethrow(exception)?;
            }
            Op::TailCall(signature) => {
                self.release_dynamic_stack()?;
                self.lower_tail_call(data, signature);
            }
            Op::Unreachable => {
                let (block, layout) = (self.current_block(), &self.cursor.func.layout);
                if self.after_trap == Some(block) && layout.first_inst(block).is_none() {
                    self.cursor.func.layout.remove_block(block);
                } else {
                    self.ins().trap(UNREACHABLE);
                }
            }
            Op::Unsupported(what) => return Err(self.error(format!("{what} is not supported"))),
            _ => return Err(self.error("a coroutine has to be split before it is compiled")),
        }
        Ok(())
    }

    /// `cases` are in order. Each level of recursion halves them.
    fn dispatch(&mut self, switch: &Switch, cases: &[(u128, Destination)]) {
        if cases.len() <= MOST_CASES_IN_A_CHAIN {
            return self.test_each(switch, cases);
        }
        let span = cases[cases.len() - 1].0 - cases[0].0;
        if span < cases.len() as u128 * TABLE_ENTRIES_PER_CASE {
            return self.jump_through_table(switch, cases);
        }
        let (low, high) = cases.split_at(cases.len() / 2);
        let (high_block, low_block) = (self.new_block(), self.new_block());
        let pivot = self.constant(switch.ty, high[0].0);
        let is_low = self.ins().icmp(IntCC::UnsignedLessThan, switch.value, pivot);
        self.ins().brif(is_low, low_block, &[], high_block, &[]);
        self.switch_to(low_block);
        self.dispatch(switch, low);
        self.switch_to(high_block);
        self.dispatch(switch, high);
    }

    fn test_each(&mut self, Switch { ty, value, default }: &Switch, cases: &[(u128, Destination)]) {
        if cases.is_empty() {
            self.ins().jump(default.block, &default.args);
        }
        for (index, (number, to)) in cases.iter().enumerate() {
            let number = self.constant(*ty, *number);
            let matches = self.ins().icmp(IntCC::Equal, *value, number);
            if index + 1 == cases.len() {
                self.ins().brif(matches, to.block, &to.args, default.block, &default.args);
            } else {
                let next = self.new_block();
                self.ins().brif(matches, to.block, &to.args, next, &[]);
                self.switch_to(next);
            }
        }
    }

    fn jump_through_table(&mut self, switch: &Switch, cases: &[(u128, Destination)]) {
        let Switch { ty, value, ref default } = *switch;
        let (first, last) = (cases[0].0, cases[cases.len() - 1].0);
        let start = self.constant(ty, first);
        let index = self.ins().isub(value, start);
        // A table checks its own bounds, but sees only 32 bits.
        if ty.bits() > 32 {
            let (inside, span) = (self.new_block(), self.constant(ty, last - first));
            let is_outside = self.ins().icmp(IntCC::UnsignedGreaterThan, index, span);
            self.ins().brif(is_outside, default.block, &default.args, inside, &[]);
            self.switch_to(inside);
        }
        let index = self.resize_int(index, ty, Type::I32, false);
        let mut entries = vec![default; (last - first) as usize + 1];
        for (number, to) in cases {
            entries[(number - first) as usize] = to;
        }
        let dfg = &mut self.cursor.func.dfg;
        let entries: Vec<_> = entries.iter().map(|to| dfg.block_call(to.block, &to.args)).collect();
        let table = ir::JumpTableData::new(dfg.block_call(default.block, &default.args), &entries);
        let table = dfg.jump_tables.push(table);
        self.ins().br_table(index, table);
    }

    pub(super) fn unwind_to(
        &mut self,
        edge: &Edge,
        convention: CallConv,
    ) -> Lowered<Vec<ir::ExceptionTableItem>> {
        let Op::LandingPad(pad) = &self.body[self.body[edge.block].insts[0]].op else {
            unreachable!("an unwind edge leads to a landing pad");
        };
        if let Some(guest) = &self.program.guest {
            return self.guest_handlers(guest, pad, edge, convention);
        }
        let pad = LandingPad { clauses: own_clauses(&self.program.module, pad), ..**pad };
        if !pad.cleanup && pad.clauses.is_empty() {
            return Ok(Vec::new());
        }
        let to = self.destination(edge);
        Ok(vec![self.handler(&pad, to.block, &to.args)])
    }

    /// `block` takes `args`, the exception and the selector.
    pub(super) fn handler(
        &mut self,
        pad: &LandingPad,
        block: ir::Block,
        args: &[BlockArg],
    ) -> ir::ExceptionTableItem {
        let tag = self.legend.handlers.tag(pad, pad.cleanup || self.dynamic_stack.is_some());
        let args = args.iter().copied().chain([0, 1].map(BlockArg::TryCallExn));
        let call = ir::BlockCall::new(block, args, &mut self.cursor.func.dfg.value_lists);
        ir::ExceptionTableItem::Tag(tag, call)
    }

    pub(super) fn lower_landing_pad(
        &mut self,
        block: Block,
        data: &InstData,
        pad: &LandingPad,
    ) -> Lowered {
        let &[.., exception, selector] = self.cursor.func.dfg.block_params(self.block(block))
        else {
            unreachable!("a landing pad is declared with its two values");
        };
        let selector = self.ins().ireduce(types::I32, selector);
        // The personality gives an index into this function's table. Zero and a filter's negative number stay.
        let mut translated = selector;
        for clause in own_clauses(&self.program.module, pad) {
            if let Clause::Catch(caught) = clause {
                let index = self.legend.handlers.selector(caught);
                let is_caught = self.ins().icmp_imm_u(IntCC::Equal, selector, i64::from(index));
                let own = self.module_selector(caught);
                translated = self.ins().select(is_caught, own, translated);
            }
        }
        self.define(&data.results, &[exception, translated]);
        // With a dynamic stack every exception lands here, so that the stack can be released. One that this pad
        // does not catch has selector zero, and is thrown on.
        if self.dynamic_stack.is_some() && !pad.cleanup {
            let (caught, passing) = (self.new_block(), self.new_block());
            self.ins().brif(selector, caught, &[], passing, &[]);
            self.switch_to(passing);
            self.rethrow(exception)?;
            self.switch_to(caught);
        }
        Ok(())
    }

    pub(super) fn module_selector(&mut self, caught: Option<Symbol>) -> ir::Value {
        self.constant(Type::I32, selector_of(caught))
    }

    pub(super) fn rethrow(&mut self, exception: ir::Value) -> Lowered {
        if let Some(guest) = &self.program.guest {
            self.guest_rethrow(guest, exception);
            return Ok(());
        }
        self.release_dynamic_stack()?;
        self.call_routine(Referent::Library("_Unwind_Resume"), &[(Type::Ptr, exception)], &[])?;
        self.ins().trap(UNREACHABLE);
        Ok(())
    }
}

/// What the IR sees for a catch of this type, or of everything. It is the same in every function, because a selector
/// may be kept across a suspend, and so be compared in another part of its coroutine.
pub(super) fn selector_of(caught: Option<Symbol>) -> u128 {
    caught.map_or(1, |symbol| symbol.index() as u128 + 2)
}
