//! Writes one version of a function, line by line. New values have names, so the numbers of the old ones stay.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use coro_ir::edits::{CallEdit, Storage, Takes, Version};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Result;
use super::header::Header;
use super::listing::Listing;
use super::syntax::{Applied, extended, split, symbol};

pub struct Editor<'a> {
    pub listing: &'a Listing<'a>,
    versions: FxHashMap<&'a str, &'a Version>,
    /// The versions whose frames some side stack holds.
    pub on_side_stack: BTreeSet<&'a str>,
    /// The versions that a factory may give null for storage. The others need no way to the heap.
    may_get_null: FxHashSet<&'a str>,
    pub checks_promises: bool,
}

/// One version as it is being written.
pub struct Writer<'a> {
    pub editor: &'a Editor<'a>,
    pub version: &'a Version,
    pub is_coroutine: bool,
    /// For each coroutine that has been asked, the stem of the values that hold its answer.
    pub answers: FxHashMap<&'a str, String>,
    names: usize,
    pub out: String,
}

impl<'a> Editor<'a> {
    pub fn new(listing: &'a Listing<'a>, versions: &'a [Version]) -> Self {
        let mut rooms = versions.iter().flat_map(|version| &version.slots);
        let calls = || versions.iter().flat_map(|version| &version.calls);
        let mut may_get_null = FxHashSet::default();
        if calls().any(|call| call.storage.contains(&Storage::Heap)) {
            let passes_on = |call: &&CallEdit| matches!(call.storage[..], [Storage::Parameter(_)]);
            may_get_null
                .extend(calls().filter(passes_on).filter_map(|call| call.callee.as_deref()));
        }
        let on_side_stack = rooms.clone().filter(|room| room.is_on_side_stack);
        let on_side_stack: BTreeSet<&str> =
            on_side_stack.flat_map(|room| &room.coroutines).map(|it| &**it).collect();
        Self {
            listing,
            on_side_stack,
            may_get_null,
            versions: versions.iter().map(|version| (&*version.name, version)).collect(),
            checks_promises: rooms.any(|room| room.complaint.is_some()),
        }
    }

    fn header(&self, version: &Version) -> Result<Header<'a>> {
        Header::parse(
            &self.listing.source[self.listing.definition(&version.source)?],
            version.takes,
        )
    }

    fn attributes(&self, header: &Header) -> &'a str {
        let group = header.attribute_group().and_then(|id| self.listing.attribute_groups.get(id));
        group.copied().unwrap_or_default()
    }

    /// LLVM ignores `alwaysinline` for a ramp that calls itself, so the question is left to its usual inliner. To let that
    /// work, the copy's `noinline` moves to its real calls. This gives the copy's other attributes, if it had that one.
    fn without_noinline(&self, version: &Version) -> Option<String> {
        let attributes = self.attributes(&self.header(version).ok()?);
        let is_asked_freely = version.takes == Takes::OwnFrame && version.is_recursive;
        (is_asked_freely && attributes.contains(" noinline "))
            .then(|| attributes.replace(" noinline ", " "))
    }

    /// LLVM's own elision overlooks exceptions and the end of a thread, and would take a holder's children to the stack
    /// with it. It needs the ramp inlined. This gives the attributes that forbid that, for a holder on the heap.
    fn with_noinline(&self, version: &Version, is_coroutine: bool) -> Option<String> {
        let attributes = self.attributes(&self.header(version).ok()?);
        (is_coroutine && version.takes != Takes::OwnFrame && !version.slots.is_empty())
            .then(|| format!("{}noinline ", attributes.replace(" alwaysinline ", " ")))
    }

    /// Has a coroutine store its frame's size and alignment at `%{answer}`. `location` is a debug attachment, or nothing.
    pub fn question(&self, coroutine: &str, answer: &str, location: &str) -> Result<String> {
        let version = self.versions[coroutine];
        let header = self.header(version)?;
        let ending = format!(
            "nounwind{}{location}",
            if version.is_recursive { "" } else { " alwaysinline" }
        );
        Ok(format!(
            "  %{answer} = alloca {{ i64, i64 }}\n{}",
            header.question(coroutine, answer, &ending)
        ))
    }

    /// `number` tells the version from all others, and `range` is the definition of its source.
    pub fn write(
        &'a self,
        number: usize,
        version: &'a Version,
        range: Range<usize>,
    ) -> Result<String> {
        let (source, header) = (&self.listing.source[range.clone()], self.header(version)?);
        let is_copy = version.name != version.source;
        if is_copy && source.contains("\n  indirectbr ") {
            return Err(format!(
                "`{}` has a computed `goto`, and cannot be copied",
                version.source
            ));
        }
        let is_coroutine = source.contains("@llvm.coro.begin(");
        let (answers, out) = Default::default();
        let mut writer = Writer { editor: self, version, is_coroutine, answers, names: 0, out };

        let mut lines = source.split_inclusive('\n').peekable();
        let first = lines.next().unwrap_or_default();
        writer.out = if is_copy { header.of_copy(version) } else { first.to_owned() };
        let changed =
            self.without_noinline(version).or_else(|| self.with_noinline(version, is_coroutine));
        if let Some((kept, old)) = changed.zip(header.attribute_group()) {
            let new = format!("#{}", self.listing.attribute_groups.len() + number);
            let header = writer.out.replacen(&format!(" {old} "), &format!(" {new} "), 1);
            writer.out = format!("attributes {new} = {{{kept}}}\n{header}");
        }
        let mut at = range.start + first.len();
        let label = lines.peek().and_then(|line| Some(line.split_once(':')?.0));
        let label = label.filter(|label| !label.starts_with(' '));
        let entry = label.map_or_else(|| header.first_free_number().to_string(), str::to_owned);
        // What is added must not push a slot out of the entry block.
        while let Some(line) = lines.next_if(|line| !line.starts_with(' ') || is_fixed_slot(line)) {
            writer.out += line;
            at += line.len();
        }
        writer.add_slots()?;
        if version.takes == Takes::OwnFrame {
            writer.add_answer(&header);
        }

        let mut calls = version.calls.iter().peekable();
        for line in lines {
            at += line.len();
            match calls.next_if(|call| (call.origin.get() as usize) < at) {
                Some(call) => writer.call(line, call)?,
                None => writer.other_line(line, &entry),
            }
        }
        Ok(without_dead_hints(&writer.out))
    }
}

/// Whether the line is an `alloca` of constant size.
fn is_fixed_slot(line: &str) -> bool {
    let operands = line.split_once(" = alloca ").map(|(_, operands)| split(operands, b','));
    operands.is_some_and(|operands| operands.iter().skip(1).all(|operand| !operand.contains('%')))
}

/// Drops each `coro.dead` but clang's own, of the frame that is being freed. A frame that now holds a child is touched
/// whenever the child is, so a hint may have become false. And LLVM does not know the intrinsic before version 23.
pub fn without_dead_hints(function: &str) -> String {
    let begin = function.lines().find(|line| line.contains("@llvm.coro.begin("));
    let own = begin.and_then(|line| line.split_whitespace().next()).map(|it| format!("ptr {it}"));
    let is_dropped = |line: &str| {
        intrinsic(line).is_some_and(|call| {
            call.name == "llvm.coro.dead"
                && call.before.contains("call ")
                && Some(call.list) != own.as_deref()
        })
    };
    function.split_inclusive('\n').filter(|line| !is_dropped(line)).collect()
}

fn intrinsic(line: &str) -> Option<Applied<'_>> {
    line.contains("@llvm.coro.").then(|| Applied::parse(line))?
}

impl<'a> Writer<'a> {
    pub fn fresh(&mut self) -> String {
        self.names += 1;
        format!("coroc.{}", self.names)
    }

    fn may_get_null(&self) -> bool {
        self.editor.may_get_null.contains(&*self.version.name)
    }

    fn add_answer(&mut self, header: &Header) {
        let may_get_null = self.may_get_null();
        emit!(self.out, "%coroc.is.null = icmp eq ptr %coroc.storage, null");
        emit!(self.out, "%coroc.is.on.heap = and i1 %coroc.is.null, {may_get_null}");
        self.out += "  %coroc.is.asked = icmp ne ptr %coroc.asks, null
  br i1 %coroc.is.asked, label %coroc.answer, label %coroc.run

coroc.answer:
  %coroc.size = call i64 @llvm.coro.size.i64()
  store i64 %coroc.size, ptr %coroc.storage
  %coroc.align = call i64 @llvm.coro.align.i64()
  %coroc.second = getelementptr inbounds i64, ptr %coroc.storage, i64 1
  store i64 %coroc.align, ptr %coroc.second
";
        emit!(self.out, "{}\n\ncoroc.run:", header.return_of_zero());
    }

    fn call(&mut self, line: &str, edit: &CallEdit) -> Result<()> {
        let call = Applied::parse(line).ok_or_else(|| format!("cannot read `{}`", line.trim()))?;
        let (mut more, mut link) = (Vec::new(), "ptr null".to_owned());
        for storage in &edit.storage {
            more.push(match storage {
                Storage::Heap => "ptr null".to_owned(),
                Storage::Parameter(position) => format!("ptr %coroc.given.{position}"),
                Storage::Slot { index, coroutine } => {
                    let frame;
                    (frame, link) = self.start_slot(*index, coroutine, edit.origin);
                    frame
                }
            });
        }
        let version = edit.callee.as_ref().map(|callee| self.editor.versions[&**callee]);
        if version.is_some_and(|version| version.takes == Takes::OwnFrame) {
            more.extend([link, "ptr null".to_owned()]);
        }
        // LLVM elides, at any size, only the frames of ramps that it has inlined.
        let stays_a_call = edit.is_over_budget
            || version.is_some_and(|it| self.editor.without_noinline(it).is_some());
        let after = match (stays_a_call, edit.storage.is_empty()) {
            (true, _) => format!(" noinline{}", self.without_promise(call.after)),
            (false, false) => self.without_promise(call.after),
            (false, true) => call.after.to_owned(),
        };
        let callee = version.map_or_else(|| format!("@{}", call.name), |it| symbol(&it.name));
        let before = without_tail(call.before);
        _ = write!(self.out, "{before}{callee}({}){after}", extended(call.list, more));
        Ok(())
    }

    /// With `coro_elide_safe`, LLVM would make room for the frame a second time.
    fn without_promise(&self, attributes: &str) -> String {
        let id = attributes.split([' ', ',', '\n']).find(|word| word.starts_with('#'));
        match id.and_then(|id| Some((id, self.editor.listing.attribute_groups.get(id)?))) {
            Some((id, group)) if group.contains(" coro_elide_safe ") => {
                attributes.replacen(id, group.replace(" coro_elide_safe ", " ").trim(), 1)
            }
            _ => attributes.to_owned(),
        }
    }

    fn other_line(&mut self, line: &str, entry: &str) {
        let call = intrinsic(line);
        let name = call.as_ref().map(|call| call.name);
        let ends_slots = match self.is_coroutine {
            true => name == Some("llvm.coro.free"),
            false => line.starts_with("  ret ") || line.starts_with("  resume "),
        };
        if ends_slots {
            self.end_slots();
        }
        let takes_frame = self.version.takes == Takes::OwnFrame;
        match &call {
            Some(call) if takes_frame => self.use_storage(line, call),
            _ if takes_frame && line.contains(" = phi ") => {
                self.out += &line.replace(&format!(", %{entry} ]"), ", %coroc.run ]");
            }
            _ if !self.version.slots.is_empty() => self.out += &without_tail(line),
            _ => self.out += line,
        }
        if name == Some("llvm.coro.begin") {
            self.begin_slots();
        }
    }

    /// With storage, `coro.alloc` is false, `coro.begin` takes the storage, and `coro.free` gives null.
    fn use_storage(&mut self, line: &str, call: &Applied) {
        let (result, operation) = line.trim().split_once(" = ").unwrap_or_default();
        let (name, args) = (self.fresh(), split(call.list, b','));
        match (call.name, &args[..]) {
            // With no `coro.alloc`, LLVM cannot elide a holder that a factory leaves on the heap (see `with_noinline`).
            ("llvm.coro.alloc", _) if self.may_get_null() && !self.version.slots.is_empty() => {
                emit!(self.out, "{result} = and i1 true, %coroc.is.on.heap");
            }
            ("llvm.coro.alloc", _) => {
                emit!(self.out, "%{name} = {operation}");
                emit!(self.out, "{result} = and i1 %{name}, %coroc.is.on.heap");
            }
            ("llvm.coro.begin", [id, memory]) => {
                let memory = split(memory, b' ').pop().unwrap_or_default();
                emit!(
                    self.out,
                    "%{name} = select i1 %coroc.is.on.heap, ptr {memory}, ptr %coroc.storage"
                );
                _ = write!(
                    self.out,
                    "{}@{}({id}, ptr %{name}){}",
                    call.before, call.name, call.after
                );
            }
            ("llvm.coro.free", [_, handle]) => {
                if self.editor.checks_promises {
                    emit!(self.out, "call void @coroc.mark.ended({handle})");
                }
                emit!(self.out, "%{name} = {operation}");
                emit!(
                    self.out,
                    "{result} = call ptr @coroc.release(ptr %{name}, i1 %coroc.is.on.heap)"
                );
            }
            _ => self.out += line,
        }
    }
}

/// A `tail` call promises to use no slot of its caller.
fn without_tail(line: &str) -> String {
    line.replacen(" tail call ", " call ", 1)
}
