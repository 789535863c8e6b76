"""A process for each job: `true`, four at a time."""

from bench.process import Command, require
from bench.rig import Figures, Rig


def _rate(rig: Rig, runner: Command, count: int) -> Figures:
    # Each runner gets a home of its own, on the disk that the stores are on.
    home = str(rig.directory())
    environment = {"HOME": home, "TMPDIR": home}

    def run(program: str, jobs: int) -> tuple[float, list[bytes]]:
        with rig.input(jobs).path.open("rb") as lines:
            process = rig.start([*runner, program], environment, stdin=lines).finish()
        return process.seconds, process.output().splitlines()

    # `true` leaves no trace, so `echo` shows that this command line runs each input once.
    _, echoed = run("echo", 20)
    require(sorted(echoed) == sorted(rig.input(20).payloads()), "a line was not run exactly once")
    seconds, _ = run("true", count)
    return {"rate": count / seconds}


def run(rig: Rig) -> Figures:
    return _rate(rig, [rig.programs / "drainq", "run", "-j", 4, "--"], rig.sizes.commands)


def drainq_parallel(rig: Rig) -> Figures:
    return _rate(rig, [rig.programs / "drainq", "parallel", "-j4"], rig.sizes.commands)


def xargs(rig: Rig) -> Figures:
    return _rate(rig, ["xargs", "-P4", "-n1"], rig.sizes.commands)


def gnu_parallel(rig: Rig) -> Figures:
    return _rate(rig, ["parallel", "-j4", "--ungroup"], rig.sizes.commands // 6)
