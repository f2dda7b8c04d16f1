//! Moves a routine's roots into its frame at each suspend, and writes the table that says where they are.
//!
//! While a routine runs, its roots are on the stack like any function's. A suspend copies those that are live across it
//! into a row of cells at the end of the promise: the references, and then the handles that it owns. A resume or destroy
//! copies them back and goes to site 0, which has none. So at any time each root is at exactly one place.

use super::{Routine, runtime};
use crate::builder::Builder;
use crate::builder::references::{Insertions, LiveRoots, Root};
use crate::cfg::Cfg;
use crate::routine::{FRAME_ROOT, Member, Payload, field, table};
use crate::{
    Access, Body, Definition, Edge, Global, Initializer, Inst, Linkage, Loc, Module, Op,
    Relocation, Symbol, Type, Value, header,
};

const CELL: u64 = 8;

impl Builder {
    pub(super) fn declare_table(&mut self, module: &mut Module) -> Symbol {
        let name = self.symbol.map_or("", |symbol| &module[symbol].name);
        let (name, global) = (format!("{name}.table"), table_global(Initializer::default()));
        module.add(&name, Linkage::Internal, Definition::Global(global))
    }

    /// Takes the roots of the routine's suspends out of `live`.
    pub(in crate::builder) fn finish_routine(
        &mut self,
        module: &mut Module,
        cfg: &Cfg,
        live: &mut LiveRoots,
    ) -> Result<(), (Loc, &'static str)> {
        let (Some(routine), Some(symbol), Some(promise)) =
            (&self.routine, self.symbol, self.promise)
        else {
            return Ok(());
        };
        let (mut code, mut counts) = (Insertions::default(), Vec::new());
        for site in &routine.sites {
            let mut roots = live.remove(&site.suspend).unwrap_or_default();
            if !roots.is_empty() && !routine.ty.is_traced {
                return Err((
                    site.loc,
                    "a reference lives across this suspend, so the routine's type has to be `traced`",
                ));
            }
            if roots.iter().any(|root| root.ty.bytes() != CELL) {
                return Err((
                    site.loc,
                    "a reference that lives across a suspend has to have 64 bits",
                ));
            }
            roots.sort_by_key(|root| root.ty == FRAME_ROOT);
            let references = roots.partition_point(|root| root.ty != FRAME_ROOT);
            counts.push([references, roots.len() - references]);
            move_roots(&mut self.body, routine, site.suspend, &roots, &mut code);
        }
        code.apply(&mut self.body, cfg);
        let cells =
            counts.iter().map(|[references, frames]| references + frames).max().unwrap_or(0);
        self.body[promise].size = routine.ty.end() + cells as u64 * CELL - header::SIZE;
        let contents = write_table(module, symbol, routine, &counts);
        module[routine.table].definition = Definition::Global(table_global(contents));
        Ok(())
    }
}

fn move_roots(
    body: &mut Body,
    routine: &Routine,
    suspend: Inst,
    roots: &[Root],
    code: &mut Insertions,
) {
    let loc = body[suspend].loc;
    let copy = |body: &mut Body, ty, (from, start): (Value, i32), (to, end): (Value, i32)| {
        let load = body.make_inst(Op::Load(Access::at(start)), &[from], &[ty], loc);
        [load, body.make_inst(Op::Store(Access::at(end)), &[body.result(load), to], &[], loc)]
    };
    let continuations = [Edge::RESUME, Edge::DESTROY].map(|edge| body[suspend].edges[edge].block);
    for (root, offset) in roots.iter().zip((routine.ty.end() as i32..).step_by(CELL as usize)) {
        let ty = if root.ty == FRAME_ROOT { Type::Ptr } else { root.ty };
        let (on_stack, in_frame) = ((root.address, 0), (routine.handle, offset));
        code.before[suspend].extend(copy(body, ty, on_stack, in_frame));
        for block in continuations {
            code.at_start[block].extend(copy(body, ty, in_frame, on_stack));
        }
    }
    for block in continuations.into_iter().filter(|_| !roots.is_empty()) {
        let operands = [body.int(Type::I32, 0), routine.handle];
        code.at_start[block].push(body.make_inst(
            Op::Store(Access::at(field::SITE)),
            &operands,
            &[],
            loc,
        ));
    }
}

fn table_global(contents: Initializer) -> Global {
    let size = contents.bytes.len() as u64;
    Global { size, align: CELL, constant: true, thread_local: false, initializer: Some(contents) }
}

/// `counts` has the references and the frames of each site.
fn write_table(
    module: &mut Module,
    coroutine: Symbol,
    routine: &Routine,
    counts: &[[usize; 2]],
) -> Initializer {
    let size = table::SIZE + (routine.sites.len() + 1) * table::site::SIZE;
    let contents = Initializer { bytes: vec![0; size], relocations: Vec::new() };
    let mut out = Writer { contents };
    out.address(table::RUN, runtime::function(module, "run"), 0);
    out.address(table::DETACH, runtime::function(module, "detach"), 0);
    let name = out.append(&terminated(&module[coroutine].name));
    out.address(table::NAME, routine.table, name);
    out.address(table::SITES, routine.table, table::SIZE);
    for (at, payload) in
        [(table::ERROR_REFERENCES, Payload::Error), (table::RESULT_REFERENCES, Payload::Result)]
    {
        let fields = routine.ty.fields(payload).into_iter();
        let offsets =
            fields.filter(|(member, _)| matches!(member, Member::Reference(_))).map(|it| it.1);
        let list = out.append(&offsets.chain([0]).flat_map(i32::to_le_bytes).collect::<Vec<_>>());
        out.address(at, routine.table, list);
    }
    out.number(table::ROOTS_OFFSET, routine.ty.end() as u32);
    out.number(table::ERROR_SIZE, (routine.ty.end_of(Payload::Error) - field::ERROR as u64) as u32);
    let mut files = rustc_hash::FxHashMap::default();
    for (position, (site, &[references, frames])) in routine.sites.iter().zip(counts).enumerate() {
        let entry = table::SIZE + (position + 1) * table::site::SIZE;
        if let Some(file) = site.loc.file.expand() {
            let name = *files
                .entry(file)
                .or_insert_with(|| out.append(&terminated(module.file_name(file))));
            out.address(entry + table::site::FILE, routine.table, name);
        }
        out.number(entry + table::site::LINE, site.loc.line);
        out.number(entry + table::site::COLUMN, site.loc.column);
        out.number(entry + table::site::REFERENCES, references as u32);
        out.number(entry + table::site::FRAMES, frames as u32);
    }
    out.contents.relocations.sort_unstable_by_key(|relocation| relocation.offset);
    out.contents
}

fn terminated(text: &str) -> Vec<u8> {
    text.bytes().chain([0]).collect()
}

struct Writer {
    contents: Initializer,
}

impl Writer {
    fn number(&mut self, at: usize, number: u32) {
        self.contents.bytes[at..at + 4].copy_from_slice(&number.to_le_bytes());
    }

    fn address(&mut self, at: usize, symbol: Symbol, addend: usize) {
        self.contents.relocations.push(Relocation {
            offset: at as u64,
            symbol,
            addend: addend as i64,
        });
    }

    /// Gives the offset of the bytes, which suits an `i32`.
    fn append(&mut self, bytes: &[u8]) -> usize {
        let start = self.contents.bytes.len().next_multiple_of(4);
        self.contents.bytes.resize(start, 0);
        self.contents.bytes.extend(bytes);
        start
    }
}
