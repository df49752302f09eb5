"""Import how a site shares its nodes between jobs: SelectType and its parameters."""

from slurmfault._site import keys
from slurmfault._site.importing import rules
from slurmfault._site.importing.reader import Source
from slurmfault._site.importing.report import SITE, Report
from slurmfault._site.importing.rules import Rule
from slurmfault._site.slurm_conf import SLURMS_DEFAULT

UNITS = tuple(f"CR_{unit}{also}" for unit in ("CPU", "Core", "Socket") for also in ("", "_Memory"))

_LINEAR, _SHARED = "select/linear", "select/cons_tres"
_OF_LINEAR = ("CR_Memory", "CR_ONE_TASK_PER_CORE")
#: A Slurm from 23.11 on does not start with any of these.
RETIRED = (
    *("accountingstorageloc", "accountingstorejobcomment", "cachegroups", "checkpointtype"),
    *("jobcheckpointdir", "memlimitenforce", "schedulerport", "schedulerrootfilter"),
)

RULES = {
    "SelectType": Rule(lambda value: rules.text(f"select/{value.lower().rpartition('/')[2]}")),
    "SelectTypeParameters": rules.some_of(
        *UNITS, *_OF_LINEAR, "CR_LLN", "CR_Pack_Nodes", "CR_CORE_DEFAULT_DIST_BLOCK"
    ),
}


def settle(config: dict[str, str], source: Source, report: Report) -> None:
    """Make the two keys of `config` a pair that every release takes."""
    given = keys.options(config.get("SelectTypeParameters", ""))
    units = [each for each in given if each in UNITS]
    plugin = config.pop("SelectType", "") or _unnamed(units, given, source, report)
    if plugin in (_LINEAR, SLURMS_DEFAULT):
        config["SelectType"] = plugin
        given = ["CR_Memory" if "Memory" in each else each for each in given]
        given = [each for each in given if each in _OF_LINEAR]
        why = "select/linear takes only CR_Memory and CR_ONE_TASK_PER_CORE"
    else:
        report.explain(SITE, "SelectType", f"{_SHARED} has taken the place of that plugin")
        if given and not units:
            given = ["CR_Core_Memory", *(each for each in given if each != "CR_Memory")]
        given = [each for each in given if each not in ("CR_Memory", *units[1:])]
        why = f"{_SHARED} needs one unit, such as CR_Core_Memory"
    rules.withdraw(config, "SelectTypeParameters", why, SITE, report)
    if given:
        config["SelectTypeParameters"] = ",".join(dict.fromkeys(given))


def _unnamed(units: list[str], given: list[str], source: Source, report: Report) -> str:
    """The plugin of a site whose file names none."""
    if units or not source.settings or not set(given) <= set(_OF_LINEAR):
        if given:
            report.change("SelectType", f"it is not set, and its parameters are those of {_SHARED}")
        return _SHARED
    if given or is_before_23_11(source):
        why = f"it is not set, which before Slurm 23.11 means {_LINEAR}: each job gets whole nodes"
        report.change("SelectType", why)
        return _LINEAR
    report.assume(
        "SelectType",
        f"it is not set, so the Slurm version that you run decides: {_LINEAR} (whole nodes) "
        f"before 23.11, and {_SHARED} since",
    )
    return SLURMS_DEFAULT


def is_before_23_11(source: Source) -> bool:
    if version := source.settings.get("slurm_version"):
        return version < "23.11"
    return any(key in source.settings for key in RETIRED)
