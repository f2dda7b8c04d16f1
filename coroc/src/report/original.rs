//! What explanations need to know of a module as it was before any pass inlined or removed a function.

use std::collections::HashMap;

use coro_ir::{Loc, Module, Name};

use super::elidable::Elidable;
use super::places::WaysIn;
use crate::{Options, names};

#[derive(Default)]
pub(crate) struct Original {
    pub(super) ways_in: WaysIn,
    pub(super) elidable: Elidable,
    /// For each function that has a body, whether the linker may replace it, and its place.
    definitions: HashMap<Name, (bool, Loc)>,
    /// For each of clang's wrappers, the `await_suspend` that it calls.
    wrapped: HashMap<Name, Name>,
}

/// How much of a function the analysis could see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sight {
    Defined,
    Replaceable,
    Missing,
}

impl Original {
    pub fn new(ir: &Module, options: &Options) -> Self {
        let (mut definitions, mut wrapped) = (HashMap::new(), HashMap::new());
        for (symbol, body) in ir.bodies() {
            let name = &ir[symbol].name;
            definitions.insert(name.clone(), (ir[symbol].is_replaceable(), ir[symbol].loc));
            if names::wrapped_await_in(name).is_some() {
                let callees = body.live_insts().filter_map(|inst| body.direct_callee(inst));
                let mut callees = callees.map(|callee| &ir[callee].name);
                let method = callees.find(|callee| callee.contains("13await_suspend"));
                wrapped.extend(method.map(|method| (name.clone(), method.clone())));
            }
        }
        let elidable = Elidable::new(ir, options.max_elided_size);
        Self { ways_in: WaysIn::new(ir), elidable, definitions, wrapped }
    }

    /// The function of the source that a call of this symbol stands for.
    pub(super) fn as_written<'a>(&'a self, symbol: &'a str) -> &'a str {
        self.wrapped.get(symbol).map_or(symbol, |method| method)
    }

    pub(super) fn definition(&self, symbol: &str) -> Option<(Name, Loc)> {
        let (name, &(_, loc)) = self.definitions.get_key_value(self.as_written(symbol))?;
        Some((name.clone(), loc))
    }

    pub(super) fn sight_of(&self, symbol: &str) -> Sight {
        match self.definitions.get(self.as_written(symbol)) {
            Some((false, _)) => Sight::Defined,
            Some((true, _)) => Sight::Replaceable,
            None => Sight::Missing,
        }
    }
}
