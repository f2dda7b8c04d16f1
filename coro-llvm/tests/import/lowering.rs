use expect_test::expect;

use crate::{check, import, text};

#[test]
fn constant_indices_fold_into_addresses() {
    check(
        r#"%Outer = type { i8, [3 x %Inner], <{ i8, i64 }> }
        %Inner = type { i16, double }
        @table = global [2 x %Outer] zeroinitializer
        define void @f(ptr %p, i32 %i) {
          %local = alloca %Outer
          %a = getelementptr inbounds nuw %Outer, ptr %local, i32 0, i32 2, i32 1
          store ptr getelementptr (%Outer, ptr @table, i64 1, i32 1, i64 2), ptr %a
          %b = getelementptr %Outer, ptr %p, i64 -1, i32 1, i32 %i, i32 1
          store double 0x3FF8000000000000, ptr %b
          ret void
        }"#,
        expect![[r#"
            global @table size 144 align 8 = zero

            fn @f(%p: ptr, %i: i32) {
              $local = slot 72 align 8
              store @table+112, $local+57
              %0 = sext %i to i64
              %1 = mul %0, 16
              %2 = ptradd %p, %1
              %b = ptradd %2, -56
              store f64 1.5, %b
              return
            }
        "#]],
    );
}

#[test]
fn odd_widths_touch_only_their_own_bytes() {
    check(
        "define void @f(ptr %p) {
          %a = load i24, ptr %p
          %b = ashr i24 %a, 3
          store i24 %b, ptr %p
          ret void
        }",
        expect![[r#"
            fn @f(%p: ptr) {
              %0 = load i16 %p
              %1 = zext %0 to i32
              %2 = load i8 %p+2
              %3 = zext %2 to i32
              %4 = shl %3, 16
              %a = or %1, %4
              %5 = shl %a, 8
              %6 = ashr %5, 8
              %7 = ashr %6, 3
              %b = and %7, 16777215
              %8 = trunc %b to i16
              store %8, %p
              %9 = lshr %b, 16
              %10 = trunc %9 to i8
              store %10, %p+2
              return
            }
        "#]],
    );
}

#[test]
fn aggregates_and_vectors_cross_calls_as_the_abi_says() {
    check(
        r#"target triple = "aarch64-unknown-linux-gnu"
        declare { i64, double } @pair(<2 x float>, <4 x i32>, half, i8 signext)
        declare [2 x i64] @arrays([2 x i64], [3 x float] alignstack(8), ...)
        declare void @memory(ptr sret({ i64, i64, i64 }), ptr byval([3 x i8]) align 8)"#,
        expect![[r#"
            triple "aarch64-unknown-linux-gnu"
            fn @pair(f64, f128, f32, i8 signext) -> (i64, f64)
            fn @arrays(i64 group(2, 8), i64, f32 group(3, 8), f32, f32, ...) -> (i64, i64)
            fn @memory(ptr sret, ptr byval(3, 8) align(8))
        "#]],
    );
}

#[test]
fn effects_and_attributes() {
    check(
        r#"declare void @args(ptr nocapture readnone, ptr captures(none), ptr captures(address)) memory(argmem: read) nounwind
        declare void @hidden() memory(argmem: read, inaccessiblemem: write) willreturn nosync nofree nocallback
        declare i32 @total(ptr nonnull align 4) speculatable memory(none)
        declare i32 @partial(ptr dereferenceable(4)) speculatable memory(none)
        define void @at_O0() #0 {
          call void @hidden() coro_elide_safe noinline
          call void @hidden() #1
          ret void
        }
        define void @asked() noinline cold coro_only_destroy_when_complete { ret void }
        attributes #0 = { noinline optnone "frame-pointer"="all" }
        attributes #1 = { "must_elide" "other" }"#,
        expect![[r#"
            fn @args(ptr nocapture readonly, ptr nocapture, ptr) nowrite argmemory nounwind
            fn @hidden() willreturn nosync nofree nocallback
            fn @total(ptr nonnull align(4)) -> i32 nomemory speculatable
            fn @partial(ptr dereferenceable(4)) -> i32 nomemory

            fn @at_O0() {
              call @hidden() noinline elide_safe
              call @hidden() must_elide
              return
            }

            fn @asked() noinline cold destroyed_when_done {
              return
            }
        "#]],
    );
}

#[test]
fn values_may_be_used_above_their_definitions() {
    check(
        "define i32 @f(i32) {
          br label %late
        early:
          %r = phi { i32, i8 } [ %pair, %late ], [ %pair, %late ]
          %s = extractvalue { i32, i8 } %r, 0
          %t = add i32 %s, %2
          ret i32 %t
        late:
          mul i32 %0, 3
          %pair = insertvalue { i32, i8 } zeroinitializer, i32 %2, 0
          switch i32 %0, label %early [ i32 -1, label %early ]
        dead:
          %cycle = getelementptr i8, ptr %cycle, i64 0
          br label %dead
        }",
        expect![[r#"
            fn @f(%0: i32) -> i32 {
              jump late
            late:
              %1 = mul %0, 3
              switch %0, early(%1, 0) [-1: early(%1, 0)]
            early(%s: i32, %2: i8):
              %t = add %s, %1
              return %t
            }
        "#]],
    );
}

#[test]
fn an_invoke_with_results_returns_to_a_block_of_its_own() {
    check(
        "@type = external constant ptr
        declare i32 @g()
        declare void @h()
        declare i32 @__gxx_personality_v0(...)
        define i32 @f() personality ptr @__gxx_personality_v0 {
        entry:
          invoke void @h() to label %next unwind label %pad
        next:
          %a = invoke i32 @g() to label %join unwind label %pad
        pad:
          %which = phi i32 [ 1, %entry ], [ 2, %next ]
          %e = landingpad { ptr, i32 } cleanup catch ptr @type filter [0 x ptr] zeroinitializer
          br label %join
        join:
          %r = phi i32 [ %a, %next ], [ %which, %pad ]
          ret i32 %r
        }",
        expect![[r#"
            constant @type size 8 align 8
            fn @g() -> i32
            fn @h()
            fn @__gxx_personality_v0(...) -> i32

            fn @f() -> i32 {
            entry:
              call @h() to next unwind pad(1)
            next:
              %a = call @g() to b0 unwind pad(2)
            b0:
              jump join(%a)
            pad(%which: i32):
              %0, %1 = landingpad cleanup catch @type filter []
              jump join(%which)
            join(%r: i32):
              return %r
            }
        "#]],
    );
}

#[test]
fn globals_aliases_and_constructors() {
    check(
        r#"module asm ".globl _ZSt21ios_base_library_initv"
        @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 101, ptr @second, ptr null }]
        @second = alias void (), ptr @first
        @first = internal alias void (), ptr @"with\20space"
        @counter = hidden thread_local(initialexec) global i32 7, align 16
        @data = weak_odr constant { i16, ptr, [2 x i8], i64 }
          { i16 -2, ptr getelementptr (i8, ptr @data, i64 16), [2 x i8] c"\\\00", i64 ptrtoint (ptr @first to i64) }
        @unused = private constant [1 x i8] c"x"
        define void @"with\20space"() {
          store i64 sub (i64 ptrtoint (ptr @data to i64), i64 ptrtoint (ptr @first to i64)), ptr @counter
          ret void
        }
        define internal void @unreached() { what is never reached is never read }"#,
        expect![[r#"
            constructor 101 @"with space"
            hidden thread_local global @counter size 4 align 16 = "\x07"
            weak_odr constant @data size 32 align 8 = "\xfe\xff", zero 6, @data+16, "\\", zero 7, @"with space"

            fn @"with space"() {
              %0 = ptrtoint @data to i64
              %1 = ptrtoint @"with space" to i64
              %2 = sub %0, %1
              %3 = tls.addr @counter
              store %2, %3
              return
            }

            alias @second = @"with space"
        "#]],
    );
}

#[test]
fn every_spelling_of_a_float_gives_its_bits() {
    let spellings: [(&str, &[&str], u128); 9] = [
        ("float", &["0x3FF4CCCCC0000000", "1.300000e+00", "f0x3FA66666"], 0x3fa6_6666),
        ("float", &["0x7FF0000020000000", "+snan(0x1)"], 0x7f80_0001),
        ("float", &["0xFFF8000000000000", "-qnan"], 0xffc0_0000),
        ("double", &["0x7FF8000000000055", "+nan(0x55)"], 0x7ff8_0000_0000_0055),
        ("double", &["0xFFF0000000000000", "-inf"], 0xfff0 << 48),
        ("double", &["-0.000000e+00"], 1 << 63),
        ("half", &["0xH3E00", "1.5", "0x1.8p0"], 0x3e00),
        ("x86_fp80", &["0xK3FFF8CCCCCCCCCCCCCCD", "1.100000e+00"], 0x3fff_8ccc_cccc_cccc_cccd),
        (
            "fp128",
            &["0xL999999999999999A3FFF199999999999", "1.1"],
            0x3fff_1999_9999_9999_9999_9999_9999_999a,
        ),
    ];
    for (ty, literals, bits) in spellings {
        for literal in literals {
            let module = import(&format!("@x = global {ty} {literal}"));
            let global = module.global(module.lookup("x").unwrap()).unwrap();
            let mut bytes = global.initializer.clone().unwrap().bytes;
            bytes.resize(16, 0);
            assert_eq!(bytes, bits.to_le_bytes(), "{ty} {literal}");
        }
    }
}

#[test]
fn the_way_that_a_file_was_saved_makes_no_difference() {
    let clean = "%T = type { i32 }\n@g = global %T { i32 1 }\ndeclare void @d() nounwind\n\
                 define void @f() {\n  call void @d() nounwind\n  ret void\n}\n!0 = !{}\n";
    let saved = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace(' ', "\t"),
        clean.replace('\n', " ; caf\u{e9} } \" {\n"),
        clean.replace(" nounwind", " /* a, b) */ nounwind"),
        clean.trim_end().to_owned(),
    ];
    for source in saved {
        assert_eq!(text(&import(&source)), text(&import(clean)), "{source:?}");
    }
}

#[test]
fn empty_values_and_missing_line_breaks_lose_nothing() {
    check(
        "define void @f(ptr %p) {
          call void %p() fence seq_cst
          musttail call void %p({} undef, ptr %p)
          ret void
        }",
        expect![[r#"
            fn @f(%p: ptr) tail {
              call %p() as ()
              fence seq_cst
              tailcall %p(%p)
            }
        "#]],
    );
}

#[test]
fn a_global_vector_of_bits_is_packed() {
    check(
        "@all = global <12 x i1> splat (i1 true)
        @some = global { i1, <4 x i1>, [0 x i8], <2 x i1>, i1 }
          { i1 true, <4 x i1> <i1 undef, i1 1, i1 0, i1 1>, [0 x i8] undef, <2 x i1> <i1 0, i1 1>, i1 true }",
        expect![[r#"
            global @all size 2 align 2 = "\xff\x0f"
            global @some size 4 align 1 = "\x01\n\x02\x01"
        "#]],
    );
}
