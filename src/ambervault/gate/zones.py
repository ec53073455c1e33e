"""Which part of the file system a path is in."""

import os
from collections.abc import Iterable
from typing import Literal

from ambervault.store.layout import Tiers
from ambervault.system.sandbox import Rights

Zone = Literal["workspace", "tier", "device", "exempt", "outside"]

_DEVICES = (b"/dev", b"/proc", b"/sys")
_SHARED_MEMORY = b"/dev/shm"
_CACHED = 10_000


class Zones:
    """An exempt place that ends in `*` stands for every name that starts so."""

    def __init__(
        self, root: bytes, tiers: Tiers, home: bytes | None, exempt: Iterable[bytes]
    ) -> None:
        self.root, self.tiers = root, tiers
        places = [place for place in exempt if not place.startswith(root + b"/")]
        self._ways = {place.rsplit(b"/", n)[0] for place in places for n in (1, 2, 3)}
        self._stems = tuple(place[:-1] for place in places if place.endswith(b"*"))
        self._tops: dict[bytes, Zone] = dict.fromkeys(_DEVICES, "device")
        self._tops |= dict.fromkeys((p.rstrip(b"*") for p in (_SHARED_MEMORY, *places)), "exempt")
        self._tops |= dict.fromkeys(filter(None, (b"/", home)), "outside")
        self._tops |= dict.fromkeys(tiers, "tier")
        self._tops[root] = "workspace"
        self._folders: dict[bytes, Zone] = {}

    def of(self, path: bytes) -> Zone:
        if zone := self._tops.get(path):
            return zone
        folder = path.rpartition(b"/")[0] or b"/"
        if (zone := self._folders.get(folder)) is None:
            if len(self._folders) > _CACHED:
                self._folders.clear()
            zone = self._folders[folder] = self.of(folder)
        if zone == "outside" and (path.endswith(b"/__pycache__") or path.startswith(self._stems)):
            return "exempt"
        return zone

    def leads_to_exempt(self, path: bytes) -> bool:
        return path in self._ways

    def holds_tier(self, path: bytes) -> bool:
        return any(tier.startswith(path + b"/") for tier in self.tiers)

    def rights(self, writable: Iterable[bytes]) -> Rights:
        """Return what a confined command may write. No path opens up a tier."""
        rights = {top: zone not in ("outside", "tier") for top, zone in self._tops.items()}
        rights |= {b"/sys": False} | {p: True for p in writable if self.of(p) != "tier"}
        if os.geteuid() == 0:
            rights[b"/proc/sys"] = False
        if not rights[b"/"]:
            del rights[b"/"]
        return rights
