//! Symbol names as people read and search them.

mod mangling;

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use wildmatch::WildMatchPattern;

use self::mangling::Arguments;
pub(crate) use self::mangling::template_arguments;

/// A name in a sentence may be this long before its template arguments are left out.
const LONGEST_IN_PROSE: usize = 48;
/// So may any other. A short symbol can stand for a name of exponential length.
const LONGEST: usize = 1 << 14;
/// Lambdas in templates nest deeper than the demangler goes by default.
const MAX_DEMANGLER_DEPTH: u32 = 256;

/// The C++ name with its parameters. Any other name stays as it is.
pub(crate) fn demangle(symbol: &str) -> String {
    readable(symbol, DemangleOptions::new())
}

/// The C++ name without its parameters.
pub(crate) fn without_params(symbol: &str) -> String {
    let name = readable(symbol, DemangleOptions::new().no_params());
    // The demangler leaves the qualifier of a lambda's operator behind.
    name.strip_suffix(" const").map(str::to_owned).unwrap_or(name)
}

/// For the function that clang makes to call one `await_suspend`, the symbol of the coroutine that awaits.
pub(crate) fn wrapped_await_in(symbol: &str) -> Option<&str> {
    Some(symbol.split_once(".__await_suspend_wrapper")?.0)
}

/// A name short enough for a sentence.
pub(crate) fn short(symbol: &str) -> String {
    let name = without_params(symbol);
    if name.len() <= LONGEST_IN_PROSE {
        return name;
    }
    // A lambda's name has its own parameters, and those of the function that it is in.
    let name = without_template_arguments(&name);
    if name.len() <= 2 * LONGEST_IN_PROSE { name } else { without_groups(&name, '(', ')') }
}

/// A function's own name, without its scopes, template arguments and parameters.
pub(crate) fn unqualified(symbol: &str) -> String {
    let name = without_template_arguments(&without_params(symbol));
    let own = name.rsplit("::").next().unwrap_or_default();
    own.trim_end_matches([' ', '&'])
        .trim_end_matches(" const")
        .trim_end_matches("<...>")
        .trim()
        .into()
}

/// A sentence, with each symbol that stands in backquotes made short and readable.
pub(crate) fn demangle_quoted(text: &str) -> String {
    let parts = text.split('`').enumerate();
    let readable =
        parts.map(|(index, part)| if index % 2 == 1 { short(part) } else { part.into() });
    readable.collect::<Vec<_>>().join("`")
}

fn readable(symbol: &str, options: DemangleOptions) -> String {
    let coroutine = wrapped_await_in(symbol);
    let name = cpp_name(symbol, options).unwrap_or_else(|| coroutine.unwrap_or(symbol).to_owned());
    if coroutine.is_some() { name + "::{await_suspend}" } else { name }
}

/// The fullest name that can be had.
fn cpp_name(symbol: &str, options: DemangleOptions) -> Option<String> {
    // The demangler also reads types, and would turn a function named `f` into `float`.
    let mangled = symbol.split('.').next().filter(|name| name.starts_with("_Z"))?;
    let simplified = |arguments| print(&mangling::simplify(mangled, arguments)?, options);
    let name = print(mangled, options)
        .or_else(|| simplified(Arguments::Kept))
        .or_else(|| Some(without_template_arguments(&simplified(Arguments::LeftOut)?)));
    name.map(|name| without_abi_tags(&name)).or_else(|| leading_identifiers(mangled))
}

fn print(mangled: &str, options: DemangleOptions) -> Option<String> {
    struct Bounded(String);
    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() > LONGEST { Err(fmt::Error) } else { Ok(()) }
        }
    }
    let parsing = ParseOptions::default().recursion_limit(MAX_DEMANGLER_DEPTH);
    let options = options.no_return_type().recursion_limit(MAX_DEMANGLER_DEPTH);
    let mut name = Bounded(String::new());
    let symbol = Symbol::new_with_options(mangled, &parsing).ok()?;
    symbol.structured_demangle(&mut name, &options).ok()?;
    Some(name.0)
}

/// Every function that returns a `std::string` has such a tag, which its author never wrote.
fn without_abi_tags(name: &str) -> String {
    let mut pieces = name.split("[abi:");
    let first = pieces.next();
    first.into_iter().chain(pieces.filter_map(|piece| Some(piece.split_once(']')?.1))).collect()
}

/// The qualified name as far as its first template arguments, for a mangling of an unknown form.
fn leading_identifiers(mangled: &str) -> Option<String> {
    let whole = mangled.strip_prefix("_Z")?;
    // A lambda or a local class goes by the function that it is in.
    let mut rest = whole.trim_start_matches('Z');
    let nested = rest.starts_with('N');
    let more = if nested || whole.starts_with('Z') { "::..." } else { "" };
    rest = rest.trim_start_matches(['N', 'K', 'L']);
    let mut parts = Vec::new();
    if let Some(after) = rest.strip_prefix("St") {
        parts.push("std");
        rest = after;
    }
    while let Some(digits) = rest.find(|c: char| !c.is_ascii_digit()).filter(|&digits| digits > 0) {
        let (length, after) = rest.split_at(digits);
        let (identifier, after) = after.split_at_checked(length.parse().ok()?)?;
        parts.push(identifier);
        rest = after;
        if !nested {
            break;
        }
    }
    (!parts.is_empty() && rest.starts_with('I')).then(|| format!("{}<...>{more}", parts.join("::")))
}

pub(crate) fn without_template_arguments(name: &str) -> String {
    without_groups(name, '<', '>')
}

/// Puts `...` for what stands between each outermost pair of these brackets.
fn without_groups(name: &str, open: char, close: char) -> String {
    /// What has brackets that open or close no group, longest first.
    const WORDS: &[&str] = &[
        "(anonymous namespace)",
        "operator<=>",
        "operator<<",
        "operator>>",
        "operator->",
        "operator<",
        "operator>",
        "()",
    ];
    let (mut rest, mut result) = (name, String::new());
    // Between parentheses, as in an expression, `<` and `>` need not pair up.
    let (mut depth, mut parentheses) = (0usize, 0usize);
    while let Some(c) = rest.chars().next() {
        let word = WORDS.iter().find(|word| rest.starts_with(**word));
        let piece;
        (piece, rest) = rest.split_at(word.map_or(c.len_utf8(), |word| word.len()));
        if depth == 0 {
            result.push_str(piece);
        }
        match c {
            _ if word.is_some() => {}
            _ if c == open && parentheses == 0 => {
                if depth == 0 {
                    result.push_str("...");
                    result.push(close);
                }
                depth += 1;
            }
            _ if c == close && parentheses == 0 => depth = depth.saturating_sub(1),
            '(' if depth > 0 => parentheses += 1,
            ')' => parentheses = parentheses.saturating_sub(1),
            _ => {}
        }
    }
    result
}

/// Whether a pattern picks a symbol: it is the symbol itself, or a part of the demangled name.
pub(crate) fn matches(pattern: &str, symbol: &str) -> bool {
    let name = if pattern.contains('(') { demangle(symbol) } else { without_params(symbol) };
    pattern == symbol || occurs_in(pattern, &name)
}

/// `*` stands for any text, and `^` and `$` for the ends of the name.
fn occurs_in(pattern: &str, name: &str) -> bool {
    /// `?` stands for itself, so the wildcard for one character is a code point that no text uses.
    type Glob = WildMatchPattern<'*', { char::MAX }>;
    let (before, pattern) = pattern.strip_prefix('^').map_or(("*", pattern), |rest| ("", rest));
    let (after, pattern) = pattern.strip_suffix('$').map_or(("*", pattern), |rest| ("", rest));
    Glob::new(&format!("{before}{pattern}{after}")).matches(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(demangle("_Z9multiplesi"), "multiples(int)");
        assert_eq!(demangle("_Z9multiplesi.resume"), "multiples(int)");
        assert_eq!(short("_Z9multiplesi"), "multiples");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("count.resume"), "count.resume");
        assert_eq!(demangle("_Z"), "_Z");
    }

    #[test]
    fn unreadable_templates_keep_their_leading_name() {
        assert_eq!(leading_identifiers("_Z4takeITk5RangeiE?").unwrap(), "take<...>");
        assert_eq!(
            leading_identifiers("_ZNSt6ranges4viewI?").unwrap(),
            "std::ranges::view<...>::..."
        );
        assert_eq!(
            leading_identifiers("_ZZNSt5__gen7PromiseI?").unwrap(),
            "std::__gen::Promise<...>::..."
        );
        assert_eq!(leading_identifiers("_ZZ4takeI?").unwrap(), "take<...>::...");
        assert_eq!(leading_identifiers("_Z99short"), None);
    }

    #[test]
    fn names_are_as_their_author_wrote_them() {
        assert_eq!(demangle("_Z5linesB5cxx11i"), "lines(int)");
        assert!(matches("^lines$", "_Z5linesB5cxx11i"));
        assert_eq!(short("_ZZ4mainENK3$_0clEi"), "main::$_0::operator()");
    }

    #[test]
    fn long_names_lose_their_template_arguments() {
        assert_eq!(without_template_arguments("a<b<c>, d>::e<f>"), "a<...>::e<...>");
        assert_eq!(without_template_arguments("a<b>::operator<<"), "a<...>::operator<<");
    }

    #[test]
    fn patterns() {
        for pattern in ["", "*", "tip", "mul*es", "^multiples$", "^m*s$", "s(int)", "_Z9multiplesi"]
        {
            assert!(matches(pattern, "_Z9multiplesi"), "{pattern}");
        }
        for pattern in ["int", "^tip", "tip$", "^multiple$", "es*mul", "_Z9", "^multi*tiples$"] {
            assert!(!matches(pattern, "_Z9multiplesi"), "{pattern}");
        }
        assert!(matches("a?[b]", "a?[b]") && !matches("a?b", "a.b") && !matches("[ab]", "a"));
    }
}
