"""The clients that have an adapter."""

from ambervault.agents import claude, codex, cursor, gemini, opencode
from ambervault.agents.adapter import Adapter

ADAPTERS: dict[str, Adapter] = {
    module.ADAPTER.name: module.ADAPTER for module in (claude, codex, gemini, cursor, opencode)
}
