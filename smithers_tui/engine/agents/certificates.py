"""Puts off reading the system's certificate authorities until a TLS connection needs them.

aiohttp reads them twice when it is imported. That slows every start, and comes before the project's `.env` can name
a private authority. Verification is never weakened: until they are read, a context trusts nobody.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Unloaded(ssl.SSLContext):
    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        """asyncio starts every TLS connection here."""
        self.set_default_verify_paths()
        self.__class__ = ssl.SSLContext  # type: ignore[assignment]
        return ssl.SSLContext.wrap_bio(self, *args, **kwargs)


@contextmanager
def loaded_on_first_use() -> Iterator[None]:
    """Applies to the contexts that are made inside it."""
    ssl.SSLContext.set_default_verify_paths = lambda self: setattr(self, "__class__", _Unloaded)  # type: ignore[method-assign]
    try:
        yield
    finally:
        # The real method is inherited.
        del ssl.SSLContext.set_default_verify_paths
