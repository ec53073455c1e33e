"""Answering a hook: in the recorder, and in full when its session has no route to one yet."""

import json
import os
import time
from contextlib import suppress
from functools import partial

import msgspec

from ambervault import places
from ambervault.agents.adapter import Adapter
from ambervault.agents.clients import ADAPTERS
from ambervault.core.errors import AmberError, RefusedError
from ambervault.environment import default_settings
from ambervault.recorder import wire
from ambervault.recorder.client import RecorderClient
from ambervault.recorder.recorder import Recorder, refusal
from ambervault.recorder.requests import Join, RecorderStatus
from ambervault.system import durable, files, procfs
from ambervault.system.passes import own_writes
from ambervault.workspace.access import system_errors
from ambervault.workspace.calls import Answer, Call
from ambervault.workspace.settings import Settings
from ambervault.workspace.workspace import Workspace

_UNRECORDED = b"-"
_ROUTE_SECONDS = 30 * 24 * 3600
_SHELLS = ("sh", "bash", "dash", "zsh", "fish")


def _read(client: str, payload: bytes) -> tuple[Adapter, Call | None]:
    # JavaScript can cut a string in mid-character, which only the standard library will read.
    fields = json.loads(payload.decode("utf-8-sig", "replace"))
    adapter = ADAPTERS[
        "cursor" if "cursor_version" in fields else client
    ]  # it runs Claude's hooks too
    call = adapter.read(fields)
    if call and not call.session:
        raise ValueError("it names no session")
    return adapter, call


def _printed(adapter: Adapter, call: Call, answer: Answer) -> bytes:
    reply = adapter.reply(call, answer)
    return msgspec.json.encode(reply) + b"\n" if reply else b""


def translate(recorder: Recorder, client: str, route: str, payload: bytes) -> bytes | None:
    try:
        adapter, call = _read(client, payload)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    if call is None:
        return b""
    if wire.route_name(call.session.encode()) != route:
        return None
    takes_notice = call.kind == adapter.notice_with and not call.failed
    return _printed(adapter, call, recorder.call(route, call, takes_notice=takes_notice))


def answer_hook(client: str, payload: bytes) -> bytes:
    """Return what the hook prints. It never raises: a crash would let the call run unrecorded."""
    adapter = ADAPTERS.get(client, ADAPTERS["claude"])
    call: Call | None = Call(kind="before", session="")
    try:
        adapter, call = _read(client, payload)
        if call is None:
            return b""
        with system_errors(), own_writes():
            kept = _through_kept_recorder(client, adapter, call, payload)
            return _record(client, adapter, call, payload) if kept is None else kept
    except AmberError as error:
        failure = error
    except Exception as error:
        problem = f"A hook from {client} cannot be handled ({type(error).__name__}: {error})."
        failure = AmberError("bad_hook", problem, "Upgrade Ambervault.")
    call = call or Call(kind="before", session="")
    return _printed(adapter, call, refusal(call, failure))


def _record(client: str, adapter: Adapter, call: Call, payload: bytes) -> bytes:
    """A session stays with the workspace in which it began, wherever its `cwd` goes."""
    settings = default_settings()
    folder = os.fsencode(wire.run_folder(places.home()))
    durable.make_folder(folder)
    route = b"%s/%s" % (folder, wire.route_name(call.session.encode()).encode())
    began = files.read_small(route + b".root")
    if call.kind == "start" and began != _UNRECORDED and not os.path.isdir(began):
        began = b""  # it is resumed where its folder has been moved to
    if began == _UNRECORDED:
        return _printed(adapter, call, Answer())
    try:
        workspace = Workspace.open(began or call.cwd or os.getcwd(), settings)
    except RefusedError as error:
        if error.code != "too_wide":
            raise
        _remember(route, _UNRECORDED)
        message = (
            f"Ambervault is not recording this session. {error.message} Start it in a project."
        )
        return _printed(adapter, call, Answer(message=message))
    recorder = RecorderClient(workspace)
    if not began:
        _forget_old_routes(folder)
        _remember(route, os.fsencode(workspace.root))
    with suppress(FileNotFoundError):
        os.unlink(route)
    with suppress(FileExistsError):
        os.symlink(recorder.socket_name, route)
    join = _join(adapter, call, settings)
    recorder.control(join)
    return recorder.send(client, join, payload)


def _through_kept_recorder(
    client: str, adapter: Adapter, call: Call, payload: bytes
) -> bytes | None:
    """Under `amber run` the recorder is known, and a hook may be unable to write anything."""
    if not (name := os.environ.get("AMBER_RECORDER")):
        return None
    settings = default_settings()
    ask = partial(wire.ask, places.home(), name, wire.stamp(places.vault()))
    answer = ask("", "", msgspec.json.encode(_join(adapter, call, settings)))
    if answer is None or msgspec.json.decode(answer, type=RecorderStatus).error:
        return None
    return ask(client, wire.route_name(call.session.encode()), payload)


def _join(adapter: Adapter, call: Call, settings: Settings) -> Join:
    step = os.environ.get("AMBER_STEP", "")
    return Join(
        adapter.name,
        call.session,
        list(settings.secrets),
        settings.within_session,
        int(step) if step.isdecimal() else None,
        os.environ.get("AMBER_AGENT") == adapter.name,
        _client_process(adapter),
    )


def _remember(route: bytes, root: bytes) -> None:
    temp = b"%s.%d" % (route, os.getpid())  # two hooks of one session can run at once
    with files.opened(temp, files.CREATE) as fd:
        durable.write_all(fd, root)
    os.rename(temp, route + b".root")


def _forget_old_routes(folder: bytes) -> None:
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):
            old = entry.stat(follow_symlinks=False).st_mtime < time.time() - _ROUTE_SECONDS
            if old and entry.name.startswith(b"s-"):
                os.unlink(entry.path)


def _client_process(adapter: Adapter) -> int | None:
    """Find the client that ran us, so that its tools can be marked. An editor is a person's too."""
    for pid in procfs.lineage(os.getppid()):
        program, *rest = (os.path.basename(w).partition(".")[0] for w in procfs.words(pid) or [""])
        if program not in _SHELLS:
            names = [program, *rest[:3]] if program in ("node", "bun") else [program]
            return pid if adapter.name in names and adapter.name != "cursor" else None
    return None
