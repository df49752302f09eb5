"""Stand-ins for a site's folders and for the files that its users source."""

import posixpath
import re
import shlex

from slurmfault._fitting.script_scan import ScriptScan
from slurmfault._fitting.stand_ins import NODE_LOCAL, StandIns
from slurmfault._protocol.paths import HOME, USER, WORK
from slurmfault._trials import data
from slurmfault._trials.paths import absolute, shown
from slurmfault._trials.request import Request


def add_site_paths(made: StandIns, scan: ScriptScan, names: set[str], request: Request) -> None:
    """`names` are the folder's files."""
    paths = request.paths
    for path, target in data.places(request).items():
        made.links[made.place(absolute(path)) or path] = target
        made.adaptations.append(f"made {path} a link to the one read-only copy of its data")
    read_only = tuple(f"{absolute(path)}/" for path in request.data)
    homes = (
        p for p in _homes_of_the_folder(scan, names, request) if not f"{p}/".startswith(read_only)
    )
    parts = dict.fromkeys(homes, ".")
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
        if place and not _is_provided(made, place, names):
            made.files[place] = ""
            made.adaptations.append(f"an empty file stands in for {shown(path)}")
    _add_paths(made, scan, names)
    _add_local_folders(made)
    made.variables |= scan.variables
    made.adaptations += [f"set {name}={value}" for name, value in scan.variables.items()]
    if made.variables:
        exports = " ".join(f"{name}={value}" for name, value in made.variables.items())
        made.files["/etc/profile.d/site-paths.sh"] = f"export {exports}\n"


def _add_paths(made: StandIns, scan: ScriptScan, names: set[str]) -> None:
    folders = scan.folders | scan.entered
    for path in sorted(scan.paths - scan.sourced):
        if path.count("/") > 1 and not path.startswith(WORK):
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
        if place and place not in (HOME, WORK) and not _is_provided(made, place, names):
            made.folders.add(place)
            if not any(other.startswith(f"{path}/") for other in folders):
                made.adaptations.append(f"made the folder {shown(path)}")


def _add_local_folders(made: StandIns) -> None:
    """Each attempt has an empty /tmp, in which sites make a folder for the job or the user."""
    if "/tmp" in made.links.values():
        folders = shlex.join(sorted(p for p in {"/tmp", *made.folders} if p.startswith("/tmp")))
        own = f"/tmp/{USER} /tmp/$SLURM_JOB_ID /tmp/{USER}/$SLURM_JOB_ID"
        made.task_prolog.append(f"/bin/mkdir -p {folders} {own}")


def _homes_of_the_folder(scan: ScriptScan, names: set[str], request: Request) -> list[str]:
    """The paths at which the script expects the folder itself."""
    # A job that copies files to or from where it was submitted has two folders in mind.
    is_staged = any(path.startswith(WORK) for path in scan.copied)
    homes = set() if is_staged else scan.entered - scan.copied
    names = names | {posixpath.normpath(name) for name in request.stand_ins}
    for path in scan.paths | scan.sourced | homes:
        tails = (path[slash.start() + 1 :] for slash in re.finditer("/", path))
        # A bare word such as `data` is too common, unless the job works there.
        telling = (tail for tail in tails if "." in tail or "/" in tail or path in scan.entered)
        if tail := next((tail for tail in telling if tail in names), None):
            homes.add(path.removesuffix(f"/{tail}"))
    own_name = re.compile(rf".*?/{re.escape(request.folder.name)}(?=/|$)")
    namesakes = {found[0] for found in map(own_name.match, scan.paths | scan.entered) if found}
    if originals := namesakes & scan.copied_from - scan.copied_to:
        homes = (homes - namesakes) | originals  # the job makes the others
    elif len(namesakes) == 1 and not is_staged:
        homes |= namesakes - scan.copied
    homes = {
        p
        for p in homes - scan.made
        if p.count("/") > 1 and p != HOME and not (p.startswith(WORK) or NODE_LOCAL.match(p))
    }
    return sorted(p for p in homes if not any(p.startswith(f"{other}/") for other in homes))


def _is_provided(made: StandIns, place: str, names: set[str]) -> bool:
    """Whether it is a part of the folder's copy, or of the read-only data."""
    for link, target in made.links.items():
        if f"{place}/".startswith(f"{link}/"):
            place = target + place.removeprefix(link)
    return place == WORK or place.removeprefix(f"{WORK}/") in names or place.startswith(data.MOUNT)
