//! Built coroutines in an object file, driven from C.

use coroc::Options;

use crate::{Fixture, gnu_tool, start};

const DRIVER: &str = r#"
#include <stdio.h>

struct Generator { void (*resume)(void *), (*destroy)(void *); long value; };
extern "C" Generator *range(long);
extern "C" Generator *range_in(void *, long) asm("range.in_storage");
extern "C" void note(long number) { printf("[%ld]", number); }

static void drain(Generator *numbers) {
    for (numbers->resume(numbers); numbers->resume; numbers->resume(numbers)) printf("%ld ", numbers->value);
    numbers->destroy(numbers);
}

int main() {
    alignas(ALIGN) char storage[SIZE];
    drain(range(2));
    drain(range_in(storage, 3));
}
"#;

#[test]
fn an_object_links_with_the_runtime_library() {
    let mut fixture = Fixture::new();
    fixture.range();
    let mut options = Options::default();
    options.remarks = true;
    let object = fixture.module.finish().unwrap().object(&options).unwrap();
    let frame = &object.report.layouts[0];

    let folder = tempfile::tempdir().unwrap();
    let runtime = coroc::runtime_library(&options).unwrap();
    let files =
        [("main.cpp", DRIVER.as_bytes()), ("range.o", &object.bytes), ("runtime.a", &runtime)];
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let layout = [format!("-DSIZE={}", frame.size), format!("-DALIGN={}", frame.align)];
    let link =
        gnu_tool("g++").current_dir(&folder).args(layout).args(files.map(|it| it.0)).status();
    assert!(link.unwrap().success());
    let output = start(&folder.path().join("a.out")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "0 1 [99]0 1 2 [99]");
}
