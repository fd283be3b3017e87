"""The Python runtime inside an evaluator.

It shares a process with the caller's code, which can rewrite any of it. So it enforces nothing: it only
makes inputs easy to read, and results and errors easy to understand.
"""

from sluis.bundle import Input, inputs

__all__ = ["Input", "inputs"]
