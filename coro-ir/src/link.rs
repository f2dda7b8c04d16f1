//! Joins several modules into one, by the rules of a static linker.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;

use crate::{
    Body, Clause, Const, Definition, File, Linkage, Loc, Module, Op, SourceError, Symbol,
    SymbolData,
};

/// Links modules in order. Of equivalent definitions the first is kept, and an internal symbol whose name is
/// taken gets a suffix.
pub fn link(modules: Vec<Module>) -> Result<Module, SourceError> {
    let mut modules = modules.into_iter();
    let mut linked = modules.next().unwrap_or_default();
    for module in modules {
        merge(&mut linked, module)?;
    }
    // Not before the end, as any later module may take the place of a weak alias.
    bypass_aliases(&mut linked)?;
    Ok(linked)
}

/// Makes every definition internal that `keep` does not claim, as is right when no other code can name it.
pub fn internalize(module: &mut Module, keep: impl Fn(&SymbolData) -> bool) {
    // The real definition of an `available_externally` symbol, and so its address, is elsewhere.
    let is_ours =
        |data: &SymbolData| data.is_defined() && data.linkage != Linkage::AvailableExternally;
    let symbols: Vec<Symbol> = module
        .symbols()
        .filter(|(_, data)| is_ours(data) && !keep(data))
        .map(|(symbol, _)| symbol)
        .collect();
    for symbol in symbols {
        match module[symbol].definition {
            Definition::Alias(_) => module.remove(symbol),
            _ => module[symbol].linkage = Linkage::Internal,
        }
    }
}

/// Of two symbols of one name, the stronger stays.
fn strength(data: &SymbolData) -> u8 {
    match (data.is_defined(), data.linkage) {
        (false, Linkage::Weak) => 0,
        (false, _) => 1,
        (true, Linkage::AvailableExternally) => 2,
        (true, Linkage::LinkOnceOdr) => 3,
        (true, Linkage::Weak | Linkage::WeakOdr) => 4,
        (true, Linkage::External | Linkage::Internal) => 5,
    }
}

fn merge(linked: &mut Module, mut other: Module) -> Result<(), SourceError> {
    merge_triples(linked, &other)?;
    let mut renaming = Renaming::default();
    for (file, path) in other.files() {
        renaming.files[file] = Some(linked.add_file(path));
    }
    let mut arrivals = Vec::new();
    for (symbol, data) in other.symbols() {
        let (place, wins) = place_of(linked, &other, data)?;
        renaming.symbols[symbol] = Some(place);
        if wins {
            arrivals.push((symbol, place));
        }
    }
    for (symbol, place) in arrivals {
        let data = &mut other[symbol];
        let mut definition = std::mem::replace(&mut data.definition, Definition::Removed);
        renaming.apply(&mut definition);
        let kept = &mut linked[place];
        (kept.linkage, kept.loc, kept.definition) =
            (data.linkage, renaming.loc(data.loc), definition);
    }
    let renamed = |(priority, symbol)| (priority, renaming.symbol(symbol));
    linked.constructors.extend(other.constructors.into_iter().map(renamed));
    linked.destructors.extend(other.destructors.into_iter().map(renamed));
    Ok(())
}

/// The symbol of `linked` that one of `other` becomes, and whether it brings its definition there.
fn place_of(
    linked: &mut Module,
    other: &Module,
    data: &SymbolData,
) -> Result<(Symbol, bool), SourceError> {
    let namesake = linked.lookup(&data.name).filter(|_| data.linkage != Linkage::Internal);
    let Some(place) = namesake.filter(|&place| linked[place].linkage != Linkage::Internal) else {
        if let Some(internal) = namesake {
            linked.rename(internal, &format!("{}.local", data.name));
        }
        let place = linked.add(&data.name, data.linkage, Definition::Removed);
        linked[place].hidden = data.hidden;
        return Ok((place, true));
    };
    let earlier = &linked[place];
    let clash = match (&earlier.definition, &data.definition) {
        _ if [earlier, data]
            .iter()
            .all(|data| data.is_defined() && data.linkage == Linkage::External) =>
        {
            "is defined twice"
        }
        (Definition::Function(_), Definition::Global(_))
        | (Definition::Global(_), Definition::Function(_)) => {
            "is a function in one file and a global in another"
        }
        (Definition::Global(one), Definition::Global(another))
            if one.thread_local != another.thread_local =>
        {
            "is thread-local in one file and not in another"
        }
        _ => {
            let wins = strength(data) > strength(earlier);
            linked[place].hidden |= data.hidden;
            return Ok((place, wins));
        }
    };
    let error = other.error_at(data.loc, format!("`{}` {clash}", data.name));
    Err(match earlier.loc.file.expand() {
        Some(file) => error.with_help(format!(
            "the other is at {}:{}",
            linked.file_name(file),
            earlier.loc.line
        )),
        None => error,
    })
}

fn merge_triples(linked: &mut Module, other: &Module) -> Result<(), SourceError> {
    // The vendor, which may be left out, makes no difference.
    let essence = |triple: &str| {
        let mut parts = triple.split('-');
        (parts.next().map(str::to_owned), parts.any(|part| part == "linux"))
    };
    match (&linked.triple, &other.triple) {
        (Some(one), Some(another)) if essence(one) != essence(another) => {
            let message = format!("this file is made for {another}, and an earlier one for {one}");
            let file = other.files().next().map(|(_, path)| path.clone());
            Err(SourceError { file, ..SourceError::new(message) })
        }
        (Some(_), _) => Ok(()),
        (None, _) => {
            linked.triple.clone_from(&other.triple);
            Ok(())
        }
    }
}

/// Code names an alias's target, but what one file declares may turn out to be another's alias.
fn bypass_aliases(module: &mut Module) -> Result<(), SourceError> {
    let mut renaming = Renaming::default();
    let symbols: Vec<Symbol> = module.symbols().map(|(symbol, _)| symbol).collect();
    let mut has_alias = false;
    for &symbol in &symbols {
        let (mut target, mut passed) = (symbol, Vec::new());
        while let Definition::Alias(next) = module[target].definition {
            passed.push(target);
            target = renaming.symbols[target].unwrap_or(next);
            if passed.len() > symbols.len() {
                let data = &module[symbol];
                return Err(
                    module.error_at(data.loc, format!("the alias `{}` leads to itself", data.name))
                );
            }
        }
        has_alias |= !passed.is_empty();
        passed.into_iter().for_each(|alias| renaming.symbols[alias] = Some(target));
    }
    if has_alias {
        symbols.into_iter().for_each(|symbol| renaming.apply(&mut module[symbol].definition));
        for (_, symbol) in module.constructors.iter_mut().chain(&mut module.destructors) {
            *symbol = renaming.symbol(*symbol);
        }
    }
    Ok(())
}

/// What is not listed stays as it is.
#[derive(Default)]
struct Renaming {
    symbols: SecondaryMap<Symbol, Option<Symbol>>,
    files: SecondaryMap<File, Option<File>>,
}

impl Renaming {
    fn symbol(&self, symbol: Symbol) -> Symbol {
        self.symbols[symbol].unwrap_or(symbol)
    }

    fn rename(&self, symbol: &mut Symbol) {
        *symbol = self.symbol(*symbol);
    }

    fn loc(&self, loc: Loc) -> Loc {
        Loc { file: loc.file.map(|file| self.files[file].unwrap_or(file)).into(), ..loc }
    }

    fn apply(&self, definition: &mut Definition) {
        match definition {
            Definition::Function(function) => {
                if let Some(frame) = &mut function.frame {
                    self.rename(&mut frame.resume);
                    self.rename(&mut frame.destroy);
                }
                function.body.iter_mut().for_each(|body| self.apply_to_body(body));
            }
            Definition::Global(global) => {
                let relocations =
                    global.initializer.iter_mut().flat_map(|data| &mut data.relocations);
                relocations.for_each(|relocation| self.rename(&mut relocation.symbol));
            }
            Definition::Alias(target) => self.rename(target),
            Definition::Removed => {}
        }
    }

    fn apply_to_body(&self, body: &mut Body) {
        body.map_constants(|constant| match constant {
            Const::Symbol(symbol, offset) => Const::Symbol(self.symbol(symbol), offset),
            other => other,
        });
        for inst in body.insts.values_mut() {
            inst.loc = self.loc(inst.loc);
            let Op::LandingPad(pad) = &mut inst.op else { continue };
            let types = Arc::make_mut(pad).clauses.iter_mut().flat_map(|clause| match clause {
                Clause::Catch(caught) => caught.as_mut_slice(),
                Clause::Filter(allowed) => allowed,
            });
            types.for_each(|symbol| self.rename(symbol));
        }
        let frames = body.slots.values_mut().filter_map(|slot| slot.frame.as_mut());
        frames.for_each(|frame| self.rename(&mut frame.coroutine));
        body.inlined_calls.values_mut().for_each(|call| call.loc = self.loc(call.loc));
        body.annotations
            .iter_mut()
            .for_each(|annotation| annotation.loc = self.loc(annotation.loc));
    }
}
