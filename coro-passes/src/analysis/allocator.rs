//! Which of the standard allocators a module's frames come from.

use coro_ir::cfg::Cfg;
use coro_ir::{Body, Module, Value, ValueDef};

use super::coroutine::Shape;
use super::library;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Allocator {
    Runtime,
    OperatorNew,
    Malloc,
}

impl Allocator {
    /// The first that the module names, if it has not given one of that allocator's names to something else.
    pub fn of(module: &Module) -> Option<Self> {
        let named =
            [Self::Runtime, Self::OperatorNew, Self::Malloc].into_iter().find(|&allocator| {
                library::allocating_functions(allocator)
                    .iter()
                    .any(|name| module.lookup(name).is_some())
            })?;
        let mut needed =
            library::chunk_functions(named).into_iter().filter_map(|name| module.lookup(name));
        // A program may replace the other two, but a `free` of its own may be anything.
        let is_fit = |symbol| {
            module.function(symbol).is_some()
                && (named != Self::Malloc || library::heap_role(module, symbol).is_some())
        };
        needed.all(is_fit).then_some(named)
    }

    /// Whether the memory that a coroutine begins in always comes straight from this allocator.
    pub fn makes_frame(self, module: &Module, body: &Body, cfg: &Cfg, shape: &Shape) -> bool {
        let Some((_, begin)) = shape.begin else { return false };
        let memory = body[begin].args[1];
        let mut sources = vec![memory];
        if let ValueDef::Param(block) = body.values[memory].def
            && let Some(position) = body[block].params.iter().position(|&param| param == memory)
        {
            sources =
                cfg.incoming(block).iter().map(|&edge| body.edge(edge).args[position]).collect();
        }
        sources.retain(|&source| body.as_bits(source) != Some(0));
        let is_allocated = |&source: &Value| {
            let ValueDef::Result(call) = body.values[source].def else { return false };
            body.direct_callee(call).is_some_and(|callee| {
                library::allocating_functions(self).contains(&&*module[callee].name)
            })
        };
        !sources.is_empty() && sources.iter().all(is_allocated)
    }
}
