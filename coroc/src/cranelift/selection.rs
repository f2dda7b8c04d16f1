//! Decides which functions go through the compiler.
//!
//! A function is *compiled* if it has a marker or calls a coroutine. Any other goes back as it came. But the proofs have
//! to follow a handle through the functions in between, and into earlier batches. So a compiled function's callee is
//! *copied* into the batch if it leads to a marker.
//!
//! All this is read off each function's list of callees, so one that uses no coroutine costs only that list.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use coro_backend::cranelift_codegen::ir::{AbiParam, ExternalName, Function, types};
use coro_backend::cranelift_module::{FuncId, Linkage, Module};

use crate::{Error, Result};

/// A batch copies at most this many instructions, and as many again as it compiles. Otherwise a REPL whose every line
/// builds on the last would take quadratic time. A function that is left out is called like any other.
const MAX_COPIED_INSTS: usize = 20_000;

/// The functions of earlier batches that lead to a marker.
#[derive(Default)]
pub(super) struct Known {
    functions: HashMap<FuncId, Function>,
    coroutines: HashSet<FuncId>,
    /// Every function that is known to have its final body in the module.
    defined: HashSet<FuncId>,
}

pub(super) struct Selection {
    added: BTreeMap<FuncId, Function>,
    pub compiled: Vec<FuncId>,
    pub copied: Vec<FuncId>,
    /// Those of `added` that lead to a marker, and that no linker can replace.
    worth_copying: HashSet<FuncId>,
    coroutines: HashSet<FuncId>,
}

fn callees(function: &Function) -> impl Iterator<Item = FuncId> {
    function.dfg.ext_funcs.values().filter_map(|callee| {
        let ExternalName::User(name) = callee.name else { return None };
        let name = function.params.user_named_funcs().get(name)?;
        (name.namespace == 0).then(|| FuncId::from_u32(name.index))
    })
}

/// Whether it names a marker, or tries to. Cranelift's modules panic at a misspelt one.
fn names_a_marker(function: &Function) -> bool {
    let mut names = function.dfg.ext_funcs.values().map(|callee| &callee.name);
    names.any(|name| matches!(name, ExternalName::TestCase(it) if it.raw().starts_with(b"coro_")))
}

impl Selection {
    /// Whether a function of the batch names this one.
    pub fn refers_to(&self, id: FuncId) -> bool {
        self.added.values().flat_map(callees).any(|callee| callee == id)
    }
}

impl Known {
    pub fn select(
        &mut self,
        pending: Vec<(FuncId, Function)>,
        module: &dyn Module,
    ) -> Result<Selection> {
        let mut added = BTreeMap::new();
        for (id, function) in pending {
            let name = || module.declarations().get_function_decl(id).linkage_name(id);
            if self.defined.contains(&id) {
                return Err(Error::new(format!("`{}` is already defined", name())));
            }
            if added.insert(id, function).is_some() {
                return Err(Error::new(format!("`{}` is added twice", name())));
            }
            self.forget(id);
        }
        let coroutines: HashSet<FuncId> =
            added.iter().filter(|(_, it)| coro_clif::is_coroutine(it)).map(|(&id, _)| id).collect();
        let is_coroutine = |id: FuncId| coroutines.contains(&id) || self.coroutines.contains(&id);
        let mut compiled = Vec::new();
        for (&id, function) in &added {
            if names_a_marker(function) || callees(function).any(is_coroutine) {
                check_declaration(module, id, function, coroutines.contains(&id))?;
                compiled.push(id);
            }
        }
        let mut worth_copying = self.leading_to(&compiled, &added);
        let declarations = module.declarations();
        worth_copying
            .retain(|&id| declarations.get_function_decl(id).linkage != Linkage::Preemptible);
        let mut selection =
            Selection { added, compiled, copied: Vec::new(), worth_copying, coroutines };
        selection.copied = self.copies_for(&selection);
        Ok(selection)
    }

    /// The new functions from which calls lead to one that is compiled or known.
    fn leading_to(
        &self,
        compiled: &[FuncId],
        added: &BTreeMap<FuncId, Function>,
    ) -> HashSet<FuncId> {
        let mut found = HashSet::new();
        if compiled.is_empty() && self.functions.is_empty() {
            return found;
        }
        let (mut callers, mut worklist) =
            (HashMap::<FuncId, Vec<FuncId>>::new(), compiled.to_vec());
        for (&id, function) in added {
            for callee in callees(function) {
                match self.functions.contains_key(&callee) {
                    true => worklist.push(id),
                    false => callers.entry(callee).or_default().push(id),
                }
            }
        }
        while let Some(id) = worklist.pop() {
            if found.insert(id) {
                worklist.extend(callers.remove(&id).unwrap_or_default());
            }
        }
        found
    }

    /// The nearest callees come first.
    fn copies_for(&self, selection: &Selection) -> Vec<FuncId> {
        let size = |id| self.function(selection, id).dfg.num_insts();
        let mut budget =
            MAX_COPIED_INSTS + selection.compiled.iter().map(|&id| size(id)).sum::<usize>();
        let mut seen: HashSet<FuncId> = selection.compiled.iter().copied().collect();
        let (mut queue, mut copied) = (VecDeque::from(selection.compiled.clone()), Vec::new());
        while let Some(caller) = queue.pop_front() {
            for id in callees(self.function(selection, caller)).filter(|&id| seen.insert(id)) {
                if (selection.worth_copying.contains(&id) || self.functions.contains_key(&id))
                    && let Some(rest) = budget.checked_sub(size(id))
                {
                    budget = rest;
                    copied.push(id);
                    queue.push_back(id);
                }
            }
        }
        copied
    }

    pub fn function<'a>(&'a self, selection: &'a Selection, id: FuncId) -> &'a Function {
        selection.added.get(&id).unwrap_or_else(|| &self.functions[&id])
    }

    /// Notes that the module has taken the function, so that no batch can inline another body for it.
    pub fn mark_defined(&mut self, id: FuncId) {
        self.defined.insert(id);
    }

    /// Drops a body that is not the module's.
    pub fn forget(&mut self, id: FuncId) {
        self.functions.remove(&id);
        self.coroutines.remove(&id);
    }

    /// Keeps what later batches may copy, and gives the functions that were not compiled.
    pub fn remember(&mut self, mut selection: Selection) -> Vec<(FuncId, Function)> {
        for id in selection.compiled {
            let function =
                selection.added.remove(&id).filter(|_| selection.worth_copying.remove(&id));
            self.functions.extend(function.map(|function| (id, function)));
        }
        for id in selection.worth_copying {
            self.functions.insert(id, selection.added[&id].clone());
        }
        self.coroutines.extend(selection.coroutines);
        selection.added.into_iter().collect()
    }
}

fn check_declaration(
    module: &dyn Module,
    id: FuncId,
    function: &Function,
    is_coroutine: bool,
) -> Result<()> {
    let declaration = module.declarations().get_function_decl(id);
    let mut needed = function.signature.clone();
    if is_coroutine {
        needed.returns = vec![AbiParam::new(types::I64)];
    }
    if declaration.signature == needed {
        return Ok(());
    }
    let (name, declared) = (declaration.linkage_name(id), &declaration.signature);
    let error =
        Error::new(format!("`{name}` is declared as `{declared}`, but has to be `{needed}`"));
    Err(if is_coroutine {
        error.with_help("a call of a coroutine gives its handle")
    } else {
        error
    })
}
