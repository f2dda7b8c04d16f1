//! Finds shared libraries as a linker and the dynamic loader would, and symbols in them.

use std::ffi::{CString, OsStr};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Once;

use coro_ir::{Linkage, Module, SymbolData};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use rustc_hash::FxHashMap;

use super::images::{self, ThreadLocalIndex};
use super::thread_locals;
use crate::{Error, Options, program};

/// The installed file for each `-lNAME` whose `libNAME.so` may be missing, or only in a compiler's own folders.
const SYSTEM_LIBRARIES: [(&str, &str); 11] = [
    ("c", "libc.so.6"),
    ("pthread", "libc.so.6"),
    ("dl", "libc.so.6"),
    ("rt", "libc.so.6"),
    ("util", "libc.so.6"),
    ("m", "libm.so.6"),
    ("atomic", "libatomic.so.1"),
    ("gcc", "libgcc_s.so.1"),
    ("gcc_s", "libgcc_s.so.1"),
    ("stdc++", "libstdc++.so.6"),
    ("c++", "libc++.so.1"),
];
/// How much of a library is read to see whether it is a linker script. The scripts that stand for libraries are short.
const MAX_SCRIPT_SIZE: u64 = 4096;

#[derive(Default)]
pub(crate) struct Libraries {
    host: FxHashMap<String, usize>,
    /// One record for each imported thread-local. Generated code holds their addresses.
    #[expect(clippy::vec_box, reason = "the records must not move")]
    thread_locals: Vec<Box<ThreadLocalIndex>>,
}

impl Libraries {
    /// A library stays loaded: its code may still be called by a thread or an exit handler.
    pub fn load(module: &Module, options: &Options) -> Result<Self, Error> {
        if program::is_cxx(module) {
            match &options.cxx_library {
                Some(path) => open_file(path)?,
                None if program::uses_libcxx(module) => open_named("c++", &[])?,
                None => open_named("stdc++", &[])?,
            }
        }
        for name in &options.libraries {
            open_named(name, &options.library_paths)?;
        }
        let runtime = coro_runtime::symbols().map(|(name, at)| (name.to_owned(), at as usize));
        let instances =
            ("__emutls_get_address".into(), thread_locals::address as *const () as usize);
        let host = runtime.chain([instances]).chain(options.host_symbols.iter().cloned()).collect();
        Ok(Self { host, thread_locals: Vec::new() })
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        static SUPPORT: Once = Once::new();
        self.host.get(name).copied().or_else(|| find_loaded(name)).or_else(|| {
            // A C++ driver links these by default. Where one is missing, its symbols are unresolved.
            SUPPORT.call_once(|| {
                for name in ["m", "gcc_s", "atomic"] {
                    _ = open_named(name, &[]);
                }
            });
            find_loaded(name).or_else(|| find_retired(name))
        })
    }

    /// The address of the argument for `__tls_get_addr` that stands for this thread-local of a library.
    pub fn find_thread_local(&mut self, name: &str) -> Option<usize> {
        let index = Box::new(images::thread_local_index(find_loaded(name)?)?);
        Some(std::ptr::from_ref(&**self.thread_locals.push_mut(index)) as usize)
    }

    /// Whether a library's definition is to be used in place of the module's equivalent one.
    pub fn has_copy_of(&self, data: &SymbolData) -> bool {
        (data.linkage == Linkage::AvailableExternally || super::is_shared_data(data))
            && find_loaded(&data.name).is_some()
    }
}

fn find_loaded(name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}

/// A linker takes the symbols behind `__builtin_cpu_supports` from `libgcc.a`. The shared library keeps
/// them only under an old version.
fn find_retired(name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: both are C strings.
    let address = unsafe { libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), c"GCC_4.8.0".as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}

fn open_named(name: &str, search: &[PathBuf]) -> Result<(), Error> {
    if name.contains('/') {
        return open_file(Path::new(name));
    }
    let file = name.strip_prefix(':').map_or_else(|| format!("lib{name}.so"), str::to_owned);
    let in_search =
        |file: &str| search.iter().map(|dir| dir.join(file)).find(|path| path.is_file());
    if let Some(path) = in_search(&file) {
        return open_file(&path);
    }
    if let Some((_, installed)) = SYSTEM_LIBRARIES.iter().find(|&&(known, _)| known == name) {
        return open(installed.as_ref());
    }
    open(file.as_ref()).or_else(|error| {
        let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let usual = ["/usr/local/lib", &multiarch, "/usr/lib64", "/usr/lib"];
        match usual.iter().map(|dir| Path::new(dir).join(&file)).find(|path| path.is_file()) {
            Some(path) => open_file(&path),
            None => in_search(&format!("lib{name}.a")).map_or(Err(error), |path| open_file(&path)),
        }
    })
}

/// The file is a shared library, or a linker script that names some.
fn open_file(path: &Path) -> Result<(), Error> {
    let shown = path.display();
    let mut start = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_SCRIPT_SIZE).read_to_end(&mut start))
        .map_err(|error| Error::new(format!("cannot read the library {shown}: {error}")))?;
    if start.starts_with(b"!<arch>") {
        return Err(Error::with_help(
            format!("{shown} is a static library, which the JIT cannot load"),
            "use a shared library, or build an executable",
        ));
    }
    let script = String::from_utf8_lossy(&start);
    let inputs = if start.starts_with(b"\x7fELF") { Vec::new() } else { script_inputs(&script) };
    if inputs.is_empty() {
        // With no slash, the loader would search for the name.
        return open(Path::new(".").join(path).as_os_str());
    }
    for input in inputs {
        let beside = path.with_file_name(input);
        open(if beside.is_file() { beside.as_os_str() } else { input.as_ref() })?;
    }
    Ok(())
}

/// The shared libraries that a script such as `INPUT(libc++.so.1 -lunwind)` names as files. Those that
/// it names with `-l` are dependencies of these, and are loaded with them.
fn script_inputs(script: &str) -> Vec<&str> {
    let lists = ["INPUT", "GROUP"].iter().flat_map(|keyword| script.split(keyword).skip(1));
    let lists =
        lists.filter_map(|rest| rest.trim_start().strip_prefix('(')?.split(['(', ')']).next());
    lists
        .flat_map(|list| list.split([' ', ',', '\n']))
        .filter(|word| word.contains(".so"))
        .collect()
}

fn open(file: &OsStr) -> Result<(), Error> {
    // SAFETY: the user has asked for this library, and so for its initialisers to run. Lazy binding lets it
    // call functions that only the program defines.
    let library = unsafe { Library::open(Some(file), RTLD_LAZY | RTLD_GLOBAL) };
    library.map(std::mem::forget).map_err(|error| {
        let cause =
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        let message = format!("cannot load the library {}: {cause}", file.display());
        let help =
            "if it needs this symbol of the program as it loads, build an executable instead";
        match cause.contains("undefined symbol") {
            true => Error::with_help(message, help),
            false => Error::new(message),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linker_script_names_its_shared_libraries() {
        assert_eq!(script_inputs("INPUT(libc++.so.1 -lunwind -lc++abi)"), ["libc++.so.1"]);
        let script =
            "/* GNU ld script */\nGROUP ( /lib/libm.so.6 x.a AS_NEEDED ( /lib/libmvec.so.1 ) )";
        assert_eq!(script_inputs(script), ["/lib/libm.so.6"]);
    }

    #[test]
    fn a_missing_library_is_named() {
        let message = open_named("no_such_library", &[]).unwrap_err().to_string();
        assert!(message.contains("libno_such_library.so"), "{message}");
    }
}
