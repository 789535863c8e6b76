"""What the package raises."""


class Error(Exception):
    """The base of the errors below."""


class UsageError(Error, ValueError):
    """A bad option, name or file, or a request that the producer refuses, as for lack of a right."""


class ArgumentError(UsageError, TypeError):
    """The arguments do not fit the task's signature."""


class NotFound(UsageError):
    """No such job, batch or schedule, or it has expired."""


class Unavailable(Error, ConnectionError):
    """No producer took the request in time. A submit may or may not be stored."""


class Rejected(Error):
    """The producer does not admit this key or this version."""


class JobFailed(Error):
    """A job ended `failed` or `cancelled`. `log` ends with the task's traceback."""

    def __init__(self, id: int, state: str, error: str, log: str) -> None:
        super().__init__(id, state, error, log)
        self.id = id
        self.state = state
        self.error = error
        self.log = log

    def __str__(self) -> str:
        return f"job {self.id} {self.state}: {self.error}\n{self.log}".rstrip()
