"""A cluster of two nodes on this machine, with real Slurm and Open MPI.

Each node has its own host name, network, pids and monotonic clock. They share the file system,
and a /dev/shm of their own, so simulated GPUs work across them. A head node, where the launchers
run, joins them with a bridge. Nothing can reach outside, and all dies with the head's first
process.

    with cluster.started() as nodes:
        nodes.run(*nodes.srun(tasks=4), RANKTAPE, "record", "--", ...)
"""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from program import BUILD, DEADLINE, ENVIRONMENT, wait_until

TASK_JOB = BUILD / "tests/e2e/task_job"
HEAD = "head"
NODES = ("node1", "node2")
ADDRESSES = {HEAD: "10.77.0.1", "node1": "10.77.0.11", "node2": "10.77.0.12"}
# Seconds that each monotonic clock is ahead.
CLOCKS = {HEAD: 0, "node1": 500_000, "node2": 70}
SLOTS = 4
PATH = f"{ENVIRONMENT['PATH']}:/usr/sbin:/sbin"
# Those of a cluster that the tests themselves may run on.
FOREIGN = ("SLURM", "SRUN_", "SBATCH_", "OMPI_", "PMI")
# It reaps orphans, and ends with its input: also when the tests are killed.
FIRST_PROCESS = "echo ready; while read -r _; do :; done"
SPACES = ["--net", "--uts", "--mount", "--time", "--pid"]
UNSHARE = ["unshare", *SPACES, "--mount-proc", "--kill-child"]

SLURM_CONF = """
ClusterName=test
SlurmctldHost={head}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CredType=cred/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={nodes} CPUs={slots} State=UNKNOWN
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE State=UP
"""


class Cluster:
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self.folder = folder
        self._stack = stack
        # The pid of each host's first process, as the tests and as the head know it.
        self._first: dict[str, int] = {}
        self._first_at_head: dict[str, int] = {}
        self._has_slurm = False
        self.environment = {
            **{name: value for name, value in ENVIRONMENT.items() if not name.startswith(FOREIGN)},
            "PATH": PATH,
            "SLURM_CONF": str(folder / "slurm.conf"),
            "NCCL_SOCKET_IFNAME": "eth0",
            "GLOO_SOCKET_IFNAME": "eth0",
        }
        hosts = "".join(f"{address} {host}\n" for host, address in ADDRESSES.items())
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
        self._boot(HEAD)
        self._shell(HEAD, "mount -t tmpfs tmpfs /dev/shm")
        for node in NODES:
            self._boot(node)
        self._shell(HEAD, "ip link add name eth0 type bridge")
        for node in NODES:
            peer = f"peer name eth0 netns {self._first_at_head[node]}"
            self._shell(
                HEAD, f"ip link add name {node} type veth {peer}; ip link set {node} master eth0 up"
            )
        for host, address in ADDRESSES.items():
            self._shell(
                host,
                f"hostname {host}; mount --bind {folder}/hosts /etc/hosts; ip link set lo up; "
                f"ip address add {address}/24 dev eth0; ip link set eth0 up",
            )

    def _boot(self, host: str) -> None:
        # The nodes' pids lie within the head's, so that it can enter them.
        command = [] if host == HEAD else self._enter(HEAD)
        command += [*UNSHARE, f"--monotonic={CLOCKS[host]}", "bash", "-c", FIRST_PROCESS]
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        process = self._stack.enter_context(
            subprocess.Popen(command, env=self.environment, text=True, **pipes)
        )
        assert process.stdout and process.stdout.readline() == "ready\n"
        pid = process.pid
        for _ in range(1 if host == HEAD else 2):
            pid = int(subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(pid)]))
        self._first[host] = pid
        if host != HEAD:
            status = Path(f"/proc/{pid}/status").read_text()
            self._first_at_head[host] = int(status.split("NSpid:")[1].splitlines()[0].split()[-2])

    def _shell(self, host: str, script: str) -> None:
        result = self.run("sh", "-ec", script, host=host)
        assert result.returncode == 0, result

    def _enter(self, host: str) -> list[str]:
        return ["nsenter", *SPACES, "--target", str(self._first[host])]

    @contextlib.contextmanager
    def start(
        self, *command: object, host: str = HEAD, cwd: Path | None = None, **options: Any
    ) -> Iterator[subprocess.Popen[str]]:
        """Starts a command on a host. `env` adds variables. It does not outlive a failed test."""
        variables = [f"{name}={value}" for name, value in options.pop("env", {}).items()]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = ["env", "-C", cwd or self.folder, *variables, *command]
        with subprocess.Popen(
            [*self._enter(host), *map(str, words)],
            text=True,
            env=self.environment,
            start_new_session=True,
            **{**pipes, **options},
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, *command: object, **options: Any) -> subprocess.CompletedProcess[str]:
        with self.start(*command, **options) as process:
            out, err = process.communicate(timeout=DEADLINE)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def lose(self, node: str) -> None:
        """Kills all on the node at once, for good."""
        os.kill(self._first[node], signal.SIGKILL)

    def srun(self, tasks: int) -> list[str]:
        """The words that start so many tasks across both nodes. Starts Slurm at first use."""
        if not self._has_slurm:
            self._start_slurm()
        nodes = min(tasks, len(NODES))
        spread = f"--ntasks-per-node={-(-tasks // nodes)}"
        return ["srun", f"--nodes={nodes}", f"--ntasks={tasks}", spread]

    def mpirun(self, tasks: int) -> list[str]:
        """The same for Open MPI, which reaches the nodes as it would by ssh."""
        _need("mpirun.openmpi")
        agent = self.folder / "agent"
        cases = "".join(f"{node}) pid={self._first_at_head[node]} ;;\n" for node in NODES)
        enter = f'nsenter {" ".join(SPACES)} --target "$pid" sh -c "$*"'
        agent.write_text(f"#!/bin/sh\ncase $1 in\n{cases}esac\nshift\nexec {enter}\n")
        agent.chmod(0o700)
        settings = {
            "plm": "rsh",
            "plm_rsh_agent": agent,
            "plm_rsh_no_tree_spawn": 1,
            "orte_tmpdir_base": self.folder,
        }
        hosts = ",".join(f"{node}:{-(-tasks // len(NODES))}" for node in NODES)
        words = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", "--host", hosts]
        for name, value in settings.items():
            words += ["--mca", name, str(value)]
        return [*words, "-n", str(tasks)]

    def _start_slurm(self) -> None:
        _need("munged", "slurmctld", "slurmd", "srun")
        folder = self.folder
        (folder / "state").mkdir()
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "slurm.conf").write_text(
            SLURM_CONF.format(folder=folder, head=HEAD, nodes=",".join(NODES), slots=SLOTS)
        )
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        self._daemon(HEAD, "munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        self._daemon(HEAD, "slurmctld", "-D", "-c")
        wait_until(lambda: self.run("ss", "-Hltn", "sport = :6817").stdout)
        for node in NODES:
            self._daemon(node, "slurmd", "-D", "-N", node)
        idle = ["sinfo", "--noheader", "--Node", "--format=%t"]
        wait_until(lambda: self.run(*idle).stdout.split() == ["idle"] * len(NODES))
        self._has_slurm = True

    def _daemon(self, host: str, *command: str) -> None:
        log = self._stack.enter_context((self.folder / f"{command[0]}-{host}.log").open("w"))
        self._stack.enter_context(self.start(*command, host=host, stdout=log, stderr=log))


def _need(*programs: str) -> None:
    if missing := [name for name in programs if not shutil.which(name, path=PATH)]:
        pytest.skip(f"needs {', '.join(missing)}; scripts/setup --python installs it")


@contextlib.contextmanager
def started() -> Iterator[Cluster]:
    """Skips the test where there cannot be one."""
    if os.geteuid() != 0:
        pytest.skip("only root can start a cluster")
    _need("unshare", "nsenter", "ip", "ps")
    links = "ip link add name br0 type bridge && ip link add name v0 type veth peer name v1"
    probe = subprocess.run(
        [*UNSHARE, "sh", "-c", links], env={"PATH": PATH}, capture_output=True, text=True
    )
    if probe.returncode != 0:
        pytest.skip(f"this machine cannot make the namespaces of a cluster: {probe.stderr.strip()}")
    # A socket's path must be short, and munge wants everyone to be able to reach it.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, contextlib.ExitStack() as stack:
        Path(folder).chmod(0o755)
        yield Cluster(Path(folder), stack)
