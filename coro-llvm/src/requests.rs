//! What a file asks of the code generator and does not get. Each such request becomes one warning.
//!
//! These are given, and so are not listed: stack probes (`-fstack-clash-protection`), frame pointers, unwind
//! tables, `-mno-red-zone`, `-ffixed-x18`, and all that clang's front end does itself, as `-ftrivial-auto-var-init`.

use std::ops::{BitOr, BitOrAssign};

use crate::cursor::Id;

const NO_CANARY: &str = "the code has no stack canaries";
const SPECULATES: &str = "the code is not hardened against speculation";
const UNCHECKED: &str = "the code is not instrumented";
const ONE_STACK: &str = "return addresses stay on the stack with the variables";
const UNCOUNTED: &str = "the code counts nothing";
const NO_HOOKS: &str = "functions call no hook on entry or exit";
const NO_ROOM: &str = "functions have no room for patches";
const FLOAT_REGISTERS: &str = "the code may use floating-point registers";

/// How the user asks, what the code does instead, and the marks that the request leaves in the IR.
///
/// A mark is the name of an attribute, a module flag, a target feature or an intrinsic. It may be followed by
/// `=VALUE`, or end in `*` to stand for any rest. The first row that has a mark gets it.
const IGNORED: &[(&str, &str, &[&str])] = &[
    ("-fstack-protector", NO_CANARY, &["ssp"]),
    ("-fstack-protector-strong", NO_CANARY, &["sspstrong"]),
    ("-fstack-protector-all", NO_CANARY, &["sspreq"]),
    (
        "-fcf-protection",
        "the code has no `endbr64`, and is not marked for a shadow stack",
        &["cf-protection-*"],
    ),
    (
        "-mbranch-protection",
        "the code has no landing pads, and does not sign return addresses",
        &[
            "branch-target-enforcement",
            "sign-return-address",
            "guarded-control-stack",
            "branch-protection-pauth-lr",
        ],
    ),
    (
        "-fptrauth-*",
        "no pointer is signed",
        &["ptrauth-returns", "ptrauth-calls", "ptrauth-indirect-gotos", "ptrauth-elf-got"],
    ),
    ("-fzero-call-used-regs", "registers are not cleared on return", &["zero-call-used-regs"]),
    (
        "-mretpoline",
        SPECULATES,
        &["+retpoline", "+retpoline-indirect-branches", "+retpoline-external-thunk"],
    ),
    ("-mfunction-return", SPECULATES, &["fn_ret_thunk_extern"]),
    ("-mindirect-branch-cs-prefix", SPECULATES, &["indirect_branch_cs_prefix"]),
    ("-mspeculative-load-hardening", SPECULATES, &["speculative_load_hardening"]),
    ("-mharden-sls", SPECULATES, &["+harden-sls-*"]),
    ("-mlvi-cfi", SPECULATES, &["+lvi-cfi"]),
    ("-mlvi-hardening", SPECULATES, &["+lvi-load-hardening"]),
    ("-mseses", SPECULATES, &["+seses"]),
    ("-fno-jump-tables", "a `switch` may still jump through a table", &["no-jump-tables"]),
    ("-fsanitize=address", UNCHECKED, &["sanitize_address"]),
    ("-fsanitize=hwaddress", UNCHECKED, &["sanitize_hwaddress"]),
    ("-fsanitize=memory", UNCHECKED, &["sanitize_memory"]),
    ("-fsanitize=thread", UNCHECKED, &["sanitize_thread"]),
    ("-fsanitize=memtag", UNCHECKED, &["sanitize_memtag"]),
    ("-fsanitize=type", UNCHECKED, &["sanitize_type"]),
    ("-fsanitize=numerical", UNCHECKED, &["sanitize_numerical_stability"]),
    ("-fsanitize=realtime", UNCHECKED, &["sanitize_realtime*"]),
    ("-fsanitize=alloc-token", UNCHECKED, &["sanitize_alloc_token"]),
    ("-fsanitize=cfi", UNCHECKED, &["CFI Canonical Jump Tables", "Cross-DSO CFI"]),
    ("-fsanitize=kcfi", UNCHECKED, &["kcfi"]),
    ("-fsanitize=safe-stack", ONE_STACK, &["safestack"]),
    ("-fsanitize=shadow-call-stack", ONE_STACK, &["shadowcallstack"]),
    ("-fsanitize=fuzzer", UNCOUNTED, &["optforfuzzing"]),
    ("--coverage", UNCOUNTED, &["llvm.gcov"]),
    ("-fprofile-instr-generate", UNCOUNTED, &["llvm.instrprof.*"]),
    ("-fmemory-profile", UNCOUNTED, &["MemProfProfileFilename"]),
    (
        "-pg",
        NO_HOOKS,
        &[
            "instrument-function-entry-inlined=mcount",
            "instrument-function-entry-inlined=\\01_mcount",
            "fentry-call",
        ],
    ),
    ("-finstrument-functions", NO_HOOKS, &["instrument-function-*"]),
    (
        "-fxray-instrument",
        NO_ROOM,
        &["xray-instruction-threshold", "function-instrument=xray-always"],
    ),
    ("-fpatchable-function-entry", NO_ROOM, &["patchable-function-*"]),
    ("-fms-hotpatch", NO_ROOM, &["patchable-function"]),
    ("-fsplit-stack", "the stack does not grow in segments", &["split-stack"]),
    (
        "-mstackrealign",
        "the stack is taken to be aligned to 16 bytes, and is aligned no further",
        &["stackrealign", "alignstack", "override-stack-alignment"],
    ),
    ("-mgeneral-regs-only", FLOAT_REGISTERS, &["-sse2", "-fp-armv8"]),
    ("-mno-implicit-float", FLOAT_REGISTERS, &["noimplicitfloat"]),
    ("-msoft-float", FLOAT_REGISTERS, &["use-soft-float", "+soft-float"]),
    ("-mno-80387", "the code may use the x87's registers", &["-x87"]),
    (
        "-fdenormal-fp-math",
        "denormal numbers are not flushed to zero",
        &["denormal-fp-math*", "denormal_fpenv"],
    ),
    ("-Wframe-larger-than", "no stack frame is reported", &["warn-stack-size"]),
    ("[[gnu::warning]]", "no call of the function is reported", &["dontcall-warn"]),
    ("-ffixed-REGISTER", "the code may use the register", &["+reserve-*"]),
    ("-mstrict-align", "the code may make unaligned accesses", &["+strict-align"]),
    ("-mcmodel", "code and data have to lie within 2 GiB", &["Code Model=3", "Code Model=4"]),
    (
        "-mcmodel=kernel",
        "the code is position-independent, and needs a global offset table",
        &["Code Model=2"],
    ),
    (
        "-fno-delete-null-pointer-checks",
        "an access through null is undefined behaviour",
        &["null_pointer_is_valid"],
    ),
    ("-ftrap-function", "a trap is an instruction, and calls nothing", &["trap-func-name"]),
    ("naked", "the function has a prologue and an epilogue", &["naked"]),
    (
        "no_caller_saved_registers",
        "the function saves only what the C convention asks",
        &["no_caller_saved_registers"],
    ),
    (
        "__arm_streaming",
        "the processor's mode is not switched",
        &["aarch64_pstate_sm_enabled", "aarch64_pstate_sm_body"],
    ),
    ("gc", "the code has no safepoints or stack maps", &["gc"]),
    ("#pragma comment(lib)", "name the library when you link", &["llvm.dependent-libraries"]),
    ("llvm.linker.options", "give the options when you link", &["llvm.linker.options"]),
];

/// A set of requests.
#[derive(Clone, Copy, Default)]
pub struct Requests {
    /// A bit for each row of [`IGNORED`].
    ignored: u64,
    /// The checks below compare with object sizes, which are unknown wherever the front end left them open.
    asks_object_size: bool,
    has_fortified_call: bool,
    has_sanitized_access: bool,
    has_sanitized_function: bool,
    has_sanitizer_trap: bool,
}

const _: () = assert!(IGNORED.len() <= u64::BITS as usize);

impl Requests {
    /// Takes an attribute or a module flag. `value` is empty if it has none.
    pub fn note(&mut self, name: &[u8], value: &[u8]) {
        if name == b"target-features" {
            let features = value.split(|&byte| byte == b',');
            // `-mgeneral-regs-only` turns the x87 off too, and has a warning of its own.
            let has_no_sse = features.clone().any(|feature| feature == b"-sse2");
            let is_covered = |it: &[u8]| it == b"+reserve-x18" || (it == b"-x87" && has_no_sse);
            for feature in features.filter(|feature| !is_covered(feature)) {
                self.note(feature, b"");
            }
        } else if !matches!(value, b"0" | b"false" | b"none" | b"skip") {
            let has_mark = |marks: &[&str]| marks.iter().any(|mark| is_mark(mark, name, value));
            if let Some(row) = IGNORED.iter().position(|(_, _, marks)| has_mark(marks)) {
                self.ignored |= 1 << row;
            }
        }
    }

    /// Takes the name of a function or intrinsic that the file declares.
    pub fn note_declaration(&mut self, id: Id<'_>) {
        let Id::Text(name) = id else { return };
        self.asks_object_size |= name.starts_with(b"llvm.objectsize.");
        self.has_fortified_call |= name.starts_with(b"__") && name.ends_with(b"_chk");
        self.has_sanitized_access |= name.starts_with(b"__ubsan_handle_type_mismatch");
        self.has_sanitizer_trap |= name == b"llvm.ubsantrap";
        if name.starts_with(b"llvm.") {
            self.note(name, b"");
        }
    }

    /// Takes the kind of a function's metadata.
    pub fn note_attachment(&mut self, kind: Id<'_>) {
        self.has_sanitized_function |= kind == Id::Text(b"func_sanitize");
    }

    pub fn warnings(self) -> Vec<String> {
        let rows = IGNORED.iter().enumerate().filter(|(row, _)| self.ignored & 1 << row != 0);
        let mut warnings: Vec<String> = rows
            .map(|(_, (asked, instead, _))| format!("`{asked}` is ignored: {instead}"))
            .collect();
        if self.asks_object_size && self.has_fortified_call {
            let warning =
                "`_FORTIFY_SOURCE` is mostly ignored: its checks do not know the sizes of objects";
            warnings.push(warning.to_owned());
        }
        if self.asks_object_size && self.has_sanitized_access || self.has_sanitized_function {
            let warning = "`-fsanitize=undefined` is partly ignored: its checks `object-size` and `function` find nothing";
            warnings.push(warning.to_owned());
        } else if self.asks_object_size && self.has_sanitizer_trap {
            let warning =
                "`-fsanitize-trap` is partly ignored: the check `object-size` finds nothing";
            warnings.push(warning.to_owned());
        }
        warnings
    }
}

fn is_mark(mark: &str, name: &[u8], value: &[u8]) -> bool {
    match mark.as_bytes() {
        [start @ .., b'*'] => name.starts_with(start),
        mark => match mark.strip_prefix(name) {
            Some([]) => true,
            Some([b'=', asked @ ..]) => asked == value,
            _ => false,
        },
    }
}

impl BitOr for Requests {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            ignored: self.ignored | other.ignored,
            asks_object_size: self.asks_object_size | other.asks_object_size,
            has_fortified_call: self.has_fortified_call | other.has_fortified_call,
            has_sanitized_access: self.has_sanitized_access | other.has_sanitized_access,
            has_sanitized_function: self.has_sanitized_function | other.has_sanitized_function,
            has_sanitizer_trap: self.has_sanitizer_trap | other.has_sanitizer_trap,
        }
    }
}

impl BitOrAssign for Requests {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
