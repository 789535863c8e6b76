"""An agent's loop that survives deploys, and asks a person before it sends anything.

    python -m drainq dev agent:app &
    python agent.py                          # prints the job's id, and waits for its result
    drainq signal --job ID approved          # or: drainq signal --job ID rejected "too rude"
"""

import itertools
from dataclasses import dataclass
from typing import Literal

import drainq

app = drainq.App()


@dataclass
class Action:
    tool: Literal["search", "send", "finish"]
    text: str


def think(notes: list[str]) -> Action:
    """Stands for a call to a model: it costs money, and need not give the same answer twice."""
    print("thinking about", notes[-1], flush=True)
    if len(notes) == 1:
        return Action("search", notes[0])
    if notes[-1].startswith("sent"):
        return Action("finish", notes[-1])
    return Action("send", f"a reply that takes in: {notes[-1]}")


def use(action: Action) -> str:
    """A real tool would pass on `step_key`, so that a mail which is cut short is sent once."""
    print("using", action.tool, "with the key", drainq.current_job().step_key, flush=True)
    return f"sent {action.text}" if action.tool == "send" else f"3 pages on {action.text}"


@app.task
def agent(goal: str) -> str:
    job, notes = drainq.current_job(), [goal]
    for turn in itertools.count(1):
        action = job.step(f"think-{turn}", think, notes)
        if action.tool == "finish":
            break
        if action.tool == "send":
            verdict = job.wait(f"ask-{turn}", signals=["approved", "rejected"], timeout="7d")
            if verdict.name == "rejected":
                notes.append(f"rejected: {verdict.value}")
                continue
        notes.append(job.step(f"use-{turn}", use, action))
    return action.text


if __name__ == "__main__":
    started = agent.submit("a late parcel")
    print("job", started.id, flush=True)
    print(started.result())
