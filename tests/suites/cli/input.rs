//! Files as people really save them, and files that are no input at all.

use coro_tests::process::finish;
use coro_tests::{read, tests_dir};
use expect_test::expect;

use crate::{Expectations, LOCAL, Sandbox, assert_contains, run, utf16};

/// A program in each IR, with its extension and its output.
fn samples() -> [(String, &'static str, String); 3] {
    let corpus = |name| read(&tests_dir().join("corpus/ir").join(name)).unwrap();
    [
        (LOCAL.to_owned(), "coro", "1\n2\n".to_owned()),
        (corpus("both_arms.ll"), "ll", corpus("both_arms.out")),
        (crate::clif::squares(), "clif", "30\n".to_owned()),
    ]
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    for (text, extension, expected) in samples() {
        let crlf = text.replace('\n', "\r\n");
        let saved: [(&str, Vec<u8>); 11] = [
            ("mark", format!("\u{feff}{text}").into()),
            ("crlf", crlf.clone().into()),
            ("cr", text.replace('\n', "\r").into()),
            ("tabs", text.replace("  ", "\t").into()),
            ("no final newline", text.trim_end().into()),
            ("größe 数", format!("; größe 数\n{}", text.replace("@count", "@\"zähler\"")).into()),
            ("latin-1 comment", [b"; gr\xf6\xdfe\n", text.as_bytes()].concat()),
            ("utf-16le", utf16(&crlf, u16::to_le_bytes)),
            ("utf-16be", utf16(&text, u16::to_be_bytes)),
            ("utf-16 and a byte", [utf16(&text, u16::to_le_bytes), b"\n".into()].concat()),
            ("utf-16 with two marks", utf16(&format!("\u{feff}{text}"), u16::to_le_bytes)),
        ];
        let named = saved.into_iter().map(|(name, bytes)| (format!("{name}.{extension}"), bytes));
        let renamed = [format!("A.{}", extension.to_uppercase()), "a.txt".into(), "bare".into()];
        for (name, bytes) in named.chain(renamed.map(|name| (name, text.clone().into()))) {
            let sandbox = Sandbox::with(&name, bytes);
            assert_eq!(run(&mut sandbox.command(&["run", &name])).ok(), expected, "{name}");
        }
    }
}

#[test]
fn standard_input_is_read_and_quoted() {
    let sandbox = Sandbox::new();
    let piped =
        |input: &str| finish(&mut sandbox.command(&["run", "-"]), input.as_bytes()).unwrap();
    for (text, _, expected) in samples() {
        assert_eq!(piped(&text).ok(), expected);
    }
    let broken = piped(&LOCAL.replace("resume %h", "resume %typo"));
    broken.fails(1, "<stdin>:12:15");
    assert_contains(&broken.stderr, "coro.resume %typo");
    piped("").fails(1, "`<stdin>` is empty");
}

#[test]
fn an_error_shows_its_line() {
    let text = LOCAL.replace("add %i, 1", "add %i, %k").replace('\n', "\r\n");
    let finished = Sandbox::with("a.coro", utf16(&text, u16::to_le_bytes)).coroc("run a.coro");
    finished.fails(1, "%k");
    expect![[r#"
        error: `%k` is not defined
         --> a.coro:6:16
          |
        6 |   %j = add %i, %k
          |                ^^
    "#]]
    .assert_eq(&finished.stderr);
}

#[test]
fn what_is_no_program_is_named() {
    let sandbox = Sandbox::new();
    let files: [(&str, &[u8], &str); 10] = [
        ("wide.coro", b"\xff\xfe\0\0;\0\0\0", "coroc reads UTF-8, and UTF-16"),
        ("notes.md", b"# Notes\n", "`-x` names a file's language"),
        ("empty.coro", b"", "`empty.coro` is empty"),
        ("blank.ll", b"\xef\xbb\xbf \r\n", "`blank.ll` is empty"),
        ("image.ll", b"\x89PNG\r\n\x1a\n\0\0\0\r", "`image.ll` is a binary file"),
        ("a.o", b"\x7fELF\x02\x01", "`a.o` is a binary ELF file"),
        ("a.bc", b"BC\xc0\xde\x35\x14", "-Xclang -disable-llvm-passes -S -emit-llvm"),
        ("latin.coro", b"constant @s = \"gr\xf6\xdfe\"\n", "latin.coro:1:18"),
        (
            "library.coro",
            b"fn @f() {\n  return\n}\n",
            "there is no `main` function in `library.coro`",
        ),
        ("comment.ll", b"; nothing\n", "there is no `main`"),
    ];
    for (name, bytes, message) in files {
        sandbox.write(name, bytes);
        sandbox.coroc(&format!("run {name}")).fails(1, message);
    }
    sandbox.write("folder.coro/inside", "");
    sandbox.coroc("run folder.coro").fails(1, "`folder.coro` is a folder");
    sandbox.coroc("run absent.coro").fails(1, "cannot read `absent.coro`: no such file");
    sandbox.coroc("run library.coro 10").fails(1, "arguments go after `--`");
    sandbox.coroc("run /dev/zero").fails(1, "is a binary file");
}

#[test]
fn a_file_over_the_limit_is_refused_unread() {
    let sandbox = Sandbox::new();
    std::fs::File::create(sandbox.path("huge.ll")).unwrap().set_len(1 << 40).unwrap();
    sandbox.coroc("run huge.ll").fails(1, "over the limit of 256 MiB");
}

#[test]
fn a_file_too_large_for_memory_is_an_error() {
    let script = "truncate -s 250M big.ll; ulimit -v 240000; coroc run big.ll";
    Sandbox::new().shell(script).fails(1, "cannot read `big.ll`: out of memory");
}

#[test]
fn the_language_can_be_named() {
    let [(coro, ..), (llvm, _, printed), _] = samples();
    let sandbox = Sandbox::with("coro.ll", coro);
    sandbox.write("llvm.coro", llvm);
    sandbox.write("cpp.coro", "int main() {}");
    assert_eq!(sandbox.coroc("run --language coro coro.ll").ok(), "1\n2\n");
    for [llvm, cpp] in [["llvm", "cpp"], ["ir", "c++"]] {
        assert_eq!(sandbox.coroc(&format!("run -x {llvm} llvm.coro")).ok(), printed);
        sandbox.coroc(&format!("run -x {cpp} cpp.coro")).ok();
    }
}

#[test]
fn excerpts_do_not_depend_on_how_a_file_arrives() {
    let cpp = "#include \"generator.h\"\nGenerator<int> one() { co_yield 1; }\n\
        int main() {\n  for (int value : one()) return value;\n}\n";
    let explain = format!("coroc explain -I '{}'", tests_dir().join("corpus/include").display());
    for (name, text) in [("a.coro", LOCAL), ("a.cpp", cpp)] {
        let sandbox = Sandbox::with(name, text);
        sandbox.write("wide", utf16(text, u16::to_be_bytes));
        let excerpts = |file: &str| {
            let script = format!("cp {name} $'\\xff'; {explain} {file} | grep -v -e '-->'");
            sandbox.shell(&script).ok().to_owned()
        };
        let expected = excerpts(name);
        assert_contains(&expected, "^^^^ created here");
        for file in [&format!("- < {name}"), &format!("<(cat {name})"), "$'\\xff'", "wide"] {
            assert_eq!(excerpts(file), expected, "{file}");
        }
    }
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let endless = LOCAL.replace(
        "  coro.resume %h\n",
        "  jump again\nagain:\n  coro.resume %h\n  jump again\nnever:\n",
    );
    let sandbox = Sandbox::with("a.coro", endless);
    for subcommand in [
        "opt",
        "explain",
        "layout",
        "graph --function main",
        "build --emit asm",
        "build -o -",
        "run",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let args: Vec<_> = subcommand.split(' ').chain(["a.coro"]).collect();
        let output = sandbox.command(&args).stdout(writer).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{subcommand}");
        // A program that is run meets the closed pipe as a native one does: by SIGPIPE.
        assert_eq!(output.status.code(), (subcommand != "run").then_some(0), "{subcommand}");
    }
}
