"""The public API, and the factory of the lock. It wires the layers below together."""
