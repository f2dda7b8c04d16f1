//! From the tree to a module. Type errors are left to the builder, which reports them at their line.

use std::collections::HashMap;
use std::error::Error;

use coroc::Module;
use coroc::builder::Type::{I64, Ptr};
use coroc::builder::{
    Block, Cleanup, Func, FunctionBuilder, IntCond, Linkage, ModuleBuilder, Signature, Value,
    Variable,
};

use crate::syntax::{Expression, Form, Function, Statement, Token};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// By name, each function and whether it is `async`.
type Functions<'a> = HashMap<&'a str, (Func, bool)>;

pub fn lower(file: &str, program: &[Function]) -> Result<Module> {
    let mut module = ModuleBuilder::new();
    let keep = module.declare("keep", Linkage::Import, &Signature::function(&[Ptr], &[]))?;
    let print = module.declare("print", Linkage::Import, &Signature::function(&[I64], &[I64]))?;
    let pause = module.declare("pause", Linkage::Import, &Signature::task(&[], Some(I64)))?;
    let mut functions = Functions::from([("print", (print, false)), ("pause", (pause, true))]);
    for function in program {
        let params: Vec<_> =
            function.params.iter().map(|it| if it.1 { Ptr } else { I64 }).collect();
        let signature = match function.kind {
            "gen" => Signature::generator(&params, I64),
            "async" => Signature::task(&params, Some(I64)),
            _ => Signature::function(&params, &[I64]),
        };
        let declared = module.declare(function.name.text, Linkage::Export, &signature)?;
        functions.insert(function.name.text, (declared, function.kind == "async"));
    }
    for function in program {
        let b = module.define(functions[function.name.text].0);
        let (variables, owned) = (Vec::new(), Vec::new());
        Lowering { b, file, functions: &functions, keep, variables, owned }.function(function)?;
    }
    Ok(module.finish()?)
}

struct Lowering<'a> {
    b: FunctionBuilder<'a>,
    file: &'a str,
    functions: &'a Functions<'a>,
    keep: Func,
    /// What is in scope, innermost last: the names, and the destruction of each generator.
    variables: Vec<(&'a str, Variable)>,
    owned: Vec<Cleanup>,
}

impl<'a> Lowering<'a> {
    fn function(mut self, function: &Function<'a>) -> Result<()> {
        self.locate(function.name);
        for (position, &(name, _)) in function.params.iter().enumerate() {
            let value = self.b.param(position);
            self.bind(name, value);
        }
        self.block(&function.body)?;
        self.locate(function.name);
        let zero = (function.kind != "gen").then(|| self.b.iconst(I64, 0));
        self.b.return_(zero.as_slice());
        Ok(self.b.finish()?)
    }

    fn locate(&mut self, token: Token) {
        self.b.set_location(self.file, token.line, token.column);
    }

    fn bind(&mut self, name: Token<'a>, value: Value) {
        let ty = self.b.value_type(value);
        let variable = self.b.declare_var(name.text, ty);
        self.b.def_var(variable, value);
        self.variables.push((name.text, variable));
    }

    fn variable(&self, name: Token) -> Result<Variable> {
        let found = self.variables.iter().rfind(|it| it.0 == name.text);
        Ok(found.ok_or_else(|| name.error("there is no such variable"))?.1)
    }

    /// Forgets the names and destroys the generators that `inside` makes. An early return, a cancellation
    /// and a panic need no code here, because the builder runs what is deferred on every way out.
    fn scope<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (variables, owned) = (self.variables.len(), self.owned.len());
        let result = inside(self)?;
        self.variables.truncate(variables);
        if let Some(&first) = self.owned.split_off(owned).first() {
            self.b.run_cleanup(first);
        }
        Ok(result)
    }

    fn block(&mut self, statements: &[Statement<'a>]) -> Result<()> {
        self.scope(|this| {
            statements.iter().try_for_each(|statement| match statement {
                Statement::Let(..) => this.statement(statement),
                _ => this.scope(|this| this.statement(statement)),
            })
        })
    }

    fn statement(&mut self, statement: &Statement<'a>) -> Result<()> {
        match statement {
            Statement::Let(name, value) => self.expression(value).map(|it| self.bind(*name, it))?,
            Statement::Assign(name, value) => {
                let (variable, value) = (self.variable(*name)?, self.expression(value)?);
                if self.b.value_type(value) == Ptr {
                    return Err(name.error("a generator cannot be assigned").into());
                }
                self.b.def_var(variable, value);
            }
            Statement::For(name, source, body) => {
                let generator = self.expression(source)?;
                self.repeat(body, |this, exit| {
                    let item = this.b.next(generator, I64, exit);
                    this.bind(*name, item);
                    Ok(())
                })?;
            }
            Statement::While(condition, body) => {
                self.repeat(body, |this, exit| this.leave_unless(condition, exit))?;
            }
            Statement::If(condition, body) => {
                let exit = self.b.create_block();
                self.leave_unless(condition, exit)?;
                self.block(body)?;
                self.b.jump(exit, &[]);
                self.b.switch_to_block(exit);
            }
            Statement::Yield(value) => self.expression(value).map(|it| self.b.yield_(it))?,
            Statement::Return(value) => {
                let value = self.expression(value)?;
                self.b.return_(&[value]);
                let unreached = self.b.create_block();
                self.b.switch_to_block(unreached);
            }
            Statement::Keep(call) => {
                // The host outlives this scope, so the generator can borrow nothing from it.
                let args = self.operands(call)?;
                if args.iter().any(|&arg| self.b.value_type(arg) == Ptr) {
                    return Err(call.token.error("a kept generator takes only integers").into());
                }
                let generator = self.b.call(self.callee(call)?, &args);
                self.b.call(self.keep, &generator);
            }
            Statement::Evaluate(value) => _ = self.expression(value)?,
        }
        Ok(())
    }

    /// A loop. `head` starts each round, or jumps to the block that it is given.
    fn repeat(
        &mut self,
        body: &[Statement<'a>],
        head: impl FnOnce(&mut Self, Block) -> Result<()>,
    ) -> Result<()> {
        let (start, exit) = (self.b.create_block(), self.b.create_block());
        self.b.jump(start, &[]);
        self.b.switch_to_block(start);
        head(self, exit)?;
        self.block(body)?;
        self.b.jump(start, &[]);
        self.b.switch_to_block(exit);
        Ok(())
    }

    fn leave_unless(&mut self, condition: &Expression, exit: Block) -> Result<()> {
        let value = self.scope(|this| this.expression(condition))?;
        let (zero, rest) = (self.b.iconst(I64, 0), self.b.create_block());
        let holds = self.b.icmp(IntCond::Ne, value, zero);
        self.b.brif(holds, rest, &[], exit, &[]);
        self.b.switch_to_block(rest);
        Ok(())
    }

    fn callee(&self, call: &Expression) -> Result<Func> {
        match (self.functions.get(call.token.text), &call.form) {
            (Some(&(function, false)), Form::Call) | (Some(&(function, true)), Form::Await) => {
                Ok(function)
            }
            (Some(_), _) => Err(call.token.error("`await` goes with `async`, and only so").into()),
            (None, _) => Err(call.token.error("there is no such function").into()),
        }
    }

    fn operands(&mut self, expression: &Expression) -> Result<Vec<Value>> {
        let operands = expression.operands.iter().map(|operand| self.expression(operand)).collect();
        self.locate(expression.token);
        operands
    }

    fn expression(&mut self, expression: &Expression) -> Result<Value> {
        let operands = self.operands(expression)?;
        Ok(match expression.form {
            Form::Number(number) => self.b.iconst(I64, number),
            Form::Variable => self.b.use_var(self.variable(expression.token)?),
            Form::Binary => self.binary(expression.token.text, operands[0], operands[1]),
            Form::Await => {
                let result = self.b.await_(self.callee(expression)?, &operands);
                result.expect("every task of this language has a result")
            }
            Form::Call => {
                let result = self.b.call(self.callee(expression)?, &operands)[0];
                if self.b.value_type(result) == Ptr {
                    self.owned.push(self.b.defer_destroy(result));
                }
                result
            }
        })
    }

    fn binary(&mut self, operator: &str, left: Value, right: Value) -> Value {
        let b = &mut self.b;
        match operator {
            "+" => b.iadd(left, right),
            "-" => b.isub(left, right),
            "*" => b.imul(left, right),
            "%" => {
                // A divisor below one counts as one, so no program has undefined behaviour.
                let one = b.iconst(I64, 1);
                let divisor = b.intrinsic("smax", &[right, one])[0];
                b.srem(left, divisor)
            }
            _ => {
                let holds =
                    b.icmp(if operator == "<" { IntCond::Slt } else { IntCond::Eq }, left, right);
                b.uextend(I64, holds)
            }
        }
    }
}
