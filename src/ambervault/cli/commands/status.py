import os
from argparse import ArgumentParser, Namespace

from ambervault.cli.context import Context
from ambervault.cli.output import Cell
from ambervault.core import paths
from ambervault.core.words import local_time, plural, shorten, size
from ambervault.gate import support
from ambervault.workspace.locate import NotRecordedError


def configure(parser: ArgumentParser) -> None:
    pass


def run(context: Context, arguments: Namespace) -> int:
    output = context.output
    try:
        status = context.workspace().status()
    except NotRecordedError as error:
        if output.as_json:
            context.json(
                recorded=False,
                root=paths.spell(os.fsencode(error.root)),
                adoptable=error.predecessor,
                hint=error.hint,
            )
        else:
            output.line(error.message)
            output.line(error.hint)
        return 0
    available = support.available()
    if output.as_json:
        context.json(status, recorded=True, protection=available)
        return 0
    floor = status.limits.free_bytes
    low = f", under the floor of {size(floor)}: new steps are refused"
    rows: list[list[Cell]] = [
        ["Workspace", f"{status.root} ({status.workspace})"],
        ["Record", plural(status.events, "event")],
        ["Vault", f"{size(status.free_bytes)} free{low if status.free_bytes < floor else ''}"],
    ]
    rows += (["Gate", available.gate_in_words], ["Sandbox", available.sandbox_in_words])
    if mirror := status.mirror:
        lag = f"{plural(mirror.lag, 'event')} behind" if mirror.lag else "up to date"
        failure = f". It last failed: {mirror.error}" if mirror.error else ""
        rows.append(
            [
                "Mirror",
                (f"{mirror.url}, {lag}{failure}", "yellow" if mirror.lag or failure else None),
            ]
        )
    if last := status.last:
        summary = f"{local_time(last.started_at)}, {plural(last.changes, 'change')}"
        rows.append(["Last", f"{last.title} ({summary}): {shorten(last.label, 50)}"])
    rows += (
        [
            "Running",
            (
                f"{step.session} step {step.step} ({step.protection}): {shorten(step.label)}",
                "yellow",
            ),
        ]
        for step in status.running
    )
    rows += (["Lease", f"{lease.lease}: {lease.scope}, {lease}"] for lease in status.leases)
    output.table(rows)
    if status.skipped:
        output.line()
        output.line(("Not in the baseline. Only the gate can save these:", "yellow"))
        output.table([[entry.path, (entry.explanation, "dim")] for entry in status.skipped], "  ")
    return 0
