"""cluster.yaml and its stack against moto on loopback, through the real `ray up` and the real autoscaler.

One test machine is laptop, AWS and head at once. moto's instances do not exist, so the laptop's SSH goes to that
machine whatever the address, and the head's SSH goes nowhere: no worker is ever set up.
"""

import ast
import base64
import json
import re
import sys
from urllib.parse import parse_qs

import pytest
import yaml
from machines import PROJECT, program, wait_for
from ray.autoscaler._private.util import prepare_config, validate_config

CONFIG = (PROJECT / "cluster.yaml").read_text()
MOTO = "http://127.0.0.1:4566"
SSH_FROM = "203.0.113.7/32"


def load(name):
    return yaml.safe_load((PROJECT / name).read_text())


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-local.yaml"])
def test_the_config_passes_rays_schema_and_mounts_files_that_exist(name):
    config = prepare_config(load(name))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert [path for path in config["file_mounts"].values() if not (PROJECT / path).exists()] == []


class Account:
    def __init__(self, network):
        self.machine = machine = network.add_laptop()
        machine.serve("moto_server --host 127.0.0.1 --port 4566", 4566)
        shell = f"export AWS_ENDPOINT_URL={MOTO} AWS_DEFAULT_REGION={load('cluster.yaml')['provider']['region']}"
        shell += ' AWS_SECRET_ACCESS_KEY=none AWS_ACCESS_KEY_ID="$([ "$SSH_CONNECTION" ] && echo head || echo user)"\n'
        machine.write("~/.bashrc", shell)
        self.storage = self._deploy_stack()

        machine.serve_ssh(machine.make_key())
        machine.write("~/.ssh/config", "ProxyCommand false\n")
        machine.write("~/.ssh/laptop", f"HostName {machine.address}\nIdentityFile ~/.ssh/raymt\n")
        machine.write("~/bin/ssh", f'#!/bin/sh\nexec {program("ssh")} -F ~/.ssh/laptop "$@"\n', mode=0o700)
        settings = f"RAYMT_STORAGE={self.storage} RAYMT_VENV={sys.prefix}"
        machine.write("~/cluster.yaml", re.sub(r"RAYMT_STORAGE=\S+", settings, CONFIG))
        machine.python(f"import requests; requests.post('{MOTO}/moto-api/recorder/start-recording')")
        machine.run("cd ~/raymt && ray up ~/cluster.yaml --yes")
        self.instances_at_rest = self.instances()

        submit = "ray job submit --address http://127.0.0.1:8265 --working-dir . --no-wait"
        machine.run(f"cd ~/raymt && {submit} -- python -m jobs run demo 'train.workers=[4,8]'")
        wait_for(
            lambda: len(self.instances()) >= 3,
            "the autoscaler to ask for workers",
            lambda: machine.run("tail -n 80 /tmp/ray/session_latest/logs/{monitor.*,job-driver-*}").stdout,
        )

    def _deploy_stack(self):
        template = (PROJECT / "jobs/cluster/aws-stack.yaml").read_text()
        template = re.sub(r"/aws/service/deeplearning/\S+", "/images/latest", template)  # moto has no such list.
        return self.machine.python(f"""
            import boto3
            image = boto3.client("ec2").describe_images()["Images"][0]["ImageId"]
            boto3.client("ssm").put_parameter(Name="/images/latest", Type="String", Value=image)
            stacks = boto3.client("cloudformation")
            stacks.create_stack(
                StackName="raymt",
                TemplateBody={template!r},
                Capabilities=["CAPABILITY_IAM"],
                Parameters=[dict(ParameterKey="SshFrom", ParameterValue={SSH_FROM!r})],
            )
            result = stacks.describe_stacks(StackName="raymt")["Stacks"][0]["Outputs"][0]["OutputValue"]
        """)

    def call(self, service, action, **arguments):
        return self.machine.python(f"""
            import boto3, json
            result = json.loads(json.dumps(boto3.client({service!r}).{action}(**{arguments!r}), default=str))
        """)

    def instances(self):
        running = [{"Name": "instance-state-name", "Values": ["pending", "running"]}]
        reservations = self.call("ec2", "describe_instances", Filters=running)["Reservations"]
        return [instance for reservation in reservations for instance in reservation["Instances"]]

    def requests(self, caller):
        """The parameters of each EC2 request that `caller` has sent."""
        found = []
        for line in self.machine.read("~/moto_recording").splitlines(keepends=True):
            request = json.loads(line) if line.endswith("\n") else {"headers": {}}
            signature = request["headers"].get("Authorization", "")
            if f"Credential={caller}/" in signature and "/ec2/" in signature:
                body = base64.b64decode(request["body"]).decode() if request["body_encoded"] else request["body"]
                found.append({name: values[0] for name, values in parse_qs(body).items()})
        return found

    def launches(self, caller):
        return [request for request in self.requests(caller) if request["Action"] == "RunInstances"]

    def allowed(self, profile):
        """Each action of the profile's role, with the resources on which it is allowed."""
        (role,) = self.call("iam", "get_instance_profile", InstanceProfileName=profile)["InstanceProfile"]["Roles"]
        (name,) = self.call("iam", "list_role_policies", RoleName=role["RoleName"])["PolicyNames"]
        policy = self.call("iam", "get_role_policy", RoleName=role["RoleName"], PolicyName=name)["PolicyDocument"]
        if isinstance(policy, str):  # moto returns a stack's policies as Python literals.
            policy = ast.literal_eval(policy)
        return {action: statement["Resource"] for statement in policy["Statement"] for action in statement["Action"]}


@pytest.fixture(scope="module")
def account(network):
    return Account(network)


@pytest.mark.cluster
@pytest.mark.slow
def test_ray_up_starts_one_on_demand_head_without_a_gpu_that_serves_mlflow(account):
    (head,) = account.instances_at_rest
    (launch,) = account.launches("user")
    (kind,) = account.call("ec2", "describe_instance_types", InstanceTypes=[head["InstanceType"]])["InstanceTypes"]
    assert not kind.get("GpuInfo")
    assert "InstanceMarketOptions.MarketType" not in launch
    assert launch["IamInstanceProfile.Name"] == "raymt-head"
    assert account.machine.reaches("127.0.0.1", 5000)
    assert account.call("s3", "list_objects_v2", Bucket=account.storage.removeprefix("s3://"), Prefix="mlflow/")[
        "KeyCount"
    ]


@pytest.mark.cluster
@pytest.mark.slow
def test_the_autoscaler_answers_a_job_with_eight_spot_gpus(account):
    assert "4 to 8 GPU workers" in account.machine.run("cat /tmp/ray/session_latest/logs/job-driver-*").stdout
    launches = account.launches("head")
    assert {launch["InstanceMarketOptions.MarketType"] for launch in launches} == {"spot"}
    assert {launch["IamInstanceProfile.Name"] for launch in launches} == {"raymt-worker"}
    (name,) = {launch["InstanceType"] for launch in launches}
    (kind,) = account.call("ec2", "describe_instance_types", InstanceTypes=[name])["InstanceTypes"]
    workers = [instance for instance in account.instances() if instance["InstanceType"] == name]
    assert len(workers) * kind["GpuInfo"]["Gpus"][0]["Count"] == 8


@pytest.mark.cluster
@pytest.mark.slow
def test_every_machine_gets_the_pinned_image_and_no_open_port_but_ssh(account):
    launches = account.launches("user") + account.launches("head")
    (image,) = {launch["ImageId"] for launch in launches}
    assert account.call("ssm", "get_parameter", Name=image.removeprefix("resolve:ssm:"))["Parameter"]["Value"]
    assert {launch["MetadataOptions.HttpTokens"] for launch in launches} == {"required"}
    (group,) = {value for launch in launches for name, value in launch.items() if name.startswith("SecurityGroupId.")}
    rules = account.call("ec2", "describe_security_groups", GroupIds=[group])["SecurityGroups"][0]["IpPermissions"]
    outside = [(rule["FromPort"], rule["ToPort"], span["CidrIp"]) for rule in rules for span in rule["IpRanges"]]
    inside = [(rule["IpProtocol"], pair["GroupId"]) for rule in rules for pair in rule["UserIdGroupPairs"]]
    assert outside == [(22, 22, SSH_FROM)]
    assert inside == [("-1", group)]


@pytest.mark.cluster
@pytest.mark.slow
def test_the_head_may_do_what_its_autoscaler_did_and_a_worker_may_only_reach_the_runs(account):
    used = {f"ec2:{request['Action']}" for request in account.requests("head")}
    assert "ec2:RunInstances" in used
    assert used <= set(account.allowed("raymt-head"))
    bucket = account.storage.replace("s3://", "arn:aws:s3:::")
    worker = account.allowed("raymt-worker")
    assert worker.pop("s3:ListBucket") == bucket
    assert set(worker.values()) == {f"{bucket}/runs/*"}


@pytest.mark.cluster
@pytest.mark.slow
def test_ray_down_terminates_every_machine(account):
    assert account.instances()
    account.machine.run("cd ~/raymt && ray down ~/cluster.yaml --yes")
    assert account.instances() == []
