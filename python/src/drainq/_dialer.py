"""Finds a producer among several addresses, without ever blocking."""

import math
import threading
from pathlib import Path

from drainq._errors import Rejected
from drainq._link import (
    CANNOT_CONNECT,
    Denied,
    Keys,
    Link,
    Lost,
    look_up,
    plain_endpoint,
    read_keys,
)

_BETWEEN_TRIES = 0.1
_HANDSHAKE = 3.0


class _Lookup:
    def __init__(self, address: str) -> None:
        self.endpoints: list[str] | None = None
        self.trouble = ""
        if plain := plain_endpoint(address):
            self.endpoints = [plain]
            return
        try:
            threading.Thread(target=self._run, args=(address,), daemon=True).start()
        except RuntimeError:  # The interpreter is exiting, or the system has no more threads.
            self._run(address)

    def _run(self, address: str) -> None:
        try:
            self.endpoints = look_up(address)
        except (OSError, UnicodeError) as error:
            self.trouble = getattr(error, "strerror", None) or str(error)
            self.endpoints = []


class Dialer:
    """Tries overlap, so that a silent address keeps no other waiting for more than `head_start`.

    They outlast the call that began them: one that is too slow for it may serve the next.
    """

    def __init__(self, addresses: list[str], credentials: Path | None, head_start: float) -> None:
        self._addresses = addresses
        self._credentials = credentials
        self._head_start = head_start
        self._troubles: dict[str, tuple[str, str]] = {}  # An endpoint, and what is wrong there.
        self._lookups: dict[str, _Lookup] = {}
        self._looked_up_at = dict.fromkeys(addresses, -math.inf)
        self._untried: dict[str, str] = {}  # The address of each endpoint.
        self._tries: dict[Link, float] = {}
        self._refused: dict[str, float] = {}  # When the latest try at each endpoint began.
        self._failed_at: dict[str, float] = {}
        self._began_at = self._next_try_at = -math.inf

    def describe(self) -> str:
        whys = {address: why for address, (_, why) in self._troubles.items()}
        return " or ".join(f"{each} ({whys.get(each, 'no answer')})" for each in self._addresses)

    def all_have_failed(self) -> bool:
        busy = self._tries or self._untried or self._lookups
        return not busy and len(self._troubles) == len(self._looked_up_at)

    def refused_since(self) -> float:
        """Every endpoint has refused a try that began then or later."""
        endpoints = {link.endpoint for link in self._tries} | self._untried.keys()
        whys = [why for _, why in self._troubles.values()]
        if whys != [CANNOT_CONNECT] * len(self._looked_up_at) or endpoints - self._refused.keys():
            return -math.inf
        return min(self._refused.values(), default=-math.inf)

    def forget_troubles(self) -> None:
        self._refused.clear()
        self._troubles.clear()

    def pause(self, now: float) -> float:
        """Until `dial` should be called again."""
        return min(0.0005 + (now - self._began_at) / 8, self._head_start / 2)

    def dial(self, now: float) -> Link | None:
        """A link that is ready. Raises Rejected, or UsageError for the key file."""
        for link, began in list(self._tries.items()):
            try:
                link.read_events()
                if not link.ready and now - began > _HANDSHAKE:
                    raise Lost("no answer")
            except Lost as loss:
                del self._tries[link]
                self.failed(link, str(loss), now)
                self._refused[link.endpoint] = began if str(loss) == CANNOT_CONNECT else -math.inf
                if isinstance(loss, Denied) and link.keys == self._keys():
                    raise Rejected(f"{link.address}: {loss}") from None
            else:
                if link.ready:
                    del self._tries[link]
                    return link
        self._look_up(now)
        if self._untried and now >= self._next_try_at:
            endpoint = min(self._untried, key=lambda each: self._failed_at.get(each, -math.inf))
            self._tries[Link(self._untried[endpoint], endpoint, self._keys())] = now
            del self._untried[endpoint]
            self._began_at, self._next_try_at = now, now + self._head_start
        return None

    def failed(self, link: Link, why: str, now: float) -> None:
        link.close()
        self._failed_at[link.endpoint] = self._next_try_at = now
        self.note(link, why)

    def note(self, link: Link, why: str) -> None:
        endpoint, _ = self._troubles.get(link.address, ("", ""))
        # Of a name's addresses, one where nothing listens says the least.
        if why != CANNOT_CONNECT or endpoint in ("", link.endpoint):
            self._troubles[link.address] = link.endpoint, why

    def stop(self) -> None:
        """Not before a producer has answered: the first link that is ready may be a standby's."""
        while self._tries:
            self._tries.popitem()[0].close()
        self._untried.clear()
        self._lookups.clear()
        self.forget_troubles()

    def _keys(self) -> Keys | None:
        """Read anew, as the file may have been replaced."""
        return read_keys(self._credentials) if self._credentials else None

    def _look_up(self, now: float) -> None:
        for address, last in self._looked_up_at.items():
            if address not in self._lookups:
                if now < last + _BETWEEN_TRIES:
                    continue
                self._lookups[address] = _Lookup(address)
                self._looked_up_at[address] = self._began_at = now
            if (endpoints := self._lookups[address].endpoints) is not None:
                if trouble := self._lookups.pop(address).trouble:
                    self._troubles[address] = "", trouble
                tried = {link.endpoint for link in self._tries}
                self._untried |= {each: address for each in endpoints if each not in tried}
