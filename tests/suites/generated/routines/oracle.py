"""Runs programs of `examples/gc_language`, and gives Python that language's additions.

Each program and each answer is a line with its length in bytes, and then its text.

CPython closes a generator as it drops it, and coroc's destroy runs only the cleanups. So every routine
is kept for good, and each frame's cleanups are listed where `destroy` can find them.
"""

from __future__ import annotations

import inspect
import os
import signal
import sys
import types
from collections.abc import Callable, Generator
from typing import Any

SECONDS_PER_PROGRAM = 60
AWAITED_IN_CLOSE = "a delegate awaited while it was being closed"
ROUTINE_FLAGS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

kept: list[Any] = []
made: list[Any] = []
lines: list[str] = []
cleanups: dict[types.FrameType | None, list[Cleanup]] = {}


def show(value: object) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(map(show, value)) + "]"
    if isinstance(value, BaseException):
        has_payload = value.args and isinstance(value, (KeyError, EOFError, StopIteration))
        return f"{type(value).__name__}({show(value.args[0] if has_payload else None)})"
    if isinstance(value, int):
        return str(int(value))  # The language has no booleans.
    return str(value) if value is None or isinstance(value, str) else "routine"


def attribute(routine: Any, *names: str) -> Any:
    """Generators, tasks and async generators each have their own name for the same thing."""
    return next(getattr(routine, name) for name in names if hasattr(routine, name))


def frame_of(routine: Any) -> types.FrameType | None:
    return attribute(routine, "gi_frame", "cr_frame", "ag_frame")


def destroy(routine: Any) -> None:
    delegate = attribute(routine, "gi_yieldfrom", "cr_await", "ag_await")
    if isinstance(delegate, Owned):
        delegate.run()
    pending = cleanups.get(frame_of(routine), [])
    while pending:
        pending.pop().run()


class Cleanup:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __enter__(self) -> Any:
        self.pending = cleanups.setdefault(sys._getframe(1), [])
        self.pending.append(self)
        return self.value

    def __exit__(self, *error: object) -> None:
        self.pending.pop().run()

    def run(self) -> None:
        raise NotImplementedError


class Deferred(Cleanup):
    def run(self) -> None:
        lines.append("cleanup " + show(self.value))


class Owned(Cleanup):
    def run(self) -> None:
        destroy(self.value)

    def __iter__(self) -> Owned:
        return self

    __await__ = __iter__

    def __next__(self) -> Any:
        return self.value.send(None)

    def send(self, value: object) -> Any:
        return self.value.send(value)

    def throw(self, *error: object) -> Any:
        return self.value.throw(*error)

    def close(self) -> None:
        # An owned delegate that ignores a close is destroyed, and the close goes on.
        try:
            self.value.close()
        except RuntimeError:
            if frame_of(self.value) is None:
                raise
            if inspect.iscoroutine(self.value):
                lines.append(AWAITED_IN_CLOSE)
            self.run()


@types.coroutine
def pause() -> Generator[None, None, None]:
    yield


def keeping(function: Callable[..., Any]) -> Callable[..., Any]:
    def make(*args: object) -> Any:
        made.append(function(*args))
        return made[-1]

    return make


def run(source: str) -> str:
    names: dict[str, Any] = {
        "owned": Owned,
        "deferred": Deferred,
        "pause": pause,
        "collect": lambda: None,
        "print": lambda *values: lines.append(" ".join(map(show, values))),
        "number": lambda value: value % 100 if isinstance(value, int) else 0,
        "poll": lambda task: task.send(None),
        "interrupt": lambda task, error: task.throw(error),
        "cancel": lambda task: task.close(),
    }
    exec(source, names)
    for name, value in list(names.items()):
        if inspect.isfunction(value) and value is not pause and value.__code__.co_flags & ROUTINE_FLAGS:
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


def serve() -> None:
    while header := sys.stdin.buffer.readline():
        signal.alarm(SECONDS_PER_PROGRAM)
        answer = run(sys.stdin.buffer.read(int(header)).decode()).encode()
        signal.alarm(0)
        sys.stdout.buffer.write(b"%d\n%s" % (len(answer), answer))
        sys.stdout.buffer.flush()
        kept.extend(made)
        for record in made, lines, cleanups:
            record.clear()
    # A normal exit would close the routines that are kept, and some of them ignore that for ever.
    os._exit(0)


serve()
