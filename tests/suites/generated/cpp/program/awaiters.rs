//! Writes the awaiter types of a program: what each does with the handle, and what else it does meanwhile.

use crate::random::Random;

/// Ways to leave the coroutine `h` for a driver to wake.
const PARKS: &[&str] = &["mailbox = h.frame;", "put_in_ring(h.frame);", "enqueue(h.frame);"];

/// Ways to resume it before `await_suspend` returns.
const RESUMES: &[&str] = &[
    "RESUME(h.frame);",
    "call_back(resume_frame, h.frame);",
    "run_on_thread(resume_frame, h.frame);",
    "pending = h.frame; char two[2] = {}; qsort(two, 2, 1, compare_and_wake);",
    "pending = h.frame; bsearch(\"\", \"\", 1, 1, compare_and_wake);",
];

/// Calls that reach a stream's callback, and whether the stream has to be buffered for that.
const STREAM_CALLS: &[(&str, bool)] = &[
    ("fflush(stream);", true),
    ("fclose(stream);", true),
    ("fseek(stream, 1, 0);", false),
    ("fputs(\"text\", stream);", false),
    ("fputc('c', stream);", false),
    ("putc('c', stream);", false),
    ("fwrite(\"text\", 1, 4, stream);", false),
    ("fprintf(stream, \"%d\", 1);", false),
    ("fgetc(stream);", false),
    ("char byte; fread(&byte, 1, 1, stream);", false),
    ("stdout = stream; puts(\"text\");", false),
    ("stdout = stream; putchar('c');", false),
    ("stdout = stream; printf(\"%d\", 1);", false),
];

pub struct Awaiter {
    pub name: String,
    pub definition: String,
    /// Whether the coroutine is still suspended when `await_suspend` has returned.
    pub parks: bool,
    /// Whether a jump may bypass its declaration.
    pub is_trivial: bool,
}

/// What `await_suspend` does with the handle. It does not touch the awaiter afterwards.
struct Delivery {
    members: String,
    /// Runs in `await_ready`.
    setup: String,
    action: String,
    /// A handle to transfer to, if the action needs that.
    target: Option<&'static str>,
}

impl Delivery {
    fn plain(action: &str) -> Self {
        Self { members: String::new(), setup: String::new(), action: action.into(), target: None }
    }

    /// Shows the handle to no code out of sight.
    fn closed(parks: bool) -> Self {
        Self::plain(if parks { PARKS[0] } else { RESUMES[0] })
    }

    fn new(random: &mut Random, name: &str, parks: bool) -> Self {
        let plain = Self::plain(random.one_of(if parks { PARKS } else { RESUMES }));
        match random.below(10) {
            0 | 1 => {
                let (action, target) = random.one_of(&[
                    ("", Some("{&header}")),
                    ("RESUME(&header);", None),
                    ("DESTROY(&header);", None),
                ]);
                let members = format!(
                    "Header header; Handle self; \
                     static void on_header(void* header) {{ Handle h = (({name}*)header)->self; {} }} ",
                    plain.action
                );
                let action = format!("header = {{on_header, on_header}}; self = h; {action}");
                Self { members, action, target, ..plain }
            }
            2 if !parks => Self { action: String::new(), target: Some("h"), ..plain },
            3..7 if !parks => {
                let (call, is_buffered) = random.one_of(STREAM_CALLS);
                Self {
                    members: "FILE* stream; ".into(),
                    setup: format!("stream = open_stream(wake_pending, {is_buffered}); "),
                    action: format!("pending = h.frame; {call}"),
                    target: None,
                }
            }
            _ => plain,
        }
    }
}

impl Awaiter {
    /// The first of a program parks, and the second does not.
    pub fn new(random: &mut Random, index: usize, has_exceptions: bool, is_closed: bool) -> Self {
        let name = format!("Awaiter{index}");
        let parks = index == 0 || (index > 1 && random.percent(40));
        let Delivery { members, setup, action, target } =
            if is_closed { Delivery::closed(parks) } else { Delivery::new(random, &name, parks) };
        let (result, ending) = match (target, random.below(5)) {
            (Some(target), _) => ("Handle", format!(" return {target};")),
            (None, 0) => ("Handle", " return {__builtin_coro_noop()};".into()),
            (None, 1) => ("bool", " return true;".into()),
            (None, _) => ("void", String::new()),
        };
        let last = random.one_of(&[0, 0, 1, 5]);
        let mut before = format!("result[{last}] = {}; ", 700 + index);
        if result == "bool" {
            before += "if (roll() % 3 == 0) return false; ";
        }
        let throws = has_exceptions && random.percent(15);
        if throws {
            before += "fail_if<Busy>(roll() % 3 == 0, 17); ";
        }
        let after = if random.percent(15) { " print(19);" } else { "" };
        let hint = if random.percent(15) { "[[gnu::noinline]] " } else { "" };
        let promise = if !throws && random.percent(60) { " noexcept" } else { "" };
        let is_trivial = random.percent(80);
        let mut lines = vec![
            format!("{members}unsigned long result[{}];", last + 1),
            format!("bool await_ready() noexcept {{ {setup}return false; }}"),
            format!(
                "{hint}{result} await_suspend(Handle h){promise} {{ {before}{action}{after}{ending} }}"
            ),
            format!("unsigned await_resume() noexcept {{ return result[{last}]; }}"),
        ];
        lines.extend((!is_trivial).then(|| format!("~{name}() {{ print(23); }}")));
        let definition = format!("struct {name} {{\n  {}\n}};\n", lines.join("\n  "));
        Self { name, definition, parks, is_trivial }
    }
}
