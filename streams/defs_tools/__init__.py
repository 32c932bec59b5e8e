"""Check, explain, compare and test definitions, by running the engine on saved ads."""
