//! Runs the language's programs in Python, which is given the language's additions.

use std::process::Command;

use crate::server::Server;

/// Reads programs and answers with their output, in the framing of [`Server`].
///
/// CPython closes a generator as it drops it, and coroc's destroy runs only the cleanups. So every routine is kept for
/// good, and each frame's cleanups are listed where `destroy` can find them.
const PRELUDE: &str = r#"
import inspect, os, signal, sys, types

kept, made, lines, cleanups = [], [], [], {}

def show(value):
    if isinstance(value, list):
        return "[" + ", ".join(map(show, value)) + "]"
    if isinstance(value, BaseException):
        has_payload = value.args and isinstance(value, (KeyError, EOFError, StopIteration))
        return f"{type(value).__name__}({show(value.args[0] if has_payload else None)})"
    return str(value + 0 if isinstance(value, int) else value) if isinstance(value, (int, str, type(None))) else "routine"

def part(routine, *names):
    return next((getattr(routine, name) for name in names if hasattr(routine, name)))

def frame_of(routine):
    return part(routine, "gi_frame", "cr_frame", "ag_frame")

def destroy(routine):
    delegate = part(routine, "gi_yieldfrom", "cr_await", "ag_await")
    if isinstance(delegate, owned):
        delegate.run()
    pending = cleanups.get(frame_of(routine), [])
    while pending:
        pending.pop().run()

class cleanup:
    def __init__(self, value):
        self.value = value
    def __enter__(self):
        self.pending = cleanups.setdefault(sys._getframe(1), [])
        self.pending.append(self)
        return self.value
    def __exit__(self, *error):
        self.pending.pop().run()

class deferred(cleanup):
    def run(self):
        lines.append("cleanup " + show(self.value))

class owned(cleanup):
    def run(self):
        destroy(self.value)
    def __iter__(self):
        return self
    __await__ = __iter__
    def __next__(self):
        return self.value.send(None)
    def send(self, value):
        return self.value.send(value)
    def throw(self, *error):
        return self.value.throw(*error)
    def close(self):
        # An owned delegate that ignores a close is destroyed, and the close goes on.
        try:
            self.value.close()
        except RuntimeError:
            if frame_of(self.value) is None:
                raise
            self.run()

@types.coroutine
def pause():
    yield

def keeping(function):
    def make(*args):
        made.append(function(*args))
        return made[-1]
    return make

def run(source):
    names = dict(
        owned=owned, deferred=deferred, pause=pause, collect=lambda: None,
        print=lambda *values: lines.append(" ".join(map(show, values))),
        number=lambda value: value % 100 if isinstance(value, int) else 0,
        poll=lambda task: task.send(None), interrupt=lambda task, error: task.throw(error),
        cancel=lambda task: task.close())
    exec(source, names)
    ROUTINE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    for name, value in list(names.items()):
        if inspect.isfunction(value) and value is not pause and value.__code__.co_flags & ROUTINE:
            names[name] = keeping(value)
    try:
        names["main"]()
    except BaseException as error:
        lines.append("uncaught " + show(error))
    count = len(lines)
    for routine in made:
        destroy(routine)
    lines[count:] = sorted("finalised: " + line for line in lines[count:])
    return "".join(line + "\n" for line in lines)

while header := sys.stdin.buffer.readline():
    signal.alarm(60)
    answer = run(sys.stdin.buffer.read(int(header)).decode()).encode()
    signal.alarm(0)
    sys.stdout.buffer.write(b"%d\n%s" % (len(answer), answer))
    sys.stdout.buffer.flush()
    kept += made
    for record in made, lines, cleanups:
        record.clear()
os._exit(0)
"#;

pub fn server() -> Server {
    let mut command = Command::new("python3");
    command.args(["-I", "-W", "ignore", "-c", PRELUDE]);
    Server::new(command)
}
