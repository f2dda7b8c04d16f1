use coro_ir::text::*;
#[test]
fn tour() {
    let m = parse(include_str!("../files/valid/tour.coro"), "t").unwrap();
    coro_ir::verify(&m).unwrap();
    for locations in [true, false] {
        let o = PrintOptions { locations };
        let a = print(&m, &o);
        if !locations {
            println!("{a}");
        }
        let n = parse(&a, "t").unwrap();
        coro_ir::verify(&n).unwrap();
        assert_eq!(a, print(&n, &o));
    }
}
