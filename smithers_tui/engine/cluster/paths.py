"""Translates the paths in messages between the project and a worker's copy, so that neither end knows of the other."""

from pathlib import PurePath
from typing import Any, NamedTuple

from smithers_tui.engine.runner.protocol import Begin, Imported, Load, Loaded, LoadFailed


class Roots(NamedTuple):
    ours: str
    theirs: str

    def outbound(self, message: Any) -> Any:
        """Our environment stops here."""
        if isinstance(message, Load):
            return message._replace(root=self.theirs, path=self._there(message.path), environment={})
        if isinstance(message, Begin):
            tools = message.settings.tools
            tools = tools._replace(project=self.theirs, hidden=tuple(map(self._there, tools.hidden)))
            return Begin(message.settings._replace(tools=tools))
        return message

    def inbound(self, message: Any) -> Any:
        if isinstance(message, Loaded):
            info = message.info
            tasks = [task._replace(path=self._here(task.path)) for task in info.tasks]
            return Loaded(info._replace(tasks=tasks, code=self._files(info.code), prompts=self._files(info.prompts)))
        if isinstance(message, Imported):
            return Imported(self._files(message.code), self._files(message.prompts))
        if isinstance(message, LoadFailed):
            return LoadFailed(message.message.replace(f"{self.theirs}/", ""), list(map(self._here, message.files)))
        return message

    def _files(self, digests: dict[str, str]) -> dict[str, str]:
        """That the copy has no `.env` says nothing about ours."""
        return {self._here(path): seen for path, seen in digests.items() if path != f"{self.theirs}/.env"}

    def _here(self, path: str) -> str:
        return _moved(path, self.theirs, self.ours)

    def _there(self, path: str) -> str:
        return _moved(path, self.ours, self.theirs)


def _moved(path: str, source: str, target: str) -> str:
    found = PurePath(path)
    return str(target / found.relative_to(source)) if found.is_relative_to(source) else path
