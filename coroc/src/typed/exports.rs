//! What a host needs to know of a module's generators and tasks, which lowering would forget.

use std::alloc::Layout;
use std::collections::HashMap;

use coro_ir::{
    Access, Body, Call, CallHints, Definition, Function, Linkage, Module, Name, Op, Protocol,
    Symbol, Type,
};

#[derive(Clone, Debug)]
pub(super) struct Export {
    pub protocol: Protocol,
    /// The function that takes storage for the frame and then the arguments. Only a coroutine has one.
    pub in_storage: Option<Name>,
    pub frame: Option<Layout>,
}

/// By name, the exported functions that state a protocol.
#[derive(Clone, Debug, Default)]
pub(crate) struct Exports(pub(super) HashMap<Name, Export>);

impl Exports {
    /// Also gives each coroutine among them its entry for the host's storage.
    pub fn prepare(module: &mut Module) -> Self {
        let exported =
            module.bodies().filter(|&(symbol, _)| !module[symbol].linkage.is_discardable());
        let protocols: Vec<_> = exported
            .filter_map(|(symbol, _)| Some((symbol, module.function(symbol)?.protocol.clone()?)))
            .collect();
        let export = |(symbol, protocol): (Symbol, Protocol)| {
            let in_storage = add_storage_entry(module, symbol).map(|it| module[it].name.clone());
            (module[symbol].name.clone(), Export { protocol, in_storage, frame: None })
        };
        Self(protocols.into_iter().map(export).collect())
    }

    /// Notes the frames that have been laid out. They are known only between split and cleanup.
    pub fn note_frames(&mut self, module: &Module) {
        for (name, export) in self.0.iter_mut().filter(|(_, export)| export.in_storage.is_some()) {
            let frame = module.lookup(name).and_then(|symbol| module.function(symbol)?.frame);
            let layout =
                frame.map(|it| Layout::from_size_align(it.size as usize, it.align as usize));
            export.frame = layout.and_then(Result::ok).or(export.frame);
        }
    }
}

fn add_storage_entry(module: &mut Module, coroutine: Symbol) -> Option<Symbol> {
    let data = &module[coroutine];
    let function = module.function(coroutine).filter(|function| function.is_coroutine)?;
    if data.linkage != Linkage::External {
        return None;
    }
    let (loc, mut body) = (data.loc, Body::default());
    let block = body.add_block();
    let storage = body.add_param(block, Type::Ptr);
    let mut operands = vec![body.symbol_address(coroutine)];
    operands.extend(function.signature.params.iter().map(|param| body.add_param(block, param.ty)));
    operands.push(storage);

    // Code that counts frames finds the creation site at the start of the storage, and this is none.
    let no_site = body.int(Type::I32, u32::MAX);
    body.append(block, Op::Store(Access::default()), &[no_site, storage], &[], loc);
    let (link, null) = (body.int(Type::I64, 8), body.null());
    let link = body.append(block, Op::PtrAdd, &[storage, link], &[Type::Ptr], loc);
    body.append(block, Op::Store(Access::default()), &[null, body[link].results[0]], &[], loc);
    let hints = CallHints::IN_STORAGE | CallHints::UNLINKED;
    let call = Call { hints, ..Call::new(function.signature.clone()) };
    let results: Vec<Type> = function.signature.results.iter().map(|result| result.ty).collect();
    let call = body.append(block, Op::Call(call), &operands, &results, loc);
    body.terminate(block, Op::Return, &body[call].results.clone(), Vec::new(), loc);

    let mut signature = (*function.signature).clone();
    signature.params.insert(0, Type::Ptr.into());
    let entry = Function { body: Some(Box::new(body)), ..Function::declared(signature) };
    let name = format!("{}.in_storage", data.name);
    let (visibility, comdat) = (data.visibility, data.comdat.clone());
    let entry = module.add(&name, Linkage::External, Definition::Function(entry));
    let data = &mut module[entry];
    (data.loc, data.visibility, data.comdat) = (loc, visibility, comdat);
    Some(entry)
}
