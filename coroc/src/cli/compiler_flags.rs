//! Meets the habits of people who come from a C++ compiler's command line.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// C++ compilers spell `-std=` with one dash, which clap would read as three short flags.
pub fn with_long_std(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut args: Vec<OsString> = args.collect();
    // What follows `cc` is the compiler's own.
    let is_word =
        |pair: &&[OsString]| pair[0] != "--color" && !pair[1].as_encoded_bytes().starts_with(b"-");
    if args.windows(2).find(is_word).is_some_and(|pair| pair[1] == "cc") {
        return args;
    }
    let mut is_value = false;
    for arg in args.iter_mut().take_while(|arg| *arg != "--") {
        let is_std = arg.to_str().filter(|text| *text == "-std" || text.starts_with("-std="));
        if let Some(text) = is_std.filter(|_| !is_value) {
            *arg = format!("-{text}").into();
        }
        is_value = arg == "--cxxflag";
    }
    args
}

/// Improves the error for an unknown flag. For `-Wall`, clap itself names only `-W`, and advises passing it as a file.
pub fn with_tips(mut error: clap::Error, args: &[OsString]) -> clap::Error {
    let (ErrorKind::UnknownArgument, Some(ContextValue::String(start)), None) =
        (error.kind(), error.get(ContextKind::InvalidArg), error.get(ContextKind::SuggestedArg))
    else {
        return error;
    };
    let words: Vec<&str> = args.iter().filter_map(|arg| arg.to_str()).collect();
    let is_culprit = |pair: &&[&str]| pair[0] != "--cxxflag" && pair[1].starts_with(start);
    let pair = words.windows(2).find(is_culprit).filter(|_| start.starts_with('-'));
    let Some(&[_, flag]) = pair else { return error };
    let is_in = |subcommands: &[&str]| words.get(1).is_some_and(|word| subcommands.contains(word));
    let mut tips = Vec::new();
    if is_in(&["run", "check", "build", "explain", "layout", "graph", "opt"]) {
        tips.push(format!("if it is for clang, write '--cxxflag={flag}'").into());
    }
    if is_in(&["run", "check"]) {
        tips.push("if it is for the program, put it last, after '--'".into());
    }
    error.insert(ContextKind::InvalidArg, ContextValue::String(flag.to_owned()));
    error.remove(ContextKind::Suggested);
    if !tips.is_empty() {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    }
    error
}
