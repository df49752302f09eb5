"""Measure a command and its environment against Linux's limits, and move big values to files::

    if not env_size.measure("/usr/bin/sbatch", argv, env).fits:
        env = env_size.spill(env, "spilled")
    config = env_size.getenv("CONFIG")  # in the job

From slurmfault (MIT licence). This file needs only Python 3.9, so it can be copied alone.
"""

from __future__ import annotations

import os
import re
import resource
import struct
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

__all__ = ["ExecSize", "getenv", "measure", "spill"]

# The kernel's rules are in fs/exec.c (bprm_stack_limits, copy_strings) and fs/binfmt_script.c.
_LEAST_TOTAL_LIMIT = 128 * 1024
_GREATEST_TOTAL_LIMIT = 6 * 1024 * 1024
_PAGES_PER_STRING = 32
_SHEBANG_BYTES = 255
_MOST_INTERPRETERS = 5
_SHEBANG = re.compile(rb"#![ \t]*([^ \t\n\0]+)[ \t]*([^\n\0]*)")

# What the loader, the shell, compilers, Slurm, MPI and modules read. None of them knows NAME_FILE.
_READ_BY_THE_SYSTEM = re.compile(
    r"PATH|(MAN|INFO|PYTHON|CLASS|MODULE|C|F|CD|GO|NLS)PATH|\w*(LIBRARY|INCLUDE|PREFIX)_PATH"
    r"|PKG_CONFIG_PATH|(C|CXX|CPP|F|FC|LD|MAKE|RUST|NVCC)FLAGS|(LD)?LIBS|LS_COLORS"
    r"|LOADEDMODULES|_LMFILES_\w*|_ModuleTable\w*|_*(LMOD|MODULES)_\w*|\w*_modshare|BASH_FUNC_.*"
    r"|(LD|SLURM|SBATCH|SRUN|SALLOC|PMIX?|OMPI|I_MPI|MPICH|UCX|NCCL|CUDA|OMP|XDG|SPACK|CONDA)_\w*"
    r"|(APPTAINER|SINGULARITY)_\w*|\w*JAVA_(TOOL_)?OPTIONS"
)


@dataclass(frozen=True)
class ExecSize:
    """Bytes as `execve` counts them. A size equal to its limit still fits."""

    total: int
    total_limit: int
    #: The longest single argument or `NAME=value`, with its closing NUL.
    longest: int
    longest_limit: int
    #: The variable's name, or `argv[N]`.
    longest_name: str

    @property
    def fits(self) -> bool:
        """False when `execve` would fail with E2BIG, "Argument list too long"."""
        return self.total <= self.total_limit and self.longest <= self.longest_limit


def measure(
    path: str | os.PathLike[str],
    argv: Sequence[str],
    env: Mapping[str, str] | None = None,
    *,
    stack_limit: int | None = None,
) -> ExecSize:
    """Measure `execve(path, argv, env)`. `path` is as given to the kernel, after any PATH search.

    `env` defaults to this process's environment, and `stack_limit` to its soft RLIMIT_STACK, in
    bytes. If `path` is a script that can be read, its `#!` line is counted too.
    """
    if env is None:
        env = os.environ
    if stack_limit is None:
        stack_limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
    arguments = [os.fsencode(argument) for argument in argv] or [b""]
    sizes = [(len(argument) + 1, f"argv[{index}]") for index, argument in enumerate(arguments)]
    sizes += [(len(os.fsencode(f"{name}={value}")) + 1, name) for name, value in env.items()]

    program = os.fsencode(path)
    strings = len(program) + 1 + sum(size for size, _ in sizes)
    pointers = len(sizes) * struct.calcsize("P")
    longest, longest_name = max(sizes)
    return ExecSize(
        total=strings + pointers + _added_by_interpreters(program, arguments[0]),
        total_limit=_total_limit(stack_limit),
        longest=longest,
        longest_limit=_string_limit(),
        longest_name=longest_name,
    )


def _string_limit() -> int:
    return _PAGES_PER_STRING * resource.getpagesize()


def _total_limit(stack_limit: int) -> int:
    if stack_limit == resource.RLIM_INFINITY:
        return _GREATEST_TOTAL_LIMIT
    return max(_LEAST_TOTAL_LIMIT, min(stack_limit // 4, _GREATEST_TOTAL_LIMIT))


def _added_by_interpreters(program: bytes, argv0: bytes) -> int:
    """For a script, the kernel swaps argv[0] for the `#!` line's words and the script's path."""
    added = 0
    for _ in range(_MOST_INTERPRETERS):
        try:
            with open(program, "rb") as file:
                shebang = _SHEBANG.match(file.read(_SHEBANG_BYTES))
        except OSError:
            break
        if shebang is None:
            break
        interpreter, option = shebang[1], shebang[2].rstrip(b" \t")
        added += sum(len(word) + 1 for word in (interpreter, option, program) if word)
        added -= len(argv0) + 1
        program = argv0 = interpreter
    # The original arguments have to fit first, even if the swap then shrinks them.
    return max(added, 0)


def spill(
    env: Mapping[str, str], directory: str | os.PathLike[str], *, larger_than: int = 32 * 1024
) -> dict[str, str]:
    """Return `env` with each `NAME` of over `larger_than` bytes replaced by `NAME_FILE`.

    That names a new file in `directory`, which only its owner can read and which holds the value.
    Jobs must be able to reach `directory`, and removing it afterwards is left to the caller.

    PATH, LD_LIBRARY_PATH and the others that the system reads stay, and so does any search path
    that `execve` accepts. If one of the former is too long for it, `ValueError` is raised.
    """
    large = [
        name
        for name, value in env.items()
        if len(os.fsencode(value)) > larger_than and not _must_stay(name, value)
    ]
    for name in large:
        if f"{name}_FILE" in env:
            raise ValueError(f"Cannot spill {name}: {name}_FILE is already set. Unset one of them.")
    smaller = dict(env)
    for name in large:
        os.makedirs(directory, exist_ok=True)
        # A new file each time, since a job still in the queue may need an earlier value.
        descriptor, path = tempfile.mkstemp(suffix=".value", dir=os.path.abspath(directory))
        with open(descriptor, "wb") as file:
            file.write(os.fsencode(smaller.pop(name)))
        smaller[f"{name}_FILE"] = path
    return smaller


def _must_stay(name: str, value: str) -> bool:
    size = len(os.fsencode(f"{name}={value}")) + 1
    if not _READ_BY_THE_SYSTEM.fullmatch(name):
        return size <= _string_limit() and _is_search_path(value)
    if size > _string_limit():
        raise ValueError(
            f"{name} takes {size} bytes, and Linux allows {_string_limit()}. It cannot move to a "
            "file, where the programs that read it would not look. Shorten it, or unset it."
        )
    return True


def _is_search_path(value: str) -> bool:
    """Recognise the likes of PERL5LIB and TEXINPUTS, whatever their names."""
    entries = [entry for entry in re.split("[:;]", value) if entry]
    return len(entries) > 1 and 2 * sum(entry[0] == "/" for entry in entries) > len(entries)


def getenv(name: str, default: str | None = None) -> str | None:
    """Return a variable's value, whether or not `spill` moved it to a file."""
    if name in os.environ or f"{name}_FILE" not in os.environ:
        return os.environ.get(name, default)
    with open(os.environ[f"{name}_FILE"], "rb") as file:
        return os.fsdecode(file.read())
