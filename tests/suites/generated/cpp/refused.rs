//! Checks that code which coroc cannot compile counts as unknown, and not as unreachable.
//!
//! Each call of `unknown` becomes assembly that no target has. `explain` must then still know every site,
//! and elide none that the call kept on the heap.

use std::collections::BTreeMap;
use std::path::Path;

use coro_tests::{Result, read};

use crate::verdicts;

pub const COMPARED: &str = "sites compared with refused code in their program";

const CALL: &str = "call void @unknown(";
const ASSEMBLY: &str = r#"call void asm sideeffect "no.such.instruction $0", "r,~{memory}"("#;

/// Gives the number of sites that were compared.
pub fn check(ir: &Path) -> Result<u64> {
    let text = read(ir)?;
    if !text.contains(CALL) {
        return Ok(0);
    }
    let changed = ir.with_file_name("refused.ll");
    std::fs::write(&changed, text.replace(CALL, ASSEMBLY)).map_err(|error| error.to_string())?;
    let (with_call, with_assembly) = (sites(ir)?, sites(&changed)?);
    for (site, was_elided) in &with_call {
        match with_assembly.get(site) {
            None => return Err(format!("it hides a site: {site}")),
            Some(true) if !was_elided => return Err(format!("it gets a frame elided: {site}")),
            Some(_) => {}
        }
    }
    Ok(with_call.len() as u64)
}

/// For each site, whether it is elided in any calling context. Contexts are not compared, since the two programs
/// need not be inlined alike.
fn sites(ir: &Path) -> Result<BTreeMap<String, bool>> {
    let mut sites = BTreeMap::new();
    for site in verdicts::explain(ir, &["--as-object"])? {
        let name = format!("{} at line {}", site["coroutine"], site["location"]["line"]);
        *sites.entry(name).or_default() |= site["verdict"] == "elided";
    }
    Ok(sites)
}
