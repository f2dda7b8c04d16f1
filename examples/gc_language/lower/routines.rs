//! Lowers what uses a routine: its methods, `for`, `yield from` and `await`.

use coroc::routine::Status;

use super::super::heap::NUMBER;
use super::super::runtime::{Class, Method, Op};
use super::super::syntax::{Expr, Kind, Result};
use super::super::target::{Left, Step, Target};
use super::{Lowering, Scope};

/// Who owns a routine that is being used.
#[derive(Clone, Copy)]
pub(super) enum Source<V> {
    /// A `with`. This is the handle.
    Scope(V),
    Object(V),
}

impl<'a, T: Target> Lowering<'a, T> {
    pub(super) fn source(&mut self, expr: &'a Expr) -> Result<Source<T::Value>> {
        let owned = self.scopes.iter().rev().find_map(|scope| match (scope, expr) {
            (Scope::With(.., Some(owned)), Expr::Name(name)) if owned.name == name => {
                Some(owned.handle)
            }
            _ => None,
        });
        owned.map_or_else(|| self.expr(expr).map(Source::Object), |it| Ok(Source::Scope(it)))
    }

    fn handle(&mut self, source: Source<T::Value>) -> T::Value {
        match source {
            Source::Scope(handle) => handle,
            Source::Object(object) => self.t.load(object, NUMBER),
        }
    }

    /// A handle does not keep its object alive. A use of the object does, for as long as the routine runs.
    fn keep_alive(&mut self, source: Source<T::Value>) {
        self.handle(source);
    }

    /// If this is `owned(f(..))`, makes that routine with no object.
    pub(super) fn start_owned(&mut self, expr: &'a Expr) -> Result<Option<(T::Value, Kind)>> {
        let Expr::Call(word, inner) = expr else { return Ok(None) };
        let ("owned", [Expr::Call(name, args)]) = (word.as_str(), &inner[..]) else {
            return Ok(None);
        };
        let ((function, kind), args) = (self.callee(name, args)?, self.exprs(args)?);
        if kind == Kind::Plain {
            return self.fault(format!("`{name}` is no routine"));
        }
        Ok(Some((self.t.call(function, &args)[0], kind)))
    }

    fn delegate_owned(&mut self, expr: &'a Expr) -> Result<Option<T::Value>> {
        let Some((handle, kind)) = self.start_owned(expr)? else { return Ok(None) };
        let result = self.t.delegate(handle, kind, self.handler());
        self.t.declare_reference(result);
        Ok(Some(result))
    }

    pub(super) fn yield_from(&mut self, expr: &'a Expr) -> Result<T::Value> {
        if let Some(result) = self.delegate_owned(expr)? {
            return Ok(result);
        }
        let source = self.source(expr)?;
        let handle = self.handle(source);
        let [outcome, result] = self.t.delegate_shared(handle, self.handler());
        self.t.declare_reference(result);
        self.keep_alive(source);
        for refusal in [Status::Running, Status::Yielded] {
            let other = self.if_equal(outcome, refusal as i64);
            let error = self.make(Op::Raised, Method::YieldFrom.with(refusal));
            self.raise_then(error, other);
        }
        Ok(result)
    }

    pub(super) fn await_(&mut self, expr: &'a Expr) -> Result<T::Value> {
        if let Some(result) = self.delegate_owned(expr)? {
            return Ok(result);
        }
        let Expr::Call(name, args) = expr else { return self.fault("this cannot be awaited") };
        match (name.as_str(), &args[..]) {
            ("pause", []) => {
                self.t.pend(self.handler());
                Ok(self.none())
            }
            (".asend", [it, value]) => {
                self.step(Method::AsyncSend, Step::Send, Kind::AsyncGenerator, it, Some(value))
            }
            (".aclose", [it]) => {
                self.step(Method::Close, Step::Close, Kind::AsyncGenerator, it, None)
            }
            _ => self.fault(format!("`{name}` cannot be awaited")),
        }
    }

    /// One round of a `for`.
    pub(super) fn next(
        &mut self,
        source: Source<T::Value>,
        kind: Kind,
        done: T::Block,
    ) -> T::Value {
        let handle = self.handle(source);
        if let Source::Object(_) = source {
            self.raise_if_status(handle, Status::Running, Class::ValueError);
        }
        let item = self.t.next(handle, kind, done, self.handler());
        self.t.declare_reference(item);
        self.keep_alive(source);
        item
    }

    fn raise_if_status(&mut self, handle: T::Value, status: Status, class: Class) {
        let found = self.t.status(handle);
        let other = self.if_equal(found, status as i64);
        let error = self.make(Op::Error, class as i64);
        self.raise_then(error, other);
    }

    /// Lowers a call if it is a step of a generator or a task.
    pub(super) fn step_by_name(
        &mut self,
        name: &str,
        args: &'a [Expr],
    ) -> Result<Option<T::Value>> {
        let (method, step, kind) = match (name, args) {
            ("next", [_]) | (".send", [_, _]) => (Method::Send, Step::Send, Kind::Generator),
            // Python closes the delegates of a generator that is thrown this.
            (".throw", [_, Expr::Call(class, _)]) if class == "GeneratorExit" => {
                (Method::Throw, Step::Close, Kind::Generator)
            }
            (".throw", [_, _]) => (Method::Throw, Step::Throw, Kind::Generator),
            (".close", [_]) => (Method::Close, Step::Close, Kind::Generator),
            ("poll", [_]) => (Method::Poll, Step::Send, Kind::Task),
            ("interrupt", [_, _]) => (Method::Poll, Step::Throw, Kind::Task),
            ("cancel", [_]) => (Method::Close, Step::Close, Kind::Task),
            _ => return Ok(None),
        };
        self.step(method, step, kind, &args[0], args.get(1)).map(Some)
    }

    fn step(
        &mut self,
        method: Method,
        step: Step,
        kind: Kind,
        routine: &'a Expr,
        passed: Option<&'a Expr>,
    ) -> Result<T::Value> {
        let source = self.source(routine)?;
        let value = match passed {
            Some(value) => self.expr(value)?,
            None if step == Step::Close => self.make(Op::Error, Class::GeneratorExit as i64),
            None => self.none(),
        };
        let handle = self.handle(source);
        if step == Step::Send && passed.is_some() {
            let (checked, has_value) = (self.t.block(), self.t.block());
            self.t.branch_if_equal(value, 0, checked, has_value);
            self.t.switch_to(has_value);
            self.raise_if_status(handle, Status::Unstarted, Class::TypeError);
            self.jump_then(checked, &[], checked);
        }
        let outcome = self.t.step(step, handle, kind, value);
        self.keep_alive(source);

        let ((settle, left), none) = (self.join(), self.none());
        let case = self.t.param(settle);
        // A task that is pending has yielded `None`, as Python sees it.
        let waits = if kind == Kind::Task { Status::Pending } else { Status::Yielded };
        for status in [waits, Status::Returned, Status::Threw, Status::Finished] {
            let other = self.if_equal(outcome, status as i64);
            let (status, found) = match status {
                Status::Yielded => (status, self.t.take(Left::Item, handle, kind)),
                Status::Returned => (status, self.t.take(Left::Result, handle, kind)),
                Status::Threw => (status, self.t.take(Left::Error, handle, kind)),
                Status::Finished if method == Method::Throw => (status, value),
                Status::Finished => (status, none),
                _ => (Status::Yielded, none),
            };
            let code = self.t.constant(method.with(status));
            self.jump_then(settle, &[found, code], other);
        }
        let code = self.t.constant(method.with(Status::Running));
        self.jump_then(settle, &[none, code], settle);
        let error = self.t.runtime(Op::Raised, case, left);
        self.t.declare_reference(error);
        self.raise_unless_none(error);
        Ok(if method == Method::Close { self.none() } else { left })
    }
}
