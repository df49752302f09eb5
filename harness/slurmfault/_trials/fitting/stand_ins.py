"""Stand-ins for what a script expects around it: site paths, modules, environments and programs."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from slurmfault._protocol.paths import USER, WORK
from slurmfault._site.site import Site, environments
from slurmfault._trials.fitting.programs import programs_for
from slurmfault._trials.fitting.script_scan import HOME, ScriptScan, absolute
from slurmfault._trials.request import Request

#: Holds the site's paths. A reset of the cluster empties it.
MAPPED = f"{HOME}/.site"
TASK_PROLOG = "/usr/local/lib/slurmfault-check/task-prolog"

_PYTHON_FOLDER = "/opt/apps/python/bin"
_PYTHON = f'#!/bin/sh\nexec {_PYTHON_FOLDER}/python "$@"\n'
_NOTHING = "#!/bin/sh\n"
_CONDA = """#!/bin/sh
case $1 in
    info) echo /opt/conda ;;
    run)
        shift
        while :; do
            case $1 in -n | -p | --name | --prefix) shift 2 ;; -*) shift ;; *) exec "$@" ;; esac
        done ;;
esac
"""
_CONDAS = ("conda", "mamba", "micromamba")
_IDLE_PROGRAMS = ("activate", "deactivate", "mail", "mailx", "sendmail", "nvidia-smi", "seff")
_MODULE = re.compile(r"\w[\w.+@-]*(/\w[\w.+@-]*)*", re.ASCII)
_OF_THE_SYSTEM = re.compile(
    r"/(bin|boot|dev|etc|lib\w*|proc|root|run|sbin|sys|tmp|usr|var/(?!scratch)\w+|srv/cluster"
    r"|opt/(slurmfault|modulefiles|apps/python))(/|$)"
)
_NODE_LOCAL = re.compile(
    r"/(local|local[_-]?(scratch|disk|tmp)|l_?scratch|scratch[_-]local|tmpdir|tmpfs|nvme|ssd|jobfs"
    r"|state/partition1|var/tmp)(?=/|$)"
)
# These exist on every host, so a site's path is mapped one level further down.
_PARTLY_TAKEN = re.compile(r"/(opt/apps|home|media|mnt|opt|srv|var|shared)(/[^/]+|$)")


@dataclass
class StandIns:
    files: dict[str, str] = field(default_factory=dict)
    """Each is made only where there is none."""
    folders: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    adaptations: list[str] = field(default_factory=list, compare=False)

    def script(self, *, shared: bool) -> str:
        """Commands that make the part that is on the shared filesystem, or each host's own part."""

        def here(paths: Iterable[str]) -> Iterator[str]:
            chosen = (p for p in sorted(paths) if p.startswith((HOME, WORK)) == shared)
            return map(shlex.quote, chosen)

        lines = [
            'link() { mkdir -p "${1%/*}/"; [ -e "$1" ] || [ -L "$1" ] || ln -sT "$2" "$1"; }',
            'put() { mkdir -p "${1%/*}"; [ -e "$1" ] || (printf %s "$2" >"$1"; chmod +x "$1"); }',
        ]
        if "/var/tmp" in self.links and not shared:
            lines.append("[ -L /var/tmp ] || rm -rf /var/tmp")
        for name, entries in (("link", self.links), ("put", self.files)):
            contents = {shlex.quote(path): shlex.quote(text) for path, text in entries.items()}
            lines += [f"{name} {path} {contents[path]}" for path in here(entries)]
        mode = "" if shared else "-m 777 "
        return "\n".join([*lines, *(f"mkdir -p {mode}{path}" for path in here(self.folders))])

    def place(self, path: str) -> str | None:
        """Where a site's path is kept, after mapping its top. None for the system's own paths."""
        if f"{path}/".startswith((f"{HOME}/", f"{WORK}/")):
            return path
        if local := _NODE_LOCAL.match(path):
            if local[0] not in self.links:
                self.links[local[0]] = "/tmp"
                self.adaptations.append(f"made {local[0]} node-local scratch, like /tmp")
            return "/tmp" + path.removeprefix(local[0])
        taken = _PARTLY_TAKEN.match(path)
        if _OF_THE_SYSTEM.match(path) or path == "/" or (taken and not taken[2]):
            return None
        top = taken[0] if taken else "/" + path.split("/")[1]
        if top not in self.links:
            self.links[top] = MAPPED + top
            self.adaptations.append(f"put {top} on the shared filesystem")
        return MAPPED + path


def stand_ins_for(scan: ScriptScan, names: set[str], request: Request, site: Site) -> StandIns:
    """`names` are the folder's files."""
    made, paths = StandIns(variables=scan.variables), request.paths
    _add_software(made, scan, site, request.stand_ins)
    parts = dict.fromkeys(_homes_of_the_folder(scan, names), ".")
    for path, part in (parts | {absolute(path): part for path, part in paths.items()}).items():
        if place := made.place(path):
            if part:
                made.links[place] = absolute(part)
                what = "the copy of the folder" if part == "." else f"the copy of {part}"
                made.adaptations.append(f"made {shown(path)} a link to {what}")
            else:
                made.folders.add(place)
    for path in sorted(scan.sourced):
        is_profile = path.startswith(("/etc/profile.d/", "/usr/share/", "/usr/local/"))
        place = path if is_profile else made.place(path)
        if place and not _is_copied(made, place, names):
            made.files[place] = ""
            made.adaptations.append(f"an empty file stands in for {shown(path)}")
    _add_paths(made, scan, names)
    _add_local_folders(made)
    if scan.variables:
        exports = [f"{name}={value}" for name, value in scan.variables.items()]
        made.files["/etc/profile.d/site-paths.sh"] = f"export {' '.join(exports)}\n"
        made.adaptations += [f"set {export}" for export in exports]
    return made


def _add_software(made: StandIns, scan: ScriptScan, site: Site, own: Mapping[str, str]) -> None:
    known = {"python", "python/3", *site.modules}
    modules = sorted(filter(_MODULE.fullmatch, scan.modules))
    for name in modules:
        # Lmod resolves a bare name to one of its versions.
        has_versions = any(other.startswith(f"{name}/") for other in [*modules, *known])
        if name not in known and not has_versions:
            text = f'prepend_path("PATH", "{_PYTHON_FOLDER}")\n'
            made.files[f"/opt/modulefiles/{name}.lua"] = text
            made.adaptations.append(f"a stand-in for the module {name} gives only python")
    programs = {name: _CONDA for name in _CONDAS if name in scan.words}
    programs |= {name: _NOTHING for name in _IDLE_PROGRAMS if name in scan.words}
    if programs:
        made.adaptations.append(f"these commands do nothing: {', '.join(programs)}")
    packages = [*site.apt, *(spec for each in environments(site) for spec in each.conda)]
    for name, program in programs_for(scan.words - own.keys(), packages).items():
        programs[name] = program.text
        made.adaptations.append(f"a stand-in for {name} {program.does}")
    if "pip" in programs:
        made.files["/opt/slurmfault/lib/pip.py"] = ""  # for `python -m pip`
    if programs.keys() & _CONDAS:
        # The second is where "$PREFIX/etc/profile.d/conda.sh" leads if nothing sets the prefix.
        made.files |= {f"{prefix}/etc/profile.d/conda.sh": "" for prefix in ("/opt/conda", "")}
    # Where only a module gives python, a job that loses its environment must lose python too.
    if programs.keys() & {"activate", "virtualenv", *_CONDAS} or (
        "python" in scan.words and not modules
    ):
        programs["python"] = _PYTHON
        made.adaptations.append("python is the cluster's python3; --pip and --conda bring packages")
    made.files |= {f"/usr/local/bin/{name}": text for name, text in programs.items()}
    for name, command in own.items():
        path = absolute(name) if "/" in name else f"/usr/local/bin/{name}"
        made.files[made.place(path) or path] = f"#!/bin/bash\n{command}\n"
        made.adaptations.append(f"your stand-in for {name} runs: {command}")


def _add_paths(made: StandIns, scan: ScriptScan, names: set[str]) -> None:
    folders = scan.folders | scan.entered
    for path in sorted(scan.paths - scan.sourced):
        if re.search(r"/bin/python[\d.]*$", path) and (place := made.place(path)):
            if place in made.files:
                continue
            made.files[place] = _PYTHON
            made.adaptations.append(f"{shown(path)} is the cluster's python3")
        elif path.count("/") > 1 and not path.startswith(WORK):
            # Such as /scratch/me is there on any site, but what is deeper may be the job's to make.
            is_top = path.count("/") == 2 and "." not in posixpath.basename(path)
            folders.add(path if is_top else posixpath.dirname(path))
    own = tuple(f"{path}/" for path in scan.made)
    folders = {path for path in folders if not f"{path}/".startswith(own)} | scan.logs
    for path in sorted(scan.made):
        made.place(path)
    for path in sorted(folders):
        is_local = path.startswith("/tmp/") and path in scan.logs
        place = path if is_local else made.place(path)
        if place and place not in (HOME, WORK) and not _is_copied(made, place, names):
            made.folders.add(place)
            if not any(other.startswith(f"{path}/") for other in folders):
                made.adaptations.append(f"made the folder {shown(path)}")


def _add_local_folders(made: StandIns) -> None:
    """Each attempt has an empty /tmp, in which sites make a folder for the job or the user."""
    if "/tmp" in made.links.values():
        folders = shlex.join(sorted(p for p in {"/tmp", *made.folders} if p.startswith("/tmp")))
        own = f"/tmp/{USER} /tmp/$SLURM_JOB_ID /tmp/{USER}/$SLURM_JOB_ID"
        made.files[TASK_PROLOG] = f"#!/bin/sh\n/bin/mkdir -p {folders} {own}\n"


def _homes_of_the_folder(scan: ScriptScan, names: set[str]) -> list[str]:
    """The paths at which the script expects the folder itself."""
    # A job that copies files to or from where it was submitted has two folders in mind.
    is_staged = any(path.startswith(WORK) for path in scan.copied)
    homes = set() if is_staged else scan.entered - scan.copied
    for path in scan.paths | scan.sourced:
        tails = (path[slash.start() + 1 :] for slash in re.finditer("/", path))
        tail = next((tail for tail in tails if tail in names and "." in tail), None)
        if tail:
            homes.add(path.removesuffix(f"/{tail}"))
    homes = {
        p
        for p in homes - scan.made
        if p.count("/") > 1 and p != HOME and not (p.startswith(WORK) or _NODE_LOCAL.match(p))
    }
    return sorted(p for p in homes if not any(p.startswith(f"{other}/") for other in homes))


def _is_copied(made: StandIns, place: str, names: set[str]) -> bool:
    for link, target in made.links.items():
        if f"{place}/".startswith(f"{link}/"):
            place = target + place.removeprefix(link)
    return place == WORK or place.removeprefix(f"{WORK}/") in names


def shown(path: str) -> str:
    """A path as the user would write it."""
    path = path.removeprefix(MAPPED).removeprefix(f"{WORK}/")
    return "~" + path.removeprefix(HOME) if path.startswith(HOME) else path
