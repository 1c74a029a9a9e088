"""Read what the site allows one user at once, from Slurm's accounting database."""

import getpass
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from bootcamp_build.labkit._cluster.scheduler import Partition, SchedulerError, Settings
from bootcamp_build.labkit._cluster.slurm.commands import call
from bootcamp_build.labkit._cluster.slurm.nodes import describe_partitions
from bootcamp_build.labkit._cluster.slurm.shares import mebibytes

# The first of the partition's QOS, the job's QOS and the user's association that sets a limit decides it.
_QOS_NAMES = {
    "MaxJobsPU": "MaxJobs", "MaxSubmitPU": "MaxSubmit", "MaxTRESPU": "MaxTRESPU", "GrpJobs": "GrpJobs",
    "GrpSubmit": "GrpSubmit", "GrpTRES": "GrpTRES", "MaxJobsPA": "MaxJobsPA", "MaxSubmitPA": "MaxSubmitPA",
    "MaxTRESPA": "MaxTRESPA",
}  # fmt: skip
_OF_A_GROUP = ("GrpJobs", "GrpSubmit", "GrpTRES")
_OF_A_USER = ("MaxJobs", "MaxSubmit", *_OF_A_GROUP)


class Limit(NamedTuple):
    """`resource` is "jobs", or Slurm's name for one, such as gres/gpu or mem. Memory is in MiB."""

    resource: str
    amount: int
    source: str


def limits_of(settings: Settings, partition: Partition) -> list[Limit]:
    """Return no limits if the site enforces none, or does not let users read them."""
    with suppress(SchedulerError):
        config = dict(re.findall(r"^(\w+) *= *(.*)", call("scontrol", "show", "config"), re.M))
        if "limits" in config.get("AccountingStorageEnforce", ""):
            return list(_read(settings, partition, f"cluster={config['ClusterName']}"))
    return []


def _read(settings: Settings, partition: Partition, cluster: str) -> Iterator[Limit]:
    user = getpass.getuser()
    defaults = [row["DefaultAccount"] for row in _show("user", ["DefaultAccount"], f"name={user}", cluster)]
    account = (settings.get("account") or os.environ.get("SBATCH_ACCOUNT") or "".join(defaults[:1])).lower()
    fields = ["Account", "User", "Partition", "ParentName", "DefaultQOS", "QOS", *_OF_A_USER]
    associations = _show("association", fields, cluster)
    own = [row for row in associations if (row["Account"], row["User"]) == (account, user)]
    own = [row for name in (*partition.name.split(","), "") for row in own if row["Partition"] == name]
    if not own:
        return
    allowed = own[0]["QOS"].split(",")
    qos = settings.get("qos") or os.environ.get("SBATCH_QOS") or own[0]["DefaultQOS"]
    names = re.findall(r"\bQoS=(\S+)", "".join(describe_partitions(partition.name)[:1]))
    names.append(qos.lower() or (allowed[0] if len(allowed) == 1 else "normal"))
    by_name = {row["Name"]: row for row in _show("qos", ["Name", *_QOS_NAMES])}

    decided: dict[tuple[str, str], Limit] = {}
    for name in (name for name in names if name in by_name):
        for field, kind in _QOS_NAMES.items():
            for limit in _parse(by_name[name][field], f"{field} of QOS {name}"):
                decided.setdefault((kind, limit.resource), limit)
    for field in _OF_A_USER:
        for limit in _parse(own[0][field], f"{field} of {user} in account {account}"):
            decided.setdefault((field, limit.resource), limit)
    yield from decided.values()
    accounts = {row["Account"]: row for row in associations if not row["User"]}
    while row := accounts.pop(account, None):
        for field in _OF_A_GROUP:
            found = _parse(row[field], f"{field} of account {account}")
            yield from (each for each in found if "QOS" not in decided.get((field, each.resource), each).source)
        account = row["ParentName"]


def _show(entity: str, fields: list[str], *conditions: str) -> list[dict[str, str]]:
    table = call("sacctmgr", "--noheader", "--parsable2", "show", entity, *conditions, f"format={','.join(fields)}")
    return [
        dict(zip(fields, row, strict=True)) for line in table.splitlines() if len(row := line.split("|")) == len(fields)
    ]


def _parse(text: str, source: str) -> Iterator[Limit]:
    if text.isdecimal():
        yield Limit("jobs", int(text), source)
    for resource, amount in re.findall(r"([^,=]+)=([^,]+)", text):
        if resource == "mem" or amount.isdecimal():
            yield Limit(resource, mebibytes(amount) if resource == "mem" else int(amount), source)
