//! `coroc build`: writes an object or an executable, or shows the generated code.

use std::path::{Path, PathBuf};

use super::args::{LibraryArgs, PipelineArgs, PromiseArgs, RequireArgs};
use super::input::InputArgs;
use super::output::{self, Content};
use super::session::Session;
use super::{Outcome, lower};
use crate::{Error, Host, Options};

const EXAMPLES: &str = "\
Examples:
  coroc build tasks.cpp -o tasks.o && c++ main.cpp tasks.o -o app
  coroc build --emit exe generator.coro -o generator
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

pub fn main(args: Args, session: &Session) -> Outcome {
    let options = Options {
        target: args.target,
        require_elision: args.require.require_elision,
        check_promises: args.promises.check_promises,
        ..args.pipeline.options(session)
    };
    let path = args.output.or_else(|| default_output(&args.input.files[0], args.emit));
    output::spare_inputs(path.as_deref(), &args.input.files)?;
    let asked = Host::new().for_backend(&options)?.target;
    let mut input = args.input.read(asked.map(|t| t.triple()), session)?;
    coro_backend::Target::choose(asked, &input.module.ir).map_err(Error::from_backend)?;

    let mut host = Host::new();
    if args.emit == Emit::Exe {
        host = args.libraries.host(&input);
        if let Some(driver) = args.linker.as_deref().or_else(|| input.clang.as_ref()?.linker()) {
            host.linker(driver);
        }
        // A library may refer to any of the program's symbols, so with one they all stay external. We cannot look
        // which it uses: it may be static, and a build should not run a shared library's initialisers.
        if args.libraries.is_empty() {
            input.make_program(&options, &host, session)?;
        }
    }
    let lowered = lower::for_code(input.module, &options, session)?;
    let (bytes, content) = session.phase("generate code", || match args.emit {
        Emit::Obj => lowered.object().map(|object| (object.bytes, Content::Binary)),
        Emit::Exe => lowered.executable(&host).map(|file| (file.bytes, Content::Executable)),
        Emit::Clif => lowered.clif().map(|text| (text.into_bytes(), Content::Text)),
        Emit::Asm => lowered.assembly().map(|text| (text.into_bytes(), Content::Text)),
    })?;
    output::write(path.as_deref(), &bytes, content, session)
}

/// In the current folder, as C compilers have it.
fn default_output(first_input: &Path, emit: Emit) -> Option<PathBuf> {
    let stem = first_input.file_stem().filter(|&stem| stem != "-").unwrap_or("out".as_ref());
    match emit {
        Emit::Obj => Some(Path::new(stem).with_added_extension("o")),
        Emit::Exe => Some(stem.into()),
        Emit::Clif | Emit::Asm => None,
    }
}
