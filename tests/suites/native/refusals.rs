//! Code that the back end refuses is opaque to the passes.

use coro_tests::process::{finish, succeed};
use coro_tests::{Clang, Result, coroc, tests_dir};
use libtest_mimic::Trial;
use serde_json::Value;

use crate::ways::Way;
use crate::{expect, save};

/// How many functions of `refused/verdicts.cpp` make a coroutine.
const SITES: usize = 10;

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        Trial::test("refusals::verdicts", || Ok(verdicts_allow_for_refused_code()?)),
        Trial::test("refusals::check", || Ok(the_interpreter_stops_at_refused_code()?)),
    ];
    trials.extend(Way::ALL.map(|way| way.trial("refusals", move || is_refused_at_its_line(way))));
    trials
}

/// Each function's name says whether it keeps its coroutine or drops it.
fn verdicts_allow_for_refused_code() -> Result {
    let ir = Clang::v22().ir(&tests_dir().join("native/refused/verdicts.cpp"))?;
    let explained = succeed(coroc().args(["explain", "--format=json"]).arg(ir))?.stdout;
    expect(!explained.contains("coroc.unsupported"), || explained.clone())?;
    expect(explained.contains("the owner goes to inline assembly"), || explained.clone())?;
    let explained: Value = serde_json::from_str(&explained).map_err(|error| error.to_string())?;
    let sites = explained["sites"].as_array().ok_or("no sites")?;
    for site in sites {
        let caller = site["caller"].as_str().ok_or("no caller")?;
        let wanted = if caller.starts_with("keeps_") { "heap" } else { "elided" };
        expect(site["verdict"] == wanted, || format!("not {wanted}: {site:#}"))?;
    }
    expect(sites.len() == SITES, || format!("{} sites, not {SITES}", sites.len()))
}

/// The assembly names a symbol that nothing defines, which is not what is wrong with it.
const REFUSED: &str = r#"declare void @nowhere()
define i32 @main() {
  %status = call i32 asm "call nowhere", "=r"()
  ret i32 %status
}
"#;

fn is_refused_at_its_line(way: Way) -> Result {
    let complaint = match way.run(&[save("refused.ll", REFUSED)?], &[], &[]) {
        Ok(finished) => finished.stderr,
        Err(complaint) => complaint,
    };
    let parts = ["inline assembly (`call nowhere`) is not supported", "refused.ll:3:3"];
    expect(parts.iter().all(|part| complaint.contains(part)), || complaint.clone())
}

fn the_interpreter_stops_at_refused_code() -> Result {
    let stderr = finish(coroc().arg("check").arg(save("refused.ll", REFUSED)?), b"")?.stderr;
    expect(stderr.contains("inline assembly (`call nowhere`)"), || stderr.clone())
}
