"""The gepa library on the simulated provider, called in this process, for `optimize.py` to compare with."""

import random

import gepa
from optimize_simulation import answer

EXAMPLES = 5
# With a cache, rounds that repeat themselves are free and would never end.
MAX_ROUNDS = 400


class Adapter:
    """`calls` counts a model call for each task of each case run. With `memory`, a repeated call is free."""

    propose_new_texts = None

    def __init__(self, memory=False):
        self.calls = 0
        self.seen = {} if memory else None

    def ask(self, prompt, message):
        if self.seen is None or (prompt, message) not in self.seen:
            self.calls += 1
        got = answer(prompt, message)
        if self.seen is not None:
            self.seen[prompt, message] = got
        return got

    def evaluate(self, batch, candidate, capture_traces=False):
        runs = [
            {task: (m, intent, self.ask(candidate[task], m)) for task, (m, intent) in case.items()} for case in batch
        ]
        scores = [sum(intent == got for _, intent, got in run.values()) / len(run) for run in runs]
        return gepa.EvaluationBatch(runs, scores, runs if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        def record(message, intent, got):
            feedback = "Correct." if got == intent else f"Wrong: the intent is {intent}."
            return {"Inputs": message, "Generated Outputs": got, "Feedback": feedback}

        return {task: [record(*run[task]) for run in eval_batch.trajectories] for task in components_to_update}


class Silence:
    def log(self, message):
        pass


def _optimize(banking, problem, seed, adapter, calls, **options):
    result = gepa.optimize(
        problem.prompts,
        adapter=adapter,
        reflection_lm=banking.reflect,
        use_merge=len(problem.intents) > 1,
        stop_callbacks=lambda state: adapter.calls >= calls or state.i >= MAX_ROUNDS,
        logger=Silence(),
        seed=seed,
        **options,
    )
    return problem.accuracy(result.best_candidate)


def as_it_comes(banking, problem, seed, calls, validation, minibatch):
    """It may finish the round in which it passes `calls`, and pays for no baseline or verification."""
    split = {"valset": problem.train[:validation], "trainset": problem.train[validation:]}
    return _optimize(banking, problem, seed, Adapter(), calls, reflection_minibatch_size=minibatch, **split)


class Failures:
    """A batch sampler: cases that failed when they were last run."""

    def __init__(self, adapter, cases, seed):
        self.adapter, self.cases, self.rng = adapter, cases, random.Random(seed)

    def next_minibatch_ids(self, loader, state):
        last = {message: got for (_, message), got in self.adapter.seen.items()}
        failing = [n for n, case in enumerate(self.cases) if any(last[m] != intent for m, intent in case.values())]
        return self.rng.sample(failing or range(len(self.cases)), min(EXAMPLES, len(failing) or EXAMPLES))


def with_plugs(banking, problem, seed, calls, validation=20):
    """The library's own loop, given a sampler of failures, a cache, the leader as parent, and a small validation set.

    Like `smithers optimize`, it holds out a fifth and pays for a baseline and a verification, but it has no gate.
    """
    adapter, seen = Adapter(memory=True), problem.train[: len(problem.train) * 4 // 5]
    adapter.evaluate(problem.train, problem.prompts)
    return _optimize(
        banking,
        problem,
        seed,
        adapter,
        calls - adapter.calls,
        valset=seen[:validation],
        trainset=seen[validation:],
        batch_sampler=Failures(adapter, seen[validation:], seed),
        candidate_selection_strategy="current_best",
    )
