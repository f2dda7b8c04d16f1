//! A front end for a small language with `yield`, `for … in` and `await`. It compiles and runs `demo.toy`.
//!
//!     cargo run --release --example toy_language

mod lower;
mod syntax;

use std::cell::RefCell;
use std::error::Error;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use coroc::runtime::allocations;
use coroc::{Generator, Host, Options};

const FILE: &str = "examples/toy_language/demo.toy";
const SOURCE: &str = include_str!("demo.toy");

thread_local! {
    /// The handles that `keep` has given to the host.
    static KEPT: RefCell<Vec<*mut u8>> = const { RefCell::new(Vec::new()) };
}

fn host() -> Host {
    let mut host = Host::new();
    host.function("keep", |generator: *mut u8| KEPT.with_borrow_mut(|kept| kept.push(generator)));
    host.function("print", |number: i64| {
        println!("  {number}");
        number
    });
    host.task("pause", || {
        let mut has_paused = false;
        std::future::poll_fn(move |context| {
            if std::mem::replace(&mut has_paused, true) {
                return Poll::Ready(0_i64);
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
    });
    host
}

/// An executor that is enough for futures which wake themselves at once.
fn block_on<F: Future>(future: F) -> F::Output {
    let (mut future, mut context) = (pin!(future), Context::from_waker(Waker::noop()));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut context) {
            return output;
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = Options::default();
    options.remarks = true;
    let jit = lower::lower(FILE, &syntax::parse(SOURCE)?)?.jit(&options, &host())?;
    // SAFETY: the language has no undefined behaviour, and no generator outlives one that it borrows.
    let (pipeline, countdown, hand_over) = unsafe {
        let function = |name| jit.function::<i64, i64>(name);
        (function("pipeline")?, jit.task::<i64, i64>("countdown")?, function("hand_over")?)
    };

    let (sum, allocated) = (pipeline.call(100), allocations().allocated);
    println!("pipeline(100) = {sum}, with {allocated} frames allocated");
    assert_eq!((sum, allocated), (166_650, 0));

    let sum = block_on(countdown.call(3));
    println!("await countdown(3) = {sum}");
    assert_eq!(sum, 3);

    hand_over.call(4);
    let handle = KEPT.with_borrow_mut(Vec::pop).ok_or("nothing was kept")?;
    // SAFETY: `keep` gave up a generator of integers, and `jit` is still here.
    let kept: Vec<i64> = unsafe { Generator::from_raw(handle) }.collect();
    println!("hand_over(4) left the host a generator of {kept:?}\n");
    assert_eq!(kept, [0, 1, 2, 3]);

    let on_heap: Vec<_> = jit.report().remarks.iter().filter(|it| !it.is_elided()).collect();
    on_heap.iter().for_each(|remark| println!("{remark}"));
    let line_of = |remark: &&coroc::Remark| {
        SOURCE.lines().nth(remark.location.as_ref()?.line as usize - 1).map(str::trim)
    };
    assert_eq!(on_heap.iter().map(line_of).collect::<Vec<_>>(), [Some("keep range(n);")]);
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn Error>> {
    main()
}

#[test]
fn a_type_error_is_at_its_line() {
    let program = syntax::parse("gen g() {}\nfn f() {\n  return g() + 1;\n}").unwrap();
    let error = lower::lower("f.toy", &program).unwrap_err().to_string();
    assert!(error.starts_with("f.toy:3:14: in `@f`: `add` works on an integer"), "{error}");
}
