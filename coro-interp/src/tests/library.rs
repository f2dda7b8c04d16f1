use super::*;

#[test]
fn printf_agrees_with_glibc() {
    for (arguments, expected) in [
        (
            r#""%5d|%-5d|%05d|%+d|%.3d", i32 42, i32 42, i32 -42, i32 7, i32 7"#,
            "   42|42   |-0042|+7|007",
        ),
        (
            r#""%lu|%#x|%#o|%hhd|%c|%%", i64 -1, i32 255, i32 8, i32 255, i32 65"#,
            "18446744073709551615|0xff|010|-1|A|%",
        ),
        (r#""%.2s|%*s|%p", ptr "abc", i32 -3, ptr "a", ptr null"#, "ab|a  |(nil)"),
        (
            r#""%f|%.0f|%8.2e|%f", f64 1.5, f64 2.5, f64 12345.0, f64 -inf"#,
            "1.500000|2|1.23e+04|-inf",
        ),
        (
            r#""%g|%g|%g|%g|%G", f64 100.0, f64 0.0001, f64 1e6, f64 0.0, f64 1.5e-5"#,
            "100|0.0001|1e+06|0|1.5E-05",
        ),
    ] {
        check_output(&main_of(&format!("call @printf({arguments})")), expected);
    }
}

#[test]
fn a_variadic_function_passes_its_list_on() {
    let source = "
fn @vprintf(ptr, ptr) -> i32
fn @say(%format: ptr, ...) {
  $list = slot 32 align 8
  va.start $list
  call @vprintf(%format, $list)
  return
}";
    check_output(
        &format!("{source}\n{}", main_of(r#"call @say("%d %g %s", i32 1, f64 2.5, ptr "x")"#)),
        "1 2.5 x",
    );
}

#[test]
fn exit_handlers_run_last_first_and_before_destructors() {
    let source = "
fn @__cxa_atexit(ptr, ptr, ptr) -> i32
fn @exit(i32)
destructor 65535 @last
fn @last() {
  call @coro_print_str(\"last\")
  return
}";
    let main = r#"call @__cxa_atexit(@coro_print_str, "a", null) | call @__cxa_atexit(@coro_print_str, "b", null) | call @exit(3)"#;
    let outcome = run(&format!("{source}\n{}", main_of(main)));
    assert_eq!((outcome.end, &outcome.stdout[..]), (End::Exited(3), &b"b\na\nlast\n"[..]));
}

#[test]
fn a_catch_of_a_base_class_sees_that_part_of_the_object() {
    let source = r#"
global @_ZTVN10__cxxabiv117__class_type_infoE size 8
global @_ZTVN10__cxxabiv121__vmi_class_type_infoE size 8
constant @first = @_ZTVN10__cxxabiv117__class_type_infoE+16, i64 0
constant @second = @_ZTVN10__cxxabiv117__class_type_infoE+16, i64 0
constant @both = @_ZTVN10__cxxabiv121__vmi_class_type_infoE+16, i64 0, i32 0, i32 2, @first, i64 0, @second, i64 0x402
fn @destroy(%p: ptr) {
  call @coro_print_str("destroyed")
  return
}"#;
    let main = "%o = call @__cxa_allocate_exception(8) | store i32 9, %o+4 | call @__cxa_throw(%o, @both, @destroy) unwind pad | unreachable \
        | pad: | %e, %s = landingpad catch @_ZTIi catch @first catch @second | %t = eh.typeid @second | %is = icmp eq %s, %t | assume %is \
        | %p = call @__cxa_begin_catch(%e) | %v = load i32 %p | call @coro_print_i32(%v) | call @__cxa_end_catch()";
    check_output(&format!("{source}\n{}", main_of(main)), "9 destroyed");
}

#[test]
fn an_uncaught_exception_aborts_and_runs_no_cleanup() {
    let main =
        "call @throw(1) unwind pad | return | pad: | landingpad cleanup | call @coro_print_i32(1)";
    let outcome = run(&main_of(main));
    assert!(matches!(outcome.end, End::Aborted { .. }) && outcome.stdout.is_empty(), "{outcome:?}");
}

#[test]
fn what_is_not_modelled_is_named() {
    for (declaration, main, expected) in [
        ("fn @getpid() -> i32", "call @getpid()", "the function `getpid`"),
        ("global @environ size 8", "load ptr @environ", "the global `environ`"),
        ("", "fadd f80 0x0, 0x0", "arithmetic on f80"),
        ("", r#"call @printf("%a", f64 1.0)"#, "the conversion `%a`"),
    ] {
        let end = run(&format!("{declaration}\n{}", main_of(main))).end;
        assert!(matches!(&end, End::NotModelled { what, .. } if what == expected), "{end:?}");
    }
}

#[test]
fn the_librarys_new_and_delete_go_to_the_programs() {
    let source = "
fn @_Znam(i64) -> ptr
fn @_ZdaPvm(ptr, i64)
fn @_Znwm(%size: i64) -> ptr {
  call @coro_print_i64(%size)
  return @cell
}
fn @_ZdlPv(%block: ptr) {
  call @coro_print_i32(0)
  return
}";
    check_output(
        &format!("{source}\n{}", main_of("%p = call @_Znam(8) | call @_ZdaPvm(%p, 8)")),
        "8 0",
    );
}
