//! What stands in for code that cannot be translated.

use expect_test::expect;

use crate::check;

#[test]
fn a_refused_instruction_is_given_all_that_it_names_and_control_goes_on() {
    check(
        r#"%Pair = type { i64, i64 }
        @counter = internal global i64 0
        @own = thread_local global i64 0
        @unnamed = internal global i64 0
        define i64 @f(ptr %call) {
          br label %define
        use:
          %both = call { i64, ptr } asm "incq counter(%rip)", "=r,=r,*m,r,r"(
              ptr elementtype(%Pair) %later, ptr %call, ptr @own)
          %first = extractvalue { i64, ptr } %both, 0
          %wide = load <vscale x 2 x i64>, ptr %call
          store <vscale x 2 x i64> %wide, ptr %later ret i64 %first
        define:
          %later = load ptr, ptr %call
          br label %use
        }"#,
        expect![[r#"
            internal global @counter size 8 align 8 = zero
            thread_local global @own size 8 align 8 = zero

            fn @f(%call: ptr) -> i64 {
              jump define
            define:
              %later = load ptr %call
              jump use
            use:
              %0 = tls.addr @own
              %first, %1 = call @"coroc.unsupported: inline assembly (`incq counter(%rip)`)"(@counter, %0, %later, %call) as (ptr, ptr, ptr, ptr) -> (i64, ptr) nounwind
              call @"coroc.unsupported: a scalable vector"(%call) as (ptr) nounwind
              call @"coroc.unsupported: a scalable vector"(%later) as (ptr) nounwind
              return %first
            }

            fn @"coroc.unsupported: inline assembly (`incq counter(%rip)`)"()
            fn @"coroc.unsupported: a scalable vector"()
        "#]],
    );
}

#[test]
fn a_refused_call_may_unwind_unless_it_is_known_not_to() {
    check(
        r#"declare swiftcc void @throws(ptr)
        declare swiftcc void @quiet() nounwind
        define void @f() {
          call swiftcc void @throws(ptr @quiet)
          call swiftcc void @throws(ptr null) #0
          call swiftcc void @quiet()
          call void asm unwind "int $$4", ""()
          call void @llvm.x86.avx.vzeroupper()
          ret void
        }
        attributes #0 = { nounwind }"#,
        expect![[r#"
            fn @throws(ptr)
            fn @quiet() nounwind

            fn @f() {
              call @"coroc.unsupported: the calling convention `swiftcc`"(@throws, @quiet) as (ptr, ptr)
              call @"coroc.unsupported: the calling convention `swiftcc`"(@throws) as (ptr) nounwind
              call @"coroc.unsupported: the calling convention `swiftcc`"(@quiet) as (ptr) nounwind
              call @"coroc.unsupported: inline assembly (`int $4`)"()
              call @"coroc.unsupported: the intrinsic `llvm.x86.avx.vzeroupper`"() nounwind
              return
            }

            fn @"coroc.unsupported: the calling convention `swiftcc`"()
            fn @"coroc.unsupported: inline assembly (`int $4`)"()
            fn @"coroc.unsupported: the intrinsic `llvm.x86.avx.vzeroupper`"()
        "#]],
    );
}

#[test]
fn a_refused_terminator_keeps_its_edges() {
    check(
        r#"declare i32 @__gxx_personality_v0(...)
        define i32 @f(ptr %p, i256 %n) personality ptr @__gxx_personality_v0 {
        entry:
          %a = invoke swiftcc i32 %p()
              to label %jump unwind label %pad
        jump:
          %b = callbr i32 asm "jz ${2:l}", "=r,r,!i"(i32 %a)
              to label %choose [label %done]
        choose:
          switch i256 %n, label %done [
            i256 1, label %jump
          ]
        done:
          %c = phi i32 [ %b, %jump ], [ 0, %choose ]
          ret i32 %c
        pad:
          %e = landingpad { ptr, i32 } cleanup
          resume { ptr, i32 } %e
        }"#,
        expect![[r#"
            fn @__gxx_personality_v0(...) -> i32

            fn @f(%p: ptr, %0: i64, %1: i64, %2: i64, %3: i64) -> i32 {
            entry:
              call @"coroc.unsupported: the calling convention `swiftcc`"(%p) as (ptr) to b0 unwind pad
            b0:
              jump jump
            jump:
              %4 = call @"coroc.unsupported: inline assembly that jumps (`callbr`)"() as () -> i32 nounwind
              %5 = call @"coroc.unsupported: inline assembly that jumps (`callbr`)"() as () -> i32 nounwind
              switch %5, done(%4) [0: choose]
            choose:
              call @"coroc.unsupported: this use of an integer of more than 128 bits"(%0, %1, %2, %3) as (i64, i64, i64, i64) nounwind
              %6 = call @"coroc.unsupported: this use of an integer of more than 128 bits"() as () -> i32 nounwind
              switch %6, jump [0: done(0)]
            done(%c: i32):
              return %c
            pad:
              %7, %8 = landingpad cleanup
              rethrow %7, %8
            }

            fn @"coroc.unsupported: the calling convention `swiftcc`"()
            fn @"coroc.unsupported: inline assembly that jumps (`callbr`)"()
            fn @"coroc.unsupported: this use of an integer of more than 128 bits"()
        "#]],
    );
}

#[test]
fn a_refused_phi_leaves_the_rest_of_its_function_in_sight() {
    check(
        r#"@saved = internal global ptr null
        @replaceable = weak alias i8, ptr @saved
        define void @f(ptr %p, i1 %which) {
        entry:
          br i1 %which, label %other, label %next
        other:
          %loaded = load <vscale x 2 x i64>, ptr %p
          br label %next
        next:
          %by_type = phi <vscale x 2 x i64> [ undef, %entry ], [ %loaded, %other ]
          %by_constant = phi ptr [ @replaceable, %entry ], [ %p, %other ]
          store ptr %by_constant, ptr @saved
          store <vscale x 2 x i64> %by_type, ptr %p
          ret void
        }"#,
        expect![[r#"
            internal global @saved size 8 align 8 = zero

            fn @f(%p: ptr, %which: i1) {
            entry:
              call @"coroc.unsupported: a scalable vector"() nounwind
              %0 = call @"coroc.unsupported: the address of the weak alias `@replaceable`"() as () -> ptr nounwind
              branch %which, other, next(%0)
            other:
              call @"coroc.unsupported: a scalable vector"(%p) as (ptr) nounwind
              jump next(%p)
            next(%by_constant: ptr):
              store %by_constant, @saved
              call @"coroc.unsupported: a scalable vector"(%p) as (ptr) nounwind
              return
            }

            weak alias @replaceable = @saved
            fn @"coroc.unsupported: a scalable vector"()
            fn @"coroc.unsupported: the address of the weak alias `@replaceable`"()
        "#]],
    );
}

#[test]
fn a_function_that_cannot_be_read_gives_away_its_parameters_and_symbols() {
    check(
        r#"@saved = internal global ptr null
        define internal ptr @make() { ret ptr null }
        define preserve_mostcc i32 @by_convention(ptr %p) {
          %h = call ptr @make()
          store ptr %h, ptr @saved
          ret i32 0
        }
        define i32 @by_number() {
          call i32 asm "rdpmc", "={ax}"()
          ret i32 %1
        }"#,
        expect![[r#"
            internal global @saved size 8 align 8 = zero

            internal fn @make() -> ptr {
              return null
            }

            fn @by_convention(%0: ptr) -> i32 {
              %1 = call @"coroc.unsupported: the calling convention `preserve_mostcc`"(%0, @saved, @make) as (ptr, ptr, ptr) -> i32
              return %1
            }

            fn @by_number() -> i32 {
              %0 = call @"coroc.unsupported: inline assembly (`rdpmc`)"() as () -> i32
              return %0
            }

            fn @"coroc.unsupported: the calling convention `preserve_mostcc`"()
            fn @"coroc.unsupported: inline assembly (`rdpmc`)"()
        "#]],
    );
}

#[test]
fn an_initialiser_that_cannot_be_read_is_left_to_unknown_code() {
    check(
        r#"define internal void @method() { ret void }
        @table = constant i64 sub (i64 ptrtoint (ptr @method to i64), i64 ptrtoint (ptr @table to i64)), align 8
        @nibbles = global <8 x i4> splat (i4 1)
        @half_defined = global <2 x i4> <i4 undef, i4 1>
        @replaceable = weak alias i8, ptr @nibbles
        @pointer = global ptr @replaceable"#,
        expect![[r#"
            constructor 0 @nibbles.initializer
            constructor 0 @table.initializer
            constructor 0 @half_defined.initializer
            constructor 0 @pointer.initializer

            internal fn @method() {
              return
            }

            global @table size 8 align 8 = zero
            global @nibbles size 4 align 4 = zero
            global @half_defined size 1 align 1 = zero
            global @pointer size 8 align 8 = zero
            weak alias @replaceable = @nibbles
            fn @"coroc.unsupported: a global vector of odd integers"()

            internal fn @nibbles.initializer() {
              call @"coroc.unsupported: a global vector of odd integers"(@nibbles) as (ptr)
              return
            }

            fn @"coroc.unsupported: arithmetic on addresses in a global's initialiser"()

            internal fn @table.initializer() {
              call @"coroc.unsupported: arithmetic on addresses in a global's initialiser"(@method, @table, @table) as (ptr, ptr, ptr)
              return
            }

            internal fn @half_defined.initializer() {
              call @"coroc.unsupported: a global vector of odd integers"(@half_defined) as (ptr)
              return
            }

            fn @"coroc.unsupported: the address of the weak alias `@replaceable`"()

            internal fn @pointer.initializer() {
              call @"coroc.unsupported: the address of the weak alias `@replaceable`"(@pointer) as (ptr)
              return
            }
        "#]],
    );
}
