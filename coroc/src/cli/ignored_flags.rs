//! Clang's flags that speak only to LLVM's passes, its back end or the linker. They leave no mark in the IR, so the
//! importer cannot warn of them as it does of the others.

const UNCHECKED: &str = "the code is not instrumented";

/// Each flag, and what happens instead. It may be followed by `=VALUE`, and is undone by its `no-` form.
const FLAGS: &[(&str, &str)] = &[
    ("-fsanitize-coverage", UNCHECKED),
    ("-fprofile-generate", UNCHECKED),
    ("-fcs-profile-generate", UNCHECKED),
    ("-fexperimental-sanitize-metadata", "the object has no metadata for sanitizers"),
    ("-fpseudo-probe-for-profiling", "the object has no probes"),
    ("-femulated-tls", "thread-locals are native ones"),
    ("-fstack-usage", "no `.su` file is written"),
    ("-fstack-size-section", "the object has no `.stack_sizes` section"),
    // With `-w`, which coroc passes, clang leaves this one's mark out.
    ("-Wframe-larger-than", "no stack frame is reported"),
];
/// The same for the values of `-fsanitize=`. The importer words its warning for `realtime` alike, so it is given once.
const SANITIZERS: &[(&str, &str)] = &[
    ("dataflow", UNCHECKED),
    ("leak", UNCHECKED),
    ("local-bounds", UNCHECKED),
    ("realtime", UNCHECKED),
    ("scudo", "its allocator is not linked"),
];

pub fn warnings<'a>(flags: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut warnings: Vec<String> = Vec::new();
    for (kind, flag) in flags.filter_map(|flag| flag.split_at_checked("-f".len())) {
        let (is_on, flag) = flag.strip_prefix("no-").map_or((true, flag), |rest| (false, rest));
        let mut own = warnings_of(&format!("{kind}{flag}"));
        warnings.retain(|earlier| !own.contains(earlier));
        if is_on {
            warnings.append(&mut own);
        }
    }
    warnings
}

/// For one flag, without its `no-`.
fn warnings_of(flag: &str) -> Vec<String> {
    let (name, values) = flag.split_once('=').unwrap_or((flag, ""));
    if name == "-fsanitize" {
        let is_named = |sanitizer| values.split(',').any(|value| is_or_includes(value, sanitizer));
        let named = SANITIZERS.iter().filter(|(sanitizer, _)| is_named(sanitizer));
        named.map(|(it, instead)| format!("`-fsanitize={it}` is ignored: {instead}")).collect()
    } else {
        let named = FLAGS.iter().filter(|&&(known, _)| known == name);
        named.map(|(_, instead)| format!("`{name}` is ignored: {instead}")).collect()
    }
}

fn is_or_includes(value: &str, sanitizer: &str) -> bool {
    value == sanitizer || value == "all" || (value, sanitizer) == ("bounds", "local-bounds")
}
