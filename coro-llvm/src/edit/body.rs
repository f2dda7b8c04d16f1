//! Writes one version of a function, line by line. New values have names, so the numbers of the old ones stay.

use std::fmt::Write;
use std::ops::Range;

use coro_ir::edits::{CallEdit, Room, Storage, Takes, Version};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Result;
use super::header::Header;
use super::listing::Listing;
use super::syntax::{Applied, extended, quoted, split, symbol};

macro_rules! emit {
    ($out:expr, $($format:tt)*) => {{
        _ = writeln!($out, "  {}", format_args!($($format)*));
    }};
}

pub struct Editor<'a> {
    listing: &'a Listing<'a>,
    versions: FxHashMap<&'a str, &'a Version>,
    /// The versions that a factory may give null for storage. The others need no way to the heap.
    may_get_null: FxHashSet<&'a str>,
    pub checks_promises: bool,
}

/// One version as it is being written.
struct Writer<'a> {
    editor: &'a Editor<'a>,
    version: &'a Version,
    is_coroutine: bool,
    /// For each coroutine that has been asked, the stem of the values that hold its answer.
    answers: FxHashMap<&'a str, String>,
    names: usize,
    out: String,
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
        Self {
            listing,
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

    /// `range` is the definition of the version's source.
    pub fn write(&'a self, version: &'a Version, range: Range<usize>) -> Result<String> {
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

/// The size of any other is a value.
fn is_fixed_slot(line: &str) -> bool {
    let operands = line.split_once(" = alloca ").map(|(_, operands)| split(operands, b','));
    operands.is_some_and(|operands| operands.iter().skip(1).all(|operand| !operand.contains('%')))
}

fn complaint_symbol(version: &Version, slot: usize) -> String {
    symbol(&format!("{}.complaint.{slot}", version.name))
}

/// The globals that hold a version's messages.
pub fn complaints(version: &Version) -> String {
    let mut globals = String::new();
    for (slot, room) in version.slots.iter().enumerate() {
        if let Some(text) = &room.complaint {
            let (name, length) = (complaint_symbol(version, slot), text.len());
            globals += &format!("\n{name} = private constant [{length} x i8] c{}\n", quoted(text));
        }
    }
    globals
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
    fn fresh(&mut self) -> String {
        self.names += 1;
        format!("coroc.{}", self.names)
    }

    /// The debug attachment of the first edited call. LLVM demands one of each call that it may inline.
    fn location(&self) -> String {
        let first = self.version.calls.first().map(|call| call.origin.get() as usize);
        let mut lines = self.editor.listing.source[first.unwrap_or_default()..].lines();
        let first = lines.next().unwrap_or_default();
        let last = lines.next().filter(|line| line.trim_start().starts_with("to label "));
        let attachments = split(last.unwrap_or(first), b',');
        let location = attachments.iter().find(|it| it.starts_with("!dbg "));
        location.map(|it| format!(", {it}")).unwrap_or_default()
    }

    fn add_slots(&mut self) -> Result<()> {
        let version = self.version;
        for (slot, room) in version.slots.iter().enumerate() {
            let mut size = "0".to_owned();
            for coroutine in &room.coroutines {
                self.ask(coroutine)?;
                let (slack, name) = (self.slack(room, coroutine), self.fresh());
                emit!(
                    self.out,
                    "%{name}.own = add i64 %{}.size, {slack}",
                    self.answers[&**coroutine]
                );
                emit!(self.out, "%{name} = call i64 @coroc.max(i64 {size}, i64 %{name}.own)");
                size = format!("%{name}");
            }
            emit!(self.out, "%coroc.slot.{slot} = alloca i8, i64 {size}, align {}", room.align);
        }
        if !self.is_coroutine {
            self.mark_slots_empty();
        }
        Ok(())
    }

    fn ask(&mut self, coroutine: &'a str) -> Result<()> {
        if self.answers.contains_key(coroutine) {
            return Ok(());
        }
        let (answer, header) = (self.fresh(), self.editor.header(self.editor.versions[coroutine])?);
        emit!(self.out, "%{answer} = alloca [2 x i64], align 8");
        self.out += &header.question(coroutine, &answer, &self.location());
        emit!(self.out, "%{answer}.size = load i64, ptr %{answer}");
        emit!(self.out, "%{answer}.second = getelementptr inbounds i64, ptr %{answer}, i64 1");
        emit!(self.out, "%{answer}.align = load i64, ptr %{answer}.second");
        self.answers.insert(coroutine, answer);
        Ok(())
    }

    fn slack(&mut self, room: &Room, coroutine: &str) -> String {
        let (name, given) = (self.fresh(), room.align);
        let answer = &self.answers[coroutine];
        emit!(self.out, "%{name} = call i64 @coroc.slack(i64 %{answer}.align, i64 {given})");
        format!("%{name}")
    }

    /// It is computed anew at each use, since LLVM refuses a pointer into a frame that is older than `coro.begin`.
    fn frame_in(&mut self, slot: usize, coroutine: &str) -> String {
        let (slack, name) = (self.slack(&self.version.slots[slot], coroutine), self.fresh());
        emit!(self.out, "%{name} = call ptr @coroc.align(ptr %coroc.slot.{slot}, i64 {slack})");
        format!("ptr %{name}")
    }

    fn add_answer(&mut self, header: &Header) {
        let may_get_null = self.editor.may_get_null.contains(&*self.version.name);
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
        let (mut more, mut started) = (Vec::new(), FxHashSet::default());
        for storage in &edit.storage {
            more.push(match storage {
                Storage::Heap => "ptr null".to_owned(),
                Storage::Parameter(position) => format!("ptr %coroc.given.{position}"),
                Storage::Slot { index, coroutine } => {
                    if started.insert(index) {
                        self.start_slot(*index);
                    }
                    self.frame_in(*index, coroutine)
                }
            });
        }
        let version = edit.callee.as_ref().map(|callee| self.editor.versions[&**callee]);
        if version.is_some_and(|version| version.takes == Takes::OwnFrame) {
            more.push("ptr null".to_owned());
        }
        let after = match (edit.is_over_budget, edit.storage.is_empty()) {
            // LLVM elides, at any size, only the frames of ramps that it has inlined.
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

    fn start_slot(&mut self, slot: usize) {
        let room = &self.version.slots[slot];
        if room.complaint.is_some() {
            self.check_promise(slot);
        } else if room.may_be_abandoned {
            // Nothing marks the end of such a frame for LLVM (see `coroc.release`). With a marker of its own, the slot
            // gets none from the inliner, and so lasts as long as any function that it is inlined into.
            let declared = self.editor.listing.function("llvm.lifetime.start.p0");
            let size = if declared.is_none_or(|it| it.contains("(i64")) { "i64 -1, " } else { "" };
            emit!(self.out, "call void @llvm.lifetime.start.p0({size}ptr %coroc.slot.{slot})");
        }
    }

    fn checked_slots(&self) -> Vec<usize> {
        let rooms = self.version.slots.iter().enumerate();
        rooms.filter(|(_, room)| room.complaint.is_some()).map(|(slot, _)| slot).collect()
    }

    fn mark_slots_empty(&mut self) {
        for slot in self.checked_slots() {
            let frame = self.frame_in(slot, &self.version.slots[slot].coroutines[0]);
            emit!(self.out, "call void @coroc.mark.ended({frame})");
        }
    }

    fn check_promise(&mut self, slot: usize) {
        let room = &self.version.slots[slot];
        let frame = self.frame_in(slot, &room.coroutines[0]);
        let text = complaint_symbol(self.version, slot);
        let length = room.complaint.as_ref().map_or(0, String::len);
        emit!(self.out, "call void @coroc.check.promise({frame}, ptr {text}, i64 {length})");
    }

    fn other_line(&mut self, line: &str, entry: &str) {
        let call = intrinsic(line);
        let name = call.as_ref().map(|call| call.name);
        let ends_slots = match self.is_coroutine {
            true => name == Some("llvm.coro.free"),
            false => line.starts_with("  ret ") || line.starts_with("  resume "),
        };
        for slot in if ends_slots { self.checked_slots() } else { Vec::new() } {
            self.check_promise(slot);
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
            self.mark_slots_empty();
        }
    }

    /// With storage, `coro.alloc` is false, `coro.begin` takes the storage, and `coro.free` gives null.
    fn use_storage(&mut self, line: &str, call: &Applied) {
        let (result, operation) = line.trim().split_once(" = ").unwrap_or_default();
        let (name, args) = (self.fresh(), split(call.list, b','));
        match (call.name, &args[..]) {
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
