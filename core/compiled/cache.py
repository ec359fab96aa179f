"""Compile the loops that run for every sample, and keep the result for later runs.

numba's own cache lies beside the source, which may be read-only, and it misses a change in a function that
another file calls. This one lies in the user's cache folder, or in FIRMON_CACHE, under a digest of every file
that holds compiled code.
"""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self, TypeVar, cast

import numba
from numba.core import caching, codegen, compiler
from numba.core.runtime import rtsys
from numba.core.types.misc import unliteral

from ..cache_folder import cache_root

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    # Sums may be reordered, so that they use vector instructions. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """For a function that Python calls. It may make arrays, and other threads run meanwhile."""
    dispatcher = numba.njit(nogil=True, _nrt=True, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def step(function: Function) -> Function:
    """For a function that only compiled code calls. It makes no arrays, so it need not count references."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": _StepCompiler}
    dispatcher = numba.njit(**options, **_OPTIONS)(function)
    # numba would compile it anew for each constant that it is called with.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(tuple(map(unliteral, kinds)), named)
    return cast(Function, dispatcher)


class _StepCode(codegen.JITCodeLibrary):  # type: ignore[misc]
    """numba would optimise a step and make machine code of it, and do so again within each of its callers.

    Here that waits for the kernel, which saves a third of the time to compile.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to give an environment

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _StepCompiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _StepCode(self.state.targetctx.codegen(), "step")
        return super().define_pipelines()


@cache
def _folder() -> Path:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    digest = hashlib.sha256(b"".join(filter(re.compile(rb"@kernel|@step|\bShared\b").search, sources)))
    return cache_root() / f"{digest.hexdigest()[:16]}-numba-{numba.__version__}"


@cache
def _announce() -> None:
    logging.getLogger("firmon").warning(
        "Compiling firmon's inner loops, which takes up to half a minute. They are kept in %s.", _folder()
    )


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file, self._lineno = file, function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self:
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(_folder())

    def get_source_stamp(self) -> str:
        """The function's own file counts too, as it may lie outside this package."""
        return hashlib.sha256(Path(self._py_file).read_bytes()).hexdigest()

    def get_disambiguator(self) -> str:
        return str(self._lineno)


class _Files(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all that it can compile. Finished code needs only its allocator.
        rtsys.initialize(context)
        compiled = None
        with suppress(OSError):  # saving will say what is wrong with the folder
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            logging.getLogger("firmon").warning(
                "Cannot keep compiled code in %s (%s). Set FIRMON_CACHE to a folder that can be written.",
                _folder(),
                error.strerror,
            )
