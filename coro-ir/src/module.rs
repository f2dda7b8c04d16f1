//! A whole program or translation unit: its functions, globals and source files.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::{
    Access, Body, Const, Effects, File, Hook, Inst, Linkage, Loc, Name, Op, Retention, Signature,
    SourceError, Symbol, Type, Visibility, dense_map,
};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct FunctionHints: u8 {
        const NO_INLINE = 1;
        const ALWAYS_INLINE = 1 << 1;
        const COLD = 1 << 2;
        /// Whatever its name, it is not a function of the C or C++ library.
        const NO_BUILTIN = 1 << 3;
        /// Storage for this coroutine's frame has to hold, at offset 8, a link to a side stack or null.
        const SIDE_STACK = 1 << 4;
        /// Once this coroutine has been resumed, it is destroyed only at a final suspend.
        const DESTROYED_WHEN_DONE = 1 << 5;
    }
}

/// What split leaves on a coroutine's symbol, until cleanup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameInfo {
    pub size: u64,
    pub align: u64,
    pub resume: Symbol,
    pub destroy: Symbol,
}

/// How to drive the coroutine whose handle a function returns, for hosts and the builder. The passes ignore it.
///
/// Each kind starts suspended, and is done at a final suspend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Each resume leaves a value of this type in the promise, unless it leaves the coroutine done.
    Generator(Type),
    /// Each resume is a poll. The promise holds the poller's context, and then the result once it is done.
    Task(Option<Type>),
    /// It can be sent values, thrown into and closed, and can delegate. See [`crate::routine`].
    Routine(Arc<crate::routine::RoutineType>),
}

impl std::fmt::Display for Protocol {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Generator(item) => write!(f, "generator({item})"),
            Self::Task(result) => write!(f, "task({})", result.map_or("", Type::word)),
            Self::Routine(ty) => write!(f, "routine({ty})"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub signature: Arc<Signature>,
    pub effects: Effects,
    pub hints: FunctionHints,
    /// What its address must be a multiple of, beyond the [`Self::USUAL_ALIGN`] that every function has.
    pub align: Option<u64>,
    /// Whether this is a coroutine that has yet to be split.
    pub is_coroutine: bool,
    pub frame: Option<FrameInfo>,
    pub protocol: Option<Protocol>,
    /// LLVM's name for the class that a C++ coroutine returns, such as `class.app::Task.3`. Only reports read it,
    /// and the text form has none.
    pub result_class: Option<Name>,
    /// None for a declaration.
    pub body: Option<Box<Body>>,
}

impl Function {
    pub const USUAL_ALIGN: u64 = 16;

    pub fn declared(signature: Signature) -> Self {
        Self { signature: Arc::new(signature), ..Self::default() }
    }
}

/// Eight bytes of a global that hold an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub symbol: Symbol,
    pub addend: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Initializer {
    /// Little-endian. The rest of the global is zero.
    pub bytes: Vec<u8>,
    /// In order of offset, and not overlapping.
    pub relocations: Vec<Relocation>,
}

impl Initializer {
    /// Where the last byte or relocation ends.
    pub fn extent(&self) -> u64 {
        let relocated = self.relocations.last().map_or(0, |last| last.offset + Type::Ptr.bytes());
        relocated.max(self.bytes.len() as u64)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    pub size: u64,
    /// A power of two.
    pub align: u64,
    pub constant: bool,
    pub thread_local: bool,
    /// None for a declaration.
    pub initializer: Option<Initializer>,
}

#[derive(Clone, Debug)]
pub enum Definition {
    Function(Function),
    Global(Global),
    /// Another name, for other modules, of a function or global that this one defines. Code here names the target.
    Alias(Symbol),
    /// Nothing refers to it any more, and [`Module::symbols`] skips it.
    Removed,
}

#[derive(Clone, Debug)]
pub struct SymbolData {
    pub name: Name,
    pub linkage: Linkage,
    pub visibility: Visibility,
    /// The dynamic loader may put a definition that behaves differently in the place of this external one.
    pub interposable: bool,
    pub retention: Retention,
    /// The COMDAT group of a definition. Of all the groups of one name, a linker keeps the first, whole.
    pub comdat: Option<Name>,
    pub loc: Loc,
    pub definition: Definition,
}

impl SymbolData {
    pub fn is_defined(&self) -> bool {
        match &self.definition {
            Definition::Function(function) => function.body.is_some(),
            Definition::Global(global) => global.initializer.is_some(),
            Definition::Alias(_) => true,
            Definition::Removed => false,
        }
    }

    /// Whether code that the module does not show may name it.
    pub fn is_seen_outside(&self) -> bool {
        self.linkage != Linkage::Internal || self.retention != Retention::IfReached
    }

    /// Whether the definition can go if nothing in this module uses it.
    pub fn is_discardable(&self) -> bool {
        self.linkage.is_discardable() && self.retention == Retention::IfReached
    }

    /// Whether a definition that behaves differently may take this one's place, so that it proves nothing.
    pub fn is_replaceable(&self) -> bool {
        match self.linkage {
            Linkage::Weak => true,
            Linkage::External => self.interposable && self.visibility == Visibility::Default,
            _ => false,
        }
    }

    pub fn is_hidden(&self) -> bool {
        self.visibility == Visibility::Hidden
    }
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The target that the module was made for, if it is tied to one.
    pub triple: Option<String>,
    /// Whether it was read from LLVM IR, where a declaration need not match its definition.
    pub is_from_llvm: bool,
    /// One for each thing that the input asks for and the code will not do. The text form has none.
    pub warnings: Vec<String>,
    /// What runs before `main`: lower priorities first, then in order.
    pub constructors: Vec<Hook>,
    /// What runs at exit: higher priorities first.
    pub destructors: Vec<Hook>,
    symbols: PrimaryMap<Symbol, SymbolData>,
    symbol_by_name: FxHashMap<Name, Symbol>,
    /// No suffix below this is tried, so that a run of taken ones is passed only once.
    least_suffix: usize,
    files: PrimaryMap<File, Name>,
    file_by_name: FxHashMap<Name, File>,
}

impl Module {
    /// Adds a symbol. If the name is taken, the new symbol gets it with a numeric suffix.
    pub fn add(&mut self, name: &str, linkage: Linkage, definition: Definition) -> Symbol {
        let name = self.free_name(name);
        let symbol = self.symbols.next_key();
        self.symbol_by_name.insert(name.clone(), symbol);
        self.symbols.push(SymbolData {
            name,
            linkage,
            visibility: Visibility::Default,
            interposable: false,
            retention: Retention::IfReached,
            comdat: None,
            loc: Loc::default(),
            definition,
        })
    }

    /// Renames a symbol, with a suffix if the name is taken.
    pub fn rename(&mut self, symbol: Symbol, name: &str) {
        self.symbol_by_name.remove(&self.symbols[symbol].name);
        let name = self.free_name(name);
        self.symbol_by_name.insert(name.clone(), symbol);
        self.symbols[symbol].name = name;
    }

    fn free_name(&mut self, name: &str) -> Name {
        let mut candidate = Name::from(name);
        let mut suffix = self.symbols.len().max(self.least_suffix);
        while self.symbol_by_name.contains_key(&candidate) {
            candidate = format!("{name}.{suffix}").into();
            self.least_suffix = suffix;
            suffix += 1;
        }
        candidate
    }

    pub fn remove(&mut self, symbol: Symbol) {
        let data = &mut self.symbols[symbol];
        if !matches!(
            std::mem::replace(&mut data.definition, Definition::Removed),
            Definition::Removed
        ) {
            self.symbol_by_name.remove(&data.name);
        }
    }

    pub fn lookup(&self, name: &str) -> Option<Symbol> {
        self.symbol_by_name.get(name).copied()
    }

    /// One more than the highest index of any symbol.
    pub fn symbol_count(&self) -> usize {
        self.symbols.len()
    }

    pub fn symbols(&self) -> impl Iterator<Item = (Symbol, &SymbolData)> {
        self.symbols.iter().filter(|(_, data)| !matches!(data.definition, Definition::Removed))
    }

    /// The functions that have a body.
    pub fn bodies(&self) -> impl Iterator<Item = (Symbol, &Body)> {
        self.symbols.keys().filter_map(|symbol| Some((symbol, self.body(symbol)?)))
    }

    #[inline]
    pub fn function(&self, symbol: Symbol) -> Option<&Function> {
        match &self.symbols[symbol].definition {
            Definition::Function(function) => Some(function),
            _ => None,
        }
    }

    pub fn function_mut(&mut self, symbol: Symbol) -> Option<&mut Function> {
        match &mut self.symbols[symbol].definition {
            Definition::Function(function) => Some(function),
            _ => None,
        }
    }

    pub fn global(&self, symbol: Symbol) -> Option<&Global> {
        match &self.symbols[symbol].definition {
            Definition::Global(global) => Some(global),
            _ => None,
        }
    }

    pub fn body(&self, symbol: Symbol) -> Option<&Body> {
        self.function(symbol)?.body.as_deref()
    }

    /// The body, if no other module can put a different one in its place.
    pub fn trusted_body(&self, symbol: Symbol) -> Option<&Body> {
        self.body(symbol).filter(|_| !self.symbols[symbol].is_replaceable())
    }

    /// The constructors, and then the destructors.
    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.constructors.iter().chain(&self.destructors)
    }

    /// Drops the constructors and destructors whose key `is_lost`: the copy that takes its place has its own.
    pub fn drop_hooks(&mut self, is_lost: impl Fn(Symbol) -> bool) {
        for hooks in [&mut self.constructors, &mut self.destructors] {
            hooks.retain(|hook| !hook.key.is_some_and(&is_lost));
        }
    }

    /// Whether its declarations are C's, which state no protocol and need not match their definitions. Of
    /// what came from LLVM IR, the text form shows only the triple.
    pub fn has_c_declarations(&self) -> bool {
        self.is_from_llvm || self.triple.is_some()
    }

    /// Adds a warning, unless it is there already.
    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn add_file(&mut self, path: &str) -> File {
        if let Some(&file) = self.file_by_name.get(path) {
            return file;
        }
        let file = self.files.push(path.into());
        self.file_by_name.insert(self.files[file].clone(), file);
        file
    }

    /// A second entry for a file, so that two places with one line and column can still be told apart.
    pub fn add_file_again(&mut self, file: File) -> File {
        self.files.push(self.files[file].clone())
    }

    pub fn files(&self) -> impl Iterator<Item = (File, &Name)> {
        self.files.iter()
    }

    pub fn file_name(&self, file: File) -> &Name {
        &self.files[file]
    }

    pub fn error_at(&self, loc: Loc, message: impl Into<String>) -> SourceError {
        let file = loc.file.map(|file| self.files[file].clone());
        SourceError { file, line: loc.line, column: loc.column, ..SourceError::new(message) }
    }

    /// All that is promised about one instruction of `body`.
    pub fn effects(&self, body: &Body, inst: Inst) -> Effects {
        let data = &body[inst];
        let touches_operand = |access: &Access| {
            let mut effects = Effects::SIMPLE | Effects::ARG_MEMORY;
            effects.set(Effects::WILL_RETURN, access.trap.is_none());
            effects
        };
        let ordered =
            Effects::NO_UNWIND | Effects::WILL_RETURN | Effects::NO_FREE | Effects::NO_CALLBACK;
        let of_callee = || {
            let callee = self.function(body.direct_callee(inst)?)?;
            let mut effects = callee.effects;
            // An address that the call passes as an integer may point anywhere.
            if effects.contains(Effects::ARG_MEMORY) && !effects.contains(Effects::NO_MEMORY) {
                let mut passed = callee.signature.params.iter().zip(&data.args[1..]);
                if passed.any(|(param, &arg)| param.ty == Type::Ptr && body.ty(arg) != Type::Ptr) {
                    effects -= Effects::ARG_MEMORY;
                }
            }
            Some(effects)
        };
        match &data.op {
            Op::Binary(op) if op.is_division() => {
                let harmless = |divisor| divisor != 0 && divisor != body.ty(data.args[1]).mask();
                if body.as_bits(data.args[1]).is_some_and(harmless) {
                    Effects::PURE
                } else {
                    Effects::PURE - Effects::SPECULATABLE
                }
            }
            Op::Binary(_)
            | Op::ICmp(_)
            | Op::FCmp(_)
            | Op::Cast(_)
            | Op::Select
            | Op::PtrAdd
            | Op::Annotate(..) => Effects::PURE,
            Op::Load(access) if access.is_plain() => touches_operand(access) | Effects::NO_WRITE,
            Op::Store(access) if access.is_plain() => touches_operand(access) | Effects::NO_READ,
            Op::Load(_) | Op::Store(_) | Op::AtomicRmw(..) | Op::CmpXchg(_) | Op::Fence(_) => {
                ordered
            }
            Op::Call(call) => call.effects | of_callee().unwrap_or_default(),
            Op::TailCall(_) => of_callee().unwrap_or_default(),
            Op::Intrinsic(intrinsic) => intrinsic.info().effects,
            Op::LandingPad(_)
            | Op::Jump
            | Op::Branch
            | Op::Switch(_)
            | Op::Return
            | Op::Unreachable => Effects::SIMPLE | Effects::NO_MEMORY,
            Op::Rethrow => (Effects::SIMPLE | Effects::NO_MEMORY) - Effects::NO_UNWIND,
            Op::Suspend { .. } if body.as_bits(data.args[1]) == Some(0) => Effects::NO_UNWIND,
            Op::Suspend { .. } | Op::Unsupported(_) => Effects::empty(),
        }
    }

    /// Calls `visit` for each symbol that the definition of `symbol` needs, perhaps more than once.
    pub fn for_each_reference(&self, symbol: Symbol, mut visit: impl FnMut(Symbol)) {
        match &self.symbols[symbol].definition {
            Definition::Function(function) => {
                function
                    .frame
                    .iter()
                    .flat_map(|frame| [frame.resume, frame.destroy])
                    .for_each(&mut visit);
                if let Some(body) = &function.body {
                    references_in(body, visit);
                }
            }
            Definition::Global(global) => {
                global
                    .initializer
                    .iter()
                    .flat_map(|init| &init.relocations)
                    .for_each(|to| visit(to.symbol));
            }
            Definition::Alias(target) => visit(*target),
            Definition::Removed => {}
        }
    }

    /// What the outside, a constructor, a destructor or one of `roots` can reach.
    ///
    /// A COMDAT group is reached as a whole: if a linker picks this copy, other objects look for every member in it.
    pub fn reachable(&self, roots: &[Symbol]) -> SecondaryMap<Symbol, bool> {
        let mut pending = roots.to_vec();
        let mut groups = FxHashMap::<&Name, Vec<Symbol>>::default();
        for (symbol, data) in self.symbols().filter(|(_, data)| data.is_defined()) {
            if !data.is_discardable() {
                pending.push(symbol);
            } else if let Some(group) = data.comdat.as_ref().filter(|_| data.is_seen_outside()) {
                groups.entry(group).or_default().push(symbol);
            }
        }
        pending.extend(self.hooks().flat_map(Hook::symbols));
        let mut reached = dense_map::<Symbol, bool>(self.symbols.len());
        while let Some(symbol) = pending.pop() {
            if !std::mem::replace(&mut reached[symbol], true) {
                self.for_each_reference(symbol, |next| pending.push(next));
                let group = self.symbols[symbol].comdat.as_ref();
                pending.extend(group.and_then(|name| groups.remove(name)).unwrap_or_default());
            }
        }
        reached
    }

    /// Removes every symbol that is not [reachable](Self::reachable).
    pub fn remove_unreachable_symbols(&mut self) {
        let reached = self.reachable(&[]);
        for symbol in self.symbols.keys().filter(|&symbol| !reached[symbol]) {
            self.remove(symbol);
        }
    }
}

fn references_in(body: &Body, mut visit: impl FnMut(Symbol)) {
    body.slots.values().filter_map(|slot| slot.frame).for_each(|frame| visit(frame.coroutine));
    for inst in body.live_insts() {
        for value in body[inst].uses() {
            if let Some(Const::Symbol(symbol, _)) = body.as_const(value) {
                visit(symbol);
            }
        }
        if let Op::LandingPad(pad) = &body[inst].op {
            pad.types().for_each(&mut visit);
        }
    }
}

impl Index<Symbol> for Module {
    type Output = SymbolData;
    fn index(&self, symbol: Symbol) -> &SymbolData {
        &self.symbols[symbol]
    }
}

impl IndexMut<Symbol> for Module {
    fn index_mut(&mut self, symbol: Symbol) -> &mut SymbolData {
        &mut self.symbols[symbol]
    }
}
