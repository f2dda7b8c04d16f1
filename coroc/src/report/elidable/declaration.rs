//! Writes a declaration of a class that can come before the header that defines it.
//!
//! It has to agree with the definition in ways that the IR does not record: which namespaces are inline, and whether
//! a template parameter is `auto`, a template or constrained. So the header is read where debug information names it.
//! Otherwise the template arguments in the symbols stand in for the parameters.

use std::fmt;

use coro_ir::{Loc, Module, Name};

use super::ATTRIBUTE;
use super::header::{Header, Parameter, Scope};
use crate::names;

/// How many files may be read in search of one definition.
const MAX_FILES: usize = 8;
const ANONYMOUS: &str = "(anonymous namespace)";

/// A class, or all the instances of a class template.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Class {
    scopes: Vec<String>,
    name: String,
    /// `class` or `struct`.
    key: String,
}

#[derive(Clone)]
pub(super) struct Declaration {
    pub text: String,
    /// Whether some part of it was not seen in the header.
    pub is_guess: bool,
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scopes.iter().try_for_each(|scope| write!(f, "{scope}::"))?;
        f.write_str(&self.name)
    }
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

impl Class {
    /// Reads LLVM's name for a type, such as `class.app::Task.3`.
    pub fn parse(llvm_name: &str) -> Option<Self> {
        let (key, path) = llvm_name.split_once('.')?;
        let path = names::without_template_arguments(path.split('.').next()?);
        let mut scopes: Vec<String> = path.split("::").map(str::to_owned).collect();
        let name = scopes.pop().filter(|name| is_identifier(name))?;
        ["class", "struct"].contains(&key).then(|| Self { scopes, name, key: key.to_owned() })
    }

    /// How a symbol spells the first `count` parts of the qualified name.
    fn mangled(&self, count: usize) -> String {
        let parts = self.scopes.iter().chain([&self.name]).take(count).enumerate();
        let spelled = parts.map(|(index, part)| match part.as_str() {
            "std" if index == 0 => "St".to_owned(),
            ANONYMOUS => "12_GLOBAL__N_1".to_owned(),
            _ => format!("{}{part}", part.len()),
        });
        spelled.collect()
    }

    /// None if no declaration can come first: for a member of a class or a function, or a template that is
    /// specialised or whose parameters need other declarations.
    pub fn declaration(&self, functions: &[(Name, Loc)], ir: &Module) -> Option<Declaration> {
        let own_name = format!("{}{}", self.name.len(), self.name);
        let path = self.mangled(self.scopes.len() + 1);
        let mut users: Vec<_> = functions.iter().filter(|it| it.0.contains(&own_name)).collect();
        users.sort_by_key(|(symbol, _)| member_of(symbol, &path).is_none());
        // A redeclaration may not add an ABI tag, and LLVM's name for a local class leaves its function out.
        let is_tagged = |symbol| member_of(symbol, &path).is_some_and(|it| it.starts_with('B'));
        let is_local =
            |symbol: &str| symbol.starts_with("_ZZ") && symbol.contains(&format!("EN{path}"));
        if users.first().is_some_and(|(symbol, _)| is_tagged(symbol))
            || (users.iter().all(|(symbol, _)| member_of(symbol, &path).is_none())
                && users.iter().any(|(symbol, _)| is_local(symbol)))
        {
            return None;
        }
        let arguments = users.iter().find_map(|it| names::template_arguments(&it.0, &path));
        let header = self.header(&users, ir);
        if header.as_ref().is_some_and(|header| header.specialises(&self.name)) {
            return None;
        }

        let mut is_guess = false;
        let mut text = format!("{} {ATTRIBUTE} {};", self.key, self.name);
        let written = header.as_ref().and_then(Header::parameters);
        if written.is_some() || arguments.is_some() {
            is_guess = written.is_none();
            let parameters = parameters(written, &arguments.unwrap_or_default())?;
            text = format!("template <{parameters}> {text}");
        }
        for (index, name) in self.scopes.iter().enumerate().rev() {
            let seen = header.as_ref().and_then(|header| header.scope(name));
            let scope = match seen {
                _ if name == ANONYMOUS => Scope::Anonymous,
                Some(scope) => scope,
                None if !is_identifier(name) || is_class(&self.mangled(index + 1), functions) => {
                    Scope::Class
                }
                None if index == 0 => Scope::Namespace,
                None => {
                    // What a macro opens is usually inline if it is named for a version.
                    is_guess = true;
                    let is_version = name.contains(|c: char| c.is_ascii_digit());
                    if is_version { Scope::InlineNamespace } else { Scope::Namespace }
                }
            };
            text = match scope {
                Scope::Class => return None,
                Scope::Anonymous => format!("namespace {{ {text} }}"),
                Scope::Namespace => format!("namespace {name} {{ {text} }}"),
                Scope::InlineNamespace => format!("inline namespace {name} {{ {text} }}"),
            };
        }
        Some(Declaration { text, is_guess })
    }

    /// The first file of these functions that defines the class.
    fn header(&self, users: &[&(Name, Loc)], ir: &Module) -> Option<Header> {
        let mut tried = Vec::new();
        for (_, loc) in users {
            let Some(file) = loc.file.expand().filter(|file| !tried.contains(file)) else {
                continue;
            };
            tried.push(file);
            let header = Header::read(ir.file_name(file), &self.name, loc.line);
            if header.is_some() || tried.len() == MAX_FILES {
                return header;
            }
        }
        None
    }
}

/// What follows the scope in the symbol of one of its members.
fn member_of<'a>(symbol: &'a str, scope: &str) -> Option<&'a str> {
    symbol.strip_prefix("_ZN")?.trim_start_matches(['V', 'K', 'R', 'O']).strip_prefix(scope)
}

/// Only a class has a constructor or a destructor.
fn is_class(scope: &str, functions: &[(Name, Loc)]) -> bool {
    let mut members = functions.iter().filter_map(|(symbol, _)| member_of(symbol, scope));
    members.any(|member| ["C1", "C2", "D1", "D2"].iter().any(|code| member.starts_with(code)))
}

fn parameters(written: Option<Vec<Parameter>>, arguments: &[String]) -> Option<String> {
    let spelled: Option<Vec<String>> = match written {
        None => arguments.iter().map(|argument| parameter_for(argument)).collect(),
        Some(written) => {
            let spell = |(index, parameter)| match parameter {
                Parameter::SelfContained(text) => Some(text),
                // An alias such as `std::size_t` is the built-in type that it stands for.
                Parameter::Named => arguments
                    .get(index)
                    .filter(|argument: &&String| argument.trim_start_matches('J').starts_with('L'))
                    .and_then(|argument| parameter_for(argument)),
                Parameter::Dependent => None,
            };
            written.into_iter().enumerate().map(spell).collect()
        }
    };
    Some(spelled?.join(", "))
}

/// The plainest parameter that takes this mangled argument. None for a value of a type that is not built in.
fn parameter_for(argument: &str) -> Option<String> {
    let (first, dots) = argument.strip_prefix('J').map_or((argument, ""), |first| (first, "..."));
    let kind = match first.as_bytes() {
        [b'L', code, ..] => match code {
            b'b' => "bool",
            b'c' => "char",
            b'a' => "signed char",
            b'h' => "unsigned char",
            b's' => "short",
            b't' => "unsigned short",
            b'i' => "int",
            b'j' => "unsigned",
            b'l' => "long",
            b'm' => "unsigned long",
            b'x' => "long long",
            b'y' => "unsigned long long",
            _ => return None,
        },
        [b'X', ..] | [b'3', b'.', ..] => return None,
        _ => "class",
    };
    Some(format!("{kind}{dots}"))
}
