use coro_ir::link::{internalize, link};
use coro_ir::{Module, SourceError};
use expect_test::expect;

use crate::text;

fn linked(sources: &[&str]) -> Result<Module, SourceError> {
    let import = |(source, file): (&&str, _)| coro_llvm::import(source, file).unwrap();
    let module = link(sources.iter().zip(["a.ll", "b.ll", "c.ll"]).map(import).collect())?;
    coro_ir::verify(&module)?;
    Ok(module)
}

#[test]
fn the_strongest_definition_wins_in_either_order() {
    let rising = [
        "@x = extern_weak global i8",
        "@x = external global i8",
        "@x = available_externally global i8 1\n@use = internal alias i8, ptr @x",
        "@x = linkonce_odr global i8 2",
        "@x = weak global i8 3",
        "@x = global i8 4",
    ];
    for (rank, stronger) in rising.iter().enumerate() {
        for weaker in &rising[..rank] {
            let alone = text(&linked(&[stronger]).unwrap());
            assert_eq!(text(&linked(&[weaker, stronger]).unwrap()), alone);
            assert_eq!(text(&linked(&[stronger, weaker]).unwrap()), alone);
        }
    }
}

#[test]
fn internal_names_give_way_and_aliases_resolve_across_files() {
    let mut module = linked(&[
        "define internal void @helper() { ret void }
        declare void @other_name()
        declare void @only_inline()
        define void @main() {
          call void @helper()
          call void @other_name()
          call void @only_inline()
          ret void
        }",
        "@other_name = alias void (), ptr @helper
        define void @helper() { unreachable }
        define linkonce_odr void @only_inline() { ret void }",
        "@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 7, ptr @helper, ptr null }]
        define internal void @helper() cold { ret void }",
    ])
    .unwrap();
    expect![[r#"
        constructor 7 @helper.5

        internal fn @helper.local() {
          return
        }

        alias @other_name = @helper

        linkonce_odr fn @only_inline() {
          return
        }

        fn @main() {
          call @helper.local()
          call @helper()
          call @only_inline()
          return
        }

        fn @helper() {
          unreachable
        }

        internal fn @helper.5() cold {
          return
        }
    "#]]
    .assert_eq(&text(&module));

    let body = module.body(module.lookup("helper").unwrap()).unwrap();
    let place = module.error_at(body[body.terminator(body.entry())].loc, "here");
    assert_eq!(place.to_string(), "b.ll:2:33: here");

    internalize(&mut module, |symbol| &*symbol.name == "main");
    let exported = module.symbols().filter(|(_, symbol)| !symbol.linkage.is_discardable());
    assert_eq!(exported.map(|(_, symbol)| &*symbol.name).collect::<Vec<_>>(), ["main"]);
}

#[test]
fn a_weak_alias_can_be_replaced_for_every_caller() {
    let module = linked(&[
        "@called = weak alias void (), ptr @fallback
        @uncalled = weak alias void (), ptr @fallback
        @kept = weak alias void (), ptr @fallback
        define void @fallback() { unreachable }
        define void @f() { call void @called() call void @kept() ret void }",
        "declare void @uncalled()
        define void @g() { call void @uncalled() ret void }",
        "define void @called() { ret void }
        define void @uncalled() { ret void }",
    ]);
    expect![[r#"
        fn @fallback() {
          unreachable
        }

        fn @f() {
          call @called()
          call @kept()
          return
        }

        fn @called() {
          return
        }

        fn @uncalled() {
          return
        }

        weak fn @kept() {
          unreachable
        }

        fn @g() {
          call @uncalled()
          return
        }
    "#]]
    .assert_eq(&text(&module.unwrap()));
}

#[test]
fn clashes_are_errors() {
    let pairs = [
        ["@x = global i8 0", "\n@x = global i8 0"],
        ["declare void @x()", "@x = global i8 0"],
        ["@x = external thread_local global i8", "@x = global i8 0"],
        [r#"target triple = "x86_64-pc-linux-gnu""#, r#"target triple = "aarch64-linux-gnu""#],
    ];
    let error = |pair: [&str; 2]| {
        let error = linked(&pair).unwrap_err();
        format!("{error} ({})\n", error.help.as_deref().unwrap_or_default())
    };
    expect![[r#"
        b.ll:2:1: `x` is defined twice (the other is at a.ll:1)
        b.ll:1:1: `x` is a function in one file and a global in another (the other is at a.ll:1)
        b.ll:1:1: `x` is thread-local in one file and not in another (the other is at a.ll:1)
        b.ll: this file is made for aarch64-linux-gnu, and an earlier one for x86_64-pc-linux-gnu ()
    "#]]
    .assert_eq(&pairs.map(error).concat());
    assert!(
        linked(&[
            r#"target triple = "x86_64-pc-linux-gnu""#,
            r#"target triple = "x86_64-conda-linux-gnu""#
        ])
        .is_ok()
    );
}
