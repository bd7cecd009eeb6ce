"""Queues commands on GPUs.

Keyword arguments are the flags of the command of the same name, with _ for -. `berth submit --help` lists them.
"""
from __future__ import annotations

import json
import os
import shlex
from collections import Counter
from datetime import timedelta
from typing import Any, Iterable

from ._call import Error, call, texts_of
from ._rows import Rows, rows_from

__all__ = ["Error", "Job", "Rows", "job", "submit", "use_slurm_commands"]

_MOST_JOBS_SHOWN = 20


class Job:
    """One job or several, such as a batch. It holds only their ids, so each call asks the server."""

    def __init__(self, ids: str) -> None:
        self._ids = ids

    @property
    def id(self) -> int | str:
        """It is 7 for one job and "7-12" for several. `berth.job` takes either."""
        return int(self._ids) if self._ids.isdigit() else self._ids

    @property
    def jobs(self) -> list[Job]:
        return [Job(str(each["id"])) for each in self.details()]

    @property
    def state(self) -> str:
        """It is a word such as "running". If the jobs differ, it is like "4 succeeded, 2 running"."""
        counts = Counter(str(each["state"]) for each in self.details())
        return next(iter(counts)) if len(counts) == 1 else ", ".join(f"{count} {state}" for state, count in counts.items())

    def details(self, **flags: object) -> list[dict[str, Any]]:
        """All that `berth ls --json` says of each job."""
        return list(self._json("ls", flags))

    def wait(self, timeout: float | str | timedelta | None = None, **flags: object) -> int:
        """Returns 0, or the exit code of the first that has failed. After Ctrl-C or a TimeoutError, the jobs go on."""
        limit = timedelta(seconds=timeout) if isinstance(timeout, (int, float)) else timeout
        code = self._json("wait", {**flags, "timeout": limit})["exit_code"]
        if code is None:
            raise TimeoutError(f"{self!r} has not ended")
        return int(code)

    def cancel(self, **flags: object) -> None:
        self._call("cancel", flags)

    def retry(self, **flags: object) -> Job:
        """Queues the jobs again under their own ids, and returns those."""
        return Job(self._json("retry", flags)["ids"])

    def rerun(self, **flags: object) -> Job:
        """Returns the new jobs. `args` are added to their command. A dry run prints what it would repeat, and returns no job."""
        if flags.get("dry_run"):
            print(self._call("rerun", flags), end="")
            return Job("")
        return Job(self._json("rerun", flags)["ids"])

    def log(self, **flags: object) -> str:
        return self._call("logs", flags)

    def why(self) -> str:
        return self._call("why", {})

    def path(self, **flags: object) -> str:
        """It is the checkpoint directory. For several jobs there is one on each line."""
        return self._call("path", flags).rstrip("\n")

    def results(self, **flags: object) -> Rows:
        """A dict for each job, with its id, its state, its sweep values and its results."""
        return rows_from(self._call("results", {**flags, "records": True}))

    def history(self, **flags: object) -> Rows:
        """A dict for each object that a job has appended to $BERTH_RESULTS."""
        return self.results(history=True, **flags)

    def _call(self, command: str, flags: dict[str, object]) -> str:
        return call(command, [self._ids], flags)

    def _json(self, command: str, flags: dict[str, object]) -> Any:
        return json.loads(self._call(command, {**flags, "json": True}))

    def __str__(self) -> str:
        return self._ids

    def __repr__(self) -> str:
        return f"berth.job({self.id!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other._ids == self._ids

    def __hash__(self) -> int:
        return hash(self._ids)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        lines = self._call("ls", {}).splitlines()
        printer.text("\n".join([repr(self), *lines[:_MOST_JOBS_SHOWN + 1]]))
        if len(lines) > _MOST_JOBS_SHOWN + 1:
            printer.text("\n...")


def submit(command: str | Iterable[object] = (), **flags: object) -> Job:
    """Queues a job or a batch. The command is a list of words, or with shell=True a line. A dry run prints its verdict."""
    answer = json.loads(call("submit", texts_of(command), {**flags, "json": True}))
    first, last = answer["first_id"], answer["last_id"]
    if first is None:
        print(f"{answer['why']['verdict']}: {answer['why']['summary']}", *answer["commands"], sep="\n")
        return Job("")
    return Job(str(first) if first == last else f"{first}-{last}")


def job(ids: int | str | Job | Iterable[int | str | Job]) -> Job:
    """Takes 7, "7-12", "last" or a list of such."""
    return Job(call("print-ids", texts_of(ids), {}))


def use_slurm_commands() -> None:
    """Puts berth's sbatch, squeue and the rest first on this process's PATH, so that submitit and Dask run on berth."""
    assignment = shlex.split(call("slurm", ["env"], {}))[1]
    directory = assignment.removeprefix("PATH=").removesuffix(":$PATH")
    os.environ["PATH"] = os.pathsep.join([directory, *(each for each in os.get_exec_path() if each != directory)])
