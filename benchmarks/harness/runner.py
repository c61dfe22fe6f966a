"""Run contenders over workloads: start, validate, calibrate, then take samples in turns."""

import random
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import psutil

from gradparity.benchmarks.cases.workloads import Contender, Workload
from gradparity.benchmarks.harness.process import DISK_CACHES, Process, RowError, Settings
from gradparity.benchmarks.harness.validation import Validator
from gradparity.benchmarks.reporting.results import METRICS, Cell, Results, label
from gradparity.shared.errors import DivergenceError, InputError

WORKER_BYTES = 8e8  # about what a framework takes before it sees any data
Cells = dict[Contender, Cell]


@dataclass(frozen=True)
class Scenario:
    workloads: list[Workload]
    contenders: list[Contender]
    validator_for: Callable[[Workload], Validator]
    sources: dict[str, str] = field(default_factory=dict)  # the text of the user's code, by file


class Harness:
    def __init__(self, scenario: Scenario, settings: Settings, results: Results, say: Callable[[str], object]) -> None:
        self.scenario, self.settings, self.results, self.say = scenario, settings, results, say
        self.processes: dict[Contender, Process] = {}
        self.import_s: dict[Contender, float] = {}
        self._has_stopped = False

    def run(self) -> None:
        """Measure whatever `results` has no result for yet."""
        workloads = self.scenario.workloads
        self.results.sources = self.scenario.sources
        with tempfile.TemporaryDirectory() as self.caches, ThreadPoolExecutor(self.settings.starters) as self._starters:
            try:
                for number, workload in enumerate(workloads, 1):
                    self.stage = f"[{number}/{len(workloads)}] {workload.name}"
                    self._measure(workload, last=number == len(workloads))
            finally:
                self._has_stopped = True
                self._starters.shutdown(wait=False, cancel_futures=True)
                self._close(list(self.processes))

    def _close(self, contenders: Sequence[Contender]) -> None:
        for contender in contenders:
            process = self.processes.pop(contender, None)
            if process is not None:
                process.close()

    def _measure(self, workload: Workload, last: bool) -> None:
        has_result = partial(self.results.has, workload.name, workload.sweep)
        contenders = [c for c in self.scenario.contenders if workload.suits(c)]
        contenders = [c for c in contenders if not has_result(c.backend, c.mode, c.peer)]
        if not contenders:
            return
        self.say(f"{self.stage}: the reference")
        try:
            validator = self.scenario.validator_for(workload)
        except (InputError, DivergenceError) as error:
            if not workload.is_users_code:
                raise
            failure = {"status": "unavailable", "message": f"NumPy gives no reference for it. {error}"}
            return self.results.add(_new_cell(workload, contender) | failure for contender in contenders)
        if workload.is_users_fit:  # the fused modes first start here, so every mode is to start afresh
            self._close(list(self.processes))
        # Turns need every worker alive at once. If they would not all fit, they go in groups.
        each = WORKER_BYTES + 8 * workload.rows * (2.5 * workload.features + 4 * workload.classes)
        room = psutil.virtual_memory().available + WORKER_BYTES * len(self.processes)
        size = max(1, int(0.9 * room // each))
        for start in range(0, len(contenders), size):
            group = contenders[start : start + size]
            if size < len(contenders):
                self._close([contender for contender in self.processes if contender not in group])
            self._measure_group(
                {contender: _new_cell(workload, contender) for contender in group}, workload, validator, last
            )

    def _measure_group(self, cells: Cells, workload: Workload, validator: Validator, last: bool) -> None:
        self._for_each(cells, partial(self._start, workload, validator))
        for contender, cell in _still_ok(cells).items():
            self._calibrate(contender, cell)
        self._sample(cells)
        self.results.add(cells.values())
        if last and workload.derivative is None:
            self._close([contender for contender in cells if contender in self.processes])
            cached = {c: cell for c, cell in _still_ok(cells).items() if c.backend in DISK_CACHES and c.mode != "eager"}
            self._for_each(cached, partial(self._cached_start, workload, validator))
            self.results.save()
        for contender, cell in cells.items():
            if contender in self.processes:
                with self._turn(contender, {**cell}, "") as process:
                    process.call("forget")

    def _for_each(self, cells: Cells, start: Callable[[Contender, Cell], None]) -> None:
        """Side by side, if the settings allow. Compilers go first, as they take longest."""
        order = sorted(cells, key=lambda contender: contender.mode == "eager")
        for started in [self._starters.submit(start, contender, cells[contender]) for contender in order]:
            started.result()

    @contextmanager
    def _turn(self, contender: Contender, cell: Cell, doing: str) -> Iterator[Process]:
        """Whatever goes wrong in here becomes this cell's result, and the rest goes on."""
        if doing:
            self.say(f"{self.stage}: {doing} {label(cell)}")
        if contender not in self.processes:
            self.processes[contender] = Process(self.settings, self._cache(cell))
            self.import_s.pop(contender, None)
        process = self.processes[contender]
        try:
            if self._has_stopped:  # while this one was being made
                process.close()
            yield process
        except RowError as error:
            cell |= {"status": error.status, "message": str(error)} | {key: [] for key in METRICS.values()}
        if process.alive:
            process.settle()
        else:
            self.processes.pop(contender, None)

    def _cache(self, cell: Cell) -> Path:
        return Path(self.caches, label(cell).encode().hex())

    def _start(self, workload: Workload, validator: Validator, contender: Contender, cell: Cell) -> None:
        cell["warm_start"] = contender in self.processes
        if not cell["warm_start"]:
            shutil.rmtree(self._cache(cell), ignore_errors=True)  # of an earlier worker
        with self._turn(contender, cell, "starting") as process:
            if contender not in self.import_s:
                self.import_s[contender] = process.call("load", contender)
            process.peak_bytes = 0
            cell["import_s"] = self.import_s[contender]
            material = validator.material
            cell["first_call_cold_s"] = process.call("start", contender, workload, self.settings.device, material)
            validator.validate(contender, process)
            cell |= {"validated": True, "peak_memory_bytes": process.peak_bytes}

    def _calibrate(self, contender: Contender, cell: Cell) -> None:
        with self._turn(contender, cell, "") as process:
            cell |= process.call("ask", "choose", (), {}, watch_every=0.25)
            cell["repeats"] = process.call("calibrate", self.settings.sample_s, watch_every=0.25)
            cell |= {key: [] for key in METRICS.values()}

    def _sample(self, cells: Cells) -> None:
        """Every contender takes one sample, in a shuffled order, before any takes its next."""
        order, shuffle = list(cells), random.Random(0).shuffle
        for turn in range(self.settings.samples if _still_ok(cells) else 0):
            self.say(f"{self.stage}: round {turn + 1} of {self.settings.samples}")
            shuffle(order)
            for contender in order:
                cell = cells[contender]
                if cell["status"] == "ok":
                    with self._turn(contender, cell, "") as process:
                        for metric, n in cell["repeats"].items():
                            cell[METRICS[metric]].append(process.call("sample", metric, n, watch_every=0.25))
                        if "fit" in cell["repeats"] and "step" not in cell["repeats"]:
                            cell[METRICS["step"]].append(cell[METRICS["fit"]][-1] / cell["steps"])

    def _cached_start(self, workload: Workload, validator: Validator, contender: Contender, cell: Cell) -> None:
        """The first call again in a new process, which finds the old one's compiled code on disk."""
        with self._turn(contender, {**cell}, "restarting") as process:
            process.call("load", contender)
            seconds = process.call("start", contender, workload, self.settings.device, validator.material)
            cell["first_call_cached_s"] = seconds
        self._close([contender])


def _still_ok(cells: Cells) -> Cells:
    return {contender: cell for contender, cell in cells.items() if cell["status"] == "ok"}


def _new_cell(workload: Workload, contender: Contender) -> Cell:
    return {**workload.to_dict(), **asdict(contender), "status": "ok", "validated": False, "samples_s": []}
