//! Lowers expressions. Each gives a reference.

use super::super::heap::{NUMBER, REFERENCES};
use super::super::runtime::{Class, Op};
use super::super::syntax::{Expr, Kind, Result};
use super::super::target::Target;
use super::Lowering;

impl<'a, T: Target> Lowering<'a, T> {
    pub(super) fn expr(&mut self, expr: &'a Expr) -> Result<T::Value> {
        Ok(match expr {
            Expr::None => self.none(),
            Expr::Int(number) => self.make(Op::Int, *number),
            Expr::Text(number) => self.make(Op::Text, *number as i64),
            Expr::Name(name) => match self.variables.get(name.as_str()) {
                Some(&variable) => self.t.get(variable),
                None => return self.fault(format!("`{name}` has no value")),
            },
            Expr::List(items) => self.list(items)?,
            Expr::Index(list, index) => {
                let element = self.element(list, index)?;
                let value = self.t.load(element, REFERENCES);
                self.t.declare_reference(value);
                value
            }
            Expr::Call(name, args) => self.call(name, args)?,
            Expr::Yield(item) => {
                let item = self.expr(item)?;
                let sent = self.t.yield_(item, self.handler());
                self.t.declare_reference(sent);
                sent
            }
            Expr::YieldFrom(source) => self.yield_from(source)?,
            Expr::Await(awaited) => self.await_(awaited)?,
        })
    }

    pub(super) fn exprs(&mut self, exprs: &'a [Expr]) -> Result<Vec<T::Value>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn runtime(&mut self, op: Op, a: T::Value, b: T::Value) -> T::Value {
        let result = self.t.runtime(op, a, b);
        if op.gives_reference() {
            self.t.declare_reference(result);
        }
        result
    }

    pub(super) fn runtime_with(&mut self, op: Op, number: i64, b: T::Value) -> T::Value {
        let a = self.t.constant(number);
        self.runtime(op, a, b)
    }

    pub(super) fn make(&mut self, op: Op, number: i64) -> T::Value {
        let none = self.none();
        self.runtime_with(op, number, none)
    }

    fn list(&mut self, items: &'a [Expr]) -> Result<T::Value> {
        let (items, list) = (self.exprs(items)?, self.make(Op::List, items.len() as i64));
        for (item, offset) in items.into_iter().zip((REFERENCES..).step_by(size_of::<u64>())) {
            self.t.store(item, list, offset);
        }
        Ok(list)
    }

    /// The element is at `REFERENCES` from the result.
    pub(super) fn element(&mut self, list: &'a Expr, index: &'a Expr) -> Result<T::Value> {
        let (list, index) = (self.expr(list)?, self.expr(index)?);
        let index = self.t.load(index, NUMBER);
        Ok(self.t.element(list, index))
    }

    /// The number and the kind of the function that takes these arguments.
    pub(super) fn callee(&self, name: &str, args: &[Expr]) -> Result<(usize, Kind)> {
        let functions = &self.program.functions;
        match functions.iter().position(|it| it.name == name && it.params.len() == args.len()) {
            Some(number) => Ok((number, functions[number].kind)),
            None => self.fault(format!("there is no `{name}` of {} arguments", args.len())),
        }
    }

    fn call(&mut self, name: &str, args: &'a [Expr]) -> Result<T::Value> {
        if let Some(result) = self.step_by_name(name, args)? {
            return Ok(result);
        }
        let (op, number, operand) = match (name, args) {
            ("+" | "-" | "<", [left, right]) => {
                let op = match name {
                    "+" => Op::Add,
                    "-" => Op::Subtract,
                    _ => Op::Less,
                };
                let (left, right) = (self.expr(left)?, self.expr(right)?);
                return Ok(self.runtime(op, left, right));
            }
            ("collect", []) => return Ok(self.finalise()),
            ("survivors", []) => (Op::Survivors, 0, self.none()),
            ("print", _) => (Op::Print, 0, self.list(args)?),
            ("number", [value]) => (Op::Number, 0, self.expr(value)?),
            ("backtrace", [routine]) => (Op::Backtrace, 0, self.expr(routine)?),
            (_, [] | [_]) if let Some(class) = Class::named(name) => {
                (Op::Error, class as i64, self.expr(args.first().unwrap_or(&Expr::None))?)
            }
            _ => return self.call_function(name, args),
        };
        Ok(self.runtime_with(op, number, operand))
    }

    fn call_function(&mut self, name: &str, args: &'a [Expr]) -> Result<T::Value> {
        let ((function, kind), args) = (self.callee(name, args)?, self.exprs(args)?);
        if kind != Kind::Plain {
            // The object comes first: nothing would visit the routine's arguments while that was allocated.
            let object = self.make(Op::Routine, 0);
            let handle = self.t.call(function, &args)[0];
            self.t.store(handle, object, NUMBER);
            return Ok(object);
        }
        let results = self.t.call(function, &args);
        for &result in &results {
            self.t.declare_reference(result);
        }
        self.raise_unless_none(results[1]);
        Ok(results[0])
    }

    /// Destroys the routines that the collector has found unreachable.
    fn finalise(&mut self) -> T::Value {
        let [again, found, done] = [(); 3].map(|()| self.t.block());
        self.jump_then(again, &[], again);
        let handle = self.make(Op::NextDead, 0);
        self.t.branch_if_equal(handle, 0, done, found);
        self.t.switch_to(found);
        self.t.destroy(handle);
        self.jump_then(again, &[], done);
        self.none()
    }
}
