//! Writes a module's declarations.

use std::fmt::Write;

use super::lexer::{quote, write_name};
use super::print_body::BodyPrinter;
use super::words::Words;
use crate::{
    Abi, Block, Convention, Definition, Function, Global, Initializer, Linkage, Loc, Module, Param,
    Retention, Signature, Symbol, SymbolData, Type, Visibility,
};

#[derive(Clone, Debug, Default)]
pub struct PrintOptions {
    /// Whether each symbol and instruction is followed by where it came from.
    pub locations: bool,
}

/// Writes the text that [`parse`](super::parse) reads back as the same module.
pub fn print(module: &Module, options: &PrintOptions) -> String {
    let mut printer = Printer { module, options, out: String::new() };
    if let Some(triple) = &module.triple {
        printer.out.push_str("triple ");
        quote(&mut printer.out, triple.as_bytes());
        printer.out.push('\n');
    }
    for (word, list) in [("constructor", &module.constructors), ("destructor", &module.destructors)]
    {
        for hook in list {
            _ = write!(printer.out, "{word} {} ", hook.priority);
            printer.symbol(hook.function);
            if let Some(key) = hook.key {
                printer.out.push_str(" for ");
                printer.symbol(key);
            }
            printer.out.push('\n');
        }
    }
    for (symbol, _) in module.symbols() {
        let stands_apart = module.body(symbol).is_some() || printer.out.ends_with("\n}\n");
        if stands_apart && !printer.out.is_empty() {
            printer.out.push('\n');
        }
        printer.definition(symbol);
    }
    printer.out
}

/// Writes each block of a function by itself, with the names that it has in the whole.
pub fn print_blocks(module: &Module, symbol: Symbol) -> Vec<(Block, String)> {
    let Some(Function { body: Some(body), signature, .. }) = module.function(symbol) else {
        return Vec::new();
    };
    let mut printer = Printer { module, options: &PrintOptions::default(), out: String::new() };
    let mut body_printer = BodyPrinter::new(body, signature);
    let print = |block| {
        body_printer.block(&mut printer, block);
        (block, std::mem::take(&mut printer.out))
    };
    body.live_blocks().map(print).collect()
}

/// A run of zeros that is shorter than this stays inside a string.
const SHORTEST_ZERO_RUN: usize = 8;

pub(super) struct Printer<'a> {
    pub module: &'a Module,
    pub options: &'a PrintOptions,
    pub out: String,
}

impl Printer<'_> {
    pub fn symbol(&mut self, symbol: Symbol) {
        self.out.push('@');
        write_name(&mut self.out, &self.module[symbol].name, false);
    }

    pub fn offset(&mut self, offset: i64) {
        if offset != 0 {
            _ = write!(self.out, "{offset:+}");
        }
    }

    pub fn location(&mut self, loc: Loc) {
        if !self.options.locations {
            return;
        }
        self.out.push_str(" at ");
        match loc.file.expand() {
            Some(file) => quote(&mut self.out, self.module.file_name(file).as_bytes()),
            None => self.out.push_str("unknown"),
        }
        if (loc.line, loc.column) != (0, 0) {
            _ = write!(self.out, ":{}:{}", loc.line, loc.column);
        }
        if let Some(site) = loc.inlined_at.expand() {
            _ = write!(self.out, " in ^{}", site.as_u32());
        }
    }

    /// The words for the linker, each with a space after it.
    fn linkage(&mut self, data: &SymbolData) {
        if data.linkage != Linkage::External {
            _ = write!(self.out, "{} ", data.linkage);
        }
        if data.visibility != Visibility::Default {
            _ = write!(self.out, "{} ", data.visibility);
        }
        if data.interposable {
            self.out.push_str("interposable ");
        }
        if data.retention != Retention::IfReached {
            _ = write!(self.out, "{} ", data.retention);
        }
        if let Some(group) = &data.comdat {
            self.out.push_str("comdat ");
            if *group != data.name {
                quote(&mut self.out, group.as_bytes());
                self.out.push(' ');
            }
        }
    }

    fn definition(&mut self, symbol: Symbol) {
        let data = &self.module[symbol];
        self.linkage(data);
        // A symbol belongs to no body, so it has no inlined call to name.
        let loc = Loc { inlined_at: None.into(), ..data.loc };
        match &data.definition {
            Definition::Function(function) => self.function(symbol, function, loc),
            Definition::Global(global) => {
                self.global(symbol, global);
                self.location(loc);
            }
            Definition::Alias(target) => {
                self.out.push_str("alias ");
                self.symbol(symbol);
                self.out.push_str(" = ");
                self.symbol(*target);
                self.location(loc);
            }
            Definition::Removed => {}
        }
        self.out.push('\n');
    }

    fn function(&mut self, symbol: Symbol, function: &Function, loc: Loc) {
        self.out.push_str(if function.is_coroutine { "raw coro " } else { "fn " });
        self.symbol(symbol);
        let body = function.body.as_deref().map(|body| BodyPrinter::new(body, &function.signature));
        self.signature(&function.signature, |out, position| {
            body.iter().for_each(|body| body.write_param_name(out, position));
        });
        function.effects.write(&mut self.out);
        function.hints.write(&mut self.out);
        function.align.iter().for_each(|align| _ = write!(self.out, " align {align}"));
        function.protocol.iter().for_each(|protocol| _ = write!(self.out, " {protocol}"));
        if let Some(frame) = function.frame {
            _ = write!(self.out, " frame({}, {}, ", frame.size, frame.align);
            self.symbol(frame.resume);
            self.out.push_str(", ");
            self.symbol(frame.destroy);
            self.out.push(')');
        }
        self.location(loc);
        if let Some(body) = body {
            self.out.push_str(" {\n");
            body.print(self);
            self.out.push('}');
        }
    }

    pub fn signature(&mut self, signature: &Signature, name: impl Fn(&mut String, usize)) {
        self.out.push('(');
        for position in 0..=signature.params.len() {
            if signature.fixed == Some(position as u32) {
                self.separate();
                self.out.push_str("...");
            }
            if let Some(param) = signature.params.get(position) {
                self.separate();
                name(&mut self.out, position);
                self.param(param);
            }
        }
        self.out.push(')');
        match &signature.results[..] {
            [] => {}
            [only] => {
                self.out.push_str(" -> ");
                self.param(only);
            }
            several => {
                self.out.push_str(" -> (");
                for result in several {
                    self.separate();
                    self.param(result);
                }
                self.out.push(')');
            }
        }
        match signature.convention {
            Convention::C => {}
            Convention::Tail => self.out.push_str(" tail"),
            Convention::Cranelift(convention) => _ = write!(self.out, " cranelift({convention})"),
        }
    }

    /// Writes a comma, unless a list has only just begun.
    pub fn separate(&mut self) {
        if !self.out.ends_with(['(', '[', ' ']) {
            self.out.push_str(", ");
        }
    }

    fn param(&mut self, param: &Param) {
        let (out, attributes) = (&mut self.out, param.attributes);
        out.push_str(param.ty.word());
        match param.abi {
            Abi::Plain => {}
            Abi::ZeroExtend => out.push_str(" zeroext"),
            Abi::SignExtend => out.push_str(" signext"),
            Abi::StructReturn => out.push_str(" sret"),
            Abi::VmContext => out.push_str(" vmctx"),
            Abi::ByValue { size, align } => _ = write!(out, " byval({size}, {align})"),
            Abi::Group { len, align, halves } => {
                _ = write!(out, " group({len}, {align}){}", if halves { " halves" } else { "" });
            }
        }
        attributes.guarantees.write(out);
        for (word, number) in [
            ("align", attributes.align.into()),
            ("dereferenceable", attributes.dereferenceable),
            ("dereferenceable_or_null", attributes.dereferenceable_or_null),
        ] {
            if number != 0 {
                _ = write!(out, " {word}({number})");
            }
        }
    }

    fn global(&mut self, symbol: Symbol, global: &Global) {
        if global.thread_local {
            self.out.push_str("thread_local ");
        }
        self.out.push_str(if global.constant { "constant " } else { "global " });
        self.symbol(symbol);
        _ = write!(self.out, " size {} align {}", global.size, global.align);
        if let Some(contents) = &global.initializer {
            self.out.push_str(" = ");
            self.contents(contents);
            if self.out.ends_with(' ') {
                self.out.push_str("zero");
            }
        }
    }

    fn contents(&mut self, contents: &Initializer) {
        let mut done = 0;
        for relocation in &contents.relocations {
            let end = self.bytes(&contents.bytes, done, relocation.offset as usize);
            self.zeros((relocation.offset as usize).saturating_sub(end));
            self.separate();
            self.symbol(relocation.symbol);
            self.offset(relocation.addend);
            done = (relocation.offset + Type::Ptr.bytes()) as usize;
        }
        self.bytes(&contents.bytes, done, usize::MAX);
    }

    /// Writes the bytes from `start` to `end` but for their last zeros, and gives where it stopped.
    fn bytes(&mut self, bytes: &[u8], mut start: usize, end: usize) -> usize {
        let mut rest = bytes.get(start..end.min(bytes.len())).unwrap_or_default();
        while let Some(zeros) = rest.iter().position(|&byte| byte != 0) {
            let skipped = if zeros < SHORTEST_ZERO_RUN { 0 } else { zeros };
            self.zeros(skipped);
            let mut runs = rest[zeros..].windows(SHORTEST_ZERO_RUN);
            let run = runs.position(|run| run == [0; SHORTEST_ZERO_RUN]);
            let last = || rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            let length = run.map_or_else(last, |run| zeros + run);
            self.separate();
            quote(&mut self.out, &rest[skipped..length]);
            (rest, start) = (&rest[length..], start + length);
        }
        start
    }

    fn zeros(&mut self, count: usize) {
        if count != 0 {
            self.separate();
            _ = write!(self.out, "zero {count}");
        }
    }
}
