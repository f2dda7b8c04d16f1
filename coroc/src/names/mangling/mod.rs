//! Rewrites an Itanium mangling into a plainer one of the same name, for a demangler that cannot read C++20's.
//!
//! Constraints and the declarations of template parameters are left out, and expressions become `...`. A
//! substitution, such as `S2_`, counts the types that came before it, also in what is left out. So this follows the
//! whole grammar, and writes each substitution out in full:
//!
//! ```text
//! _ZN3app4showITkSt8integraliEEvT_S2_   becomes   _ZN3app4showIiEEvT_T_
//! ```
//!
//! Each method reads one production, copies it to the output, and gives None for what it cannot read. None backtracks.

mod expressions;
mod types;

/// Keeps the recursion within any thread's stack.
const MAX_DEPTH: usize = 200;
/// How many bytes may be copied for substitutions. Each can hold several others, so they can grow exponentially.
const MAX_COPIED: usize = 1 << 20;
/// An identifier that stands for what is left out.
const ELLIPSIS: &str = "3...";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arguments {
    Kept,
    LeftOut,
}

pub(super) fn simplify(mangled: &str, arguments: Arguments) -> Option<String> {
    let mut reader = Reader::new(mangled, arguments);
    reader.symbol()?;
    Some(reader.out)
}

/// The mangled arguments with which a symbol first names this template, such as `3app4Task`.
pub(crate) fn template_arguments(mangled: &str, template: &str) -> Option<Vec<String>> {
    let mut reader = Reader { wanted: Some(template), ..Reader::new(mangled, Arguments::Kept) };
    reader.symbol();
    reader.found
}

/// What a substitution stands for.
#[derive(Clone)]
struct Substitute {
    as_type: String,
    /// How it is written before further names or template arguments.
    as_prefix: String,
}

struct Reader<'a> {
    rest: &'a str,
    out: String,
    arguments: Arguments,
    substitutes: Vec<Substitute>,
    depth: usize,
    copied: usize,
    /// In `operator T<int>`, the arguments are the operator's and not the type's.
    in_conversion: bool,
    wanted: Option<&'a str>,
    found: Option<Vec<String>>,
}

impl<'a> Reader<'a> {
    fn new(rest: &'a str, arguments: Arguments) -> Self {
        let (out, substitutes, depth, copied, in_conversion, wanted, found) = Default::default();
        Self { rest, out, arguments, substitutes, depth, copied, in_conversion, wanted, found }
    }

    /// The byte this far ahead, or zero.
    fn peek(&self, ahead: usize) -> u8 {
        self.rest.as_bytes().get(ahead).copied().unwrap_or(0)
    }

    fn skip(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, count: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(count)?;
        self.out.push_str(taken);
        Some(taken)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text) && self.take(text.len()).is_some()
    }

    fn eat_any(&mut self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.eat(text))
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    fn take_while(&mut self, fits: impl Fn(u8) -> bool) -> &'a str {
        let count = self.rest.bytes().take_while(|&byte| fits(byte)).count();
        self.take(count).unwrap_or_default()
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(|byte| byte.is_ascii_digit())
    }

    /// Reads items up to and including `end`.
    fn until(&mut self, end: &str, item: fn(&mut Self) -> Option<()>) -> Option<()> {
        while !self.eat(end) {
            item(self)?;
        }
        Some(())
    }

    /// Every cycle of productions goes through this.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = if self.depth > MAX_DEPTH { None } else { read(self) };
        self.depth -= 1;
        result
    }

    /// Reads a production, and writes `text` in its place.
    fn replaced(&mut self, text: &str, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let start = self.out.len();
        read(self)?;
        self.out.replace_range(start.., text);
        Some(())
    }

    fn charge(&mut self, bytes: usize) -> Option<()> {
        self.copied += bytes;
        (self.copied <= MAX_COPIED).then_some(())
    }

    /// Makes the output from `start` on a substitute, as a type that needs no `N` and `E` around it.
    fn remember_type(&mut self, start: usize, as_prefix: Option<String>) -> Option<()> {
        self.charge(self.out.len() - start)?;
        let as_type = self.out[start..].to_owned();
        let as_prefix = as_prefix.unwrap_or_else(|| as_type.clone());
        self.substitutes.push(Substitute { as_type, as_prefix });
        Some(())
    }

    fn remember_prefix(&mut self, start: usize) -> Option<()> {
        self.charge(self.out.len() - start)?;
        let as_prefix = self.out[start..].to_owned();
        self.substitutes.push(Substitute { as_type: format!("N{as_prefix}E"), as_prefix });
        Some(())
    }

    /// Reads a substitution, and writes nothing.
    fn substitution(&mut self) -> Option<Substitute> {
        if self.peek(1).is_ascii_lowercase() {
            let (standard, rest) = self.rest.split_at_checked(2)?;
            self.rest = rest;
            return Some(Substitute { as_type: standard.into(), as_prefix: standard.into() });
        }
        let (number, rest) = self.rest.strip_prefix('S')?.split_once('_')?;
        self.rest = rest;
        let index = match number {
            "" => 0,
            _ => usize::from_str_radix(number, 36).ok()?.checked_add(1)?,
        };
        self.charge(self.substitutes.get(index)?.as_type.len())?;
        self.substitutes.get(index).cloned()
    }

    fn symbol(&mut self) -> Option<()> {
        self.expect("_Z")?;
        self.encoding()?;
        self.rest.is_empty().then_some(())
    }

    fn encoding(&mut self) -> Option<()> {
        // A thunk, a guard, a thread-local's function, or a table of a type.
        if self.eat_any(&["Th", "Tv"]) {
            self.take_while(|byte| matches!(byte, b'n' | b'_' | b'0'..=b'9'));
        } else if self.eat_any(&["TV", "TT", "TI", "TS"]) {
            return self.ty();
        } else {
            self.eat_any(&["GV", "TH", "TW"]);
        }
        self.name()?;
        // The condition of clang's `enable_if` attribute.
        if self.skip("Ua9enable_ifI") {
            self.replaced("", |this| this.until("E", Self::template_argument))?;
        }
        while !matches!(self.peek(0), 0 | b'E' | b'Q') {
            self.ty()?;
        }
        self.requires_clause()
    }

    fn requires_clause(&mut self) -> Option<()> {
        if self.skip("Q") { self.replaced("", Self::expression) } else { Some(()) }
    }

    /// Gives the name as a prefix: without `N` and `E`, and without the function that it is local to.
    fn name(&mut self) -> Option<String> {
        let name = self.nested(|this| match this.peek(0) {
            b'N' => this.nested_name(),
            b'Z' => this.local_name(),
            _ => this.unscoped_name(),
        })?;
        self.charge(name.len())?;
        Some(name)
    }

    fn unscoped_name(&mut self) -> Option<String> {
        let start = self.out.len();
        if self.peek(0) == b'S' && self.peek(1) != b't' {
            let template = self.substitution()?;
            return self.instance_of(&template);
        }
        self.eat("St");
        self.unqualified_name()?;
        if self.peek(0) == b'I' {
            self.remember_prefix(start)?;
            self.template_arguments(start)?;
        }
        Some(self.out[start..].to_owned())
    }

    /// Reads the arguments of a template that a substitution has named, and gives the whole as a prefix.
    fn instance_of(&mut self, template: &Substitute) -> Option<String> {
        self.out.push('N');
        let start = self.out.len();
        self.out.push_str(&template.as_prefix);
        self.template_arguments(start)?;
        let name = self.out[start..].to_owned();
        self.out.push('E');
        Some(name)
    }

    fn nested_name(&mut self) -> Option<String> {
        self.expect("N")?;
        // The mark of an explicit object parameter.
        self.skip("H");
        self.take_while(|byte| b"rVKRO".contains(&byte));
        let start = self.out.len();
        while self.peek(0) != b'E' {
            match (self.peek(0), self.peek(1)) {
                (b'S', _) => {
                    let prefix = self.substitution()?.as_prefix;
                    self.out.push_str(&prefix);
                    continue;
                }
                (b'T', _) => {
                    self.template_parameter()?;
                    self.remember_type(start, None)?;
                    continue;
                }
                (b'I', _) => self.template_arguments(start)?,
                (b'D', b't' | b'T') => self.decltype()?,
                _ => self.unqualified_name()?,
            }
            if self.peek(0) != b'E' {
                self.remember_prefix(start)?;
            }
            // What follows is in the initialiser of this variable.
            self.skip("M");
        }
        let name = self.out[start..].to_owned();
        self.expect("E")?;
        Some(name)
    }

    fn local_name(&mut self) -> Option<String> {
        self.expect("Z")?;
        self.encoding()?;
        self.expect("E")?;
        // What follows is in a default argument.
        if self.eat("d") {
            self.digits();
            self.expect("_")?;
        }
        let name = if self.eat("s") { String::new() } else { self.name()? };
        // A number that tells like-named locals apart.
        match (self.peek(0), self.peek(1)) {
            (b'_', b'0'..=b'9') => self.rest = &self.rest[2..],
            (b'_', b'_') => self.rest = self.rest[2..].split_once('_')?.1,
            _ => {}
        }
        Some(name)
    }

    fn unqualified_name(&mut self) -> Option<()> {
        // The marks of a constrained friend and of internal linkage.
        self.skip("F");
        self.skip("L");
        if self.peek(0).is_ascii_digit() {
            self.identifier()?;
        } else if self.eat_any(&["Ut", "Ub"]) {
            self.digits();
            self.expect("_")?;
        } else if self.eat("Ul") {
            self.lambda()?;
        } else if self.eat("DC") {
            self.until("E", Self::identifier)?;
        } else if self.eat_any(&["CI1", "CI2"]) {
            self.name()?;
        } else if matches!((self.peek(0), self.peek(1)), (b'C' | b'D', b'0'..=b'5')) {
            self.take(2)?;
        } else {
            self.operator_name()?;
        }
        while self.skip("B") {
            self.replaced("", Self::identifier)?;
        }
        Some(())
    }

    fn identifier(&mut self) -> Option<()> {
        let length = self.digits().parse().ok()?;
        self.take(length).map(drop)
    }

    fn operator_name(&mut self) -> Option<()> {
        if self.eat("cv") {
            let outer = std::mem::replace(&mut self.in_conversion, true);
            self.ty()?;
            self.in_conversion = outer;
            return Some(());
        }
        if self.eat("li") {
            return self.identifier();
        }
        self.peek(0).is_ascii_lowercase().then(|| self.take(2).map(drop))?
    }

    fn lambda(&mut self) -> Option<()> {
        while self.at_parameter_declaration() {
            self.replaced("", Self::parameter_declaration)?;
        }
        self.requires_clause()?;
        while !matches!(self.peek(0), b'E' | b'Q') {
            self.ty()?;
        }
        self.requires_clause()?;
        self.expect("E")?;
        self.digits();
        self.expect("_")
    }
}
