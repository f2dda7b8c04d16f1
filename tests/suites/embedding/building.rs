//! What the builder's instructions compute.

use coroc::builder::Type::{Bool, F32, F64, I8, I32, I64, Ptr};
use coroc::builder::{
    FloatCond, FunctionBuilder, IntCond, Linkage, ModuleBuilder, Signature, Suspend, Value,
};
use coroc::{Host, Options};

use crate::{Fixture, call_note, count_to, frames_of, when};

#[test]
fn arithmetic_agrees_with_rust() {
    type Build = fn(&mut FunctionBuilder, Value, Value) -> Value;
    type Compute = fn(i64, i64) -> i64;
    fn widened(b: &mut FunctionBuilder, make: impl FnOnce(&mut FunctionBuilder) -> Value) -> Value {
        let narrow = make(b);
        b.uextend(I64, narrow)
    }
    let cases: &[(Build, Compute)] = &[
        (|b, x, y| b.isub(x, y), |x, y| x - y),
        (|b, x, y| b.sdiv(x, y), |x, y| x / y),
        (|b, x, y| b.udiv(x, y), |x, y| (x as u64 / y as u64) as i64),
        (|b, x, y| b.srem(x, y), |x, y| x % y),
        (|b, x, y| b.urem(x, y), |x, y| (x as u64 % y as u64) as i64),
        (|b, x, y| b.band(x, y), |x, y| x & y),
        (|b, x, y| b.bor(x, y), |x, y| x | y),
        (|b, x, y| b.bxor(x, y), |x, y| x ^ y),
        (|b, x, y| b.ishl(x, y), |x, y| x << y),
        (|b, x, y| b.sshr(x, y), |x, y| x >> y),
        (|b, x, y| b.ushr(x, y), |x, y| (x as u64 >> y) as i64),
        (|b, x, y| b.intrinsic("smin", &[x, y])[0], i64::min),
        (|b, x, y| widened(b, |b| b.icmp(IntCond::Ugt, x, y)), |x, y| (x as u64 > y as u64).into()),
        (|b, x, _| widened(b, |b| b.ireduce(I8, x)), |x, _| (x as u8).into()),
        (
            |b, x, y| {
                let [x, y] = [x, y].map(|it| b.fcvt_from_sint(F64, it));
                let (quotient, half) = (b.fdiv(x, y), b.f64const(0.5));
                let (is_less, sum) = (b.fcmp(FloatCond::Lt, x, y), b.fadd(quotient, half));
                let chosen = b.select(is_less, sum, quotient);
                b.bitcast(I64, chosen)
            },
            |x, y| (x as f64 / y as f64 + if x < y { 0.5 } else { 0.0 }).to_bits() as i64,
        ),
        (
            |b, x, y| {
                let (x, y, half) =
                    (b.fcvt_from_sint(F64, x), b.fcvt_from_uint(F32, y), b.f32const(0.5));
                let x = b.fdemote(F32, x);
                let (product, square) = (b.fmul(x, half), b.fmul(y, y));
                let difference = b.fsub(product, y);
                let difference = b.fpromote(F64, difference);
                let (signed, unsigned) =
                    (b.fcvt_to_sint(I64, difference), b.fcvt_to_uint(I64, square));
                b.imul(signed, unsigned)
            },
            |x, y| (x as f32 * 0.5 - y as f32) as i64 * y * y,
        ),
    ];
    let mut fixture = Fixture::new();
    for (index, (build, _)) in cases.iter().enumerate() {
        fixture.define(&format!("f{index}"), Signature::function(&[I64; 2], &[I64]), |b| {
            let (x, y) = (b.param(0), b.param(1));
            let result = build(b, x, y);
            b.return_(&[result]);
        });
    }
    fixture.run(|code| {
        for (index, (_, compute)) in cases.iter().enumerate() {
            for (x, y) in [(-1000, 7), (1000, 7), (3, 60)] {
                let result: i64 = code.function(&format!("f{index}")).call((x, y));
                assert_eq!(result, compute(x, y), "case {index} of {x} and {y}");
            }
        }
    });
}

#[test]
fn variables_slots_and_globals_survive_a_yield() {
    let mut fixture = Fixture::new();
    let table = fixture.module.constant("table", &[10, 20, 30]).unwrap();
    let total = fixture.module.global("total", Linkage::Export, &[0; 8]).unwrap();
    fixture.define("f", Signature::generator(&[], I64), |b| {
        let (last_odd, slot) = (b.declare_var("last_odd", I64), b.create_slot("sum", 8, 8));
        let (sum, table, total) = (b.slot_addr(slot), b.data_addr(table), b.data_addr(total));
        let [zero, three] = [0, 3].map(|number| b.iconst(I64, number));
        b.store(zero, sum, 0);
        count_to(b, three, |b, i| {
            let place = b.ptradd(table, i);
            let byte = b.load(I8, place, 0);
            let (entry, before) = (b.sextend(I64, byte), b.load(I64, sum, 0));
            let after = b.iadd(before, entry);
            b.store(after, sum, 0);
            b.store(after, total, 0);
            when(b, i, 1, |b| b.def_var(last_odd, entry));
            let value = b.use_var(last_odd);
            b.yield_(value);
        });
        b.return_(&[]);
    });
    fixture.run(|code| {
        assert_eq!(code.generator::<(), i64>("f").call(()).collect::<Vec<_>>(), [0, 20, 20]);
        // SAFETY: the global has eight aligned bytes.
        assert_eq!(unsafe { code.jit.address("total").unwrap().cast::<i64>().read() }, 60);
    });
}

#[test]
fn every_scalar_crosses_both_ways() {
    type All = (bool, i8, u8, i32, f32, f64, *const u8, u64);
    let mut fixture = Fixture::new();
    let signature = Signature::function(&[Bool, I8, I8, I32, F32, F64, Ptr, I64], &[Bool]);
    let check = fixture.module.declare("check", Linkage::Import, &signature).unwrap();
    const SENT: All = (true, -2, 200, -70_000, 1.5, -2.25, std::ptr::dangling(), u64::MAX);
    fixture.host.function("check", |a, b, c, d, e, f, g, h| SENT == (a, b, c, d, e, f, g, h));
    fixture.define("relay", signature.clone(), |b| {
        let (params, address) = (Vec::from_iter((0..8).map(|at| b.param(at))), b.func_addr(check));
        let results = b.call_indirect(&signature, address, &params);
        b.return_(&results);
    });
    fixture.run(|code| {
        let (relay, mut other) = (code.function::<All, bool>("relay"), SENT);
        other.4 = 0.0;
        assert_eq!((relay.call(SENT), relay.call(other)), (true, false));
    });
}

#[test]
fn a_protocol_of_ones_own_transfers_between_coroutines() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    let second = fixture.define("second", Signature::coroutine(&[]), |b| {
        let (promise, destroyed) = (b.create_promise(8, 8), b.create_block());
        b.suspend(Suspend::new());
        let (address, answer) = (b.slot_addr(promise), b.iconst(I64, 42));
        b.store(answer, address, 0);
        b.suspend(Suspend::last().on_destroy(destroyed));
        b.switch_to_block(destroyed);
        call_note(b, note, 2);
        b.release();
    });
    let first = fixture.define("first", Signature::coroutine(&[Ptr]), |b| {
        b.suspend(Suspend::new());
        call_note(b, note, 1);
        let (next, token) = (b.param(0), b.intrinsic("coro.save", &[])[0]);
        b.suspend(Suspend::last().saved_at(token).transfer_to(next));
    });
    fixture.define("run", Signature::function(&[], &[I64]), |b| {
        let second = b.call(second, &[])[0];
        b.defer_destroy(second);
        let first = b.call(first, &[second])[0];
        b.defer_destroy(first);
        b.intrinsic("coro.resume", &[first]);
        let align = b.iconst(I64, 8);
        let promise = b.intrinsic("coro.promise", &[second, align])[0];
        let answer = b.load(I64, promise, 0);
        b.return_(&[answer]);
    });
    fixture.run(|code| {
        let frames = frames_of(|| assert_eq!(code.function::<(), i64>("run").call(()), 42));
        assert_eq!((code.log.take(), frames), (vec![1, 2], if code.elides { 0 } else { 2 }));
    });
}

#[test]
fn a_coroutine_knows_its_handle() {
    let mut fixture = Fixture::new();
    fixture.define("f", Signature::generator(&[], Ptr), |b| {
        let handle = b.own_handle();
        b.yield_(handle);
        b.return_(&[]);
    });
    fixture.run(|code| {
        let mut generator = code.generator::<(), *mut u8>("f").call(());
        let (yielded, handle) = (generator.next(), generator.into_raw());
        assert_eq!(yielded, Some(handle));
        // SAFETY: it is the generator that was just given up.
        drop(unsafe { coroc::Generator::<*mut u8>::from_raw(handle) });
    });
}

#[test]
fn a_raw_coroutine_brings_its_own_memory() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    let memory = fixture.module.global("memory", Linkage::Local, &[0; 256]).unwrap();
    let raw = fixture.define("raw", Signature::raw_coroutine(&[], &[Ptr]), |b| {
        let (null, memory, out) = (b.iconst(Ptr, 0), b.data_addr(memory), b.create_block());
        let id = b.intrinsic("coro.id", &[null])[0];
        let handle = b.intrinsic("coro.begin", &[id, memory]);
        b.suspend(Suspend::new().on_destroy(out).on_suspended(out));
        call_note(b, note, 1);
        b.suspend(Suspend::last().on_destroy(out).on_suspended(out));
        b.switch_to_block(out);
        b.intrinsic("coro.end", &[]);
        b.return_(&handle);
    });
    fixture.define("run", Signature::function(&[], &[Bool]), |b| {
        let handle = b.call(raw, &[]);
        b.intrinsic("coro.resume", &handle);
        let is_done = b.intrinsic("coro.done", &handle);
        b.intrinsic("coro.destroy", &handle);
        b.return_(&is_done);
    });
    fixture.run(|code| {
        let frames = frames_of(|| assert!(code.function::<(), bool>("run").call(())));
        assert_eq!((code.log.take(), frames), (vec![1], 0));
    });
}

#[test]
fn a_frame_that_must_be_elided_and_escapes_is_an_error_at_its_line() {
    let mut fixture = Fixture::new();
    let range = fixture.range();
    fixture.define("leak", Signature::function(&[I64], &[Ptr]), |b| {
        b.set_location("leak.toy", 7, 3);
        let limit = b.param(0);
        let handle = b.call_must_elide(range, &[limit]);
        b.return_(&handle);
    });
    let error = fixture.module.finish().unwrap().lower(&Options::default()).unwrap_err();
    assert_eq!(error.location().unwrap().to_string(), "leak.toy:7:3");
}

#[test]
fn many_variables_and_cleanups_take_linear_space() {
    let lines = |count: i64| {
        let mut fixture = Fixture::new();
        let note = fixture.note;
        fixture.define("f", Signature::generator(&[], I64), |b| {
            for number in 0..count {
                let (variable, value) = (b.declare_var("v", I64), b.iconst(I64, number));
                b.def_var(variable, value);
                b.defer(note, &[value]);
                let value = b.use_var(variable);
                b.call(note, &[value]);
                b.yield_(value);
            }
            b.return_(&[]);
        });
        fixture.module.finish().unwrap().to_string().lines().count()
    };
    assert!(lines(2000) <= 10 * lines(200));
}

#[test]
fn a_host_function_may_have_a_name_of_the_c_library() {
    let mut fixture = Fixture::new();
    let signature = Signature::function(&[], &[I64]);
    let abort = fixture.module.declare("abort", Linkage::Import, &signature).unwrap();
    fixture.host.function("abort", || 7_i64);
    fixture.define("f", signature, |b| {
        let results = b.call(abort, &[]);
        b.return_(&results);
    });
    let text = "fn @abort() -> i64\nfn @f() -> i64 {\n %n = call @abort()\n return %n\n}";
    let options = Options::default();
    let built = fixture.module.finish().unwrap().lower(&options).unwrap().jit(&fixture.host);
    let parsed = coroc::Module::parse(text, "f.coro").unwrap().jit(&options, &fixture.host);
    for jit in [built.unwrap(), parsed.unwrap()] {
        // SAFETY: the code has no undefined behaviour.
        assert_eq!(unsafe { jit.function::<(), i64>("f") }.unwrap().call(()), 7);
    }
}

#[test]
fn a_module_may_have_an_allocator_of_its_own() {
    let mut fixture = Fixture::new();
    fixture.range();
    let (allocated, freed) = (fixture.log.clone(), fixture.log.clone());
    fixture.host.function("coro_alloc", move |size: usize, _align: usize| {
        allocated.note(1);
        // SAFETY: `malloc` takes any size, and aligns enough for this frame.
        unsafe { libc::malloc(size) }
    });
    fixture.host.function("coro_free", move |frame: *mut libc::c_void, _: usize, _: usize| {
        freed.note(2);
        // SAFETY: the frame came from `malloc`.
        unsafe { libc::free(frame) }
    });
    fixture.run(|code| {
        let frames = frames_of(|| assert!(code.generator::<i64, i64>("range").call(2).eq(0..2)));
        assert_eq!((code.log.take(), frames), (vec![1, 99, 2], 0));
    });
}

#[test]
fn a_built_module_links_with_one_from_text() {
    let mut module = ModuleBuilder::new();
    let one = module.declare("one", Linkage::Import, &Signature::generator(&[], I64)).unwrap();
    let first =
        module.declare("first", Linkage::Export, &Signature::function(&[], &[I64])).unwrap();
    let mut b = module.define(first);
    let (generator, empty) = (b.call(one, &[])[0], b.create_block());
    b.defer_destroy(generator);
    let value = b.next(generator, I64, empty);
    b.return_(&[value]);
    b.switch_to_block(empty);
    b.trap();
    b.finish().unwrap();
    let text = "coro @one() generator(i64) {
        $promise = slot i64
        suspend
        store i64 1, $promise
        suspend
        suspend final
    }";
    let parts = [module.finish().unwrap(), coroc::Module::parse(text, "one.coro").unwrap()];
    let jit = coroc::Module::link(parts).unwrap().jit(&Options::default(), &Host::new()).unwrap();
    // SAFETY: the code has no undefined behaviour.
    let (first, one) =
        unsafe { (jit.function::<(), i64>("first"), jit.generator::<(), i64>("one")) };
    assert_eq!(frames_of(|| assert_eq!(first.unwrap().call(()), 1)), 0);
    assert!(one.unwrap().call(()).eq([1]));
}
