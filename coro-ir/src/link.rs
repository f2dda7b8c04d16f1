//! Joins several modules into one, by the rules of a static linker.

mod imports;

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::{
    Body, Clause, Const, Definition, File, FunctionHints, Hook, Linkage, Loc, Module, Name, Op,
    SourceError, Symbol, SymbolData,
};

/// Links modules in order. Of equivalent definitions, and of COMDAT groups of one name, the first is kept. An
/// internal symbol whose name is taken gets a suffix.
pub fn link(modules: Vec<Module>) -> Result<Module, SourceError> {
    imports::check(&modules)?;
    let mut modules = modules.into_iter();
    let mut linked = modules.next().unwrap_or_default();
    let mut groups = groups_of(&linked);
    for module in modules {
        let own_groups = groups_of(&module);
        merge(&mut linked, module, &groups)?;
        groups.extend(own_groups);
    }
    // Not before the end, as any later module may take the place of a weak alias.
    bypass_aliases(&mut linked)?;
    Ok(linked)
}

/// Adds a module whose definitions are all internal, and gives the place of each of its symbols. Its declarations
/// yield to whatever the first module says of them.
pub fn absorb(linked: &mut Module, mut other: Module) -> impl Fn(Symbol) -> Symbol + use<> {
    let mut renaming = Renaming::default();
    for (file, path) in other.files() {
        renaming.files[file] = Some(linked.add_file(path));
    }
    let mut arrivals = Vec::new();
    for (symbol, data) in other.symbols() {
        let known = linked.lookup(&data.name).filter(|_| !data.is_defined());
        let place =
            known.unwrap_or_else(|| linked.add(&data.name, data.linkage, data.definition.clone()));
        renaming.symbols[symbol] = Some(place);
        arrivals.extend(known.is_none().then_some((symbol, place)));
    }
    for (symbol, place) in arrivals {
        let mut definition = std::mem::replace(&mut other[symbol].definition, Definition::Removed);
        renaming.apply(&mut definition);
        (linked[place].loc, linked[place].definition) =
            (renaming.loc(other[symbol].loc), definition);
    }
    move |symbol| renaming.symbols[symbol].expect("it was a symbol of that module")
}

/// Makes every definition internal that `keep` does not claim, as is right when no other code can name it.
///
/// A COMDAT group with a claimed member stays whole, since another copy may replace it. The others are dissolved.
pub fn internalize(module: &mut Module, keep: impl Fn(&SymbolData) -> bool) {
    let claimed = module.symbols().filter(|(_, data)| keep(data));
    let kept_groups: FxHashSet<&Name> =
        claimed.filter_map(|(_, data)| data.comdat.as_ref()).collect();
    let is_kept = |data: &SymbolData| {
        keep(data) || data.comdat.as_ref().is_some_and(|group| kept_groups.contains(group))
    };
    // The real definition of an `available_externally` symbol, and so its address, is elsewhere.
    let is_ours =
        |data: &SymbolData| data.is_defined() && data.linkage != Linkage::AvailableExternally;
    let symbols: Vec<Symbol> = module
        .symbols()
        .filter(|(_, data)| is_ours(data) && !is_kept(data))
        .map(|(symbol, _)| symbol)
        .collect();
    let mut removed = FxHashSet::default();
    for symbol in symbols {
        let data = &mut module[symbol];
        (data.linkage, data.comdat, data.interposable) = (Linkage::Internal, None, false);
        if let Definition::Alias(_) = data.definition {
            module.remove(symbol);
            removed.insert(symbol);
        }
    }
    // Nothing can take the place of such an alias any more, so a hook that it was the key of always runs.
    for hook in module.constructors.iter_mut().chain(&mut module.destructors) {
        hook.key = hook.key.filter(|key| !removed.contains(key));
    }
}

fn groups_of(module: &Module) -> FxHashSet<Name> {
    module.symbols().filter_map(|(_, data)| data.comdat.clone()).collect()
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

/// `groups` names the COMDAT groups that `linked` has.
fn merge(
    linked: &mut Module,
    mut other: Module,
    groups: &FxHashSet<Name>,
) -> Result<(), SourceError> {
    merge_triples(linked, &other)?;
    linked.is_from_llvm |= other.is_from_llvm;
    for warning in std::mem::take(&mut other.warnings) {
        linked.warn(warning);
    }
    let mut renaming = Renaming::default();
    for (file, path) in other.files() {
        renaming.files[file] = Some(linked.add_file(path));
    }
    let (mut arrivals, mut losers) = (Vec::new(), FxHashSet::default());
    for (symbol, data) in other.symbols() {
        let is_later_copy = data.comdat.as_ref().is_some_and(|group| groups.contains(group));
        let (place, wins) = place_of(linked, &other, data, is_later_copy)?;
        renaming.symbols[symbol] = Some(place);
        // An internal member of a discarded group comes along, but stays only if something names it.
        let is_discarded = is_later_copy && data.linkage == Linkage::Internal;
        if !is_discarded {
            linked[place].retention = linked[place].retention.max(data.retention);
        }
        if is_discarded || !wins {
            losers.insert(symbol);
        }
        if wins {
            arrivals.push((symbol, place));
        } else {
            keep_what_is_said(&mut linked[place].definition, &data.definition);
        }
    }
    let replaced: FxHashSet<Symbol> = arrivals.iter().map(|&(_, place)| place).collect();
    linked.drop_hooks(|key| replaced.contains(&key));
    other.drop_hooks(|key| losers.contains(&key));
    for (symbol, place) in arrivals {
        let data = &mut other[symbol];
        let mut definition = std::mem::replace(&mut data.definition, Definition::Removed);
        renaming.apply(&mut definition);
        let kept = &mut linked[place];
        keep_what_is_said(&mut definition, &kept.definition);
        (kept.linkage, kept.loc, kept.definition) =
            (data.linkage, renaming.loc(data.loc), definition);
        (kept.interposable, kept.comdat) = (data.interposable, data.comdat.take());
    }
    linked.constructors.extend(other.constructors.into_iter().map(|hook| renaming.hook(hook)));
    linked.destructors.extend(other.destructors.into_iter().map(|hook| renaming.hook(hook)));
    Ok(())
}

/// Carries over what the losing module says of a function that is still to be found elsewhere.
fn keep_what_is_said(winner: &mut Definition, loser: &Definition) {
    let (Definition::Function(winner), Definition::Function(loser)) = (winner, loser) else {
        return;
    };
    if winner.body.is_some() {
        return;
    }
    winner.protocol = winner.protocol.take().or(loser.protocol.clone());
    // A front end that took it for the library's has given it the library's effects.
    if (loser.hints - winner.hints).contains(FunctionHints::NO_BUILTIN) {
        winner.hints |= FunctionHints::NO_BUILTIN;
        winner.effects &= loser.effects;
    }
}

/// The symbol of `linked` that one of `other` becomes, and whether it brings its definition there.
fn place_of(
    linked: &mut Module,
    other: &Module,
    data: &SymbolData,
    is_later_copy: bool,
) -> Result<(Symbol, bool), SourceError> {
    let namesake = linked.lookup(&data.name).filter(|_| data.linkage != Linkage::Internal);
    let Some(place) = namesake.filter(|&place| linked[place].linkage != Linkage::Internal) else {
        if let Some(internal) = namesake {
            linked.rename(internal, &format!("{}.local", data.name));
        }
        let place = linked.add(&data.name, data.linkage, Definition::Removed);
        linked[place].visibility = data.visibility;
        return Ok((place, true));
    };
    let earlier = &linked[place];
    let shares_group = is_later_copy && earlier.comdat == data.comdat;
    let is_strong = |data: &SymbolData| data.is_defined() && data.linkage == Linkage::External;
    let clash = match (&earlier.definition, &data.definition) {
        _ if is_strong(earlier) && is_strong(data) && !shares_group => "is defined twice",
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
            let is_stronger = strength(data) > strength(earlier);
            let kept = &mut linked[place];
            kept.visibility = kept.visibility.max(data.visibility);
            if shares_group && is_stronger {
                // The first copy now has to stay for whoever relies on the second.
                kept.linkage = data.linkage;
            }
            return Ok((place, is_stronger && !shares_group));
        }
    };
    Err(conflict((other, data), (linked, earlier), clash))
}

/// An error at one symbol, whose help points to its namesake.
fn conflict(at: (&Module, &SymbolData), other: (&Module, &SymbolData), what: &str) -> SourceError {
    let error = at.0.error_at(at.1.loc, format!("`{}` {what}", at.1.name));
    let (module, Loc { file, line, .. }) = (other.0, other.1.loc);
    match file.expand() {
        Some(file) => error.with_help(format!("the other is at {}:{line}", module.file_name(file))),
        None => error,
    }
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
        // A key stays an alias: a later link may replace the target and keep the alias, or the reverse.
        for hook in module.constructors.iter_mut().chain(&mut module.destructors) {
            renaming.rename(&mut hook.function);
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

    fn hook(&self, hook: Hook) -> Hook {
        let key = hook.key.map(|key| self.symbol(key));
        Hook { function: self.symbol(hook.function), key, ..hook }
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
