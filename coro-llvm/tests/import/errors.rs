use expect_test::expect;

use crate::import;

fn error(source: &str) -> String {
    coro_llvm::import(source, "test.ll")
        .map_or_else(|error| error.to_string(), |_| "accepted".into())
}

fn function(code: &str) -> String {
    format!(
        "define void @f(ptr %p) personality ptr @f {{\n{code}\nret void\n}}\ndeclare i32 @setjmp(ptr) returns_twice
        @chosen = alias void (), ptr @chooser\n@chooser = ifunc void (), ptr @f"
    )
}

#[test]
fn a_section_is_refused_if_the_program_could_tell() {
    let sources = [
        r#"@a = internal global i8 0, section "plugins""#,
        r#"define void @f() section "hooks" { ret void }"#,
        r#"define void @f() section ".init" { ret void }"#,
        "@a = global i8 0 #0\nattributes #0 = { \"bss-section\"=\"zeros\" }",
        r#"@a = external global i8, section "plugins""#,
        r#"@a = global i8 0, section "llvm.metadata""#,
        r#"define void @f() section ".text.startup" { ret void }"#,
    ];
    expect![[r#"
        test.ll:1:36: a definition in the section `plugins` is not supported: `__start_` and `__stop_` symbols would not find it
        test.ll:1:26: a definition in the section `hooks` is not supported: `__start_` and `__stop_` symbols would not find it
        test.ll:1:26: a definition in the section `.init` is not supported: the loader would not run it
        test.ll:2:33: a definition in the section `zeros` is not supported: `__start_` and `__stop_` symbols would not find it
        accepted
        accepted
        accepted
    "#]].assert_eq(&sources.map(|source| error(source) + "\n").concat());
}

#[test]
fn malformed_files_are_refused_with_their_place() {
    let sources = [
        "BC\u{c0}\u{de}",
        "int main() {}",
        "define void @f() {\n  ret void\n",
        "@a = global i8 0\n@a = global i8 1",
        "@a = global ptr @b",
        "@a = global i8* null",
        "@a = global [2 x i8] c\"abc\"",
        "@a = global [2 x i8] [i8 1]",
        "@a = global { i8 } { i16 1 }",
        "@a = global i8 0, align 3",
        "@a = alias i8, ptr @b\n@b = alias i8, ptr @a",
        "%T = type { %T }\n@a = external global %T",
        "@a = external global [1000000000000 x [1000000000000 x i8]]",
        "@a = global { [1000000000000 x i8], i8 } { [1000000000000 x i8] undef, i8 1 }",
        "declare void @f() #3",
        "target datalayout = \"e-m:e-p:32:32\"",
        "define void @f() {\n  ret void, !dbg !0\n}\n!0 = !DILocation(line: 1, inlinedAt: !0)",
        "@a = global i8 \u{1b}",
        "@a = global i8\u{a0}0",
        "@a = global ptr null, section \".ctors\"",
    ];
    expect![[r#"
        test.ll:1:1: this is LLVM bitcode, not textual IR
        test.ll:1:1: expected a function, a global, a type or metadata, found `int`
        test.ll:1:18: this function's body is never closed
        test.ll:2:13: `@a` is defined twice
        test.ll:1:17: `@b` is not defined
        test.ll:1:15: typed pointers are from before LLVM 15
        test.ll:1:22: this string has 3 bytes, not 2
        test.ll:1:27: expected `,`, found `]`
        test.ll:1:22: expected the type `i8`, found `i16`
        test.ll:1:25: an alignment is a power of two up to 536870912
        test.ll:2:20: the alias `@a` leads to itself
        test.ll:1:13: the type `%T` contains itself
        test.ll:1:22: this type is over 70368744177664 bytes
        test.ll:1:42: the globals' contents are over the limit of 268435456 bytes
        test.ll:1:19: `#3` is not defined
        test.ll:1:21: a target that is not 64-bit and little-endian is not supported
        test.ll:4:38: this location is inlined into itself
        test.ll:1:16: expected a value of type `i8`, found `\u{1b}`
        test.ll:1:15: expected a value of type `i8`, found `\u{a0}`
        test.ll:1:31: a definition in the section `.ctors` is not supported: the loader would not run it"#]]
    .assert_eq(&sources.map(error).join("\n"));
}

#[test]
fn malformed_instructions_are_refused_with_their_place() {
    let bodies = [
        "%a = add i32 %b, 1",
        "%a = add i32 %p, 1",
        "%a = add ptr %p, %p",
        "%p = add i32 1, 1",
        "%a = store i8 0, ptr %p",
        "%a = zext i32 1 to i8",
        "%a = bitcast <2 x i8> undef to i32",
        "%a = extractvalue { i8 } undef, 1",
        "%a = getelementptr { i8 }, ptr %p, i32 0, i32 1",
        "%a = frobnicate i32 1",
        "br label %nowhere",
        "br label %0",
        "br label %next\nnext:\n%a = phi i8 [ 0, %next ]",
        "%a = call i8 @llvm.coro.size.i64()",
        "call void @llvm.coro.resume(i32 0)",
    ];
    expect![[r#"
        test.ll:2:14: `%b` is not defined
        test.ll:2:14: `%p` has the type `ptr`, but is used as `i32`
        test.ll:2:1: this instruction does not work on `ptr`
        test.ll:2:1: `%p` is defined twice
        test.ll:2:1: this instruction gives no value to name
        test.ll:2:1: `zext` does not turn `i32` into `i8`
        test.ll:2:1: `bitcast` does not turn `<2 x i8>` into `i32`
        test.ll:2:33: the value has no such member
        test.ll:2:43: the struct has no such field
        test.ll:2:6: expected an instruction, found `frobnicate`
        test.ll:2:10: the label `nowhere` is not defined
        test.ll:2:10: nothing may branch to a function's first block
        test.ll:4:1: a phi of this block lacks a value for one of its predecessors
        test.ll:2:1: this call gives `i64`
        test.ll:2:1: this intrinsic takes other arguments"#]]
    .assert_eq(&bodies.map(|code| error(&function(code))).join("\n"));
}

#[test]
fn nesting_has_a_limit_that_fits_a_small_stack() {
    let array = |depth| "[1 x ".repeat(depth) + "i8" + &"]".repeat(depth);
    let value = (0..400).rev().map(|depth| format!("[{} ", array(depth))).collect::<String>();
    let chain = |depth| {
        (0..depth).map(|n| format!("%t{n} = type {{ %t{} }}\n", n + 1)).collect::<String>()
            + &format!("%t{depth} = type i8\n@a = external global %t0")
    };
    assert_eq!(
        error(&format!("@a = global {} {value}1{}", array(400), "]".repeat(400))),
        "accepted"
    );
    assert_eq!(error(&chain(399)), "accepted");
    let sum = "add (i64 1, i64 ".repeat(100_000) + "1" + &")".repeat(100_000);
    for source in [
        format!("@a = external global {}", array(100_000)),
        chain(100_000),
        format!("@a = global i64 {sum}"),
    ] {
        assert!(error(&source).contains("nested more than"));
    }
}

#[test]
fn a_short_text_cannot_stand_for_endless_work() {
    let many = |text: &str| text.repeat(3000);
    let cases: String = (0..3000).map(|n| format!("i32 {n}, label %b ")).collect();
    let sources = [
        function(&many("insertvalue [1024 x i8] undef, i8 0, 0\n")),
        function(&format!("switch i32 0, label %b [{cases}]\nb:\n{}", many("phi i8 [0, %0]\n"))),
        format!("@s = constant [3000 x i8] c\"{}\"\n", many("a"))
            + &function(&many("call i8 @llvm.annotation(i8 0, ptr @s)\n")),
        format!("declare void @f({}i8)", many("[1024 x i8], ")),
        format!("@a = global [3001 x <1024 x i8>] [{}", many("<1024 x i8> splat (i8 1), ")) + "]",
    ];
    for source in sources {
        assert!(error(&source).contains("instructions and scalars"), "{}", &source[..100]);
    }

    let far = "global { [200000000 x i8], ptr } { [200000000 x i8] undef, ptr @a }";
    assert!(error(&format!("@a = {far}\n@b = {far}")).contains("contents are over the limit"));

    let uses = many("fence acquire, !dbg !0\nfence acquire, !dbg !1\n");
    let node = format!("!DILocation({}line: 1)", many("field: 0, "));
    let source = format!("{}\n!0 = {node}\n!1 = {node}", function(&uses));
    assert!(error(&source).contains("the metadata in use adds up"));
}

#[test]
fn a_long_type_is_not_walked_at_each_use() {
    let uses: String = (0..30_000).map(|n| format!("@g{n} = external global %T\n")).collect();
    import(&format!("%T = type {{ {}ptr addrspace(1) }}\n{uses}", "i8, ".repeat(100_000)));
    let loads = function(&"load %T, ptr %p\n".repeat(30));
    import(&format!("%T = type [1024 x {{ {}i8 }}]\n{loads}", "{}, ".repeat(100_000)));
}

#[test]
fn what_cannot_be_compiled_is_named_and_stops_nothing_else() {
    let bodies = [
        r#"%a = call i32 asm "rdpmc", "={ax}"()"#,
        "%a = call token @llvm.coro.id.retcon(i32 8, i32 8, ptr %p, ptr %p, ptr %p, ptr %p)",
        "%a = call token @llvm.coro.id.async(i32 8, i32 8, i32 0, ptr %p)",
        "%a = call token @llvm.coro.id(i32 8, ptr null, ptr @f, ptr @f)",
        "%a = call i32 @setjmp(ptr %p)",
        "%a = call i64 @llvm.x86.rdpmc(i32 0)",
        "%a = load i2048, ptr %p\nbr label %next\nnext:\n%b = trunc i2048 %a to i8",
        "%a = load [5000 x i8], ptr %p",
        "%a = load <vscale x 4 x i32>, ptr %p",
        "call swiftcc void %p()",
        "call void @chosen()",
        "musttail call void %p(ptr %p, i32 1)",
        "invoke void %p() to label %next unwind label %pad\npad:\n%a = cleanuppad within none []\ncleanupret from %a unwind to caller\nnext:",
        "invoke void %p() to label %next unwind label %pad\npad:\n%a = landingpad { ptr, i32 } cleanup\nunreachable\nnext:",
    ];
    let refusal = |code| {
        let module = import(&function(code));
        let body = module.body(module.lookup("f").unwrap()).unwrap();
        let named = body.live_insts().filter_map(|inst| {
            let construct = module[body.direct_callee(inst)?].unsupported_construct()?;
            Some(format!("line {}: {construct}\n", body[inst].loc.line))
        });
        named.collect::<String>()
    };
    expect![[r#"
        line 2: inline assembly (`rdpmc`)
        line 2: a retcon coroutine (`llvm.coro.id.retcon`)
        line 2: an async coroutine (`llvm.coro.id.async`)
        line 2: a coroutine that LLVM has begun to split (compile with `-Xclang -disable-llvm-passes`)
        line 2: a call that returns twice (`setjmp`)
        line 2: the intrinsic `llvm.x86.rdpmc`
        line 2: a value of type `i2048`
        line 5: a value of type `i2048`
        line 2: a value of more than 1024 scalars
        line 2: a scalable vector
        line 2: the calling convention `swiftcc`
        line 2: the ifunc `@chosen`
        line 2: a `musttail` call of a type other than `void (ptr)`
        line 4: Windows exception handling (`cleanuppad`)
        line 4: the personality function `f`
    "#]].assert_eq(&bodies.map(refusal).concat());
}
