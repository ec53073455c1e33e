"""What the resident process keeps: conversations, the watch, and checkouts' kernel handles."""

import os
from contextlib import suppress

from ambervault.capture import steps
from ambervault.core.errors import AmberError, RefusedError
from ambervault.core.protection import SCAN_ONLY
from ambervault.govern.authority import mark_of
from ambervault.recorder import wire
from ambervault.recorder.requests import Control, Drop, Hold, Join, RecorderStatus, Stay
from ambervault.store.ledger import now
from ambervault.system import libc, marks
from ambervault.workspace.calls import Answer, Call, Conversation
from ambervault.workspace.checkout import Checkout
from ambervault.workspace.settings import Settings
from ambervault.workspace.workspace import Workspace


class Recorder:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace = workspace
        self._settings = settings
        self._conversations: dict[str, Conversation] = {}
        self._notices: dict[str, str] = {}
        self._wanted: set[str] = set()
        self._held: dict[str, Checkout] = {}
        self.clients: dict[int, Conversation | None] = {}
        """By a descriptor that becomes readable when the client's process ends."""
        self._watch = None
        self._no_watch = "this is not Linux"
        if libc.LINUX:
            from ambervault.capture.watch import Watch

            try:
                self._watch = Watch()
                workspace.use_watch(self._watch)
            except OSError as error:
                self._no_watch = f"inotify cannot be used ({error.strerror})"

    @property
    def holds_leases(self) -> bool:
        return bool(self._held)

    @property
    def must_stay(self) -> bool:
        return self.holds_leases or None in self.clients.values()

    @property
    def is_busy(self) -> bool:
        return any(conversation.is_busy for conversation in self._conversations.values())

    def knows(self, route: str) -> bool:
        return route in self._conversations

    def call(self, route: str, call: Call, *, takes_notice: bool) -> Answer:
        """A notice waits for the first call whose reply can carry it."""
        try:
            answer = self._conversations[route].handle(call)
        except AmberError as error:
            return refusal(call, error)
        if answer.notice:
            self._notices[route] = answer.notice
        notice = self._notices.pop(route, "") if takes_notice else ""
        return Answer(answer.effect, answer.reason, notice)

    def control(self, request: Control) -> RecorderStatus:
        failure = None
        try:
            match request:
                case Join():
                    self._join(request)
                case Stay():
                    with suppress(OSError, AttributeError):  # it has ended, or this is not Linux
                        self.clients[os.pidfd_open(request.pid)] = None
                case Hold():
                    self._wanted.update(filter(None, [request.lease]))
                    self.tend_leases()
                case Drop():
                    self._let_go(list(self._held))
        except AmberError as error:
            failure = (error.code, error.message, error.hint)
        watch = self._watch
        return RecorderStatus(
            pid=os.getpid(),
            watched_folders=0 if watch is None else len(watch),
            watch_problem=self._no_watch if watch is None else watch.problem,
            overflows=0 if watch is None else watch.overflows,
            sessions=sorted(
                {conversation.session for conversation in self._conversations.values()}
            ),
            handles={held.lease.scope: held.os_handle for held in self._held.values()},
            error=failure,
        )

    def _join(self, join: Join) -> None:
        self._settings.secrets |= frozenset(join.secrets)
        route = wire.route_name(join.session.encode())
        with self._workspace.lock() as locked:
            history = locked.store.history
            outer = history.starting_with(join.within) if join.within else []
            name = "".join(filter(str.isprintable, f"{join.client}-{join.session}"))[
                : steps.MAX_NAME
            ]
            session = outer[0] if outer else locked.start_session(name, "", join.client, None)
            for step in history.running() if outer and join.takes_over else ():
                if step.session == session.id and step.tool is None:
                    steps.finish_step(locked.store, step.id, "finished")
            runs = history.steps(session.id, join.step, join.step) if outer and join.step else []
        conversation = self._conversations.get(route)
        if conversation is None or conversation.session != session.id:
            if conversation:
                conversation.settle()
            conversation = self._conversations[route] = Conversation(
                self._workspace.lock, session.id
            )
        conversation.protection = runs[0].protection if runs else SCAN_ONLY
        if join.pid:
            with suppress(OSError):  # it has ended already
                marks.put_on(join.pid, mark_of(self._settings.tiers, session.id))
                if conversation not in self.clients.values():
                    self.clients[os.pidfd_open(join.pid)] = conversation

    def client_ended(self, fd: int) -> None:
        os.close(fd)
        with suppress(AmberError):  # the steps are then found lost, by whoever next can record it
            if conversation := self.clients.pop(fd):
                conversation.settle()

    def tend_leases(self) -> None:
        """Hold the handles of the wanted leases that are live, and no others."""
        files = self._workspace.files
        with self._workspace.lock() as locked:
            leases = locked.store.index.leases.open().values()
        self._wanted &= {lease.lease for lease in leases if lease.is_live(now())}
        self._let_go([name for name in self._held if name not in self._wanted])
        for name in self._wanted - self._held.keys():
            self._held[name] = files.attach(name)
        for held in self._held.values():
            held.patrol_once()

    def _let_go(self, leases: list[str]) -> None:
        for name in leases:
            self._held.pop(name).detach()

    def close(self) -> None:
        self._let_go(list(self._held))
        for conversation in self._conversations.values():
            with suppress(AmberError):
                conversation.settle()
        self._workspace.close()


def refusal(call: Call, error: AmberError) -> Answer:
    """Fail closed: a call that cannot be recorded does not run. Nothing else is held up."""
    text = f"Ambervault: {error.message} {error.hint}"
    if not isinstance(error, RefusedError):
        text += " `amber doctor` says more. `amber hooks uninstall` lets the agent work unrecorded."
    return Answer("deny", text) if call.kind == "before" else Answer(message=text)
