"""Tasks whose spans go to the file `spans`."""

import asyncio
import atexit
import os
import random
import time

from opentelemetry import baggage, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import drainq
from drainq.opentelemetry import DrainqInstrumentor


class FileExporter(SpanExporter):
    def export(self, spans):
        with open("spans", "ab", buffering=0) as file:
            for span in spans:
                file.write(f"{span.to_json(indent=None)}\n".encode())
        return SpanExportResult.SUCCESS


random.seed(0 if "SEEDED" in os.environ else None)
provider = TracerProvider()
# So late that only the process's exit exports them.
provider.add_span_processor(BatchSpanProcessor(FileExporter(), schedule_delay_millis=600_000))
trace.set_tracer_provider(provider)
DrainqInstrumentor().instrument()
app = drainq.App(defaults={"attempts": 1})


@app.task
def read_baggage(_: int = 0) -> dict[str, object]:
    with trace.get_tracer("task").start_as_current_span("inner"):
        return dict(baggage.get_all())


@app.task
async def read_baggage_async() -> dict[str, object]:
    await asyncio.sleep(0.01)
    return read_baggage()


@app.task
def meet() -> None:
    """Ends once two processes have it."""
    open(f"met-{os.getpid()}", "w").close()
    while sum(name.startswith("met-") for name in os.listdir()) < 2:
        time.sleep(0.01)


@app.task
def hang_at_exit() -> None:
    atexit.register(time.sleep, 600)  # It comes before the provider's own.


@app.task
def end(how: str) -> None:
    print(how, "begins", flush=True)
    if how == "failed":
        raise KeyError("no")
    if how == "snoozed":
        raise drainq.Snooze("1h")
    time.sleep(600)
