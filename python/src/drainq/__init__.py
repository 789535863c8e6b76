"""Tasks on drainq, a durable job queue. docs/python.md is the manual."""

from drainq import answers
from drainq._app import App
from drainq._client import Client, schedule
from drainq._current import CurrentJob, current_job
from drainq._errors import (
    ArgumentError,
    Error,
    JobFailed,
    NotFound,
    Rejected,
    Unavailable,
    UsageError,
)
from drainq._jobs import Filter
from drainq._options import Options, TaskOptions
from drainq._results import Batch, Job
from drainq._steps import Signal
from drainq._task import AsyncTask, Submitter, Task, Transactional
from drainq._task_errors import PermanentFailure, Snooze, StepFailed, Stopped, Suspended
from drainq._units import Duration
from drainq.answers import State

__all__ = [
    "App",
    "ArgumentError",
    "AsyncTask",
    "Batch",
    "Client",
    "CurrentJob",
    "Duration",
    "Error",
    "Filter",
    "Job",
    "JobFailed",
    "NotFound",
    "Options",
    "PermanentFailure",
    "Rejected",
    "Signal",
    "Snooze",
    "State",
    "StepFailed",
    "Stopped",
    "Submitter",
    "Suspended",
    "Task",
    "TaskOptions",
    "Transactional",
    "Unavailable",
    "UsageError",
    "answers",
    "current_job",
    "schedule",
]
