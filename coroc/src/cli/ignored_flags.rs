//! Clang's flags that only switch on one of LLVM's passes. They leave no mark in the IR, so the importer cannot
//! warn of them as it does of the others.

/// Each may be followed by `=VALUE`, and is undone by its `-fno-` form.
const FLAGS: [&str; 3] = ["sanitize-coverage", "profile-generate", "cs-profile-generate"];
/// The values of `-fsanitize=`. The importer words its warning for `realtime` alike, so it is given once.
const SANITIZERS: [&str; 4] = ["dataflow", "leak", "local-bounds", "realtime"];

pub fn warnings<'a>(flags: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut asked: Vec<String> = Vec::new();
    for flag in flags.filter_map(|flag| flag.strip_prefix("-f")) {
        let (is_on, flag) = flag.strip_prefix("no-").map_or((true, flag), |rest| (false, rest));
        let (name, values) = flag.split_once('=').unwrap_or((flag, ""));
        let mut named: Vec<String> = Vec::new();
        if name == "sanitize" {
            let is_named =
                |&sanitizer: &&str| values.split(',').any(|value| is_or_includes(value, sanitizer));
            named
                .extend(SANITIZERS.into_iter().filter(is_named).map(|it| format!("sanitize={it}")));
        } else if FLAGS.contains(&name) {
            named.push(name.to_owned());
        }
        asked.retain(|earlier| !named.contains(earlier));
        if is_on {
            asked.append(&mut named);
        }
    }
    asked
        .iter()
        .map(|name| format!("`-f{name}` is ignored: the code is not instrumented"))
        .collect()
}

fn is_or_includes(value: &str, sanitizer: &str) -> bool {
    value == sanitizer || value == "all" || (value, sanitizer) == ("bounds", "local-bounds")
}
