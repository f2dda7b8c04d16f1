//! Unwinding in two phases, and the matching of an exception's type against a landing pad.

use coro_ir::{Clause, Edge, Effects, EntityRef, InstData, LandingPad, Op, Symbol, Type};

use crate::FaultCode::EffectViolated;
use crate::host::standard_base;
use crate::machine::{Machine, Step, Stop, fault, not_modelled};
use crate::memory::Kind;
use crate::scalar::Scalar;

/// What a landing pad gives for a catch of this type, or of everything.
pub(crate) fn selector_of(caught: Option<Symbol>) -> Scalar {
    Scalar::new(caught.map_or(1, |symbol| symbol.index() as u32 + 2))
}

/// How many base classes one match may visit. A corrupt `type_info` could otherwise lead round in a circle.
const MAX_BASES: usize = 4096;

impl<'m> Machine<'m> {
    /// The call that waits at this depth, and its landing pad.
    fn handler_at(&self, depth: usize) -> Option<(&'m InstData, &'m InstData, &'m LandingPad)> {
        let body = self.stack[depth].code.body;
        let call = &body[self.stack[depth].inst()];
        let edge = call.has_handler().then(|| &call.edges[Edge::UNWIND])?;
        let landing = &body[body[edge.block].insts[0]];
        match &landing.op {
            Op::LandingPad(pad) => Some((call, landing, pad)),
            _ => None,
        }
    }

    /// Throws from the innermost call's current instruction. With no catch anywhere, no cleanup runs.
    pub fn throw(&mut self, exception: u64) -> Step {
        for depth in (0..self.stack.len()).rev() {
            if let Some((_, _, pad)) = self.handler_at(depth)
                && self.select_clause(pad, exception)?.is_some()
            {
                return self.unwind(exception);
            }
        }
        Err(uncaught())
    }

    /// `rethrow`: leaves the innermost call.
    pub fn go_on_unwinding(&mut self, exception: u64) -> Step {
        self.unwind_out_of_call()?;
        self.unwind(exception)
    }

    fn unwind(&mut self, exception: u64) -> Step {
        while let Some(depth) = self.stack.len().checked_sub(1) {
            self.burn(1)?;
            let body = self.top().code.body;
            if let Op::Call(call) = &body[self.top().inst()].op
                && !call.effects.may_unwind()
            {
                return Err(fault(EffectViolated, "an exception leaves a `nounwind` call"));
            }
            if let Some((call, landing, pad)) = self.handler_at(depth)
                && let Some(selector) =
                    self.select_clause(pad, exception)?.or(pad.cleanup.then_some(Scalar::ZERO))
            {
                self.take_edge(call, Edge::UNWIND)?;
                return self.finish(landing, &[Scalar::new(exception), selector]);
            }
            self.unwind_out_of_call()?;
        }
        Err(uncaught())
    }

    fn unwind_out_of_call(&mut self) -> Step {
        let top = self.top();
        // A coroutine's effects are those of the call that makes it.
        if top.code.function.effects.contains(Effects::NO_UNWIND)
            && top.run.is_none_or(|run| run.in_ramp)
        {
            let name = &self.module[top.code.symbol].name;
            return Err(fault(
                EffectViolated,
                format!("an exception leaves `{name}`, which is `nounwind`"),
            ));
        }
        self.pop_call(&mut []).map(drop)
    }

    /// The selector of the first clause that takes the exception.
    fn select_clause(&mut self, pad: &LandingPad, exception: u64) -> Step<Option<Scalar>> {
        for clause in &pad.clauses {
            match clause {
                &Clause::Catch(caught) => {
                    let object = match caught {
                        Some(caught) => self.view_as(exception, caught)?,
                        None => Some(exception),
                    };
                    if let Some(object) = object {
                        self.exception(exception)?.caught_as = object;
                        return Ok(Some(selector_of(caught)));
                    }
                }
                Clause::Filter(allowed) => {
                    let mut passes = false;
                    for &ty in allowed {
                        passes |= self.view_as(exception, ty)?.is_some();
                    }
                    if !passes {
                        return Ok(Some(Scalar::signed(Type::I32, -1)));
                    }
                }
            }
        }
        Ok(None)
    }

    /// What a catch of this type gets, if it takes the exception.
    fn view_as(&mut self, exception: u64, caught: Symbol) -> Step<Option<u64>> {
        let (thrown, wanted) = (self.exception(exception)?.type_info, self.address_of(caught)?);
        let is_pointer = |name: &str| name.starts_with("_ZTIP");
        let thrown_name = self.name_at(thrown);
        if is_pointer(&self.module[caught].name)
            && (is_pointer(thrown_name) || thrown_name == "_ZTIDn")
        {
            if thrown != wanted {
                return Err(not_modelled("the conversion of a thrown pointer"));
            }
            return Ok(Some(self.peek(exception, 0, Type::Ptr)?));
        }
        let mut pending = vec![(thrown, exception)];
        for _ in 0..MAX_BASES {
            let Some((type_info, object)) = pending.pop() else { return Ok(None) };
            let class = self.name_at(type_info).strip_prefix("_ZTI");
            let mut lineage =
                std::iter::successors(class.and_then(standard_base), |&class| standard_base(class));
            if type_info == wanted
                || lineage.any(|base| self.module[caught].name.strip_prefix("_ZTI") == Some(base))
            {
                return Ok(Some(object));
            }
            self.push_public_bases(type_info, object, &mut pending)?;
        }
        Err(not_modelled("a catch among so many base classes"))
    }

    /// Reads a `type_info` as the Itanium C++ ABI lays it out.
    fn push_public_bases(
        &mut self,
        type_info: u64,
        object: u64,
        bases: &mut Vec<(u64, u64)>,
    ) -> Step {
        if let Ok(Kind::Foreign(symbol)) = self.memory.find(type_info).map(|object| object.kind) {
            let name = &*self.module[symbol].name;
            let is_fundamental = name.len() <= "_ZTIDn".len() || name.starts_with("_ZTIP");
            if is_fundamental
                || name == "_ZTISt9exception"
                || name.strip_prefix("_ZTI").and_then(standard_base).is_some()
            {
                return Ok(());
            }
            return Err(not_modelled(format!("the type `{name}`")));
        }
        let vtable = self.peek(type_info, 0, Type::Ptr)?;
        match self.name_at(vtable) {
            "_ZTVN10__cxxabiv120__si_class_type_infoE" => {
                bases.push((self.peek(type_info, 16, Type::Ptr)?, object));
            }
            "_ZTVN10__cxxabiv121__vmi_class_type_infoE" => {
                for index in 0..self.peek(type_info, 20, Type::I32)? as i64 {
                    let base = self.peek(type_info, 24 + 16 * index, Type::Ptr)?;
                    let flags = self.peek(type_info, 32 + 16 * index, Type::I64)? as i64;
                    let (is_virtual, is_public, mut offset) =
                        (flags & 1 != 0, flags & 2 != 0, flags >> 8);
                    if is_virtual {
                        let vtable = self.peek(object, 0, Type::Ptr)?;
                        offset = self.peek(vtable, offset, Type::I64)? as i64;
                    }
                    if is_public {
                        bases.push((base, object.wrapping_add_signed(offset)));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn peek(&mut self, address: u64, offset: i64, ty: Type) -> Step<u64> {
        self.load_word(Scalar::new(address).offset(offset), ty, "a part of an exception's type")
    }

    /// The name of the global that an address points into, or nothing.
    pub fn name_at(&self, address: u64) -> &'m str {
        match self.memory.find(address).map(|object| object.kind) {
            Ok(Kind::Global(symbol) | Kind::Foreign(symbol)) => &self.module[symbol].name,
            _ => "",
        }
    }
}

fn uncaught() -> Box<Stop> {
    Box::new(Stop::Abort("nothing catches an exception".into()))
}
