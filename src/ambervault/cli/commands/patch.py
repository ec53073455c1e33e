from argparse import ArgumentParser, Namespace

from ambervault.cli.arguments import Actions, add_confirmation, add_session, count
from ambervault.cli.context import REFUSED, Context
from ambervault.cli.diffs import DiffPrinter, documents
from ambervault.cli.output import Output
from ambervault.cli.reports import patch_row, patch_status
from ambervault.core.errors import UsageError
from ambervault.core.limits import MAX_TEXT_BYTES
from ambervault.core.words import plural
from ambervault.store.patches import Patch
from ambervault.workspace.session import CHECK_SECONDS

_OUTPUT_LINES = 30


def configure(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    propose = actions.add("propose", _propose, "Propose the content or diff on standard input")
    propose.add_argument("session", metavar="SESSION", help="a name, an id, or last")
    propose.add_argument("path", nargs="?", metavar="PATH", help="the file to give this content")
    propose.add_argument("--diff", action="store_true", help="the input is a unified diff")
    propose.add_argument("--base", metavar="SHA256", help="the digest that PATH must have now")
    propose.add_argument("--intent", default="", metavar="TEXT", help="what the patch is for")
    add_session(actions.add("list", _list, "List a session's patches"))
    show = actions.add("show", _show, "Show a patch, with its decision and evidence")
    approve = actions.add("approve", _approve, "Approve a patch that policy has held")
    apply = actions.add("apply", _apply, "Apply a patch, whole or not at all")
    rollback = actions.add("rollback", _rollback, "Roll a patch back, whole or not at all")
    for action in (show, approve, apply, rollback):
        action.add_argument("session", metavar="SESSION", help="a name, an id, or last")
        action.add_argument("patch", metavar="ID", help="as propose printed it")
    show.add_argument("--reveal", action="store_true", help="exact bytes, secrets included")
    apply.add_argument("--check", metavar="COMMAND", help="roll back unless this passes")
    apply.add_argument(
        "--timeout", type=count, default=CHECK_SECONDS, metavar="SECONDS", help="for the check"
    )
    add_confirmation(rollback)
    rollback.add_argument("--confirm", metavar="TOKEN", help="go ahead if this preview still holds")


def _propose(context: Context, arguments: Namespace) -> int:
    if arguments.diff == (arguments.path is not None) or (arguments.diff and arguments.base):
        raise UsageError(
            "usage", "Give either PATH or --diff.", "See `amber patch propose --help`."
        )
    workspace = context.workspace()
    info = workspace.session(arguments.session)
    session = workspace.resume_session(info.id)
    if arguments.diff:
        patch = session.propose_diff(context.read_input(MAX_TEXT_BYTES), intent=arguments.intent)
    else:
        (path,) = context.paths([arguments.path])
        content = context.read_input(info.limits.file_bytes)
        patch = session.propose(path, content, base=arguments.base, intent=arguments.intent)
    action = "approve" if patch.status == "pending" else "apply"
    return _say(context, patch, f" Next: amber patch {action} {info.id} {patch.patch}")


def _approve(context: Context, arguments: Namespace) -> int:
    return _say(context, context.workspace().patches.approve(arguments.session, arguments.patch))


def _apply(context: Context, arguments: Namespace) -> int:
    session = context.workspace().resume_session(arguments.session)
    patch = session.apply(arguments.patch, check=arguments.check, timeout=arguments.timeout)
    return _say(context, patch, " The check passed." if patch.check else "")


def _say(context: Context, patch: Patch, more: str = "") -> int:
    if context.output.as_json:
        context.json(patch)
    else:
        files = plural(len(patch.paths), "file")
        context.output.line(f"Patch {patch.patch} ({files}): ", patch_status(patch), f".{more}")
    return 0


def _list(context: Context, arguments: Namespace) -> int:
    patches = context.workspace().patches.of(arguments.session)
    if context.output.as_json:
        context.json(patches=patches)
    elif patches:
        context.output.table([patch_row(patch) for patch in patches])
    else:
        context.output.line("No patches. `amber diff` shows what the session's commands changed.")
    return 0


def _show(context: Context, arguments: Namespace) -> int:
    workspace, output = context.workspace(), context.output
    patch = workspace.patches.get(arguments.session, arguments.patch)
    decision = workspace.governance.explain(patch.decision)
    diffs = workspace.patches.diff(patch.session, patch.patch, reveal=arguments.reveal)
    evidence = (
        workspace.read(patch.check.output.sha256) if patch.check and patch.check.output else b""
    )
    printed = evidence.decode(errors="backslashreplace")
    if output.as_json:
        files = list(documents(diffs, hunks=True))
        context.json(
            patch, rule=decision.rule, reason=decision.reason, check_output=printed, files=files
        )
        return 0
    with output.paged():
        output.line((f"# Patch {patch.patch}", "bold"), ": ", patch_status(patch))
        if patch.intent:
            output.line(f"# {patch.intent}")
        output.line(
            f"# Decision {patch.decision}: {decision.effect}; {decision.reason} ({decision.rule})"
        )
        _evidence(output, patch, printed)
        DiffPrinter(output, workspace.read if arguments.reveal else None).patch(diffs)
    return 0


def _evidence(output: Output, patch: Patch, printed: str) -> None:
    if patch.approved_by:
        output.line(f"# Approved by {patch.approved_by}")
    if patch.transaction:
        output.line(f"# Step {patch.step}, transaction {patch.transaction}")
    if check := patch.check:
        how = "did not finish" if check.exit_status is None else f"exited {check.exit_status}"
        output.line(f"# Check {how}: {check.command}")
        for line in printed.splitlines()[-_OUTPUT_LINES:]:
            output.line((f"#   {line}", "dim"))


def _rollback(context: Context, arguments: Namespace) -> int:
    patches, output = context.workspace().patches, context.output
    session, confirmation = arguments.session, arguments.confirm
    if arguments.dry_run or not (arguments.yes or confirmation is not None):
        plan = patches.plan_rollback(session, arguments.patch)
        if output.as_json:
            context.json(plan, applied=False)
        else:
            output.line(
                (f"To roll back patch {plan.patch}, transaction {plan.transaction}:", "bold")
            )
            verbs = {"removed": "remove", "restored": "restore"}
            output.table([[verbs[entry.result], entry.path] for entry in plan.paths], "  ")
        if arguments.dry_run:
            return 0
        if not context.go_ahead("Roll it back?"):
            return REFUSED
        session, confirmation = plan.session, plan.confirmation
    done = patches.rollback(session, arguments.patch, confirmation)
    if output.as_json:
        context.json(done, status="complete", applied=True)
    else:
        output.line(f"Patch {done.patch} is rolled back: {plural(len(done.paths), 'path')}.")
    return 0
