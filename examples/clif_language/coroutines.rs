//! All that the language needs for generators and async functions. The lines that call it are
//! marked `HOOK`.

use std::time::Duration;

use coroc::cranelift::{CoroBuilder, Coroutines};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};

use crate::compile::Compiler;
use crate::tokens::Result;

/// What takes the functions in place of the module. A `SourceLoc` is a line of `file`.
pub fn new(file: &'static str) -> Coroutines {
    let mut options = coroc::Options::default();
    options.remarks = true;
    let mut coroutines = Coroutines::new(&options);
    coroutines.locate_with(move |place| (file.to_owned(), place.bits(), 0));

    let mut host = coroc::Host::new();
    host.task("sleep", |milliseconds: u64| async move {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        milliseconds
    });
    coroutines.host(&host);
    coroutines
}

impl Compiler<'_, '_> {
    /// `fn name(…) yields { … }` and `fn name(…) async { … }`
    pub fn coroutine_kind(&mut self) {
        if self.tokens.eat("yields") {
            self.b.coro().generator(I64);
        } else if self.tokens.eat("async") {
            self.b.coro().task();
        }
    }

    /// `yield value`
    pub fn yield_(&mut self) -> Result<()> {
        self.tokens.expect("yield")?;
        let value = self.expression()?;
        self.b.coro().yield_(value);
        Ok(())
    }

    /// `for name in generator { … }`. The loop owns the generator, so a `return` destroys it too.
    pub fn for_(&mut self) -> Result<()> {
        let (round, exit) = (self.b.create_block(), self.b.create_block());
        self.tokens.expect("for")?;
        let name = self.tokens.name()?;
        self.tokens.expect("in")?;
        let generator = self.expression()?;
        let owned = self.b.coro().defer_destroy(generator);
        self.b.ins().jump(round, &[]);

        self.b.switch_to_block(round);
        let item = self.b.coro().next(generator, I64, exit);
        self.block_with(name, item)?;
        self.b.ins().jump(round, &[]);

        self.b.switch_to_block(exit);
        self.b.coro().run_cleanup(owned);
        Ok(())
    }

    /// `await task`
    pub fn await_(&mut self) -> Result<Value> {
        let task = self.operand()?;
        Ok(self.b.coro().await_(task, Some(I64)).expect("a result was asked for"))
    }
}
