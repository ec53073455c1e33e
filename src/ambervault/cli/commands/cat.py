import codecs
from argparse import ArgumentParser, Namespace
from base64 import b64encode
from collections.abc import Iterable

from ambervault.cli.arguments import count
from ambervault.cli.context import Context
from ambervault.cli.output import Output
from ambervault.core.words import printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sha256", metavar="SHA256", help="as `amber log --path P` prints it")
    parser.add_argument("--max-bytes", type=count, metavar="N", help="refuse anything larger")


def run(context: Context, arguments: Namespace) -> int:
    output = context.output
    chunks = context.workspace().stream(arguments.sha256, max_bytes=arguments.max_bytes)
    if output.as_json:
        content = b"".join(chunks)
        context.json(
            sha256=arguments.sha256.lower(), size=len(content), base64=b64encode(content).decode()
        )
    elif output.is_terminal:
        _show(output, chunks)
    else:
        for chunk in chunks:
            output.write(chunk)
    return 0


def _show(output: Output, chunks: Iterable[bytes]) -> None:
    """An agent wrote these bytes, so a terminal must not obey them. A pipe gets them exactly."""
    for text in codecs.iterdecode(chunks, "utf-8", "surrogateescape"):
        output.write("\n".join(map(printable, text.split("\n"))).encode())
