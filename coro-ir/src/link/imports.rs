//! Checks that what each module expects of a function is what the function that it gets does.

use rustc_hash::FxHashMap;

use super::{conflict, strength};
use crate::{
    Abi, Definition, Function, Linkage, Module, Name, Param, Signature, SourceError, SymbolData,
};

/// One module's declaration or definition of a function that other modules see.
#[derive(Clone, Copy)]
struct View<'a> {
    module: &'a Module,
    data: &'a SymbolData,
    function: &'a Function,
}

impl View<'_> {
    /// The view that the others are held to ranks highest.
    fn rank(self) -> (u8, bool, bool) {
        let as_definition = if self.data.is_defined() { strength(self.data) } else { 0 };
        (as_definition, self.function.protocol.is_some(), !self.module.has_c_declarations())
    }

    fn accepts(self, chosen: Self) -> bool {
        let is_called_alike = is_called_alike(&self.function.signature, &chosen.function.signature);
        match (&self.function.protocol, &chosen.function.protocol) {
            (Some(expected), Some(stated)) => expected == stated && is_called_alike,
            // C++ can keep a protocol, but cannot state one.
            (Some(_), None) => chosen.module.has_c_declarations() && is_called_alike,
            // Neither says what the function is. Each module calls it as it declares it.
            (None, None) if !chosen.data.is_defined() => true,
            (None, _) => is_called_alike || self.module.has_c_declarations(),
        }
    }
}

pub(super) fn check(modules: &[Module]) -> Result<(), SourceError> {
    let mut chosen = FxHashMap::<&Name, View>::default();
    for view in modules.iter().flat_map(views) {
        let best = chosen.entry(&view.data.name).or_insert(view);
        if view.rank() > best.rank() {
            *best = view;
        }
    }
    for view in modules.iter().flat_map(views) {
        let chosen = chosen[&view.data.name];
        if !view.accepts(chosen) {
            let (own, other) = (describe(view.function), describe(chosen.function));
            let what = format!("is `{own}` here, but `{other}` in another module");
            return Err(conflict((view.module, view.data), (chosen.module, chosen.data), &what));
        }
    }
    Ok(())
}

fn views(module: &Module) -> impl Iterator<Item = View<'_>> {
    let shared = module.symbols().filter(|(_, data)| data.linkage != Linkage::Internal);
    shared.filter_map(move |(symbol, data)| {
        let named = if let Definition::Alias(target) = data.definition { target } else { symbol };
        Some(View { module, data, function: module.function(named)? })
    })
}

fn is_called_alike(one: &Signature, another: &Signature) -> bool {
    let sret = |it: &Signature| it.params.iter().position(|param| param.abi == Abi::StructReturn);
    one.passes_like(another) && sret(one) == sret(another)
}

fn describe(function: &Function) -> String {
    let listed = |values: &[Param]| {
        let words = values.iter().map(|value| match value.abi {
            Abi::StructReturn => format!("{} sret", value.ty),
            Abi::ByValue { size, align } => format!("{} byval({size}, {align})", value.ty),
            _ => value.ty.to_string(),
        });
        words.collect::<Vec<_>>()
    };
    let mut params = listed(&function.signature.params);
    params.extend(function.signature.fixed.map(|_| "...".to_owned()));
    let params = params.join(", ");
    match (&function.protocol, &listed(&function.signature.results)[..]) {
        (Some(protocol), [handle]) if handle == "ptr" => format!("({params}) {protocol}"),
        (_, []) => format!("({params})"),
        (_, [only]) => format!("({params}) -> {only}"),
        (_, several) => format!("({params}) -> ({})", several.join(", ")),
    }
}
