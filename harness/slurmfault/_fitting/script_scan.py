"""What scripts, and the log of a run that failed, say of the site that they were written for."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from slurmfault._protocol.paths import HOME, USER, WORK
from slurmfault._script import sbatch, shell
from slurmfault._trials.paths import absolute

_LOCAL_VARIABLES = (
    *("SLURM_TMPDIR", "SLURM_SCRATCH", "SLURM_JOB_TMPDIR", "SLURM_LOCAL_SCRATCH", "SNIC_TMP"),
    *("LOCAL_SCRATCH", "LOCALSCRATCH", "L_SCRATCH", "L_SCRATCH_JOB", "LSCRATCH", "JOBSCRATCH"),
    *("LOCAL", "LOCAL_TMPDIR", "TMP_DIR", "TMP", "VSC_SCRATCH_NODE", "JOBFS", "PBS_JOBFS"),
)
_SHARED_VARIABLES = (
    *("WORK", "PROJECT", "STORE", "CFS", "VSC_DATA", "GROUP_HOME", "OAK", "MEMBERWORK", "PROJWORK"),
    *("ARCHIVE", "MYGROUP", "MYSOFTWARE", "WRKDIR", "HPCWORK", "ALL_CCFRWORK", "DSDIR"),
)
#: Variables that sites set, with the values that they get here. Any other *SCRATCH* is shared.
SITE_VARIABLES = {
    **{name: f"/{name.lower()}/{USER}" for name in _SHARED_VARIABLES},
    "PBS_O_WORKDIR": WORK,
    "VSC_HOME": HOME,
    "CONDA_PREFIX": "/opt/conda",
    **dict.fromkeys(_LOCAL_VARIABLES, "/tmp"),
}

_LONGEST_VALUE = 4096
_COMMENT = re.compile(r"(?m)(^|\s)#(?!SBATCH).*")
_ABSOLUTE = re.compile(r"(?m)(?:^|(?<=[\s\"'=>(,])|(?<=:-)|(?<=:)(?!//))/[A-Za-z][\w.+@/$%{*-]*")
_SHEBANG = re.compile(r"(?m)^#! *(?:\S*/env +(?:-\S+ +)*|\S*/)(\w*sh)\b")
_CSH_ASSIGNMENT = re.compile(r"(?m)^[ \t]*(?:set +(\w+) *= *|setenv +(\w+) +)")
_STEP_SIZES = ("nodes", "ntasks", "ntasks-per-node", "cpus-per-task")
_PATH_ROOT = re.compile(r"(?m)(?:^|(?<==))\$\{?([A-Z][A-Z0-9_]+)\}?/")
_SET_ANYWHERE = re.compile(r"SLURM_.*|TMPDIR|OLDPWD|BASH_.*|LMOD_.*|MODULESHOME")
_MISSING_PATH = re.compile(r"No such file or directory|Permission denied|Directory nonexistent")


@dataclass
class ScriptScan:
    """Paths are absolute, as the job would give them."""

    paths: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    """Paths that must be folders before the job starts."""
    entered: set[str] = field(default_factory=set)
    """Folders that a script changes to, and does not make."""
    made: set[str] = field(default_factory=set)
    """Folders that a script makes."""
    logs: set[str] = field(default_factory=set)
    """Folders in which Slurm opens logs."""
    sourced: set[str] = field(default_factory=set)
    variables: dict[str, str] = field(default_factory=dict)
    words: set[str] = field(default_factory=set)
    shells: set[str] = field(default_factory=set)
    copied_from: set[str] = field(default_factory=set)
    copied_to: set[str] = field(default_factory=set)
    unset_roots: set[str] = field(default_factory=set)
    """Variables with which paths begin, and that nothing is seen to set."""
    steps: list[dict[str, str]] = field(default_factory=list)
    """The options of each call of srun."""
    commands: list[list[str]] = field(default_factory=list)
    assigned: set[str] = field(default_factory=set)
    """The values that variables get."""
    shell_text: str = ""
    program_text: str = ""
    failures: str = ""
    """The logs of the runs that failed."""

    @property
    def copied(self) -> set[str]:
        """The absolute paths in commands that copy or move files."""
        return self.copied_from | self.copied_to

    def read_sources(
        self, sources: Mapping[str, str], env: Mapping[str, str], roots: Collection[str] = ()
    ) -> None:
        """`roots` are more variables that are to name shared folders."""
        scripts: list[shell.Script] = []
        programs = []
        for name, text in sources.items():
            if not shell.may_be_shell(name):
                programs.append(_COMMENT.sub("", text))
            else:
                self.shells.update(shells := _SHEBANG.findall(text))
                if shells and shells[0].endswith("csh"):
                    text = _CSH_ASSIGNMENT.sub(r"\1\2=", text)
                scripts += shell.parse_with_embedded(text)
        assignments = [assignment for script in scripts for assignment in script.assignments]
        texts = [text for script in scripts for text in script.texts]
        directives = [
            c.text for s in scripts for c in s.comments if c.text.startswith(sbatch.PREFIXES)
        ]
        everything = "\n".join([*texts, _COMMENT.sub("", "\n".join(directives)), *programs])
        scratch = re.findall(r"\b[A-Z_]{0,30}SCRATCH\w{0,30}\b", everything)
        self.variables = {
            name: value
            for name, value in (dict.fromkeys(scratch, f"/scratch/{USER}") | SITE_VARIABLES).items()
            if _is_used(name, everything) and name not in dict(assignments) and name not in env
        }
        self.variables |= {name: f"{HOME}/{name.lower()}" for name in sorted(roots)}
        values = {"HOME": HOME, "USER": USER, "SLURM_SUBMIT_DIR": WORK, "PWD": WORK}
        values |= {**self.variables, **env}
        for name, value in assignments:
            values[name] = _expanded(value, values)[:_LONGEST_VALUE]
        for path in _ABSOLUTE.findall("\n".join([_expanded(everything, values), *values.values()])):
            self.add_path(path)
        self.folders.update(self.variables.values())
        words = _expanded("\n".join(texts), values)
        self.words = set(re.findall(r"(?<![\w/.#-])[a-z][\w-]*(?![\w/.=-])", words))
        self.words.update(re.findall(r"(?<!\S)python3\.\d+(?!\S)", words))
        pythons = re.findall(r"(?<![^\s=;(])[\w.][\w./-]*/bin/(?:python|pip)[\d.]*(?!\S)", words)
        self.paths.update(map(absolute, pythons))
        self.shell_text, self.program_text = words, "\n".join(programs)
        self.assigned = {value for _, value in assignments}
        calls = (command.argv for script in scripts for command in script.commands)
        self.commands = [[_expanded(word, values) for word in argv] for argv in calls]
        for argv in self.commands:
            self._read_command(argv)
        self.entered -= self.made
        self.unset_roots = {
            name
            for name in _PATH_ROOT.findall("\n".join(texts))
            if name not in values and not _SET_ANYWHERE.fullmatch(name)
            if not re.search(rf"(?<![$\w{{]){name}\b|\{{{name}:?[-=+]", everything)
        }

    def _read_command(self, argv: Sequence[str]) -> None:
        program, *arguments = argv
        operands = [word for word in arguments if not word.startswith("-")]
        first = operands[0] if operands else "$"
        paths = map(absolute, _ABSOLUTE.findall(" ".join(arguments)))
        if "srun" in argv:
            options = sbatch.parse(argv[argv.index("srun") + 1 :])[0]
            self.steps.append({o.name: o.value for o in options if o.name in _STEP_SIZES})
        if program in ("source", "."):
            if first.endswith("activate"):
                self.words.add("activate")
            if "$" not in first and first != "activate":
                self.sourced.add(absolute(first))
        elif program in ("cd", "pushd"):
            if first.startswith("/") and "$" not in first:
                self.entered.add(absolute(first))
        elif {"cp", "rsync", "mv"} & set(argv):  # also under srun or time
            self.copied_from.update(map(absolute, _ABSOLUTE.findall(" ".join(operands[:-1]))))
            self.copied_to.update(map(absolute, _ABSOLUTE.findall(" ".join(operands[-1:]))))
        elif "mkdir" in argv:
            self.made.update(paths)

    def read_submission(self, options: Mapping[str, str]) -> None:
        start = absolute(options.get("chdir", "."))
        if options.get("chdir", "").startswith("/") and "$" not in start:
            self.entered.add(start)
        for name in options.keys() & {"output", "error"}:
            path = posixpath.join(start, options[name].replace("%u", USER))
            path = path.replace("%x", options.get("job-name", "%x"))
            self.logs.add(_fixed_folder(absolute(path)))

    def read_failure(self, log: str) -> None:
        self.failures += f"{log}\n"
        for line in filter(_MISSING_PATH.search, log.splitlines()):
            for path in _ABSOLUTE.findall(re.sub("[\u2018\u2019]", "'", line))[-1:]:
                if not path.startswith((f"{WORK}/", "/run/")):
                    self.add_path(path)
                    if ": cd: " in line:
                        self.folders.add(absolute(path))

    def add_path(self, path: str) -> None:
        path = path.replace("%u", USER)
        if re.search(r"[$%{*]", path):
            self.folders.add(_fixed_folder(path))
        else:
            self.paths.add(absolute(path))


def submissions_in(sources: Mapping[str, str]) -> list[list[sbatch.Option]]:
    """The options of each script that has some, and of those in its here-documents."""
    texts = list(sources.values())
    shells = (text for name, text in sources.items() if shell.may_be_shell(name))
    texts += [body for text in shells for body in shell.parse(text).embedded]
    return list(filter(None, map(sbatch.options_of, texts)))


def _is_used(variable: str, text: str) -> bool:
    # A default would put on the shared filesystem what a site keeps on the node.
    no_default = "" if variable in _LOCAL_VARIABLES else r"(?!:?[-=]\S*\})"
    return bool(re.search(rf"(\$\{{?|env\w*[.\[(]\w*\(?[\"']){variable}\b{no_default}", text))


def _fixed_folder(path: str) -> str:
    """The deepest folder of a path that no variable or pattern changes."""
    return posixpath.dirname(re.split(r"[$%{*]", path)[0])


def _expanded(text: str, values: Mapping[str, str]) -> str:
    text = re.sub(r"(?<![\w/])~(?=/)", HOME, re.sub(r"\$\(whoami\)|`whoami`", USER, text))
    return shell.expand(text, values)
