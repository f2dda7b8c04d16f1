//! The code of a holder's slots: where it begins, where it makes a child, and where it ends.

use std::fmt::Write;

use coro_ir::edits::{Origin, Room, Takes, Version};

use super::Result;
use super::body::{Editor, Writer};
use super::syntax::{quoted, split, symbol};

/// The link of a child that starts a chain (`chains.ll`).
const STARTS_CHAIN: &str = "ptr inttoptr (i64 1 to ptr)";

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

fn measure_symbol(coroutine: &str) -> String {
    symbol(&format!("{coroutine}.measure"))
}

/// For each coroutine on a side stack, a function that gives its answer. Asked there, it takes no room in a frame.
pub fn measures(editor: &Editor) -> Result<String> {
    let mut functions = String::new();
    for coroutine in &editor.on_side_stack {
        let (name, question) =
            (measure_symbol(coroutine), editor.question(coroutine, "answer", "")?);
        functions += &format!("\ndefine internal {{ i64, i64 }} {name}() nounwind {{\n{question}");
        functions += "  %both = load { i64, i64 }, ptr %answer\n  ret { i64, i64 } %both\n}\n";
    }
    Ok(functions)
}

impl<'a> Writer<'a> {
    /// An invoke has its destinations and attachments on a second line.
    fn last_line(&self, call: Origin) -> &'a str {
        let mut lines = self.editor.listing.source[call.get() as usize..].lines();
        let first = lines.next().unwrap_or_default();
        lines.next().filter(|line| line.trim_start().starts_with("to label ")).unwrap_or(first)
    }

    /// The debug attachment of the first edited call. LLVM demands one of each call that it may inline.
    fn location(&self) -> String {
        let line = self.version.calls.first().map(|call| self.last_line(call.origin));
        let attachments = split(line.unwrap_or_default(), b',');
        let location = attachments.iter().find(|it| it.starts_with("!dbg "));
        location.map(|it| format!(", {it}")).unwrap_or_default()
    }

    /// Comes last among the slots of the entry block.
    pub fn add_slots(&mut self) -> Result<()> {
        for (slot, room) in self.version.slots.iter().enumerate() {
            if room.complaint.is_some() {
                emit!(self.out, "%coroc.made.{slot} = alloca ptr");
            }
            if room.is_on_side_stack {
                emit!(self.out, "%coroc.slot.{slot} = alloca ptr");
                continue;
            }
            let mut size = "0".to_owned();
            for coroutine in &room.coroutines {
                self.ask(coroutine)?;
                let (slack, name) = (self.slack(room, coroutine), self.fresh());
                let answer = &self.answers[&**coroutine];
                emit!(self.out, "%{name}.own = add i64 %{answer}.size, {slack}");
                emit!(self.out, "%{name} = call i64 @coroc.max(i64 {size}, i64 %{name}.own)");
                size = format!("%{name}");
            }
            emit!(self.out, "%coroc.slot.{slot} = alloca i8, i64 {size}, align {}", room.align);
        }
        if !self.is_coroutine {
            self.begin_slots();
        }
        Ok(())
    }

    fn ask(&mut self, coroutine: &'a str) -> Result<()> {
        if self.answers.contains_key(coroutine) {
            return Ok(());
        }
        let answer = self.fresh();
        self.out += &self.editor.question(coroutine, &answer, &self.location())?;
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

    pub fn begin_slots(&mut self) {
        for (slot, room) in self.version.slots.iter().enumerate() {
            if room.complaint.is_some() {
                emit!(self.out, "store ptr null, ptr %coroc.made.{slot}");
            }
            if room.is_on_side_stack {
                emit!(self.out, "store ptr null, ptr %coroc.slot.{slot}");
            }
        }
    }

    /// Gives the storage and the link for a frame that is about to be made.
    pub fn start_slot(&mut self, slot: usize, coroutine: &str, call: Origin) -> (String, String) {
        self.check_promise(slot);
        let (room, frame) = (&self.version.slots[slot], self.fresh());
        let link = match room.is_on_side_stack {
            true => self.take_block(slot, coroutine, &frame, call),
            false => {
                if room.may_be_abandoned {
                    self.mark_start(slot);
                }
                // It is computed here, since LLVM refuses a pointer into a frame that is older than `coro.begin`.
                let slack = self.slack(room, coroutine);
                emit!(
                    self.out,
                    "%{frame} = call ptr @coroc.align(ptr %coroc.slot.{slot}, i64 {slack})"
                );
                "ptr null".to_owned()
            }
        };
        if room.complaint.is_some() {
            emit!(self.out, "store ptr %{frame}, ptr %coroc.made.{slot}");
        }
        (format!("ptr %{frame}"), link)
    }

    /// Nothing marks the end of an abandoned frame for LLVM (see `coroc.release`). With a marker of its own, the slot gets
    /// none from the inliner, and so lasts as long as any function that it is inlined into.
    fn mark_start(&mut self, slot: usize) {
        let declared = self.editor.listing.function("llvm.lifetime.start.p0");
        let size = if declared.is_none_or(|it| it.contains("(i64")) { "i64 -1, " } else { "" };
        emit!(self.out, "call void @llvm.lifetime.start.p0({size}ptr %coroc.slot.{slot})");
    }

    /// Defines `%{frame}`, and gives the child's link.
    fn take_block(&mut self, slot: usize, coroutine: &str, frame: &str, call: Origin) -> String {
        let inherits = self.version.takes == Takes::OwnFrame;
        let link = if inherits { "ptr %coroc.link" } else { "ptr null" };
        let (measure, location) = (measure_symbol(coroutine), self.location());
        emit!(self.out, "%{frame}.cell = call ptr @coroc.cell({link}, ptr %coroc.slot.{slot})");
        emit!(self.out, "%{frame}.answer = call {{ i64, i64 }} {measure}(){location}");
        let take = format!("ptr @coroc.take(ptr %{frame}.cell, {{ i64, i64 }} %{frame}.answer)");
        match self.last_line(call).split_once(" unwind ") {
            Some((_, handler)) => {
                emit!(
                    self.out,
                    "%{frame} = invoke {take} to label %{frame}.taken unwind {handler}"
                );
                self.out += &format!("{frame}.taken:\n");
            }
            None => emit!(self.out, "%{frame} = call {take} nounwind{location}"),
        }
        if !inherits {
            return STARTS_CHAIN.to_owned();
        }
        emit!(self.out, "%{frame}.link = call ptr @coroc.link.below({link}, ptr %{frame}.cell)");
        format!("ptr %{frame}.link")
    }

    pub fn end_slots(&mut self) {
        for (slot, room) in self.version.slots.iter().enumerate() {
            self.check_promise(slot);
            if room.is_on_side_stack {
                let location = self.location();
                emit!(self.out, "call void @coroc.free.chain(ptr %coroc.slot.{slot}){location}");
            }
        }
    }

    fn check_promise(&mut self, slot: usize) {
        let Some(complaint) = &self.version.slots[slot].complaint else { return };
        let (frame, text, length) =
            (self.fresh(), complaint_symbol(self.version, slot), complaint.len());
        emit!(self.out, "%{frame} = load ptr, ptr %coroc.made.{slot}");
        emit!(self.out, "call void @coroc.check.promise(ptr %{frame}, ptr {text}, i64 {length})");
    }
}
