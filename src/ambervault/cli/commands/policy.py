import os
from argparse import ArgumentParser, Namespace
from typing import get_args

from ambervault.cli.arguments import Actions
from ambervault.cli.context import Context
from ambervault.cli.output import Cell
from ambervault.core.policy import Policy, Profile
from ambervault.core.policy_file import MAX_BYTES, format_policy
from ambervault.core.words import local_time, plural
from ambervault.workspace.locate import NotRecordedError


def configure(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    actions.add("show", _show, "Print the policy in force, as TOML")
    actions.add("set", _set, "Put a policy in force").add_argument(
        "file", metavar="FILE", help=f"a TOML file, or one of: {', '.join(get_args(Profile))}"
    )
    actions.add("explain", _explain, "Give a decision's rule and reason").add_argument(
        "decision", metavar="DECISION", help="its id, from a refusal or the audit"
    )


def _show(context: Context, arguments: Namespace) -> int:
    try:
        policy = context.workspace().governance.policy()
    except NotRecordedError:
        policy = Policy()
    if context.output.as_json:
        context.json(policy)
    else:
        for line in format_policy(policy).split("\n"):
            context.output.line(line)
    return 0


def _set(context: Context, arguments: Namespace) -> int:
    if arguments.file in get_args(Profile):  # never a file of that name, which an agent could plant
        toml = f'profile = "{arguments.file}"'.encode()
    else:
        with open(os.path.join(context.folder, arguments.file), "rb") as file:
            toml = file.read(MAX_BYTES + 1)
    policy = context.workspace(create=True).governance.set_policy(toml)
    if context.output.as_json:
        context.json(policy)
    else:
        rules = plural(len(policy.rules), "rule")
        context.output.line(f"The policy is now the {policy.profile} profile, with {rules}.")
    return 0


def _explain(context: Context, arguments: Namespace) -> int:
    decision = context.workspace().governance.explain(arguments.decision)
    if context.output.as_json:
        context.json(decision)
        return 0
    approval = f", approved by {decision.approved_by}" if decision.approved_by else ""
    rows: list[list[Cell]] = [
        ["Decision", f"{decision.decision}, at {local_time(decision.at)}"],
        ["Session", decision.session or "none"],
        ["Action", f"{decision.action} {decision.subject}"],
        [
            "Effect",
            (decision.effect + approval, "green" if decision.effect == "allow" else "yellow"),
        ],
        [
            "Rule",
            decision.rule + (f" (policy of event {decision.policy})" if decision.policy else ""),
        ],
        ["Reason", decision.reason],
    ]
    context.output.table(rows)
    return 0
