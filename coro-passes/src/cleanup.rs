//! Removes the last coroutine operations, so that the back end needs to know of none.

use coro_ir::cfg::Cfg;
use coro_ir::{
    Annotation, Body, Definition, Effects, Function, Global, Initializer, Intrinsic, Linkage, Loc,
    Module, Op, Relocation, Signature, SourceError, Symbol, Type, header,
};

use crate::analysis::operands::looks_up_resume;
use crate::edit::handles::{call_through_headers, lower_handle_operations};
use crate::edit::{defined_functions, rewrite_insts, with_body};

pub(crate) fn run(module: &mut Module) -> Result<(), SourceError> {
    let unsplit = module.symbols().find(|&(symbol, data)| {
        data.is_defined() && module.function(symbol).is_some_and(|function| function.is_coroutine)
    });
    if let Some((_, data)) = unsplit {
        return Err(
            module.error_at(data.loc, format!("`{}` has to be split before cleanup", data.name))
        );
    }
    let uses_noop = module
        .bodies()
        .any(|(_, body)| body.live_insts().any(|inst| body[inst].is(Intrinsic::CoroNoop)));
    let noop = uses_noop.then(|| define_noop_frame(module));
    for symbol in defined_functions(module) {
        with_body(module, symbol, |_, body| {
            body.remove_unreachable_blocks(&Cfg::new(body));
            lower_handle_operations(body);
            call_through_headers(body);
            lower(body, noop);
        });
        if let Some(function) = module.function_mut(symbol) {
            function.frame = None;
        }
    }
    module.remove_unreachable_symbols();
    Ok(())
}

fn lower(body: &mut Body, noop: Option<Symbol>) {
    for slot in body.slots.values_mut() {
        (slot.frame, slot.outside_frame) = (None, false);
    }
    rewrite_insts(body, |out, inst| {
        let data = &out.body[inst];
        let lowered = match (&data.op, noop) {
            (Op::Intrinsic(Intrinsic::CoroSubfnAddr), _) => {
                let offset =
                    if looks_up_resume(out.body, data) { header::RESUME } else { header::DESTROY };
                out.load(Type::Ptr, data.args[0], offset.into())
            }
            (Op::Intrinsic(Intrinsic::CoroNoop), Some(noop)) => out.body.symbol_address(noop),
            (Op::Intrinsic(Intrinsic::CoroFrame), _) => data.args[0],
            (Op::Intrinsic(Intrinsic::CoroDead), _) => return,
            (Op::Annotate(kind, tag), _) => {
                let annotation = Annotation {
                    value: data.args[0],
                    kind: *kind,
                    tag: tag.clone(),
                    loc: data.loc,
                };
                out.body.annotations.push(annotation);
                out.body[inst].args[0]
            }
            _ => return out.keep(inst),
        };
        out.stand_for(inst, lowered);
    });
    body.resolve_aliases();
}

fn define_noop_frame(module: &mut Module) -> Symbol {
    let mut body = Body::default();
    let entry = body.add_block();
    body.add_param(entry, Type::Ptr);
    body.terminate(entry, Op::Return, &[], Vec::new(), Loc::default());
    let function = Function {
        effects: Effects::NO_UNWIND,
        body: Some(body.into()),
        ..Function::declared(Signature::tail())
    };
    let symbol = module.add("coro.noop.resume", Linkage::Internal, Definition::Function(function));
    let relocations = [header::RESUME, header::DESTROY].map(|offset| Relocation {
        offset: offset as u64,
        symbol,
        addend: 0,
    });
    let initializer = Some(Initializer { bytes: Vec::new(), relocations: relocations.into() });
    let frame = Global {
        size: header::SIZE,
        align: Type::Ptr.align(),
        constant: true,
        thread_local: false,
        initializer,
    };
    module.add("coro.noop.frame", Linkage::Internal, Definition::Global(frame))
}
