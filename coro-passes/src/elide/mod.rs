//! Elision.

pub(crate) fn run(_: &mut coro_ir::Module, _: &crate::Options, _: &mut Vec<crate::remark::Remark>) {
}
