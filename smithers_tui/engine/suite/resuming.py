"""`--resume`: the work that a stored suite run has left."""

from smithers_tui.engine.suite.execution import Agenda, fresh_agenda
from smithers_tui.engine.suite.plan import Plan


def agenda_of(plan: Plan) -> Agenda:
    return fresh_agenda(plan)
