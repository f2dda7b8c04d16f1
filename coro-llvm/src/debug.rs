//! Source locations and names, from the debug metadata that is asked for.

use coro_ir::{Body, File, InlineSite, InlinedCall, Loc, Module, Name};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cursor::{Cursor, Id, name_from};
use crate::fault::{Result, malformed};
use crate::limits;
use crate::table::Table;

/// A use of a metadata node.
#[derive(Clone, Copy)]
pub struct Reference<'s> {
    id: Id<'s>,
    at: usize,
}

impl<'s> Reference<'s> {
    /// Reads `!N`, or steps over a node that is written in place.
    pub fn read(cursor: &mut Cursor<'s>) -> Result<Option<Self>> {
        let at = cursor.position();
        if cursor.rest().get(1).is_some_and(u8::is_ascii_digit) {
            return Ok(Some(Self { id: cursor.id(b'!')?, at }));
        }
        cursor.expect(b'!')?;
        let is_specialised = cursor.peek().is_ascii_alphabetic();
        cursor.skip_group()?;
        if is_specialised {
            cursor.skip_parentheses()?;
        }
        Ok(None)
    }
}

/// The fields that matter here, of a node of any kind.
#[derive(Default)]
struct Node<'s> {
    is_subprogram: bool,
    line: u32,
    column: u32,
    scope: Option<Reference<'s>>,
    file: Option<Reference<'s>>,
    inlined_at: Option<Reference<'s>>,
    variable: Option<Reference<'s>>,
    name: &'s [u8],
    linkage_name: &'s [u8],
    filename: &'s [u8],
    directory: &'s [u8],
}

pub struct DebugInfo<'s> {
    source: &'s [u8],
    nodes: Table<'s, u32>,
    /// How many more bytes may be read. Nodes are not kept, so a huge one costs its length at each use.
    reading_left: usize,
    /// Of scopes and of file nodes.
    files: FxHashMap<Id<'s>, Option<File>>,
    /// Of scopes.
    function_names: FxHashMap<Id<'s>, Name>,
    variable_names: FxHashMap<&'s [u8], Name>,
    /// These two hold for one body.
    sites: FxHashMap<Id<'s>, InlineSite>,
    last: Option<(Id<'s>, Loc)>,
}

impl<'s> DebugInfo<'s> {
    pub fn new(source: &'s [u8], nodes: Table<'s, u32>) -> Self {
        Self {
            source,
            nodes,
            reading_left: source.len() * limits::METADATA_READINGS,
            files: FxHashMap::default(),
            function_names: FxHashMap::default(),
            variable_names: FxHashMap::default(),
            sites: FxHashMap::default(),
            last: None,
        }
    }

    pub fn is_present(&self) -> bool {
        self.nodes.get(Id::Text(b"llvm.dbg.cu")).is_some()
    }

    pub fn start_body(&mut self) {
        (self.sites, self.last) = Default::default();
    }

    /// Reads `!{!"text"}`, or the name of such a node.
    pub fn only_string(&self, mut cursor: Cursor<'s>) -> Result<&'s [u8]> {
        if let Ok(id) = cursor.clone().id(b'!') {
            let start = self.nodes.get(id);
            let start = start.ok_or_else(|| cursor.fault(format!("`!{id}` is not defined")))?;
            cursor.jump(start as usize);
        }
        b"!{!".iter().try_for_each(|&mark| cursor.expect(mark))?;
        cursor.string()
    }

    /// Reads a node's fields, and stops early after the one named `last`.
    fn node(&mut self, reference: Reference<'s>, last: &[u8]) -> Result<Node<'s>> {
        let Reference { id, at } = reference;
        let start =
            self.nodes.get(id).ok_or_else(|| malformed(at, format!("`!{id}` is not defined")))?;
        let mut cursor = Cursor::new(self.source, start as usize);
        cursor.eat_word("distinct");
        cursor.expect(b'!')?;
        let mut node = Node { is_subprogram: cursor.word() == b"DISubprogram", ..Node::default() };
        let has_fields = cursor.eat(b'(');
        while has_fields && !cursor.eat(b')') {
            let key = cursor.word();
            cursor.expect(b':')?;
            match (key, cursor.peek()) {
                (b"line", _) => node.line = cursor.number()? as u32,
                (b"column", _) => node.column = cursor.number()? as u32,
                (b"scope", b'!') => node.scope = Reference::read(&mut cursor)?,
                (b"file", b'!') => node.file = Reference::read(&mut cursor)?,
                (b"inlinedAt", b'!') => node.inlined_at = Reference::read(&mut cursor)?,
                (b"var", b'!') => node.variable = Reference::read(&mut cursor)?,
                (b"name", b'"') => node.name = cursor.string()?,
                (b"linkageName", b'"') => node.linkage_name = cursor.string()?,
                (b"filename", b'"') => node.filename = cursor.string()?,
                (b"directory", b'"') => node.directory = cursor.string()?,
                _ => {
                    while !matches!(cursor.peek(), b',' | b')') {
                        cursor.skip_group()?;
                    }
                }
            }
            if key == last {
                break;
            }
            cursor.eat(b',');
        }
        let left = self.reading_left.checked_sub(cursor.position() - start as usize);
        self.reading_left = left.ok_or_else(|| {
            let limit = limits::METADATA_READINGS;
            malformed(
                at,
                format!("the metadata in use adds up to more than {limit} times the file"),
            )
        })?;
        Ok(node)
    }

    /// The file of a scope, or the one that a file node names.
    fn file(&mut self, reference: Reference<'s>, module: &mut Module) -> Result<Option<File>> {
        if let Some(&known) = self.files.get(&reference.id) {
            return Ok(known);
        }
        let mut node = self.node(reference, b"file")?;
        let file_node = node.file.unwrap_or(reference);
        let file = match self.files.get(&file_node.id) {
            Some(&known) => known,
            None => {
                node = self.node(file_node, b"")?;
                let (directory, name) = (name_from(node.directory), name_from(node.filename));
                let name = name.strip_prefix("./").unwrap_or(&name);
                let path = std::path::Path::new(&*directory).join(name);
                (!name.is_empty()).then(|| module.add_file(&path.to_string_lossy()))
            }
        };
        self.files.extend([(reference.id, file), (file_node.id, file)]);
        Ok(file)
    }

    fn place(&mut self, node: &Node<'s>, module: &mut Module) -> Result<Loc> {
        let holder = node.file.or(node.scope);
        let file = holder.map(|holder| self.file(holder, module)).transpose()?.flatten();
        Ok(file.map_or_else(Loc::default, |file| Loc::new(file, node.line, node.column)))
    }

    /// Where a function or a global is declared.
    pub fn declaration(&mut self, reference: Reference<'s>, module: &mut Module) -> Result<Loc> {
        let mut node = self.node(reference, b"")?;
        if let Some(variable) = node.variable {
            node = self.node(variable, b"")?;
        }
        self.place(&node, module)
    }

    pub fn location(
        &mut self,
        reference: Reference<'s>,
        module: &mut Module,
        body: &mut Body,
    ) -> Result<Loc> {
        if let Some((_, loc)) = self.last.filter(|&(id, _)| id == reference.id) {
            return Ok(loc);
        }
        let mut node = self.node(reference, b"")?;
        // The inlined locations from the innermost outwards, up to a call that is known.
        let (mut inlined, mut site) = (Vec::new(), None);
        let mut seen = FxHashSet::default();
        while let Some(call) = node.inlined_at {
            site = self.sites.get(&call.id).copied();
            if site.is_some() {
                break;
            }
            if !seen.insert(call.id) {
                return Err(malformed(call.at, "this location is inlined into itself"));
            }
            inlined.push((std::mem::replace(&mut node, self.node(call, b"")?), call.id));
        }
        let mut loc = Loc { inlined_at: site.into(), ..self.place(&node, module)? };
        for (inner, call) in inlined.into_iter().rev() {
            let callee = self.function_name(inner.scope)?;
            let site = body.inlined_calls.push(InlinedCall { callee, loc });
            self.sites.insert(call, site);
            loc = Loc { inlined_at: site.into(), ..self.place(&inner, module)? };
        }
        self.last = Some((reference.id, loc));
        Ok(loc)
    }

    fn function_name(&mut self, mut scope: Option<Reference<'s>>) -> Result<Name> {
        let (mut passed, mut name) = (Vec::new(), Name::from("?"));
        while let Some(reference) = scope {
            if let Some(known) = self.function_names.get(&reference.id) {
                name = known.clone();
                break;
            }
            // Entered now, it also ends a cycle.
            self.function_names.insert(reference.id, name.clone());
            passed.push(reference.id);
            let node = self.node(reference, b"")?;
            if node.is_subprogram {
                name = name_from(if node.linkage_name.is_empty() {
                    node.name
                } else {
                    node.linkage_name
                });
                break;
            }
            scope = node.scope;
        }
        self.function_names.extend(passed.into_iter().map(|id| (id, name.clone())));
        Ok(name)
    }

    pub fn variable_name(&mut self, reference: Reference<'s>) -> Result<Option<Name>> {
        let text = self.node(reference, b"name")?.name;
        let shared = || self.variable_names.entry(text).or_insert_with(|| name_from(text)).clone();
        Ok((!text.is_empty()).then(shared))
    }
}
