//! Refuses a function that is not valid in Cranelift.

use cranelift_codegen::ir::{self, ArgumentPurpose, BlockArg, Function};
use cranelift_codegen::settings::FlagsOrIsa;
use cranelift_codegen::verifier::verify_function;

use crate::marker;

/// What is wrong, and at which instruction if it is at one.
type Fault = (Option<ir::Inst>, String);

pub(crate) fn verify(function: &Function, flags: FlagsOrIsa) -> Result<(), Fault> {
    if function.layout.entry_block().is_none() {
        return Err((None, "it has no blocks".into()));
    }
    let Some(error) =
        verify_function(function, flags).err().and_then(|all| all.0.into_iter().next())
    else {
        return check_the_rest(function);
    };
    let inst = match error.location {
        ir::entities::AnyEntity::Inst(inst) => Some(inst),
        _ => None,
    };
    Err((inst, format!("Cranelift's verifier refuses {}: {}", error.location, error.message)))
}

/// What Cranelift's verifier lets through, at least when it has no target, and a later stage would panic at.
fn check_the_rest(function: &Function) -> Result<(), Fault> {
    let dfg = &function.dfg;
    check_signature(&function.signature).map_err(|fault| (None, fault))?;
    for inst in marker::insts(function) {
        if let Some(signature) = dfg.call_signature(inst) {
            check_signature(&dfg.signatures[signature]).map_err(|fault| (Some(inst), fault))?;
        }
        for entry in dfg.user_stack_map_entries(inst).unwrap_or_default() {
            if !function.sized_stack_slots.is_valid(entry.slot) {
                return Err((
                    Some(inst),
                    format!("a stack map names `{}`, which is no slot", entry.slot),
                ));
            }
        }
        let Some(table) = dfg.insts[inst].exception_table() else { continue };
        let table = &dfg.exception_tables[table];
        let payloads =
            dfg.signatures[table.signature()].call_conv.exception_payload_types(ir::types::I64);
        for arg in table.all_branches().iter().flat_map(|edge| edge.args(&dfg.value_lists)) {
            if matches!(arg, BlockArg::TryCallExn(position) if position as usize >= payloads.len())
            {
                return Err((Some(inst), format!("an exception has no payload `{arg}`")));
            }
        }
    }
    Ok(())
}

fn check_signature(signature: &ir::Signature) -> Result<(), String> {
    let has_sret = signature.uses_special_param(ArgumentPurpose::StructReturn);
    if signature.uses_special_return(ArgumentPurpose::StructReturn)
        || has_sret && !signature.returns.is_empty()
    {
        return Err(format!("`{signature}` has both `sret` and results"));
    }
    let is_ragged = |param: &ir::AbiParam| matches!(param.purpose, ArgumentPurpose::StructArgument(size) if size % 8 != 0);
    if signature.params.iter().any(is_ragged) {
        return Err(format!("`{signature}` has an `sarg` whose size is no multiple of 8"));
    }
    Ok(())
}
