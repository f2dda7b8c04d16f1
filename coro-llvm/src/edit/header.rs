//! The first line of a definition: for a copy, and for the call that asks a copy for its frame's size.

use coro_ir::edits::{Takes, Version};

use super::Result;
use super::syntax::{Applied, extended, split, symbol};

/// The words before a definition's result that say how it is linked.
const LINKING: [&str; 13] = [
    "define",
    "private",
    "internal",
    "available_externally",
    "linkonce",
    "linkonce_odr",
    "weak",
    "weak_odr",
    "dso_local",
    "dso_preemptable",
    "default",
    "hidden",
    "protected",
];

/// The attributes that would be false of the zeros in a question, or in its result.
const PROMISES: [&str; 4] = ["nonnull", "dereferenceable", "range(", "nofpclass("];

pub struct Header<'s> {
    /// The calling convention, the result's attributes, and last its type.
    result: Vec<&'s str>,
    /// Each with its type first and its name last.
    params: Vec<Vec<&'s str>>,
    rest: Vec<&'s str>,
}

impl<'s> Header<'s> {
    pub fn parse(definition: &'s str, takes: Takes) -> Result<Self> {
        let line = definition.lines().next().unwrap_or_default();
        let parts = Applied::parse(line).ok_or_else(|| format!("cannot read `{line}`"))?;
        let words = |text| {
            let mut words = split(text, b' ');
            words.retain(|word| {
                takes != Takes::OwnFrame || !PROMISES.iter().any(|it| word.starts_with(it))
            });
            words
        };
        let (mut result, mut rest) = (words(parts.before), split(parts.after, b' '));
        result.retain(|word| !LINKING.contains(word));
        rest.retain(|&word| word != "comdat" && !word.starts_with("comdat("));
        Ok(Self { result, params: split(parts.list, b',').into_iter().map(words).collect(), rest })
    }

    pub fn of_copy(&self, version: &Version) -> String {
        let more: Vec<String> = match version.takes {
            Takes::OwnFrame => {
                ["storage", "link", "asks"].map(|it| format!("ptr %coroc.{it}")).into()
            }
            Takes::Frames(count) => (0..count).map(|it| format!("ptr %coroc.given.{it}")).collect(),
        };
        let own: Vec<String> = self.params.iter().map(|param| param.join(" ")).collect();
        let (result, name) = (self.result.join(" "), symbol(&version.name));
        let (params, rest) = (extended(&own.join(", "), more), self.rest.join(" "));
        format!("define internal {result} {name}({params}) {rest}\n")
    }

    /// The name of an entry block that has no label.
    pub fn first_free_number(&self) -> usize {
        let number = |param: &Vec<&str>| param.last()?.strip_prefix('%')?.parse::<usize>().ok();
        self.params.iter().filter_map(number).max().map_or(0, |last| last + 1)
    }

    fn result_type(&self) -> &str {
        self.result.last().unwrap_or(&"void")
    }

    pub fn return_of_zero(&self) -> String {
        match self.result_type() {
            "void" => "ret void".into(),
            ty => format!("ret {ty} zeroinitializer"),
        }
    }

    pub fn attribute_group(&self) -> Option<&'s str> {
        self.rest.iter().copied().find(|word| word.starts_with('#'))
    }

    /// Has the copy `name` store its answer at `%{answer}`. `ending` follows the call's arguments.
    pub fn question(&self, name: &str, answer: &str, ending: &str) -> String {
        let (mut text, mut args) = (String::new(), Vec::new());
        for (position, param) in self.params.iter().enumerate() {
            let unnamed = param.split_last().map_or(&[][..], |(_, rest)| rest);
            let in_memory = |word: &&'s str| {
                let ty = word.strip_prefix("sret(").or_else(|| word.strip_prefix("byval("))?;
                ty.strip_suffix(')')
            };
            let mut value = "zeroinitializer".to_owned();
            if let Some(ty) = unnamed.iter().find_map(in_memory) {
                let align = unnamed.iter().skip_while(|&&word| word != "align").nth(1);
                let align = align.map(|bytes| format!(", align {bytes}")).unwrap_or_default();
                value = format!("%{answer}.{position}");
                text += &format!("  {value} = alloca {ty}{align}\n");
            }
            args.push(format!("{} {value}", unnamed.join(" ")));
        }
        let (name, result) = (symbol(name), self.result.join(" "));
        let args = extended(
            &args.join(", "),
            [format!("ptr %{answer}"), "ptr null".into(), format!("ptr {name}")],
        );
        let unused = match self.result_type() {
            "void" => String::new(),
            _ => format!("%{answer}.unused = "),
        };
        text + &format!("  {unused}call {result} {name}({args}) {ending}\n")
    }
}
