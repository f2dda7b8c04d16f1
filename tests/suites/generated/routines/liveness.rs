//! Programs that say which integers are alive, to show that the collector sees the live references and no others.

use libtest_mimic::Failed;

use crate::campaign::compare;
use crate::oracle::WAYS;
use crate::worker::Worker;

/// Each `survivors()` is run once, in the order of the numbers before the lists in the comments.
pub const PROGRAMS: [(&str, &str); 4] = [
    (
        "a_frame_holds_only_what_it_will_use",
        "
def g(used, unused):
    later = 3
    yield used
    brief = 4
    sent = yield brief
    survivors() # 3 [3, 5]
    yield [later, sent]
    return 6

def main():
    shared = g(1, 2)
    survivors() # 1 [1]
    next(shared)
    next(shared)
    survivors() # 2 [3]
    shared.send(5)
    survivors() # 4 []
    try:
        next(shared)
    except StopIteration:
        survivors() # 5 [6]
    shared.close()
",
    ),
    (
        "handlers_and_cleanups_hold_theirs",
        "
def g(for_handler, for_cleanup):
    with deferred(for_cleanup):
        try:
            yield
        except KeyError:
            survivors() # 2 [1, 2, 3]
            yield for_handler
    yield

def main():
    with owned(g(1, 2)) as it:
        next(it)
        survivors() # 1 [1, 2]
        it.throw(KeyError(3))
        survivors() # 3 [2]
        next(it)
        survivors() # 4 []
",
    ),
    (
        "an_owner_shows_its_chain_until_it_destroys_it",
        "
def down(n, kept):
    if n:
        yield from owned(down(n - 1, kept + 1))
    yield
    return kept

def main():
    with owned(down(2, 10)) as it:
        next(it)
        survivors() # 1 [10, 11, 12]
        next(it)
        survivors() # 2 [10, 11]
    survivors() # 3 []
",
    ),
    (
        "a_shared_delegate_lives_until_it_is_finalised",
        "
def inner(kept):
    yield
    yield kept

def outer(it, kept):
    yield from it
    return kept

def main():
    shared = inner(1)
    parent = outer(shared, 2)
    next(parent)
    collect()
    survivors() # 1 [1]
    parent = outer(shared, 3)
    collect()
    survivors() # 2 [1, 3]
    next(parent)
    collect()
    survivors() # 3 []
",
    ),
];

pub fn check(source: &str) -> Result<(), Failed> {
    let mut stated: Vec<_> =
        source.lines().filter_map(|line| line.split_once("# ")?.1.split_once(' ')).collect();
    stated.sort_unstable();
    let expected: String = stated.iter().map(|(_, list)| format!("alive {list}\n")).collect();
    let mut worker = Worker::new();
    for way in WAYS {
        let output = worker.run(source, way)?.output;
        let found: String =
            output.split_inclusive('\n').filter(|it| it.starts_with("alive")).collect();
        compare(&expected, &found).map_err(|detail| format!("{way:?}: {detail}"))?;
    }
    Ok(())
}
