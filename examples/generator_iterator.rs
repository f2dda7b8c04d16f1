//! Builds a generator, consumes it with iterator adaptors, and shows that nothing was allocated.
//!
//!     cargo run --release --example generator_iterator

use std::mem::MaybeUninit;

use coroc::builder::{IntCond, Linkage, ModuleBuilder, Signature, Type};
use coroc::{Host, Module, Options, Result};

/// The Fibonacci numbers below a limit.
fn fibonacci() -> Result<Module> {
    let mut module = ModuleBuilder::new();
    let signature = Signature::generator(&[Type::I64], Type::I64);
    let function = module.declare("fibonacci", Linkage::Export, &signature)?;

    let mut b = module.define(function);
    let [test, body, exit] = [(); 3].map(|()| b.create_block());
    let [current, next] = ["current", "next"].map(|name| b.declare_var(name, Type::I64));
    let (limit, one) = (b.param(0), b.iconst(Type::I64, 1));
    b.def_var(current, one);
    b.def_var(next, one);
    b.jump(test, &[]);

    b.switch_to_block(test);
    let number = b.use_var(current);
    let is_below = b.icmp(IntCond::Ult, number, limit);
    b.brif(is_below, body, &[], exit, &[]);

    b.switch_to_block(body);
    b.yield_(number);
    let following = b.use_var(next);
    let sum = b.iadd(number, following);
    b.def_var(current, following);
    b.def_var(next, sum);
    b.jump(test, &[]);

    b.switch_to_block(exit);
    b.return_(&[]);
    b.finish()?;
    module.finish()
}

fn main() -> Result<()> {
    let jit = fibonacci()?.jit(&Options::default(), &Host::new())?;
    // SAFETY: the generator only does arithmetic.
    let fibonacci = unsafe { jit.generator::<u64, u64>("fibonacci")? };
    let frame = fibonacci.frame_layout().expect("a generator has a frame");
    println!("the frame takes {} bytes, aligned to {}", frame.size(), frame.align());

    // The frames go on this function's stack, one after the other.
    let mut storage = [MaybeUninit::uninit(); 128];
    let first: Vec<u64> = fibonacci.call_in(&mut storage, u64::MAX)?.take(10).collect();
    let even: u64 = fibonacci.call_in(&mut storage, 4_000_000)?.filter(|n| n % 2 == 0).sum();
    let allocated = coroc::runtime::allocations().allocated;

    println!("the first ten are {first:?}");
    println!("the even ones below four million add up to {even}");
    println!("{allocated} frames were allocated");
    assert_eq!(first, [1, 1, 2, 3, 5, 8, 13, 21, 34, 55]);
    assert_eq!((even, allocated), (4_613_732, 0));
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
