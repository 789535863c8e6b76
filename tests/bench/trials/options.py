"""`submit --jsonl --wait`, where no job has the options of the one before it."""

import json
import secrets
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.process import Command, require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig
from bench.servers import postgres_round_trip_ms, start_postgres
from bench.trials import purge

STORED = "stored"
DISTANCE_MS = 2

# Makes a record of each line. The lines are random, and so are the keys.
KEYED_RECORDS = r"""{
    printf "{\"payload\":\"%s\",\"idempotency_key\":\"%s-%s\"}\n", $0, substr($0, 1, 24), salt
}"""


def _records(rig: Rig, name: str, options: Callable[[int], Mapping[str, object]]) -> Path:
    def write() -> Path:
        with (rig.root / name).open("w") as file:
            for index, payload in enumerate(rig.input(rig.sizes.with_options).payloads()):
                print(json.dumps({"payload": payload.decode(), **options(index)}), file=file)
        return rig.root / name

    return rig.once(name, write)


def _keyed_records(rig: Rig, name: str = "keyed") -> Path:
    return _records(rig, name, lambda _: {"idempotency_key": secrets.token_hex(16)})


def _echo(rig: Rig, producer: Producer, records: Path, *options: str) -> Figures:
    jobs = rig.input(rig.sizes.with_options)
    producer.consume()
    return producer.watched(lambda: producer.echo(jobs, ["--jsonl", records, *options]))


def keyed(rig: Rig) -> Figures:
    producer = Producer(rig, http=True)
    records = _keyed_records(rig)
    figures = _echo(rig, producer, records)
    purged = purge.rate(producer, rig.sizes.with_options)

    last = rig.directory() / "last"
    last.write_bytes(b"".join(records.read_bytes().splitlines(keepends=True)[-100:]))
    again = json.loads(producer.ask("submit", QUEUE, "--jsonl", last, "--json"))
    require(again["duplicates"] == 0, "the purge left keys in use")
    return {**figures, "purge": purged}


def priorities(rig: Rig) -> Figures:
    records = _records(rig, "priorities", lambda index: {"priority": index % 10})
    return _echo(rig, Producer(rig, http=True), records)


def tenants(rig: Rig) -> Figures:
    count = rig.sizes.groups
    records = _records(rig, "tenants", lambda index: {"tenant": f"t{index % count}"})
    return _echo(rig, Producer(rig, http=True), records)


def groups(rig: Rig) -> Figures:
    count, jobs = rig.sizes.groups, rig.input(rig.sizes.with_options)
    records = _records(rig, "groups", lambda index: {"group": f"g{index % count}"})
    producer = Producer(rig, http=True)
    figures = _echo(rig, producer, records, "--batch", "groups")

    finished = producer.ask("results", "groups", "--wait", "--unordered")
    payloads = jobs.payloads()
    size = len(payloads[0])
    place = {finished[start : start + size]: start for start in range(0, len(finished), size)}
    require(len(place) == jobs.count, "some results are missing")
    require(
        all(place[a] < place[b] for a, b in zip(payloads, payloads[count:], strict=False)),
        "a group's jobs finished out of order",
    )
    return figures


def postgres(rig: Rig) -> Figures:
    producer = Producer(rig, store=["--store", start_postgres(rig)], http=True)
    return _echo(rig, producer, _keyed_records(rig))


def distant_postgres(rig: Rig) -> Figures:
    url = start_postgres(rig, away_ms=DISTANCE_MS)
    query = postgres_round_trip_ms(rig, url)
    require(query >= DISTANCE_MS, f"a query through the relay took only {query} ms")
    producer = Producer(rig, store=["--store", url], http=True)
    return {**_echo(rig, producer, _keyed_records(rig)), "query": query}


def store_keyed(rig: Rig, producer: Producer, copies: int, lines: int) -> int:
    """Submits the input's first lines, each copy with other keys. Returns how many were new."""
    head: Command = ["head", "-n", lines, rig.input(rig.sizes.jobs).path]
    submit = producer.client("submit", STORED, "--jsonl", "-", "--json")
    script = (
        f'for copy in $(seq {copies}); do {shlex.join(map(str, head))} | awk -v salt="$copy" "$1";'
        f" done | {shlex.join(map(str, submit))}"
    )
    printed = rig.start(["sh", "-c", script, "sh", KEYED_RECORDS]).finish().output()
    return int(json.loads(printed)["accepted"])


def _fill(rig: Rig, data: Path) -> float:
    """Returns the producer's peak memory."""
    with rig.trial():
        producer = Producer(rig, store=["--data", data])
        store_keyed(rig, producer, rig.sizes.backlog // rig.sizes.jobs, rig.sizes.jobs)
        require(producer.count("waiting", STORED) == rig.sizes.backlog, "not every job is waiting")
        peak = producer.process.peak_mib()
        producer.process.stop()
        return peak


def millions_of_keys(rig: Rig) -> tuple[Path, float]:
    """A store that is filled once and kept, and the peak memory of the producer that filled it."""
    data = rig.root / STORED
    return data, rig.once(STORED, lambda: _fill(rig, data))


def require_keys_stored(rig: Rig, producer: Producer) -> None:
    require(store_keyed(rig, producer, 2, 500) == 0, "stored keys were forgotten")


def keyed_beside_millions(rig: Rig) -> Figures:
    """Each run brings new keys."""
    data, filling_peak = millions_of_keys(rig)
    records = _keyed_records(rig, f"keyed-{secrets.token_hex()}")
    producer = Producer(rig, store=["--data", data], http=True)
    producer.process.until_quiet()  # It first reads the stored keys into a filter.
    before = producer.count("succeeded")
    figures = _echo(rig, producer, records)
    require(producer.count("succeeded") - before == rig.sizes.with_options, "a key was not new")
    require_keys_stored(rig, producer)

    peak = max(filling_peak, producer.process.peak_mib())
    producer.ask("delete", "--queue", QUEUE, "--yes")  # Or the next trial would have to purge them.
    producer.process.stop()
    return {**figures, "producer_mib": peak}
