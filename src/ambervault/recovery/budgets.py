"""An outside meter for risk points. It never decides what is repaired."""

from typing import Any, Protocol

from ambervault.core.errors import AmberError, RefusedError

_RESERVED_MS = 3_600_000


class Budget(Protocol):
    def reserve(self, key: str, scope: str, kind: str, points: int) -> str:
        """Return a reservation's id, or raise an AmberError."""

    def settle(self, reservation: str, points: int) -> None:
        """Charge what really ran, and give back the rest. It may be called again."""


class CyclesBudget:
    """Meters through a Cycles server. A grant's scope is the subject's workflow."""

    def __init__(self, url: str, api_key: str, tenant: str) -> None:
        try:
            import runcycles
        except ImportError:
            hint = "Install Ambervault's `cycles` extra."
            raise AmberError("missing_extra", "A Cycles budget needs runcycles.", hint) from None
        # The ledger is the journal: `recovery reconcile` settles what is left open.
        self._client = runcycles.CyclesClient(
            runcycles.CyclesConfig(url, api_key, journal_enabled=False)
        )
        self._tenant = tenant

    def reserve(self, key: str, scope: str, kind: str, points: int) -> str:
        response = self._client.create_reservation(
            {
                "idempotency_key": key,
                "subject": {"tenant": self._tenant, "workflow": scope.replace("/", ".")[:128]},
                "action": {"kind": "recovery.repair", "name": kind},
                "estimate": _amount(points),
                "ttl_ms": _RESERVED_MS,
            }
        )
        reservation = response.get_body_attribute("reservation_id")
        if not (response.is_success and reservation):
            message = f"Cycles did not reserve {points:,} risk points: {_why(response)}."
            raise RefusedError("over_budget", message, "Nothing was run.")
        return str(reservation)

    def settle(self, reservation: str, points: int) -> None:
        key = {"idempotency_key": f"{reservation}/settle"}
        if points:
            response = self._client.commit_reservation(
                reservation, key | {"actual": _amount(points)}
            )
        else:
            response = self._client.release_reservation(reservation, key)
        if (
            not response.is_success
            and response.get_body_attribute("error") != "RESERVATION_FINALIZED"
        ):
            message = f"The repair is on record, but Cycles was not told of it: {_why(response)}."
            raise AmberError("budget_unsettled", message, "Run `amber recovery reconcile`.")


def _amount(points: int) -> Any:
    return {"unit": "RISK_POINTS", "amount": points}


def _why(response: Any) -> str:
    return str(response.get_body_attribute("error") or response.error_message or response.status)
