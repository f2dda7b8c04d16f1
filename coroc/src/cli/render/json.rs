//! Remarks and layouts for programs. Every field here is a promise; docs/diagnostics.md lists them.

use serde_json::{Value, json};

use super::sources::display_path;
use super::{Severity, frame, is_command};
use crate::{Call, Field, FieldKind, FrameLayout, Location, Reason, Remark, Verdict};

const SCHEMA: u32 = 1;

pub fn sites(remarks: &[(&Remark, Severity)]) -> String {
    let (mut sites, mut exports) = (Vec::new(), Vec::new());
    for &(remark, severity) in remarks {
        // Every element of `sites` is a call.
        let list =
            if remark.reason() == Some(Reason::Exported) { &mut exports } else { &mut sites };
        list.push(site(remark, severity));
    }
    pretty(&json!({ "schema": SCHEMA, "sites": sites, "exports": exports }))
}

pub fn frames(layouts: &[FrameLayout]) -> String {
    pretty(&json!({ "schema": SCHEMA, "frames": layouts.iter().map(layout).collect::<Vec<_>>() }))
}

/// JSON lets strings hold some characters that a terminal obeys. Escaped, they mean the same.
pub(super) fn pretty(value: &Value) -> String {
    let mut text = String::new();
    for c in format!("{value:#}\n").chars() {
        match c != '\n' && is_command(c) {
            true => text += &format!("\\u{:04x}", u32::from(c)),
            false => text.push(c),
        }
    }
    text
}

fn location(at: Option<&Location>) -> Value {
    at.map(|at| json!({ "file": display_path(&at.file), "line": at.line, "column": at.column }))
        .into()
}

fn call(call: &Call) -> Value {
    json!({ "function": call.function, "location": location(Some(&call.location)) })
}

fn calls(calls: &[Call]) -> Value {
    calls.iter().map(call).collect()
}

fn site(remark: &Remark, severity: Severity) -> Value {
    let (verdict, placement, proof) = match remark.verdict {
        Verdict::Elided { placement, proof } => ("elided", placement.code(), Some(proof.code())),
        Verdict::Heap { .. } => ("heap", "heap", None),
    };
    let path = remark.path.iter().map(|step| {
        json!({
            "location": location(step.location.as_ref()),
            "note": step.note,
            "called_from": calls(&step.called_from),
        })
    });
    json!({
        "coroutine": remark.coroutine,
        "symbol": remark.symbol,
        "caller": remark.caller,
        "local_copy": remark.is_for_local_copy,
        "location": location(remark.location.as_ref()),
        "context": calls(&remark.context),
        "reached_from": remark.reached_from.as_ref().map(call),
        "verdict": verdict,
        "placement": placement,
        "proof": proof,
        "post_dominance": remark.by_post_dominance,
        "reason": remark.reason().map(|reason| reason.code()),
        "inconclusive": remark.inconclusive,
        "error": severity.is_error(),
        "message": remark.message,
        "frame": remark.frame.map(|frame| json!({ "size": frame.size, "align": frame.align })),
        "path": path.collect::<Value>(),
        "stopped_at": remark.stopped_at.as_ref().map(call),
        "help": remark.help,
    })
}

fn layout(layout: &FrameLayout) -> Value {
    let fields = layout.fields.iter().zip(frame::shared(layout));
    json!({
        "coroutine": layout.coroutine,
        "symbol": layout.symbol,
        "local_copy": layout.is_local_copy,
        "size": layout.size,
        "align": layout.align,
        "padding": frame::padding(layout).iter().map(|gap| gap.end - gap.start).sum::<u64>(),
        "suspends": layout.suspends.iter().map(|at| location(at.as_ref())).collect::<Value>(),
        "fields": fields.map(|(each, is_shared)| field(each, is_shared)).collect::<Value>(),
    })
}

fn field(field: &Field, is_shared: bool) -> Value {
    let (kind, ty, child) = match &field.kind {
        FieldKind::Resume => ("resume", None, None),
        FieldKind::Destroy => ("destroy", None, None),
        FieldKind::Promise => ("promise", None, None),
        FieldKind::State => ("state", None, None),
        FieldKind::Value { ty } => ("value", Some(ty), None),
        FieldKind::Slot => ("slot", None, None),
        FieldKind::Child { coroutine, .. } => ("child", None, Some(coroutine)),
    };
    json!({
        "offset": field.offset,
        "size": field.size,
        "align": field.align,
        "kind": kind,
        "type": ty,
        "coroutine": child,
        "name": field.name,
        "across": field.across,
        "shared": is_shared,
    })
}
