"""Asks the optimizer's model for one rewrite, and lets through only what is worth a run."""

from itertools import takewhile

from smithers_tui.engine.errors import HarnessFault
from smithers_tui.engine.optimize import asking
from smithers_tui.engine.optimize.allowance import Allowance
from smithers_tui.engine.optimize.guards import CaseTexts, proposal_problem, quotes_sentence
from smithers_tui.engine.optimize.marks import Marks
from smithers_tui.engine.optimize.plan import OptimizePlan
from smithers_tui.engine.optimize.pool import Candidate, Fate
from smithers_tui.engine.optimize.progress import Phase
from smithers_tui.engine.optimize.reflection import EXCERPT, Unusable, question, read_proposal
from smithers_tui.engine.optimize.trials import Trials
from smithers_tui.engine.runner.invoke import invoke
from smithers_tui.engine.runner.supervisor import Supervisor

SHORTEST_EXCERPT = 150
MAX_BAD_REPLIES = 2
_ERRORS = {"REPLY_CUT_OFF": "was cut off", "MODEL_REFUSED": "was refused by the model"}


class Reflector:
    """Raises `HarnessFault` if the model cannot be reached; the gateway has retried by then."""

    def __init__(
        self, plan: OptimizePlan, supervisor: Supervisor, trials: Trials, allowance: Allowance, texts: CaseTexts
    ) -> None:
        self._plan = plan
        self._supervisor = supervisor
        self._trials = trials
        self._allowance = allowance
        self._texts = texts
        self._excerpt = EXCERPT
        self._bad_replies = 0

    def __call__(self, child: Candidate, failures: Marks) -> None:
        (node,), pool = child.nodes, self._trials.pool
        try:
            text, child.rationale = self._rewrite(node, pool.template(child, node), failures)
            may_quote = self._plan.suite.options.include_input
            if problem := proposal_problem(pool.templates[node], text, self._texts, may_quote=may_quote):
                raise Unusable(problem)
            patches = {
                name: patch for name, patch in {**child.patches, node: text}.items() if patch != pool.templates[name]
            }
            if any(patches == other.patches for other in pool.candidates):
                raise Unusable("was tried before")
            child.patches = patches
        except Unusable as error:
            child.fate, child.note = Fate.REJECTED, str(error)

    def _rewrite(self, node: str, current: str, failures: Marks) -> tuple[str, str]:
        rejected = takewhile(lambda each: each.fate == Fate.REJECTED, reversed(self._trials.pool.candidates))
        examples = [self._trials.example(mark.row) for mark in failures.values()]
        asked = question(node, current, examples, sorted({each.note for each in rejected}), self._excerpt)
        options = self._plan.options
        self._trials.tell(phase=Phase.REFLECTING)
        try:
            reply = invoke(self._supervisor, self._allowance, asking.reflect, options.provider, options.model, asked)
        except HarnessFault as fault:
            # A reply that is all reasoning arrives from some providers with no content at all.
            self._bad_replies += 1
            if fault.code != "BAD_REPLY" or self._bad_replies > MAX_BAD_REPLIES:
                raise
            raise Unusable("is empty") from None
        finally:
            self._allowance.settle()
            self._trials.tell()
        self._bad_replies = 0
        if reply.error and reply.error not in _ERRORS:
            # The likeliest reason is that the request was too long.
            if self._excerpt <= SHORTEST_EXCERPT:
                raise HarnessFault(reply.text, code=reply.error, remedy="Try another --model.")
            self._excerpt //= 4
            raise Unusable("never came: the provider rejected the request")
        if reply.error or reply.cut_off:
            raise Unusable(_ERRORS[reply.error or "REPLY_CUT_OFF"])
        text, rationale = read_proposal(reply.text, current)
        outputs = [example.result.output for example in examples]
        if not self._plan.suite.options.include_output and quotes_sentence(current, text, outputs):
            raise Unusable("quotes an output, which --no-include-output keeps out of artifacts")
        return text, rationale
