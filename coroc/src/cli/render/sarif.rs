//! Remarks as a SARIF 2.1.0 log, which code review tools show beside the lines.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hasher;

use serde_json::{Value, json};

use super::excerpt::span;
use super::sources::{Kind, Sources, display_path};
use super::{Severity, grounds, json, rules};
use crate::cli::identity::Identity;
use crate::{Location, Remark};

/// `input` stands for the place of a remark that has none. `gaps` says what the remarks do not cover.
pub fn log(
    remarks: &[(&Remark, Severity)],
    input: &str,
    gaps: &[String],
    sources: &Sources,
) -> String {
    let examples: BTreeMap<_, _> = remarks.iter().map(|&(it, _)| (grounds(it).0, it)).collect();
    let mut occurrences = HashMap::<u64, u32>::new();
    let mut results = Vec::new();
    for &(remark, severity) in remarks {
        let mut result = result(remark, severity, input, sources);
        result["ruleIndex"] = examples.keys().position(|&code| code == grounds(remark).0).into();
        let hash = fingerprint(remark);
        let occurrence = *occurrences.entry(hash).and_modify(|count| *count += 1).or_insert(1);
        // GitHub reads no other key.
        result["partialFingerprints"] =
            json!({ "primaryLocationLineHash": format!("{hash:016x}:{occurrence}") });
        results.push(result);
    }
    let notifications = gaps.iter().map(|gap| json!({ "level": "error", "message": text(gap) }));
    json::pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "coroc",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": examples.into_values().map(rule).collect::<Value>(),
            }},
            "invocations": [{
                "executionSuccessful": gaps.is_empty(),
                "toolExecutionNotifications": notifications.collect::<Value>(),
            }],
            "columnKind": "unicodeCodePoints",
            "results": results,
        }],
    }))
}

/// The rule of this remark, in words that fit all of its results.
fn rule(remark: &Remark) -> Value {
    let (code, meaning) = grounds(remark);
    let description = format!("{meaning} {}", rules::consequence(remark.verdict));
    let usual = if remark.is_elided() { Severity::Elided } else { Severity::Heap };
    json!({
        "id": code,
        "shortDescription": text(meaning),
        "fullDescription": text(&description),
        "help": text(rules::advice(remark.verdict)),
        "defaultConfiguration": { "level": level(usual) },
        "properties": { "tags": ["performance"] },
    })
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Elided => "note",
        Severity::Heap => "warning",
        Severity::Error | Severity::New => "error",
    }
}

/// It is the same wherever the site's lines move to, and in every checkout. FNV, unlike the standard library's hash,
/// is also the same in every release.
fn fingerprint(remark: &Remark) -> u64 {
    let Identity { file, callers, coroutine } = Identity::of(remark);
    let path = file.map(display_path).filter(|path| !path.starts_with('/')).unwrap_or_default();
    let mut hasher = fnv::FnvHasher::default();
    hasher.write([&path, &callers, &coroutine, grounds(remark).0].join("\t").as_bytes());
    hasher.finish()
}

/// Where the result is shown. Only a file of the repository can be annotated, so one of those goes first.
fn primary_location(remark: &Remark) -> Option<&Location> {
    let calls = remark.context.iter().chain(&remark.reached_from).map(|call| &call.location);
    let mut steps = remark.path.iter().filter_map(|step| step.location.as_ref());
    let mut places = remark.location.iter().chain(calls);
    let inside = places.clone().find(|at| !display_path(&at.file).starts_with('/'));
    inside.or_else(|| places.next()).or_else(|| steps.next())
}

fn result(remark: &Remark, severity: Severity, input: &str, sources: &Sources) -> Value {
    let start_of_input = Location { file: input.to_owned(), line: 1, column: 0 };
    let primary = primary_location(remark).unwrap_or(&start_of_input);
    let labelled = |at: Option<&Location>, label: &str| json!({ "message": text(label), "physicalLocation": physical(at.unwrap_or(primary), sources) });
    let mut message = remark.message.clone();
    let helps = remark.help.iter().flat_map(|help| help.lines());
    message.extend(helps.map(|help| format!("\nhelp: {help}")));

    let creation = remark.path.first().map_or("created here", |step| &step.note);
    let moved = remark.location.as_ref().filter(|&at| at != primary);
    let mut site = labelled(None, if moved.is_some() { "called from here" } else { creation });
    site["logicalLocations"] = json!([{ "fullyQualifiedName": remark.caller, "kind": "function" }]);
    let calls = remark.context.iter().chain(&remark.reached_from);
    let calls = calls.map(|call| (&call.location, "called from here"));
    let others = moved.map(|at| (at, creation)).into_iter().chain(calls);
    let related = (0..).zip(others).map(|(id, (at, label))| {
        let mut location = labelled(Some(at), label);
        location["id"] = id.into();
        location
    });
    let mut result = json!({
        "ruleId": grounds(remark).0,
        "level": level(severity),
        "message": text(&message),
        "locations": [site],
        "relatedLocations": related.collect::<Value>(),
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

/// In a SARIF message, braces make placeholders. Brackets are escaped only in the text of a link, and we make none.
fn text(plain: &str) -> Value {
    json!({ "text": plain.replace('{', "{{").replace('}', "}}") })
}

/// The region is what an excerpt underlines, or one character if the line is not at hand.
fn physical(at: &Location, sources: &Sources) -> Value {
    let number = at.line.max(1);
    let (start, end) = match sources.line(&at.file, number) {
        Some(line) => {
            let bytes = span(&line, at.column, sources.kind(&at.file) == Kind::Ir);
            (line[..bytes.start].chars().count(), line[..bytes.end].chars().count())
        }
        None => (at.column.saturating_sub(1) as usize, at.column.max(1) as usize),
    };
    json!({
        "artifactLocation": { "uri": uri(&display_path(&at.file)) },
        "region": { "startLine": number, "startColumn": start + 1, "endLine": number, "endColumn": end + 1 },
    })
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
