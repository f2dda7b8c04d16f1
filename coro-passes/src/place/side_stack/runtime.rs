//! Adds the functions of `runtime.coro` to a module.

use coro_ir::runtime::RuntimeFunction;
use coro_ir::{Linkage, Module, Symbol, Value};

use crate::analysis::library;
use crate::edit::emit::Emitter;

const FUNCTIONS: &str = include_str!("runtime.coro");
const PREFIX: &str = "coroc.side.";

/// Chunks come from the allocator that the module's own frames would use, so that it needs no other to link.
const FROM_RUNTIME: &str = "
fn @coro_alloc(i64, i64) -> ptr nounwind
fn @coro_free(ptr, i64, i64) nounwind
internal fn @coroc.side.allocate(%bytes: i64) -> ptr nounwind {
  %chunk = call @coro_alloc(%bytes, 16)
  return %chunk
}
internal fn @coroc.side.free(%chunk: ptr, %bytes: i64) nounwind {
  call @coro_free(%chunk, %bytes, 16)
  return
}";
const FROM_OPERATOR_NEW: &str = r#"
fn @_ZnwmRKSt9nothrow_t(i64, ptr) -> ptr nounwind
fn @_ZdlPv(ptr) nounwind
internal fn @coroc.side.allocate(%bytes: i64) -> ptr nounwind {
  $nothrow = slot 1
  %chunk = call @_ZnwmRKSt9nothrow_t(%bytes, $nothrow)
  return %chunk
}
internal fn @coroc.side.free(%chunk: ptr, %bytes: i64) nounwind {
  call @_ZdlPv(%chunk)
  return
}"#;
const FROM_MALLOC: &str = "
fn @malloc(i64) -> ptr nounwind
fn @free(ptr) nounwind
internal fn @coroc.side.allocate(%bytes: i64) -> ptr nounwind {
  %chunk = call @malloc(%bytes)
  return %chunk
}
internal fn @coroc.side.free(%chunk: ptr, %bytes: i64) nounwind {
  call @free(%chunk)
  return
}";

pub(crate) struct Runtime {
    pub inherit: Callee,
    pub take: Callee,
    pub give: Callee,
    pub trim: Callee,
    pub of_thread: Symbol,
    /// All its functions, callees first.
    pub functions: Vec<Symbol>,
}

pub(crate) struct Callee(Symbol, std::sync::Arc<coro_ir::Signature>);

impl Callee {
    pub fn call(&self, out: &mut Emitter, args: &[Value]) -> Option<Value> {
        let call = out.call(self.0, &self.1, args);
        out.body[call].results.first().copied()
    }
}

impl Runtime {
    /// Each call adds a copy of its own. What nothing calls is removed with the module's other dead code.
    pub fn add_to(module: &mut Module) -> Self {
        let allocator = match () {
            _ if module.lookup(RuntimeFunction::Alloc.word()).is_some() => FROM_RUNTIME,
            _ if library::uses_operator_new(module) => FROM_OPERATOR_NEW,
            _ => FROM_MALLOC,
        };
        let source = format!("{FUNCTIONS}{allocator}");
        let mut runtime =
            coro_ir::text::parse(&source, "side-stack.coro").expect("its text is valid");
        crate::simplify::run(&mut runtime);
        let order: Vec<Symbol> = crate::analysis::call_graph::bottom_up(&runtime)
            .into_iter()
            .flat_map(|group| group.functions)
            .collect();
        let find =
            |name: &str| runtime.lookup(&format!("{PREFIX}{name}")).expect("the text defines it");
        let entries = ["inherit", "take", "give", "trim", "of_thread"].map(find);
        let defined: Vec<Symbol> = runtime
            .symbols()
            .filter(|(_, data)| data.is_defined())
            .map(|(symbol, _)| symbol)
            .collect();
        for symbol in defined {
            runtime[symbol].linkage = Linkage::Internal;
        }
        let places = coro_ir::link::absorb(module, runtime);
        let [inherit, take, give, trim, of_thread] = entries.map(&places);
        let callee = |symbol| {
            Callee(symbol, module.function(symbol).expect("it is a function").signature.clone())
        };
        Self {
            inherit: callee(inherit),
            take: callee(take),
            give: callee(give),
            trim: callee(trim),
            of_thread,
            functions: order.into_iter().map(places).collect(),
        }
    }
}
