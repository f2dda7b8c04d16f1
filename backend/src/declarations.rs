//! Checks a program's imports and exports against what the user's own Cranelift module declares under their names.

use coro_ir::{Abi, Definition, Linkage, Param, Signature, Symbol, Type};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self, AbiParam};
use cranelift_codegen::isa::CallConv;
use cranelift_module::{self as clif, FuncOrDataId, FunctionDeclaration};

use crate::Error;
use crate::abi::{Assignment, machine_type};
use crate::program::{Program, Role};

/// The symbols from index `own_count` on were added for the start-up code, and have no signatures.
pub(crate) fn check(
    program: &Program,
    own_count: usize,
    theirs: &dyn clif::Module,
) -> Result<(), Error> {
    for (symbol, data) in program.module.symbols() {
        let is_shared = program.roles[symbol] != Role::Unused && data.linkage != Linkage::Internal;
        let Some(id) = theirs.get_name(&data.name).filter(|_| is_shared) else { continue };
        let (here, there) = match (&data.definition, id) {
            (Definition::Function(function), FuncOrDataId::Func(id)) => {
                let declared = theirs.declarations().get_function_decl(id);
                let ours = &function.signature;
                if symbol.index() >= own_count || agree(program, symbol, ours, declared) {
                    continue;
                }
                (
                    format!("`{}`", machine_signature(program, ours)),
                    format!("`{}`", declared.signature),
                )
            }
            (Definition::Global(global), FuncOrDataId::Data(id)) => {
                match (global.thread_local, theirs.declarations().get_data_decl(id).tls) {
                    (true, false) => ("thread-local".into(), "plain data".into()),
                    (false, true) => ("plain data".into(), "thread-local".into()),
                    _ => continue,
                }
            }
            (Definition::Function(_), _) => ("a function".into(), "data".into()),
            (Definition::Global(_), _) => ("data".into(), "a function".into()),
            (Definition::Alias(_) | Definition::Removed, _) => continue,
        };
        let message =
            format!("`{}` is {here} here, but {there} in the Cranelift module", data.name);
        return Err(program.module.error_at(data.loc, message).into());
    }
    Ok(())
}

fn agree(
    program: &Program,
    symbol: Symbol,
    ours: &Signature,
    declared: &FunctionDeclaration,
) -> bool {
    let theirs = &declared.signature;
    // Defining an earlier program into the same module leaves imports with an empty signature, for the library
    // functions that its lowering called.
    let is_blank = declared.linkage == clif::Linkage::Import
        && *theirs == ir::Signature::new(CallConv::SystemV);
    // Clang declares a function so if it only takes its address.
    let is_placeholder = program.module.has_c_declarations() && *ours == Signature::default();
    if program.roles[symbol] == Role::Imported && (is_blank || is_placeholder) {
        return true;
    }
    let fits = |ours: &ir::Signature, is_variadic: bool| {
        // The user declares a variadic function with the arguments of one call.
        let fixed = if is_variadic {
            theirs.params.get(..ours.params.len())
        } else {
            Some(&theirs.params[..])
        };
        fixed.is_some_and(|fixed| same_values(&ours.params, fixed))
            && same_values(&ours.returns, &theirs.returns)
    };
    let mut spellings = [Some(machine_signature(program, ours)), plain_signature(program, ours)]
        .into_iter()
        .flatten();
    theirs.call_conv == CallConv::SystemV
        && spellings.any(|spelling| fits(&spelling, ours.fixed.is_some()))
}

/// A value for each register, and then whole words for the stack.
fn machine_signature(program: &Program, signature: &Signature) -> ir::Signature {
    Assignment::new(program.machine, signature).caller_signature(program.machine)
}

/// A value for each value, as a user would write it, if Cranelift then passes each where C does.
fn plain_signature(program: &Program, signature: &Signature) -> Option<ir::Signature> {
    let assignment = Assignment::new(program.machine, signature);
    let is_plain = |value: &Param| {
        matches!(value.abi, Abi::Plain | Abi::ZeroExtend | Abi::SignExtend)
            && !matches!(value.ty, Type::F80 | Type::F128)
            && (value.ty != Type::I128 || assignment.stack_size == 0)
    };
    let values = |list: &[Param]| {
        let plain = |value: &Param| is_plain(value).then(|| AbiParam::new(machine_type(value.ty)));
        list.iter().map(plain).collect::<Option<Vec<_>>>()
    };
    let (params, returns) = (values(&signature.params)?, values(&signature.results)?);
    let call_conv = CallConv::SystemV;
    assignment.result_memory.is_none().then_some(ir::Signature { params, returns, call_conv })
}

/// Sign and zero extensions are ignored, because code from Cranelift does not rely on them.
fn same_values(ours: &[AbiParam], theirs: &[AbiParam]) -> bool {
    let essence = |value: &AbiParam| (value.value_type, value.purpose);
    ours.iter().map(essence).eq(theirs.iter().map(essence))
}
