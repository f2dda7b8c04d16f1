//! The order in which coroutines become plain functions.
//!
//! A parent's frame holds its children's, so it can be laid out only once they are split, and is best laid out once
//! their code has been inlined into it. So the steps *place*, *instrument*, *inline* and *split* take turns, one
//! function at a time, children first. Each step can also run alone over the whole module.

use coro_ir::{Convention, Module, SecondaryMap, SourceError, Symbol};

use crate::analysis::call_graph::{self, Group};
use crate::edit::handles::call_through_headers;
use crate::edit::{defined_functions, with_body};
use crate::place::{self, Placer};
use crate::plan::{EntryId, MovedTo};
use crate::simplify::{self, Inliner, infer};
use crate::split::{self, Callers};
use crate::{Options, Report, explain, instrument};

pub(crate) struct Lowering<'a> {
    module: &'a mut Module,
    options: &'a Options,
    report: &'a mut Report,
    placer: Placer<'a>,
    callers: Callers,
    inliner: Inliner,
    /// The functions that have changed, and those that name one. Only they can gain from more inlining.
    is_changed: SecondaryMap<Symbol, bool>,
}

impl<'a> Lowering<'a> {
    pub fn new(module: &'a mut Module, options: &'a Options, report: &'a mut Report) -> Self {
        let (placer, callers, inliner) =
            (Placer::new(module, options), Callers::new(module), Inliner::new(module));
        Self { module, options, report, placer, callers, inliner, is_changed: SecondaryMap::new() }
    }

    /// Splits every coroutine. Without `optimizes`, nothing is inlined. Gives the frames that have moved.
    pub fn run(mut self, optimizes: bool) -> Result<Vec<(EntryId, MovedTo)>, SourceError> {
        for group in call_graph::bottom_up(self.module) {
            let (coroutines, plain): (Vec<Symbol>, Vec<Symbol>) =
                group.functions.iter().partition(|&&symbol| self.is_coroutine(symbol));
            let mut parts = Vec::new();
            for symbol in split::children_first(self.module, &coroutines)? {
                self.absorb_children(symbol, optimizes);
                parts.extend(self.split(symbol)?);
            }
            // In a recursion the resume functions call the ramps, which have to be done first to be inlined there.
            if group.is_recursive {
                parts.sort_by_key(|&part| self.is_continuation(part));
            }
            for part in parts {
                self.absorb_children(part, optimizes);
                if optimizes {
                    infer::run(self.module, &Group { functions: vec![part], is_recursive: true });
                    self.inliner.offer(self.module, part);
                } else {
                    simplify::apply(self.module, part, simplify::tidy);
                }
            }
            for symbol in plain {
                self.absorb_children(symbol, optimizes);
                if optimizes {
                    self.inliner.offer(self.module, symbol);
                }
            }
        }
        self.complete_remarks();
        Ok(self.placer.moves)
    }

    /// Places, instruments and inlines the coroutines that this function uses and that are split.
    fn absorb_children(&mut self, symbol: Symbol, optimizes: bool) {
        let mut changed = self.is_changed[symbol] | self.callers.update(self.module, symbol);
        changed |= self.place(symbol);
        instrument::frames(self.module, symbol, self.options);
        changed |=
            with_body(self.module, symbol, |_, body| call_through_headers(body)) == Some(true);
        self.module.for_each_reference(symbol, |to| changed |= self.is_changed[to]);
        self.is_changed[symbol] = changed;
        if changed && optimizes {
            self.inline(symbol);
        }
    }

    fn place(&mut self, symbol: Symbol) -> bool {
        let known = self.placer.added_functions().len();
        if !self.placer.run(self.module, symbol) {
            return false;
        }
        for &added in &self.placer.added_functions()[known..] {
            self.inliner.offer(self.module, added);
        }
        // It may have asked for the size of a coroutine that is split.
        self.callers.update(self.module, symbol);
        true
    }

    fn complete_remarks(&mut self) {
        explain::complete(
            self.module,
            &self.placer.moves,
            self.options.max_elided_size,
            &mut self.report.remarks,
        );
    }

    fn inline(&mut self, symbol: Symbol) {
        let stack_bytes =
            self.placer.budgets.recursion_limit(symbol).map_or(u64::MAX, |(_, bytes)| bytes);
        simplify::optimize(self.module, symbol, &self.inliner, stack_bytes);
    }

    /// Gives the new functions, in the order in which to optimise them.
    fn split(&mut self, coroutine: Symbol) -> Result<Vec<Symbol>, SourceError> {
        let takes_storage = self.callers.bring_storage_to(coroutine);
        let parts = split::split(
            self.module,
            coroutine,
            takes_storage,
            &self.inliner.spills,
            self.options,
        )?;
        instrument::parts(self.module, &parts, self.options);
        self.callers.learn(&parts);
        self.inliner.learn(&parts);
        for &part in &parts.functions {
            self.placer.budgets.add_part(coroutine, part);
            self.is_changed[part] = true;
        }
        self.placer.moves.extend(parts.children_on_stack.iter().map(|&id| (id, MovedTo::Stack)));
        self.report.layouts.extend(parts.layout);
        self.inliner.spills.values[coroutine] = parts.spills;
        self.inliner.spills.on_heap[coroutine] = parts.on_heap;
        self.inliner.spills.of_resume[parts.frame.resume] =
            parts.state.map(|state| (parts.frame, state));
        Ok(parts.functions)
    }

    fn is_coroutine(&self, symbol: Symbol) -> bool {
        self.module.function(symbol).is_some_and(|function| function.is_coroutine)
    }

    /// Whether a part of a split coroutine is its resume or destroy function.
    fn is_continuation(&self, part: Symbol) -> bool {
        self.module.function(part).is_some_and(|it| it.signature.convention == Convention::Tail)
    }

    fn callees_first(&self) -> Vec<Symbol> {
        call_graph::bottom_up(self.module).into_iter().flat_map(|group| group.functions).collect()
    }

    /// Splits the coroutines that wait for no child.
    pub fn split_leaves(mut self) -> Result<(), SourceError> {
        let waits = |slot: &coro_ir::SlotData| {
            let holds_unsplit = slot.frame.is_some_and(|frame| self.is_coroutine(frame.coroutine));
            place::awaits_placement(slot) || (holds_unsplit && !slot.outside_frame)
        };
        let mut leaves = self.callees_first();
        leaves.retain(|&symbol| {
            self.is_coroutine(symbol)
                && self.module.body(symbol).is_some_and(|body| !body.slots.values().any(waits))
        });
        for symbol in leaves {
            for part in self.split(symbol)? {
                simplify::apply(self.module, part, simplify::tidy);
            }
        }
        for symbol in defined_functions(self.module) {
            self.callers.update(self.module, symbol);
        }
        self.complete_remarks();
        Ok(())
    }

    pub fn place_all(mut self) {
        for group in call_graph::bottom_up(self.module) {
            // A coroutine that has come to read a link needs one from each holder. Each slot is linked once, so this ends.
            while group.functions.iter().filter(|&&symbol| self.place(symbol)).count() > 0 {}
        }
        self.complete_remarks();
    }

    /// Unlike `simplify`, it also inlines the functions that make coroutines.
    pub fn inline_all(mut self) {
        for symbol in self.callees_first() {
            self.inline(symbol);
            self.inliner.offer(self.module, symbol);
        }
        self.module.remove_unreachable_symbols();
    }
}
