"""A patch's check: a recorded step whose result decides whether the patch stays."""

from ambervault.core.errors import CheckFailedError
from ambervault.core.events import PatchChecked
from ambervault.core.states import Stored
from ambervault.store.objects import Batch
from ambervault.store.patches import Patch
from ambervault.system.checker import run_captured
from ambervault.workspace.locked import Label, LockedWorkspace
from ambervault.workspace.step import Step


def run_check(step: Step, patch: str, check: Label, root: bytes, timeout: float) -> Patch:
    output = b""
    settled: list[Patch] = []

    def record(locked: LockedWorkspace) -> None:
        store = locked.store
        if patch in store.index.position.unchecked:
            masked = locked.scrubber.redactor.mask(output)
            batch = Batch(store.objects, 1)
            evidence = Stored(batch.add_bytes(masked), len(masked))
            store.publish(batch)
            store.append(
                PatchChecked(
                    session=step.session, patch=patch, exit_status=step.exit_status, output=evidence
                )
            )
            locked.settle_checks()
        settled.append(store.index.patches.require(patch))

    step.on_finish(record)
    with step:
        command = ["sh", "-c", check] if isinstance(check, str) else check
        step.exit_status, output = run_captured(command, root, timeout)
    (result,) = settled
    if result.check and result.check.passed:
        return result
    how = "did not finish" if step.exit_status is None else f"exited {step.exit_status}"
    evidence = f"`amber patch show {result.session} {patch}` has its output."
    if result.status == "rolled_back":
        raise CheckFailedError(
            "check_failed", f"The check {how}, so patch {patch} was rolled back.", evidence
        )
    raise CheckFailedError(
        "check_failed_not_rolled_back",
        f"The check {how}, and patch {patch} is still in place: its files have changed since.",
        f"`amber undo {result.session} --from-step {result.step}` takes back both. {evidence}",
    )
