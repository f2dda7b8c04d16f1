//! Compiles the language to Cranelift's IR in one pass. Every value is a 64-bit integer.

use std::collections::HashMap;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, SourceLoc, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Linkage, Module};

use crate::tokens::{Result, Tokens};

/// The binary operators, from those that bind least tightly.
const OPERATORS: [&[&str]; 3] = [&["==", "<"], &["+", "-"], &["*", "/", "%"]];

/// Compiles the next function: `fn name(a, b) { … }`.
pub fn function(tokens: &mut Tokens, module: &mut JITModule) -> Result<(FuncId, Function)> {
    let (mut function, mut scratch) = (Function::new(), FunctionBuilderContext::new());
    let b = FunctionBuilder::new(&mut function, &mut scratch);
    let mut compiler = Compiler { tokens, module, b, variables: HashMap::new() };
    let id = compiler.function()?;
    compiler.b.seal_all_blocks();
    compiler.b.finalize(compiler.module.target_config());
    Ok((id, function))
}

pub struct Compiler<'a, 'source> {
    pub tokens: &'a mut Tokens<'source>,
    pub b: FunctionBuilder<'a>,
    module: &'a mut JITModule,
    variables: HashMap<&'source str, Variable>,
}

impl<'source> Compiler<'_, 'source> {
    fn function(&mut self) -> Result<FuncId> {
        self.b.set_srcloc(SourceLoc::new(self.tokens.line()));
        self.tokens.expect("fn")?;
        let name = self.tokens.name()?;
        let parameters = self.list(|this| this.tokens.name())?;
        let id = self.declare(name, Linkage::Export, parameters.len())?;
        self.b.func.signature = self.module.declarations().get_function_decl(id).signature.clone();

        let entry = self.b.create_block();
        self.b.append_block_params_for_function_params(entry);
        self.b.switch_to_block(entry);
        for (index, name) in parameters.into_iter().enumerate() {
            self.bind(name, self.b.block_params(entry)[index]);
        }
        self.coroutine_kind(); // HOOK
        self.block()?;
        let zero = self.b.ins().iconst(I64, 0);
        self.b.ins().return_(&[zero]);
        Ok(id)
    }

    /// Compiles a block in which `name` starts as `value`.
    pub fn block_with(&mut self, name: &'source str, value: Value) -> Result<()> {
        let outer = self.variables.clone();
        self.bind(name, value);
        self.block()?;
        self.variables = outer;
        Ok(())
    }

    fn block(&mut self) -> Result<()> {
        let outer = self.variables.clone();
        self.tokens.expect("{")?;
        while !self.tokens.eat("}") {
            self.b.set_srcloc(SourceLoc::new(self.tokens.line()));
            self.statement()?;
        }
        self.variables = outer;
        Ok(())
    }

    fn statement(&mut self) -> Result<()> {
        match self.tokens.peek() {
            "if" => return self.if_(),
            "while" => return self.while_(),
            "for" => return self.for_(), // HOOK
            "yield" => self.yield_()?,   // HOOK
            "let" | "set" => self.assignment()?,
            "return" => self.return_()?,
            _ => _ = self.expression()?,
        }
        self.tokens.expect(";")
    }

    fn assignment(&mut self) -> Result<()> {
        let is_new = self.tokens.take() == "let";
        let name = self.tokens.name()?;
        self.tokens.expect("=")?;
        let value = self.expression()?;
        if is_new {
            self.bind(name, value);
        } else {
            self.b.def_var(self.variable(name)?, value);
        }
        Ok(())
    }

    fn return_(&mut self) -> Result<()> {
        self.tokens.expect("return")?;
        let value = self.expression()?;
        self.b.ins().return_(&[value]);
        let unreachable = self.b.create_block();
        self.b.switch_to_block(unreachable);
        Ok(())
    }

    fn if_(&mut self) -> Result<()> {
        let [then, otherwise, join] = [(); 3].map(|()| self.b.create_block());
        self.tokens.expect("if")?;
        let condition = self.expression()?;
        self.b.ins().brif(condition, then, &[], otherwise, &[]);
        self.b.switch_to_block(then);
        self.block()?;
        self.b.ins().jump(join, &[]);
        self.b.switch_to_block(otherwise);
        if self.tokens.eat("else") {
            self.block()?;
        }
        self.b.ins().jump(join, &[]);
        self.b.switch_to_block(join);
        Ok(())
    }

    fn while_(&mut self) -> Result<()> {
        let [test, body, exit] = [(); 3].map(|()| self.b.create_block());
        self.tokens.expect("while")?;
        self.b.ins().jump(test, &[]);
        self.b.switch_to_block(test);
        let condition = self.expression()?;
        self.b.ins().brif(condition, body, &[], exit, &[]);
        self.b.switch_to_block(body);
        self.block()?;
        self.b.ins().jump(test, &[]);
        self.b.switch_to_block(exit);
        Ok(())
    }

    pub fn expression(&mut self) -> Result<Value> {
        self.binary(0)
    }

    fn binary(&mut self, level: usize) -> Result<Value> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        let mut left = self.binary(level + 1)?;
        while operators.contains(&self.tokens.peek()) {
            let operator = self.tokens.take();
            let right = self.binary(level + 1)?;
            left = match operator {
                "+" => self.b.ins().iadd(left, right),
                "-" => self.b.ins().isub(left, right),
                "*" => self.b.ins().imul(left, right),
                "/" => self.b.ins().sdiv(left, right),
                "%" => self.b.ins().srem(left, right),
                "<" => self.compare(IntCC::SignedLessThan, left, right),
                _ => self.compare(IntCC::Equal, left, right),
            };
        }
        Ok(left)
    }

    fn compare(&mut self, condition: IntCC, left: Value, right: Value) -> Value {
        let flag = self.b.ins().icmp(condition, left, right);
        self.b.ins().uextend(I64, flag)
    }

    pub fn operand(&mut self) -> Result<Value> {
        if self.tokens.eat("(") {
            let value = self.expression()?;
            self.tokens.expect(")")?;
            return Ok(value);
        }
        if self.tokens.eat("await") {
            return self.await_(); // HOOK
        }
        let word = self.tokens.name()?;
        if let Ok(number) = word.parse::<i64>() {
            return Ok(self.b.ins().iconst(I64, number));
        }
        if self.tokens.peek() != "(" {
            return Ok(self.b.use_var(self.variable(word)?));
        }
        let arguments = self.list(Self::expression)?;
        // A definition, earlier or later, overrides the import.
        let id = self.declare(word, Linkage::Import, arguments.len())?;
        let callee = self.module.declare_func_in_func(id, self.b.func);
        let call = self.b.ins().call(callee, &arguments);
        Ok(self.b.inst_results(call)[0])
    }

    /// Reads `(item, item, …)`.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.tokens.expect("(")?;
        while !self.tokens.eat(")") {
            if !items.is_empty() {
                self.tokens.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn declare(&mut self, name: &str, linkage: Linkage, parameters: usize) -> Result<FuncId> {
        let mut signature = self.module.make_signature();
        signature.params = vec![AbiParam::new(I64); parameters];
        signature.returns.push(AbiParam::new(I64));
        Ok(self.module.declare_function(name, linkage, &signature)?)
    }

    fn bind(&mut self, name: &'source str, value: Value) {
        let variable = self.b.declare_var(I64);
        self.b.def_var(variable, value);
        self.variables.insert(name, variable);
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        let unknown = || format!("line {}: no variable `{name}`", self.tokens.line()).into();
        self.variables.get(name).copied().ok_or_else(unknown)
    }
}
