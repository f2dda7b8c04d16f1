//! What `explain` says of a program's sites, and how often the coroutines of each idiom are elided.

use std::path::Path;

use coro_tests::process::succeed;
use coro_tests::{Result, coroc};
use serde_json::Value;

use crate::campaign::Counts;
use crate::program::headers;

/// One verdict for each site in each calling context.
pub fn explain(ir: &Path, flags: &[&str]) -> Result<Vec<Value>> {
    let explained = succeed(coroc().args(["explain", "--format=json"]).args(flags).arg(ir))?;
    let explained: Value =
        serde_json::from_str(&explained.stdout).map_err(|error| error.to_string())?;
    Ok(explained["sites"].as_array().ok_or("no sites")?.clone())
}

pub fn count_idioms(body: &str, ir: &Path) -> Result<Counts> {
    let mut counts = Counts::new();
    if headers::used_by(body).next().is_none() {
        return Ok(counts);
    }
    for site in explain(ir, &[])? {
        let coroutine = site["coroutine"].as_str().unwrap_or_default();
        if let Some(header) = headers::used_by(coroutine).next() {
            let verdict = if site["verdict"] == "elided" { "elided" } else { "on the heap" };
            *counts.entry(format!("{}: sites {verdict}", header.subject)).or_default() += 1;
        }
    }
    Ok(counts)
}
