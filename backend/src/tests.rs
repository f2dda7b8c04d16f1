//! The library's own promises, on modules without coroutines. Whole programs are in the `native` suite.

use std::fmt::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use coro_ir::runtime::RuntimeFunction;
use cranelift_codegen::ir::{AbiParam, InstBuilder, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncOrDataId, Linkage, Module as _, default_libcall_names};

use crate::*;

type Unary = extern "C-unwind" fn(i64) -> i64;

fn parse(source: &str) -> coro_ir::Module {
    let module =
        coro_ir::text::parse(source, "test.coro").unwrap_or_else(|error| panic!("{error}"));
    coro_ir::verify(&module).unwrap_or_else(|error| panic!("{error}"));
    module
}

fn jit(source: &str, host: &[(&str, *const ())]) -> Jit {
    let host_symbols = host.iter().map(|&(name, at)| (name.to_owned(), at as usize)).collect();
    Jit::compile(parse(source), &Options { host_symbols, ..Options::default() }).unwrap()
}

fn unary(address: *const u8) -> Unary {
    // SAFETY: every function that these tests look up has this type, and is called before it is freed.
    unsafe { std::mem::transmute(address) }
}

fn call(jit: &Jit, argument: i64) -> i64 {
    unary(jit.lookup("f").unwrap())(argument)
}

fn for_target(target: Target) -> Options {
    Options { target: Some(target), ..Options::default() }
}

#[test]
fn the_runtime_has_every_function_that_the_ir_names() {
    let names: Vec<_> = coro_runtime::symbols().map(|(name, _)| name).collect();
    assert_eq!(names, RuntimeFunction::ALL.iter().map(|it| it.word()).collect::<Vec<_>>());
}

#[test]
fn unresolved_symbols_come_with_their_first_use() {
    let source = "fn @gone()\nfn @unused()\nweak fn @optional()\n\
        internal fn @dead() {\ncall @unused()\nreturn\n}\n\
        fn @f() {\ncall @optional()\ncall @gone()\ncall @gone()\nreturn\n}";
    let error = Jit::compile(parse(source), &Options::default()).err().unwrap();
    assert_eq!(error.to_string(), "test.coro:10:1: unresolved symbol `gone`, used by `f`");
}

#[test]
fn what_cannot_be_compiled_is_refused_at_its_line() {
    for (target, statement, expected) in [
        (Target::Aarch64, "%a = x86.xgetbv 0\nreturn", "this target has no `x86.xgetbv`"),
        (Target::X86_64, "unsupported \"inline assembly\"", "inline assembly is not supported"),
        (Target::X86_64, "call @_setjmp(%p)\nreturn", "`_setjmp` is not supported"),
        (Target::Aarch64, "%x = load f80 %p\nreturn", "`f80` exists only on x86-64"),
    ] {
        let source = format!("fn @_setjmp(ptr) -> i32\nfn @f(%p: ptr) {{\n{statement}\n}}");
        let message = object(parse(&source), &for_target(target)).unwrap_err().to_string();
        assert!(message.starts_with("test.coro:3:") && message.contains(expected), "{message}");
    }
}

#[test]
fn the_bytes_do_not_depend_on_the_threads() {
    let mut source = "fn @g(i64)\n".to_owned();
    for index in 0..60 {
        let calls = format!("call @g({index}) unwind pad\n").repeat(1 + index % 7);
        let pad = "%e, %s = landingpad cleanup\npause\nrethrow %e, %s";
        writeln!(source, "fn @f{index}() {{\n{calls}return\npad:\n{pad}\n}}").unwrap();
    }
    for target in Target::ALL {
        let with = |threads| object(parse(&source), &Options { threads, ..for_target(target) });
        assert!(with(1).unwrap() == with(4).unwrap());
        let hosts_pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        assert!(with(1).unwrap() == hosts_pool.install(|| with(4)).unwrap());
    }
}

#[test]
fn a_drop_runs_exit_handlers_and_then_destructors() {
    static ORDER: Mutex<Vec<i32>> = Mutex::new(Vec::new());
    extern "C" fn note(step: i32) {
        ORDER.lock().unwrap().push(step);
    }
    let mut source = "fn @note(i32)\nfn @atexit(ptr) -> i32\n\
        constructor 300 @register\nconstructor 200 @n2\nconstructor 100 @n1\n\
        destructor 100 @n5\ndestructor 200 @n4\n\
        internal fn @register() {\ncall @atexit(@n3)\nreturn\n}\n"
        .to_owned();
    for step in 1..=5 {
        writeln!(source, "internal fn @n{step}() {{\ncall @note({step})\nreturn\n}}").unwrap();
    }
    let jit = jit(&source, &[("note", note as _)]);
    assert_eq!(*ORDER.lock().unwrap(), []);
    for _ in 0..2 {
        // SAFETY: the constructors only call `note` and `atexit`.
        unsafe { jit.initialize() };
    }
    assert_eq!(*ORDER.lock().unwrap(), [1, 2]);
    drop(jit);
    assert_eq!(*ORDER.lock().unwrap(), [1, 2, 3, 4, 5]);
}

#[test]
fn a_constructor_gets_the_arguments_of_the_process() {
    let source = "global @count = i32 -1\nconstructor 100 @early\n\
        internal fn @early(%argc: i32, %argv: ptr, %envp: ptr) {\nstore %argc, @count\nreturn\n}\n\
        fn @f(%x: i64) -> i64 {\n%n = load i32 @count\n%wide = sext %n to i64\nreturn %wide\n}";
    let jit = jit(source, &[]);
    // SAFETY: the constructor only sets a global.
    unsafe { jit.initialize() };
    assert_eq!(call(&jit, 0) as usize, std::env::args_os().len());
}

#[test]
fn a_drop_frees_the_code() {
    let is_mapped = |name: &str| {
        let marker = format!("constant @marker = \"{name}\"");
        let jit = jit(&marker, &[]);
        let address = jit.lookup("marker").unwrap() as u64;
        let read = || {
            use std::os::unix::fs::FileExt;
            let mut bytes = vec![0; name.len()];
            let memory = std::fs::File::open("/proc/self/mem").unwrap();
            memory.read_exact_at(&mut bytes, address).is_ok() && bytes == name.as_bytes()
        };
        let before = read();
        drop(jit);
        (before, read())
    };
    assert_eq!(is_mapped("this module's own bytes"), (true, false));
}

const CLEANS_UP: &str = "fn @fail()\nfn @cleaned()\n\
    fn @f(%x: i64) -> i64 {\ncall @fail() unwind pad\nreturn %x\n\
    pad:\n%e, %s = landingpad cleanup\ncall @cleaned()\nrethrow %e, %s\n}";

extern "C-unwind" fn fail() {
    std::panic::resume_unwind(Box::new(()));
}

#[test]
fn a_panic_runs_the_cleanups_that_it_passes() {
    static CLEANED: AtomicU32 = AtomicU32::new(0);
    extern "C" fn cleaned() {
        CLEANED.fetch_add(1, Ordering::Relaxed);
    }
    // The later rounds would meet the tables of the earlier ones if those stayed behind.
    for round in 1..4 {
        let jit = jit(CLEANS_UP, &[("fail", fail as _), ("cleaned", cleaned as _)]);
        let f = unary(jit.lookup("f").unwrap());
        assert!(std::panic::catch_unwind(|| f(0)).is_err());
        assert_eq!(CLEANED.load(Ordering::Relaxed), round);
    }
}

#[test]
fn our_functions_and_the_users_call_each_other() {
    extern "C" fn cleaned() {}
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.symbols([("fail", fail as *const u8), ("cleaned", cleaned as *const u8)]);
    let mut theirs = JITModule::new(builder);
    let mut context = theirs.make_context();
    context.func.signature.params.push(AbiParam::new(types::I64));
    context.func.signature.returns.push(AbiParam::new(types::I64));
    let signature = context.func.signature.clone();
    let outer = theirs.declare_function("outer", Linkage::Export, &signature).unwrap();

    let ours = "fn @outer(i64) -> i64\nthread_local global @step = i64 3\n\
        fn @inner(%x: i64) -> i64 {\n%done = icmp sgt %x, 100\nbranch %done, stop, on\n\
        stop:\nreturn %x\non:\n%at = tls.addr @step\n%step = load i64 %at\n\
        %y = add %x, %step\n%z = call @outer(%y)\nreturn %z\n}\n";
    let defined =
        define(parse(&[ours, CLEANS_UP].concat()), &Options::default(), &mut theirs).unwrap();

    let inner = theirs.declare_function("inner", Linkage::Import, &signature).unwrap();
    let inner = theirs.declare_func_in_func(inner, &mut context.func);
    let mut scratch = FunctionBuilderContext::new();
    let mut body = FunctionBuilder::new(&mut context.func, &mut scratch);
    let block = body.create_block();
    body.append_block_params_for_function_params(block);
    body.switch_to_block(block);
    let x = body.block_params(block)[0];
    let doubled = body.ins().iadd(x, x);
    let call = body.ins().call(inner, &[doubled]);
    let result = body.inst_results(call)[0];
    body.ins().return_(&[result]);
    body.seal_all_blocks();
    body.finalize(theirs.target_config());
    theirs.define_function(outer, &mut context).unwrap();
    theirs.finalize_definitions().unwrap();

    let Some(FuncOrDataId::Func(f)) = theirs.get_name("f") else { panic!("`f` keeps its name") };
    let [start, outer, f, finish] = [defined.start, outer, f, defined.finish]
        .map(|id| unary(theirs.get_finalized_function(id)));
    start(0);
    assert_eq!(outer(1), 122);
    assert!(std::panic::catch_unwind(|| f(0)).is_err());
    finish(0);
}

#[test]
fn alignment_holds_beyond_what_cranelift_gives() {
    let source = "global @small = i8 1\nglobal @big align 65536 = i8 1\n\
        fn @f(%x: i64) -> i64 {\n$pad = slot i8\n$s = slot 8 align 4096\nstore i8 0, $pad\n\
        %a = ptrtoint $s to i64\n%b = ptrtoint @big to i64\n%c = lshr %b, 4\n%d = or %a, %c\nreturn %d\n}";
    assert_eq!(call(&jit(source, &[]), 0) % 4096, 0);
}

#[test]
fn results_that_outnumber_the_registers_come_back() {
    let types = ["i64"; 9].join(", ");
    let source = format!(
        "fn @many(%x: i64) -> ({types}, f64) {{\nreturn 1, 2, 3, 4, 5, 6, 7, 8, %x, 0.5\n}}\n\
        fn @f(%x: i64) -> i64 {{\n%a, %b, %c, %d, %e, %f, %g, %h, %i, %j = call @many(%x)\n\
        %k = fmul %j, 2000.0\n%l = fptosi %k to i64\n%m = add %l, %i\n%n = add %m, %c\nreturn %n\n}}"
    );
    assert_eq!(call(&jit(&source, &[]), 20), 1023);
}

#[test]
fn odd_signatures_and_names_compile() {
    let source = "fn @g(i64 group(2, 8), ptr byval(4000, 8), ptr sret, ptr byval(0, 64), ...)\n\
        internal fn @memcpy() {\nreturn\n}\nglobal @__cxa_finalize = i8 0\n\
        available_externally fn @copy() {\nreturn\n}\nalias @other = @copy\n\
        fn @f(%p: ptr sret) tail {\ncall @g(1, %p, %p, %p, i1 true)\ncall @memcpy()\ntailcall @g(%p)\n}";
    for target in Target::ALL {
        object(parse(source), &for_target(target)).unwrap();
    }
    assert!(jit(source, &[("g", fail as _)]).lookup("other").is_some());
}

#[test]
fn constants_and_addresses_take_no_saved_register() {
    let source = "fn @g(i64, ptr, ptr)\nfn @f() {\n$s = slot i8\n\
        call @g(24, @f, $s)\ncall @g(24, @f, $s)\nreturn\n}";
    let code = assembly(parse(source), &for_target(Target::X86_64)).unwrap();
    assert!(!code.contains("%rbx") && !code.contains("%r1"), "{code}");
}

#[test]
fn a_parameter_that_outlives_calls_stays_in_one_register() {
    let step = |index| {
        format!(
            "%v{index} = load i64 %p + {}\n%c{index} = icmp eq %v{index}, 0\n\
            branch %c{index}, skip{index}, do{index}\ndo{index}:\ncall @g(%v{index}, %p)\njump skip{index}\nskip{index}:\n",
            8 * index
        )
    };
    let steps: String = (0..8).map(step).collect();
    let source = format!("fn @g(i64, ptr)\nfn @f(%p: ptr) {{\n{steps}return\n}}");
    let code = assembly(parse(&source), &for_target(Target::X86_64)).unwrap();
    let moves = code.lines().filter(|line| line.contains("movq %r") && !line.contains('('));
    // Two of them make and unmake the frame.
    assert!(moves.count() <= 3, "{code}");
    assert_eq!(code.matches("imulq").count(), 1 + 8, "{code}");
}

#[test]
fn a_result_is_copied_if_it_meets_a_call_on_a_later_round() {
    let source = |in_loop: &str| {
        format!(
            "fn @make() -> ptr\nfn @g()\nfn @f() {{\n%p = call @make()\njump top\n\
            top:\n%a = load i64 %p\n%b = load i64 %p + 8\nstore %a, %p + 16\n{in_loop}\n\
            %more = icmp ne %a, %b\nbranch %more, top, done\ndone:\nreturn\n}}"
        )
    };
    let copies = |in_loop| {
        let code = assembly(parse(&source(in_loop)), &for_target(Target::X86_64)).unwrap();
        code.matches("imulq").count()
    };
    assert_eq!([copies(""), copies("call @g()")], [0, 1]);
}

#[test]
fn only_the_c_librarys_sqrt_becomes_an_instruction() {
    let is_inline = |callee: &str| {
        let source =
            format!("{callee}\nfn @f(%x: f64) -> f64 {{\n%r = call @sqrt(%x)\nreturn %r\n}}");
        assembly(parse(&source), &for_target(Target::X86_64)).unwrap().contains("sqrtsd")
    };
    assert!(is_inline("fn @sqrt(f64) -> f64"));
    assert!(!is_inline("fn @sqrt(f64) -> f64 nobuiltin"));
    assert!(!is_inline("fn @sqrt(%x: f64) -> f64 {\nreturn %x\n}"));
}

#[test]
fn a_selector_is_passed_on_only_to_where_it_is_compared() {
    let source = |last_use: &str| {
        format!(
            "fn @g(i32)\nfn @f() {{\ncall @g(0) unwind first\ncall @g(1) unwind second\nreturn\n\
            first:\n%a, %s = landingpad cleanup\njump clean(%a, %s)\n\
            second:\n%b, %t = landingpad cleanup\njump clean(%b, %t)\n\
            clean(%e: ptr, %u: i32):\ncall @g(2)\njump leave(%u)\n\
            leave(%v: i32):\n{last_use}\nrethrow %e, %v\n}}"
        )
    };
    let passes_selector = |last_use| {
        clif(parse(&source(last_use)), &for_target(Target::X86_64)).unwrap().contains(": i32)")
    };
    assert!(passes_selector("call @g(%v)"));
    assert!(!passes_selector(""));
}

#[test]
fn listings_name_what_is_called() {
    let source = "fn @first()\nfn @second(ptr)\nfn @third()\nfn @f(%p: ptr) tail {\n\
        call @first() unwind pad\ntailcall @second(%p)\n\
        pad:\n%e, %s = landingpad cleanup\ncall @third()\nrethrow %e, %s\n}";
    for target in Target::ALL {
        for text in [clif, assembly].map(|list| list(parse(source), &for_target(target)).unwrap()) {
            assert!(text.contains("second"), "{text}");
            let places = ["first", "third", "_Unwind_Resume"].map(|name| text.find(name));
            assert!(places[0].is_some() && places.is_sorted(), "{text}");
        }
    }
}

#[test]
fn the_perf_map_has_each_function() {
    let options = Options { perf_map: true, ..Options::default() };
    let jit = Jit::compile(parse("fn @f() {\nreturn\n}"), &options).unwrap();
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    let start = format!("{:x} ", jit.lookup("f").unwrap().addr());
    assert!(map.lines().any(|line| line.starts_with(&start) && line.ends_with(" f")), "{map}");
}

#[test]
fn an_address_below_zero_is_refused() {
    for source in ["weak fn @f()\nglobal @g = @f-1", "global @g = @g-9000000000000000000"] {
        let error = Jit::compile(parse(source), &Options::default()).err().unwrap();
        assert!(error.to_string().contains("below zero"), "{error}");
    }
}

#[test]
fn switches_of_every_density_pick_the_right_edge() {
    let numbers = (-3..9).chain((100..900).step_by(97)).chain((0..6).map(|n| (1 << 40) + n));
    let numbers: Vec<i64> = numbers.collect();
    let cases: Vec<_> = numbers.iter().map(|n| format!("{n}: out({})", n * 2)).collect();
    let cases = cases.join(", ");
    let source = format!(
        "fn @f(%x: i64) -> i64 {{\nswitch %x, out(1) [{cases}]\nout(%y: i64):\nreturn %y\n}}"
    );
    assert!(clif(parse(&source), &Options::default()).unwrap().contains("br_table"));
    let jit = jit(&source, &[]);
    for x in numbers.iter().flat_map(|&n| [n - 1, n, n + 1, n + (1 << 32)]) {
        assert_eq!(call(&jit, x), if numbers.contains(&x) { x * 2 } else { 1 }, "{x}");
    }
}

#[test]
fn volatile_and_atomic_accesses_are_neither_merged_nor_dropped() {
    for kind in ["volatile", "atomic relaxed", "atomic seq_cst"] {
        let twice = format!("%a = load i32 %p {kind}\n%b = load i32 %p {kind}\n")
            + &format!("store %a, %p {kind}\n").repeat(2);
        let source = format!("fn @f(%p: ptr) {{\n{twice}return\n}}");
        for (target, operand) in [(Target::X86_64, "(%rdi)"), (Target::Aarch64, "[x0]")] {
            let code = assembly(parse(&source), &for_target(target)).unwrap();
            assert_eq!(code.matches(operand).count(), 4, "{code}");
        }
    }
}

#[test]
fn a_function_of_100_000_blocks_compiles() {
    let mut source = "fn @f(%x: i64) -> i64 {\n".to_owned();
    for index in 0..100_000 {
        writeln!(source, "%c{index} = icmp eq %x, {index}").unwrap();
        writeln!(source, "branch %c{index}, out(-{index}), next{index}\nnext{index}:").unwrap();
    }
    source += "return 1\nout(%y: i64):\nreturn %y\n}";
    let jit = jit(&source, &[]);
    assert_eq!([99_999, 100_000].map(|x| call(&jit, x)), [-99_999, 1]);
}

#[test]
fn a_crowded_landing_pad_gets_its_arguments() {
    static SEEN: AtomicU32 = AtomicU32::new(0);
    extern "C-unwind" fn step(left: i64) {
        if left == 0 {
            fail();
        }
    }
    extern "C" fn see(number: u32) {
        SEEN.store(number, Ordering::Relaxed);
    }
    let call = |index| {
        format!("%x{index} = sub %x, {index}\ncall @step(%x{index}) unwind pad(-1, {index})\n")
    };
    let calls: String = (0..600).map(call).collect();
    let source = format!(
        "fn @step(i64)\nfn @see(i32)\nfn @f(%x: i64) -> i64 {{\n{calls}return 0\n\
        pad(%idle: i32, %at: i32):\n%e, %s = landingpad cleanup\ncall @see(%at)\nrethrow %e, %idle\n}}"
    );
    let jit = jit(&source, &[("step", step as _), ("see", see as _)]);
    let f = unary(jit.lookup("f").unwrap());
    assert!(std::panic::catch_unwind(|| f(555)).is_err());
    assert_eq!(SEEN.load(Ordering::Relaxed), 555);
}
