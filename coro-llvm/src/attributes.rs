//! The attributes of functions, calls, parameters and results.

use coro_ir::{Abi, Attributes, CallHints, Effects, FunctionHints, Guarantees};

use crate::cursor::Cursor;
use crate::fault::{Result, malformed, shown};
use crate::requests::Requests;
use crate::sections;
use crate::table::Table;
use crate::types::Types;

/// Those of a function or of a call.
#[derive(Clone, Copy, Default)]
pub struct FunctionAttributes {
    pub effects: Effects,
    hints: FunctionHints,
    call_hints: CallHints,
    pub is_optnone: bool,
    pub is_coroutine: bool,
    pub returns_twice: bool,
    /// From `[[gnu::error]]`: a call that optimisation leaves in the code is an error.
    pub forbids_calls: bool,
    /// The function, or the callee, is not the C library's.
    pub is_nobuiltin: bool,
    /// None of the functions that this one calls is the C library's.
    pub has_no_builtins: bool,
    /// The same holds of some, which `"no-builtin-NAME"` names.
    pub names_no_builtins: bool,
    pub requests: Requests,
}

impl FunctionAttributes {
    /// Reads the `{ ... }` of an attribute group.
    pub fn group(cursor: &mut Cursor<'_>) -> Result<Self> {
        let mut attributes = Self::default();
        cursor.expect(b'{')?;
        while !cursor.eat(b'}') {
            attributes.read_one(cursor)?;
        }
        Ok(attributes)
    }

    /// Reads one attribute, or a reference to a group.
    pub fn read<'s>(&mut self, cursor: &mut Cursor<'s>, groups: &Table<'s, Self>) -> Result<()> {
        if cursor.peek() != b'#' {
            return self.read_one(cursor);
        }
        let (at, id) = (cursor.position(), cursor.id(b'#')?);
        let group = groups.get(id);
        let group = group.ok_or_else(|| malformed(at, format!("`#{id}` is not defined")))?;
        self.effects |= group.effects;
        self.hints |= group.hints;
        self.call_hints |= group.call_hints;
        self.is_optnone |= group.is_optnone;
        self.is_coroutine |= group.is_coroutine;
        self.returns_twice |= group.returns_twice;
        self.forbids_calls |= group.forbids_calls;
        self.is_nobuiltin |= group.is_nobuiltin;
        self.has_no_builtins |= group.has_no_builtins;
        self.names_no_builtins |= group.names_no_builtins;
        self.requests |= group.requests;
        Ok(())
    }

    /// Reads `"name"` or `"name"="value"`.
    fn read_string(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let name = cursor.string()?;
        match name {
            b"must_elide" => self.call_hints |= CallHints::MUST_ELIDE,
            // From `#pragma clang section`.
            b"bss-section"
            | b"data-section"
            | b"rodata-section"
            | b"relro-section"
            | b"implicit-section-name" => {
                cursor.expect(b'=')?;
                return sections::check(cursor);
            }
            b"dontcall-error" => self.forbids_calls = true,
            b"no-builtins" => self.has_no_builtins = true,
            _ => self.names_no_builtins |= name.starts_with(b"no-builtin-"),
        }
        let value = if cursor.eat(b'=') { cursor.string()? } else { &[] };
        self.requests.note(name, value);
        Ok(())
    }

    fn read_one(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let name = match cursor.peek() {
            b'"' => return self.read_string(cursor),
            byte if byte.is_ascii_alphabetic() => cursor.word(),
            _ => return Err(cursor.expected("an attribute")),
        };
        match name {
            b"memory" => self.effects |= memory_effects(cursor)?,
            b"readnone" => self.effects |= Effects::NO_MEMORY,
            b"readonly" => self.effects |= Effects::NO_WRITE,
            b"writeonly" => self.effects |= Effects::NO_READ,
            b"argmemonly" => self.effects |= Effects::ARG_MEMORY,
            b"nounwind" => self.effects |= Effects::NO_UNWIND,
            b"willreturn" => self.effects |= Effects::WILL_RETURN,
            b"nosync" => self.effects |= Effects::NO_SYNC,
            b"nofree" => self.effects |= Effects::NO_FREE,
            b"nocallback" => self.effects |= Effects::NO_CALLBACK,
            b"speculatable" => self.effects |= Effects::SPECULATABLE,
            b"noreturn" => self.effects |= Effects::NO_RETURN,
            b"noinline" => {
                self.hints |= FunctionHints::NO_INLINE;
                self.call_hints |= CallHints::NO_INLINE;
            }
            b"alwaysinline" => self.hints |= FunctionHints::ALWAYS_INLINE,
            b"cold" => self.hints |= FunctionHints::COLD,
            b"coro_elide_safe" => self.call_hints |= CallHints::ELIDE_SAFE,
            b"coro_only_destroy_when_complete" => self.hints |= FunctionHints::DESTROYED_WHEN_DONE,
            b"optnone" => self.is_optnone = true,
            b"presplitcoroutine" => self.is_coroutine = true,
            b"returns_twice" => self.returns_twice = true,
            b"nobuiltin" => self.is_nobuiltin = true,
            _ => self.requests.note(name, b""),
        }
        if cursor.eat(b'=') { cursor.skip_group() } else { cursor.skip_parentheses() }
    }

    pub fn call_hints(&self) -> CallHints {
        self.call_hints
    }

    pub fn function_hints(&self) -> FunctionHints {
        // At -O0 clang puts `noinline` beside `optnone` on every function.
        if self.is_optnone { self.hints - FunctionHints::NO_INLINE } else { self.hints }
    }
}

/// Reads the `(...)` of `memory`. Every place but argument memory counts as unknown memory.
fn memory_effects(cursor: &mut Cursor<'_>) -> Result<Effects> {
    let mut effects = Effects::NO_MEMORY;
    cursor.expect(b'(')?;
    let mut count = 0;
    while cursor.next_in_list(count, b')')? {
        count += 1;
        let place = if cursor.at_label() { cursor.word() } else { &[] };
        cursor.eat(b':');
        let start = *cursor;
        effects -= match cursor.word() {
            b"none" => continue,
            b"read" => Effects::NO_READ,
            b"write" => Effects::NO_WRITE,
            b"readwrite" => Effects::NO_READ | Effects::NO_WRITE,
            _ => return Err(start.expected("`none`, `read`, `write` or `readwrite`")),
        };
        if place != b"argmem" {
            effects -= Effects::ARG_MEMORY;
        }
    }
    Ok(effects)
}

/// Those of a parameter, an argument or a result.
#[derive(Clone, Copy, Default)]
pub struct ValueAttributes {
    pub abi: Abi,
    pub promised: Attributes,
    /// From `alignstack`, or zero.
    pub stack_align: u64,
    /// Where the parenthesised type of `sret` stands in the source.
    pub result_type_at: Option<u32>,
    /// An attribute that asks for a way of passing that the C convention does not have.
    pub foreign: Option<&'static str>,
}

impl ValueAttributes {
    #[inline]
    pub fn read<'s>(cursor: &mut Cursor<'s>, types: &mut Types<'s>) -> Result<Self> {
        let mut attributes = Self::default();
        while !matches!(cursor.peek(), b'%' | b'@') && attributes.read_one(cursor, types)? {}
        if let Abi::ByValue { align, .. } = &mut attributes.abi
            && attributes.promised.align != 0
        {
            *align = attributes.promised.align;
        }
        Ok(attributes)
    }

    fn read_one<'s>(&mut self, cursor: &mut Cursor<'s>, types: &mut Types<'s>) -> Result<bool> {
        if cursor.peek() == b'"' {
            cursor.string()?;
            return if cursor.eat(b'=') { cursor.string().map(|_| true) } else { Ok(true) };
        }
        let start = *cursor;
        let guarantees = &mut self.promised.guarantees;
        match cursor.word() {
            b"noundef" => *guarantees |= Guarantees::NO_UNDEF,
            b"nonnull" => *guarantees |= Guarantees::NON_NULL,
            b"readonly" | b"readnone" => *guarantees |= Guarantees::READ_ONLY,
            b"nocapture" => *guarantees |= Guarantees::NO_CAPTURE,
            b"captures" => {
                if cursor.rest().starts_with(b"(none)") {
                    *guarantees |= Guarantees::NO_CAPTURE;
                }
                cursor.skip_parentheses()?;
            }
            b"align" if cursor.peek() == b'(' => {
                self.promised.align = enclosed(cursor, Cursor::alignment)? as u32;
            }
            b"align" => self.promised.align = cursor.alignment()? as u32,
            b"dereferenceable" => self.promised.dereferenceable = enclosed(cursor, Cursor::number)?,
            b"dereferenceable_or_null" => {
                self.promised.dereferenceable_or_null = enclosed(cursor, Cursor::number)?;
            }
            b"alignstack" => self.stack_align = enclosed(cursor, Cursor::alignment)?,
            b"zeroext" => self.abi = Abi::ZeroExtend,
            b"signext" => self.abi = Abi::SignExtend,
            b"sret" => {
                self.abi = Abi::StructReturn;
                self.result_type_at = cursor.position().try_into().ok();
                cursor.skip_parentheses()?;
            }
            b"byval" => {
                let ty = enclosed(cursor, |cursor| types.parse(cursor))?;
                self.abi = Abi::ByValue { size: types[ty].size, align: types[ty].align as u32 };
            }
            b"noalias" | b"writeonly" | b"writable" | b"returned" | b"immarg" | b"nofree"
            | b"dead_on_unwind" | b"dead_on_return" | b"initializes" | b"range" | b"nofpclass"
            | b"allocalign" | b"allocptr" | b"elementtype" | b"noext" | b"inreg" | b"byref"
            | b"nofreeobj" => cursor.skip_parentheses()?,
            word => {
                const FOREIGN: [&str; 6] =
                    ["nest", "inalloca", "preallocated", "swiftself", "swiftasync", "swifterror"];
                let Some(&name) = FOREIGN.iter().find(|name| name.as_bytes() == word) else {
                    *cursor = start;
                    return Ok(false);
                };
                self.foreign = Some(name);
                cursor.skip_parentheses()?;
            }
        }
        Ok(true)
    }
}

fn enclosed<'s, T>(
    cursor: &mut Cursor<'s>,
    read: impl FnOnce(&mut Cursor<'s>) -> Result<T>,
) -> Result<T> {
    cursor.expect(b'(')?;
    let inner = read(cursor)?;
    cursor.expect(b')')?;
    Ok(inner)
}

/// Reads a calling convention if one is there, and describes it unless it passes values as C does.
pub fn foreign_convention(cursor: &mut Cursor<'_>) -> Option<String> {
    let word = cursor.peek_word();
    let is_named = word.ends_with(b"cc") || word == b"aarch64_vector_pcs";
    if !is_named && !word.starts_with(b"cc") {
        return None;
    }
    cursor.pass(word);
    let number = if word == b"cc" { cursor.word() } else { &[] };
    (!matches!(word, b"ccc" | b"fastcc" | b"coldcc"))
        .then(|| format!("the calling convention `{}{}`", shown(word), shown(number)))
}

/// Steps over the flags that only allow an operation to give poison, or an inexact result.
#[inline]
pub fn skip_flags(cursor: &mut Cursor<'_>) -> Result<()> {
    while matches!(cursor.peek(), b'n' | b'i' | b'e' | b'd' | b's' | b'f' | b'a' | b'c' | b'r') {
        let word = cursor.peek_word();
        match word {
            b"nsw" | b"nuw" | b"nusw" | b"inbounds" | b"exact" | b"disjoint" | b"nneg"
            | b"samesign" | b"fast" | b"nnan" | b"ninf" | b"nsz" | b"arcp" | b"contract"
            | b"afn" | b"reassoc" => cursor.pass(word),
            b"inrange" => {
                cursor.pass(word);
                cursor.skip_parentheses()?;
            }
            _ => break,
        }
    }
    Ok(())
}
