//! The `.coro` examples get the verdicts that their comments teach.

use coroc::{Module, Options};

#[test]
fn verdicts() {
    let mut options = Options::default();
    options.remarks = true;
    let expected: [(&str, &[bool]); 6] = [
        ("generator", &[true]),
        ("task", &[true, true]),
        ("both_arms", &[true]),
        ("conditional", &[false]),
        ("conditional_dead", &[true]),
        ("null_check", &[true]),
    ];
    let verdicts = |source: &str| {
        let lowered = Module::parse(source, "example.coro").unwrap().lower(&options).unwrap();
        lowered.report().remarks.iter().map(|remark| remark.is_elided()).collect::<Vec<_>>()
    };
    let read = |name: &str| {
        coro_tests::read(&coro_tests::root_dir().join(format!("examples/{name}.coro"))).unwrap()
    };
    for (name, elided) in expected {
        assert_eq!(verdicts(&read(name)), elided, "{name}");
    }
    assert_eq!(verdicts(&read("conditional_dead").replace("coro.dead %h", "")), [false]);
}
