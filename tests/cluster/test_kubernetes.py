"""rayjob.yaml against a real Kubernetes API server, with KubeRay's schema and Ray's own KubeRay autoscaler.

There is no operator and no kubelet. The tests do their part: they make the RayCluster that the RayJob describes, and
start Ray on test machines with the variables and commands of its pods.
"""

import gzip
import json
import re
import shlex
from copy import deepcopy

import pytest
import ray
import yaml
from machines import PROJECT, wait_for

MANIFEST = (PROJECT / "jobs/cluster/rayjob.yaml").read_text()
CLUSTER = yaml.safe_load(MANIFEST)["spec"]["rayClusterSpec"]
HEAD_POD, WORKER_POD = CLUSTER["headGroupSpec"]["template"], CLUSTER["workerGroupSpecs"][0]["template"]

TOOLS = PROJECT / ".tools/kubernetes"
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
RAY, CORE = "apis/ray.io/v1/namespaces/default", "api/v1/namespaces/default"
RBAC = "apis/rbac.authorization.k8s.io/v1/namespaces/default"
LAUNCHABLE = "from jobs.ray.capacity import launchable_nodes; print([node[:2] for node in launchable_nodes()])"
SMALL_NODE = "--num-cpus=1 --object-store-memory=200000000"
ENDLESS = "train.steps=1000000 train.checkpoint_every=1000000 train.checkpoint_minutes=1000"


def test_the_manifest_names_the_ray_that_is_installed_and_drains_within_its_grace_period():
    assert CLUSTER["rayVersion"] == ray.__version__
    drain = int(variables(WORKER_POD)["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"])
    assert drain < WORKER_POD["spec"]["terminationGracePeriodSeconds"]


def variables(pod):
    return {each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"]}


class Kubernetes:
    """The API server listens on the loopback of one test machine, which is also the head's pod."""

    def __init__(self, network, schema):
        self.machine = machine = network.add("head", {"~/raymt": PROJECT, "/opt/kubernetes": TOOLS.resolve()})
        machine.write("~/tokens.csv", "admin,admin,1,system:masters\nhead,head,2\nstranger,stranger,3\n")
        machine.run("ssh-keygen -q -t rsa -m PEM -N '' -f ~/accounts.key")
        machine.serve("/opt/kubernetes/bin/etcd --data-dir ~/etcd", 2379)
        machine.serve(
            "/opt/kubernetes/bin/kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1"
            f" --advertise-address={machine.address} --cert-dir=certificates --token-auth-file=tokens.csv"
            " --authorization-mode=RBAC --disable-admission-plugins=ServiceAccount --service-account-issuer=test"
            " --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
            " --service-cluster-ip-range=10.78.0.0/24",
            6443,
        )
        machine.write(f"{ACCOUNT}/ca.crt", machine.read("~/certificates/apiserver.crt"))
        machine.write(f"{ACCOUNT}/namespace", "default")
        machine.write(f"{ACCOUNT}/token", "head")
        wait_for(lambda: self.ask("GET", CORE)[0] == 200, "the API server", lambda: machine.read("/tmp/6443.log"))
        for definition in schema, ray_cluster_definition(schema):
            self.create("apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
            path = f"{RAY}/{definition['spec']['names']['plural']}"
            wait_for(lambda path=path: self.ask("GET", path)[0] == 200, path)

    def ask(self, method, path, text="", content="application/yaml"):
        """As strict as kubectl."""
        self.machine.write("~/request", text)
        return self.machine.python(f"""
            import requests
            answer = requests.request(
                {method!r},
                "https://127.0.0.1:6443/{path}",
                params=dict(fieldValidation="Strict"),
                data=open("request", "rb").read(),
                headers={{"Authorization": "Bearer admin", "Content-Type": {content!r}}},
                verify="{ACCOUNT}/ca.crt",
            )
            result = answer.status_code, answer.text
        """)

    def create(self, path, body):
        status, answer = self.ask("POST", path, json.dumps(body), "application/json")
        assert status == 201, answer

    def create_cluster(self, name, spec):
        self.create(f"{RAY}/rayclusters", resource("ray.io/v1", "RayCluster", name, spec=spec))


def resource(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def ray_cluster_definition(ray_job):
    """A RayJob's schema holds that of a RayCluster."""
    version = ray_job["spec"]["versions"][0]
    spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["rayClusterSpec"]
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    names = {"kind": "RayCluster", "plural": "rayclusters"}
    definition = {"group": "ray.io", "scope": "Namespaced", "names": names, "versions": versions}
    return resource(ray_job["apiVersion"], ray_job["kind"], "rayclusters.ray.io", spec=definition)


def become_pod(machine, pod):
    """The manifest's variables, then those that a user edits, that Kubernetes sets, and that the operator sets."""
    settings = variables(pod) | {"RAYMT_RUNS": "/runs", "MLFLOW_TRACKING_URI": "sqlite:////tmp/mlflow.db"}
    settings |= {"PYTHONPATH": "/home/ubuntu/raymt", "GLOO_SOCKET_IFNAME": "eth0"}
    settings |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT_HTTPS": "6443"}
    settings |= {"RAY_raylet_start_wait_time_s": "120", "RAY_agent_register_timeout_ms": "120000"}  # For busy cores.
    settings |= {"RAY_CLUSTER_NAME": "raymt", "RAY_USAGE_STATS_KUBERAY_IN_USE": "1", "RAY_enable_autoscaler_v2": "1"}
    settings |= {"RAY_AUTH_MODE": CLUSTER["authOptions"]["mode"], "RAY_AUTH_TOKEN": "5eed" * 16}
    machine.write("~/.bashrc", "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items()))


@pytest.fixture(scope="module")
def kubernetes(network, shared_data):
    assert (TOOLS / "bin/kube-apiserver").exists(), "Run .ci/install-cluster-tools."
    packed = (shared_data / "kuberay/ray.io_rayjobs.yaml.gz").read_bytes()
    kubernetes = Kubernetes(network, yaml.load(gzip.decompress(packed), yaml.CSafeLoader))
    # The rights that the operator gives the head of a cluster that scales.
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["get", "patch"]},
    ]
    version = "rbac.authorization.k8s.io/v1"
    binding = {"subjects": [{"kind": "User", "name": "head"}], "roleRef": {"kind": "Role", "name": "head"}}
    kubernetes.create(f"{RBAC}/roles", resource(version, "Role", "head", rules=rules))
    kubernetes.create(f"{RBAC}/rolebindings", resource(version, "RoleBinding", "head", **binding))
    kubernetes.create_cluster("raymt", CLUSTER)
    become_pod(kubernetes.machine, HEAD_POD)
    return kubernetes


@pytest.fixture(scope="module")
def head(kubernetes):
    start = f"ray start --head --no-monitor {SMALL_NODE} --node-ip-address={kubernetes.machine.address}"
    explain = "{ tail -n 20 /tmp/ray/session_latest/logs/{raylet.*,*agent*}; false; }"
    kubernetes.machine.run(f"RAY_CLOUD_INSTANCE_ID=head RAY_NODE_TYPE_NAME=headgroup {start} || {explain}")
    return kubernetes.machine


def submit(head, name, settings):
    """The manifest's entry point with the demo recipe. Returns a function that reads the job's log."""
    entrypoint = re.sub(r" run .*", f" run demo name={name} {settings}", yaml.safe_load(MANIFEST)["spec"]["entrypoint"])
    head.run(f"ray job submit --address http://127.0.0.1:8265 --submission-id {name} --no-wait -- {entrypoint}")
    return lambda: head.run(f"cat /tmp/ray/session_latest/logs/job-driver-{name}.log", check=False).stdout


def end_head(head):
    head.run(shlex.join(HEAD_POD["spec"]["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]))


@pytest.mark.cluster
@pytest.mark.slow
def test_the_api_server_accepts_the_manifest(kubernetes):
    status, stored = kubernetes.ask("POST", f"{RAY}/rayjobs", MANIFEST)
    assert status == 201, stored
    (group,) = json.loads(stored)["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    assert group["replicas"] == group["minReplicas"] == 0
    assert group["template"]["spec"] == WORKER_POD["spec"]


@pytest.mark.cluster
@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("maxReplicas:", "maxReplica:", 'unknown field "spec.rayClusterSpec.workerGroupSpecs[0].maxReplica"'),
        ("mountPath:", "mountpath:", 'volumeMounts[0].mountpath"'),
        ("mode: token", "mode: tokens", 'Unsupported value: "tokens"'),
    ],
)
def test_the_api_server_rejects_a_misspelt_manifest(kubernetes, right, wrong, complaint):
    status, answer = kubernetes.ask("POST", f"{RAY}/rayjobs", MANIFEST.replace(right, wrong))
    assert status in (400, 422)
    assert complaint in json.loads(answer)["message"]


@pytest.mark.cluster
@pytest.mark.slow
def test_its_pods_are_valid_pods(kubernetes):
    """KubeRay's schema knows their fields, but not such rules as that a mount needs its volume."""
    for name, pod in {"valid-head": HEAD_POD, "valid-worker": WORKER_POD}.items():
        kubernetes.create(f"{CORE}/pods", resource("v1", "Pod", name, **pod))


@pytest.mark.cluster
@pytest.mark.slow
def test_only_what_an_autoscaler_may_launch_counts(kubernetes):
    def launchable(cluster):
        result = kubernetes.machine.run(f"RAY_CLUSTER_NAME={cluster} python -", stdin=LAUNCHABLE)
        warnings = [line for line in result.stderr.splitlines() if " INFO " not in line.expandtabs()]
        return result.stdout.strip(), "".join(warnings)

    assert launchable("raymt") == ("[(8, 0), (6, 1)]", "")

    kubernetes.create_cluster("fixed", CLUSTER | {"enableInTreeAutoscaling": False})
    assert launchable("fixed") == ("[]", "")

    suspended, unlimited = deepcopy(CLUSTER), deepcopy(CLUSTER)
    suspended["workerGroupSpecs"][0]["suspend"] = True
    kubernetes.create_cluster("suspended", suspended)
    assert launchable("suspended") == ("[(8, 0)]", "")
    del unlimited["workerGroupSpecs"][0]["maxReplicas"]
    kubernetes.create_cluster("unlimited", unlimited)
    assert launchable("unlimited")[0].count("(6, 1)") == 1024

    nodes, warning = launchable("absent")
    assert nodes == "[]"
    assert "the RayCluster absent cannot be read: 404" in warning

    kubernetes.machine.write(f"{ACCOUNT}/token", "stranger")
    try:
        assert launchable("raymt") == ("[]", "")
    finally:
        kubernetes.machine.write(f"{ACCOUNT}/token", "head")


@pytest.mark.cluster
@pytest.mark.slow
def test_a_job_makes_the_autoscaler_raise_the_gpu_group_from_zero(kubernetes, head):
    def replicas():
        _, cluster = kubernetes.ask("GET", f"{RAY}/rayclusters/raymt")
        return json.loads(cluster)["spec"]["workerGroupSpecs"][0]["replicas"]

    pod = resource("v1", "Pod", "head", **HEAD_POD)
    pod["metadata"]["labels"] = {"ray.io/cluster": "raymt", "ray.io/node-type": "head", "ray.io/group": "headgroup"}
    kubernetes.create(f"{CORE}/pods", pod)
    options = f"--cluster-name raymt --cluster-namespace default --gcs-address {head.address}:6379"
    head.start(f"echo $$ > autoscaler.pid; RAY_HEAD_POD_NAME=head exec ray kuberay-autoscaler {options}", "/tmp/scaler")
    assert replicas() == 0
    log = submit(head, "gpus", "train.device=auto")
    try:
        wait_for(lambda: "Starting 1" in log() or "Error" in log(), "the request for workers", log)
        assert "Starting 1 GPU worker" in log()
        assert wait_for(replicas, "a GPU pod", lambda: log() + head.read("/tmp/scaler")[-5000:]) == 1
    finally:
        head.run("kill $(cat autoscaler.pid)")
        end_head(head)


@pytest.mark.cluster
@pytest.mark.slow
def test_ending_a_workers_pod_saves_a_checkpoint_and_ending_the_heads_saves_another_and_fails_the_job(network, head):
    def checkpoints():
        return sorted(head.path("/runs/ended/checkpoints").glob("*/checkpoint.json"))

    head.path("/runs").mkdir(exist_ok=True)
    worker = network.add("worker", {"~/raymt": PROJECT}, writable={"/runs": head.path("/runs")})
    become_pod(worker, WORKER_POD)
    # The container's command, in the operator's form. Kubernetes signals that shell's process.
    start = f"ray start --block {SMALL_NODE} --address={head.address}:6379 --node-ip-address={worker.address}"
    worker.start(f"echo $$ > container.pid; PYTHONUNBUFFERED=1 exec bash -c 'ulimit -n 4096; {start}'", "/tmp/ray.log")
    wait_for(lambda: "block forever" in worker.read("/tmp/ray.log"), "the worker", lambda: worker.read("/tmp/ray.log"))

    # Or a worker would ask for all the cores that the manifest promises a pod.
    log = submit(head, "ended", f"train.device=cpu train.workers=2 train.threads=1 {ENDLESS}")
    wait_for(lambda: "Training on 2" in log(), "training to start", log)
    assert checkpoints() == []
    worker.run("kill $(cat container.pid)")
    (on_drain,) = wait_for(checkpoints, "a checkpoint", lambda: worker.read("/tmp/ray.log") + log())

    end_head(head)
    assert checkpoints()[-1] > on_drain, log()
    status = "ray job status --address http://127.0.0.1:8265 ended"
    wait_for(lambda: "failed" in head.run(status).stdout, "the job to count as failed", log)
