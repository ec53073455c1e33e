from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import add_session
from ambervault.cli.context import Context
from ambervault.core.errors import IntegrityError
from ambervault.core.words import plural


def configure(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the bundle to write")
    parser.add_argument("--secrets", action="store_true", help="put in files that bear secrets")


def run(context: Context, arguments: Namespace) -> int:
    path = context.file(arguments.output)
    manifest = context.workspace().vault.export(path, arguments.session, secrets=arguments.secrets)
    if context.output.as_json:
        context.json(manifest, bundle=path)
    else:
        counts = f"{plural(manifest.events, 'event')} and {plural(manifest.objects, 'object')}"
        context.output.line(f"Wrote {path}: {counts}.")
        if manifest.withheld:
            context.output.line(f"{plural(len(manifest.withheld), 'object')} as a digest only.")
        if manifest.damage:
            context.output.line((f"It is marked as damaged: {manifest.damage}", "red"))
    return IntegrityError.exit_status if manifest.damage else 0
