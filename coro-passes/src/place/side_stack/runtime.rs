//! Adds the functions of `runtime.coro` to a module.

use coro_ir::{Linkage, Module, Symbol, Value};

use crate::analysis::allocator::Allocator;
use crate::analysis::library;
use crate::edit::emit::Emitter;

const FUNCTIONS: &str = include_str!("runtime.coro");
const PREFIX: &str = "coroc.side.";

/// The functions that get and free a chunk.
fn chunk_functions(allocator: Allocator) -> String {
    let [allocate, free] = library::chunk_functions(allocator);
    // The parameters and arguments after the first.
    let ([more_to_allocate, allocate_with], [more_to_free, free_with]) = match allocator {
        Allocator::Runtime => ([", i64", ", 16"], [", i64, i64", ", %bytes, 16"]),
        Allocator::OperatorNew => ([", ptr", ", $nothrow"], ["", ""]),
        Allocator::Malloc => (["", ""], ["", ""]),
    };
    format!(
        "
fn @{allocate}(i64{more_to_allocate}) -> ptr nounwind
fn @{free}(ptr{more_to_free}) nounwind
internal fn @coroc.side.allocate(%bytes: i64) -> ptr nounwind {{
  $nothrow = slot 1
  %chunk = call @{allocate}(%bytes{allocate_with})
  return %chunk
}}
internal fn @coroc.side.free(%chunk: ptr, %bytes: i64) nounwind {{
  call @{free}(%chunk{free_with})
  return
}}"
    )
}

/// The size of a frame in a recursion is not known when it is placed, so its limit is tested at run time.
fn size_limit(max_size: u64) -> String {
    format!(
        "
internal fn @coroc.side.allows(%size: i64) -> i1 nounwind alwaysinline {{
  %is_allowed = icmp ule %size, {max_size}
  return %is_allowed
}}"
    )
}

pub(crate) struct Runtime {
    pub inherit: Callee,
    pub share: Callee,
    pub take: Callee,
    pub take_next: Callee,
    pub give: Callee,
    pub trim: Callee,
    pub join: Callee,
    pub leave: Callee,
    /// All its functions, callees first.
    pub functions: Vec<Symbol>,
}

pub(crate) struct Callee(Symbol, std::sync::Arc<coro_ir::Signature>);

impl Callee {
    pub fn call(&self, out: &mut Emitter, args: &[Value]) -> Option<Value> {
        self.results(out, args).first().copied()
    }

    pub fn results(&self, out: &mut Emitter, args: &[Value]) -> Vec<Value> {
        let call = out.call(self.0, &self.1, args);
        out.body[call].results.to_vec()
    }
}

impl Runtime {
    /// Each call adds a copy of its own. What nothing calls is removed with the module's other dead code.
    pub fn add_to(module: &mut Module, max_size: u64) -> Self {
        let source = FUNCTIONS.to_owned()
            + &chunk_functions(Allocator::of(module).unwrap_or(Allocator::Runtime))
            + &size_limit(max_size);
        let mut runtime =
            coro_ir::text::parse(&source, "side-stack.coro").expect("its text is valid");
        crate::simplify::run(&mut runtime);
        let order: Vec<Symbol> = crate::analysis::call_graph::bottom_up(&runtime)
            .into_iter()
            .flat_map(|group| group.functions)
            .collect();
        let find =
            |name: &str| runtime.lookup(&format!("{PREFIX}{name}")).expect("the text defines it");
        let entries =
            ["inherit", "share", "take", "take_next", "give", "trim", "join", "leave"].map(find);
        let defined: Vec<Symbol> = runtime
            .symbols()
            .filter(|(_, data)| data.is_defined())
            .map(|(symbol, _)| symbol)
            .collect();
        for symbol in defined {
            runtime[symbol].linkage = Linkage::Internal;
        }
        let places = coro_ir::link::absorb(module, runtime);
        let [inherit, share, take, take_next, give, trim, join, leave] = entries.map(&places);
        let callee = |symbol| {
            Callee(symbol, module.function(symbol).expect("it is a function").signature.clone())
        };
        Self {
            inherit: callee(inherit),
            share: callee(share),
            take: callee(take),
            take_next: callee(take_next),
            give: callee(give),
            trim: callee(trim),
            join: callee(join),
            leave: callee(leave),
            functions: order.into_iter().map(places).collect(),
        }
    }
}
