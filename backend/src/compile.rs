//! Runs Cranelift on every function, in parallel.

use std::cmp::Reverse;
use std::num::NonZero;

use coro_clif::clif_type;
use coro_ir::cfg::Cfg;
use coro_ir::dominators::Dominators;
use coro_ir::routine::FRAME_ROOT;
use coro_ir::{Block, Body, Convention, Inst, Loc, SecondaryMap, SourceError, Symbol};
use coro_runtime::StackRoot;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self, ExternalName, LibCall, TrapCode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{
    CodegenResult, CompiledCode, Context, FinalizedMachExceptionHandler, FinalizedMachReloc,
    FinalizedRelocTarget,
};
use rayon::ThreadPoolBuilder;
use rayon::iter::{ParallelBridge, ParallelIterator};

use crate::lower::{self, Legend};
use crate::merge_stores::merge_stores;
use crate::program::{Program, Referent, Role};
use crate::rematerialize::rematerialize;
use crate::target::Machine;
use crate::unwind::{CallSite, HandlerTable, Unwind};
use crate::vectorize::vectorize;
use crate::{Error, Options, abi_copies, late_increments, loop_layout, target};

/// Fewer instructions are not worth a thread. Once a process has had a second thread, the C and C++ libraries take
/// their slower, locking paths, and that also slows the program that the JIT runs.
const INSTRUCTIONS_PER_THREAD: usize = 2500;
/// A function whose blocks lie deeper than this in the dominator tree, on average, skips Cranelift's optimiser. That
/// walks up the tree for each instruction, and would take quadratic time.
const MAX_MEAN_DEPTH: usize = 1000;
/// The usual size of a main thread's stack, so that a function that compiles there compiles on any thread.
const WORKER_STACK_SIZE: usize = 8 << 20;
/// Caps the alignment that Cranelift prefers for a function, to limit the padding between functions.
const MAX_PREFERRED_ALIGN: u32 = 16;

pub(crate) struct CodeRelocation {
    pub offset: u32,
    pub kind: Reloc,
    pub referent: Referent,
    pub addend: i64,
}

/// One compiled function.
pub(crate) struct Code {
    pub symbol: Symbol,
    pub bytes: Vec<u8>,
    pub align: u32,
    pub relocations: Vec<CodeRelocation>,
    /// Where Cranelift's own code starts. `unwind` and `handlers` count from there.
    pub body_start: u32,
    pub unwind: Unwind,
    pub handlers: Option<HandlerTable>,
    /// Where the code of each source location starts, in order.
    pub lines: Vec<(u32, Loc)>,
    /// The instructions that are there to trap, in order.
    pub traps: Vec<(u32, TrapCode)>,
    /// The return address of each call that has roots, in order.
    pub stack_maps: Vec<(u32, Vec<StackRoot>)>,
}

/// Every defined function, in the module's order.
pub(crate) fn compile(program: &Program, options: &Options) -> Result<Vec<Code>, Error> {
    for_each_function(program, options, |symbol, worker| {
        let legend = lower::lower(program, symbol, &mut worker.context.func)?;
        let compiled = worker.run(program, symbol)?;
        Ok(package(program, symbol, &worker.context.func, &compiled, legend))
    })
}

/// Runs `job` for each defined function, with an empty context. The results are in the module's order, and the
/// first error in that order is reported, whatever the number of threads.
pub(crate) fn for_each_function<T: Send>(
    program: &Program,
    options: &Options,
    job: impl Fn(Symbol, &mut Worker) -> Result<T, SourceError> + Sync,
) -> Result<Vec<T>, Error> {
    let size_of = |body: &Body| body.blocks.values().map(|block| block.insts.len()).sum::<usize>();
    let mut queue: Vec<(usize, Symbol)> = program
        .symbols(Role::Defined)
        .filter_map(|(symbol, _)| Some((size_of(program.module.body(symbol)?), symbol)))
        .collect();
    // With the largest first, the threads finish together.
    queue.sort_by_key(|&(size, _)| Reverse(size));
    let threads = thread_count(options, queue.iter().map(|&(size, _)| size).sum()).min(queue.len());
    let run = |worker: &mut Worker, &(_, symbol): &(usize, Symbol)| {
        worker.context.clear();
        (symbol, job(symbol, worker))
    };
    // Unlike `par_iter`, `par_bridge` hands the functions out in the queue's order.
    let in_parallel = || queue.iter().par_bridge().map_init(Worker::new, run).collect();
    let mut done: Vec<_> = in_thread_pool(threads, in_parallel).unwrap_or_else(|| {
        let mut worker = Worker::new();
        queue.iter().map(|entry| run(&mut worker, entry)).collect()
    });
    done.sort_unstable_by_key(|&(symbol, _)| symbol);
    done.into_iter().map(|(_, result)| Ok(result?)).collect()
}

fn thread_count(options: &Options, instructions: usize) -> usize {
    let useful = instructions / INSTRUCTIONS_PER_THREAD;
    match options.threads {
        0 if useful <= 1 => 1,
        0 => std::thread::available_parallelism().map_or(1, NonZero::get).min(useful),
        asked => asked,
    }
}

/// Runs `work` in a pool of its own. Gives `None` if this thread had better do the work alone, or if the system
/// refuses the threads.
fn in_thread_pool<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    // A thread of the host's own pool would run the host's other jobs while it waited for ours, and would deadlock
    // if one of them needed a lock that it holds.
    if threads <= 1 || rayon::current_thread_index().is_some() {
        return None;
    }
    let mut handles = Vec::new();
    let builder = ThreadPoolBuilder::new().num_threads(threads).spawn_handler(|thread| {
        let builder = std::thread::Builder::new().stack_size(WORKER_STACK_SIZE);
        handles.push(builder.spawn(|| thread.run())?);
        Ok(())
    });
    let result = builder.build().ok().map(|pool| pool.install(work));
    // Rayon does not wait for its threads to end. They must be gone before the caller forks, or lets the compiled
    // program replace `malloc`.
    for handle in handles {
        _ = handle.join();
    }
    result
}

/// One thread's compiler, which keeps its memory from one function to the next.
pub(crate) struct Worker {
    pub context: Context,
    registers: regalloc2::Ctx,
}

impl Worker {
    fn new() -> Self {
        Self { context: Context::new(), registers: Default::default() }
    }

    /// Compiles the context's function, which is the lowering of `symbol`.
    pub fn run(&mut self, program: &Program, symbol: Symbol) -> Result<CompiledCode, SourceError> {
        let is_too_deep = program.module.body(symbol).is_some_and(is_too_deep_to_optimize);
        let plain = is_too_deep.then(|| target::without_optimizer(&*program.isa));
        self.run_for(&**plain.as_ref().unwrap_or(&program.isa), program.machine).map_err(|error| {
            let data = &program.module[symbol];
            let message = format!("Cranelift cannot compile `{}`: {error:?}", data.name);
            program.module.error_at(data.loc, message)
        })
    }

    fn run_for(&mut self, isa: &dyn TargetIsa, machine: &Machine) -> CodegenResult<CompiledCode> {
        let (context, control) = (&mut self.context, &mut ControlPlane::default());
        let optimizes = isa.flags().opt_level() != OptLevel::None;
        if optimizes {
            vectorize(&mut context.func);
            loop_layout::arrange(context);
        }
        context.optimize(isa, control)?;
        if optimizes {
            for tune in [late_increments::sink, merge_stores, rematerialize] {
                tune(&mut context.func);
            }
            abi_copies::insert(context, machine);
            context.verify_if(isa)?;
        }
        let Context { func, domtree, want_disasm, .. } = context;
        let code =
            isa.compile_function(func, domtree, &mut self.registers, *want_disasm, control)?;
        Ok(code.apply_params(&func.params))
    }
}

fn is_too_deep_to_optimize(body: &Body) -> bool {
    if body.blocks.len() <= MAX_MEAN_DEPTH {
        return false;
    }
    let cfg = Cfg::new(body);
    let dominators = Dominators::new(body, &cfg);
    let mut depths = SecondaryMap::<Block, usize>::with_capacity(body.blocks.len());
    for &block in cfg.order() {
        depths[block] = dominators.parent(block).map_or(0, |parent| depths[parent] + 1);
    }
    depths.values().sum::<usize>() > cfg.order().len() * MAX_MEAN_DEPTH
}

/// The code that goes in front of Cranelift's, so that C can call a function of the tail convention.
pub(crate) fn entry_code(program: &Program, symbol: Symbol) -> &'static [u8] {
    match program.module.function(symbol).map(|function| function.signature.convention) {
        Some(Convention::Tail) => program.machine.tail_entry,
        _ => &[],
    }
}

fn package(
    program: &Program,
    symbol: Symbol,
    function: &ir::Function,
    compiled: &CompiledCode,
    legend: Legend,
) -> Code {
    let body = program.module.body(symbol).expect("only definitions are compiled");
    let (buffer, entry) = (&compiled.buffer, entry_code(program, symbol));
    let body_start = entry.len() as u32;
    let optimizes = program.isa.flags().opt_level() != OptLevel::None;
    let is_terminate = |reloc: &FinalizedMachReloc| {
        program.name(referent(function, &legend, reloc)) == "__clang_call_terminate"
    };
    let shrink = || (program.machine.shrink)(compiled, &*program.isa, &is_terminate);
    let shrunk = optimizes.then(shrink).flatten();
    // These translate Cranelift's offsets. They count from `body_start`, and give nothing for what is gone.
    let start_of = |offset| shrunk.as_ref().map_or(offset, |it| it.start_of(offset));
    let byte = |offset| shrunk.as_ref().map_or(Some(offset), |it| it.byte(offset));
    let return_address = |offset: u32| Some(byte(offset - 1)? + 1);
    let own_bytes = shrunk.as_ref().map_or(buffer.data(), |it| &it.bytes);

    let mut bytes = [entry, own_bytes].concat();
    let relocations = buffer.relocs().iter().filter_map(|reloc| {
        let (offset, referent) =
            (body_start + byte(reloc.offset)?, referent(function, &legend, reloc));
        let kind = match referent {
            Referent::Symbol(symbol) if program.is_final(symbol) => {
                (program.machine.bypass_got)(&mut bytes, offset as usize, reloc.kind)
            }
            _ => reloc.kind,
        };
        Some(CodeRelocation { offset, kind, referent, addend: reloc.addend })
    });
    let relocations = relocations.collect();

    let mut lines = Vec::new();
    for range in buffer.get_srclocs_sorted().iter().filter(|range| !range.loc.is_default()) {
        let loc = body[Inst::from_u32(range.loc.bits())].loc;
        if loc.is_known() && lines.last().is_none_or(|&(_, last)| last != loc) {
            lines.push((body_start + start_of(range.start), loc));
        }
    }
    let traps = buffer.traps().iter().filter(|trap| trap.code != TrapCode::HEAP_OUT_OF_BOUNDS);
    let calls = buffer.call_sites().filter_map(|call| {
        let handler = match *call.exception_handlers {
            [FinalizedMachExceptionHandler::Tag(tag, pad)] => {
                Some((shrunk.as_ref().map_or(pad, |it| it.landing_pad(pad)), tag))
            }
            _ => None,
        };
        Some(CallSite { end: return_address(call.ret_addr)?, handler })
    });
    let unwind = match &shrunk {
        Some(shrunk) => Unwind::Own { size: own_bytes.len() as u32, steps: shrunk.unwind.clone() },
        None => match compiled.create_unwind_info(&*program.isa) {
            Ok(Some(UnwindInfo::SystemV(unwind))) => Unwind::Cranelift(unwind),
            _ => unreachable!("both targets unwind by DWARF"),
        },
    };
    let root = |(ty, offset)| StackRoot { offset, is_routine: ty == clif_type(FRAME_ROOT) };
    let stack_maps = buffer.user_stack_maps().iter().filter_map(|(end, _, map)| {
        Some((body_start + return_address(*end)?, map.entries().map(root).collect()))
    });
    Code {
        stack_maps: stack_maps.collect(),
        symbol,
        bytes,
        align: buffer
            .alignment
            .max(program.isa.function_alignment().preferred.min(MAX_PREFERRED_ALIGN)),
        relocations,
        body_start,
        unwind,
        handlers: legend.handlers.into_table(calls, own_bytes.len() as u32),
        lines,
        traps: traps.filter_map(|it| Some((body_start + byte(it.offset)?, it.code))).collect(),
    }
}

pub(crate) fn referent(
    function: &ir::Function,
    legend: &Legend,
    reloc: &FinalizedMachReloc,
) -> Referent {
    match reloc.target {
        FinalizedRelocTarget::ExternalName(ExternalName::User(name)) => {
            legend.referents[function.params.user_named_funcs()[name].index as usize]
        }
        FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)) => {
            Referent::Library(match call {
                LibCall::CeilF32 => "ceilf",
                LibCall::CeilF64 => "ceil",
                LibCall::FloorF32 => "floorf",
                LibCall::FloorF64 => "floor",
                LibCall::TruncF32 => "truncf",
                LibCall::TruncF64 => "trunc",
                LibCall::NearestF32 => "nearbyintf",
                LibCall::NearestF64 => "nearbyint",
                LibCall::FmaF32 => "fmaf",
                LibCall::FmaF64 => "fma",
                LibCall::X86Pshufb => "__cranelift_x86_pshufb",
                LibCall::Memcpy => "memcpy",
                LibCall::ElfTlsGetAddr => "__tls_get_addr",
                other => unreachable!("nothing is lowered to {other}"),
            })
        }
        ref other => unreachable!("nothing is lowered to a reference to {other:?}"),
    }
}
