"""Run contenders over workloads: start, validate, calibrate, then take samples in turns."""

import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from gradparity.benchmarks.cases.workloads import Contender, Workload
from gradparity.benchmarks.harness.process import DISK_CACHES, Process, RowError, Settings
from gradparity.benchmarks.harness.validation import TrainingValidator, Validator
from gradparity.benchmarks.reporting.results import METRICS, Results, label

WORKER_BYTES = 8e8  # about what a framework takes before it sees any data
LEAST_STEPS = 10  # in one sample, so that the last loss and the set-up are a small part of it
Prepare = Callable[[Workload], Validator]


def seeded(workload: Workload) -> Validator:
    return TrainingValidator(workload, workload.problem())


class Harness:
    def __init__(
        self,
        results: Results,
        settings: Settings,
        prepare: Prepare = seeded,
        say: Callable[[str], object] = lambda doing: None,
    ) -> None:
        self.results, self.settings, self.prepare, self.say = results, settings, prepare, say
        self.processes: dict[Contender, Process] = {}
        self.import_s: dict[Contender, float] = {}

    def run(self, workloads: Sequence[Workload], contenders: Sequence[Contender]) -> None:
        """Measure whatever `results` has no result for yet."""
        with tempfile.TemporaryDirectory() as self.caches:
            try:
                for number, workload in enumerate(workloads, 1):
                    self.stage = f"[{number}/{len(workloads)}] {workload.name}"
                    waiting = [
                        c for c in contenders if not self.results.has(workload.name, workload.sweep, **asdict(c))
                    ]
                    if waiting:
                        self.say(f"{self.stage}: the reference")
                        self._workload(workload, waiting, last=number == len(workloads))
            finally:
                self._close(list(self.processes))

    def _close(self, contenders: Sequence[Contender]) -> None:
        for contender in contenders:
            if contender in self.processes:
                self.processes.pop(contender).close()

    def _workload(self, workload: Workload, contenders: list[Contender], last: bool) -> None:
        validator = self.prepare(workload)
        # Turns need every worker alive at once. If they would not all fit, they go in groups.
        each = WORKER_BYTES + 8 * workload.rows * (2.5 * workload.features + 4 * workload.classes)
        room = psutil.virtual_memory().available + WORKER_BYTES * len(self.processes)
        size = max(1, int(0.9 * room // each))
        for start in range(0, len(contenders), size):
            group = contenders[start : start + size]
            self._close([contender for contender in self.processes if contender not in group])
            cells = {
                c: {**workload.to_dict(), **asdict(c), "status": "ok", "validated": False, "samples_s": []}
                for c in group
            }
            for contender, cell in cells.items():
                with self._turn(contender, cell, "starting") as process:
                    self._start(process, contender, workload, validator, cell)
            self._sample(cells)
            self.results.add(cells.values())
            for contender, cell in cells.items():
                if contender in self.processes:
                    with self._turn(contender, {**cell}, "finishing") as process:
                        process.call("forget")
                if last and cell["status"] == "ok" and contender.backend in DISK_CACHES and contender.mode != "eager":
                    self._cached_start(contender, workload, validator, cell)

    def _cache(self, contender: Contender) -> Path:
        return Path(self.caches, label(asdict(contender)).encode().hex())

    @contextmanager
    def _turn(self, contender: Contender, cell: dict[str, Any], doing: str) -> Iterator[Process]:
        """Whatever goes wrong in here becomes this cell's result, and the rest goes on."""
        if doing:
            self.say(f"{self.stage}: {doing} {label(cell)}")
        if contender not in self.processes:
            self.processes[contender] = Process(self.settings, self._cache(contender))
            self.import_s.pop(contender, None)
        process = self.processes[contender]
        try:
            yield process
        except RowError as error:
            cell |= {"status": error.status, "message": str(error)} | {key: [] for key in METRICS.values()}
        if process.alive:
            process.settle()
        else:
            del self.processes[contender]

    def _start(
        self, process: Process, contender: Contender, workload: Workload, validator: Validator, cell: dict[str, Any]
    ) -> None:
        if contender not in self.import_s:
            self.import_s[contender] = process.call("load", contender, workload)
        process.peak_bytes = 0
        cell["import_s"] = self.import_s[contender]
        cell["first_call_cold_s"] = process.call(
            "start", contender, workload, self.settings.device, *validator.material
        )
        validator.validate(contender, process)
        cell |= {"validated": True, "peak_memory_bytes": process.peak_bytes, "repeats": {}}
        for metric, key in METRICS.items():
            seconds = self.settings.sample_s / (1 if metric == "step" else 3)
            n = process.call("calibrate", metric, seconds, LEAST_STEPS if metric == "step" else 1, watch_every=0.25)
            cell[key] = []
            if n is not None:
                cell["repeats"][metric] = n

    def _sample(self, cells: dict[Contender, dict[str, Any]]) -> None:
        """Every contender takes one sample, in a shuffled order, before any takes its next."""
        order, shuffle = list(cells), random.Random(0).shuffle
        for turn in range(self.settings.samples * any(cell["status"] == "ok" for cell in cells.values())):
            self.say(f"{self.stage}: round {turn + 1} of {self.settings.samples}")
            shuffle(order)
            for contender in order:
                cell = cells[contender]
                if cell["status"] == "ok":
                    with self._turn(contender, cell, "") as process:
                        for metric, n in cell["repeats"].items():
                            cell[METRICS[metric]].append(process.call("sample", metric, n, watch_every=0.25))
        for cell in cells.values():
            if cell["model"] == "loss":  # it has no fit, so its headline is the gradient
                cell["samples_s"] = cell.get("gradient_samples_s", [])

    def _cached_start(
        self, contender: Contender, workload: Workload, validator: Validator, cell: dict[str, Any]
    ) -> None:
        """The first call again in a new process, which finds the old one's compiled code on disk."""
        self._close([contender])
        with self._turn(contender, {**cell}, "restarting") as process:
            process.call("load", contender, workload)
            cell["first_call_cached_s"] = process.call(
                "start", contender, workload, self.settings.device, *validator.material
            )
        self._close([contender])
        self.results.save()
