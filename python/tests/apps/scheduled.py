from datetime import datetime

import drainq

app = drainq.App()


@app.task(cron="61 * * * *")
def mistyped() -> None: ...


@app.task(every="200ms")
def tick() -> datetime:
    return drainq.current_job().scheduled_at


@app.task(cron="30 2 * * *", tz="Europe/Berlin", attempts=2)
def nightly(days: int = 1) -> int:
    return days
