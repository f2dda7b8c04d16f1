//! The builder's methods, called at random, give an error or a module that compiles, and never a panic.

use coroc::Options;
use coroc::builder::Type::{self, *};
use coroc::builder::{
    Block, Cleanup, FloatCond, Func, FunctionBuilder, IntCond, Linkage, Signature, Suspend, Value,
};
use fastrand::Rng;

use crate::Fixture;

/// How many functions are built, unless `$COROC_SCRAMBLED` says.
const FUNCTIONS: u64 = 2000;

const TYPES: [Type; 10] = [Bool, I8, I16, I32, I64, I128, F32, F64, Ptr, Token];
const INTRINSICS: &str = "coro.id coro.alloc coro.size coro.begin coro.save coro.free coro.end coro.resume \
    coro.destroy coro.done coro.promise coro.noop coro.subfn.addr coro.dead coro.frame lifetime.start \
    lifetime.end memset tls.addr stack.alloc va.start eh.typeid assume trap bswap sadd.overflow sqrt";

/// The things made so far, from which each call takes its arguments.
struct Scrambler {
    rng: Rng,
    functions: Vec<Func>,
    values: Vec<Value>,
    blocks: Vec<Block>,
    cleanups: Vec<Cleanup>,
}

fn pick<T: Copy>(rng: &mut Rng, from: &[T]) -> T {
    from[rng.usize(..from.len())]
}

fn signature(rng: &mut Rng) -> Signature {
    let [first, second] = [(); 2].map(|()| pick(rng, &TYPES));
    let (params, results) = ([I64, first], [second; 3]);
    let results = &results[..rng.usize(..4)];
    match rng.u8(..5) {
        0 => Signature::function(&params, results),
        1 => Signature::generator(&params, second),
        2 => Signature::task(&params, results.first().copied()),
        3 => Signature::coroutine(&params),
        _ => Signature::raw_coroutine(&params, results),
    }
}

impl Scrambler {
    fn step(&mut self, b: &mut FunctionBuilder) {
        let Self { rng, functions, values, blocks, cleanups } = self;
        // The latest values are the likeliest to suit.
        let [x, y, z] = [2, 4, 99].map(|n| pick(rng, &values[values.len().saturating_sub(n)..]));
        let args = &[x, y, z][..rng.usize(..4).min(rng.usize(..4))];
        let (ty, block, function) = (pick(rng, &TYPES), pick(rng, blocks), pick(rng, functions));
        let number = pick(rng, &[0, 1, 3, 8, -1, i64::MAX, i64::MIN]);
        match rng.u8(..27) {
            0 => values.push(b.iconst(ty, number)),
            1 => values.push(b.iadd(x, y)),
            2 => values.push(b.bitcast(ty, x)),
            3 => values.push(b.icmp(IntCond::Ult, x, y)),
            4 => values.push(b.fcmp(FloatCond::Lt, x, y)),
            5 => values.push(b.select(x, y, z)),
            6 => values.push(b.load(ty, x, number as i32)),
            7 => b.store(y, x, number as i32),
            8 => values.extend(
                b.intrinsic(rng.choice(Vec::from_iter(INTRINSICS.split(' '))).unwrap(), args),
            ),
            9 => values.extend(b.call(function, args)),
            10 => values.extend(b.call_indirect(&signature(rng), x, args)),
            11 => values.push(b.func_addr(function)),
            12 => {
                let (size, align) = (number as u64, pick(rng, &[0, 1, 3, 8, 1 << 63]));
                let slot = match rng.bool() {
                    true => b.create_slot("s", size, align),
                    false => b.create_promise(size, align),
                };
                values.push(b.slot_addr(slot));
            }
            13 => b.yield_(x),
            14 => values.push(b.next(x, ty, block)),
            15 => values.extend(b.await_(function, args)),
            16 => values.extend(b.await_handle(x, rng.bool().then_some(ty))),
            17 => cleanups.push(b.defer(function, args)),
            18 => cleanups.push(b.defer_destroy(x)),
            19 => rng.choice(&*cleanups).into_iter().for_each(|&cleanup| b.run_cleanup(cleanup)),
            20 => values.push(b.own_handle()),
            21 => {
                let plain = if rng.bool() { Suspend::new() } else { Suspend::last() };
                let raw = plain.on_destroy(block).on_suspended(pick(rng, blocks));
                let (saved, transfer) = (plain.saved_at(x), plain.transfer_to(x));
                b.suspend(pick(rng, &[plain, saved, transfer, plain.on_destroy(block), raw]));
            }
            22 => b.switch(x, &[(number, block), (1, block)], pick(rng, blocks)),
            23 => b.brif(x, block, &[], pick(rng, blocks), &[]),
            24 => b.jump(block, args),
            25 => b.return_(args),
            _ => b.release(),
        }
    }
}

/// Gives whether the function was accepted.
fn build(seed: u64) -> bool {
    let (mut rng, mut fixture) = (Rng::with_seed(seed), Fixture::new());
    let range = fixture.range();
    let data = fixture.module.global("data", Linkage::Export, &[0; 8]).unwrap();
    let own = fixture.module.declare("f", Linkage::Export, &signature(&mut rng)).unwrap();
    let mut b = fixture.module.define(own);
    let mut scrambler = Scrambler {
        rng,
        functions: vec![fixture.note, fixture.pause, range, own],
        values: vec![b.param(1), b.param(0), b.data_addr(data)],
        blocks: vec![b.create_block(), b.create_block()],
        cleanups: Vec::new(),
    };
    for index in 0..=scrambler.blocks.len() {
        for _ in 0..scrambler.rng.u8(..3) {
            if !b.is_terminated() {
                scrambler.step(&mut b);
            }
        }
        if !b.is_terminated() {
            b.trap();
        }
        scrambler.blocks.get(index).into_iter().for_each(|&next| b.switch_to_block(next));
    }
    if b.finish().is_err() {
        return false;
    }
    let object = fixture.module.finish().and_then(|module| module.object(&Options::default()));
    if let Err(error) = &object {
        assert!(error.location().is_some() && !error.message().contains("Cranelift"), "{error}");
    }
    object.is_ok()
}

#[test]
fn no_sequence_of_calls_panics() {
    let count = std::env::var("COROC_SCRAMBLED").map_or(FUNCTIONS, |count| count.parse().unwrap());
    let (mut accepted, mut failed) = (0, Vec::new());
    for seed in 0..count {
        match std::panic::catch_unwind(|| build(seed)) {
            Ok(is_accepted) => accepted += u64::from(is_accepted),
            Err(_) => failed.push(seed),
        }
    }
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    assert!(0 < accepted && accepted < count, "{accepted} of {count} were accepted");
}
