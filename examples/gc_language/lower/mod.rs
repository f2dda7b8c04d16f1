//! Lowers statements.
//!
//! A throw is a jump to the innermost handler. Each `try` and `with` has one, which does its part and throws on. `return`,
//! `break` and `continue` do those parts in place. So no cleanup is ever run by a mere branch, which the stack maps need.

mod expressions;
mod routines;

use std::collections::HashMap;

use super::heap::REFERENCES;
use super::runtime::{Class, Op};
use super::syntax::{Body, Expr, Function, Handler, Kind, Program, Result, Statement};
use super::target::Target;

/// Builds the body of a function, whose entry block `target` is in.
pub fn lower<T: Target>(
    target: &mut T,
    program: &Program,
    function: &Function,
    params: &[T::Value],
) -> Result<()> {
    let mut this = Lowering {
        t: target,
        program,
        line: function.line,
        variables: HashMap::new(),
        scopes: Vec::new(),
    };
    for (name, &param) in function.params.iter().zip(params) {
        this.t.declare_reference(param);
        this.assign(name, param);
    }
    let (handler, mut error) = this.join();
    this.within(Scope::Except(handler), &function.body)?;
    let none = this.none();
    this.t.return_(none);

    this.t.switch_to(handler);
    if function.kind != Kind::Plain {
        error =
            this.runtime_with(Op::Escape, (function.kind == Kind::AsyncGenerator).into(), error);
    }
    this.t.throw(error);
    Ok(())
}

/// A statement that encloses the one being lowered. Each lone block is a handler.
enum Scope<'a, T: Target> {
    Loop { again: T::Block, exit: T::Block },
    Except(T::Block),
    Finally(T::Block, &'a Body),
    With(T::Block, T::Cleanup, Option<Owned<'a, T>>),
}

/// A routine that a `with` owns. It has a name, but no object.
struct Owned<'a, T: Target> {
    name: &'a str,
    handle: T::Value,
}

struct Lowering<'a, T: Target> {
    t: &'a mut T,
    program: &'a Program,
    line: u32,
    variables: HashMap<&'a str, T::Variable>,
    scopes: Vec<Scope<'a, T>>,
}

impl<'a, T: Target> Lowering<'a, T> {
    fn fault<V>(&self, what: impl std::fmt::Display) -> Result<V> {
        Err(format!("line {}: {what}", self.line))
    }

    fn none(&mut self) -> T::Value {
        self.t.constant(0)
    }

    fn assign(&mut self, name: &'a str, value: T::Value) {
        let variable = *self.variables.entry(name).or_insert_with(|| self.t.variable());
        self.t.set(variable, value);
    }

    /// A block that takes a reference.
    fn join(&mut self) -> (T::Block, T::Value) {
        let block = self.t.block();
        let param = self.t.param(block);
        self.t.declare_reference(param);
        (block, param)
    }

    /// Goes on in a new block if the value is this number. Gives the block for the other case.
    fn if_equal(&mut self, value: T::Value, number: i64) -> T::Block {
        let (yes, no) = (self.t.block(), self.t.block());
        self.t.branch_if_equal(value, number, yes, no);
        self.t.switch_to(yes);
        no
    }

    fn jump_then(&mut self, target: T::Block, args: &[T::Value], next: T::Block) {
        self.t.jump(target, args);
        self.t.switch_to(next);
    }

    fn handler(&self) -> T::Block {
        let handler = self.scopes.iter().rev().find_map(|scope| match *scope {
            Scope::Loop { .. } => None,
            Scope::Except(block) | Scope::Finally(block, _) | Scope::With(block, ..) => Some(block),
        });
        handler.expect("the function has one")
    }

    fn raise_then(&mut self, error: T::Value, next: T::Block) {
        self.jump_then(self.handler(), &[error], next);
    }

    fn raise_unless_none(&mut self, error: T::Value) {
        let (fine, failed) = (self.t.block(), self.t.block());
        self.t.branch_if_equal(error, 0, fine, failed);
        self.t.switch_to(failed);
        self.raise_then(error, fine);
    }

    fn body(&mut self, body: &'a Body) -> Result<()> {
        for (line, statement) in body {
            self.line = *line;
            self.t.set_line(*line);
            self.statement(statement)?;
        }
        Ok(())
    }

    fn within(&mut self, scope: Scope<'a, T>, body: &'a Body) -> Result<()> {
        self.scopes.push(scope);
        self.body(body)?;
        self.scopes.pop();
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement) -> Result<()> {
        match statement {
            Statement::Evaluate(expr) => _ = self.expr(expr)?,
            Statement::Assign(place, value) => match (self.expr(value)?, place) {
                (value, Expr::Name(name)) => self.assign(name, value),
                (value, Expr::Index(list, index)) => {
                    let element = self.element(list, index)?;
                    self.t.store(value, element, REFERENCES);
                }
                _ => return self.fault("this cannot be assigned to"),
            },
            Statement::If(condition, then, otherwise) => {
                let (no, end) = (self.condition(condition)?, self.t.block());
                self.body(then)?;
                self.jump_then(end, &[], no);
                self.body(otherwise)?;
                self.jump_then(end, &[], end);
            }
            Statement::While(condition, body) => {
                let again = self.t.block();
                self.jump_then(again, &[], again);
                let exit = self.condition(condition)?;
                self.within(Scope::Loop { again, exit }, body)?;
                self.jump_then(again, &[], exit);
            }
            Statement::For { name, over, is_async, body } => {
                let kind = if *is_async { Kind::AsyncGenerator } else { Kind::Generator };
                let (source, again, exit) = (self.source(over)?, self.t.block(), self.t.block());
                self.jump_then(again, &[], again);
                let item = self.next(source, kind, exit);
                self.assign(name, item);
                self.within(Scope::Loop { again, exit }, body)?;
                self.jump_then(again, &[], exit);
            }
            Statement::Try { body, handlers, finally } if finally.is_empty() => {
                self.try_except(body, handlers)?
            }
            Statement::Try { body, handlers, finally } => {
                let (handler, error) = self.join();
                self.scopes.push(Scope::Finally(handler, finally));
                self.try_except(body, handlers)?;
                self.end_scope(handler, error)?;
            }
            Statement::With(manager, name, body) => {
                let (cleanup, owned) = self.enter(manager, name.as_deref())?;
                let (handler, error) = self.join();
                self.scopes.push(Scope::With(handler, cleanup, owned));
                self.body(body)?;
                self.end_scope(handler, error)?;
            }
            Statement::Raise(error) => {
                let (error, unreachable) = (self.expr(error)?, self.t.block());
                self.raise_then(error, unreachable);
            }
            Statement::Return(result) => {
                let (result, unreachable) = (self.expr(result)?, self.t.block());
                self.leave(0)?;
                self.t.return_(result);
                self.t.switch_to(unreachable);
            }
            Statement::Break | Statement::Continue => {
                let innermost = self.scopes.iter().enumerate().rev().find_map(|(depth, scope)| {
                    let &Scope::Loop { again, exit } = scope else { return None };
                    Some((depth, if matches!(statement, Statement::Break) { exit } else { again }))
                });
                let Some((depth, target)) = innermost else {
                    return self.fault("this is in no loop");
                };
                self.leave(depth)?;
                let unreachable = self.t.block();
                self.jump_then(target, &[], unreachable);
            }
        }
        Ok(())
    }

    /// Goes on if it holds, and gives the block for the other case.
    fn condition(&mut self, condition: &'a Expr) -> Result<T::Block> {
        let value = self.expr(condition)?;
        let is_true = self.runtime_with(Op::IsTrue, 0, value);
        Ok(self.if_equal(is_true, 1))
    }

    fn try_except(&mut self, body: &'a Body, handlers: &'a [Handler]) -> Result<()> {
        let ((handler, error), end) = (self.join(), self.t.block());
        self.within(Scope::Except(handler), body)?;
        self.jump_then(end, &[], handler);
        for Handler { class, name, body } in handlers {
            let Some(class) = Class::named(class) else {
                return self.fault(format!("there is no class `{class}`"));
            };
            let matches = self.runtime_with(Op::Matches, class as i64, error);
            let other = self.if_equal(matches, 1);
            if let Some(name) = name {
                self.assign(name, error);
            }
            self.body(body)?;
            self.jump_then(end, &[], other);
        }
        self.raise_then(error, end);
        Ok(())
    }

    /// Starts `with deferred(value)` or `with owned(call) as name`.
    fn enter(
        &mut self,
        manager: &'a Expr,
        name: Option<&'a str>,
    ) -> Result<(T::Cleanup, Option<Owned<'a, T>>)> {
        if let (Some(name), Some((handle, kind))) = (name, self.start_owned(manager)?) {
            return Ok((self.t.own(handle, kind), Some(Owned { name, handle })));
        }
        match manager {
            Expr::Call(callee, args) if callee == "deferred" && args.len() == 1 => {
                let value = self.expr(&args[0])?;
                Ok((self.t.defer_runtime(Op::Cleanup, value), None))
            }
            _ => self.fault("`with` takes `deferred(value)` or `owned(call) as name`"),
        }
    }

    /// Ends the innermost scope, once for the code that gets here and once for its handler.
    fn end_scope(&mut self, handler: T::Block, error: T::Value) -> Result<()> {
        let (scope, end) = (self.scopes.pop().expect("one is open"), self.t.block());
        self.run_exit(&scope)?;
        self.jump_then(end, &[], handler);
        self.run_exit(&scope)?;
        self.raise_then(error, end);
        Ok(())
    }

    /// Does what leaving the scopes from this depth on takes. They stay open for the code that follows.
    fn leave(&mut self, depth: usize) -> Result<()> {
        if self.scopes.len() > depth.max(1) {
            let scope = self.scopes.pop().expect("one is open");
            self.run_exit(&scope)?;
            self.leave(depth)?;
            self.scopes.push(scope);
        }
        Ok(())
    }

    fn run_exit(&mut self, scope: &Scope<'a, T>) -> Result<()> {
        match *scope {
            Scope::Finally(_, body) => return self.body(body),
            Scope::With(_, cleanup, _) => self.t.run_cleanup(cleanup),
            Scope::Loop { .. } | Scope::Except(_) => {}
        }
        Ok(())
    }
}
