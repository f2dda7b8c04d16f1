//! The words for a proven frame that cannot be handed back to clang.

use coro_passes::remark::Obstacle;

pub(super) fn cause(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::NoPlace => {
            "it is proven, but not for one call that names its callee in clang's IR"
        }
        Obstacle::NoFrame => "it is proven, but made where its caller's own frame may not exist",
        Obstacle::Branches => {
            "it is proven, but its caller has several frames of a recursion alive"
        }
        Obstacle::CannotCopy => "it is proven, but the functions that make it cannot be copied",
        Obstacle::OtherCallers => {
            "it is proven only for this file's callers, and clang may keep others"
        }
    }
}

pub(super) fn fix(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::NoPlace => {
            "call it by name in a function of its own, with no `setjmp` or `optnone`"
        }
        Obstacle::NoFrame => "make it in the coroutine's body, or in a plain function",
        Obstacle::Branches => "await each recursive call in a statement of its own",
        Obstacle::CannotCopy => "define them in this file, with a fixed list of parameters",
        Obstacle::OtherCallers => "keep the owner in a local that is never moved from",
    }
}
