"""Proposing a patch: its changes are worked out, archived and decided on. Nothing is written."""

from collections.abc import Callable, Mapping, Sequence
from stat import S_ISLNK

from ambervault.capture.advance import advance
from ambervault.capture.steps import archive_contents
from ambervault.core import policy
from ambervault.core.diff_reader import FilePatch, read_diff
from ambervault.core.errors import UsageError, stale, too_large
from ambervault.core.events import PatchProposed
from ambervault.core.leases import digest_of
from ambervault.core.proposal import Proposal, Section, names_of, with_folders
from ambervault.core.reversal import Contents
from ambervault.core.states import File
from ambervault.govern import decisions, targets
from ambervault.govern.decisions import Mandate
from ambervault.govern.live import is_as_last_seen
from ambervault.govern.targets import Target
from ambervault.store.history import SessionInfo
from ambervault.store.store import Store
from ambervault.system import files


class Proposer:
    """Each method returns the id of the new patch."""

    def __init__(self, store: Store, session: SessionInfo, intent: str, umask: int) -> None:
        self._store = store
        self._session = session
        self._intent = intent
        self._umask = umask

    def contents(self, contents: Mapping[bytes, bytes | None], bases: Mapping[bytes, str]) -> str:
        """Propose whole contents. `bases` gives the digest that a file must have now."""
        if not contents:
            raise UsageError("empty_patch", "The patch names no file.", "Give at least one.")
        limit = self._session.limits.file_bytes
        if any(content and len(content) > limit for content in contents.values()):
            raise too_large("The content", limit)
        found = {
            name: targets.resolve(self._store.root, name, follow=content is not None)
            for name, content in contents.items()
        }
        if len({target.path or target.written for target in found.values()}) < len(found):
            raise UsageError("bad_path", "Two of the paths lead to one file.", "Name it once.")

        def build(proposal: Proposal) -> None:
            for name, content in contents.items():
                path = found[name].path or ""
                if name in bases and bases[name].lower() != digest_of(self._store.tree.state(path)):
                    raise stale(f"{path} is no longer the version that the patch was made from.")
                proposal.put(path, content)

        return self._propose(list(found.values()), build)

    def diff(self, text: bytes) -> str:
        resolved = [(file, *self._resolve(file)) for file in read_diff(text)]
        sections = [
            Section(file, source and source.path, target and target.path)
            for file, source, target in resolved
        ]
        named = [end for _, *ends in resolved for end in ends if end]
        return self._propose(named, lambda proposal: proposal.add_diff(sections))

    def _resolve(self, file: FilePatch) -> tuple[Target | None, Target | None]:
        root = self._store.root

        def exists(name: bytes) -> bool:
            path = targets.resolve(root, name, follow=False).path
            return path is not None and files.lstat(self._store.absolute(path)) is not None

        source, target = names_of(file, exists)
        # Only an edit of content goes through a final link. The rest act on the link itself.
        follow = file.action == "modify" and not S_ISLNK(file.old_mode or file.new_mode or 0)
        return (
            None if source is None else targets.resolve(root, source, follow=follow),
            None if target is None else targets.resolve(root, target, follow=follow),
        )

    def _propose(self, named: Sequence[Target], build: Callable[[Proposal], None]) -> str:
        store, session = self._store, self._session
        rules = store.index.position.policy
        verdict = policy.strictest(targets.judge(rules, target) for target in named)
        if verdict.effect == "deny":  # before anything is read, or stored
            decisions.enforce(store, session.id, Mandate("propose", verdict))
        touched = {target.path for target in named if target.path}
        if not is_as_last_seen(store, touched):
            advance(store, session.limits, only=touched)
        contents = Contents(store.objects.read)
        proposal = Proposal(store.tree, contents, self._umask)
        build(proposal)
        changes = proposal.changes()
        with_folders(changes, store.tree, self._umask)  # to refuse now what could not be applied
        digests = {change.after.sha256 for change in changes if isinstance(change.after, File)}
        new = [content for name, content in contents.merged.items() if name in digests]
        archive_contents(store, session.limits, new)
        decision = decisions.decide(store, session.id, Mandate("propose", verdict))
        proposed = PatchProposed(
            session=session.id,
            patch=f"p{store.end.seq + 2}",
            decision=decision.decision,
            effect=decision.effect,
            intent=self._intent,
            changes=changes,
        )
        store.append(decision, proposed)
        return proposed.patch
