"""What the user asked of a check, and the steps that answer it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from gradparity.checking.oracles import witnesses
from gradparity.checking.settling import settle
from gradparity.checking.verdict import Judgement
from gradparity.usercode.claim import Claim
from gradparity.usercode.inference.readings import Readings
from gradparity.usercode.inference.scene import Scene
from gradparity.usercode.inference.stated import Stated
from gradparity.usercode.sandbox import Sandbox

SEARCH_SECONDS = 3  # for a fix, unless three times the check is more
HOSTED_SECONDS = 10  # each call of a framework costs more, and JAX compiles for each new shape


@dataclass(frozen=True)
class Request:
    stated: Stated
    seed: int
    seconds: float | None  # for the search, if the user gave a number
    edits: bool
    frameworks: Sequence[str] = ()  # to ask as witnesses
    start: float = field(default_factory=time.process_time)

    def answered(self, scene: Scene) -> Judgement:
        judgement = settle(Readings(scene, self.stated), self.seed)
        self.finish(judgement, scene.sandbox)
        return judgement

    def finish(self, judgement: Judgement, sandbox: Sandbox) -> None:
        self.mend(judgement, sandbox)
        if judgement.examination is not None:
            witnesses.consult(list(self.frameworks), judgement.examination, judgement.shown, judgement.report)

    def mend(self, judgement: Judgement, sandbox: Sandbox, whole: Claim | None = None) -> None:
        if judgement.report.verdict == "wrong":
            from gradparity.checking.repair.mending import mend  # a right gradient need not load it

            least = HOSTED_SECONDS if judgement.claim.is_hosted else SEARCH_SECONDS
            seconds = self.seconds or max(least, 3 * (time.process_time() - self.start))
            mend(judgement, sandbox, seconds, self.edits, whole)
