//! The allocation protocol of a coroutine that is content with the runtime's allocator.
//!
//! The short form of the text and the builder both expand to this.

use crate::Type::{I1, I32, I64, Ptr, Token};
use crate::runtime::RuntimeFunction;
use crate::{
    Block, Body, Call, Const, Edge, Inst, IntCond, Intrinsic, Loc, Module, Op, Slot, Type, Value,
};

/// The parts of a coroutine that its author need not write. It returns its handle.
pub struct ShortForm {
    pub handle: Value,
    /// Where the author's code starts.
    pub start: Block,
    /// Frees the frame and ends the coroutine: the default destroy edge.
    pub release: Block,
    /// Goes back to whoever is running the coroutine: every suspended edge.
    pub suspended: Block,
    id: Inst,
    loc: Loc,
}

impl ShortForm {
    /// Fills in the entry block, which has no instructions yet.
    pub fn open(module: &mut Module, body: &mut Body, loc: Loc) -> Self {
        let [allocate, start, release, suspended] =
            ["allocate", "start", "release", "suspended"].map(|name| named_block(body, name));
        let (entry, null) = (body.entry(), body.null());
        let id = body.append(entry, Op::Intrinsic(Intrinsic::CoroId), &[null], &[Token], loc);
        let token = body.result(id);
        let mut code = Code { module, body, loc };

        let needed = code.intrinsic(entry, Intrinsic::CoroAlloc, &[token], I1);
        code.end(entry, Op::Branch, &[needed], vec![allocate.into(), Edge::new(start, &[null])]);

        let layout = code.layout(allocate);
        let call = code.call(allocate, RuntimeFunction::Alloc, &layout, &[Ptr]);
        let allocated = code.body.result(call);
        code.end(allocate, Op::Jump, &[], vec![Edge::new(start, &[allocated])]);

        let memory = code.body.add_param(start, Ptr);
        let handle = code.intrinsic(start, Intrinsic::CoroBegin, &[token, memory], Ptr);
        code.body.names.insert(handle, "self".into());

        code.free_frame(release, token, handle, suspended);
        code.body.append(suspended, Op::Intrinsic(Intrinsic::CoroEnd), &[], &[], loc);
        code.end(suspended, Op::Return, &[handle], vec![]);
        Self { handle, start, release, suspended, id, loc }
    }

    pub fn set_promise(&self, body: &mut Body, promise: Slot) {
        body[self.id].args[0] = body.slot_address(promise);
    }

    pub(crate) fn relocate(&mut self, body: &mut Body, loc: Loc) {
        let old = std::mem::replace(&mut self.loc, loc);
        body.insts.values_mut().filter(|data| data.loc == old).for_each(|data| data.loc = loc);
    }

    /// Whether the short form writes this operation itself, so that the author may not.
    pub fn supplies(intrinsic: Intrinsic) -> bool {
        use Intrinsic::{CoroAlloc, CoroBegin, CoroEnd, CoroFree, CoroId};
        matches!(intrinsic, CoroId | CoroAlloc | CoroBegin | CoroFree | CoroEnd)
    }

    /// Takes care of the exceptions that would leave the finished body. One that leaves the ramp frees the
    /// frame, as nobody has the handle yet. A later one leaves the coroutine done, for its owner to destroy.
    /// Gives the final suspend at which it then stands, if any exception can get there.
    pub fn close(&self, module: &mut Module, body: &mut Body) -> Option<Inst> {
        let mut exits = None;
        for block in body.blocks.keys() {
            let Some(&last) = body[block].insts.last() else { continue };
            let (calls, rethrows) =
                (module.unhandled_calls(body, block), body[last].op == Op::Rethrow);
            if calls.is_empty() && !rethrows {
                continue;
            }
            let (pad, unwound, _) = *exits.get_or_insert_with(|| self.unwinding(module, body));
            calls.into_iter().for_each(|position| body.add_handler(block, position, pad));
            if rethrows {
                let data = &mut body[last];
                data.edges = vec![Edge { block: unwound, args: std::mem::take(&mut data.args) }];
                data.op = Op::Jump;
            }
        }
        exits.map(|(_, _, suspend)| suspend)
    }

    /// Gives a landing pad; the block behind it, which takes an exception and its selector; and the final suspend.
    fn unwinding(&self, module: &mut Module, body: &mut Body) -> (Block, Block, Inst) {
        let [unwound, in_ramp, later, never, rethrow] =
            ["unwound", "in_ramp", "failed", "never", "rethrow"]
                .map(|name| named_block(body, name));
        let (pad, landed) = body.add_cleanup_pad(self.loc);
        body[pad].name = Some("coro.pad".into());
        let exception = [Ptr, I32].map(|ty| body.add_param(unwound, ty));
        let nothing = [body.constant(Token, Const::ZERO), body.null()];
        let token = body.result(self.id);

        let mut code = Code { module, body, loc: self.loc };
        code.end(pad, Op::Jump, &[], vec![Edge::new(unwound, &landed)]);
        let is_ramp = code.intrinsic(unwound, Intrinsic::CoroInRamp, &[], I1);
        code.end(unwound, Op::Branch, &[is_ramp], vec![in_ramp.into(), later.into()]);
        code.free_frame(in_ramp, token, self.handle, rethrow);
        let edges = vec![never.into(), self.release.into(), rethrow.into()];
        code.end(later, Op::Suspend { is_final: true }, &nothing, edges);
        code.end(never, Op::Unreachable, &[], vec![]);
        code.end(rethrow, Op::Rethrow, &exception, vec![]);
        (pad, unwound, body.terminator(later))
    }
}

fn named_block(body: &mut Body, name: &str) -> Block {
    let block = body.add_block();
    body[block].name = Some(format!("coro.{name}").into());
    block
}

struct Code<'a> {
    module: &'a mut Module,
    body: &'a mut Body,
    loc: Loc,
}

impl Code<'_> {
    fn intrinsic(&mut self, block: Block, intrinsic: Intrinsic, args: &[Value], ty: Type) -> Value {
        let inst = self.body.append(block, Op::Intrinsic(intrinsic), args, &[ty], self.loc);
        self.body.result(inst)
    }

    fn end(&mut self, block: Block, op: Op, args: &[Value], edges: Vec<Edge>) {
        self.body.terminate(block, op, args, edges, self.loc);
    }

    fn layout(&mut self, block: Block) -> [Value; 2] {
        [Intrinsic::CoroSize, Intrinsic::CoroAlign].map(|ask| self.intrinsic(block, ask, &[], I64))
    }

    fn call(
        &mut self,
        block: Block,
        callee: RuntimeFunction,
        args: &[Value],
        results: &[Type],
    ) -> Inst {
        let declaration = callee.declaration();
        let mut call = Call::new(declaration.signature);
        let symbol = callee.declare_in(self.module);
        // A module's own version of the function is held to the runtime's promise not to unwind.
        if self.module.function(symbol).is_none_or(|function| function.effects.may_unwind()) {
            call.effects = crate::Effects::NO_UNWIND;
        }
        let operands = [&[self.body.symbol_address(symbol)], args].concat();
        self.body.append(block, Op::Call(call), &operands, results, self.loc)
    }

    fn free_frame(&mut self, block: Block, id: Value, handle: Value, then: Block) {
        let free = named_block(self.body, "free");
        let memory = self.intrinsic(block, Intrinsic::CoroFree, &[id, handle], Ptr);
        let operands = [memory, self.body.null()];
        let test = self.body.append(block, Op::ICmp(IntCond::Ne), &operands, &[I1], self.loc);
        let on_heap = self.body.result(test);
        self.end(block, Op::Branch, &[on_heap], vec![free.into(), then.into()]);
        let [size, align] = self.layout(free);
        self.call(free, RuntimeFunction::Free, &[memory, size, align], &[]);
        self.end(free, Op::Jump, &[], vec![then.into()]);
    }
}
