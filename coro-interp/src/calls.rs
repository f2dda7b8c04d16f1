//! Entering and leaving functions. The program's calls never become the interpreter's own.

use std::rc::Rc;

use std::sync::Arc;

use coro_ir::{
    Abi, Attributes, Call, CallHints, Edge, Effects, InstData, Linkage, Op, Param, Signature,
    Symbol, Type,
};

use crate::FaultCode::{EffectViolated, InvalidCall};
use crate::Limit;
use crate::access::Touch;
use crate::code::Code;
use crate::host::Reply;
use crate::machine::{
    Activation, Machine, Scalars, Step, Stop, Trail, defined, fault, not_modelled,
};
use crate::memory::{Allocator, Kind, Status, offset_of};
use crate::scalar::Scalar;

const MAX_DEPTH: usize = 1 << 20;
const MAX_REGISTERS: usize = 1 << 24;

/// What an address can be called as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Callee {
    Function(Symbol),
    /// The two functions in the header of every unsplit coroutine.
    Resume,
    Destroy,
    /// Both functions of `coro.noop`.
    Noop,
    /// A function of a library that the module does not name.
    Library(&'static str),
}

/// What happens when a call returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Continuation {
    /// The caller's current instruction gets the results.
    Deliver,
    /// The caller is a ramp that has made its transfer, and now takes its `suspended` edge.
    Suspend,
    /// The call was this exception's destructor.
    FreeException(u64),
}

impl<'m> Machine<'m> {
    pub fn code_of(&mut self, symbol: Symbol) -> Option<Rc<Code<'m>>> {
        if self.codes[symbol].is_none() {
            self.codes[symbol] = Code::new(self.module, symbol).map(Rc::new);
        }
        self.codes[symbol].clone()
    }

    pub fn callee_at(&self, pointer: Scalar) -> Step<Callee> {
        let address = defined(pointer, "the function to call")? as u64;
        match self.memory.find(address).map(|object| object.kind) {
            Ok(Kind::Code(callee)) if offset_of(address) == 0 => Ok(callee),
            _ if address == 0 => Err(fault(InvalidCall, "call through null")),
            _ => Err(fault(InvalidCall, "call of something that is not a function")),
        }
    }

    pub fn execute_call(&mut self, data: &InstData, call: &Call) -> Step {
        let target = self.get(data.args[0])?;
        let mut args = self.get_all(&data.args[1..])?;
        let storage = if call.hints.contains(CallHints::IN_STORAGE) { args.pop() } else { None };
        if call.signature.convention == coro_ir::Convention::Tail {
            self.check_resumable(target, args[0])?;
        }
        let callee = self.callee_at(target)?;
        self.call(callee, args, call, Continuation::Deliver)?;
        match storage {
            Some(storage) => self.offer_storage(storage),
            None => Ok(()),
        }
    }

    pub fn execute_tail_call(&mut self, data: &InstData, signature: &Arc<Signature>) -> Step {
        let (target, args) = (self.get(data.args[0])?, self.get_all(&data.args[1..])?);
        if signature.convention == coro_ir::Convention::Tail {
            self.check_resumable(target, args[0])?;
        }
        let callee = self.callee_at(target)?;
        let then = self.pop_call(&mut [])?;
        self.call(callee, args, &Call::new(signature.clone()), then)
    }

    /// Calls a function of the C type `void(void *)`.
    pub fn call_with_pointer(
        &mut self,
        callee: Callee,
        pointer: Scalar,
        then: Continuation,
    ) -> Step {
        let call = self.host.pointer_call.clone();
        self.call(callee, [pointer].into_iter().collect(), &call, then)
    }

    /// Starts a call. One to the library is also over, or unwinding, when this returns.
    pub fn call(
        &mut self,
        callee: Callee,
        mut args: Scalars,
        call: &Call,
        then: Continuation,
    ) -> Step {
        let module = self.module;
        let function = match callee {
            Callee::Function(symbol) => module.function(symbol).map(|function| (symbol, function)),
            _ => None,
        };
        let declared = function.map_or(&[][..], |(_, function)| &function.signature.params);
        for params in [&call.signature.params[..], declared] {
            self.apply_all_attributes(&mut args, params, "argument", Some(callee))?;
        }
        let reply = match (callee, function) {
            (_, Some((symbol, function))) => {
                let (data, signature) = (&module[symbol], &call.signature);
                if let Some(construct) = data.unsupported_construct() {
                    return Err(not_modelled(construct));
                }
                let modelled = match data.linkage {
                    _ if let Some(construct) = data.clif_construct() => {
                        Some(cranelift_construct(construct)?)
                    }
                    Linkage::AvailableExternally => {
                        self.call_in_place_of_copy(&data.name, &args, signature)?
                    }
                    _ => None,
                };
                match (modelled, self.code_of(symbol)) {
                    (Some(reply), _) => reply,
                    (None, Some(code)) => {
                        return self.enter(code, args, call, call.effects | function.effects, then);
                    }
                    (None, None) => self.call_library(&data.name, &args, signature)?,
                }
            }
            (Callee::Library(name), _) => self.call_library(name, &args, &call.signature)?,
            (Callee::Resume | Callee::Destroy, _) => {
                let missing =
                    || fault(InvalidCall, "a coroutine's function is called with no frame");
                let touch = if callee == Callee::Resume { Touch::Resume } else { Touch::Destroy };
                return self.enter_coroutine(*args.first().ok_or_else(missing)?, touch, then);
            }
            _ => Reply::Nothing,
        };
        match reply {
            Reply::Nothing => self.proceed(then, Scalars::new()),
            Reply::Value(value) => self.proceed(then, [value].into_iter().collect()),
            Reply::Throw(exception) => self.throw(exception),
            Reply::Forward(symbol, positions) => {
                let passed = || {
                    positions
                        .iter()
                        .filter_map(|&at| Some((*args.get(at)?, call.signature.params[at].ty)))
                };
                let call = plain_call(&passed().map(|(_, ty)| ty).collect::<Vec<_>>());
                self.call(
                    Callee::Function(symbol),
                    passed().map(|(arg, _)| arg).collect(),
                    &call,
                    then,
                )
            }
            Reply::Destroy { exception, destructor } => {
                let then = Continuation::FreeException(exception);
                self.call_with_pointer(self.callee_at(destructor)?, Scalar::new(exception), then)
            }
        }
    }

    fn apply_all_attributes(
        &self,
        values: &mut [Scalar],
        params: &[Param],
        role: &str,
        of: Option<Callee>,
    ) -> Step {
        for (index, (value, param)) in values.iter_mut().zip(params).enumerate() {
            if param.attributes != Attributes::default() {
                self.apply_attributes(value, param.ty, &param.attributes, || match of {
                    Some(Callee::Function(symbol)) => {
                        format!("{role} {} of `{}`", index + 1, self.module[symbol].name)
                    }
                    _ => format!("{role} {} of the call", index + 1),
                })?;
            }
        }
        Ok(())
    }

    fn enter(
        &mut self,
        code: Rc<Code<'m>>,
        mut args: Scalars,
        call: &Call,
        effects: Effects,
        then: Continuation,
    ) -> Step {
        let (symbol, body, params) = (code.symbol, code.body, &code.function.signature.params);
        let passed = &call.signature.params;
        if passed.len() < params.len()
            || params.iter().zip(passed).any(|(a, b)| !passes_as(a.ty, b.ty))
        {
            let name = &self.module[symbol].name;
            return Err(fault(
                InvalidCall,
                format!("the arguments are not those that `{name}` takes"),
            ));
        }
        let (depth, birth) = (self.stack.len(), self.memory.now());
        let mut stack_objects = Vec::new();
        for ((arg, param), passed) in args.iter_mut().zip(params).zip(passed) {
            if let Abi::ByValue { size, .. } = param.abi {
                let copy = Scalar::new(self.memory.allocate(Kind::Stack, size)?);
                self.copy(copy, *arg, Scalar::new(size))?;
                stack_objects.push(copy.word());
                *arg = copy;
            }
            let guarantees = param.attributes.guarantees | passed.attributes.guarantees;
            self.promises.lend(arg, guarantees, symbol, depth, birth);
        }
        let mut variadic = 0;
        if code.function.signature.fixed.is_some() {
            variadic = self.lay_out_variadic(&args[params.len()..], &passed[params.len()..])?;
            stack_objects.push(variadic);
        }
        let run = code.function.is_coroutine.then(|| self.coroutines.start(&code, birth));
        self.push_call(code, None, then)?;
        let top = self.top_mut();
        (top.stack_objects, top.variadic, top.run, top.birth) =
            (stack_objects, variadic, run, birth);
        for (&param, &arg) in body[body.entry()].params.iter().zip(&args) {
            self.set(param, arg);
        }
        let pointers = args.iter().zip(passed).filter(|(_, param)| param.ty == Type::Ptr);
        self.promises.impose(effects, symbol, birth, pointers.map(|(arg, _)| arg.word()));
        Ok(())
    }

    /// Pushes a call that stands at its function's entry.
    pub fn push_call(
        &mut self,
        code: Rc<Code<'m>>,
        registers: Option<Vec<Scalar>>,
        then: Continuation,
    ) -> Step {
        self.stack_size += code.register_count;
        if self.stack.len() >= MAX_DEPTH || self.stack_size > MAX_REGISTERS {
            return Err(Box::new(Stop::Exhausted(Limit::CallDepth)));
        }
        let (spare, mut slots) = self.spare.pop().unwrap_or_default();
        // What an earlier call left in the registers is never read: every use has a definition above it.
        let mut registers = registers.unwrap_or(spare);
        if registers.len() < code.register_count {
            registers.resize(code.register_count, Scalar::ZERO);
        }
        slots.clear();
        slots.resize(code.body.slots.len(), 0);
        self.stack.push(Activation {
            block: code.body.entry(),
            code,
            position: 0,
            registers,
            slots,
            stack_objects: Vec::new(),
            variadic: 0,
            then,
            run: None,
            outer_bans: self.promises.bans,
            birth: self.memory.now(),
        });
        Ok(())
    }

    /// Ends the innermost call, however it exits.
    pub fn pop_call(&mut self, results: &mut [Scalar]) -> Step<Continuation> {
        self.end_loans(results)?;
        let here: Trail = self.trail_of(1);
        if let Some(run) = self.top().run {
            self.leave_coroutine(run);
        }
        let call = self.stack.pop().expect("only a running call ends");
        let slots = call.code.body.slots.keys().zip(&call.slots);
        let own = slots.filter(|&(slot, &address)| {
            address != 0 && (call.run.is_none() || call.code.shape.on_stack[slot])
        });
        for &address in own.map(|(_, address)| address).chain(&call.stack_objects) {
            self.release(address, Status::Released, here.clone());
        }
        self.promises.bans = call.outer_bans;
        self.stack_size -= call.code.register_count;
        self.spare.push((call.registers, call.slots));
        Ok(call.then)
    }

    pub fn return_from_call(&mut self, mut results: Scalars) -> Step {
        let top = self.top();
        let (symbol, function) = (top.code.symbol, top.code.function);
        let transfer = top.run.and_then(|run| run.transfer);
        if top.run.is_some_and(|run| !run.in_ramp) {
            results.clear();
        }
        if function.effects.contains(Effects::NO_RETURN) {
            let name = &self.module[symbol].name;
            return Err(fault(EffectViolated, format!("`{name}` is `noreturn`, but returns")));
        }
        let callee = Some(Callee::Function(symbol));
        self.apply_all_attributes(&mut results, &function.signature.results, "result", callee)?;
        let next =
            transfer.map(|handle| self.header_function(handle, Touch::Resume)).transpose()?;
        let then = self.pop_call(&mut results)?;
        match next.zip(transfer) {
            Some((callee, handle)) => self.call_with_pointer(callee, handle, then),
            None => self.proceed(then, results),
        }
    }

    /// Goes on in the caller of a call that has returned.
    fn proceed(&mut self, then: Continuation, mut results: Scalars) -> Step {
        let Some(top) = self.stack.last() else {
            self.results = results;
            return Ok(());
        };
        let body = top.code.body;
        let data = &body[top.inst()];
        match then {
            Continuation::Deliver => {}
            Continuation::Suspend => return self.take_edge(data, Edge::SUSPENDED),
            Continuation::FreeException(exception) => {
                self.free(Allocator::Exception, Scalar::new(exception))?;
            }
        }
        // C lets a call disagree with its callee about the results, if it does not use them.
        results.truncate(data.results.len());
        for (index, &value) in data.results.iter().enumerate() {
            let ty = body.ty(value);
            match results.get_mut(index) {
                Some(result) => {
                    result.bits &= ty.mask();
                    result.undef &= ty.mask();
                }
                None => results.push(Scalar::undef(ty)),
            }
        }
        if let Op::Call(call) = &data.op {
            if call.effects.contains(Effects::NO_RETURN) {
                return Err(fault(EffectViolated, "a `noreturn` call returns"));
            }
            self.apply_all_attributes(&mut results, &call.signature.results, "result", None)?;
        }
        self.finish(data, &results)
    }
}

fn passes_as(declared: Type, passed: Type) -> bool {
    declared.bits() == passed.bits() && declared.is_float() == passed.is_float()
}

/// A call that passes these types and promises nothing.
pub(crate) fn plain_call(params: &[Type]) -> Call {
    Call::new(Signature::new(params, &[]).into())
}

/// What only informs Cranelift does nothing here, and its instructions are not modelled.
fn cranelift_construct(construct: &str) -> Step<Reply> {
    if construct == coro_ir::clif::COLD || coro_ir::clif::StackMapEdit::of(construct).is_some() {
        return Ok(Reply::Nothing);
    }
    Err(not_modelled(format!("Cranelift's instruction `{construct}`")))
}
