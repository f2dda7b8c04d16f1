//! The headers that a program gets only if it uses them.

pub struct Header {
    /// What its coroutines are, for the counts of a run.
    pub subject: &'static str,
    /// Each use of the header has one of these in it, and so has the name of each coroutine that is counted.
    words: &'static [&'static str],
    text: &'static str,
}

macro_rules! header {
    ($file:literal, $words:expr, $subject:literal) => {
        Header {
            subject: $subject,
            words: &$words,
            text: include_str!(concat!("../idioms/", $file)),
        }
    };
}

const COMMON: &str = include_str!("../idioms/common.h");

pub const HEADERS: &[Header] = &[
    header!("blocking.h", ["Blocking::"], "launchers of a blocking wait"),
    header!("by_pointer.h", ["at_once<"], "coroutines called through a pointer"),
    header!("handshake.h", ["Future"], "coroutines that end in a handshake"),
    header!("late_return.h", ["Late<"], "coroutines whose owner is converted late"),
    header!("linear.h", ["Linear<"], "children that end as they are awaited"),
    header!("loans.h", ["lent"], "coroutines whose owner is lent"),
    header!("promise_pointer.h", ["Remote<"], "coroutines owned through their promise"),
    header!("recursion.h", ["deep_"], "coroutines of a deep recursion"),
    header!("waiters.h", ["Waiter::", "wait_on"], "helpers of an awaiter on a list"),
    header!("when_all.h", ["Leg<"], "wrappers of a `when_all`"),
];

pub fn used_by(body: &str) -> impl Iterator<Item = &'static Header> {
    HEADERS.iter().filter(|header| header.words.iter().any(|word| body.contains(word)))
}

/// The text of the headers that a program needs.
pub fn text_for(body: &str) -> String {
    let own: String = used_by(body).map(|header| format!("\n{}", header.text)).collect();
    format!("\n{COMMON}{own}")
}
