"""One job, from the fork to the exit: get ready, wait, run the script, report.

A session's job then waits for the next script.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

from sluis import fetching
from sluis.base import files, layout
from sluis.base.channel import HAS_OPTIONS, IS_KEPT, Channel
from sluis.base.failures import RunError
from sluis.libraries import engines, figures, file_dates, seeds
from sluis.output import results
from sluis.process import environment, pages, session, shutdown
from sluis.process.options import RunOptions
from sluis.python import errors, script

# Taking the page faults ahead costs more than most scripts would spend on them. An evaluator that has waited
# this long belongs to a pool with time to spare; under load, scripts arrive sooner and no time goes to it.
_IDLE_SECONDS = 0.1
_LINGER_SECONDS = 0.005


class Job:
    """A template makes one before it forks, since each object that a fork makes costs it a copied page."""

    def __init__(self, channel: Channel) -> None:
        environment.prepare_streams()
        # The script can import a module that it wrote, as if the two were in one folder.
        sys.path.insert(0, layout.WORKSPACE)
        figures.send_through(channel)
        fetching.ask_through(channel)
        signal.signal(signal.SIGXCPU, self._on_deadline)
        self._channel = channel
        self._namespace = script.install_main_module()
        self._exit_code = 0
        self._flags = 0
        self._earlier_result: session.EarlierResult | None = None
        self._can_be_interrupted = False
        self._options: RunOptions | None = None

    def serve(self, greeting: bytes = b"") -> NoReturn:
        """Never returns to the template's code, whatever goes wrong."""
        try:
            self._get_ready(greeting)
            while (flags := self._channel.wait_for_start()) is not None:
                self._run(flags)
                if not self._channel.is_ours():
                    break
                if not flags & IS_KEPT:
                    # Exiting would take a core from the reply. The supervisor ends this process soon.
                    self._channel.is_readable(_LINGER_SECONDS)
                    break
        except BaseException as error:
            self._exit_code = 1
            sys.__excepthook__(type(error), error, error.__traceback__)
            shutdown.flush_output()
        finally:
            os._exit(self._exit_code)

    def rehearse(self) -> None:
        self._channel.claim()
        self._has_script_arrived()
        self._run(self._channel.wait_for_start() or 0)

    def _run(self, flags: int) -> None:
        self._flags = flags
        seeds.sow(self._channel.seed)
        file_dates.follow(self._channel.seed)
        if flags & IS_KEPT:
            self._run_in_session()
        else:
            self._run_once()

    def _get_ready(self, greeting: bytes) -> None:
        self._channel.claim()
        environment.reseed()
        gc.freeze()
        self._channel.send_ready(greeting)
        if not self._channel.is_readable(_IDLE_SECONDS):
            pages.take_faults(self._has_script_arrived)

    def _has_script_arrived(self) -> bool:
        # Whatever else wants this core goes first.
        os.sched_yield()
        return self._channel.is_readable(0)

    def _run_once(self) -> None:
        self._attempt(self._run_script)
        self._attempt(shutdown.join_threads)
        # Before the exit handlers, of which matplotlib's closes every figure.
        self._send_figures_and_result()
        self._attempt(shutdown.run_exit_handlers)
        self._attempt(self._finalise)
        self._say_exit()

    def _run_in_session(self) -> None:
        self._exit_code = 0
        if self._options:
            self._attempt(self._options.restore_environment)
            self._options = None
        self._earlier_result = session.EarlierResult(self._namespace)
        self._attempt(session.begin_run)
        self._can_be_interrupted = True
        self._attempt(self._run_script)
        self._send_figures_and_result()
        self._can_be_interrupted = False
        self._attempt(session.end_run)
        if self._channel.is_ours():
            self._channel.stop_asking()
            fetching.release_unused()
        self._say_exit()

    def _run_script(self) -> None:
        engines.follow_limits()
        source = files.read(layout.SCRIPT)
        if self._earlier_result:
            session.name_script(source)
        adapt = self._earlier_result.watch if self._earlier_result else None
        if self._flags & HAS_OPTIONS:
            self._options = RunOptions()
            self._options.run(source, self._namespace, adapt)
        else:
            script.run(source, self._namespace, adapt)

    def _send_figures_and_result(self) -> None:
        if self._channel.is_ours():
            self._attempt(figures.send_unsaved)
            if self._exit_code == 0:
                self._attempt(self._send_result)

    def _send_result(self) -> None:
        is_stale = self._earlier_result is not None and self._earlier_result.is_all_there_is()
        value = (self._options or script).take_value(self._namespace, ignore_variable=is_stale)
        if value is not None and (encoded := results.encode(value)) != b"null":
            self._channel.send_result(encoded)

    def _say_exit(self) -> None:
        shutdown.flush_output()
        if self._channel.is_ours():
            self._channel.send_exit(self._exit_code)

    def _finalise(self) -> None:
        shutdown.finalise(self._namespace)

    def _attempt(self, step: Callable[[], None]) -> None:
        """Later steps still run after a failure, and the first failure is the run's error."""
        try:
            step()
        except BaseException as error:
            exit_code = _exit_code_for(error)
            if exit_code != 0:
                self._report(error)
                self._exit_code = self._exit_code or exit_code

    def _report(self, error: BaseException) -> None:
        if self._channel.is_ours() and self._exit_code == 0:
            # Describing it takes stack, which a script with a low recursion limit may not have left.
            sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000))
            self._channel.send_error(errors.describe_exception(error))
        elif not isinstance(error, SystemExit):
            sys.__excepthook__(type(error), error, error.__traceback__)
        elif not isinstance(error.code, int):
            print(error.code, file=sys.stderr)

    def _on_deadline(self, signal_number: int, frame: FrameType | None) -> None:
        """The supervisor kills the job shortly after this signal, unless a session's has ended its run."""
        shutdown.flush_output()
        if not self._channel.is_ours() or self._channel.is_mid_message():
            return
        if self._flags & IS_KEPT:
            self._interrupt(frame)
            return
        try:
            self._channel.send_error(errors.describe_deadline(frame))
            self._channel.send_exit(1)
        finally:
            os._exit(1)

    def _interrupt(self, frame: FrameType | None) -> None:
        if self._can_be_interrupted:
            self._can_be_interrupted = False
            self._channel.send_error(errors.describe_deadline(frame))
            raise session.Interrupted


def _exit_code_for(error: BaseException) -> int:
    if isinstance(error, RunError):
        return error.exit_code
    if not isinstance(error, SystemExit):
        return 1
    if error.code is None:
        return 0
    return error.code & 0xFF if isinstance(error.code, int) else 1
