//! Remarks as a SARIF 2.1.0 log, which code review tools show beside the lines.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::sources::{Sources, display_path};
use super::{Severity, grounds, json};
use crate::{Location, Remark};

pub fn log(remarks: &[(&Remark, Severity)], sources: &Sources) -> String {
    let rules: BTreeMap<_, _> = remarks.iter().map(|(remark, _)| grounds(remark)).collect();
    let rules = rules
        .iter()
        .map(|(code, meaning)| json!({ "id": code, "shortDescription": text(meaning) }));
    let results = remarks.iter().map(|&(remark, severity)| result(remark, severity, sources));
    json::pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "coroc",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.collect::<Value>(),
            }},
            "columnKind": "unicodeCodePoints",
            "results": results.collect::<Value>(),
        }],
    }))
}

fn result(remark: &Remark, severity: Severity, sources: &Sources) -> Value {
    let labelled = |at: Option<&Location>, label: &str| {
        let mut location = json!({ "message": text(label) });
        if let Some(at) = at {
            location["physicalLocation"] = physical(at, sources);
        }
        location
    };
    let mut message = remark.message.clone();
    message.extend(remark.help.iter().map(|help| format!("\nhelp: {help}")));
    let mut site = labelled(remark.location.as_ref(), "created here");
    site["logicalLocations"] = json!([{ "fullyQualifiedName": remark.caller, "kind": "function" }]);
    let context = (0..).zip(remark.context.iter().chain(&remark.reached_from)).map(|(id, call)| {
        let mut location = labelled(Some(&call.location), "called from here");
        location["id"] = id.into();
        location
    });
    let mut result = json!({
        "ruleId": grounds(remark).0,
        "level": match severity {
            Severity::Elided => "note",
            Severity::Heap => "warning",
            Severity::Error => "error",
        },
        "message": text(&message),
        "locations": [site],
        "relatedLocations": context.collect::<Value>(),
    });
    if !remark.path.is_empty() {
        let steps = remark
            .path
            .iter()
            .map(|s| json!({ "location": labelled(s.location.as_ref(), &s.note) }));
        result["codeFlows"] =
            json!([{ "threadFlows": [{ "locations": steps.collect::<Value>() }] }]);
    }
    result
}

/// In a SARIF message, braces make placeholders and brackets make links.
fn text(plain: &str) -> Value {
    let escaped =
        plain.replace('{', "{{").replace('}', "}}").replace('[', "\\[").replace(']', "\\]");
    json!({ "text": escaped })
}

fn physical(at: &Location, sources: &Sources) -> Value {
    let mut region = json!({ "startLine": at.line });
    if let Some(before) = (at.column as usize).checked_sub(1) {
        let characters = |line: String| line[..line.floor_char_boundary(before)].chars().count();
        region["startColumn"] =
            (sources.line(&at.file, at.line).map_or(before, characters) + 1).into();
    }
    json!({ "artifactLocation": { "uri": uri(&display_path(&at.file)) }, "region": region })
}

fn uri(path: &str) -> String {
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let encoded =
        path.bytes().map(|byte| match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        });
    std::iter::once(scheme.to_owned()).chain(encoded).collect()
}

#[test]
fn paths_become_uris() {
    assert_eq!(uri("src/a b#é.cpp"), "src/a%20b%23%C3%A9.cpp");
    assert_eq!(uri("/usr/include/c++"), "file:///usr/include/c%2B%2B");
}
