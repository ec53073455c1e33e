from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from ambervault.cli import recoveries
from ambervault.cli.arguments import (
    Actions,
    add_confirmation,
    add_paths,
    add_session,
    add_steps,
    count,
)
from ambervault.cli.context import PARTIAL, REFUSED, Context
from ambervault.environment import configured_budget
from ambervault.recovery.report import Receipt, RecoveryReport
from ambervault.workspace.recovery import DEFAULT_TTL, Approver


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not (name and colon and text.isascii() and text.isprintable()):
        raise ArgumentTypeError("a header is `Name: value`")
    return name.strip(), value.strip()


_MEANINGS = {
    "SESSION": "a name, an id, or last",
    "PLAN": "as `recovery plan` printed it",
    "GRANT": "as `recovery approve` printed it",
    "SCOPE": "it covers every scope below it",
}


def configure(parser: ArgumentParser) -> None:
    actions = Actions(parser)

    def add(name: str, function: Callable[..., int], summary: str, *words: str) -> ArgumentParser:
        action = actions.add(name, function, summary)
        action.add_argument("--url", metavar="URL", help="connect to its PostgreSQL database so")
        for word in words:
            action.add_argument(word.lower(), metavar=word, help=_MEANINGS[word])
        return action

    plan = add("plan", _plan, "Propose the recovery from a session")
    add_session(plan)
    add_steps(plan)
    add_paths(plan)
    plan.add_argument("--include-ambiguous", action="store_true", help="as for undo")
    plan.add_argument("--reason", default="", metavar="TEXT", help="why, for the record")
    approve = add("approve", _approve, "Grant a plan to one principal", "PLAN")
    approve.add_argument("--principal", metavar="NAME", help="a worker or a role; default: you")
    approve.add_argument(
        "--ttl", type=count, default=DEFAULT_TTL, metavar="SECONDS", help="how long the grant lasts"
    )
    approve.add_argument("--operation", metavar="ID", help="default: a random one")
    approve.add_argument("--scope", metavar="SCOPE", help="default: recovery/SESSION")
    approve.add_argument("--escalate", action="store_true", help="accept passing the threshold")
    add_confirmation(approve)
    execute = add("run", _run, "Run a grant once, or return its receipt", "GRANT")
    execute.add_argument("--principal", metavar="NAME", help="who runs it; default: you")
    execute.add_argument("--operation", metavar="ID", help="refuse unless it is the grant's")
    add("revoke", _revoke, "Withdraw a grant", "GRANT")
    reconcile = add("reconcile", _reconcile, "Find out what a grant did", "GRANT")
    reconcile.add_argument("--outcome", choices=("applied", "not_applied"), help="as you found it")
    for sending in (execute, reconcile):
        sending.add_argument(
            "--header",
            type=_header,
            action="append",
            default=[],
            metavar="H",
            help="NAME: VALUE, sent and not recorded",
        )
    add_session(add("report", _report, "Tie changes, plans, grants and receipts to the state now"))
    add_session(add("accept", _accept, "Close the open conflicts, and leave them as they are"))
    add("freeze", _freeze, "Block a scope and all below it", "SCOPE").set_defaults(frozen=True)
    add("unfreeze", _freeze, "Lift that", "SCOPE").set_defaults(frozen=False)


def _approver(context: Context, arguments: Namespace) -> Approver:
    return context.workspace().approver(url=arguments.url)


def _plan(context: Context, arguments: Namespace) -> int:
    plan = context.workspace().propose_recovery(
        arguments.session,
        reason=arguments.reason,
        url=arguments.url,
        step=arguments.step,
        from_step=arguments.from_step,
        turn=arguments.turn,
        paths=context.paths(arguments.path),
        include_ambiguous=arguments.include_ambiguous,
    )
    if context.output.as_json:
        context.json(plan)
    else:
        recoveries.print_plan(context.output, plan)
        if any(part.repairs for part in plan.parts):
            context.output.line(f"Next: amber recovery approve {plan.plan} --principal NAME")
    return 0


def _approve(context: Context, arguments: Namespace) -> int:
    approver, output = _approver(context, arguments), context.output
    principal = arguments.principal or context.workspace().settings.owner
    if arguments.dry_run or not arguments.yes:
        plan = approver.plan(arguments.plan)
        if output.as_json:
            context.json(plan, applied=False)
        else:
            recoveries.print_plan(output, plan)
        if arguments.dry_run:
            return 0
        if not context.go_ahead(f"Let {principal} run this?"):
            return REFUSED
    options = {name: getattr(arguments, name) for name in ("ttl", "operation", "scope", "escalate")}
    grant = approver.approve(arguments.plan, principal, **options)
    if output.as_json:
        context.json(grant)
    else:
        output.table([recoveries.grant_row(grant)])
        output.line(f"Next: amber recovery run {grant.grant} --principal {principal}")
    return 0


def _run(context: Context, arguments: Namespace) -> int:
    workspace = context.workspace()
    principal = arguments.principal or workspace.settings.owner
    executor = workspace.executor(principal, url=arguments.url, budget=configured_budget())
    headers = dict(arguments.header)
    return _show(context, executor.run(arguments.grant, arguments.operation, headers=headers))


def _reconcile(context: Context, arguments: Namespace) -> int:
    approver = context.workspace().approver(url=arguments.url, budget=configured_budget())
    options = {"outcome": arguments.outcome, "headers": dict(arguments.header)}
    return _show(context, approver.reconcile(arguments.grant, **options))


def _show(context: Context, outcome: Receipt | RecoveryReport) -> int:
    if context.output.as_json:
        context.json(outcome)
    elif isinstance(outcome, Receipt):
        recoveries.print_receipt(context.output, outcome)
    else:
        recoveries.print_report(context.output, outcome)
    return PARTIAL if outcome.status == "partial" else 0


def _revoke(context: Context, arguments: Namespace) -> int:
    grant = _approver(context, arguments).revoke(arguments.grant)
    if context.output.as_json:
        context.json(grant)
    else:
        context.output.table([recoveries.grant_row(grant)])
    return 0


def _report(context: Context, arguments: Namespace) -> int:
    return _show(context, _approver(context, arguments).report(arguments.session))


def _accept(context: Context, arguments: Namespace) -> int:
    _approver(context, arguments).accept_conflicts(arguments.session)
    return _report(context, arguments)


def _freeze(context: Context, arguments: Namespace) -> int:
    _approver(context, arguments).freeze(arguments.scope, frozen=arguments.frozen)
    if context.output.as_json:
        context.json(scope=arguments.scope, frozen=arguments.frozen)
    else:
        context.output.line(
            f"Scope {arguments.scope} is {'frozen' if arguments.frozen else 'open'}."
        )
    return 0
