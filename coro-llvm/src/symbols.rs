//! The headers of functions, globals and aliases.

use coro_ir::{
    Definition, Effects, Function, Global, Linkage, Name, Retention, Symbol, Type, Visibility,
};

use crate::aliases::Alias;
use crate::attributes::{FunctionAttributes, ValueAttributes, foreign_convention};
use crate::cursor::{Cursor, Id};
use crate::debug::Reference;
use crate::fault::{Result, malformed, unsupported};
use crate::lines::Lines;
use crate::sections;
use crate::signatures::Passed;
use crate::types::TypeId;
use crate::unit::{Target, Unit};

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "each is boxed already")]
pub enum Pending<'s> {
    Body(Header<'s>),
    Initializer(TypeId, Cursor<'s>),
}

/// What a function's body needs of what stands before it.
#[derive(Clone)]
pub struct Header<'s> {
    pub params: Vec<Passed>,
    pub param_names: Vec<Option<Id<'s>>>,
    pub result: Passed,
    pub is_coroutine: bool,
    pub has_debug_info: bool,
    pub personality: Option<Id<'s>>,
    /// Why the function cannot be compiled.
    pub refusal: Option<String>,
    pub lines: Lines,
    /// At the opening brace.
    pub body: Cursor<'s>,
}

/// The keywords that come first in every kind of symbol.
#[derive(Clone, Copy)]
pub struct Prefix {
    pub linkage: Linkage,
    is_declaration: bool,
    visibility: Visibility,
    dso_local: bool,
    externally_initialized: bool,
    thread_local: bool,
}

impl<'s> Unit<'s> {
    pub fn declare_symbols(&mut self, starts: &[usize]) -> Result<()> {
        let (mut lines, mut aliases, mut lists) = (Lines::default(), Vec::new(), Vec::new());
        for &start in starts {
            lines.advance(self.source, start);
            let mut cursor = Cursor::new(self.source, start);
            if cursor.peek() != b'@' {
                self.declare_function(cursor, lines)?;
                continue;
            }
            let id = cursor.id(b'@')?;
            cursor.expect(b'=')?;
            let prefix = prefix(&mut cursor)?;
            let keyword = cursor;
            match cursor.word() {
                _ if is_reserved(id) => lists.push((id, cursor)),
                word @ (b"global" | b"constant") => {
                    match self.declare_global(cursor, id, prefix, word == b"constant", lines) {
                        Err(fault) if fault.is_unsupported => {
                            self.bind(id, Target::Refused("the type of"), start)?
                        }
                        other => other?,
                    }
                }
                b"alias" => {
                    while !cursor.eat(b',') {
                        cursor.skip_group()?;
                    }
                    cursor.eat_word("ptr");
                    self.bind(id, Target::Alias, start)?;
                    aliases.push(Alias { id, prefix, lines, target: cursor });
                }
                b"ifunc" => self.bind(id, Target::Refused("the ifunc"), start)?,
                _ => return Err(keyword.expected("`global`, `constant` or `alias`")),
            }
        }
        self.resolve_aliases(&aliases)?;
        lists.into_iter().try_for_each(|(id, cursor)| self.special_list(id, cursor))
    }

    fn bind(&mut self, id: Id<'s>, target: Target, at: usize) -> Result<()> {
        match self.targets.insert(id, target) {
            Some(_) => Err(malformed(at, format!("`@{id}` is defined twice"))),
            None => Ok(()),
        }
    }

    pub fn add_symbol(
        &mut self,
        id: Id<'s>,
        prefix: Prefix,
        mut lines: Lines,
        definition: Definition,
    ) -> Symbol {
        let name = id.name().unwrap_or_else(|| format!("anonymous.{id}").into());
        let symbol = self.module.add(unmangled(&name), prefix.linkage, definition);
        self.module[symbol].visibility = prefix.visibility;
        self.module[symbol].interposable = self.has_semantic_interposition
            && prefix.linkage == Linkage::External
            && !prefix.is_declaration
            && !prefix.dso_local;
        self.module[symbol].loc = self.own_location(lines.advance(self.source, lines.offset()));
        symbol
    }

    fn locate(&mut self, symbol: Symbol, debug: Option<Reference<'s>>) -> Result<()> {
        if let Some(reference) = debug {
            let loc = self.debug.declaration(reference, &mut self.module)?;
            if loc.is_known() {
                self.module[symbol].loc = loc;
            }
        }
        Ok(())
    }

    fn declare_function(&mut self, mut cursor: Cursor<'s>, lines: Lines) -> Result<()> {
        let at = cursor.position();
        let is_defined = cursor.word() == b"define";
        let mut debug = None;
        while cursor.peek() == b'!' {
            debug = debug_attachment(&mut cursor)?.or(debug);
        }
        let mut prefix = prefix(&mut cursor)?;
        if is_defined && prefix.linkage == Linkage::Weak && prefix.is_declaration {
            return Err(malformed(at, "a definition cannot be `extern_weak`"));
        }
        if !is_defined && !matches!(prefix.linkage, Linkage::External | Linkage::Weak) {
            return Err(malformed(at, "a declaration's linkage is `external` or `extern_weak`"));
        }
        prefix.is_declaration = !is_defined;
        let mut refusal = foreign_convention(&mut cursor);
        let attributes = ValueAttributes::read(&mut cursor, &mut self.types)?;
        let result = Passed { ty: self.header_type(&mut cursor, &mut refusal)?, attributes };
        let id = cursor.id(b'@')?;
        if is_reserved(id) {
            self.requests.note_declaration(id);
            return Ok(());
        }
        let (mut params, mut param_names, mut fixed) = (Vec::new(), Vec::new(), None);
        cursor.expect(b'(')?;
        while cursor.next_in_list(params.len(), b')')? {
            if cursor.eat_word("...") {
                fixed = Some(params.len());
                cursor.expect(b')')?;
                break;
            }
            let ty = self.header_type(&mut cursor, &mut refusal)?;
            params.push(Passed {
                ty,
                attributes: ValueAttributes::read(&mut cursor, &mut self.types)?,
            });
            param_names.push((cursor.peek() == b'%').then(|| cursor.id(b'%')).transpose()?);
        }

        let (mut attributes, mut personality) = (FunctionAttributes::default(), None);
        let (mut align, mut comdat) = (None, None);
        while if is_defined {
            cursor.peek() != b'{'
        } else {
            !cursor.at_end() && !cursor.starts_line()
        } {
            if cursor.peek() == b'!' {
                self.requests.note_attachment(cursor.clone().id(b'!')?);
                debug = debug_attachment(&mut cursor)?.or(debug);
            } else if is_defined && cursor.eat_word("comdat") {
                comdat = self.comdat(id, &mut cursor)?;
            } else if cursor.eat_word("align") {
                align = Some(cursor.alignment()?).filter(|&asked| asked > Function::USUAL_ALIGN);
            } else if is_defined && cursor.eat_word("section") {
                sections::check(&mut cursor)?;
            } else if cursor.eat_word("personality") {
                cursor.expect_word("ptr")?;
                personality = if cursor.eat_word("null") { None } else { Some(cursor.id(b'@')?) };
            } else if cursor.eat_word("prefix") || cursor.eat_word("prologue") {
                return Err(unsupported(cursor.position(), "data before a function's code"));
            } else {
                attributes.read(&mut cursor, &self.attribute_groups)?;
            }
        }

        let signature = match self.signature(&params, result, fixed, at) {
            Err(fault) if fault.is_unsupported => {
                refusal.get_or_insert(fault.message);
                Default::default()
            }
            other => other?,
        };
        let mut effects = attributes.effects;
        let mut passed = signature.params.iter().chain(&signature.results);
        if passed.any(|param| param.attributes.imply_undefined_behaviour()) {
            effects -= Effects::SPECULATABLE;
        }
        let function = Function {
            signature,
            effects,
            hints: attributes.function_hints(),
            align,
            ..Function::default()
        };
        let symbol = self.add_symbol(id, prefix, lines, Definition::Function(function));
        self.bind(id, Target::Address(symbol, 0), at)?;
        self.locate(symbol, debug)?;
        self.module[symbol].comdat = comdat;
        self.requests |= attributes.requests;
        if !is_defined {
            self.requests.note_declaration(id);
        }
        self.builtins.note_use(Some(symbol), &attributes);
        self.optnone.extend(attributes.is_optnone.then_some(symbol));
        if attributes.returns_twice {
            self.returns_twice.insert(symbol);
        }
        if attributes.forbids_calls {
            self.forbidden_callees.insert(symbol);
        }
        if is_defined {
            self.pending[symbol] = Some(Box::new(Pending::Body(Header {
                params,
                param_names,
                result,
                is_coroutine: attributes.is_coroutine,
                has_debug_info: debug.is_some(),
                personality,
                refusal,
                lines,
                body: cursor,
            })));
        }
        Ok(())
    }

    /// Reads what follows `comdat`. Gives no name for a group of which the linker keeps every copy.
    fn comdat(&self, own: Id<'s>, cursor: &mut Cursor<'s>) -> Result<Option<Name>> {
        let (at, mut id) = (cursor.position(), own);
        if cursor.eat(b'(') {
            id = cursor.id(b'$')?;
            cursor.expect(b')')?;
        }
        let name = id.name().filter(|_| !self.undeduplicated.contains(&id));
        match name.as_deref().map(unmangled) {
            Some("") => Err(malformed(at, "a comdat needs a name")),
            name => Ok(name.map(Name::from)),
        }
    }

    /// A type that cannot be compiled stops only its function.
    fn header_type(
        &mut self,
        cursor: &mut Cursor<'s>,
        refusal: &mut Option<String>,
    ) -> Result<TypeId> {
        let start = *cursor;
        match self.types.parse(cursor) {
            Err(fault) if fault.is_unsupported => {
                refusal.get_or_insert(fault.message);
                *cursor = start;
                cursor.eat(b'%');
                cursor.skip_group()?;
                if cursor.eat_word("addrspace") {
                    cursor.skip_parentheses()?;
                }
                Ok(TypeId::of(Type::Ptr))
            }
            other => other,
        }
    }

    fn declare_global(
        &mut self,
        mut cursor: Cursor<'s>,
        id: Id<'s>,
        prefix: Prefix,
        constant: bool,
        lines: Lines,
    ) -> Result<()> {
        let (at, ty) = (cursor.position(), self.types.parse(&mut cursor)?);
        let initializer = cursor;
        if !prefix.is_declaration {
            cursor.skip_group()?;
            while !cursor.at_end() && cursor.peek() != b',' && !cursor.starts_line() {
                cursor.skip_group()?;
            }
        }
        let (mut align, mut debug, mut comdat) = (self.types[ty].align, None, None);
        while cursor.eat(b',') {
            if cursor.peek() == b'!' {
                debug = debug_attachment(&mut cursor)?.or(debug);
                continue;
            }
            match cursor.word() {
                b"align" => align = cursor.alignment()?,
                b"comdat" if !prefix.is_declaration => comdat = self.comdat(id, &mut cursor)?,
                b"section" if !prefix.is_declaration => sections::check(&mut cursor)?,
                _ if cursor.peek() == b'"' => cursor.skip_group()?,
                _ => cursor.skip_parentheses()?,
            }
        }
        // Something unseen may write an `externally_initialized` global before the program starts.
        let (size, constant) = (self.types[ty].size, constant && !prefix.externally_initialized);
        let global =
            Global { size, align, constant, thread_local: prefix.thread_local, initializer: None };
        let symbol = self.add_symbol(id, prefix, lines, Definition::Global(global));
        self.module[symbol].comdat = comdat;
        if prefix.externally_initialized {
            self.module[symbol].retention = Retention::Used;
        }
        if !prefix.is_declaration {
            self.pending[symbol] = Some(Box::new(Pending::Initializer(ty, initializer)));
        }
        self.bind(id, Target::Address(symbol, 0), at)?;
        self.locate(symbol, debug)
    }
}

/// A first byte of 1 asks LLVM not to mangle the name.
pub fn unmangled(name: &str) -> &str {
    name.strip_prefix('\u{1}').unwrap_or(name)
}

fn is_reserved(id: Id<'_>) -> bool {
    matches!(id, Id::Text(name) if name.starts_with(b"llvm."))
}

/// Reads `!kind !node`, and gives the node if the kind is `dbg`.
fn debug_attachment<'s>(cursor: &mut Cursor<'s>) -> Result<Option<Reference<'s>>> {
    let kind = cursor.id(b'!')?;
    Ok(Reference::read(cursor)?.filter(|_| kind == Id::Text(b"dbg")))
}

fn prefix(cursor: &mut Cursor<'_>) -> Result<Prefix> {
    let mut prefix = Prefix {
        linkage: Linkage::External,
        is_declaration: false,
        visibility: Visibility::Default,
        dso_local: false,
        externally_initialized: false,
        thread_local: false,
    };
    loop {
        let word = cursor.peek_word();
        match word {
            b"private" | b"internal" => prefix.linkage = Linkage::Internal,
            b"linkonce_odr" => prefix.linkage = Linkage::LinkOnceOdr,
            b"weak_odr" => prefix.linkage = Linkage::WeakOdr,
            b"weak" | b"linkonce" | b"common" => prefix.linkage = Linkage::Weak,
            b"available_externally" => prefix.linkage = Linkage::AvailableExternally,
            b"extern_weak" => (prefix.linkage, prefix.is_declaration) = (Linkage::Weak, true),
            b"external" => prefix.is_declaration = true,
            b"hidden" => prefix.visibility = Visibility::Hidden,
            b"protected" => prefix.visibility = Visibility::Protected,
            b"dso_local" => prefix.dso_local = true,
            b"externally_initialized" => prefix.externally_initialized = true,
            b"thread_local" => prefix.thread_local = true,
            b"dso_preemptable"
            | b"default"
            | b"appending"
            | b"unnamed_addr"
            | b"local_unnamed_addr"
            | b"dllimport"
            | b"dllexport"
            | b"addrspace" => {}
            _ => return Ok(prefix),
        }
        cursor.pass(word);
        cursor.skip_parentheses()?;
    }
}
