use super::*;

/// The lines leave an `i32` in `%r`.
#[track_caller]
fn check(lines: &str, expected: i32) {
    check_output(&main_of(&format!("{lines} | call @coro_print_i32(%r)")), &expected.to_string());
}

#[test]
fn arithmetic_wraps_at_its_width() {
    check("%x = add i8 127, 1 | %r = sext %x to i32", -128);
    check("%x = ashr i8 -16, 2 | %r = zext %x to i32", 252);
    check("%r = srem i32 -7, 2", -1);
    check("%x = mul i128 0x10000000000000000, 6 | %y = lshr %x, 64 | %r = trunc %y to i32", 6);
    check("%x, %o = smul.overflow i16 300, 300 | %r = select %o, i32 1, 0", 1);
    check("%x = rotl i8 0x81, 9 | %r = zext %x to i32", 3);
    check("%x = bswap i16 0x1234 | %y = ctlz %x | %r = zext %y to i32", 2);
    check("%x = fdiv f32 7.0, 2.0 | %r = fptosi %x to i32", 3);
    check(
        "%c = icmp slt i32 -1, 0 | %d = icmp ult i32 -1, 0 | %e = xor %c, %d | %r = zext %e to i32",
        1,
    );
}

#[test]
fn undef_and_poison_are_harmless_until_they_matter() {
    check(
        "$s = slot i32 | %w = load i32 $s | %k = and %w, -8 | %v = or %k, 5 | store %v, $s | %x = load i32 $s | %r = and %x, 7",
        5,
    );
    check("%p = shl i32 1, 40 | %q = add %p, 1 | %r = select false, %q, 3", 3);
    check("%r = select undef, i32 4, 4", 4);
    check("%x = zext i8 undef to i32 | %c = icmp ult %x, 256 | %r = zext %c to i32", 1);
    check("%x = freeze i32 poison | %r = sub %x, %x", 0);
    check(
        "$a = slot i64 | $b = slot i64 | store i32 9, $a | store i32 poison, $a+4 | %w = load i64 $a | store %w, $b | %r = load i32 $b",
        9,
    );
    check("memset undef, 1, 0 | memcpy undef, null, 0 | %r = masked.load undef, false, i32 2", 2);
    check(
        "$s = slot i32 | lifetime.end $s | lifetime.start $s | store i32 6, $s | %r = load i32 $s | lifetime.end $s | lifetime.end $s",
        6,
    );
}

#[test]
fn a_pointer_survives_being_taken_apart() {
    let bytewise = "$a = slot ptr | $b = slot ptr | store ptr @cell, $a | memcpy $b, $a, 3 | memcpy $b+3, $a+3, 5";
    let masked = "%i = load i64 $b | %j = xor %i, -1 | %k = xor %j, -1 | %p = inttoptr %k to ptr";
    check(&format!("{bytewise} | {masked} | store i32 8, %p | %r = load i32 @cell"), 8);
}
