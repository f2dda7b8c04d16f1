//! LLVM's coroutine intrinsics.
//!
//! Each is first translated where it stands. Once the whole body is there, suspends take over the switches
//! after them and the transfers before them, and each unwinding `coro.end` becomes a final suspend.

use coro_ir::cfg::Cfg;
use coro_ir::{
    BinaryOp, Block, Body, Const, Edge, Inst, Intrinsic, Name, Op, SecondaryMap, Type, Value,
    ValueData, ValueDef, ssa,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::Site;
use super::{Translator, Typed};
use crate::cursor::Cursor;
use crate::fault::Result;
use crate::signatures::Passed;
use crate::types::TypeId;

/// What `llvm.coro.suspend` gives along each edge of a suspend.
const OUTCOMES: [u128; 3] = [0, 1, 0xff];

#[derive(Default)]
pub struct Marks {
    pub has_id: bool,
    handle: Option<Value>,
    /// Stands for the handle, where `coro.frame` asks for it.
    handle_placeholder: Option<Value>,
    /// The blocks that end with a suspend.
    suspends: Vec<Block>,
    /// The resumes that `coro.await.suspend.handle` stands for.
    transfers: FxHashSet<Inst>,
    unwinding_ends: Vec<(Block, Inst)>,
    /// Whether it uses `coro.await.suspend`, and so has the suspends and the scopes of a C++ coroutine.
    is_cpp: bool,
}

impl<'s> Translator<'_, 's> {
    /// `name` is what follows `llvm.coro.`.
    pub(super) fn coroutine_intrinsic(&mut self, name: &str, site: &Site<'s>) -> Result<Typed> {
        use Type::{I1, I8, I32, Ptr, Token};
        match name {
            "id" => {
                let [_, promise, _, parts] = self.arguments_of(site, [I32, Ptr, Ptr, Ptr])?;
                if self.body.as_symbol(parts).is_some() {
                    return Err(self.unsupported(
                        "a coroutine that LLVM has begun to split (compile with `-Xclang -disable-llvm-passes`)",
                    ));
                }
                self.coroutine.has_id = true;
                Ok(Typed::scalar(Token, self.intrinsic(Intrinsic::CoroId, &[promise], Token)))
            }
            "begin" => {
                let handle = self.as_in_table(Intrinsic::CoroBegin, site)?;
                self.coroutine.handle = Some(handle.values[0]);
                Ok(handle)
            }
            "frame" => {
                let placeholder = ValueData { ty: Ptr, def: ValueDef::Param(self.block) };
                let handle = self
                    .coroutine
                    .handle_placeholder
                    .get_or_insert_with(|| self.body.values.push(placeholder));
                Ok(Typed::scalar(Ptr, *handle))
            }
            "alloc" => self.as_in_table(Intrinsic::CoroAlloc, site),
            "free" => self.as_in_table(Intrinsic::CoroFree, site),
            "is_in_ramp" => self.as_in_table(Intrinsic::CoroInRamp, site),
            "resume" => self.as_in_table(Intrinsic::CoroResume, site),
            "destroy" => self.as_in_table(Intrinsic::CoroDestroy, site),
            "done" => self.as_in_table(Intrinsic::CoroDone, site),
            "noop" => self.as_in_table(Intrinsic::CoroNoop, site),
            "dead" => self.as_in_table(Intrinsic::CoroDead, site),
            "size.i64" => self.as_in_table(Intrinsic::CoroSize, site),
            "align.i64" => self.as_in_table(Intrinsic::CoroAlign, site),
            "size.i32" | "align.i32" => {
                let intrinsic =
                    if name == "size.i32" { Intrinsic::CoroSize } else { Intrinsic::CoroAlign };
                let word = self.intrinsic(intrinsic, &[], Type::I64);
                Ok(Typed::scalar(I32, self.cast(coro_ir::CastOp::Trunc, word, I32)))
            }
            "save" => Ok(Typed::scalar(Token, self.intrinsic(Intrinsic::CoroSave, &[], Token))),
            "promise" => {
                let [pointer, align, from] = self.arguments_of(site, [Ptr, I32, I1])?;
                let intrinsic = if self.immediate(from)? == 0 {
                    Intrinsic::CoroPromise
                } else {
                    Intrinsic::CoroFromPromise
                };
                let align = self.bits(Type::I64, self.immediate(align)?.max(1));
                Ok(Typed::scalar(Ptr, self.intrinsic(intrinsic, &[pointer, align], Ptr)))
            }
            "subfn.addr" => {
                // LLVM's third function is the destroy of a frame that it has elided.
                let [handle, index] = self.arguments_of(site, [Ptr, I8])?;
                let index = self.bits(Type::I64, self.immediate(index)?.min(1));
                Ok(Typed::scalar(
                    Ptr,
                    self.intrinsic(Intrinsic::CoroSubfnAddr, &[handle, index], Ptr),
                ))
            }
            "suspend" => self.suspend(site),
            "end" => self.coroutine_end(site),
            "await.suspend.void" => self.call_wrapper(site, TypeId::VOID),
            "await.suspend.bool" => self.call_wrapper(site, TypeId::of(I1)),
            "await.suspend.handle" => {
                let next = self.call_wrapper(site, TypeId::of(Ptr))?;
                let resume = self.perform(Intrinsic::CoroResume, &next.values);
                self.coroutine.transfers.insert(resume);
                Ok(Typed::void())
            }
            _ if name.contains("async") => {
                Err(self.unsupported(format!("an async coroutine (`llvm.coro.{name}`)")))
            }
            _ if name.contains("retcon") => {
                Err(self.unsupported(format!("a retcon coroutine (`llvm.coro.{name}`)")))
            }
            _ => Err(self.unsupported(format!("the intrinsic `llvm.coro.{name}`"))),
        }
    }

    fn call_wrapper(&mut self, site: &Site<'s>, result: TypeId) -> Result<Typed> {
        let [_, _, wrapper] = self.arguments_of(site, [Type::Ptr; 3])?;
        self.coroutine.is_cpp = true;
        let call = Site {
            result: Passed { ty: result, attributes: Default::default() },
            params: site.params[..2].into(),
            args: site.args[..2].into(),
            fixed: None,
            ..*site
        };
        self.call_address(wrapper, &call, None)
    }

    fn suspend(&mut self, site: &Site<'s>) -> Result<Typed> {
        let [save, is_final] = self.arguments_of(site, [Type::Token, Type::I1])?;
        let op = Op::Suspend { is_final: self.immediate(is_final)? != 0 };
        let (after, no_transfer) = (self.body.add_block(), self.body.null());
        let edges = OUTCOMES.map(|outcome| Edge::new(after, &[self.bits(Type::I8, outcome)]));
        self.body.terminate(self.block, op, &[save, no_transfer], edges.into(), self.loc);
        self.coroutine.suspends.push(std::mem::replace(&mut self.block, after));
        Ok(Typed::scalar(Type::I8, self.body.add_param(after, Type::I8)))
    }

    fn coroutine_end(&mut self, site: &Site<'s>) -> Result<Typed> {
        let is_unwinding = self.immediate(self.argument_of(site, 1, Type::I1)?)? != 0;
        let end = self.perform(Intrinsic::CoroEnd, &[]);
        if is_unwinding {
            self.coroutine.unwinding_ends.push((self.block, end));
        }
        // Before LLVM 22 it says whether this is a resume or destroy, which a plain end returns from.
        Ok(match site.result.ty {
            TypeId::VOID => Typed::void(),
            _ if !is_unwinding => Typed::scalar(Type::I1, self.bits(Type::I1, 0)),
            _ => {
                let in_ramp = self.intrinsic(Intrinsic::CoroInRamp, &[], Type::I1);
                Typed::scalar(Type::I1, self.binary_with(BinaryOp::Xor, in_ramp, 1))
            }
        })
    }

    /// In a coroutine, the name of the type that stands at the cursor.
    pub(super) fn class_named_at(&self, mut cursor: Cursor<'s>) -> Option<Name> {
        (self.header.is_coroutine && cursor.peek() == b'%').then(|| cursor.id(b'%').ok()?.name())?
    }

    /// Clang builds a result that goes back in registers in the function's first `alloca`.
    pub(super) fn result_class(&self) -> Option<Name> {
        let mut params = self.header.params.iter();
        let Some(at) = params.find_map(|param| param.attributes.result_type_at) else {
            let signature = &self.unit.module.function(self.symbol)?.signature;
            let first = self.body.slots.values().next().filter(|_| !signature.results.is_empty());
            return first?.class.clone();
        };
        let mut cursor = Cursor::new(self.unit.source, at as usize);
        cursor.eat(b'(').then(|| self.class_named_at(cursor))?
    }

    pub(super) fn shape_coroutine(&mut self) {
        let (body, marks) = (&mut self.body, &self.coroutine);
        if let Some(placeholder) = marks.handle_placeholder {
            let handle = marks.handle.unwrap_or_else(|| body.constant(Type::Ptr, Const::Poison));
            body.replace(placeholder, handle);
            body.resolve_aliases();
        }
        if marks.suspends.is_empty() && marks.unwinding_ends.is_empty() {
            return;
        }
        let cfg = Cfg::new(body);
        let mut uses = SecondaryMap::<Value, u32>::new();
        body.live_insts().flat_map(|inst| body[inst].uses()).for_each(|value| uses[value] += 1);
        let nowhere = body.add_block();
        body.terminate(nowhere, Op::Unreachable, &[], Vec::new(), self.loc);
        let mut final_destroy = None;
        for &block in &marks.suspends {
            absorb_transfer(body, &cfg, block, &marks.transfers);
            absorb_switch(body, block, &uses);
            if body[body.terminator(block)].op == (Op::Suspend { is_final: true }) {
                body.edges_mut(block)[Edge::RESUME] = nowhere.into();
                final_destroy.get_or_insert_with(|| body.edges(block)[Edge::DESTROY].clone());
            }
        }
        if marks.is_cpp
            && !marks.unwinding_ends.is_empty()
            && let (Some(&initial), Some(last)) = (marks.suspends.first(), &final_destroy)
        {
            let initial = body.edges(initial)[Edge::DESTROY].clone();
            final_destroy = shared_cleanup(body, initial, last.block).or(final_destroy);
        }
        // Later ones first, as splitting a block moves what follows.
        for &(block, end) in marks.unwinding_ends.iter().rev() {
            let destroy = final_destroy.clone().unwrap_or_else(|| nowhere.into());
            suspend_while_unwinding(body, block, end, [nowhere.into(), destroy]);
        }
        if !marks.unwinding_ends.is_empty() {
            ssa::repair_dominance(body);
        }
    }
}

/// Lets a suspend lead straight to the arms of the switch on its result.
fn absorb_switch(body: &mut Body, block: Block, uses: &SecondaryMap<Value, u32>) {
    let after = body.edges(block)[0].block;
    let (outcome, switch) = (body[after].params[0], &body[body[after].insts[0]]);
    let Op::Switch(cases) = &switch.op else { return };
    if switch.args[0] != outcome || uses[outcome] != 1 {
        return;
    }
    let edges = OUTCOMES.map(|outcome| switch.edges[arm(cases, outcome)].clone());
    body.edges_mut(block).clone_from_slice(&edges);
    body[after] = Default::default();
}

/// Makes a resume that is the last thing between a save and its suspend into that suspend's transfer.
fn absorb_transfer(body: &mut Body, cfg: &Cfg, suspending: Block, transfers: &FxHashSet<Inst>) {
    let suspend = body.terminator(suspending);
    let has_save = body.as_const(body[suspend].args[0]).is_none();
    let mut block = suspending;
    while cfg.is_reachable(block) {
        let is_inert = |inst: Inst| {
            inst == suspend || body[inst].op == Op::Jump || body[inst].is(Intrinsic::LifetimeEnd)
        };
        let Some(position) = body[block].insts.iter().rposition(|&inst| !is_inert(inst)) else {
            match cfg.incoming(block) {
                [only] if only.index == 0 => block = only.from,
                _ => return,
            }
            continue;
        };
        let last = body[block].insts[position];
        if body[last].is(Intrinsic::CoroResume) && (has_save || transfers.contains(&last)) {
            body[suspend].args[1] = body[last].args[0];
            if body[last].has_handler() {
                (body[last].op, body[last].args) = (Op::Jump, Default::default());
                body[last].edges.truncate(1);
            } else {
                body[block].insts.remove(position);
            }
        }
        return;
    }
}

/// The way into the clean-up that the initial and the final suspend share: of the promise, the parameters and
/// the frame. Before it the final suspend destroys its awaiter, which an exception has kept from being made,
/// and where nothing reaches that suspend clang leaves its code unfit to run.
fn shared_cleanup(body: &Body, mut edge: Edge, after_final: Block) -> Option<Edge> {
    let (mut shared, mut pending) = (FxHashSet::default(), vec![after_final]);
    while let Some(block) = pending.pop() {
        if shared.insert(block) {
            pending.extend(body.edges(block).iter().map(|edge| edge.block));
        }
    }
    // Clang threads a constant through its clean-ups, to say where to go after each.
    let mut known = FxHashMap::default();
    for _ in 0..body.blocks.len() {
        edge.args.iter_mut().for_each(|arg| *arg = *known.get(arg).unwrap_or(arg));
        if shared.contains(&edge.block) {
            return Some(edge);
        }
        known.extend(body[edge.block].params.iter().copied().zip(edge.args));
        let exit = &body[*body[edge.block].insts.last()?];
        let taken = match &exit.op {
            Op::Switch(cases) => arm(cases, body.as_bits(*known.get(&exit.args[0])?)?),
            // The arms of a conditional clean-up meet again, and a call goes on along its first edge.
            _ => 0,
        };
        edge = exit.edges.get(taken)?.clone();
    }
    None
}

/// The edge that a switch takes.
fn arm(cases: &[u128], value: u128) -> usize {
    cases.iter().position(|&case| case == value).unwrap_or(cases.len())
}

/// Replaces an unwinding `coro.end`: the coroutine is left done, and whoever ran it goes on unwinding.
fn suspend_while_unwinding(body: &mut Body, block: Block, end: Inst, [resume, destroy]: [Edge; 2]) {
    let position =
        body[block].insts.iter().rposition(|&inst| inst == end).expect("it was put there");
    body[block].insts.remove(position);
    let (suspending, onward) = match edge_outside_ramp(body, &body[block].insts[position..]) {
        // The ramp goes on to free the frame, which a suspended coroutine's must not be.
        Some(index) => {
            let middle = body.add_block();
            (middle, std::mem::replace(&mut body.edges_mut(block)[index], middle.into()))
        }
        None => (block, body.split_block(block, position).into()),
    };
    let args = [body.constant(Type::Token, Const::ZERO), body.null()];
    body.terminate(
        suspending,
        Op::Suspend { is_final: true },
        &args,
        vec![resume, destroy, onward],
        body[end].loc,
    );
}

/// If these instructions only branch on `coro.in_ramp`, the edge that a resume or destroy takes.
fn edge_outside_ramp(body: &Body, insts: &[Inst]) -> Option<usize> {
    let [first, negations @ .., branch] = insts else { return None };
    let mut condition = body[*first].is(Intrinsic::CoroInRamp).then(|| body.result(*first))?;
    for &negation in negations {
        let data = &body[negation];
        let negates = data.op == Op::Binary(BinaryOp::Xor)
            && data.args[0] == condition
            && body.as_bits(data.args[1]) == Some(1);
        condition = negates.then(|| data.results[0])?;
    }
    (body[*branch].op == Op::Branch && body[*branch].args[0] == condition)
        .then_some(1 - negations.len() % 2)
}
