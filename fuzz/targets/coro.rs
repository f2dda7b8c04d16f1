#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| {
    if let Ok(module) = coro_ir::text::parse(source, "fuzzed.coro") {
        coro_fuzz::exercise(module);
    }
});
