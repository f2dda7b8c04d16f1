//! How a front end says what its collector has to see. `references` has the algorithm.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::Builder;
use super::references::{self, OwnedFrame, Root};
use crate::cfg::Cfg;
use crate::{Block, Const, Inst, Loc, Module, Op, Slot, SlotData, Type, Value, ValueDef, Variable};

impl Builder {
    /// Declares a value a reference to an object of a garbage collector's, which may move.
    pub fn declare_reference(&mut self, value: Value) {
        self.references.push(value);
    }

    /// A variable of which every value is a reference.
    pub fn declare_reference_variable(&mut self, ty: Type, name: &str) -> Variable {
        let variable = self.declare_variable(ty, name);
        self.reference_variables.insert(variable);
        variable
    }

    /// A slot of references, which start as zero. It is on the stack, so in a routine it moves at each suspend.
    pub fn add_reference_slot(&mut self, name: &str, ty: Type, count: u16) -> Slot {
        let data = SlotData::new(ty.bytes() * u64::from(count), ty.align());
        let slot =
            self.body.slots.push(SlotData { name: Some(name.into()), outside_frame: true, ..data });
        for position in 0..i64::from(count) {
            let address =
                self.body.constant(Type::Ptr, Const::Slot(slot, position * ty.bytes() as i64));
            self.lasting_roots.push(Root { address, ty });
        }
        slot
    }

    /// Lists these places in the stack map of a call, whatever else is live across it.
    pub fn add_roots(&mut self, call: Inst, roots: &[Root]) {
        if !roots.is_empty() {
            self.live_roots.entry(call).or_default().extend(roots);
        }
    }

    /// Comes after the cleanups are expanded, because each of those is a safepoint. The values from `first_added` on
    /// are not the front end's.
    pub(super) fn root_references(
        &mut self,
        module: &mut Module,
        declared: &FxHashSet<Value>,
        first_added: Value,
    ) -> Result<(), (Loc, &'static str)> {
        let mut live = std::mem::take(&mut self.live_roots);
        let has_roots = !(self.references.is_empty()
            && self.frames.is_empty()
            && self.lasting_roots.is_empty());
        if !has_roots && live.is_empty() && self.routine.is_none() {
            return Ok(());
        }
        let cfg = Cfg::new(&self.body);
        let frames = self.owned_frames(module, &cfg);
        let all = references::closure(&self.body, &cfg, declared, first_added);
        references::spill(module, &mut self.body, &cfg, &all, &mut live);
        references::spill_frames(module, &mut self.body, &cfg, &frames, &mut live);
        references::keep_throughout(module, &mut self.body, &cfg, &self.lasting_roots, &mut live);
        self.finish_routine(module, &cfg, &mut live)?;
        let is_suspend = |inst: &Inst| matches!(self.body[*inst].op, Op::Suspend { .. });
        if let Some(suspend) = live.keys().copied().filter(is_suspend).min() {
            let fault = "a reference lives across this suspend, which only a routine's can";
            return Err((self.body[suspend].loc, fault));
        }
        references::bracket(module, &mut self.body, &cfg, &live);
        Ok(())
    }

    fn owned_frames(&mut self, module: &Module, cfg: &Cfg) -> Vec<OwnedFrame> {
        let mut starts = BTreeMap::<Value, Vec<Block>>::new();
        for &(handle, start) in self.frames.iter().filter(|it| cfg.is_reachable(it.1)) {
            starts.entry(self.body.resolve(handle)).or_default().push(start);
        }
        let frame = |(handle, starts)| {
            let is_argument = self.body.values[handle].def == ValueDef::Param(self.body.entry());
            let has_no_other_owner =
                self.made_by(module, handle).is_some() || (is_argument && self.routine.is_some());
            OwnedFrame { handle, starts, has_no_other_owner }
        };
        starts.into_iter().map(frame).collect()
    }

    pub(super) fn declared_references(&mut self) -> FxHashSet<Value> {
        let mut declared: FxHashSet<Value> =
            self.references.iter().map(|&it| self.body.resolve(it)).collect();
        // A handler is built after the throws that lead to it, so one pass in order sees through a rethrow.
        for &(value, param) in &self.passed_on {
            if declared.contains(&self.body.resolve(value)) {
                declared.insert(self.body.resolve(param));
            }
        }
        declared
    }
}
