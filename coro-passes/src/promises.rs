//! Stops a running program if a frame that was elided on a promise is alive when its slot ends.
//!
//! Such a coroutine clears the destroy function in its header when it frees its frame. Its holder reads that word
//! before it makes the next instance, and before it ends. No other state is shared, so it works across threads.

use coro_ir::{
    Access, Body, Definition, Global, Initializer, Inst, Intrinsic, Linkage, Module, Op, Slot,
    SlotData, Symbol, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::operands::{ends_every_slot, is_lifetime_marker};
use crate::edit::emit::Emitter;
use crate::edit::{defined_functions, rewrite_insts, with_body};
use crate::plan::{EntryId, Plan};
use crate::remark::{Place, Proof};

const DESTROY_OFFSET: i32 = 8;

/// A null frame was never made, or is on the heap after all.
const CHECK: &str = "
fn @write(i32, ptr, i64) -> i64
fn @abort() noreturn nounwind
fn @coroc.check_promise(%frame: ptr, %complaint: ptr, %length: i64) nounwind noinline {
  %is_made = icmp ne %frame, null
  branch %is_made, look, done
look:
  %destroy = load ptr %frame+8 volatile
  %is_alive = icmp ne %destroy, null
  branch %is_alive, stop, done
stop:
  %written = call @write(2, %complaint, %length) nounwind
  call @abort()
  unreachable
done:
  return
}";

/// `name` turns a symbol into what its author calls it.
pub(crate) fn complaint(
    module: &Module,
    coroutine: Symbol,
    site: &Place,
    name: fn(&str) -> String,
) -> String {
    let mut made = String::new();
    if let Some((caller, loc)) = site.frames.last() {
        made = format!(", made in `{}`", name(caller));
        if let Some(file) = loc.file.expand() {
            made += &format!(" at {}:{}", module.file_name(file), loc.line);
        }
    }
    let coroutine = name(&module[coroutine].name);
    format!("coroc: a promise is broken: `{coroutine}`{made}, is alive when its slot ends\n")
}

/// What a plan has elided on promises.
pub(crate) struct Promises {
    complaints: FxHashMap<EntryId, String>,
    coroutines: FxHashSet<Symbol>,
}

/// A promised slot.
struct Watched {
    slot: Slot,
    /// Holds the slot's address once a frame has been made in it, and null before.
    made: Slot,
    complaint: Symbol,
    length: u64,
}

impl Promises {
    pub fn new(module: &Module, plan: &Plan, name: fn(&str) -> String) -> Self {
        let (mut complaints, mut coroutines) = (FxHashMap::default(), FxHashSet::default());
        for (entry, _) in plan.elisions().filter(|(_, it)| it.proof == Proof::Promised) {
            let site = &plan.sites[entry.site];
            complaints.insert(entry.id, complaint(module, site.coroutine, &site.place, name));
            coroutines.insert(site.coroutine);
        }
        Self { complaints, coroutines }
    }

    /// The plan's slots have to be in the module.
    pub fn add_checks(&self, module: &mut Module) {
        if self.complaints.is_empty() {
            return;
        }
        let functions = defined_functions(module);
        let check = add_check_function(module);
        for symbol in functions {
            if self.coroutines.contains(&symbol) {
                with_body(module, symbol, |_, body| mark_end(body));
            }
            self.watch_slots(module, symbol, check);
        }
    }

    fn watch_slots(&self, module: &mut Module, holder: Symbol, check: Symbol) {
        let slots = module.body(holder).into_iter().flat_map(|body| &body.slots);
        let promised: Vec<(Slot, &String)> = slots
            .filter_map(|(slot, data)| Some((slot, self.complaints.get(&data.frame?.site?)?)))
            .collect();
        if promised.is_empty() {
            return;
        }
        let texts: Vec<Symbol> = promised.iter().map(|(_, text)| add_text(module, text)).collect();
        let is_coroutine = module.function(holder).is_some_and(|function| function.is_coroutine);
        with_body(module, holder, |module, body| {
            if !is_coroutine {
                body.land_every_exception(module, &body.live_blocks().collect::<Vec<_>>());
            }
            let mut watched = Vec::new();
            for (&(slot, text), complaint) in promised.iter().zip(texts) {
                let made = body.slots.push(SlotData::new(8, 8));
                watched.push(Watched { slot, made, complaint, length: text.len() as u64 });
            }
            rewrite_insts(body, |out, inst| {
                watch_at(out, inst, &watched, is_coroutine, (module, check))
            });
            if !is_coroutine {
                let mut out = Emitter::at_entry(body);
                begin(&mut out, &watched);
                out.insert_at_entry();
            }
        });
    }
}

fn watch_at(
    out: &mut Emitter,
    inst: Inst,
    watched: &[Watched],
    is_coroutine: bool,
    (module, check): (&Module, Symbol),
) {
    let data = &out.body[inst];
    let marked = is_lifetime_marker(data).then(|| out.body.as_slot(data.args[0])).flatten();
    let starting = marked.and_then(|(slot, _)| watched.iter().find(|it| it.slot == slot));
    let ending = match starting {
        Some(own) => std::slice::from_ref(own),
        None if ends_every_slot(&data.op, is_coroutine) => watched,
        None => &[],
    };
    for own in ending {
        let (made, complaint) =
            (out.body.slot_address(own.made), out.body.symbol_address(own.complaint));
        let args = [out.load(Type::Ptr, made, 0), complaint, out.int(own.length)];
        out.call(check, &module.function(check).expect("it was added").signature, &args);
    }
    out.keep(inst);
    if let Some(own) = starting {
        let address = out.body.slot_address(own.slot);
        note_frame(out, own, address);
    } else if out.body[inst].is(Intrinsic::CoroBegin) {
        begin(out, watched);
    }
}

fn begin(out: &mut Emitter, watched: &[Watched]) {
    for own in watched {
        let null = out.body.null();
        note_frame(out, own, null);
    }
}

fn note_frame(out: &mut Emitter, watched: &Watched, frame: Value) {
    let made = out.body.slot_address(watched.made);
    out.store(frame, made, 0);
}

fn mark_end(body: &mut Body) {
    rewrite_insts(body, |out, inst| {
        if out.body[inst].is(Intrinsic::CoroFree) {
            let args = [out.body.null(), out.body[inst].args[1]];
            out.inst(
                Op::Store(Access { volatile: true, ..Access::at(DESTROY_OFFSET) }),
                &args,
                &[],
            );
        }
        out.keep(inst);
    });
}

fn add_check_function(module: &mut Module) -> Symbol {
    let mut own = coro_ir::text::parse(CHECK, "promises.coro").expect("its text is valid");
    let check = own.lookup("coroc.check_promise").expect("the text defines it");
    own[check].linkage = Linkage::Internal;
    coro_ir::link::absorb(module, own)(check)
}

fn add_text(module: &mut Module, text: &str) -> Symbol {
    let initializer = Some(Initializer { bytes: text.into(), relocations: Vec::new() });
    let size = text.len() as u64;
    let global = Global { size, align: 1, constant: true, thread_local: false, initializer };
    module.add("coroc.complaint", Linkage::Internal, Definition::Global(global))
}
