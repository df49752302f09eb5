"""What scripts, and the log of a run that failed, say of the site that they were written for."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from slurmfault._protocol.paths import USER, WORK
from slurmfault._script import sbatch, shell

HOME = "/shared/home"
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

#: What srun says to a script from a site that gives each job whole nodes, whatever it asks for.
STEP_TOO_LARGE = "More processors requested than permitted"

_LONGEST_VALUE = 4096
_COMMENT = re.compile(r"(?m)(^|\s)#(?!SBATCH).*")
_ABSOLUTE = re.compile(r"(?m)(?:^|(?<=[\s\"'=>(,])|(?<=:-)|(?<=:)(?!//))/[A-Za-z][\w.+@/$%{*-]*")
_SHEBANG = re.compile(r"(?m)^#! *(?:\S*/env +(?:-\S+ +)*|\S*/)(\w*sh)\b")
_CSH_ASSIGNMENT = re.compile(r"(?m)^[ \t]*(?:set +(\w+) *= *|setenv +(\w+) +)")
_SITE_SRUN_OPTION = re.compile(r"--(container|environment|uenv|mpi(?!=(none|pmi2)))")
_LOADING = ("load", "add", "try-load", "swap", "switch")
_NOT_LOADING = (
    "purge",
    "list",
    "reset",
    "restore",
    "unload",
    "use",
    "av",
    "avail",
    "spider",
    "show",
)
_STEP_SIZES = ("nodes", "ntasks", "ntasks-per-node", "cpus-per-task")
_VERSION_OPTIONS = (["--version"], ["-version"], ["-V"], ["-v"])
_USES_GIT = r"(?m)^git$|\bgit\W{1,4}(rev-parse|describe|log|status|diff|branch|Repo)\b"
_PATH_ROOT = re.compile(r"(?m)(?:^|(?<==))\$\{?([A-Z][A-Z0-9_]+)\}?/")
_SET_ANYWHERE = re.compile(r"SLURM_.*|TMPDIR|OLDPWD|BASH_.*|LMOD_.*|MODULESHOME")
_MISSING_MODULES = re.compile(r"module\(s\) are unknown:((?:\s+\"[^\"]+\")+)")
_WRITTEN_FOR_BASH = re.compile(r"sh: \d+: ((source|\[\[): not found|Bad substitution|Syntax error)")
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
    modules: set[str] = field(default_factory=set)
    variables: dict[str, str] = field(default_factory=dict)
    words: set[str] = field(default_factory=set)
    shells: set[str] = field(default_factory=set)
    makes_venv: bool = False
    has_site_srun_options: bool = False
    copied_from: set[str] = field(default_factory=set)
    copied_to: set[str] = field(default_factory=set)
    collections: set[str] = field(default_factory=set)
    """The saved sets of modules that a script restores."""
    only_versions: set[str] = field(default_factory=set)
    """Programs that are asked for their versions, and for nothing else."""
    uses_git: bool = False
    unset_roots: set[str] = field(default_factory=set)
    """Variables with which paths begin, and that nothing is seen to set."""
    not_found: set[str] = field(default_factory=set)
    """The commands that a failed run missed."""
    steps: list[dict[str, str]] = field(default_factory=list)
    """The options of each call of srun."""
    needs_whole_nodes: bool = False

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
        if "srun" in self.words and _SITE_SRUN_OPTION.search(words):
            self.has_site_srun_options = True
        for script in scripts:
            for command in script.commands:
                self._read_command([_expanded(word, values) for word in command.argv])
        self.entered -= self.made
        self.only_versions = _only_asked_for_versions(scripts)
        self.uses_git = bool(re.search(_USES_GIT, "\n".join([words, *programs])))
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
        if re.search(r" -m ?(venv|virtualenv) ", " ".join(argv)):
            self.makes_venv = True
        if "srun" in argv:
            options = sbatch.parse(argv[argv.index("srun") + 1 :])[0]
            self.steps.append({o.name: o.value for o in options if o.name in _STEP_SIZES})
        if program == "sh" and "-c" not in arguments:
            self.shells.add(program)
        if program in ("module", "ml") and first in _LOADING:
            self.modules.update(" ".join(operands[1:]).split())
        elif program in ("module", "ml") and first in ("restore", "r"):
            self.collections.update(operands[1:2])
        elif program == "ml" and first not in _NOT_LOADING:
            self.modules.update(" ".join(operands).split())
        elif program in ("source", "."):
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
        self.needs_whole_nodes |= STEP_TOO_LARGE in log
        if _WRITTEN_FOR_BASH.search(log):  # by make or Python, which call /bin/sh themselves
            self.shells.add("sh")
        self.not_found.update(re.findall(r"(?m)([\w.+-]+): (?:command )?not found$", log))
        for names in _MISSING_MODULES.findall(log):
            self.modules.update(re.findall(r"\"([^\"]+)\"", names))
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


def absolute(path: str) -> str:
    return posixpath.normpath(posixpath.join(WORK, re.sub(r"^~(?=/|$)", HOME, path)))


def submissions_in(sources: Mapping[str, str]) -> list[dict[str, str]]:
    """The options of each script that has some, and of those in its here-documents."""
    texts = list(sources.values())
    shells = (text for name, text in sources.items() if shell.may_be_shell(name))
    texts += [body for text in shells for body in shell.parse(text).embedded]
    found = ({option.name: option.value for option in sbatch.options_of(text)} for text in texts)
    return list(filter(None, found))


def _only_asked_for_versions(scripts: Sequence[shell.Script]) -> set[str]:
    calls = [command.argv for script in scripts for command in script.commands]
    asked = {argv[0] for argv in calls if argv[1:] in _VERSION_OPTIONS and argv[0].isidentifier()}
    others = (argv for argv in calls if argv[1:] not in _VERSION_OPTIONS)
    used = {w for argv in others if argv[0] not in ("which", "module", "ml", "echo") for w in argv}
    return asked - used - {value for script in scripts for _, value in script.assignments}


def _is_used(variable: str, text: str) -> bool:
    # A default would put on the shared filesystem what a site keeps on the node.
    no_default = r"(?!:?[-=]\S*\})" * (variable not in _LOCAL_VARIABLES)
    return bool(re.search(rf"(\$\{{?|env\w*[.\[(]\w*\(?[\"']){variable}\b{no_default}", text))


def _fixed_folder(path: str) -> str:
    """The deepest folder of a path that no variable or pattern changes."""
    return posixpath.dirname(re.split(r"[$%{*]", path)[0])


def _expanded(text: str, values: Mapping[str, str]) -> str:
    text = re.sub(r"(?<![\w/])~(?=/)", HOME, re.sub(r"\$\(whoami\)|`whoami`", USER, text))
    return shell.expand(text, values)
