//! The command line as its users meet it.

mod baseline;
mod cc;
mod certainty;
mod check;
mod clang_backend;
mod clif;
mod clif_edges;
mod cmake;
mod commands;
mod cpp;
mod damage;
mod diagnostics;
mod docs;
mod elidable;
mod gate;
mod input;
mod linking;
mod llvm_input;
mod names;
mod project;
mod promises;
mod released;
mod sarif;
mod scale;
mod warnings;

use std::path::PathBuf;
use std::process::Command;

use coro_tests::process::{Finished, finish};
use serde_json::Value;

/// Prints 1 and 2, from a frame that can be elided.
const LOCAL: &str = "\
internal coro @count(%first: i32) {
  jump next(%first)
next(%i: i32):
  call @coro_print_i32(%i)
  suspend
  %j = add %i, 1
  jump next(%j)
}

fn @main() -> i32 {
  %h = call @count(1)
  coro.resume %h
  coro.destroy %h
  return 0
}
";

/// To follow [`LOCAL`]: an export whose frame has to stay on the heap.
const PARKED: &str = "
global @parked = ptr null

fn @park() {
  %h = call @count(7)
  store %h, @parked volatile
  return
}
";

const SUBCOMMANDS: [&str; 10] =
    ["run", "build", "cc", "check", "explain", "layout", "graph", "opt", "runtime", "completions"];

/// The start of a C++ file: the corpus's generator and task, and the probe that prints `allocs=N` at exit.
fn corpus_headers() -> String {
    let folder = coro_tests::tests_dir().join("corpus/include");
    let include = |name| format!("#include \"{}/{name}.h\"\n", folder.display());
    ["probe", "generator", "task", "support"].map(include).concat()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

/// A folder to run coroc in.
struct Sandbox(tempfile::TempDir);

impl Sandbox {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let sandbox = Self::new();
        sandbox.write(name, contents);
        sandbox
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = coro_tests::coroc();
        command.current_dir(self.0.path()).args(args);
        command
    }

    /// Runs coroc with the words of `line` as its arguments.
    fn coroc(&self, line: &str) -> Finished {
        run(&mut self.command(&line.split_whitespace().collect::<Vec<_>>()))
    }

    /// Runs a shell command, in which `coroc` is the binary under test.
    fn shell(&self, script: &str) -> Finished {
        let link = self.path(".bin/coroc");
        if !link.exists() {
            std::fs::create_dir(self.path(".bin")).unwrap();
            std::os::unix::fs::symlink(coro_tests::coroc_path(), link).unwrap();
        }
        let path = format!("{}:{}", self.path(".bin").display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command.current_dir(self.0.path()).env("PATH", path).env_remove("NO_COLOR");
        command.env("CLANGXX", coro_tests::Clang::v22().program);
        run(command.args(["-o", "pipefail", "-c", script]))
    }
}

fn run(command: &mut Command) -> Finished {
    finish(command, b"").unwrap()
}

trait Expectations {
    /// The output of a command that has to succeed.
    fn ok(&self) -> &str;
    fn json(&self) -> Value;
    /// Expects this exit status, and an error that contains the text.
    fn fails(&self, status: i32, text: &str);
}

impl Expectations for Finished {
    #[track_caller]
    fn ok(&self) -> &str {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        &self.stdout
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    #[track_caller]
    fn fails(&self, status: i32, text: &str) {
        assert_eq!(self.status.code(), Some(status), "{}", self.stderr);
        assert!(self.stderr.contains("error"), "{}", self.stderr);
        assert_contains(&self.stderr, text);
    }
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
