//! Remarks as a host gets them.

use coroc::{Module, Options};

fn read(example: &str) -> String {
    coro_tests::read(&coro_tests::root_dir().join(format!("examples/{example}.coro"))).unwrap()
}

#[test]
fn the_examples_get_the_verdicts_that_their_comments_teach() {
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
    for (name, elided) in expected {
        assert_eq!(verdicts(&read(name)), elided, "{name}");
    }
    assert_eq!(verdicts(&read("conditional_dead").replace("coro.dead %h", "")), [false]);
}

#[test]
fn a_required_elision_that_fails_carries_its_remark() {
    let mut options = Options::default();
    options.require_elision = Some("greet".into());
    let module = Module::parse(&read("conditional"), "a.coro").unwrap();
    let error = module.lower(&options).unwrap_err();
    assert_eq!(error.remarks()[0].reason(), Some(coroc::Reason::NotDestroyed));
    expect_test::expect![[r#"
        a.coro:19:3: a frame that must be elided stays on the heap
        a.coro:19:3: heap[not-destroyed]: the frame of `greet` stays on the heap: `start` can end without destroying it
          a.coro:19:3: created here
          a.coro:20:3: stored to the global `published` here
          a.coro:27:3: `start` returns here without a destroy
          help: destroy the coroutine on every path out of `start`, or keep it out of `published`
          help: if it is in fact dead when `start` ends, `coro.dead` on its handle promises that nothing resumes, destroys or reads it again (`coroc check` tests the promise)"#]].assert_eq(&error.to_string());
}
