import gc
import os
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from ambervault.cli.context import Context
from ambervault.core.errors import AmberError


def configure(parser: ArgumentParser) -> None:
    pass


def run(context: Context, arguments: Namespace) -> int:
    if find_spec("mcp") is None:
        raise AmberError(
            "missing_extra", "The MCP SDK is not installed.", "Run `pip install '.[mcp]'`."
        )
    from ambervault.mcp.server import serve

    gc.enable()
    serve(context.workspace(create=True))
    os._exit(0)  # the SDK has closed standard output
