//! Creation sites: the calls that make a coroutine, themselves or through factories that hand it back.

use coro_ir::dominators::Dominators;
use coro_ir::{CallHints, Inst, Module, Op, SecondaryMap, Symbol};

use super::facts::Facts;
use super::track::{Proven, Refuted};
use crate::analysis::operands::{has_hint, known_callee};
use crate::analysis::walk::{Point, points};
use crate::remark::Place;

pub(super) type SiteId = usize;

pub(super) struct Site {
    pub function: Symbol,
    pub call: Inst,
    pub point: Point,
    /// For a call to a factory, the site in the factory.
    pub inner: Option<SiteId>,
    pub coroutine: Symbol,
    /// The caller is a coroutine whose frame may not exist here, so the slot cannot be in it.
    pub is_on_stack: bool,
}

impl Site {
    pub fn place(&self, module: &Module) -> Option<Place> {
        let body = module.body(self.function)?;
        Some(Place::new(&module[self.function].name, body, body[self.call].loc))
    }
}

pub(super) struct Finding {
    pub outcome: Result<Proven, Refuted>,
    /// The function's callers each get a site of their own for it.
    pub is_offered: bool,
}

/// `offers` gives the sites that a callee leaves to its callers.
pub(super) fn in_function<'o>(
    module: &Module,
    facts: &Facts,
    offers: impl Fn(Symbol) -> &'o [(SiteId, Symbol)],
) -> Vec<Site> {
    let body = facts.body;
    let dominators = std::cell::LazyCell::new(|| Dominators::new(body, &facts.cfg));
    let mut sites = Vec::new();
    for (point, call) in points(body, &facts.cfg).filter(|&(_, inst)| {
        matches!(body[inst].op, Op::Call(_)) && !has_hint(&body[inst], CallHints::IN_STORAGE)
    }) {
        let Some(callee) = body.direct_callee(call) else { continue };
        let site = |inner, coroutine| {
            let is_on_stack = facts.is_coroutine
                && (facts.shape.is_exposed(point) || !facts.shape.has_begun(&dominators, point));
            Site { function: facts.symbol, call, point, inner, coroutine, is_on_stack }
        };
        if is_coroutine(module, callee) {
            sites.push(site(None, callee));
        } else if known_callee(module, body, call).is_some() {
            sites.extend(
                offers(callee).iter().map(|&(inner, coroutine)| site(Some(inner), coroutine)),
            );
        }
    }
    sites
}

pub(super) fn is_coroutine(module: &Module, symbol: Symbol) -> bool {
    module.function(symbol).is_some_and(|function| function.is_coroutine && function.body.is_some())
}

/// How the functions of a module are named.
pub(super) struct References {
    pub calls: SecondaryMap<Symbol, u32>,
    pub is_address_taken: SecondaryMap<Symbol, bool>,
    /// Some call names it, but does not pass what it takes.
    pub has_odd_calls: SecondaryMap<Symbol, bool>,
}

impl References {
    pub fn new(module: &Module) -> Self {
        let (mut calls, mut all) =
            (SecondaryMap::<Symbol, u32>::new(), SecondaryMap::<Symbol, u32>::new());
        module
            .symbols()
            .for_each(|(symbol, _)| module.for_each_reference(symbol, |to| all[to] += 1));
        for symbol in module.hooks().map(|hook| hook.function) {
            all[symbol] += 1;
        }
        let mut has_odd_calls = SecondaryMap::new();
        for (_, body) in module.bodies() {
            for (inst, callee) in
                body.live_insts().filter_map(|inst| Some((inst, body.direct_callee(inst)?)))
            {
                calls[callee] += 1;
                has_odd_calls[callee] |= known_callee(module, body, inst).is_none();
            }
            body.slots
                .values()
                .filter_map(|slot| slot.frame)
                .for_each(|frame| all[frame.coroutine] -= 1);
        }
        let mut is_address_taken = SecondaryMap::new();
        module
            .symbols()
            .for_each(|(symbol, _)| is_address_taken[symbol] = all[symbol] > calls[symbol]);
        Self { calls, is_address_taken, has_odd_calls }
    }
}
