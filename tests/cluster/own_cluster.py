"""The steps of docs/cluster.md for one's own machines, taken from a laptop: `ray up`, the tunnel, `ray job submit`."""

import json
import sys

import yaml
from machines import PROJECT, WEED, wait_for

STORAGE = "s3://translation"
KEY, SECRET = "test-key", "test-secret"


class OwnCluster:
    def __init__(self, network):
        self.laptop = network.add_laptop()
        self.storage = network.add("storage", {"/opt/weed": WEED})
        self.head, self.worker = network.add("head"), network.add("worker")
        self.endpoint = f"http://{self.storage.address}:8333"
        self._serve_s3()
        public_key = self.laptop.make_key()
        for node in (self.head, self.worker):
            node.serve_ssh(public_key)
        self.laptop.write("~/cluster-local.yaml", self._edited_config())
        self.launcher("up", "--yes")
        self.laptop.serve("cd ~/raymt && ray attach ~/cluster-local.yaml -p 8265 -p 5000 < <(sleep infinity)", 8265)
        wait_for(
            lambda: self.worker.address in self.node_addresses(),
            "the worker to join",
            lambda: self.head.run("tail -n 80 /tmp/ray/session_latest/logs/monitor.*").stdout,
        )

    def _serve_s3(self):
        identity = {"name": "user", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        self.storage.write("~/s3.json", json.dumps({"identities": [identity]}))
        options = f"-ip={self.storage.address} -ip.bind=0.0.0.0 -dir=. -s3 -s3.config=s3.json -master.telemetry=false"
        options += " -master.volumeSizeLimitMB=256 -volume.max=32 -volume.minFreeSpace=0"
        self.storage.serve(f"/opt/weed server {options}", 8333)
        credentials = f"[default]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
        for machine in (self.laptop, self.head, self.worker):
            machine.write("~/.aws/credentials", credentials)
        self.laptop.write("~/.bashrc", f"export AWS_ENDPOINT_URL={self.endpoint}\n")
        self.laptop.python(f"import boto3; boto3.client('s3').create_bucket(Bucket={STORAGE.removeprefix('s3://')!r})")

    def _edited_config(self):
        """cluster-local.yaml with only what a user edits. One CPU a node makes two workers need both nodes."""
        config = yaml.safe_load((PROJECT / "cluster-local.yaml").read_text())
        config["provider"] |= {"head_ip": self.head.address, "worker_ips": [self.worker.address]}
        config["auth"]["ssh_user"] = "ubuntu"
        config["setup_commands"][0] = (
            config["setup_commands"][0]
            .replace("RAYMT_STORAGE=EDIT", f"RAYMT_STORAGE={STORAGE} RAY_OVERRIDE_RESOURCES='{{\"CPU\": 1}}'")
            .replace("# export AWS_ENDPOINT_URL=http://HOST:8333", f"export AWS_ENDPOINT_URL={self.endpoint}")
            .replace("# export RAYMT_VENV=/path/to/venv", f"export RAYMT_VENV={sys.prefix}")
        )
        return yaml.safe_dump(config)

    def launcher(self, command, arguments=""):
        return self.laptop.run(f"cd ~/raymt && ray {command} ~/cluster-local.yaml {arguments}")

    def job(self, arguments):
        address = "RAY_API_SERVER_ADDRESS=http://127.0.0.1:8265"
        return self.laptop.run(f"cd ~/raymt && {address} ray job {arguments} 2>&1", check=False)

    def submit(self, command, options=""):
        return self.job(f"submit --working-dir . {options} -- {command}")

    def get(self, url, signed=False):
        """The status and the text of an answer, as the laptop gets it."""
        token = self.laptop.read("~/.ray/auth_token").strip()
        headers = {"Authorization": f"Bearer {token}"} if signed else {}
        return self.laptop.python(f"""
            import requests
            answer = requests.get({url!r}, headers={headers!r}, timeout=120)
            result = answer.status_code, answer.text
        """)

    def node_addresses(self):
        status, text = self.get("http://127.0.0.1:8265/api/v0/nodes", signed=True)
        nodes = json.loads(text)["data"]["result"]["result"] if status == 200 else []
        return {node["node_ip"] for node in nodes if node["state"] == "ALIVE"}

    def mlflow(self, request, port=5000):
        status, text = self.get(f"http://127.0.0.1:{port}/api/2.0/mlflow/{request}")
        assert status == 200, text
        return json.loads(text)

    def in_storage(self, expression):
        """The value of an expression about the Folder `storage`."""
        return self.laptop.python(f"""
            import sys
            sys.path.insert(0, "raymt")
            from pipeline.storage.folder import Folder
            storage = Folder({STORAGE!r})
            result = {expression}
        """)
