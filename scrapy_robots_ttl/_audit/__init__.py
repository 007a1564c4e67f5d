"""The audit log: writing it, ``verify`` and ``report``."""
