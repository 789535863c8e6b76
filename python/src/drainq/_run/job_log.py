"""What is kept with a job: its log and its error, as the application's own logging words them."""

import json
import logging
import logging.handlers
import re
from collections.abc import Callable, Iterator
from types import TracebackType

from drainq._current import CurrentJob, current
from drainq._task_errors import class_name, leaves

_LOG_CHARACTERS = 64_000  # No more is kept with a job.
_ERROR_CHARACTERS = 4000
_PLAIN = logging.Formatter("%(levelname)s %(name)s: %(message)s")
_FORWARDERS = (logging.handlers.QueueHandler, logging.handlers.MemoryHandler)


class JobLog(logging.Handler):
    """Keeps with a job what the application logs while that runs."""

    def handle(self, record: logging.LogRecord) -> bool:
        # With no lock, which a stop could leave held.
        job = current.get()
        if job and record.name != "drainq.job":
            try:
                if text := _worded(record):
                    job._tell("log", text[-_LOG_CHARACTERS:])
            except Exception:
                self.handleError(record)
        return job is not None


class _DefaultHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """For an application that has set up no logging."""

    def format(self, record: logging.LogRecord) -> str:
        job = current.get()
        whose = f"job {job.id} of {job.queue}: " if job else ""
        return f"{_PLAIN.formatTime(record)} {whose}{_PLAIN.format(record)}"


def install() -> None:
    """For a worker's process, after the application's own configuration."""
    root, job_log = logging.root, JobLog()
    if not root.handlers:
        root.addHandler(_DefaultHandler())
        if root.level == logging.WARNING:
            root.setLevel(logging.INFO)
    for logger in [root, *root.manager.loggerDict.values()]:
        # A record's way up ends at exactly one of these.
        if logger is root or (isinstance(logger, logging.Logger) and not logger.propagate):
            if not logger.handlers and logging.lastResort:
                logger.addHandler(logging.lastResort)  # Ours would otherwise take its place.
            logger.addHandler(job_log)


def warn(job: CurrentJob, message: str, error: BaseException | None = None) -> None:
    _log(job, logging.WARNING, message, error)


def report_failure(job: CurrentJob, error: BaseException) -> str:
    """Logs it, and returns one line about it, without the words that the log has hidden."""
    return _summary(error, lambda line: _log(job, logging.ERROR, line, error))


def summarize(error: BaseException) -> str:
    """The same line, and nothing is logged."""
    return _summary(error, lambda line: _text_of(_record(logging.ERROR, line, error)))


def _summary(error: BaseException, word: Callable[[str], str]) -> str:
    first = next(leaves(error))
    name = class_name(first)
    try:
        message = str(first)
    except Exception:
        message = ""
    text = word(f"{name}: {message}" if message else name)
    # In JSON, the word after a line's end begins with that escape's letter.
    shown = set(re.findall(r"\w+", text + re.sub(r"\\[nrt]", " ", text)))

    def unless_hidden(found: re.Match[str]) -> str:
        word = found[0]
        escaped = not word.isascii() and json.dumps(word)[1:-1] in text
        return word if word in shown or escaped else "***"

    message = " ".join(re.sub(r"\w+", unless_hidden, message)[:_ERROR_CHARACTERS].split())
    return f"{name}: {message}" if message else name


def _record(level: int, message: str, error: BaseException | None) -> logging.LogRecord:
    logger = logging.getLogger("drainq.job")
    details = (type(error), error, _without_own_frames(error.__traceback__)) if error else None
    return logger.makeRecord(logger.name, level, __file__, 0, message, (), details)


def _text_of(record: logging.LogRecord, is_logged: bool = False) -> str:
    logger = logging.getLogger(record.name)
    try:
        text = _worded(record, is_own=True) or ""
        if is_logged and logger.isEnabledFor(record.levelno):
            logger.handle(record)
    except Exception as trouble:
        text = f"The application's logging raised {type(trouble).__name__}."
    return text


def _log(job: CurrentJob, level: int, message: str, error: BaseException | None) -> str:
    if text := _text_of(_record(level, message, error), is_logged=True):
        job._tell("log", text[-_LOG_CHARACTERS:])
    return text


def _without_own_frames(trace: TracebackType | None) -> TracebackType | None:
    while trace and trace.tb_frame.f_globals.get("__package__") == __package__:
        trace = trace.tb_next
    return trace


def _worded(record: logging.LogRecord, is_own: bool = False) -> str | None:
    """As the application's handlers write it, or None if none does.

    A job keeps our own records whatever the levels are, unless a filter objects to their text.
    """
    handlers = list(_handlers_on_the_way(logging.getLogger(record.name)))
    if not handlers:
        handlers = list(_handlers_on_the_way(logging.root))
        if not handlers:
            return _PLAIN.format(record)
        if not is_own:
            return None
    # Those that write text come first. The others, such as an error tracker's, word nothing.
    handlers = [each for each in handlers if isinstance(each, logging.StreamHandler)] or handlers
    for handler in sorted(handlers, key=lambda each: each.formatter is None):
        if record.levelno < handler.level and not is_own:
            continue
        taken = handler.filter(record)
        if taken or (is_own and not handler.filter(_without_text(record))):
            changed = taken if isinstance(taken, logging.LogRecord) else record
            return (handler.formatter or _PLAIN).format(changed)
    return None


def _without_text(record: logging.LogRecord) -> logging.LogRecord:
    return logging.LogRecord(record.name, record.levelno, record.pathname, 0, "", (), None)


def _handlers_on_the_way(logger: logging.Logger | None) -> Iterator[logging.Handler]:
    while logger:
        for handler in logger.handlers:
            if isinstance(handler, _FORWARDERS) and not handler.formatter:
                yield from _targets(handler)
            elif not isinstance(handler, JobLog | logging.NullHandler):
                yield handler
        logger = logger.parent if logger.propagate else None


def _targets(forwarder: logging.Handler) -> list[logging.Handler]:
    """A queue does not know who reads it, so any handler that has a formatter may."""
    known = (each() for each in logging._handlerList)  # type: ignore[attr-defined]
    listener = getattr(forwarder, "listener", None)
    target = getattr(forwarder, "target", None)
    found = listener.handlers if listener else [target] if target else known
    return [each for each in found if each and each.formatter] or [forwarder]
