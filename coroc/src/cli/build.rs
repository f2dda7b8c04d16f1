//! `coroc build`: writes an object or an executable, or shows the generated code.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::args::{LibraryArgs, PipelineArgs, PromiseArgs, RequireArgs};
use super::clang_backend::{self, Product};
use super::input::InputArgs;
use super::output::{self, Content};
use super::session::Session;
use super::{Outcome, lower};
use crate::{Error, Host, Options, Result};

const EXAMPLES: &str = "\
Examples:
  coroc build tasks.cpp -o tasks.o && c++ main.cpp tasks.o -o app
  coroc build --emit exe generator.coro -o generator
  coroc build --backend clang --emit exe main.cpp tasks.cpp util.o libz.a -o app
  coroc build --target aarch64-linux-gnu --emit asm generator.coro";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Emit {
    /// A position-independent ELF object, with its exports
    Obj,
    /// An executable, linked by the system's C++ driver
    Exe,
    /// Cranelift's IR
    Clif,
    /// The machine code, as text
    Asm,
    /// Clang's IR with the plan applied; implies `--backend clang`
    Llvm,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Backend {
    /// coroc splits the coroutines and makes the code
    Cranelift,
    /// coroc only decides where frames go, and clang does the rest
    Clang,
}

/// Compile to an object file or an executable
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to write; `-` is standard output [default: NAME.o, NAME, or standard output for text]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// What to write
    #[arg(long, value_name = "KIND", default_value = "obj")]
    emit: Emit,

    /// What makes the code [default: cranelift]
    #[arg(long, value_name = "NAME")]
    backend: Option<Backend>,

    /// Any other argument for the linker's driver, as in `--ldflag=-Wl,--gc-sections`
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    ldflag: Vec<OsString>,

    /// x86_64-linux-gnu or aarch64-linux-gnu [default: the one that the input names, else the host]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,

    /// The C++ driver that links an executable [default: the clang of C++ input, else c++ or TRIPLE-g++]
    #[arg(long, value_name = "PROGRAM")]
    linker: Option<PathBuf>,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    pipeline: PipelineArgs,

    #[command(flatten)]
    require: RequireArgs,

    #[command(flatten)]
    promises: PromiseArgs,

    #[command(flatten)]
    libraries: LibraryArgs,
}

pub fn main(mut args: Args, session: &Session) -> Outcome {
    let options = Options {
        target: args.target,
        require_elision: args.require.require_elision,
        check_promises: args.promises.check_promises,
        ..args.pipeline.options(session)
    };
    let all_inputs = args.input.files.clone();
    let to_link = take_link_inputs(&mut args.input.files, args.ldflag, args.emit)?;
    let path = args.output.or_else(|| default_output(&args.input.files[0], args.emit));
    output::spare_inputs(path.as_deref(), &all_inputs)?;
    let asked = Host::new().for_backend(&options)?.target;
    // What is linked in may refer to any of the program's symbols, so then they all stay external. We cannot look
    // which it uses: a build should not run a shared library's initialisers.
    let is_whole_program =
        args.emit == Emit::Exe && args.libraries.is_empty() && to_link.is_empty();

    let usual = if args.emit == Emit::Llvm { Backend::Clang } else { Backend::Cranelift };
    let product = match (args.backend.unwrap_or(usual), args.emit) {
        (Backend::Cranelift, Emit::Llvm) | (Backend::Clang, Emit::Clif) => {
            return Err(Error::new("that back end cannot emit this")
                .with_help(
                    "`--emit llvm` is for `--backend clang`, and `--emit clif` for `cranelift`",
                )
                .into());
        }
        (Backend::Cranelift, _) => None,
        (Backend::Clang, Emit::Obj) => Some(Product::Object),
        (Backend::Clang, Emit::Asm) => Some(Product::Assembly),
        (Backend::Clang, Emit::Llvm) => Some(Product::Ir),
        (Backend::Clang, Emit::Exe) => Some(Product::Executable {
            driver: args.linker.clone(),
            more: [to_link.clone(), args.libraries.for_linker()].concat(),
            is_whole_program,
        }),
    };
    if let Some(product) = product {
        let clang = args.input.clang(asked.map(|target| target.triple()))?;
        let bytes = clang_backend::build(&clang, &args.input, &product, &options, session)?;
        return output::write(path.as_deref(), &bytes, args.emit.content(), session);
    }

    let mut input = args.input.read(asked.map(|t| t.triple()), session)?;
    coro_backend::Target::choose(asked, &input.module.ir).map_err(Error::from_backend)?;
    let mut host = Host::new();
    if args.emit == Emit::Exe {
        host = args.libraries.host(&input);
        host.link_with(to_link);
        if let Some(driver) = args.linker.as_deref().or_else(|| input.clang.as_ref()?.linker()) {
            host.linker(driver);
        }
        if is_whole_program {
            input.make_program(&options, &host, session)?;
        }
    }
    let lowered = lower::for_code(input.module, &options, session)?;
    let bytes = session.phase("generate code", || match args.emit {
        Emit::Obj => lowered.object().map(|object| object.bytes),
        Emit::Exe => lowered.executable(&host).map(|file| file.bytes),
        Emit::Clif => lowered.clif().map(String::into_bytes),
        Emit::Asm | Emit::Llvm => lowered.assembly().map(String::into_bytes),
    })?;
    output::write(path.as_deref(), &bytes, args.emit.content(), session)
}

impl Emit {
    fn content(self) -> Content {
        match self {
            Self::Obj => Content::Binary,
            Self::Exe => Content::Executable,
            Self::Clif | Self::Asm | Self::Llvm => Content::Text,
        }
    }
}

/// Leaves only sources in `files`, and gives the linker's other inputs and its flags.
fn take_link_inputs(
    files: &mut Vec<PathBuf>,
    flags: Vec<OsString>,
    emit: Emit,
) -> Result<Vec<OsString>> {
    let is_compiled = |path: &mut PathBuf| {
        // A shared library may have a version after its extension.
        let name = path.to_string_lossy();
        let unversioned = name.trim_end_matches(|it: char| it == '.' || it.is_ascii_digit());
        name.ends_with(".o") || name.ends_with(".a") || unversioned.ends_with(".so")
    };
    let compiled = files.extract_if(.., is_compiled).map(PathBuf::into_os_string);
    let taken: Vec<OsString> = compiled.chain(flags).collect();
    match taken.first() {
        Some(first) if emit != Emit::Exe => {
            Err(Error::new(format!("`{}` is for the linker", first.display()))
                .with_help("only `--emit exe` links"))
        }
        _ if files.is_empty() => Err(Error::new("there is no source file to compile")),
        _ => Ok(taken),
    }
}

/// In the current folder, as C compilers have it.
fn default_output(first_input: &Path, emit: Emit) -> Option<PathBuf> {
    let stem = first_input.file_stem().filter(|&stem| stem != "-").unwrap_or("out".as_ref());
    match emit {
        Emit::Obj => Some(Path::new(stem).with_added_extension("o")),
        Emit::Exe => Some(stem.into()),
        Emit::Clif | Emit::Asm | Emit::Llvm => None,
    }
}
