//! Which functions can be active many times at once on one stack.

use coro_ir::{
    Abi, Body, Effects, EntityRef, Inst, Intrinsic, Module, Op, SecondaryMap, Signature, Slot,
    Symbol, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::call_graph::components;
use super::library;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Recursion {
    #[default]
    None,
    /// Only if a handle from elsewhere, or unknown code, leads back to it.
    Possible,
    /// By calls, where a pointer stands for each function of its type whose address is taken.
    ByCalls,
}

/// The nodes of the call graph beyond the module's symbols.
#[derive(PartialEq, Eq, Hash)]
enum Hub {
    /// The types of the parameters and of the results.
    Pointer(Vec<Type>, Vec<Type>),
    Handle,
    UnknownCode,
}

impl Hub {
    fn pointer(signature: &Signature) -> Self {
        let params =
            &signature.params[..signature.fixed.map_or(signature.params.len(), |n| n as usize)];
        let types = |params: &[coro_ir::Param]| params.iter().map(|param| param.ty).collect();
        Self::Pointer(types(params), types(&signature.results))
    }
}

struct CallGraph {
    symbol_count: usize,
    hubs: FxHashMap<Hub, usize>,
    calls: Vec<(usize, usize)>,
    possible_calls: Vec<(usize, usize)>,
}

pub(crate) fn find(module: &Module) -> SecondaryMap<Symbol, Recursion> {
    let graph = CallGraph::new(module);
    let mut found = SecondaryMap::new();
    let all = [&graph.calls[..], &graph.possible_calls].concat();
    for (edges, kind) in [(&all, Recursion::Possible), (&graph.calls, Recursion::ByCalls)] {
        let cycles = components(graph.symbol_count + graph.hubs.len(), edges.iter().copied());
        let in_cycles = cycles.into_iter().filter(|members| members.len() > 1).flatten();
        let call_themselves = edges.iter().filter(|(from, to)| from == to).map(|edge| edge.0);
        for node in in_cycles.chain(call_themselves).filter(|&node| node < graph.symbol_count) {
            found[Symbol::new(node)] = kind;
        }
    }
    found
}

impl CallGraph {
    fn new(module: &Module) -> Self {
        let (hubs, calls, possible_calls) = Default::default();
        let mut graph = Self { symbol_count: module.symbol_count(), hubs, calls, possible_calls };
        let (handle, unknown) = (graph.hub(Hub::Handle), graph.hub(Hub::UnknownCode));
        graph.possible_calls.push((unknown, handle));
        let mut uses = SecondaryMap::<Symbol, i64>::new();
        for (symbol, _) in module.symbols() {
            module.for_each_reference(symbol, |to| uses[to] += 1);
        }
        for (symbol, body) in module.bodies() {
            let results = result_slots(body);
            for inst in body.live_insts() {
                graph.add_edge(module, symbol, body, inst, &results);
                if let Some(callee) = body.direct_callee(inst) {
                    uses[callee] -= 1;
                }
            }
            for frame in body.slots.values().filter_map(|slot| slot.frame) {
                uses[frame.coroutine] -= 1;
            }
        }
        for (symbol, _) in module.bodies() {
            let Some(function) = module.function(symbol) else { continue };
            if uses[symbol] > 0 {
                let pointer = graph.hub(Hub::pointer(&function.signature));
                graph.calls.push((pointer, symbol.index()));
                graph.possible_calls.push((unknown, symbol.index()));
            }
            if function.is_coroutine {
                graph.possible_calls.push((handle, symbol.index()));
            }
        }
        graph
    }

    fn hub(&mut self, hub: Hub) -> usize {
        let next = self.symbol_count + self.hubs.len();
        *self.hubs.entry(hub).or_insert(next)
    }

    fn add_edge(
        &mut self,
        module: &Module,
        caller: Symbol,
        body: &Body,
        inst: Inst,
        results: &FxHashSet<Slot>,
    ) {
        let (data, from) = (&body[inst], caller.index());
        let hub = match (&data.op, body.direct_callee(inst)) {
            (_, Some(callee)) if module.body(callee).is_some() => {
                return self.calls.push((from, callee.index()));
            }
            (_, Some(callee)) => {
                let is_leaf = library::is_known(module, callee)
                    || library::heap_role(module, callee).is_some()
                    || module.effects(body, inst).contains(Effects::NO_CALLBACK);
                if is_leaf {
                    return;
                }
                Hub::UnknownCode
            }
            (Op::Call(call), None) => {
                let pointer = self.hub(Hub::pointer(&call.signature));
                self.calls.push((from, pointer));
                Hub::UnknownCode
            }
            (Op::TailCall, None) => Hub::Handle,
            (
                Op::Intrinsic(Intrinsic::CoroResume | Intrinsic::CoroDestroy) | Op::Suspend { .. },
                _,
            ) => {
                let handle = data.args[data.args.len() - 1];
                if body.as_const(handle).is_some() || is_made_here(body, handle, results) {
                    return;
                }
                Hub::Handle
            }
            _ => return,
        };
        let hub = self.hub(hub);
        self.possible_calls.push((from, hub));
    }
}

/// The slots that calls return their results in.
fn result_slots(body: &Body) -> FxHashSet<Slot> {
    let result_slot = |inst: Inst| {
        let Op::Call(call) = &body[inst].op else { return None };
        let position =
            call.signature.params.iter().position(|param| param.abi == Abi::StructReturn)?;
        Some(body.as_slot(body[inst].args[position + 1])?.0)
    };
    body.live_insts().filter_map(result_slot).collect()
}

/// Whether a handle looks like the result of a call. The edge to that callee then stands for its resumes too.
fn is_made_here(body: &Body, handle: Value, results: &FxHashSet<Slot>) -> bool {
    body.defining_inst(handle).is_some_and(|data| match data.op {
        Op::Call(_) => true,
        Op::Load(_) => body.as_slot(data.args[0]).is_some_and(|(slot, _)| results.contains(&slot)),
        _ => false,
    })
}
