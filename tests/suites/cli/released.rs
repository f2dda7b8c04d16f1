//! Text that an earlier release wrote still opens and runs. `tests/released/README.md` says what the files are.

use coro_tests::{files_below, has_extension, read, tests_dir};

use crate::{Expectations, Sandbox};

#[test]
fn every_stage_of_every_program_still_runs() {
    let mut files = files_below(&tests_dir().join("released"));
    files.retain(|path| has_extension(path, &["coro"]));
    assert!(!files.is_empty());
    for file in files {
        let expected = read(&file.with_file_name("expected")).unwrap();
        let sandbox = Sandbox::with("in.coro", read(&file).unwrap());
        for flags in ["", "-O0"] {
            let done = sandbox.coroc(&format!("run {flags} in.coro"));
            assert!(done.status.success(), "{} {flags}: {}", file.display(), done.stderr);
            assert_eq!(done.ok(), expected, "{} {flags}", file.display());
        }
    }
}
