//! Branches, loops and traps.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData};
use cranelift_frontend::Variable;

use super::writer::Writer;
use crate::forms::trap_code;

/// Loops multiply the time that a run takes. Each adds two exits.
const MAX_EXITS: usize = 4;

impl Writer<'_> {
    pub fn control(&mut self) {
        let may_loop = self.exits.len() < MAX_EXITS;
        match self.random.below(14) {
            0..3 if may_loop => self.counted_loop(),
            3 | 4 if may_loop => self.state_machine(),
            5 | 6 => self.switch(),
            7 | 8 => self.early_exit(),
            9 => self.conditional_trap(),
            _ => self.if_else(),
        }
    }

    fn new_blocks(&mut self, count: usize) -> Vec<Block> {
        let blocks: Vec<Block> = (0..count).map(|_| self.b.create_block()).collect();
        for &block in &blocks {
            if self.random.percent(15) {
                self.b.set_cold_block(block);
            }
        }
        blocks
    }

    /// A few statements in a scope of their own.
    pub fn scope(&mut self) {
        let outer = self.variables.len();
        for _ in 0..self.random.below(5).min(self.budget) {
            self.statement();
        }
        self.observe_from(outer);
        self.maybe_suspend();
    }

    fn arms(&mut self, arms: &[Block], end: Block) {
        for &arm in arms {
            self.b.switch_to_block(arm);
            self.scope();
            self.b.ins().jump(end, &[]);
        }
        self.b.switch_to_block(end);
    }

    fn if_else(&mut self) {
        let (blocks, condition) = (self.new_blocks(3), self.condition());
        let arms = 1 + self.random.below(2);
        self.b.ins().brif(condition, blocks[1], &[], blocks[2 * (arms - 1)], &[]);
        self.arms(&blocks[1..=arms], blocks[0]);
    }

    /// Branches to one of the blocks. The table may be empty, and may name a block twice.
    fn branch_among(&mut self, blocks: &[Block]) {
        let mut index = self.value(I32);
        if self.random.percent(85) {
            index = self.b.ins().band_imm_u(index, 3);
        }
        let count = 1 + self.random.below(6);
        let mut edge = |_| self.b.func.dfg.block_call(self.random.one_of(blocks), &[]);
        let edges: Vec<_> = (0..count).map(&mut edge).collect();
        let table = self.b.create_jump_table(JumpTableData::new(edges[0], &edges[1..]));
        self.b.ins().br_table(index, table);
    }

    fn switch(&mut self) {
        let blocks = self.new_blocks(4);
        self.branch_among(&blocks);
        self.arms(&blocks[1..], blocks[0]);
    }

    fn new_counter(&mut self) -> Variable {
        let mut rounds = self.b.ins().iconst(I64, 1 + self.random.below(5) as i64);
        if self.random.percent(50) {
            let more = self.index(4);
            rounds = self.b.ins().iadd(rounds, more);
        }
        let counter = self.b.declare_var(I64);
        self.b.def_var(counter, rounds);
        counter
    }

    fn count_down(&mut self, counter: Variable, more: Block, end: Block) {
        let before = self.b.use_var(counter);
        let left = self.b.ins().iadd_imm_s(before, -1);
        self.b.def_var(counter, left);
        self.b.ins().brif(left, more, &[], end, &[]);
    }

    fn counted_loop(&mut self) {
        let (counter, blocks) = (self.new_counter(), self.new_blocks(3));
        let (body, latch, end) = (blocks[0], blocks[1], blocks[2]);
        self.b.ins().jump(body, &[]);
        self.exits.extend([latch, end]);
        self.arms(&[body], latch);
        self.exits.truncate(self.exits.len() - 2);
        self.count_down(counter, body, end);
        self.b.switch_to_block(end);
    }

    /// Blocks that branch to one another, which mostly makes an irreducible loop.
    fn state_machine(&mut self) {
        let (counter, states, end) =
            (self.new_counter(), self.new_blocks(3), self.b.create_block());
        self.branch_among(&states);
        self.exits.extend([end, end]);
        for &state in &states {
            self.b.switch_to_block(state);
            self.scope();
            let next = self.b.create_block();
            self.count_down(counter, next, end);
            self.b.switch_to_block(next);
            self.branch_among(&states);
        }
        self.exits.truncate(self.exits.len() - 2);
        self.b.switch_to_block(end);
    }

    fn early_exit(&mut self) {
        let blocks = self.new_blocks(2);
        let stays_inside = !self.exits.is_empty() && self.random.percent(70);
        let condition = if stays_inside { self.condition() } else { self.rare_condition() };
        self.b.ins().brif(condition, blocks[0], &[], blocks[1], &[]);
        self.b.switch_to_block(blocks[0]);
        self.scope();
        if stays_inside {
            self.b.ins().jump(self.random.one_of(&self.exits), &[]);
        } else if self.random.percent(60) {
            self.leave();
        } else {
            match self.random.below(5) {
                0 => _ = self.b.ins().debugtrap(),
                1 | 2 => self.fault(),
                _ => {}
            }
            self.b.ins().trap(trap_code(self.random.next().into()));
        }
        self.b.switch_to_block(blocks[1]);
    }

    fn conditional_trap(&mut self) {
        let (traps, code) = (self.rare_condition(), trap_code(self.random.next().into()));
        self.maybe_suspend();
        if self.random.percent(50) {
            self.b.ins().trapnz(traps, code);
        } else {
            let goes_on = self.b.ins().bxor_imm_u(traps, 1);
            self.b.ins().trapz(goes_on, code);
        }
    }
}
