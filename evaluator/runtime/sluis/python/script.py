"""Runs the caller's code as the `__main__` module, and finds its value."""

import ast
import builtins
import importlib.machinery
import sys
import types
from collections.abc import Callable
from typing import Any

from sluis.base import layout
from sluis.bundle import inputs
from sluis.python import awaiting, notebook

# Not an identifier, so it can't collide with a name of the script's.
_FINAL_VALUE = "<final value>"

# Changes a tree in place. A compiler applies it after any checks of its own.
Adapter = Callable[[ast.Module], ast.Module]
Compiler = Callable[[ast.Module, Adapter], types.CodeType]

# What tracebacks call the script, if not layout.SCRIPT.
filename: str | None = None


def install_main_module() -> dict[str, Any]:
    """Gives the process the `__main__` that `python main.py` would have, and returns its namespace."""
    module = types.ModuleType("__main__")
    vars(module).update(
        __file__=layout.SCRIPT,
        __cached__=None,
        __annotations__={},
        __builtins__=builtins,
        __loader__=importlib.machinery.SourceFileLoader("__main__", layout.SCRIPT),
        # A global as well as a builtin, so that cloudpickle takes it along to joblib's workers.
        inputs=inputs,
    )
    sys.modules["__main__"] = module
    if "__mp_main__" in sys.modules:
        # A preloaded multiprocessing has given this second name to the template's main module.
        sys.modules["__mp_main__"] = module
    sys.argv = [layout.SCRIPT]
    sys.orig_argv = [sys.executable, layout.SCRIPT]
    return vars(module)


def current_name() -> str:
    return filename or layout.SCRIPT


def compile_tree(tree: ast.Module, finish: Adapter) -> types.CodeType:
    code: types.CodeType = compile(
        finish(tree), current_name(), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True
    )
    return code


def run(
    source: bytes, namespace: dict[str, Any], adapt: Adapter | None = None, compiler: Compiler = compile_tree
) -> None:
    namespace.pop(_FINAL_VALUE, None)
    tree = notebook.parse(source, current_name())
    code = compiler(tree, lambda checked: _keep_final_value(adapt(checked) if adapt else checked))
    # Code that awaits gives a coroutine, and hasn't run yet.
    if coroutine := eval(code, namespace):
        awaiting.run(coroutine)


def take_value(namespace: dict[str, Any], ignore_variable: bool = False) -> object:
    """The final expression's value unless that is None, else the variable `result`."""
    value = namespace.pop(_FINAL_VALUE, None)
    return namespace.get("result") if value is None and not ignore_variable else value


def _keep_final_value(tree: ast.Module) -> ast.Module:
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        place: dict[str, Any] = {
            "lineno": last.lineno,
            "col_offset": last.col_offset,
            "end_lineno": last.end_lineno,
            "end_col_offset": last.end_col_offset,
        }
        tree.body[-1] = ast.Assign([ast.Name(_FINAL_VALUE, ast.Store(), **place)], last.value, **place)
    return tree
