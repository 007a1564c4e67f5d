"""The gate that every request passes. Start at ``gate.py``."""
