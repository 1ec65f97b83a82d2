"""Asks the optimizer's model for one rewrite, and lets through only what is worth a run."""

from collections.abc import Sequence
from itertools import takewhile

from smithers_tui.engine.errors import HarnessFault
from smithers_tui.engine.optimize import asking
from smithers_tui.engine.optimize.allowance import Allowance
from smithers_tui.engine.optimize.guards import proposal_problem
from smithers_tui.engine.optimize.marks import Marks
from smithers_tui.engine.optimize.plan import OptimizePlan
from smithers_tui.engine.optimize.pool import Candidate, Fate
from smithers_tui.engine.optimize.progress import Phase
from smithers_tui.engine.optimize.quoting import CaseTexts, quotes_sentence
from smithers_tui.engine.optimize.reflection import EXCERPT, Example, question
from smithers_tui.engine.optimize.replies import Unusable, read_proposal, read_rules
from smithers_tui.engine.optimize.trials import Trials
from smithers_tui.engine.runner.invoke import invoke
from smithers_tui.engine.runner.supervisor import Supervisor

SHORTEST_EXCERPT = 150
MAX_BAD_REPLIES = 2
BOTCHED_REWRITES = 2
_ERRORS = {"REPLY_CUT_OFF": "was cut off", "MODEL_REFUSED": "was refused by the model"}


class Reflector:
    """A model that botches two rewrites in a row is asked from then on only for rules to add, which it cannot botch.

    Raises `HarnessFault` if the model cannot be reached; the gateway has retried by then.
    """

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
        self._botched = 0
        self._rules_only = False

    def __call__(self, child: Candidate, failures: Marks) -> None:
        (node,), pool = child.nodes, self._trials.pool
        current, examples = pool.template(child, node), [self._trials.example(mark.row) for mark in failures.values()]
        self._rules_only |= self._botched >= BOTCHED_REWRITES
        self._botched += 1
        try:
            text, child.rationale = self._read(self._ask(node, current, examples), current)
            self._check(pool.templates[node], current, text, examples)
            self._botched = 0
            patches = {**child.patches, node: text}
            patches = {name: patch for name, patch in patches.items() if patch != pool.templates[name]}
            if any(patches == other.patches for other in pool.candidates):
                raise Unusable("was tried before")
            child.patches = patches
        except Unusable as error:
            child.fate, child.note = Fate.REJECTED, str(error)

    def _ask(self, node: str, current: str, examples: Sequence[Example]) -> asking.Reply:
        rejected = takewhile(lambda each: each.fate == Fate.REJECTED, reversed(self._trials.pool.candidates))
        setbacks = sorted({each.note for each in rejected})
        asked = question(node, current, examples, setbacks, self._excerpt, rules_only=self._rules_only)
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
        return reply

    def _read(self, reply: asking.Reply, current: str) -> tuple[str, str]:
        if reply.error:
            raise Unusable(_ERRORS[reply.error])
        if self._rules_only and (proposal := read_rules(reply.text, current, cut_off=reply.cut_off)):
            return proposal
        if reply.cut_off:
            raise Unusable(_ERRORS["REPLY_CUT_OFF"])
        return read_proposal(reply.text, current)

    def _check(self, original: str, current: str, text: str, examples: Sequence[Example]) -> None:
        options = self._plan.suite.options
        if problem := proposal_problem(original, text, self._texts, may_quote=options.include_input):
            raise Unusable(problem)
        if not options.include_output and quotes_sentence(current, text, [each.result.output for each in examples]):
            raise Unusable("quotes an output, which --no-include-output keeps out of artifacts")
