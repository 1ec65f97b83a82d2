"""Side effects that happened inside another task. A retry of any task around one must not repeat it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from smithers_tui.engine.workflow.attempt import Scope


@dataclass
class Effect:
    """`within` has the attempt of each enclosing call that the effect now belongs to."""

    result: Any
    within: dict[str, int]


class Effects:
    """`call` names a task and its arguments."""

    def __init__(self) -> None:
        self._done: dict[str, list[Effect]] = defaultdict(list)

    def add(self, call: str, parent: Scope, result: Any) -> None:
        self._done[call].append(Effect(result, _attempts(parent)))

    def claim(self, call: str, parent: Scope) -> Effect | None:
        """The first such effect that an earlier attempt of an enclosing task left behind, which is now this one's."""
        within = _attempts(parent)
        for effect in self._done.get(call, ()):
            if any(effect.within.get(key, attempt) < attempt for key, attempt in within.items()):
                effect.within = within
                return effect
        return None


def _attempts(scope: Scope | None) -> dict[str, int]:
    return _attempts(scope.parent) | {scope.call.key: scope.attempt} if scope else {}
