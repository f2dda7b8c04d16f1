//! Holds calls to their attributes and effects.
//!
//! `nosync`, `nocallback`, `willreturn` and `speculatable` are not checked: one run cannot refute most
//! of them.

use coro_ir::{Attributes, Effects, Guarantees, Name, Symbol, Type};
use smallvec::SmallVec;

use crate::FaultCode::*;
use crate::access::Touch;
use crate::machine::{Machine, Step, Stop, fault, fault_after};
use crate::memory::{Kind, Object, offset_of, same_object};
use crate::scalar::Scalar;

/// Something that a running call promised not to do to the objects that are older than itself.
#[derive(Clone, Copy, Debug, Default)]
struct Ban {
    born_before: u64,
    by: Option<Symbol>,
}

/// What the running calls, taken together, have promised.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bans {
    read: Ban,
    write: Ban,
    free: Ban,
    /// Of the innermost call that touches only its arguments' objects.
    other_objects: Ban,
    /// Its pointer arguments, as a range of `Promises::arguments`.
    arguments: (usize, usize),
}

/// A pointer that a running call was handed as `nocapture` or `readonly`. It is followed through
/// registers and calls, but not when it is read back from memory.
struct Loan {
    id: u32,
    /// The loan that the pointer was under already.
    outer: u32,
    guarantees: Guarantees,
    borrower: Symbol,
    depth: usize,
    birth: u64,
    /// Where it has been stored in older objects, and what was stored.
    copies: SmallVec<[(u64, u64); 1]>,
}

#[derive(Default)]
pub(crate) struct Promises {
    pub bans: Bans,
    arguments: Vec<u64>,
    /// In order of id.
    loans: Vec<Loan>,
    last_loan: u32,
}

impl Promises {
    /// The index of the running loan of a pointer that gives this guarantee.
    fn loan_with(&self, pointer: Scalar, guarantee: Guarantees) -> Option<usize> {
        let mut id = pointer.loan;
        loop {
            let index = self.loans.binary_search_by_key(&id, |loan| loan.id).ok()?;
            if self.loans[index].guarantees.contains(guarantee) {
                return Some(index);
            }
            id = self.loans[index].outer;
        }
    }

    /// Makes the call that is about to run at `depth` answer for what it does with a pointer.
    pub fn lend(
        &mut self,
        pointer: &mut Scalar,
        wanted: Guarantees,
        to: Symbol,
        depth: usize,
        birth: u64,
    ) {
        // Promises that an outer call has made already are left to it, which keeps chains short.
        let guarantees: Guarantees = (wanted & (Guarantees::NO_CAPTURE | Guarantees::READ_ONLY))
            .iter()
            .filter(|&guarantee| self.loan_with(*pointer, guarantee).is_none())
            .collect();
        if guarantees.is_empty() || pointer.bits == 0 || self.last_loan == u32::MAX {
            return;
        }
        self.last_loan += 1;
        let (id, outer, copies) = (self.last_loan, pointer.loan, SmallVec::new());
        self.loans.push(Loan { id, outer, guarantees, borrower: to, depth, birth, copies });
        pointer.loan = id;
    }

    /// Adds the promises of a call that starts now.
    pub fn impose(
        &mut self,
        effects: Effects,
        by: Symbol,
        now: u64,
        pointers: impl Iterator<Item = u64>,
    ) {
        let ban = Ban { born_before: now, by: Some(by) };
        let bans = &mut self.bans;
        for (effect, held) in [
            (Effects::NO_READ, &mut bans.read),
            (Effects::NO_WRITE, &mut bans.write),
            (Effects::NO_FREE, &mut bans.free),
            (Effects::ARG_MEMORY, &mut bans.other_objects),
        ] {
            if effects.contains(effect) {
                *held = ban;
            }
        }
        if effects.contains(Effects::ARG_MEMORY) {
            let start = bans.arguments.1;
            self.arguments.truncate(start);
            self.arguments.extend(pointers);
            bans.arguments = (start, self.arguments.len());
        }
    }
}

impl Machine<'_> {
    /// Checks a value against its attributes, or makes it poison. `role` names it for a message.
    pub fn apply_attributes(
        &self,
        value: &mut Scalar,
        ty: Type,
        attributes: &Attributes,
        role: impl Fn() -> String,
    ) -> Step {
        let mut defect = value.defect();
        if ty == Type::Ptr && value.is_defined() {
            let address = value.word();
            if address == 0 && attributes.guarantees.contains(Guarantees::NON_NULL) {
                (*value, defect) = (Scalar::poison(ty), "null, which `nonnull` makes poison");
            } else if !address.is_multiple_of(attributes.align.max(1).into()) {
                (*value, defect) = (Scalar::poison(ty), "misaligned, which `align` makes poison");
            }
        }
        let unless_null = if value.bits == 0 { 0 } else { attributes.dereferenceable_or_null };
        let needed = attributes.dereferenceable.max(unless_null);
        if !value.is_defined() && attributes.imply_undefined_behaviour() {
            let (code, attribute) = match attributes.guarantees.contains(Guarantees::NO_UNDEF) {
                true => (NoundefViolated, "noundef"),
                false => (DereferenceableViolated, "dereferenceable"),
            };
            return Err(fault(code, format!("{} is `{attribute}`, but it is {defect}", role())));
        }
        if needed == 0 {
            return Ok(());
        }
        // A slot that is merely out of scope can still be read without a trap, which is all that is promised.
        let offset = offset_of(value.word());
        match self.memory.find(value.word()) {
            Ok(object) if object.is_released() => Err(self.unusable(object, offset, Touch::Read)),
            Ok(object) if matches!(object.kind, Kind::Foreign(_)) => Ok(()),
            Ok(object) if offset >= 0 && object.size.saturating_sub(offset as u64) >= needed => {
                Ok(())
            }
            _ => Err(fault(
                DereferenceableViolated,
                format!("{} is `dereferenceable({needed})`, but points to fewer bytes", role()),
            )),
        }
    }

    pub fn check_bans(&self, address: u64, object: &Object, touch: Touch) -> Step {
        let bans = &self.promises.bans;
        let (ban, verb) =
            if touch == Touch::Write { (bans.write, "write") } else { (bans.read, "read") };
        if object.birth < ban.born_before {
            return Err(self.broken(ban, &format!("to {verb} no memory"), object));
        }
        if object.birth < bans.other_objects.born_before {
            let arguments = &self.promises.arguments[bans.arguments.0..bans.arguments.1];
            if !arguments.iter().any(|&argument| same_object(argument, address)) {
                return Err(self.broken(bans.other_objects, "to touch only its arguments", object));
            }
        }
        Ok(())
    }

    pub fn check_free(&self, object: &Object) -> Step {
        let ban = self.promises.bans.free;
        if object.birth < ban.born_before {
            return Err(self.broken(ban, "to free nothing", object));
        }
        Ok(())
    }

    #[cold]
    fn broken(&self, ban: Ban, promise: &str, object: &Object) -> Box<Stop> {
        let by = ban.by.map_or_else(Name::default, |by| self.module[by].name.clone());
        let message = format!("`{by}` promises {promise}, but reaches {}", self.describe(object));
        fault_after(EffectViolated, message, &[("allocated here", &object.created)])
    }

    pub fn check_write_through(&self, pointer: Scalar) -> Step {
        let Some(index) = self.promises.loan_with(pointer, Guarantees::READ_ONLY) else {
            return Ok(());
        };
        let borrower = &self.module[self.promises.loans[index].borrower].name;
        Err(fault(
            ReadonlyViolated,
            format!("write through a `readonly` parameter of `{borrower}`"),
        ))
    }

    /// Records that a lent pointer was stored. That is no fault unless the copy outlives the call.
    pub fn note_copy(&mut self, pointer: Scalar, at: u64) {
        if let Some(index) = self.promises.loan_with(pointer, Guarantees::NO_CAPTURE) {
            let loan = &mut self.promises.loans[index];
            let copy = (at, pointer.word());
            if self.memory[at].birth < loan.birth && loan.copies.last() != Some(&copy) {
                loan.copies.push(copy);
            }
        }
    }

    /// Ends the loans of the innermost call, which gives back `results`.
    pub fn end_loans(&mut self, results: &mut [Scalar]) -> Step {
        let depth = self.stack.len() - 1;
        while let Some(loan) = self.promises.loans.pop_if(|loan| loan.depth >= depth) {
            let mut captured = loan.copies.iter().any(|&(at, pointer)| {
                self.memory.find(at).is_ok_and(|object| {
                    object.status == crate::memory::Status::Live
                        && object.get(offset_of(at) as u64, Type::Ptr).word() == pointer
                })
            });
            for result in results.iter_mut().filter(|result| result.loan == loan.id) {
                result.loan = loan.outer;
                captured |= loan.guarantees.contains(Guarantees::NO_CAPTURE);
            }
            if captured {
                let borrower = &self.module[loan.borrower].name;
                let message = format!("a copy of a `nocapture` parameter outlives `{borrower}`");
                return Err(fault(NocaptureViolated, message));
            }
        }
        Ok(())
    }
}
