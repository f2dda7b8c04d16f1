//! What the builder and a look-up say of a routine that is misused.

use coroc::builder::Type::{F64, I32, Ptr, Token};
use coroc::routine::Member;

use super::*;

/// The fault in a function that takes a handle and a number.
fn fault(ty: Option<RoutineType>, body: impl FnOnce(&mut FunctionBuilder, Value, Value)) -> String {
    let signature =
        ty.map_or(Signature::function(&[Ptr, I64], &[]), |ty| Signature::routine(&[Ptr, I64], &ty));
    let mut module = ModuleBuilder::new();
    let built = module.declare("f", Linkage::Export, &signature).and_then(|function| {
        let mut b = module.define(function);
        let (handle, number) = (b.param(0), b.param(1));
        body(&mut b, handle, number);
        if !b.is_terminated() {
            b.unreachable();
        }
        b.finish()
    });
    built.unwrap_err().message().to_owned()
}

#[test]
fn each_misuse_is_named() {
    let (plain, task) = (|| Some(numbers()), || Some(number_task()));
    let lasting = |b: &mut FunctionBuilder, _, n| {
        b.declare_reference(n);
        b.yield_(n);
        b.yield_(n);
    };
    let constant_address = |b: &mut FunctionBuilder, _, _| {
        let slot = b.create_reference_slot("slot", I64, 1);
        let address = b.slot_addr(slot);
        b.declare_reference(address);
    };
    let cases = [
        (fault(None, |b, _, n| _ = b.yield_values(&[n])), "`yield` can stand only in a routine"),
        (fault(task(), |b, _, _| _ = b.yield_values(&[])), "only in a routine whose type yields"),
        (
            fault(plain(), |b, h, _| _ = b.yield_values(&[h])),
            "`yield` needs (i64) where it has (ptr)",
        ),
        (fault(plain(), |b, _, _| b.return_(&[])), "`return` needs (i64) where it has ()"),
        (fault(plain(), |b, _, _| b.pend()), "only if its type is `async`"),
        (fault(plain(), |b, h, _| _ = b.delegate(h, &number_task())), "which is `async`"),
        (
            fault(task(), |b, h, _| _ = b.delegate(h, &numbers())),
            "which yields or receives other values",
        ),
        (
            fault(plain(), |b, h, _| _ = b.delegate(h, &numbers().throws([F64]))),
            "which throws other values",
        ),
        (fault(None, |b, h, _| _ = b.delegate_shared(h, &numbers(), &[])), "only in a routine"),
        (fault(plain(), |b, h, n| b.join(h, n, &[n])), "only if its type is `async`"),
        (fault(task(), |b, h, n| _ = b.race(h, n, &[])), "`race` needs (i64) where it has ()"),
        (
            fault(None, |b, h, _| _ = b.send(h, &numbers(), &[])),
            "`send` needs (i64) where it has ()",
        ),
        (fault(None, |b, _, n| b.throw(&[n])), "is in no `try`, and its function does not throw"),
        (fault(plain(), |b, h, _| b.throw(&[h])), "throws (ptr) where (i64) is caught"),
        (fault(None, |b, _, _| b.end_try()), "`end_try` has no `begin_try`"),
        (
            fault(plain(), |b, _, _| b.suspend(coroc::builder::Suspend::new())),
            "a routine suspends only by",
        ),
        (fault(plain(), lasting), "has to be `traced`"),
        (fault(None, constant_address), "a constant address is no reference"),
        (fault(Some(numbers().yields([Member::reference(I32)])), lasting), "has 64 bits"),
        (fault(Some(numbers().yields([Token])), lasting), "cannot pass `token`"),
        (
            fault(Some(numbers().throws([Member::structure(8, 8)])), lasting),
            "an error cannot be a struct",
        ),
        (
            fault(Some(numbers().yields([Member::structure(8, 32)])), lasting),
            "a power of two up to 16",
        ),
        (
            fault(Some(RoutineType::new().receives([I64])), lasting),
            "only a routine that yields can receive",
        ),
    ];
    for (message, expected) in cases {
        assert!(message.contains(expected), "`{message}` lacks `{expected}`");
    }
}

#[test]
fn a_call_shows_that_a_handle_has_another_type_or_is_traced() {
    let mut fixture = Fixture::new();
    let traced = fixture.recursive("traced", &numbers().traced(), |b, _, n| b.return_(&[n]));
    let mut fault = |name, misuse: fn(&mut FunctionBuilder, Value)| {
        let function = fixture
            .module
            .declare(name, Linkage::Export, &Signature::function(&[I64], &[]))
            .unwrap();
        let mut b = fixture.module.define(function);
        let n = b.param(0);
        let handle = b.call(traced, &[n])[0];
        misuse(&mut b, handle);
        b.return_(&[]);
        b.finish().unwrap_err().message().to_owned()
    };
    let routine =
        "`@traced`, which is a `routine(yields i64 receives i64 returns i64 throws i64 traced)`";
    assert!(fault("a", |b, handle| _ = b.poll(handle, &numbers())).contains(routine));
    assert!(fault("b", |b, handle| _ = b.defer_destroy(handle)).contains("`own`"));
}

#[test]
fn a_look_up_checks_every_payload() {
    let mut fixture = Fixture::new();
    fixture.echo();
    fixture.range();
    let jit = fixture.module.finish().unwrap().jit(&Options::default(), &fixture.host).unwrap();
    // SAFETY: nothing is called.
    let errors = unsafe {
        [
            jit.routine::<i64, i64, i64, (i64, f32), i64>("echo").map(drop),
            jit.routine::<f64, i64, i64, i64, i64>("echo").map(drop),
            jit.routine::<i64, i64, (), (), ()>("range").map(drop),
        ]
    };
    let [result, argument, generator] = errors.map(|it| it.unwrap_err().message().to_owned());
    assert_eq!(result, "`echo` returns (i64) in the module, but (i64, f32) in Rust");
    assert!(argument.contains("`(f64) -> ptr` in Rust"), "{argument}");
    assert_eq!(generator, "the module exports no routine `range`");
}
