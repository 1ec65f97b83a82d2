"""The project files that this process has read, each with a digest of the very bytes that it read."""

import sys
import sysconfig
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from smithers_tui.engine.jsontext import digest

code: dict[str, str] = {}
prompts: dict[str, str] = {}


def compile_local_modules_afresh() -> None:
    """Bytecode is checked by size and whole seconds, so a quick edit of the same length would go unseen."""
    paths = sysconfig.get_paths()
    installed = (*(f"{paths[name]}/" for name in ("stdlib", "platstdlib")), f"{Path(__file__).parents[2]}/engine/")
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        path = loader.path
        if path.startswith(installed) or "-packages/" in path or fullname.startswith("smithers_tui"):
            return cached(loader, fullname)
        source = loader.get_data(path)
        code[path] = digest(source)
        return compile(source, path, "exec", dont_inherit=True, optimize=sys.flags.optimize)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
