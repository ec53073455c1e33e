from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import add_session
from ambervault.cli.context import Context
from ambervault.cli.reports import print_report


def configure(parser: ArgumentParser) -> None:
    add_session(parser)


def run(context: Context, arguments: Namespace) -> int:
    report = context.workspace().audit.report(arguments.session)
    if context.output.as_json:
        context.json(report)
    else:
        with context.output.paged():
            print_report(context.output, report)
    return 0
