//! The few pieces of inline assembly that libraries use and that have a meaning in the IR.

use coro_ir::{Intrinsic, Type};

use super::calls::Site;
use super::{Translator, Typed};
use crate::cursor::{name_from, unescape};
use crate::fault::{Result, shown};

impl<'s> Translator<'_, 's> {
    pub(super) fn assembly(
        &mut self,
        code: &[u8],
        constraints: &[u8],
        site: &Site<'s>,
    ) -> Result<Typed> {
        let refusal = || {
            self.unsupported(format!(
                "inline assembly (`{}`)",
                shown(&unescape(code)).replace("$$", "$").trim()
            ))
        };
        let text = name_from(code).to_ascii_lowercase();
        let words: Vec<&str> =
            text.split([' ', '\t', '\n', ';']).filter(|word| !word.is_empty()).collect();
        let intrinsic = match words[..] {
            [] | ["nop"] => None,
            ["pause" | "yield" | "isb"] | ["rep", "nop"] => Some(Intrinsic::Pause),
            ["int3"] | ["int", "$$3"] => Some(Intrinsic::DebugTrap),
            _ => return Err(refusal()),
        };
        let result = passed_through(&name_from(constraints), site).ok_or_else(refusal)?;
        if self
            .unit
            .types
            .scalars(site.result.ty, self.at)?
            .iter()
            .map(|scalar| scalar.ty)
            .ne(result.values.iter().map(|&value| self.body.ty(value)))
        {
            return Err(self.unsupported("inline assembly that changes a value's type"));
        }
        // Empty assembly is a barrier: it may read and write whatever it can reach.
        let mut observed: Vec<_> = site.args.iter().flat_map(|arg| arg.values.clone()).collect();
        observed.retain(|&value| self.body.ty(value) == Type::Ptr);
        if observed.is_empty() && intrinsic.is_none() {
            observed.push(self.body.null());
        }
        for pointer in observed {
            self.perform(Intrinsic::Observe, &[pointer]);
        }
        if let Some(intrinsic) = intrinsic {
            self.perform(intrinsic, &[]);
        }
        Ok(result)
    }
}

/// The result of assembly that changes no register: each output is the input that is tied to it.
fn passed_through(constraints: &str, site: &Site<'_>) -> Option<Typed> {
    let (mut outputs, mut args) = (Vec::new(), site.args.iter());
    for (position, constraint) in constraints.split(',').enumerate() {
        if constraint.is_empty() || constraint.starts_with('~') {
            continue;
        }
        if constraint.starts_with('=') && !constraint.contains('*') {
            outputs.push((position, None));
            continue;
        }
        let (arg, tie) = (args.next()?, constraint.split('|').next()?.parse().ok());
        if let Some((_, input)) = outputs.iter_mut().find(|(output, _)| Some(*output) == tie) {
            *input = Some(arg);
        }
    }
    let mut result = Typed { ty: site.result.ty, ..Typed::void() };
    for (_, input) in outputs {
        result.values.extend_from_slice(&input?.values);
    }
    Some(result)
}
