from argparse import ArgumentParser, Namespace

from ambervault.agents import install
from ambervault.agents.clients import ADAPTERS
from ambervault.cli.context import Context
from ambervault.core.errors import AmberError
from ambervault.core.limits import Limits
from ambervault.environment import default_settings
from ambervault.govern.authority import Caller

CODEX_TRUST = "Codex skips hooks until you trust them: start it, and open /hooks."


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["install", "uninstall"], help="what to do")
    parser.add_argument("client", nargs="?", choices=ADAPTERS, help="default: all that are found")


def run(context: Context, arguments: Namespace) -> int:
    adding, output = arguments.action == "install", context.output
    if not adding:
        settings = default_settings(Limits())
        Caller(settings.tiers, settings.owner, settings.within_session).require_person(
            "remove hooks"
        )
    found = [adapter for adapter in ADAPTERS.values() if install.is_present(adapter)]
    adapters = [ADAPTERS[arguments.client]] if arguments.client else found
    if adding and not adapters:
        raise AmberError(
            "no_client", "No agent client was found.", f"Name one: {', '.join(ADAPTERS)}."
        )
    act = install.install if adding else install.uninstall
    done = [{"client": a.name, "file": a.config(), "changed": act(a)} for a in adapters]
    if output.as_json:
        context.json(clients=done)
        return 0
    words = ("installed already", "installed") if adding else ("not installed", "removed")
    output.table([[str(d["client"]), words[bool(d["changed"])], str(d["file"])] for d in done])
    if adding and ADAPTERS["codex"] in adapters:
        output.line((CODEX_TRUST, "yellow"))
    return 0
