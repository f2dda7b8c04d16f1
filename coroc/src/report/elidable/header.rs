//! Reads how a C++ file declares one class, from its tokens alone. No macro is expanded.

use std::io::Read;

/// A larger file is not read to its end. Single-header libraries stay well below this.
const MAX_BYTES: u64 = 4 << 20;
/// How many tokens of attributes and macros may stand between `class` and its name, or make up a template's head.
const MAX_ATTRIBUTE_TOKENS: usize = 24;
const MAX_HEAD_TOKENS: usize = 512;

/// The words of a template parameter that need no earlier declaration.
const KEYWORDS: &[&str] = &[
    "class", "typename", "template", "auto", "bool", "char", "short", "int", "long", "signed",
    "unsigned", "const", "<", ">", ",", ".", "*", "&",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Namespace,
    InlineNamespace,
    Anonymous,
    Class,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Parameter {
    /// It can be declared anywhere with this text.
    SelfContained(String),
    /// It has a concept or a type with a name of its own.
    Named,
    /// It names another parameter, or the template has a `requires` clause.
    Dependent,
}

pub(super) struct Header {
    /// Each with its line.
    tokens: Vec<(String, u32)>,
    /// The `class` or `struct` of the definition.
    key: usize,
}

/// Whether a location's file is the IR itself, as it is without debug information.
pub(super) fn is_ir(path: &str) -> bool {
    path.to_lowercase().ends_with(".ll") || path.starts_with('<')
}

impl Header {
    /// None unless the file defines the class. Of several by that name it takes the last one before `line`.
    pub fn read(path: &str, class: &str, line: u32) -> Option<Self> {
        // Opening a pipe could block.
        if is_ir(path) || !std::fs::metadata(path).ok()?.is_file() {
            return None;
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
        Self::parse(&String::from_utf8_lossy(&bytes), class, line)
    }

    fn parse(text: &str, class: &str, line: u32) -> Option<Self> {
        let header = Self { tokens: tokens(text), key: 0 };
        let keys: Vec<usize> = header.heads(class, &["{", ":", "final", "<"]).collect();
        let key = *keys.iter().rfind(|&&key| header.tokens[key].1 <= line).or(keys.first())?;
        Some(Self { key, ..header })
    }

    fn word(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |(word, _)| word)
    }

    /// The `class` or `struct` of each place that declares this name and goes on with one of `followers`.
    fn heads(&self, name: &str, followers: &[&str]) -> impl Iterator<Item = usize> {
        let named = (0..self.tokens.len())
            .filter(move |&at| self.word(at) == name && followers.contains(&self.word(at + 1)));
        named.filter_map(|at| {
            let before = (at.saturating_sub(MAX_ATTRIBUTE_TOKENS)..at).rev();
            before
                .take_while(|&it| {
                    ![";", "{", "}", ":", "<", ">", "=", "friend"].contains(&self.word(it))
                })
                .find(|&it| matches!(self.word(it), "class" | "struct"))
                .filter(|&key| {
                    !matches!(self.word(key.wrapping_sub(1)), "friend" | "template" | "enum")
                })
        })
    }

    /// A specialisation does not take the attributes of its template.
    pub fn specialises(&self, class: &str) -> bool {
        self.heads(class, &["<"]).next().is_some()
    }

    /// What the scope of this name is, if the file spells it out before the class.
    pub fn scope(&self, name: &str) -> Option<Scope> {
        let mut found = None;
        for keyword in (0..self.key).filter(|&at| self.word(at) == "namespace") {
            let path = (keyword + 1..self.key).take(MAX_ATTRIBUTE_TOKENS);
            let end = path.clone().find(|&at| matches!(self.word(at), "{" | ";" | "="));
            let Some(end) = end.filter(|&end| self.word(end) == "{") else { continue };
            let Some(at) = (keyword + 1..end).find(|&at| self.word(at) == name) else { continue };
            if self.word(at - 1) == "inline" || self.word(keyword.wrapping_sub(1)) == "inline" {
                return Some(Scope::InlineNamespace);
            }
            found = Some(Scope::Namespace);
        }
        found.or_else(|| self.heads(name, &["{", ":", "final"]).next().map(|_| Scope::Class))
    }

    /// None if the class is not seen to be a template.
    pub fn parameters(&self) -> Option<Vec<Parameter>> {
        let before = (self.key.saturating_sub(MAX_HEAD_TOKENS)..self.key).rev();
        let statement = before.take_while(|&at| !matches!(self.word(at), ";" | "{" | "}"));
        let start = statement.filter(|&at| self.word(at) == "template").last();
        // The braces of a `requires` expression end the search early.
        let Some(start) = start else {
            let is_constrained = self.word(self.key.wrapping_sub(1)) == "}"
                && (self.key.saturating_sub(MAX_HEAD_TOKENS)..self.key)
                    .any(|at| self.word(at) == "requires" && self.word(at + 1) == "requires");
            return is_constrained.then(|| vec![Parameter::Dependent]);
        };
        let mut written = vec![Vec::new()];
        let (mut angles, mut parentheses, mut in_default) = (0, 0, false);
        for at in start + 2..self.key {
            match self.word(at) {
                "(" => parentheses += 1,
                ")" => parentheses -= 1,
                _ if parentheses > 0 => {}
                ">" if angles == 0 && at + 1 == self.key => return Some(classify(&written)),
                ">" if angles == 0 => break,
                ">" => angles -= 1,
                "<" => angles += 1,
                "=" if angles == 0 => in_default = true,
                "," if angles == 0 => {
                    in_default = false;
                    written.push(Vec::new());
                    continue;
                }
                _ => {}
            }
            written.last_mut()?.extend((!in_default).then(|| self.word(at)));
        }
        Some(vec![Parameter::Dependent])
    }
}

fn classify(parameters: &[Vec<&str>]) -> Vec<Parameter> {
    let is_keyword = |word: &&str| KEYWORDS.contains(word);
    let names: Vec<&str> = parameters
        .iter()
        .filter_map(|words| words.last().copied().filter(|it| words.len() > 1 && !is_keyword(it)))
        .collect();
    let one = |words: &Vec<&str>| {
        // A parameter's own name follows a keyword, and ends the parameter.
        let is_own_name = |at: usize| {
            at > 0
                && !is_keyword(&words[at])
                && !matches!(words[at - 1], "<" | "," | "::")
                && matches!(words.get(at + 1), None | Some(&("," | ">")))
        };
        let kept: Vec<&str> =
            (0..words.len()).filter(|&at| !is_own_name(at)).map(|at| words[at]).collect();
        if kept.iter().all(is_keyword) {
            let text = kept.join(" ").replace(" .", ".").replace("< ", "<");
            Parameter::SelfContained(
                text.replace(" >", ">").replace(" ,", ",").replace("typename", "class"),
            )
        } else if kept.iter().any(|word| names.contains(word)) {
            Parameter::Dependent
        } else {
            Parameter::Named
        }
    };
    parameters.iter().map(one).collect()
}

/// Words, `::` and single marks, without comments, strings and directives.
fn tokens(text: &str) -> Vec<(String, u32)> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut rest, mut line, mut tokens) = (text, 1, Vec::new());
    while let Some(first) = rest.chars().next() {
        let through = |end: &str, from: usize| {
            rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
        };
        let (length, is_token) = match first {
            '/' if rest.starts_with("//") => (through("\n", 2), false),
            '/' if rest.starts_with("/*") => (through("*/", 2), false),
            '#' => {
                let mut ends = rest.match_indices('\n').map(|(at, _)| at);
                let end = ends.find(|&at| !rest[..at].trim_end_matches('\r').ends_with('\\'));
                (end.unwrap_or(rest.len()), false)
            }
            '"' => (rest[1..].find(['"', '\n']).map_or(rest.len(), |at| at + 2), false),
            ':' if rest.starts_with("::") => (2, true),
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        let piece;
        (piece, rest) = rest.split_at(length);
        tokens.extend(is_token.then(|| (piece.to_owned(), line)));
        line += piece.matches('\n').count() as u32;
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parameters(text: &str) -> Option<Vec<Parameter>> {
        Header::parse(text, "Task", 1).unwrap().parameters()
    }

    #[test]
    fn parameters_lose_their_names_and_defaults() {
        let text = "template <typename T = A<B, C>, bool = (1 > 2), template <class U, int> class V,
                    std::size_t N = 1, auto... Rest> class API [[nodiscard(\"a; b\")]] Task final {};";
        let plain = |text: &str| Parameter::SelfContained(text.to_owned());
        let template = plain("template <class, int> class");
        let expected =
            [plain("class"), plain("bool"), template, Parameter::Named, plain("auto...")];
        assert_eq!(parameters(text).unwrap(), expected);
        assert_eq!(parameters("template <class T> void f(); struct Task {};"), None);
    }

    #[test]
    fn constraints_and_dependent_parameters_are_noticed() {
        for text in [
            "template <class T> requires Small<T> class Task {};",
            "template <class T> requires requires (T t) { t.f(); } class Task {};",
            "template <class T, T Value> class Task {};",
        ] {
            assert!(parameters(text).unwrap().contains(&Parameter::Dependent), "{text}");
        }
    }

    #[test]
    fn comments_and_directives_are_no_code() {
        let text = "// inline namespace a {\n#define X \\\n inline namespace a {\n/* struct b { */\n\
                    namespace a::inline b { struct c { class Task {}; }; }";
        let header = Header::parse(text, "Task", 1).unwrap();
        let scopes = ["a", "b", "c", "d"].map(|name| header.scope(name));
        assert_eq!(
            scopes,
            [Some(Scope::Namespace), Some(Scope::InlineNamespace), Some(Scope::Class), None]
        );
    }

    #[test]
    fn any_text_is_read_without_a_panic() {
        let text = "é\"é/*é*/ namespace a { template <class é, (>> struct Task : é { #\\\n\"";
        for (end, _) in text.char_indices() {
            for (start, _) in text[..end].char_indices() {
                if let Some(header) = Header::parse(&text[start..end], "Task", 0) {
                    _ = (header.parameters(), header.scope("a"), header.specialises("Task"));
                }
            }
        }
    }
}
