//! What `Coroutines` adds to Cranelift's time for the functions that use no coroutine.

use std::time::Instant;

use coro_tests::Result;
use coroc::cranelift::{CoroBuilder, Coroutines};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};

use crate::Bench;
use crate::measure::Spread;
use crate::table::table;

const FUNCTIONS: usize = 2000;
/// Generators, each with a loop over it, in the batch that has a few.
const GENERATORS: usize = 3;
/// These runs take a fraction of a second, so it takes more of them to get a steady median.
const RUNS_PER_ROUND: usize = 3;

/// The smaller a function and the less Cranelift does with it, the more coroc's share shows.
const CASES: [(&str, usize, &str); 2] =
    [("1 branch, `opt_level=none`", 1, "none"), ("10 branches, `opt_level=speed`", 10, "speed")];

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Cranelift,
    NoCoroutine,
    FewCoroutines,
}

pub fn measure(bench: &Bench) -> Result<String> {
    use Contender::{Cranelift, FewCoroutines, NoCoroutine};
    let count = if bench.is_quick { 20 } else { FUNCTIONS };
    let mut rows = Vec::new();
    for (name, branches, opt_level) in CASES {
        let mut rounds = Vec::new();
        for round in 0..bench.rounds * RUNS_PER_ROUND {
            let mut order = [Cranelift, NoCoroutine, FewCoroutines];
            order.rotate_left(round % 3);
            let (mut seconds, mut results) = ([0.0; 3], [0; 3]);
            for contender in order {
                (seconds[contender as usize], results[contender as usize]) =
                    compile_and_run(contender, count, branches, opt_level)
                        .map_err(|error| error.to_string())?;
            }
            if results != [results[0]; 3] {
                return Err(format!("the contenders' code gives {results:?}"));
            }
            rounds.push(seconds);
        }
        let ratio = |contender: Contender| {
            let ratios = rounds.iter().map(|it| it[contender as usize] / it[Cranelift as usize]);
            Spread::of(ratios.collect()).to_string()
        };
        let own = Spread::of(rounds.iter().map(|it| it[Cranelift as usize] * 1e3).collect()).median;
        rows.push(vec![name.into(), ratio(NoCoroutine), ratio(FewCoroutines), format!("{own:.0}")]);
    }
    let few = format!("with {GENERATORS} generators ÷ Cranelift");
    Ok(table(&["each function", "no coroutine ÷ Cranelift", &few, "Cranelift ms"], &rows))
}

/// The seconds that it takes to define the functions, and what the last of the plain ones returns.
fn compile_and_run(
    contender: Contender,
    count: usize,
    branches: usize,
    opt_level: &str,
) -> std::result::Result<(f64, i64), Box<dyn std::error::Error>> {
    let mut builder = JITBuilder::with_flags(&[("opt_level", opt_level)], default_libcall_names())?;
    builder.symbols(coroc::runtime::symbols());
    let mut module = JITModule::new(builder);
    let mut functions = vec![build(&mut module, |_, _, n| n)];
    for index in 1..count {
        let callee = functions[index / 2].0;
        functions.push(build(&mut module, |module, b, n| plain(module, b, n, callee, branches)));
    }
    let last = functions[count - 1].0;
    if contender == Contender::FewCoroutines {
        functions.extend((0..GENERATORS).flat_map(|_| generator_and_loop(&mut module, last)));
    }

    let start = Instant::now();
    if contender == Contender::Cranelift {
        let mut context = module.make_context();
        for (id, function) in functions {
            context.func = function;
            module.define_function(id, &mut context)?;
            context.clear();
        }
    } else {
        let mut coroutines = Coroutines::new(&coroc::Options::default());
        for (id, function) in functions {
            coroutines.add(id, function);
        }
        coroutines.define_in(&mut module)?;
    }
    let seconds = start.elapsed().as_secs_f64();

    module.finalize_definitions()?;
    // SAFETY: `build` gives every function this signature, and none runs after the module is freed.
    let result = unsafe {
        let last: extern "C" fn(i64) -> i64 =
            std::mem::transmute(module.get_finalized_function(last));
        let result = last(1);
        module.free_memory();
        result
    };
    Ok((seconds, result))
}

/// Declares and builds a function from one `i64` to another.
fn build(
    module: &mut JITModule,
    body: impl FnOnce(&mut JITModule, &mut FunctionBuilder, Value) -> Value,
) -> (FuncId, Function) {
    let (mut function, mut scratch) = (Function::new(), FunctionBuilderContext::new());
    function.signature = module.make_signature();
    function.signature.params.push(AbiParam::new(I64));
    function.signature.returns.push(AbiParam::new(I64));
    let id = module.declare_anonymous_function(&function.signature).expect("no name can clash");
    let mut b = FunctionBuilder::new(&mut function, &mut scratch);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let parameter = b.block_params(entry)[0];
    let result = body(module, &mut b, parameter);
    b.ins().return_(&[result]);
    b.seal_all_blocks();
    b.finalize(module.target_config());
    (id, function)
}

fn call(module: &mut JITModule, b: &mut FunctionBuilder, callee: FuncId, argument: Value) -> Value {
    let callee = module.declare_func_in_func(callee, b.func);
    let call = b.ins().call(callee, &[argument]);
    b.inst_results(call)[0]
}

/// A call, and then steps of the Collatz sequence.
fn plain(
    module: &mut JITModule,
    b: &mut FunctionBuilder,
    n: Value,
    callee: FuncId,
    branches: usize,
) -> Value {
    let mut value = call(module, b, callee, n);
    for _ in 0..branches {
        let (odd, join) = (b.create_block(), b.create_block());
        let (is_odd, half) = (b.ins().band_imm_u(value, 1), b.ins().ushr_imm_u(value, 1));
        b.ins().brif(is_odd, odd, &[], join, &[half.into()]);
        b.switch_to_block(odd);
        let tripled = b.ins().imul_imm_u(value, 3);
        let next = b.ins().iadd(tripled, n);
        b.ins().jump(join, &[next.into()]);
        b.switch_to_block(join);
        value = b.append_block_param(join, I64);
    }
    value
}

/// The generator yields its parameter and what `callee` makes of it, and the loop gives the last item.
fn generator_and_loop(module: &mut JITModule, callee: FuncId) -> [(FuncId, Function); 2] {
    let generator = build(module, |module, b, n| {
        b.coro().generator(I64);
        b.coro().yield_(n);
        let item = call(module, b, callee, n);
        b.coro().yield_(item);
        n
    });
    let consumer = build(module, |module, b, n| {
        let (round, exit) = (b.create_block(), b.create_block());
        let handle = call(module, b, generator.0, n);
        b.coro().defer_destroy(handle);
        b.ins().jump(round, &[n.into()]);
        b.switch_to_block(round);
        let last = b.append_block_param(round, I64);
        let item = b.coro().next(handle, I64, exit);
        b.ins().jump(round, &[item.into()]);
        b.switch_to_block(exit);
        last
    });
    [generator, consumer]
}
