"""A Slurm cluster of three test machines that share one folder. The first is also the controller and the login node."""

import os
import re

from machines import HOME, PROJECT, wait_for

TOOLS = ("munged", "slurmctld", "slurmd", "sbatch")
JOB_PATIENCE = 1200  # Seconds. On a busy computer, two jobs at once take many minutes.
ENDED = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL")

# proctrack/linuxproc needs no cgroups, and is the hardest case: it sends SIGTERM to every process of a job.
# A requeued job waits for cred_expire seconds. The timeouts allow for a busy computer.
CONFIG = """
ClusterName=test
SlurmctldHost={controller.name}({controller.address})
SlurmUser=ubuntu
SlurmdUser=ubuntu
AuthInfo=socket=/run/munge.socket,cred_expire=10
StateSaveLocation=/tmp/slurmctld
SlurmdSpoolDir=/tmp/slurmd
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MessageTimeout=60
KillWait=120
MinJobAge=3600
PartitionName=main Nodes=ALL Default=YES
"""


class SlurmCluster:
    def __init__(self, network, shared):
        self.shared = shared
        self.nodes = {name: network.add(name, {"~/raymt": PROJECT}, {"/shared": shared}) for name in ("n1", "n2", "n3")}
        self.login = self.nodes["n1"]
        config = CONFIG.format(controller=self.login)
        for node in self.nodes.values():
            config += f"NodeName={node.name} NodeAddr={node.address} CPUs=4 RealMemory=8000\n"
        key = os.urandom(32).hex()
        for node in self.nodes.values():
            node.write("/etc/slurm/slurm.conf", config)
            node.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")  # Unused, but slurmd must load one.
            node.path("/tmp/slurmd").mkdir()
            node.write("/etc/munge.key", key)
            files = "--key-file=/etc/munge.key --socket=/run/munge.socket --pid-file=/run/munge.pid"
            node.run(f"munged --force {files} --seed-file=/run/munge.seed --log-file=/tmp/munge.log")
        self.login.serve("slurmctld -D", 6817)
        for node in self.nodes.values():
            node.serve("slurmd -D", 6818)

    def run(self, command):
        return self.login.run(f"cd /shared && {command}").stdout.strip()

    def submit(self, arguments, options="--nodes=2"):
        """With one of each node's four CPUs, from a shell whose site has set OMP_NUM_THREADS."""
        sbatch = f"sbatch --parsable --cpus-per-task=1 --mem=3000 --time=1:00:00 {options}"
        script = "~/raymt/jobs/cluster/slurm.sbatch"
        return Job(self, self.run(f"PYTHONPATH={HOME}/raymt OMP_NUM_THREADS=1 {sbatch} {script} {arguments}"))


class Job:
    def __init__(self, cluster, number):
        self.cluster, self.number = cluster, number

    def __getitem__(self, field):
        return re.search(rf"\s{field}=(\S*)", self.cluster.run(f"scontrol show job {self.number}"))[1]

    def log(self):
        path = self.cluster.shared / f"slurm-{self.number}.out"
        return path.read_text() if path.exists() else ""

    def wait_until(self, condition, what):
        """Gives up at once if the job ends first."""
        wait_for(lambda: condition() or self["JobState"] in ENDED, what, self.log, JOB_PATIENCE)
        assert condition(), f"The job ended before {what}.\n{self.log()}"

    def wait_for_training(self, times):
        self.wait_until(lambda: self.log().count("Training on") == times, "training")

    def end(self):
        wait_for(lambda: self["JobState"] in ENDED, "the job's end", self.log, JOB_PATIENCE)
        return self["JobState"], self["ExitCode"], int(self["Restarts"])
