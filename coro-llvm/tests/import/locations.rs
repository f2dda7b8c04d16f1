use coro_ir::text::{PrintOptions, print};
use expect_test::{Expect, expect};

use crate::import;

fn check(source: &str, expected: Expect) {
    expected.assert_eq(&print(&import(source), &PrintOptions { locations: true }));
}

#[test]
fn without_debug_information_a_place_is_in_the_file_itself() {
    check(
        "; note\ndefine i8 @f(ptr %p) {\n  %a = load i8, ptr %p\n\n\tret i8 %a\n}",
        expect![[r#"
            fn @f(%p: ptr) -> i8 at "test.ll":2:1 {
              %a = load i8 %p at "test.ll":3:3
              return %a at "test.ll":5:2
            }
        "#]],
    );
}

#[test]
fn debug_information_gives_places_inlined_calls_and_names() {
    check(
        r#"@g = global i8 0, !dbg !10
        define i8 @f() !dbg !2 {
          %1 = alloca i8
          %2 = alloca i8
            #dbg_declare(ptr %1, !8, !DIExpression(), !5)
          call void @llvm.dbg.declare(metadata ptr %2, metadata !9, metadata !DIExpression()), !dbg !5
          %3 = load i8, ptr %1, align 1, !tbaa !12, !dbg !7
          store i8 %3, ptr %2
          ret i8 %3, !dbg !5
        }
        !llvm.dbg.cu = !{}
        !0 = !DIFile(filename: "main.cpp", directory: "/src")
        !1 = !DIFile(filename: "/include/lib.h", directory: "/src", checksumkind: CSK_MD5)
        !2 = distinct !DISubprogram(name: "f", scope: !0, file: !0, line: 10, flags: DIFlagA | DIFlagB)
        !3 = distinct !DISubprogram(name: "inner", linkageName: "_Z5innerv", file: !1, line: 20)
        !4 = distinct !DILexicalBlock(scope: !3, file: !1, line: 21, column: 3)
        !5 = !DILocation(line: 11, column: 5, scope: !2)
        !6 = distinct !DILocation(line: 22, column: 6, scope: !3, inlinedAt: !5)
        !7 = !DILocation(line: 23, column: 7, scope: !4, inlinedAt: !6)
        !8 = !DILocalVariable(name: "first", scope: !2)
        !9 = !DILocalVariable(name: "second", scope: !2)
        !10 = !DIGlobalVariableExpression(var: !11, expr: !DIExpression())
        !11 = distinct !DIGlobalVariable(name: "g", scope: !0, file: !0, line: 3)"#,
        expect![[r#"
            global @g size 1 align 1 = zero at "/src/main.cpp":3:0

            fn @f() -> i8 at "/src/main.cpp":10:0 {
              ^0 = inlined "_Z5innerv" at "/src/main.cpp":11:5
              ^1 = inlined "_Z5innerv" at "/include/lib.h":22:6 in ^0
              $first = slot 1 align 1
              $second = slot 1 align 1
              %0 = load i8 $first at "/include/lib.h":23:7 in ^1
              store %0, $second at "/include/lib.h":23:7 in ^1
              return %0 at "/src/main.cpp":11:5
            }
        "#]],
    );
}
