//! Objects beside those of GCC and clang, under the system's linkers. Each case is a folder of `tests/linking`.

use coro_tests::{entries, tests_dir};

use crate::{Expectations, Sandbox};

/// What a case's `test.sh` may use. The script fails at its first command that does.
const PRELUDE: &str = r#"
set -e
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
LINKERS='ld.bfd ld.gold ld.lld-19'

# link LINKER ARGUMENT...
link() { $CLANGXX --ld-path="$(command -v "$1")" -Wl,--fatal-warnings "${@:2}"; }

# prints TEXT [COMMAND...], where the command is ./a.out unless it is given
prints() {
    local expected=$1 printed
    shift
    printed=$("${@:-./a.out}") && [ "$printed" = "$expected" ] && return
    echo "line ${BASH_LINENO[0]} of test.sh: '$printed' is not '$expected'" >&2
    exit 1
}
"#;

fn run_case(name: &str) {
    let sandbox = Sandbox::new();
    for file in entries(&tests_dir().join("linking").join(name)) {
        std::fs::copy(&file, sandbox.path("").join(file.file_name().unwrap())).unwrap();
    }
    sandbox.shell(&format!("{PRELUDE}\nsource test.sh")).ok();
}

macro_rules! cases {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            run_case(stringify!($name));
        })*

        #[test]
        fn every_folder_is_a_case() {
            let folder = tests_dir().join("linking");
            assert_eq!(entries(&folder), [$(folder.join(stringify!($name))),*]);
        }
    };
}

cases!(inline_coroutines inline_variable interposition keyed_hooks nobuiltin protected used);
