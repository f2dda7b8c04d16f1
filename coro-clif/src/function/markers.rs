//! Expands each marker into the code that the builder writes for the same operation.

use std::sync::Arc;

use coro_ir::routine::{Payload, RoutineType};
use coro_ir::{
    CallHints, CastOp, Cleanup, Edge, Intrinsic, Op, Protocol, Type, Value, ValueDef, Values,
};
use cranelift_codegen::ir::{self, InstructionData as Data};

use super::Translator;
use crate::import::Use;
use crate::marker::{Marker, MarkerCall};
use crate::pointers;
use crate::types::{Refusal, clif_type, ir_signature, ir_type};

impl Translator<'_, '_> {
    pub(super) fn marker(&mut self, call: &MarkerCall, inst: ir::Inst) -> Refusal<Values> {
        self.check_marker(call.marker, inst)?;
        let results = match call.catches {
            true => self.try_marker(call, inst)?,
            false => self.expand(call, inst, 0)?,
        };
        let given = results.iter().map(|&result| clif_type(self.builder.body.ty(result)));
        let given: Vec<_> = given.map(ir::AbiParam::new).collect();
        let stated = self.stated_signature(inst);
        if stated.returns != given {
            let needed = ir::Signature { returns: given, ..stated.clone() };
            return Err(format!("this `%{}` has the signature `{needed}`", call.marker.name()));
        }
        Ok(results)
    }

    /// The last `caught` results in its signature are not the marker's own.
    pub(super) fn expand(
        &mut self,
        call: &MarkerCall,
        inst: ir::Inst,
        caught: usize,
    ) -> Refusal<Values> {
        let (dfg, marker, stated) = (&self.function.dfg, call.marker, self.stated_signature(inst));
        let returns = &stated.returns[..stated.returns.len().saturating_sub(caught)];
        if !marker.accepts(&stated.params, returns) {
            return Err(format!("`%{}` has the signature `{}`", marker.name(), marker.usage()));
        }
        let ty = returns.first().map(|result| ir_type(result.value_type)).transpose()?;
        let args = dfg.inst_args(inst);
        let values: Values = args.iter().map(|&arg| self.value(arg)).collect();
        let routine = call.routine_type()?;
        let result = match marker {
            _ if marker.opens_coroutine() => {
                self.open(inst)?;
                ty.map(|ty| self.builder.zero(ty))
            }
            Marker::Yield if !matches!(self.protocol(), Some(Protocol::Routine(_))) => {
                let &[item] = &values[..] else {
                    return Err("a generator yields one value".into());
                };
                let item = self.plain(item);
                self.builder.yield_(&mut self.importer.module, item);
                None
            }
            Marker::Yield | Marker::Throw | Marker::Join | Marker::Race => {
                return self.inside_routine(marker, &values);
            }
            Marker::Suspend => {
                self.builder.wait(&mut self.importer.module);
                None
            }
            Marker::OwnHandle => self.builder.short_form.as_ref().map(|form| form.handle),
            Marker::Defer | Marker::DeferDestroy | Marker::Own | Marker::Scope => {
                let cleanup = self.defer(marker, inst, routine.as_ref())?;
                for (_, token) in pointers::call_results(self.function, inst) {
                    self.cleanups.insert(token, cleanup);
                }
                Some(self.builder.zero(Type::I32))
            }
            Marker::RunCleanup => {
                let cleanup = self.cleanups.get(&dfg.resolve_aliases(args[0]));
                let fault = "`run_cleanup` takes the very value that a `defer` gave";
                self.builder.run_cleanup(*cleanup.ok_or(fault)?);
                None
            }
            _ if let Some(routine) = &routine => {
                return Ok(self.use_routine(marker, routine, &values));
            }
            _ => {
                let handle = self.convert(values[0], Type::Ptr);
                self.use_handle(marker, handle, &args[1..], ty)?
            }
        };
        Ok(result.into_iter().collect())
    }

    fn check_marker(&mut self, marker: Marker, inst: ir::Inst) -> Refusal {
        use Marker::{Await, AwaitShared, Delegate, DelegateShared, OwnHandle, Suspend, Yield};
        let (dfg, name) = (&self.function.dfg, marker.name());
        if dfg.insts[inst].opcode().is_return() {
            return Err(format!("`%{name}` cannot be a tail call"));
        }
        if self.builder.handler.is_some() && !self.importer.environment.can_rethrow() {
            return Err(format!(
                "a `try_call` of `%{name}` needs a function that throws an exception on, or no cleanup could run"
            ));
        }
        if self.builder.handler.is_some() && matches!(marker, Delegate | DelegateShared) {
            return Err(format!(
                "a `try_call` of `%{name}` would catch nothing, because a step runs the delegate and not its parent"
            ));
        }
        if !self.roots_in_memory(inst)?.is_empty() {
            return Err(format!(
                "the stack map of `%{name}` names a slot that is more than one reference, or whose address is taken"
            ));
        }
        if matches!(
            marker,
            Yield | Suspend | OwnHandle | Await | AwaitShared | Delegate | DelegateShared
        ) && !self.is_open
        {
            return Err(format!(
                "`%{name}` can stand only after the marker that makes its function a coroutine"
            ));
        }
        Ok(())
    }

    pub(super) fn protocol(&self) -> Option<Protocol> {
        self.importer.module.function(self.importer.symbols[self.unit])?.protocol.clone()
    }

    fn open(&mut self, inst: ir::Inst) -> Refusal {
        let layout = &self.function.layout;
        if layout.inst_block(inst) != layout.entry_block()
            || std::mem::replace(&mut self.is_open, true)
        {
            return Err("a function is made a coroutine once, in its first block".into());
        }
        if let Some(protocol) = self.protocol() {
            self.builder.keep_protocol(&mut self.importer.module, protocol);
            self.builder.first_suspend(&mut self.importer.module);
        } else if let Some(&address) = self.function.dfg.inst_args(inst).first() {
            let Some((slot, 0)) = pointers::slot_address(self.function, address) else {
                return Err("a promise is the `stack_addr` of the start of a slot".into());
            };
            let slot = self.slot(slot)?;
            self.builder.set_promise(slot);
        }
        Ok(())
    }

    /// The operands of a `return` are ignored unless the protocol has a result.
    pub(super) fn complete(&mut self, values: &[Value]) {
        let results = match self.protocol() {
            Some(Protocol::Task(_)) => values.iter().map(|&value| self.plain(value)).collect(),
            Some(Protocol::Routine(ty)) if !ty.members(Payload::Result).is_empty() => {
                self.as_members(values, &ty, Payload::Result)
            }
            _ => Values::new(),
        };
        self.builder.complete(&results);
    }

    /// Gives 1 if `advance` goes on, and 0 if it takes its edge.
    pub(super) fn has_item(&mut self, advance: impl FnOnce(&mut Self, Edge)) -> Value {
        let body = &mut self.builder.body;
        let (join, [no, yes]) = (body.add_block(), [0, 1].map(|flag| body.int(Type::I8, flag)));
        let has_item = body.add_param(join, Type::I8);
        advance(self, Edge::new(join, &[no]));
        self.builder.jump(join, &[yes]);
        self.builder.switch_to(join);
        has_item
    }

    fn use_handle(
        &mut self,
        marker: Marker,
        handle: Value,
        rest: &[ir::Value],
        ty: Option<Type>,
    ) -> Refusal<Option<Value>> {
        let (builder, module) = (&mut self.builder, &mut self.importer.module);
        Ok(match marker {
            Marker::Next => {
                builder.check_protocol(module, "next", handle, |it| {
                    matches!(it, Protocol::Generator(_))
                });
                Some(self.has_item(|this, done| this.builder.advance(handle, &done)))
            }
            Marker::Item => ty.map(|ty| {
                builder.check_protocol(module, "next", handle, |it| *it == Protocol::Generator(ty));
                builder.item(handle, ty)
            }),
            Marker::Await | Marker::AwaitShared => {
                builder.check_protocol(module, "await", handle, |it| *it == Protocol::Task(ty));
                match marker {
                    Marker::Await => builder.await_owned(module, handle, ty),
                    _ => builder.await_shared(module, handle, ty),
                }
            }
            Marker::Status => Some(builder.routine_status(module, handle)),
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

    fn defer(
        &mut self,
        marker: Marker,
        inst: ir::Inst,
        routine: Option<&RoutineType>,
    ) -> Refusal<Cleanup> {
        let (function, dfg) = (self.function, &self.function.dfg);
        let Some((&first, args)) = dfg.inst_args(inst).split_first() else {
            return Ok(self.builder.scope());
        };
        let pointer = self.value_as(first, Type::Ptr);
        if let Some(routine) = routine {
            return Ok(self.builder.own(&self.importer.module, pointer, routine));
        }
        if marker == Marker::DeferDestroy {
            return Ok(self.builder.defer_destroy(&self.importer.module, pointer));
        }
        let Some(&Data::FuncAddr { func_ref, .. }) = pointers::definition(function, first) else {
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
        // A cast of a reference would be no reference, so each argument keeps the type that it has.
        let mut operands: Values = args.iter().map(|&arg| self.value(arg)).collect();
        let addresses = operands.iter().map(|&arg| self.builder.body.ty(arg) == Type::Ptr);
        let signature = Arc::new(ir_signature(stated, addresses, std::iter::repeat(false))?);
        for (operand, param) in operands.iter_mut().zip(&signature.params) {
            *operand = self.convert(*operand, param.ty);
        }
        operands.insert(0, pointer);
        Ok(self.builder.defer(self.call_op(signature, stated.call_conv), &operands))
    }
}
