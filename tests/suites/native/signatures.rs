//! Calls functions with generated signatures from our code into clang's, and from clang's into ours.

use std::fmt::Write;

use coro_tests::{Result, read, tests_dir};

use crate::ways::Way;
use crate::{run_with_peer, save};

const FUNCTIONS: usize = 120;
/// These and the aggregates are declared in `signatures.h`. The first six survive the promotions of `...`.
const SCALARS: [&str; 13] = [
    "int", "long", "double", "Wide", "Extended", "Pointer", "bool", "Byte", "UByte", "short",
    "UShort", "float", "Vector",
];
const AGGREGATES: [&str; 19] = [
    "Halves2",
    "Halves3",
    "Brains4",
    "Bytes3",
    "Ints3",
    "Longs2",
    "Longs3",
    "Floats2",
    "Floats3",
    "Doubles2",
    "Doubles4",
    "LongDouble",
    "DoubleInt",
    "OneWide",
    "OneExtended",
    "Aligned32",
    "Bytes37",
    "Longs40",
    "Complex",
];

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    fn ty(&mut self, scalars: &[&'static str]) -> &'static str {
        let choices = if self.below(5) < 3 { scalars } else { &AGGREGATES };
        choices[self.below(choices.len())]
    }
}

pub fn agree_with_clang(way: Way) -> Result {
    let source = save("signatures.cpp", &generate()?)?;
    run_with_peer(way, &source, &format!("{FUNCTIONS} calls out\n{FUNCTIONS} calls in\n"))
}

/// Each side defines every function, which hashes its arguments into its result, and calls the other side's.
fn generate() -> Result<String> {
    let mut source = read(&tests_dir().join("native/signatures.h"))?;
    let (mut random, mut calls) = (Random(1), String::new());
    for index in 0..FUNCTIONS {
        let result = random.ty(&SCALARS);
        let mut types: Vec<_> = (0..random.below(18)).map(|_| random.ty(&SCALARS)).collect();
        // The case that Cranelift's own assignment gets wrong.
        if index == 1 {
            types = vec!["long", "long", "long", "long", "long", "Wide", "long"];
        }
        // Aggregates of 16-bit floats, once the vector registers are used up.
        if index == 2 {
            types = [&["double"; 7][..], &["Halves3", "float", "Brains4", "Halves2"]].concat();
        }
        let is_variadic = index % 4 == 0;
        if is_variadic {
            types.truncate(random.below(10));
            types.push("long");
        }
        let named = types.len();
        types.extend(
            (0..random.below(14)).filter(|_| is_variadic).map(|_| random.ty(&SCALARS[..6])),
        );
        if index == 4 {
            types.extend(["Doubles4", "Halves3", "Doubles4", "Brains4", "Halves2", "double"]);
        }

        let list = |item: &dyn Fn(usize, &str) -> String, range: std::ops::Range<usize>| {
            range.map(|at| item(at, types[at])).collect::<Vec<_>>()
        };
        let mut params = list(&|at, ty| format!("{ty} a{at}"), 0..named);
        let mut body = list(&|at, _| format!("mix(hash, a{at});"), 0..named);
        if is_variadic {
            params.push("...".into());
            body.push(format!("va_list rest; va_start(rest, a{});", named - 1));
            body.extend(list(
                &|_, ty| format!("mix(hash, va_arg(rest, {ty}));"),
                named..types.len(),
            ));
        }
        let arguments = list(&|_, ty| format!("argument<{ty}>(expected)"), 0..types.len());
        let locals = (0..types.len()).map(|at| format!("auto a{at} = {};", arguments[at]));
        let (params, body) = (params.join(", "), body.join(" "));
        let (locals, names) = (
            locals.collect::<String>(),
            list(&|at, _| format!("a{at}"), 0..types.len()).join(", "),
        );
        let _ = writeln!(
            source,
            "{result} THEIRS(f{index})({params});\n\
             {result} OURS(f{index})({params}) {{ Hash hash = {index}; {body} return make<{result}>(hash); }}"
        );
        let _ = writeln!(
            calls,
            "{{ Hash expected = {index}; {locals} right += check({index}, THEIRS(f{index})({names}), expected); }}"
        );
    }
    Ok(format!("{source}int OURS(call_all)() {{ int right = 0;\n{calls}return right; }}\n"))
}
