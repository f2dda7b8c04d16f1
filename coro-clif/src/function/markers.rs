//! Expands each marker into the code that the builder writes for the same operation.

use std::sync::Arc;

use coro_ir::{CallHints, CastOp, Edge, Intrinsic, Op, Protocol, Type, Value, ValueDef, Values};
use cranelift_codegen::ir::{self, InstructionData as Data};

use super::Translator;
use crate::import::Use;
use crate::marker::Marker;
use crate::pointers;
use crate::types::{Refusal, ir_signature, ir_type};

impl Translator<'_, '_> {
    pub(super) fn marker(&mut self, marker: Marker, inst: ir::Inst) -> Refusal<Values> {
        let dfg = &self.function.dfg;
        self.check_marker(marker, inst)?;
        let returns = &dfg.signatures[dfg.call_signature(inst).expect("it is a call")].returns;
        let ty = returns.first().map(|result| ir_type(result.value_type)).transpose()?;
        let args = dfg.inst_args(inst);
        let result = match marker {
            Marker::Generator | Marker::Task | Marker::Coroutine => {
                self.open(inst)?;
                ty.map(|ty| self.builder.zero(ty))
            }
            Marker::Yield => {
                let item = self.plain(self.value(args[0]));
                self.builder.yield_(item);
                None
            }
            Marker::Suspend => {
                self.builder.suspend(false);
                None
            }
            Marker::OwnHandle => self.builder.short_form.as_ref().map(|form| form.handle),
            Marker::Defer | Marker::DeferDestroy => {
                self.defer(marker, inst)?;
                Some(self.builder.zero(Type::I32))
            }
            Marker::RunCleanup => {
                let cleanup = self.cleanups.get(&dfg.resolve_aliases(args[0]));
                let fault = "`run_cleanup` takes the very value that a `defer` gave";
                self.builder.run_cleanup(*cleanup.ok_or(fault)?);
                None
            }
            _ => {
                let handle = self.value_as(args[0], Type::Ptr);
                self.use_handle(marker, handle, &args[1..], ty)?
            }
        };
        Ok(result.into_iter().collect())
    }

    fn check_marker(&mut self, marker: Marker, inst: ir::Inst) -> Refusal {
        let (dfg, name) = (&self.function.dfg, marker.name());
        if !marker.accepts(&dfg.signatures[dfg.call_signature(inst).expect("it is a call")]) {
            return Err(format!("`%{name}` has the signature `{}`", marker.usage()));
        }
        if dfg.insts[inst].opcode().is_return() {
            return Err(format!("`%{name}` cannot be a tail call"));
        }
        if self.builder.handler.is_some() && !self.importer.environment.can_rethrow() {
            return Err(format!(
                "a `try_call` of `%{name}` needs a function that throws an exception on, or no cleanup could run"
            ));
        }
        if !self.roots_in_memory(inst)?.is_empty() {
            return Err(format!(
                "the stack map of `%{name}` names a slot that is more than one reference, or whose address is taken"
            ));
        }
        use Marker::{Await, AwaitShared, OwnHandle, Suspend, Yield};
        if matches!(marker, Yield | Suspend | OwnHandle | Await | AwaitShared) && !self.is_open {
            return Err(format!(
                "`%{name}` can stand only after the marker that makes its function a coroutine"
            ));
        }
        Ok(())
    }

    fn protocol(&self) -> Option<Protocol> {
        self.importer.module.function(self.importer.symbols[self.unit])?.protocol
    }

    fn open(&mut self, inst: ir::Inst) -> Refusal {
        let layout = &self.function.layout;
        if layout.inst_block(inst) != layout.entry_block()
            || std::mem::replace(&mut self.is_open, true)
        {
            return Err("a function is made a coroutine once, in its first block".into());
        }
        if let Some(protocol) = self.protocol() {
            self.builder.keep_protocol(protocol);
            self.builder.first_suspend();
        } else if let Some(&address) = self.function.dfg.inst_args(inst).first() {
            let Some((slot, 0)) = pointers::slot_address(self.function, address) else {
                return Err("a promise is the `stack_addr` of the start of a slot".into());
            };
            let slot = self.slot(slot)?;
            self.builder.set_promise(slot);
        }
        Ok(())
    }

    /// Only a task's body has a result.
    pub(super) fn complete(&mut self, values: &[Value]) {
        let is_task = matches!(self.protocol(), Some(Protocol::Task(_)));
        let results: Values = values.iter().filter(|_| is_task).map(|&it| self.plain(it)).collect();
        self.builder.complete(&results);
    }

    fn use_handle(
        &mut self,
        marker: Marker,
        handle: Value,
        rest: &[ir::Value],
        ty: Option<Type>,
    ) -> Refusal<Option<Value>> {
        let (builder, module) = (&mut self.builder, &self.importer.module);
        Ok(match marker {
            Marker::Next => {
                builder.check_protocol(module, "next", handle, |it| {
                    matches!(it, Protocol::Generator(_))
                });
                let (join, [no, yes]) =
                    (builder.body.add_block(), [0, 1].map(|flag| builder.body.int(Type::I8, flag)));
                let has_item = builder.body.add_param(join, Type::I8);
                builder.advance(handle, &Edge::new(join, &[no]));
                builder.jump(join, &[yes]);
                builder.switch_to(join);
                Some(has_item)
            }
            Marker::Item => ty.map(|ty| {
                builder.check_protocol(module, "next", handle, |it| *it == Protocol::Generator(ty));
                builder.item(handle, ty)
            }),
            Marker::Await | Marker::AwaitShared => {
                builder.check_protocol(module, "await", handle, |it| *it == Protocol::Task(ty));
                match marker {
                    Marker::Await => builder.await_owned(handle, ty),
                    _ => builder.await_shared(handle, ty),
                }
            }
            Marker::Resume => {
                builder.resume(handle);
                None
            }
            Marker::Destroy => {
                builder.invoke(Op::Intrinsic(Intrinsic::CoroDestroy), &[handle]);
                None
            }
            Marker::Done => {
                let is_done = builder.is_done(handle);
                Some(builder.cast(CastOp::ZExt, is_done, Type::I8))
            }
            Marker::Promise => {
                let align = pointers::constant(self.function, rest[0]);
                let align = align.ok_or("a promise's alignment is an `iconst`")?;
                Some(builder.promise_of(handle, align as u64))
            }
            Marker::MustElide => {
                let body = &mut builder.body;
                if let ValueDef::Result(inst) = body.values[handle].def
                    && let Op::Call(call) = &mut body[inst].op
                {
                    call.hints |= CallHints::MUST_ELIDE;
                    return Ok(None);
                }
                return Err("`must_elide` takes the very value that a `call` gave".into());
            }
            _ => unreachable!("{marker:?} takes no handle"),
        })
    }

    fn defer(&mut self, marker: Marker, inst: ir::Inst) -> Refusal {
        let (function, dfg) = (self.function, &self.function.dfg);
        let (&first, args) = dfg.inst_args(inst).split_first().expect("its signature is checked");
        let first_value = self.value_as(first, Type::Ptr);
        let cleanup = if marker == Marker::DeferDestroy {
            self.builder.defer(Op::Intrinsic(Intrinsic::CoroDestroy), &[first_value])
        } else {
            let Some(&Data::FuncAddr { func_ref, .. }) = pointers::definition(function, first)
            else {
                return Err("`defer` takes a function's `func_addr`".into());
            };
            let stated = &dfg.signatures[dfg.ext_funcs[func_ref].signature];
            let types = stated.params.iter().map(|param| param.value_type);
            if !types.eq(args.iter().map(|&arg| dfg.value_type(arg))) {
                return Err(format!("`defer` is given other arguments than `{stated}` takes"));
            }
            let callee = self.function_symbol(func_ref, Use::Function)?;
            if self.importer.module.function(callee).is_some_and(|it| it.protocol.is_some()) {
                return Err("`defer` would never run the generator or task that it is given".into());
            }
            let addresses = args.iter().map(|&arg| self.is_address(arg));
            let signature = Arc::new(ir_signature(stated, addresses, std::iter::repeat(false))?);
            let mut operands = self.arguments(&signature, args);
            operands.insert(0, first_value);
            self.builder.defer(self.call_op(signature, stated.call_conv), &operands)
        };
        for (_, token) in pointers::call_results(function, inst) {
            self.cleanups.insert(token, cleanup);
        }
        Ok(())
    }
}
