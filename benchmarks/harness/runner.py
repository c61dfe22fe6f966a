"""Run contenders over workloads: start, validate, calibrate, then take samples in turns."""

import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import psutil

from gradparity.benchmarks.cases.workloads import Contender, Workload
from gradparity.benchmarks.harness.process import DISK_CACHES, Process, RowError, Settings
from gradparity.benchmarks.harness.validation import Validator
from gradparity.benchmarks.reporting.results import METRICS, Cell, Results, label

WORKER_BYTES = 8e8  # about what a framework takes before it sees any data


@dataclass(frozen=True)
class Scenario:
    workloads: list[Workload]
    contenders: list[Contender]
    validator_for: Callable[[Workload], Validator]


class Harness:
    def __init__(self, scenario: Scenario, settings: Settings, results: Results, say: Callable[[str], object]) -> None:
        self.scenario, self.settings, self.results, self.say = scenario, settings, results, say
        self.processes: dict[Contender, Process] = {}
        self.import_s: dict[Contender, float] = {}

    def run(self) -> None:
        """Measure whatever `results` has no result for yet."""
        workloads = self.scenario.workloads
        with tempfile.TemporaryDirectory() as self.caches:
            try:
                for number, workload in enumerate(workloads, 1):
                    self.stage = f"[{number}/{len(workloads)}] {workload.name}"
                    self._measure(workload, last=number == len(workloads))
            finally:
                self._close(list(self.processes))

    def _close(self, contenders: Sequence[Contender]) -> None:
        for contender in contenders:
            if contender in self.processes:
                self.processes.pop(contender).close()

    def _measure(self, workload: Workload, last: bool) -> None:
        has_result = partial(self.results.has, workload.name, workload.sweep)
        contenders = [c for c in self.scenario.contenders if not has_result(c.backend, c.mode, c.peer)]
        if not contenders:
            return
        self.say(f"{self.stage}: the reference")
        validator = self.scenario.validator_for(workload)
        # Turns need every worker alive at once. If they would not all fit, they go in groups.
        each = WORKER_BYTES + 8 * workload.rows * (2.5 * workload.features + 4 * workload.classes)
        room = psutil.virtual_memory().available + WORKER_BYTES * len(self.processes)
        size = max(1, int(0.9 * room // each))
        for start in range(0, len(contenders), size):
            group = contenders[start : start + size]
            self._close([contender for contender in self.processes if contender not in group])
            cells = {contender: _new_cell(workload, contender) for contender in group}
            for contender, cell in cells.items():
                with self._turn(contender, cell, "starting"):
                    self._start(contender, workload, validator, cell)
            self._sample(cells)
            if workload.is_users_loss:  # it has no fit, so its headline is the gradient
                for cell in cells.values():
                    cell["samples_s"] = cell.get("gradient_samples_s", [])
            self.results.add(cells.values())
            for contender, cell in cells.items():
                if contender in self.processes:
                    with self._turn(contender, {**cell}, "finishing") as process:
                        process.call("forget")
                if last and cell["status"] == "ok" and contender.backend in DISK_CACHES and contender.mode != "eager":
                    self._cached_start(contender, workload, validator, cell)

    @contextmanager
    def _turn(self, contender: Contender, cell: Cell, doing: str) -> Iterator[Process]:
        """Whatever goes wrong in here becomes this cell's result, and the rest goes on."""
        if doing:
            self.say(f"{self.stage}: {doing} {label(cell)}")
        if contender not in self.processes:
            cache = Path(self.caches, label(cell).encode().hex())
            self.processes[contender] = Process(self.settings, cache)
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

    def _start(self, contender: Contender, workload: Workload, validator: Validator, cell: Cell) -> None:
        process = self.processes[contender]
        if contender not in self.import_s:
            self.import_s[contender] = process.call("load", contender, workload)
        process.peak_bytes = 0
        cell["import_s"] = self.import_s[contender]
        cell["first_call_cold_s"] = process.call("start", contender, workload, self.settings.device, validator.material)
        validator.validate(contender, process)
        cell |= {"validated": True, "peak_memory_bytes": process.peak_bytes, "repeats": {}}
        for metric, key in METRICS.items():
            n = process.call("calibrate", metric, self.settings.sample_s, watch_every=0.25)
            cell[key] = []
            if n is not None:
                cell["repeats"][metric] = n

    def _sample(self, cells: dict[Contender, Cell]) -> None:
        """Every contender takes one sample, in a shuffled order, before any takes its next."""
        if not any(cell["status"] == "ok" for cell in cells.values()):
            return
        order, shuffle = list(cells), random.Random(0).shuffle
        for turn in range(self.settings.samples):
            self.say(f"{self.stage}: round {turn + 1} of {self.settings.samples}")
            shuffle(order)
            for contender in order:
                cell = cells[contender]
                if cell["status"] == "ok":
                    with self._turn(contender, cell, "") as process:
                        for metric, n in cell["repeats"].items():
                            cell[METRICS[metric]].append(process.call("sample", metric, n, watch_every=0.25))

    def _cached_start(self, contender: Contender, workload: Workload, validator: Validator, cell: Cell) -> None:
        """The first call again in a new process, which finds the old one's compiled code on disk."""
        self._close([contender])
        with self._turn(contender, {**cell}, "restarting") as process:
            process.call("load", contender, workload)
            seconds = process.call("start", contender, workload, self.settings.device, validator.material)
            cell["first_call_cached_s"] = seconds
        self._close([contender])
        self.results.save()


def _new_cell(workload: Workload, contender: Contender) -> Cell:
    return {**workload.to_dict(), **asdict(contender), "status": "ok", "validated": False, "samples_s": []}
