import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from ambervault.cli.arguments import Actions, add_confirmation, count
from ambervault.cli.context import PARTIAL, REFUSED, Context
from ambervault.cli.output import Cell, Output
from ambervault.cli.reports import section
from ambervault.core.errors import IntegrityError, UsageError
from ambervault.core.words import plural, size
from ambervault.environment import default_settings
from ambervault.workspace.vault import LOCK_DAYS, MAX_SECRET

if TYPE_CHECKING:
    from ambervault.custody.retention import Removal, Share

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def _amount(units: Mapping[str, int], example: str, text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([a-z]??)(?:i?b)?", text.lower())
    if not match or not (match[2] in units or float(match[1]) == 0):
        raise ArgumentTypeError(f"{text!r} is not like {example}")
    return int(float(match[1]) * units.get(match[2], 0))


def configure(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    actions.add("usage", _usage, "Say what takes the space")
    actions.add("checkpoint", _checkpoint, "Print a signed checkpoint, to keep somewhere else")
    mirror = actions.add("mirror", _mirror, "Mirror the record now, and at each session's end")
    where = mirror.add_mutually_exclusive_group()
    where.add_argument(
        "url", nargs="?", metavar="URL", help="s3://... or a folder; default: as set"
    )
    where.add_argument("--off", action="store_true", help="stop mirroring")
    mirror.add_argument("--secrets", action="store_true", help="with URL: send files that bear any")
    mirror.add_argument("--lock-days", type=count, default=LOCK_DAYS, metavar="N", help="with URL")
    mirror.add_argument("--check", action="store_true", help="list it all, and report tampering")
    fetch = actions.add("fetch", _fetch, "Rebuild a lost vault from its mirror, and verify it")
    fetch.add_argument("url", metavar="URL", help="the mirror")
    fetch.add_argument("--workspace", metavar="ID", help="default: the one that was in this folder")
    prune = actions.add("prune", _prune, "Remove old content that nothing needs")
    prune.add_argument(
        "--older-than", type=partial(_amount, _SECONDS, "30d"), metavar="AGE", help="such as 30d"
    )
    prune.add_argument(
        "--max-size", type=partial(_amount, _BYTES, "10G"), metavar="SIZE", help="such as 10G"
    )
    purge = actions.add("purge", _purge, "Remove a leaked secret's bytes from both tiers")
    purge.add_argument("digests", nargs="*", metavar="SHA256", help="the objects to remove")
    purge.add_argument("--path", action="append", default=[], metavar="P", help="all its versions")
    purge.add_argument(
        "--secret", action="store_true", help="whatever holds a value, read from input"
    )
    for removing in (prune, purge):
        add_confirmation(removing)


def _rows(shares: "list[Share]") -> list[list[Cell]]:
    return [[f"{size(s.bytes):>12}", (plural(s.objects, "object"), "dim"), s.name] for s in shares]


def _usage(context: Context, arguments: Namespace) -> int:
    usage, output = context.workspace().vault.usage(), context.output
    if output.as_json:
        context.json(usage)
    else:
        output.line(
            f"{size(usage.bytes)} in {plural(usage.objects, 'object')}, {size(usage.ledger_bytes)}"
            f" in ledgers, and {size(usage.operational_bytes)} in the operational tier."
        )
        section(output, "Kept for", _rows(usage.kinds))
        section(output, "Workspaces", _rows(usage.workspaces))
        section(output, "Largest paths", _rows(usage.largest))
        for damage in usage.damaged:
            output.note(damage)
    return IntegrityError.exit_status if usage.damaged else 0


def _checkpoint(context: Context, arguments: Namespace) -> int:
    checkpoint = context.workspace().vault.checkpoint()
    if context.output.as_json:
        _, events, root, key, *_ = checkpoint.split("\n")
        context.json(
            checkpoint=checkpoint, events=int(events), root=root, key=key.partition(" ")[2]
        )
    else:
        context.output.write(checkpoint.encode())
    return 0


def _place(context: Context, url: str) -> str:
    return url if "://" in url else os.path.join(context.folder, url)


def _warn(output: Output, tampering: list[str]) -> None:
    for finding in tampering:
        output.line((f"In the mirror, {finding}.", "red"))


def _mirror(context: Context, arguments: Namespace) -> int:
    vault, output = context.workspace(create=bool(arguments.url)).vault, context.output
    if arguments.url or arguments.off:
        url = _place(context, arguments.url) if arguments.url else None
        vault.set_mirror(url, secrets=arguments.secrets, lock_days=arguments.lock_days)
    elif arguments.secrets or arguments.lock_days != LOCK_DAYS:
        raise UsageError("usage", "Those are settings of a mirror.", "Give its URL with them.")
    if arguments.off:
        context.json(url=None) if output.as_json else output.line("Mirroring is off.")
        return 0
    done = vault.mirror(check=arguments.check)
    if output.as_json:
        context.json(done)
    else:
        sent = f"{plural(done.sent_events, 'event')} and {plural(done.sent_objects, 'object')}"
        output.line(f"Sent {sent} to {done.url}.")
        if done.held_back:
            output.line((f"Held back {plural(done.held_back, 'object')}: see --secrets.", "yellow"))
        _warn(output, done.tampering)
    return IntegrityError.exit_status if done.tampering else 0


def _fetch(context: Context, arguments: Namespace) -> int:
    from ambervault.workspace.elsewhere import fetch

    output, url = context.output, _place(context, arguments.url)
    done = fetch(url, context.folder, default_settings(), arguments.workspace)
    if output.as_json:
        context.json(done)
        return PARTIAL if done.lost else 0
    counts = f"{plural(done.events, 'event')}, with {plural(done.objects, 'object')} brought back"
    output.line(("Verified", "green"), f": {counts}, for {done.root}.")
    if done.held_back:
        output.line(
            (f"The mirror never had {plural(done.held_back, 'object')} with secrets.", "yellow")
        )
    _warn(output, done.tampering)
    output.line(f"If the folder is a new one, run `amber adopt {done.workspace}` in it.")
    if done.lost:
        lost = f"{plural(done.lost, 'later event')} could not be kept"
        output.line((f"{lost}. The damaged ledger lies beside the new one, as sealed-*.", "yellow"))
    return PARTIAL if done.lost else 0


def _prune(context: Context, arguments: Namespace) -> int:
    vault, limit = context.workspace().vault, arguments.max_size
    remove = partial(vault.prune, older_than=arguments.older_than, max_bytes=limit)
    return _remove(
        context, arguments, remove, lambda done: limit is not None and done.vault_bytes > limit
    )


def _purge(context: Context, arguments: Namespace) -> int:
    secret = None
    if arguments.secret and os.isatty(0):
        from getpass import getpass

        secret = getpass("The secret: ").encode()
    elif arguments.secret:
        secret = context.read_input(MAX_SECRET).removeprefix(b"\xef\xbb\xbf").strip()
    vault, paths = context.workspace().vault, context.paths(arguments.path)
    remove = partial(vault.purge, arguments.digests, paths=paths, secret=secret)
    return _remove(context, arguments, remove, lambda done: bool(done.remains))


def _remove(
    context: Context,
    arguments: Namespace,
    remove: "Callable[..., Removal]",
    falls_short: "Callable[[Removal], bool]",
) -> int:
    at_once = arguments.yes and not arguments.dry_run
    removal = remove(dry_run=not at_once)
    _show(context, removal, applied=at_once)
    if removal.objects and not (at_once or arguments.dry_run):
        if not context.go_ahead("This cannot be undone. Remove them?"):
            return REFUSED
        removal = remove(digest=removal.digest)
        context.output.line("Removed.")
    return PARTIAL if falls_short(removal) else 0


def _show(context: Context, removal: "Removal", *, applied: bool) -> None:
    output = context.output
    if output.as_json:
        context.json(removal, applied=applied)
        return
    what = f"{plural(len(removal.objects), 'object')} ({size(removal.bytes)})"
    output.line(
        f"{'Removed' if applied else 'To remove'}: {what}. {size(removal.vault_bytes)} stays."
    )
    output.table(_rows(removal.paths), "  ")
    if removal.kept:
        section(output, "Kept for", _rows(removal.kept))
    if removal.remains:
        section(output, "Copies remain in", [[(place, "yellow")] for place in removal.remains])
