from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import add_session
from ambervault.cli.context import Context
from ambervault.cli.reports import print_report
from ambervault.core.errors import IntegrityError


def configure(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--html", metavar="FILE", help="write one page to hand to a colleague")


def run(context: Context, arguments: Namespace) -> int:
    if arguments.html:
        from ambervault.page.report import render

        page, verifies = render(context.workspace(), arguments.session)
        path = context.file(arguments.html)
        with open(path, "w", encoding="utf-8") as file:
            file.write(page)
        if context.output.as_json:
            context.json(html=path, verifies=verifies)
        else:
            context.output.line(f"Wrote {path}." + " The record does not verify." * (not verifies))
        return 0 if verifies else IntegrityError.exit_status
    report = context.workspace().audit.report(arguments.session)
    if context.output.as_json:
        context.json(report)
    else:
        with context.output.paged():
            print_report(context.output, report)
    return 0
