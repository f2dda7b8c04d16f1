//! Calls of every kind, and returns.

use coroc::cranelift::CoroBuilder;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, ExceptionTableData, ExceptionTableItem, ExceptionTag, FuncRef,
    InstBuilder, SigRef, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_module::FuncId;

use super::Routine;
use super::writer::Writer;

/// `raise_tag` returns if it is given a number from this on.
const TAGS: u32 = 3;

impl Writer<'_> {
    fn callee(&mut self, id: FuncId) -> (FuncRef, SigRef) {
        let callee = self.module.declare_func_in_func(id, self.b.func);
        (callee, self.b.func.dfg.ext_funcs[callee].signature)
    }

    /// The callee's address, if the call is to be indirect.
    fn maybe_address(&mut self, callee: FuncRef) -> Option<Value> {
        let mut address = self.random.percent(35).then(|| self.b.ins().func_addr(I64, callee))?;
        if self.random.percent(40) {
            address = self.call(self.context.host.launder, &[address])[0];
        }
        self.maybe_suspend();
        Some(address)
    }

    pub fn call(&mut self, id: FuncId, args: &[Value]) -> Vec<Value> {
        let (callee, _) = self.callee(id);
        let call = self.b.ins().call(callee, args);
        self.b.inst_results(call).to_vec()
    }

    pub fn call_and_await(&mut self, id: FuncId, task: &Routine, args: &[Value]) -> Vec<Value> {
        let results = self.call(id, args);
        if !self.is_marked() {
            return results;
        }
        let ty = task.signature.returns.first().map(|result| result.value_type);
        self.b.coro().await_(results[0], ty).into_iter().collect()
    }

    pub fn arguments(&mut self, callee: &Routine, is_tail: bool) -> Vec<Value> {
        let mut args = vec![self.memory];
        for (param, &is_pointer) in callee.signature.params.iter().zip(&callee.pointers).skip(1) {
            args.push(match is_pointer {
                true if is_tail => self.lasting_pointer(),
                true => self.pointer(),
                false => self.value(param.value_type),
            });
        }
        args
    }

    pub fn call_host(&mut self) {
        let (id, arg) = match self.random.percent(50) {
            true => (self.context.host.note, self.value(I64)),
            false => (self.context.host.touch, self.pointer()),
        };
        let result = self.call(id, &[arg])[0];
        self.assign(result);
    }

    pub fn call_helper(&mut self) {
        let (own, callees) = (self.context.routine, self.context.callees);
        let callable = |(_, it): &&(_, &Routine)| !it.is_coroutine() || it.role == own.role;
        let callees: Vec<_> = callees.iter().filter(callable).collect();
        if callees.is_empty() {
            return self.operation();
        }
        let &(id, routine) = self.random.one_of(&callees);
        let args = self.arguments(routine, false);
        let results = if routine.is_coroutine() {
            self.call_and_await(id, routine, &args)
        } else if routine.signature.call_conv.supports_exceptions() && self.random.percent(20) {
            self.try_call(id, &args, &[])
        } else {
            let (callee, signature) = self.callee(id);
            let call = match self.maybe_address(callee) {
                Some(address) => self.b.ins().call_indirect(signature, address, &args),
                None => self.b.ins().call(callee, &args),
            };
            self.b.inst_results(call).to_vec()
        };
        for result in results {
            self.assign(result);
        }
    }

    /// Goes on where the call returns. Each handler is a tag, or none for the default, and a block for the two payloads.
    fn try_call(
        &mut self,
        id: FuncId,
        args: &[Value],
        handlers: &[(Option<u32>, Block)],
    ) -> Vec<Value> {
        let ((callee, signature), rest) = (self.callee(id), self.b.create_block());
        let address = self.maybe_address(callee);
        let returns = self.b.func.dfg.signatures[signature].returns.clone();
        let results =
            returns.iter().map(|it| self.b.append_block_param(rest, it.value_type)).collect();
        let dfg = &mut self.b.func.dfg;
        let returned = (0..returns.len() as u32).map(BlockArg::TryCallRet);
        let normal = BlockCall::new(rest, returned, &mut dfg.value_lists);
        let item = |&(tag, block): &(Option<u32>, Block)| {
            let edge =
                BlockCall::new(block, [0, 1].map(BlockArg::TryCallExn), &mut dfg.value_lists);
            match tag {
                Some(tag) => ExceptionTableItem::Tag(ExceptionTag::from_u32(tag), edge),
                None => ExceptionTableItem::Default(edge),
            }
        };
        let table = ExceptionTableData::new(signature, normal, handlers.iter().map(item));
        let table = dfg.exception_tables.push(table);
        match address {
            Some(address) => self.b.ins().try_call_indirect(address, args, table),
            None => self.b.ins().try_call(callee, args, table),
        };
        self.b.switch_to_block(rest);
        results
    }

    /// Has the host throw, or not. Every tag has a handler, because the driver unwinds no frames.
    pub fn catch(&mut self) {
        let tags: &[Option<u32>] = self.random.one_of(&[
            &[None][..],
            &[Some(1), None],
            &[Some(2), Some(0), Some(1)],
            &[Some(0), Some(0), None, Some(2)],
        ]);
        let handlers: Vec<_> = tags.iter().map(|&tag| (tag, self.b.create_block())).collect();
        let (args, end) = ([self.index(TAGS + 1), self.value(I64)], self.b.create_block());
        let result = self.try_call(self.context.host.raise, &args, &handlers)[0];
        self.handle(&[result], end);
        for (_, block) in handlers {
            let payloads = [I64; 2].map(|ty| self.b.append_block_param(block, ty));
            self.b.switch_to_block(block);
            self.handle(&payloads, end);
        }
        self.b.switch_to_block(end);
    }

    fn handle(&mut self, values: &[Value], end: Block) {
        let outer = self.variables.len();
        for &value in values {
            self.declare(value);
        }
        self.scope();
        self.observe_from(outer);
        self.b.ins().jump(end, &[]);
    }

    /// Returns, by a tail call if there is a helper for one.
    pub fn leave(&mut self) {
        let own = &self.context.routine.signature;
        let fits = |(_, callee): &&(_, &Routine)| {
            [own.call_conv, callee.signature.call_conv] == [CallConv::Tail; 2]
                && own.returns == callee.signature.returns
                && !callee.is_coroutine()
        };
        let Some(&(id, routine)) = self.context.callees.iter().find(fits) else {
            let results: Vec<_> = own.returns.iter().map(|it| self.value(it.value_type)).collect();
            self.maybe_suspend();
            self.b.ins().return_(&results);
            return;
        };
        let (args, (callee, signature)) = (self.arguments(routine, true), self.callee(id));
        match self.maybe_address(callee) {
            Some(address) => self.b.ins().return_call_indirect(signature, address, &args),
            None => self.b.ins().return_call(callee, &args),
        };
    }
}
