"""Returns the matplotlib figures that the script shows, or leaves open and unsaved.

show() is replaced in pyplot and not in a backend, because many scripts choose Agg themselves.
"""

import functools
import io
import os
import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from sluis import fonts, import_hooks
from sluis.channel import Channel


class _Gallery:
    def __init__(self) -> None:
        self.channel: Channel | None = None
        self.last_closed: Any = None
        self._sent: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._saved: weakref.WeakKeyDictionary[Any, weakref.WeakSet[Any]] = weakref.WeakKeyDictionary()

    def note_saved(self, figure: Any) -> None:
        self._saved[figure] = weakref.WeakSet(figure.axes)

    def is_saved(self, figure: Any) -> bool:
        """New axes mean that the figure was cleared after saving, and used for another plot."""
        return figure in self._saved and all(axes in self._saved[figure] for axes in figure.axes)

    def send(self, figure: Any) -> None:
        # A blank figure has only its background. Libraries that open their own leave these behind.
        if len(figure.get_children()) <= 1:
            return
        if self.channel is None or not self.channel.is_ours():
            warnings.warn("a child process can't show a figure; use savefig()", stacklevel=3)
            return
        png = _render(figure)
        if self._sent.get(figure) != hash(png):
            self._sent[figure] = hash(png)
            self.channel.send_figure(png)


_gallery = _Gallery()


def install() -> None:
    os.environ["MPLBACKEND"] = "agg"
    import_hooks.on_import("matplotlib.font_manager", fonts.add_fallbacks, before=fonts.borrow_cache)
    import_hooks.on_import("matplotlib.figure", _adapt_figure)
    import_hooks.on_import("matplotlib.pyplot", _adapt_pyplot)


def send_through(channel: Channel) -> None:
    _gallery.channel = channel


def send_unsaved() -> None:
    for figure in _open_figures():
        if not _gallery.is_saved(figure):
            _gallery.send(figure)


def close_all() -> None:
    _gallery.last_closed = None
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def _open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if helpers is None:
        return []
    return [manager.canvas.figure for _, manager in sorted(helpers.Gcf.figs.items())]


def _render(figure: Any) -> bytes:
    png = io.BytesIO()
    # A tight box, or a legend beside the axes and long tick labels would be cut off.
    figure.canvas.print_figure(png, format="png", bbox_inches="tight")
    return png.getvalue()


def _adapt_figure(module: Any) -> None:
    usual_savefig = module.Figure.savefig

    @_replaces(module.Figure, "savefig")
    def savefig(self: Any, *args: Any, **kwargs: Any) -> None:
        usual_savefig(self, *args, **kwargs)
        _gallery.note_saved(self)

    @_replaces(module.Figure, "show")
    def show(self: Any, warn: bool = True) -> None:
        _gallery.send(self)


def _adapt_pyplot(pyplot: Any) -> None:
    usual_savefig = pyplot.savefig

    @_replaces(pyplot, "show")
    def show(block: bool | None = None) -> None:
        """Closes what it shows, as closing the windows would, so that the next plot starts afresh."""
        current = pyplot.gcf() if pyplot.get_fignums() else _gallery.last_closed
        for figure in _open_figures():
            _gallery.send(figure)
        if block is not False:
            _gallery.last_closed = current
            pyplot.close("all")

    @_replaces(pyplot, "savefig")
    def savefig(*args: Any, **kwargs: Any) -> None:
        """After show(), saves what was shown and not a new, blank figure."""
        if _gallery.last_closed is not None and not pyplot.get_fignums():
            _gallery.last_closed.savefig(*args, **kwargs)
        else:
            usual_savefig(*args, **kwargs)


def _replaces(owner: Any, name: str) -> Callable[[Callable[..., None]], None]:
    def replace(function: Callable[..., None]) -> None:
        setattr(owner, name, functools.wraps(getattr(owner, name))(function))

    return replace
