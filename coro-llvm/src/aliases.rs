//! Aliases. The IR's code names an alias's target in its stead.
//!
//! That is wrong where the alias or its target is weak, since another file may replace just one of the two. It is
//! also wrong for a local or hidden alias of an interposable target, as that alias always means this file's
//! definition. Such an alias becomes a copy of its function if its own file calls it, and has no other use there.
//!
//! An alias that is itself interposable is copied likewise, but vtables hold such aliases, so its other uses name
//! the target.

use coro_ir::{Const, Definition, Function, Linkage, Symbol, Type};
use rustc_hash::FxHashMap;

use crate::constants::Constant;
use crate::cursor::{Cursor, Id};
use crate::fault::{Result, malformed};
use crate::lines::Lines;
use crate::symbols::Prefix;
use crate::unit::{Target, Unit};

#[derive(Clone, Copy)]
pub struct Alias<'s> {
    pub id: Id<'s>,
    pub prefix: Prefix,
    pub lines: Lines,
    pub target: Cursor<'s>,
}

impl<'s> Unit<'s> {
    pub fn resolve_aliases(&mut self, aliases: &[Alias<'s>]) -> Result<()> {
        let mut unvisited: FxHashMap<Id<'s>, Alias<'s>> =
            aliases.iter().map(|&alias| (alias.id, alias)).collect();
        for first in aliases {
            // An alias may name one that comes later.
            let (mut chain, mut next) = (Vec::new(), Some(first.id));
            while let Some(alias) = next.and_then(|id| unvisited.remove(&id)) {
                next = alias.target.clone().id(b'@').ok();
                chain.push(alias);
            }
            chain.into_iter().rev().try_for_each(|alias| self.resolve_alias(alias))?;
        }
        Ok(())
    }

    fn resolve_alias(&mut self, alias: Alias<'s>) -> Result<()> {
        let Alias { id, prefix, lines, mut target } = alias;
        let at = target.position();
        let named = target.clone().id(b'@').ok().and_then(|named| self.targets.get(named));
        if let Some(refused @ Target::Refused(_)) = named {
            self.targets.insert(id, refused);
            return Ok(());
        }
        let Constant::Known(Const::Symbol(symbol, offset)) =
            self.scalar_constant(&mut target, Type::Ptr.into(), 0)?
        else {
            return Err(malformed(at, "an alias must name a function or a global"));
        };
        let is_replaceable = self.module[symbol].is_replaceable();
        let is_local = prefix.linkage == Linkage::Internal;
        let own = (offset == 0 && (!is_local || is_replaceable))
            .then(|| self.add_symbol(id, prefix, lines, Definition::Alias(symbol)));
        let is_own_replaceable = own.is_some_and(|alias| self.module[alias].is_replaceable());
        let target = if [prefix.linkage, self.module[symbol].linkage].contains(&Linkage::Weak) {
            Target::Refused("the address of the weak alias")
        } else if is_replaceable && !is_own_replaceable {
            Target::Refused("the address of an interposable symbol's local alias")
        } else {
            Target::Address(symbol, offset)
        };
        if let Some(alias) = own {
            if !is_local {
                self.module[alias].comdat = self.module[symbol].comdat.clone();
            }
            if (is_own_replaceable || is_replaceable) && self.module.function(symbol).is_some() {
                self.weak_aliases.insert(id, (alias, self.pending[symbol].clone()));
            }
        }
        self.targets.insert(id, target);
        Ok(())
    }

    /// Reads the callee of a call, if it is an alias that may part from its function.
    #[inline]
    pub fn weak_callee(&mut self, cursor: &mut Cursor<'s>) -> Option<Symbol> {
        if self.weak_aliases.is_empty() {
            return None;
        }
        let mut ahead = *cursor;
        let (alias, pending) = self.weak_aliases.get_mut(&ahead.id(b'@').ok()?)?;
        let (alias, pending) = (*alias, pending.take());
        if let Definition::Alias(target) = self.module[alias].definition {
            let Function { ref signature, hints, align, .. } = *self.module.function(target)?;
            let copy =
                Function { signature: signature.clone(), hints, align, ..Function::default() };
            self.module[alias].definition = Definition::Function(copy);
            self.pending[alias] = pending;
            // An exported alias has been queued before, when it had no body to read.
            self.reach(alias);
            self.queue.push(alias);
        }
        *cursor = ahead;
        Some(alias)
    }
}
