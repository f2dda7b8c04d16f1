//! The rules of PEP 342 and PEP 380, each as a program. Python says what they print.

/// Steps that print their outcome. A program is given those that it calls.
const HELPERS: [(&str, &str); 3] = [
    ("send(g, value)", "g.send(value)"),
    ("throw(g, value)", "g.throw(KeyError(value))"),
    ("close(g)", "g.close()"),
];

/// Each program's name and source.
pub fn programs() -> impl Iterator<Item = (&'static str, String)> {
    include_str!("semantics.toy").split("\n## ").skip(1).map(|section| {
        let (name, source) = section.split_once('\n').expect("a program follows its name");
        let mut source = source.to_string();
        for (header, step) in HELPERS {
            let (word, _) = header.split_once('(').expect("it has parameters");
            if source.contains(&format!(" {word}(")) {
                source += &format!(
                    "
def {header}:
    try:
        print(\"{word} gives\", {step})
    except BaseException as error:
        print(\"{word} raises\", error)
"
                );
            }
        }
        (name, source)
    })
}
