//! Adds the functions of `runtime.coro` to a module, and calls them.

use crate::builder::Builder;
use crate::routine::{Command, Link, Status, field, table};
use crate::{Call, Effects, Loc, Module, Op, Symbol, Value};

const PREFIX: &str = "coroc.routine.";

const CONSTANTS: &[(&str, i32)] = &[
    ("TABLE", field::TABLE),
    ("END", field::END),
    ("PARENT", field::PARENT),
    ("CHILD", field::CHILD),
    ("STATUS", field::STATUS),
    ("COMMAND", field::COMMAND),
    ("LINK", field::LINK),
    ("CLOSING", field::CLOSING),
    ("ERROR", field::ERROR),
    ("ERROR_SIZE", table::ERROR_SIZE as i32),
    ("YIELDED", Status::Yielded as i32),
    ("PENDING", Status::Pending as i32),
    ("RUNNING", Status::Running as i32),
    ("FINISHED", Status::Finished as i32),
    ("RETURNED", Status::Returned as i32),
    ("THREW", Status::Threw as i32),
    ("DELEGATED", Status::Delegated as i32),
    ("SEND", Command::Send as i32),
    ("CLOSE", Command::Close as i32),
    ("NO_LINK", Link::None as i32),
    ("BORROWS", Link::Borrows as i32),
    ("OWNS", Link::Owns as i32),
    ("CHILD_ENDED", Link::ChildEnded as i32),
    ("CLOSE_IGNORED", Link::CloseIgnored as i32),
    ("DROPPED", Link::Dropped as i32),
];

fn source() -> String {
    let is_boundary = |letter: char| !letter.is_ascii_uppercase() && letter != '_';
    let expand = |piece: &str| {
        let (word, rest) = piece.split_at(piece.find(is_boundary).unwrap_or(piece.len()));
        match CONSTANTS.iter().find(|(name, _)| *name == word) {
            Some((_, number)) => format!("{number}{rest}"),
            None => piece.to_owned(),
        }
    };
    include_str!("runtime.coro").split_inclusive(is_boundary).map(expand).collect()
}

/// What nothing calls is removed with the module's other dead code.
pub(super) fn function(module: &mut Module, name: &str) -> Symbol {
    let name = format!("{PREFIX}{name}");
    if module.lookup(&name).is_none() {
        let mut runtime = crate::text::parse(&source(), "").expect("its text is valid");
        // Its lines mean nothing to a user.
        for symbol in runtime.symbols().map(|(symbol, _)| symbol).collect::<Vec<_>>() {
            runtime[symbol].loc = Loc::default();
            let bodies = runtime.function_mut(symbol).and_then(|function| function.body.as_mut());
            for data in bodies.into_iter().flat_map(|body| body.insts.values_mut()) {
                data.loc = Loc::default();
            }
        }
        _ = crate::link::absorb(module, runtime);
    }
    module.lookup(&name).expect("the text defines it")
}

impl Builder {
    /// Only `run` can unwind: an exception that leaves a cleanup stops the process.
    pub(super) fn call_runtime(
        &mut self,
        module: &mut Module,
        name: &str,
        frame: Value,
    ) -> Option<Value> {
        let symbol = function(module, name);
        let Some(callee) = module.function(symbol).filter(|callee| callee.body.is_some()) else {
            self.fail(format!("the name `{PREFIX}{name}` is coroc's own"));
            return Some(self.zero(crate::Type::I1));
        };
        let mut call = Call::new(callee.signature.clone());
        let operands = [self.body.symbol_address(symbol), frame];
        let inst = if name == "run" {
            self.invoke(Op::Call(call), &operands)
        } else {
            call.effects = Effects::NO_UNWIND;
            self.emit(Op::Call(call), &operands, None, Vec::new())
        };
        self.body[inst].results.first().copied()
    }
}
