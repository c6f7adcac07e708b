"""Measures how busy an all-reduce keeps the rails of a cluster of emulated GPUs."""

from pathlib import Path
from tempfile import TemporaryDirectory

from .job import RAIL_MBITS, Job
from .programs import Figures, JcclPerf, Program, jccl_versions
from .system import ROOT, ProgramError, run

EMULATOR = ROOT / "emulator/target"


def topology_of(rails: int) -> str:
    """Gives the planner the links' rate, since Linux reports 10 Gbit/s for any virtual link."""
    nets = "".join(f'<net name="rail{rail}" speed="{RAIL_MBITS}"/>' for rail in range(rails))
    return f'<system><cpu numaid="0"><nic>{nets}</nic></cpu></system>'


class RailShare(Program):
    """Gives the least that each host must send, as a percentage of what its links could carry."""

    def versions(self, jccl: Path) -> dict[str, str]:
        return jccl_versions(jccl)

    def measure(self, job: Job, jccl: Path) -> Figures:
        if job.ranks % job.rails or job.processes < 2:
            raise ProgramError(f"{job.ranks} ranks do not fill two or more hosts of {job.rails}")
        run(["make", "-C", ROOT, "emulator"])
        with TemporaryDirectory() as folder:
            topology = Path(folder, "topology.xml")
            topology.write_text(topology_of(job.rails))
            settings = {
                "LD_LIBRARY_PATH": str(EMULATOR),
                "JCCL_CACHE_DIR": str(EMULATOR / "cache/jccl"),
                "EMULATOR_DEVICES": str(job.rails),
                "NCCL_TOPO_FILE": str(topology),
            }
            times = JcclPerf("shared", settings=settings).measure(job, jccl)
        size = max(times, key=int)
        bits = 8 * int(size) * 2 * (job.processes - 1) / job.processes
        return {"percent": 100 * bits / times[size] / (job.rails * RAIL_MBITS)}
