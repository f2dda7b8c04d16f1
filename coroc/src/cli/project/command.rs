//! Takes a build's command apart into its compiler, and the flags that say what the file means.
//!
//! Whatever names an output is dropped, so that running the rest writes nothing into the build's folders.

use std::path::Path;

use super::database::{Entry, real_path};
use crate::cli::system::cause;
use crate::{Error, Result};

/// Response files that nest deeper than this are taken to include themselves.
const DEEPEST_RESPONSE_FILE: usize = 16;

const LAUNCHERS: &[&str] = &["buildcache", "ccache", "distcc", "env", "icecc", "sccache"];
const COMPILERS: &[&str] = &["c++", "cc", "clang", "clang++", "g++", "gcc"];
const CPP_EXTENSIONS: &[&str] = &["C", "CC", "CPP", "CXX", "c++", "cc", "cp", "cpp", "cxx", "ii"];
const MODULE_EXTENSIONS: &[&str] = &["c++m", "ccm", "cppm", "cxxm"];

/// Flags whose value is the next word, which therefore is neither a flag nor an input.
#[rustfmt::skip]
const KEPT_WITH_VALUE: &[&str] = &[
    "-B", "-D", "-F", "-I", "-U", "-Xanalyzer", "-Xassembler", "-Xlinker", "-arch", "-cxx-isystem", "-idirafter",
    "-iframework", "-imacros", "-iprefix", "-iquote", "-isysroot", "-isystem", "-isystem-after", "-ivfsoverlay",
    "-iwithprefix", "-iwithprefixbefore", "-iwithsysroot", "-mllvm", "-resource-dir", "-stdlib++-isystem", "-target",
    "--config", "--define-macro", "--include-directory", "--param", "--std", "--stdlib", "--sysroot",
];
#[rustfmt::skip]
const DROPPED_WITH_VALUE: &[&str] = &[
    "-o", "--output", "-MF", "-MJ", "-MQ", "-MT", "-dependency-file", "-dependency-dot", "-header-include-file",
    "-serialize-diagnostics", "--serialize-diagnostics", "-serialize-diagnostic-file", "-diagnostic-log-file",
    "-gen-cdb-fragment-path", "-module-dependency-dir", "-dumpbase", "-dumpdir", "-fdebug-compilation-dir",
];
const DROPPED: &[&str] = &["-c", "-S", "-E", "-H", "-v", "--", "--coverage", "-fsyntax-only"];
/// Other outputs and their options, and whatever changes the places that debug information gives.
#[rustfmt::skip]
const DROPPED_PREFIXES: &[&str] = &[
    "-o", "--output=", "-M", "--write-", "-save-", "--save-", "-ftime-", "-fproc-stat-report", "-fstack-usage",
    "-ftest-coverage", "-fsave-optimization-record", "-foptimization-record-", "-fmodule-output", "-fdeps-",
    "-fthin-link-bitcode", "-stats-file=", "-R", "-g", "-fdebug-prefix-map=", "-ffile-prefix-map=",
    "-fdebug-compilation-dir=", "-ffile-compilation-dir=",
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CompileCommand {
    pub compiler: String,
    pub flags: Vec<String>,
    /// What `-x` has to say of the file.
    pub language: String,
}

impl CompileCommand {
    /// None if the entry does not compile C++ to code, as those for C and for precompiled headers do not.
    pub fn of(entry: &Entry) -> Result<Option<Self>> {
        let Some((compiler, rest)) = without_launchers(&entry.words).split_first() else {
            return Err(Error::new("its command names no compiler"));
        };
        let mut words = Vec::new();
        expand_response_files(rest, &entry.directory, 0, &mut words)?;
        let mut sorter = Sorter::new(entry);
        sorter.sort(words);
        let Some(language) = sorter.language(compiler) else { return Ok(None) };
        Ok(Some(Self { compiler: compiler.clone(), language, flags: sorter.into_flags() }))
    }
}

fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// `g++`, or the same with a target before it or a version after it.
fn is_compiler(word: &str) -> bool {
    !word.starts_with('-')
        && !word.contains('=')
        && program_name(word).split('-').any(|part| COMPILERS.contains(&part))
}

fn without_launchers(mut words: &[String]) -> &[String] {
    loop {
        words = match words {
            [coroc, cc, rest @ ..] if program_name(coroc) == "coroc" && cc == "cc" => {
                // The launcher's own options come first, and some have values.
                let known = rest.iter().position(|word| is_compiler(word));
                let known = known.filter(|&at| at == 0 || rest[at - 1] != "-x");
                let first_plain = || rest.iter().position(|word| !word.starts_with('-'));
                &rest[known.or_else(first_plain).unwrap_or(rest.len())..]
            }
            [first, rest @ ..] => {
                let is_assignment = first.split_once('=').is_some_and(|(it, _)| !it.contains('/'));
                let is_launcher = LAUNCHERS.contains(&program_name(first))
                    || (!is_compiler(first) && rest.first().is_some_and(|next| is_compiler(next)));
                if !is_assignment && !is_launcher {
                    return words;
                }
                rest
            }
            [] => return words,
        }
    }
}

fn expand_response_files(
    words: &[String],
    directory: &Path,
    depth: usize,
    expanded: &mut Vec<String>,
) -> Result<()> {
    for word in words {
        let Some(name) = word.strip_prefix('@') else {
            expanded.push(word.clone());
            continue;
        };
        let fault = |fault: &str| Error::new(format!("the response file `{name}` {fault}"));
        if depth == DEEPEST_RESPONSE_FILE {
            return Err(fault("includes itself"));
        }
        let text = std::fs::read_to_string(directory.join(name)).map_err(|error| {
            fault(&format!("cannot be read: {}", cause(&error)))
                .with_help("if the build writes it, run the build first")
        })?;
        let inner = shlex::split(&text.replace("\r\n", "\n"));
        let inner = inner.ok_or_else(|| fault("ends inside a quote"))?;
        expand_response_files(&inner, directory, depth + 1, expanded)?;
    }
    Ok(())
}

/// Sorts the words of a command into those that stay and those that go.
struct Sorter<'a> {
    entry: &'a Entry,
    flags: Vec<String>,
    /// The headers that come before the file.
    includes: Vec<String>,
    precompiled: Option<String>,
    /// The `-x` that is in force, and the one that was when the file came.
    latest_language: Option<String>,
    file_language: Option<Option<String>>,
}

impl<'a> Sorter<'a> {
    fn new(entry: &'a Entry) -> Self {
        let (flags, includes, precompiled, latest_language, file_language) = Default::default();
        Self { entry, flags, includes, precompiled, latest_language, file_language }
    }

    fn sort(&mut self, words: Vec<String>) {
        let file = real_path(&self.entry.file);
        let mut words = unwrapped(words).into_iter();
        while let Some(Word { text, through }) = words.next() {
            let mut value = || words.next().map(|word| word.text);
            match text.as_str() {
                "-include" | "--include" => self.includes.extend(value()),
                "-include-pch" => self.precompiled = value(),
                "-x" => self.latest_language = value(),
                // Given straight to the preprocessor, these two take the name of the file.
                "-MD" | "-MMD" if through == Some(PREPROCESSOR) => _ = value(),
                flag if DROPPED_WITH_VALUE.contains(&flag) => _ = value(),
                flag if is_dropped(flag) => {}
                flag if through.is_none() && KEPT_WITH_VALUE.contains(&flag) => {
                    self.flags.extend([Some(text), value()].into_iter().flatten());
                }
                _ if through.is_some() => {
                    self.flags.extend([through.unwrap_or_default().into(), text])
                }
                flag if flag.starts_with("-x") => self.latest_language = Some(flag[2..].into()),
                flag if flag.starts_with('-') => self.flags.push(text),
                input if real_path(&self.entry.directory.join(input)) == file => {
                    self.file_language = Some(self.latest_language.clone());
                }
                // Another source of the same command has an entry of its own.
                input if is_other_input(input) => {}
                _ => self.flags.push(text),
            }
        }
    }

    fn language(&self, compiler: &str) -> Option<String> {
        let stated = self.file_language.as_ref().unwrap_or(&self.latest_language).as_deref();
        let extension = self.entry.file.extension().and_then(|it| it.to_str()).unwrap_or_default();
        let language = match stated.filter(|&language| language != "none") {
            Some(language @ ("c++" | "c++-module" | "c++-cpp-output")) => language,
            Some(_) => return None,
            None if MODULE_EXTENSIONS.contains(&extension) => "c++-module",
            None if CPP_EXTENSIONS.contains(&extension) => "c++",
            None if extension == "c" && program_name(compiler).contains("++") => "c++",
            None => return None,
        };
        Some(language.to_owned())
    }

    /// A precompiled header may be stale, not yet built or another compiler's, so its source takes its place.
    fn into_flags(mut self) -> Vec<String> {
        if let Some(precompiled) = self.precompiled {
            let header = precompiled.rsplit_once('.').map_or("", |(header, _)| header);
            if !self.entry.directory.join(header).is_file() {
                self.flags.extend(["-include-pch".into(), precompiled]);
            } else if !self.includes.iter().any(|include| include == header) {
                self.includes.insert(0, header.to_owned());
            }
        }
        // Clang's driver would look for a `.pch` or `.gch` beside the header. This goes past it.
        for header in self.includes {
            self.flags.extend([FRONT_END.into(), "-include".into(), FRONT_END.into(), header]);
        }
        self.flags
    }
}

const FRONT_END: &str = "-Xclang";
const PREPROCESSOR: &str = "-Xpreprocessor";

struct Word {
    text: String,
    /// The flag that hands it past the driver.
    through: Option<&'static str>,
}

/// Takes words out of `-Xclang`, `-Xpreprocessor` and `-Wp,`, since they can name outputs too.
fn unwrapped(words: Vec<String>) -> Vec<Word> {
    let (mut words, mut plain) = (words.into_iter(), Vec::new());
    while let Some(text) = words.next() {
        if let Some(list) = text.strip_prefix("-Wp,") {
            let through = Some(PREPROCESSOR);
            plain.extend(list.split(',').map(|text| Word { text: text.into(), through }));
        } else if let Some(text) = text.strip_prefix("-Xclang=") {
            plain.push(Word { text: text.into(), through: Some(FRONT_END) });
        } else if let through @ Some(_) = [FRONT_END, PREPROCESSOR].into_iter().find(|&x| x == text)
        {
            plain.extend(words.next().map(|text| Word { text, through }));
        } else {
            plain.push(Word { text, through: None });
        }
    }
    plain
}

fn is_dropped(flag: &str) -> bool {
    DROPPED.contains(&flag) || DROPPED_PREFIXES.iter().any(|prefix| flag.starts_with(prefix))
}

fn is_other_input(word: &str) -> bool {
    let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
    [CPP_EXTENSIONS, MODULE_EXTENSIONS, &["c", "s", "S", "o", "a", "so"]]
        .iter()
        .any(|extensions| extensions.contains(&extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(file: &str, command: &str) -> Option<String> {
        let (directory, words) = (Path::new("/nowhere"), shlex::split(command).unwrap());
        let entry = Entry { directory: directory.into(), file: directory.join(file), words };
        let command = CompileCommand::of(&entry).unwrap()?;
        Some([&[command.compiler][..], &command.flags].concat().join(" "))
    }

    #[test]
    fn launchers_are_skipped() {
        for launcher in [
            "/usr/bin/ccache",
            "env A=/b/cc sccache",
            "/opt/my-wrapper",
            "coroc cc",
            "ccache /bin/coroc cc --max-elided-size 4K --require-elision=cc",
        ] {
            let command = format!("{launcher} /bin/g++-12 -O2 -x c++ -c a.cpp");
            assert_eq!(parse("a.cpp", &command).unwrap(), "/bin/g++-12 -O2", "{launcher}");
        }
        assert_eq!(parse("a.cpp", "coroc cc icpx -x c++ a.cpp").unwrap(), "icpx");
    }

    #[test]
    fn outputs_are_dropped() {
        for outputs in [
            "-o a.o -MD -MT a.o -MF a.d",
            "-oa.o -MMD -MP -MFa.d -MJ a.json",
            "--output a.o -Wp,-MMD,a.d -Wp,-MT,a.o",
            "-Xclang -dependency-file -Xclang a.d -Xpreprocessor -MD -Xpreprocessor a.d",
            "--serialize-diagnostics a.dia -save-temps=obj -ftime-trace -gsplit-dwarf b.cpp",
        ] {
            let command = format!("c++ -I -o -DA {outputs} -Wp,-DB -c a.cpp");
            let expected = "c++ -I -o -DA -Xpreprocessor -DB";
            assert_eq!(parse("a.cpp", &command).unwrap(), expected, "{outputs}");
        }
    }

    #[test]
    fn only_cpp_is_taken() {
        assert!(parse("a.c", "gcc -c a.c").is_none());
        assert!(parse("a.S", "g++ -c a.S").is_none());
        assert!(parse("a.cxx", "g++ -x c++-header -c a.cxx").is_none());
        assert!(parse("a.c", "g++ -c a.c").is_some());
        assert!(parse("a.inc", "gcc -xc++ a.inc -x c b.c").is_some());
    }
}
