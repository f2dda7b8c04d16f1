//! Symbol names as people read and search them.

use cpp_demangle::{DemangleOptions, Symbol};
use wildmatch::WildMatchPattern;

/// A name in a sentence may be this long before its template arguments are left out.
const LONGEST_IN_PROSE: usize = 48;

/// The C++ name with its parameters. Any other name stays as it is.
pub(crate) fn demangle(symbol: &str) -> String {
    demangle_with(symbol, DemangleOptions::new()).unwrap_or_else(|| symbol.to_owned())
}

/// The C++ name without its parameters.
pub(crate) fn without_params(symbol: &str) -> String {
    match demangle_with(symbol, DemangleOptions::new().no_params()) {
        // The demangler leaves the qualifier of a lambda's operator behind.
        Some(name) => name.strip_suffix(" const").unwrap_or(&name).to_owned(),
        None => symbol.to_owned(),
    }
}

/// A name short enough for a sentence.
pub(crate) fn short(symbol: &str) -> String {
    let name = without_params(symbol);
    if name.len() <= LONGEST_IN_PROSE { name } else { without_template_arguments(&name) }
}

/// A sentence, with each symbol that stands in backquotes made short and readable.
pub(crate) fn demangle_quoted(text: &str) -> String {
    let parts = text.split('`').enumerate();
    let readable =
        parts.map(|(index, part)| if index % 2 == 1 { short(part) } else { part.into() });
    readable.collect::<Vec<_>>().join("`")
}

fn demangle_with(symbol: &str, options: DemangleOptions) -> Option<String> {
    // The demangler also reads types, and would turn a function named `f` into `float`.
    let mangled = symbol.split('.').next().filter(|name| name.starts_with("_Z"))?;
    let options = options.no_return_type();
    let demangled = Symbol::new(mangled).ok().and_then(|s| s.demangle_with_options(&options).ok());
    demangled.map(|name| without_abi_tags(&name)).or_else(|| leading_identifiers(mangled))
}

/// Every function that returns a `std::string` has such a tag, which its author never wrote.
fn without_abi_tags(name: &str) -> String {
    let mut pieces = name.split("[abi:");
    let first = pieces.next();
    first.into_iter().chain(pieces.filter_map(|piece| Some(piece.split_once(']')?.1))).collect()
}

/// The qualified name as far as its first template arguments, for the constrained templates that the
/// demangler cannot read.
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

fn without_template_arguments(name: &str) -> String {
    let (mut result, mut depth) = (String::new(), 0usize);
    for c in name.chars() {
        let in_operator = result.trim_end_matches(['<', '>', '-', '=']).ends_with("operator");
        match c {
            '<' if depth == 0 && !in_operator => {
                result.push_str("<...>");
                depth = 1;
            }
            '<' if depth > 0 => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => result.push(c),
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
