#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| {
    if let Ok(module) = coro_llvm::import(source, "fuzzed.ll") {
        coro_fuzz::exercise(module);
    }
});
