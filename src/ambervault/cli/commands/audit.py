from argparse import SUPPRESS, ArgumentParser, Namespace

from ambervault.cli.context import Context
from ambervault.cli.reports import print_item, print_summary
from ambervault.core.errors import UsageError
from ambervault.core.limits import MIB
from ambervault.core.words import plural


def configure(parser: ArgumentParser) -> None:
    parser.usage = "amber audit [SESSION | --all] | last | verify [SESSION] | seal"
    parser.epilog = (
        "  SESSION  print its events\n"
        "  last     sum up the newest session\n"
        "  verify   check the chain, and the objects that it names\n"
        "  seal     keep a damaged ledger as evidence, and start a new one"
    )
    parser.add_argument("what", nargs="?", help=SUPPRESS)
    parser.add_argument("session", nargs="?", help=SUPPRESS)
    parser.add_argument(
        "--checkpoint", metavar="FILE", help="verify: prove that the ledger extends it"
    )
    parser.add_argument(
        "--key", metavar="KEY", help="verify: who must have signed it, or the bundle"
    )
    parser.add_argument("--all", action="store_true", help="the whole workspace's events")


def run(context: Context, arguments: Namespace) -> int:
    if (arguments.session and arguments.what != "verify") or (arguments.all and arguments.what):
        raise UsageError("usage", "Too many arguments.", "See `amber audit --help`.")
    if (arguments.checkpoint or arguments.key) and arguments.what != "verify":
        raise UsageError("usage", "Those flags are for verifying.", "Write `amber audit verify`.")
    if arguments.key and not (arguments.checkpoint or "bundle" in arguments):
        raise UsageError("usage", "There is nothing for --key to check.", "Add --checkpoint.")
    match arguments.what:
        case "verify":
            _verify(context, arguments)
        case "seal":
            _seal(context)
        case "last":
            _last(context)
        case reference:
            _events(context, None if arguments.all else reference or "last")
    return 0


def _events(context: Context, session: str | None) -> None:
    audit, output = context.workspace().audit, context.output
    if output.as_json:
        for event in audit.events(session):
            context.json(event)
        return
    with output.paged():
        for item in audit.summaries(session):
            print_item(output, item)


def _last(context: Context) -> None:
    review = context.workspace().audit.review()
    if context.output.as_json:
        context.json(review)
    else:
        print_summary(context.output, review)


def _verify(context: Context, arguments: Namespace) -> None:
    checkpoint = None
    if arguments.checkpoint:
        with open(context.file(arguments.checkpoint), "rb") as file:
            checkpoint = file.read(MIB)
    result = context.workspace().verify(arguments.session, checkpoint=checkpoint, key=arguments.key)
    if context.output.as_json:
        context.json(result, status="consistent", verdict=result.verdict)
        return
    counts = f"{plural(result.events, 'event')} and {plural(result.objects, 'object')}"
    removed = f", with {result.removed:,} more as digests only" if result.removed else ""
    context.output.line("The record is ", (result.verdict, "green"), f": {counts}{removed}.")
    context.output.line(f"Signed by {result.key}." if result.key else f"Head {result.head}.")


def _seal(context: Context) -> None:
    sealed = context.workspace().seal()
    if context.output.as_json:
        context.json(sealed=sealed)
        return
    kept = (
        f" It is kept as sealed-{sealed.sha256}.jsonl beside the new one." if sealed.sha256 else ""
    )
    context.output.line(sealed.damage + kept)
    context.output.line("A new ledger has begun. Earlier sessions can no longer be undone.")
