//! Creation sites: the calls that make a coroutine, themselves or through factories that hand it back.

use coro_ir::{Abi, CallHints, Intrinsic, Module, Op, SecondaryMap, Signature, Symbol};

use super::facts::Facts;
use crate::analysis::call_graph::{Group, References};
use crate::analysis::coroutine::LateCode;
use crate::analysis::operands::{has_hint, known_callee};
use crate::analysis::walk::points;
use crate::plan::{EntryId, GivenFrame, IndirectSite, Site, SiteId};
use crate::remark::Place;

/// A function takes this many offers, and one more for each of its instructions and operands. Without a limit, a tree
/// of factories would double the sites at each level.
const LEAST_OFFERS_TAKEN: usize = 256;

/// `offers` has, for each callee, those of the `known` sites that it leaves to its callers.
pub(super) fn in_function(
    module: &Module,
    facts: &Facts,
    known: &[Site],
    offers: &SecondaryMap<Symbol, Vec<SiteId>>,
) -> Vec<Site> {
    let body = facts.body;
    let mut offers_left = LEAST_OFFERS_TAKEN + facts.size;
    let late = std::cell::LazyCell::new(|| LateCode::new(body, &facts.cfg));
    let mut sites = Vec::new();
    for (point, call) in points(body, &facts.cfg) {
        let data = &body[call];
        let is_plain_call =
            matches!(data.op, Op::Call(_)) && !has_hint(data, CallHints::IN_STORAGE);
        let Some(callee) = body.direct_callee(call).filter(|_| is_plain_call) else { continue };
        let site = |inner, coroutine| Site {
            function: facts.symbol,
            call,
            point,
            place: Place::new(&module[facts.symbol].name, body, data.loc),
            inner,
            coroutine,
            cannot_use_frame: facts.is_coroutine
                && (facts.shape.is_exposed(point)
                    || late.contains(point)
                    || !facts.shape.has_begun(facts.dominators(), point)),
            may_use_side_stack: false,
            must_elide: has_hint(data, CallHints::MUST_ELIDE),
        };
        if is_coroutine(module, callee) {
            sites.push(site(None, callee));
        } else if known_callee(module, body, call).is_some() && offers[callee].len() <= offers_left
        {
            offers_left -= offers[callee].len();
            sites.extend(
                offers[callee].iter().map(|&inner| site(Some(inner), known[inner].coroutine)),
            );
        }
    }
    sites
}

/// For each coroutine whose address is taken, the first call through a pointer that could reach it. One that is marked
/// `must_elide` goes before the others.
pub(super) fn indirect(module: &Module, references: &References) -> Vec<IndirectSite> {
    let mut functions: Vec<Symbol> = module.bodies().map(|(symbol, _)| symbol).collect();
    functions.sort_by_key(|&symbol| &module[symbol].name);
    let is_taken =
        |&&symbol: &&Symbol| is_coroutine(module, symbol) && references.is_address_taken[symbol];
    let taken: Vec<Symbol> = functions.iter().filter(is_taken).copied().collect();
    if taken.is_empty() {
        return Vec::new();
    }
    // Calls with one signature reach the same coroutines, so the first stands for them all.
    let (mut calls, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
    for (function, body) in
        functions.iter().filter_map(|&symbol| Some((symbol, module.body(symbol)?)))
    {
        for inst in body.live_insts().filter(|&inst| body.direct_callee(inst).is_none()) {
            let must_elide = has_hint(&body[inst], CallHints::MUST_ELIDE);
            if let Op::Call(call) = &body[inst].op
                && seen.insert((&call.signature, must_elide))
            {
                let place = Place::new(&module[function].name, body, body[inst].loc);
                calls.push((&call.signature, function, place, must_elide));
            }
        }
    }
    calls.sort_by_key(|&(.., must_elide)| !must_elide);
    let returns_in_memory = |signature: &Signature| {
        signature.params.first().is_some_and(|param| param.abi == Abi::StructReturn)
    };
    let site = |coroutine: Symbol| {
        let own = module.function(coroutine).map(|function| &function.signature);
        let fits = |call: &Signature| {
            own.is_some_and(|own| {
                call.passes_like(own) && returns_in_memory(call) == returns_in_memory(own)
            })
        };
        let (function, place, must_elide) = match calls.iter().find(|call| fits(call.0)) {
            Some((_, function, place, must_elide)) => (*function, place.clone(), *must_elide),
            None => {
                let frames = vec![(module[coroutine].name.clone(), module[coroutine].loc)];
                (coroutine, Place { frames }, false)
            }
        };
        IndirectSite { coroutine, function, place, must_elide }
    };
    taken.into_iter().map(site).collect()
}

pub(super) fn is_coroutine(module: &Module, symbol: Symbol) -> bool {
    module.function(symbol).is_some_and(|function| function.is_coroutine && function.body.is_some())
}

/// The slots that have an id from another run. Those with an id below `first_id` are from this one.
pub(super) fn given(module: &Module, groups: &[Group], first_id: EntryId) -> Vec<GivenFrame> {
    let mut given = Vec::new();
    for &function in groups.iter().flat_map(|group| &group.functions) {
        let Some(body) = module.body(function) else { continue };
        for data in body
            .live_insts()
            .map(|inst| &body[inst])
            .filter(|data| data.is(Intrinsic::LifetimeStart))
        {
            if let Some((slot, _)) = body.as_slot(data.args[0])
                && let Some(frame) = body[slot].frame
                && frame.site.is_some_and(|id| id >= first_id)
                && is_coroutine(module, frame.coroutine)
            {
                given.push(GivenFrame {
                    function,
                    slot,
                    frame,
                    place: Place::new(&module[function].name, body, data.loc),
                });
            }
        }
    }
    given
}
