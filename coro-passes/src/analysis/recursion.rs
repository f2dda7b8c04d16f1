//! Finds the functions that can be active many times at once on one stack, where each elided frame costs its size
//! once for each level.
//!
//! It builds a call graph that includes every call the program might make, and takes its strongly connected
//! components. A coroutine has three nodes: its ramp, its resume part and its destroy part. A call whose target is not
//! known goes to a *hub*, a node with an edge to each function that could be the target.
//!
//! A function is recursive if it makes a call that stays in its component. A symmetric transfer is a tail call, so it
//! connects nodes but makes nothing recursive: tasks that only await one another run in constant stack.
//!
//! ```text
//! coro @worker() {        resume of @worker -> hub of resumes -> resume of @worker
//!   suspend
//!   %next = call @pop()
//!   coro.resume %next
//!   suspend final
//! }
//! ```

use coro_ir::{
    Block, Body, Edge, Effects, EntityRef, Inst, Intrinsic, Module, Op, SecondaryMap, Signature,
    Symbol, Type,
};
use rustc_hash::FxHashMap;

use super::call_graph::{References, components};
use super::library;
use super::operands::is_transfer;
use super::origins::{Makers, Origins};
use super::walk::{BlockSet, successors_now};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Recursion {
    #[default]
    None,
    /// Only if a handle from elsewhere, or unknown code, leads back to it.
    Possible,
    /// By calls, where a pointer stands for each function of its type whose address is taken.
    ByCalls,
}

/// A way into a function. A plain function has only the first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Call,
    Resume,
    Destroy,
}

const PARTS: [Part; 3] = [Part::Call, Part::Resume, Part::Destroy];

fn node(symbol: Symbol, part: Part) -> usize {
    symbol.index() * PARTS.len() + part as usize
}

#[derive(PartialEq, Eq, Hash)]
enum Hub {
    /// The functions whose address is taken, and whose parameters and results have these types.
    Pointer(Vec<Type>, Vec<Type>),
    /// This part of every coroutine, and the functions that a hand-made frame header can hold.
    Handle(Part),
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

#[derive(Clone, Copy)]
struct Call {
    from: usize,
    to: usize,
    /// The least that a cycle through this edge amounts to.
    kind: Recursion,
    /// The caller's stack frame is gone before the callee runs.
    is_tail: bool,
}

struct CallGraph<'a> {
    module: &'a Module,
    hubs: FxHashMap<Hub, usize>,
    calls: Vec<Call>,
}

pub(crate) fn find(module: &Module) -> SecondaryMap<Symbol, Recursion> {
    let graph = CallGraph::new(module);
    let mut found = SecondaryMap::new();
    for kind in [Recursion::Possible, Recursion::ByCalls] {
        let calls =
            graph.calls.iter().filter(|call| kind == Recursion::Possible || call.kind == kind);
        let mut component_of = vec![0; graph.node_count()];
        let edges = calls.clone().map(|call| (call.from, call.to));
        for (index, members) in components(graph.node_count(), edges).into_iter().enumerate() {
            for member in members {
                component_of[member] = index;
            }
        }
        for call in calls.filter(|call| !call.is_tail && call.from < graph.first_hub()) {
            if component_of[call.from] == component_of[call.to] {
                found[Symbol::new(call.from / PARTS.len())] = kind;
            }
        }
    }
    found
}

impl<'a> CallGraph<'a> {
    fn new(module: &'a Module) -> Self {
        let mut graph = Self { module, hubs: FxHashMap::default(), calls: Vec::new() };
        let makers = Makers::new(module);
        for (symbol, body) in module.bodies() {
            let origins = Origins::new(body, &makers);
            for (part, blocks) in parts_of(module, symbol, body) {
                for &inst in blocks.iter().flat_map(|&block| &body[block].insts) {
                    graph.add_instruction(node(symbol, part), part, body, inst, &origins);
                }
            }
        }
        graph.connect_hubs();
        graph
    }

    fn first_hub(&self) -> usize {
        self.module.symbol_count() * PARTS.len()
    }

    fn node_count(&self) -> usize {
        self.first_hub() + self.hubs.len()
    }

    fn hub(&mut self, hub: Hub) -> usize {
        let next = self.node_count();
        *self.hubs.entry(hub).or_insert(next)
    }

    fn add(&mut self, from: usize, to: usize, kind: Recursion) {
        self.calls.push(Call { from, to, kind, is_tail: false });
    }

    fn connect_hubs(&mut self) {
        let module = self.module;
        let unknown = self.hub(Hub::UnknownCode);
        let in_headers = self.hub(Hub::pointer(&Signature::tail()));
        let handles = [Part::Resume, Part::Destroy].map(|part| (part, self.hub(Hub::Handle(part))));
        for (_, handle) in handles {
            self.add(unknown, handle, Recursion::Possible);
            self.add(handle, in_headers, Recursion::Possible);
        }
        let is_address_taken = References::new(module).is_address_taken;
        for (symbol, _) in module.bodies() {
            let Some(function) = module.function(symbol) else { continue };
            if is_address_taken[symbol] {
                let pointer = self.hub(Hub::pointer(&function.signature));
                self.add(pointer, node(symbol, Part::Call), Recursion::ByCalls);
                self.add(unknown, node(symbol, Part::Call), Recursion::Possible);
            }
            if function.is_coroutine {
                for (part, handle) in handles {
                    self.add(handle, node(symbol, part), Recursion::Possible);
                }
            }
        }
    }

    fn add_instruction(
        &mut self,
        from: usize,
        own: Part,
        body: &Body,
        inst: Inst,
        origins: &Origins,
    ) {
        let (module, data) = (self.module, &body[inst]);
        let (part, is_tail) = match (&data.op, body.direct_callee(inst)) {
            (_, Some(callee)) => {
                if module.body(callee).is_some() {
                    self.add(from, node(callee, Part::Call), Recursion::ByCalls);
                }
                let is_known = module.trusted_body(callee).is_some()
                    || library::is_known(module, callee)
                    || library::heap_role(module, callee).is_some();
                if !is_known && !module.effects(body, inst).contains(Effects::NO_CALLBACK) {
                    let unknown = self.hub(Hub::UnknownCode);
                    self.add(from, unknown, Recursion::Possible);
                }
                return;
            }
            (Op::TailCall(_), None) if is_transfer(data) => (Part::Resume, true),
            (Op::Call(coro_ir::Call { signature, .. }) | Op::TailCall(signature), None) => {
                let [pointer, unknown] =
                    [Hub::pointer(signature), Hub::UnknownCode].map(|hub| self.hub(hub));
                self.add(from, pointer, Recursion::ByCalls);
                self.add(from, unknown, Recursion::Possible);
                return;
            }
            // A ramp still has to return its result, so it transfers by an ordinary call.
            (Op::Suspend { .. }, _) => (Part::Resume, own != Part::Call),
            (Op::Intrinsic(Intrinsic::CoroResume), _) => (Part::Resume, false),
            (Op::Intrinsic(Intrinsic::CoroDestroy), _) => (Part::Destroy, false),
            _ => return,
        };
        let handle = data.args[data.args.len() - 1];
        let is_inert = |symbol| library::is_inert(module, symbol);
        if body.as_bits(handle).is_some() || body.as_symbol(handle).is_some_and(is_inert) {
            return;
        }
        let (to, kind) = match origins.coroutine_of(handle) {
            Some(coroutine) => (node(coroutine, part), Recursion::ByCalls),
            None => (self.hub(Hub::Handle(part)), Recursion::Possible),
        };
        self.calls.push(Call { from, to, kind, is_tail });
    }
}

/// The blocks that each part of a function may run.
fn parts_of(module: &Module, symbol: Symbol, body: &Body) -> Vec<(Part, Vec<Block>)> {
    if !module.function(symbol).is_some_and(|function| function.is_coroutine) {
        return vec![(Part::Call, body.live_blocks().collect())];
    }
    let after_suspends = |edge: usize| {
        let suspends = body
            .live_blocks()
            .filter(|&block| matches!(body[body.terminator(block)].op, Op::Suspend { .. }));
        suspends.map(|block| body.edges(block)[edge].block).collect()
    };
    let starts = [vec![body.entry()], after_suspends(Edge::RESUME), after_suspends(Edge::DESTROY)];
    let run = |starts: Vec<Block>| {
        BlockSet::reached(starts, |block| successors_now(body, block)).members().to_vec()
    };
    PARTS.into_iter().zip(starts.map(run)).collect()
}
