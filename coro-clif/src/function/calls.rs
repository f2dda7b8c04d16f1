//! Calls of every kind, and the handlers of a `try_call`.

use std::sync::Arc;

use coro_ir::{
    Call, CallHints, Clause, Effects, IntCond, Intrinsic, LandingPad, Op, Signature, Type, Value,
    Values,
};
use cranelift_codegen::ir::{self, ExceptionTableItem};

use super::Translator;
use crate::import::Use;
use crate::marker::{self, MarkerCall};
use crate::operation::Handler;
use crate::pointers::{self, Callee};
use crate::types::{Refusal, ir_signature};

impl Translator<'_, '_> {
    pub(super) fn call(&mut self, inst: ir::Inst) -> Refusal {
        let dfg = &self.function.dfg;
        let table = dfg.insts[inst].exception_table().map(|table| &dfg.exception_tables[table]);
        let has_handlers = table.is_some_and(|table| table.items().next().is_some());
        let pad = has_handlers.then(|| self.builder.body.add_block());
        self.builder.handler = pad;
        let results = match MarkerCall::at(self.function, inst) {
            Some(call) => self.marker(&call, inst)?,
            None => self.plain_call(inst)?,
        };
        self.builder.handler = None;
        if self.builder.is_terminated() {
            return Ok(());
        }
        self.keep_references_alive(inst);
        let Some(table) = table else {
            self.bind(dfg.inst_results(inst), &results);
            return Ok(());
        };
        let normal = self.edge(*table.normal_return(), &results, &[]);
        self.builder.emit(Op::Jump, &[], None, vec![normal]);
        pad.map_or(Ok(()), |pad| self.land(pad, table))
    }

    fn plain_call(&mut self, inst: ir::Inst) -> Refusal<Values> {
        let dfg = &self.function.dfg;
        let (callee, signature) = self.callee(inst)?;
        let mut operands = self.arguments(&signature, dfg.inst_variable_args(inst));
        operands.insert(0, callee);
        let is_tail = dfg.insts[inst].opcode().is_return();
        let module = &self.importer.module;
        let known = self.builder.body.as_symbol(callee).and_then(|it| module.function(it));
        // A coroutine has to become done after the call. And the call of one returns before long, so that it needs
        // no tail call, which would hide its frame from the proofs.
        if is_tail && !self.is_coroutine && known.is_none_or(|it| it.protocol.is_none()) {
            self.builder.run_all_cleanups("return_call", &operands);
            self.builder.emit(Op::TailCall(signature), &operands, None, Vec::new());
            return Ok(Values::new());
        }
        let convention = dfg.signatures[dfg.call_signature(inst).expect("it is a call")].call_conv;
        let call = self.builder.invoke(self.call_op(signature, convention), &operands);
        let roots = self.roots_in_memory(inst)?;
        self.builder.add_roots(call, &roots);
        let results: Values = self.builder.body[call].results.iter().copied().collect();
        if is_tail {
            self.return_(&results);
        }
        Ok(results)
    }

    pub(super) fn call_op(
        &self,
        signature: Arc<Signature>,
        convention: cranelift_codegen::isa::CallConv,
    ) -> Op {
        let mut effects = Effects::empty();
        effects
            .set(Effects::NO_UNWIND, !self.importer.unwinds || !convention.supports_exceptions());
        // Inlining would give the callee's cleanups this call's handlers, and so have an exception run some of them.
        let mut hints = CallHints::empty();
        let catches = self.builder.handler.is_some();
        hints.set(CallHints::NO_INLINE, catches && !self.importer.environment.can_rethrow());
        Op::Call(Call { effects, hints, ..Call::new(signature) })
    }

    pub(super) fn arguments(&mut self, signature: &Signature, args: &[ir::Value]) -> Values {
        args.iter()
            .zip(&signature.params)
            .map(|(&arg, param)| self.value_as(arg, param.ty))
            .collect()
    }

    fn callee(&mut self, inst: ir::Inst) -> Refusal<(Value, Arc<Signature>)> {
        let (function, dfg) = (self.function, &self.function.dfg);
        let stated = &dfg.signatures[dfg.call_signature(inst).expect("it is a call")];
        let known = self.importer.resolver.callee(self.importer.environment, self.unit, inst);
        let is_ptr = |params: &[coro_ir::Param]| -> Vec<bool> {
            params.iter().map(|param| param.ty == Type::Ptr).collect()
        };
        let (params, results) = match known {
            Callee::Unit(unit) => {
                let symbol = self.importer.symbols[unit];
                return Ok((self.builder.body.symbol_address(symbol), self.signature_of(symbol)));
            }
            Callee::Runtime(runtime) => {
                let declared = runtime.declaration().signature;
                (is_ptr(&declared.params), is_ptr(&declared.results))
            }
            Callee::Unknown => {
                let mut results = vec![false; stated.returns.len()];
                if dfg.insts[inst].opcode().is_return() && !self.is_coroutine {
                    results = is_ptr(&self.signature_of(self.importer.symbols[self.unit]).results);
                }
                for (position, value) in pointers::call_results(function, inst) {
                    results[position] |= self.is_address(value);
                }
                (
                    dfg.inst_variable_args(inst).iter().map(|&it| self.is_address(it)).collect(),
                    results,
                )
            }
        };
        let signature = Arc::new(ir_signature(stated, params, results)?);
        let Some(callee) = marker::callee_of(function, inst) else {
            let address = dfg.inst_args(inst)[0];
            self.refuse_narrow_address(address)?;
            return Ok((self.value_as(address, Type::Ptr), signature));
        };
        let symbol = self.function_symbol(callee, Use::Call(&signature))?;
        let module = &self.importer.module;
        let name = &module[symbol].name;
        if matches!(known, Callee::Unknown) {
            if coro_ir::runtime::RuntimeFunction::from_word(name).is_some() {
                return Err(format!("the runtime's `{name}` is not called as `{stated}`"));
            }
            if module.function(symbol).is_some_and(|it| it.is_coroutine) {
                return Err(format!(
                    "the coroutine `{name}` is called as `{stated}`, but it takes its own parameters, has its own \
                     convention, and gives its handle as one `i64`"
                ));
            }
        }
        Ok((self.builder.body.symbol_address(symbol), signature))
    }

    /// The pad's exception is the address of the payloads, and its selector tells which handler was picked.
    fn land(&mut self, pad: coro_ir::Block, table: &ir::ExceptionTableData) -> Refusal {
        let mut handlers = Vec::new();
        for item in table.items() {
            let (handler, target) = match item {
                ExceptionTableItem::Tag(tag, target) => (Handler::Tag(tag), target),
                ExceptionTableItem::Default(target) => (Handler::Default, target),
                ExceptionTableItem::Context(_) => {
                    return Err("a `context` in an exception table is not supported".into());
                }
            };
            handlers.push((handler.declare_in(&mut self.importer.module), target));
        }
        let clauses = handlers.iter().map(|&(symbol, _)| Clause::Catch(Some(symbol))).collect();
        let cleanup = self.is_coroutine || !self.cleanups.is_empty();
        self.builder.switch_to(pad);
        let landing = Op::LandingPad(Arc::new(LandingPad { cleanup, clauses }));
        let landing = self.builder.emit(landing, &[], None, Vec::new());
        let [exception, selector] = self.builder.body[landing].results[..] else {
            unreachable!("a landing pad has two results")
        };
        let payloads = [0, 8].map(|offset| self.builder.load(Type::I64, exception, offset));
        for (symbol, target) in handlers {
            let symbol = self.builder.body.symbol_address(symbol);
            let own = self.builder.compute(Op::Intrinsic(Intrinsic::EhTypeId), &[symbol], None);
            let is_picked = self.builder.compute(Op::ICmp(IntCond::Eq), &[selector, own], None);
            let edge = self.edge(target, &[], &payloads);
            self.builder.leave_if(is_picked, edge);
        }
        self.builder.run_all_cleanups("try_call", &[]);
        self.builder.emit(Op::Rethrow, &[exception, selector], None, Vec::new());
        Ok(())
    }
}
