import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import to_builtins

from ambervault.cli.arguments import Actions, count
from ambervault.cli.context import PARTIAL, Context
from ambervault.core.errors import AmberError, RefusedError, UsageError
from ambervault.core.leases import digest_of
from ambervault.core.limits import Limits
from ambervault.core.words import local_time, shorten, size
from ambervault.environment import default_settings
from ambervault.govern.writes import Written
from ambervault.recorder.client import RecorderClient
from ambervault.recorder.requests import Drop, Hold
from ambervault.workspace.files import DEFAULT_TTL
from ambervault.workspace.settings import Settings
from ambervault.workspace.workspace import Workspace

_NEXT_ACTION = "Release the lease to quarantine the bytes, or restore the baseline under it."


def configure(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    checkout = actions.add("checkout", _checkout, "Certify a file's baseline, and lease it")
    write = actions.add("write", _write, "Write standard input to it, under the lease")
    restore = actions.add("restore", _restore, "Write a certified version back, under the lease")
    release = actions.add("release", _release, "Close the lease, and quarantine any ungated bytes")
    versions = actions.add("versions", _versions, "List its certified versions")
    actions.add("sentinel", _sentinel, "Look for writes that went round a lease")
    rescue = actions.add("rescue", _rescue, "Replace a file past policy and leases, from a console")
    for action in (checkout, write, restore, release, versions, rescue):
        action.add_argument("path", metavar="PATH", help="a file in the workspace")
        action.set_defaults(run=partial(_on_path, action.get_default("run")))
    for action in (write, restore, release):
        action.add_argument("--lease", required=True, metavar="ID", help="as checkout printed it")
    for action in (write, restore):
        action.add_argument("-y", "--yes", action="store_true", help="approve it if policy asks")
    checkout.add_argument("--owner", required=True, metavar="NAME", help="who holds the lease")
    checkout.add_argument("--intent", default="", metavar="TEXT", help="why, for the record")
    checkout.add_argument(
        "--ttl", type=count, default=DEFAULT_TTL, metavar="SECONDS", help="default: an hour"
    )
    checkout.add_argument("--session", metavar="SESSION", help="record its writes in this session")
    checkout.add_argument(
        "--no-hold", action="store_true", help="start no recorder to hold the file"
    )
    restore.add_argument("--version", metavar="V", help="default: the lease's baseline")
    restore.add_argument("--pin", metavar="SHA256", help="the digest that the version must have")
    rescue.add_argument("--by", default="", metavar="operator", help="required, and recorded")
    rescue.add_argument("--to", required=True, metavar="SHA256", help="the object to put there")
    rescue.add_argument(
        "--expect", required=True, metavar="SHA256", help="what is there, or: absent"
    )


def _on_path(
    function: Callable[[Context, Namespace], int], context: Context, arguments: Namespace
) -> int:
    (arguments.path,) = context.paths([arguments.path])
    return function(context, arguments)


def _checkout(context: Context, arguments: Namespace) -> int:
    workspace = context.workspace(create=True)
    recorder = RecorderClient(workspace)
    recorder.ask(Hold())  # it may still hold the handle of a lease that has just ended
    lease = workspace.files.checkout(
        arguments.path,
        owner=arguments.owner,
        intent=arguments.intent,
        ttl=arguments.ttl,
        session=arguments.session,
    ).detach()
    held = False
    if not arguments.no_hold:  # this process is about to end, so the recorder takes the handle on
        with suppress(AmberError):  # the lease stands without it, and the receipt says so
            held = bool(recorder.control(Hold(lease.lease)).handles.get(lease.scope))
    if context.output.as_json:
        fields = ("lease", "version", "fence", "scope", "owner", "intent", "session", "expires_at")
        context.json(
            **{name: getattr(lease, name) for name in fields},
            content_sha256=digest_of(lease.expected),
            baseline_certified=True,
            tenancy_granted=True,
            os_handle_held=held,
        )
    else:
        context.output.line(f"{lease.scope} is checked out until {local_time(lease.expires_at)}.")
        context.output.table([["Lease", (lease.lease, "cyan")], ["Baseline", lease.version]], "  ")
    return 0


def _write(context: Context, arguments: Namespace) -> int:
    files = context.workspace().files
    content = context.read_input(default_settings().limits.file_bytes)
    return _written(
        context, files.write(arguments.path, arguments.lease, content, approve=arguments.yes)
    )


def _restore(context: Context, arguments: Namespace) -> int:
    written = context.workspace().files.restore(
        arguments.path, arguments.lease, arguments.version, pin=arguments.pin, approve=arguments.yes
    )
    return _written(context, written)


def _written(context: Context, written: Written) -> int:
    output = context.output
    RecorderClient(context.workspace()).ask(Hold())
    if output.as_json:
        context.json(written)
        return 0
    output.line(f"{written.path} is now {written.post_sha256}.")
    if written.served_from == "amber":
        output.line(
            ("Its Primary copy is damaged or gone, so it came from the Amber vault.", "yellow")
        )
    if written.quarantined:
        what = written.pre_sha256 or "no file"
        output.line((f"It had been changed round the gate. Quarantined: {what}.", "yellow"))
    return 0


def _release(context: Context, arguments: Namespace) -> int:
    release, output = (
        context.workspace().files.release(arguments.path, arguments.lease),
        context.output,
    )
    RecorderClient(context.workspace()).ask(Hold())
    if output.as_json:
        context.json(release)
    else:
        lapsed = "" if release.was_held else " The lease had already ended."
        output.line(f"{release.released} is released.{lapsed}")
        if release.warning:
            check = release.content_check
            output.line((release.warning, "yellow"))
            digests = [
                ["Expected", check.expected_sha256 or "no file"],
                ["Found", check.actual_sha256 or "no file"],
            ]
            output.table(digests, "  ")
    return PARTIAL if release.content_mismatch else 0


def _versions(context: Context, arguments: Namespace) -> int:
    versions = context.workspace().files.versions(arguments.path)
    if context.output.as_json:
        context.json(versions=versions)
    elif not versions:
        context.output.line("It has no versions. A checkout makes one.")
    else:
        context.output.table(
            [
                [
                    (version.version, "cyan"),
                    version.sha256,
                    size(version.bytes),
                    version.owner or ("unbound: it needs a pin", "yellow"),
                ]
                for version in versions
            ]
        )
    return 0


def _sentinel(context: Context, arguments: Namespace) -> int:
    bypasses, output = context.workspace().files.sentinel(), context.output
    if output.as_json:
        place = ("seq", "prev", "at")
        found = [{k: v for k, v in to_builtins(b).items() if k not in place} for b in bypasses]
        context.json(bypasses=found, next_action=_NEXT_ACTION if found else None)
        return 0
    for bypass in bypasses:
        what = (
            "was changed" if bypass.content_changed else "was touched, or changed and changed back,"
        )
        output.line(
            ("bypass_detected", "red"),
            f": {bypass.path} {what} round {bypass.owner}'s lease {bypass.lease}.",
        )
    output.line(_NEXT_ACTION if bypasses else "No bypass was found.")
    return 0


def _rescue(context: Context, arguments: Namespace) -> int:
    output = context.output
    # A shell makes each command that is typed the leader of a job. Any other may be a script's.
    if os.isatty(0) and os.getpgrp() != os.getpid() and not context.confirm("Rescue the file?"):
        raise RefusedError("console_only", "The rescue was not confirmed.", "Nothing was changed.")
    expect = None if arguments.expect == "absent" else arguments.expect
    with Workspace.open(context.folder, _rescue_settings(), create=False) as workspace:
        recorder = RecorderClient(workspace)
        recorder.ask(Drop())  # its handle would count as an open one
        try:
            rescued = workspace.rescue(
                arguments.path, by=arguments.by, to=arguments.to, expect=expect
            )
        finally:
            with suppress(AmberError):
                recorder.ask(Hold())
    if output.as_json:
        context.json(rescued, outcome="restored")
        return 0
    output.line(
        f"{rescued.path} is now {rescued.sha256}. `amber undo {rescued.session}` takes this back."
    )
    if not rescued.handles_checked:
        output.line(("Whether it was open elsewhere could not be checked here.", "yellow"))
    if stale := [image for image in rescued.live_images if not image.matches_disk]:
        output.line(("These may still be running the old image. Restart them:", "yellow"))
        output.table([[str(i.pid), i.via, shorten(i.command, 100)] for i in stale], "  ")
    return 0


def _rescue_settings() -> Settings:
    try:
        return default_settings()
    except UsageError:  # a broken configuration must not stand in the way
        return default_settings(Limits())
