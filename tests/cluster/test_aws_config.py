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
REGION, OTHER_REGION = "us-west-2", "eu-west-1"
HEAD, WORKER = f"raymt-head-{REGION}", f"raymt-worker-{REGION}"


def load(name):
    return yaml.safe_load((PROJECT / name).read_text())


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-local.yaml"])
def test_the_config_passes_rays_schema_and_mounts_files_that_exist(name):
    config = prepare_config(load(name))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert [path for path in config["file_mounts"].values() if not (PROJECT / path).exists()] == []


def test_the_external_provider_lacks_none_of_the_settings_that_ray_gives_its_own():
    config = load("cluster.yaml")
    assert prepare_config(config).keys() == prepare_config(config | {"provider": {"type": "aws"}}).keys()


class Account:
    def __init__(self, network):
        self.machine = machine = network.add_laptop()
        machine.write("~/sold_out", "")
        machine.serve("python ~/raymt/tests/cluster/aws_stand_in.py 4566 ~/sold_out", 4566)
        shell = f"export AWS_ENDPOINT_URL={MOTO} AWS_DEFAULT_REGION={REGION}"
        shell += " PYTHONPATH=~/raymt"  # In place of an installed raymt, which has the node provider.
        shell += ' AWS_SECRET_ACCESS_KEY=none AWS_ACCESS_KEY_ID="$([ "$SSH_CONNECTION" ] && echo head || echo user)"\n'
        machine.write("~/.bashrc", shell)
        self.storage = self.deploy_stack(REGION, Corpus="texts/europarl/")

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
        machine.run(f"cd ~/raymt && {submit} -- python -m jobs run demo train.lanes=8")
        wait_for(
            lambda: len(self.instances()) >= 2,
            "the autoscaler to ask for workers",
            self.logs,
        )

    def logs(self):
        return self.machine.run("tail -n 80 /tmp/ray/session_latest/logs/{monitor.*,job-driver-*}").stdout

    def deploy_stack(self, region, **parameters):
        parameters["SshFrom"] = SSH_FROM
        template = (PROJECT / "jobs/cluster/aws-stack.yaml").read_text()
        template = re.sub(r"/aws/service/deeplearning/\S+", "/images/latest", template)  # moto has no such list.
        return self.machine.python(f"""
            import boto3
            boto3.setup_default_session(region_name={region!r})
            image = boto3.client("ec2").describe_images()["Images"][0]["ImageId"]
            boto3.client("ssm").put_parameter(Name="/images/latest", Type="String", Value=image)
            stacks = boto3.client("cloudformation")
            stacks.create_stack(
                StackName="raymt",
                TemplateBody={template!r},
                Capabilities=["CAPABILITY_NAMED_IAM"],
                Parameters=[dict(ParameterKey=key, ParameterValue=value) for key, value in {parameters!r}.items()],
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
        """The actions of the profile's role, each with a resource on which it is allowed."""
        (role,) = self.call("iam", "get_instance_profile", InstanceProfileName=profile)["InstanceProfile"]["Roles"]
        statements = []
        for name in self.call("iam", "list_role_policies", RoleName=role["RoleName"])["PolicyNames"]:
            policy = self.call("iam", "get_role_policy", RoleName=role["RoleName"], PolicyName=name)["PolicyDocument"]
            if isinstance(policy, str):  # moto returns a stack's policies as Python literals.
                policy = ast.literal_eval(policy)
            statements += policy["Statement"]
        return {(action, str(statement["Resource"])) for statement in statements for action in statement["Action"]}

    def shape(self, instance_type):
        (kind,) = self.call("ec2", "describe_instance_types", InstanceTypes=[instance_type])["InstanceTypes"]
        gpus = sum(card["Count"] for card in kind.get("GpuInfo", {}).get("Gpus", []))
        return {"gpus": gpus, "cpus": kind["VCpuInfo"]["DefaultVCpus"], "memory": kind["MemoryInfo"]["SizeInMiB"]}

    def workers(self):
        worker = {"Key": "ray-node-type", "Value": "worker"}
        return [instance for instance in self.instances() if worker in instance["Tags"]]


@pytest.fixture(scope="module")
def account(network):
    return Account(network)


@pytest.mark.cluster
@pytest.mark.slow
def test_ray_up_starts_one_on_demand_head_without_a_gpu_that_serves_mlflow(account):
    (head,) = account.instances_at_rest
    (launch,) = account.launches("user")
    assert account.shape(head["InstanceType"])["gpus"] == 0
    assert "InstanceMarketOptions.MarketType" not in launch
    assert launch["IamInstanceProfile.Name"] == HEAD
    assert account.machine.reaches("127.0.0.1", 5000)
    assert account.call("s3", "list_objects_v2", Bucket=account.storage.removeprefix("s3://"), Prefix="mlflow/")[
        "KeyCount"
    ]


@pytest.mark.cluster
@pytest.mark.slow
def test_the_autoscaler_answers_a_job_with_one_spot_machine_of_four_gpus(account):
    assert "1 to 4 GPU workers" in account.machine.run("cat /tmp/ray/session_latest/logs/job-driver-*").stdout
    launches = account.launches("head")
    assert {launch["InstanceMarketOptions.MarketType"] for launch in launches} == {"spot"}
    assert {launch["IamInstanceProfile.Name"] for launch in launches} == {WORKER}
    (worker,) = account.workers()
    assert worker["InstanceType"] == "g5.12xlarge"
    assert account.shape("g5.12xlarge")["gpus"] == 4


@pytest.mark.cluster
@pytest.mark.slow
def test_a_lost_machine_whose_type_is_sold_out_in_every_zone_is_replaced_by_the_fallback(account):
    def is_taken_in():  # Ray's autoscaler waits ten minutes for a machine that it has asked for and never seen.
        tags = [tag for worker in account.workers() for tag in worker["Tags"]]
        return any(tag["Key"] == "ray-node-status" and tag["Value"] != "uninitialized" for tag in tags)

    wait_for(is_taken_in, "the autoscaler to set the machine up", account.logs)
    account.machine.write("~/sold_out", "g5.12xlarge")
    account.call("ec2", "terminate_instances", InstanceIds=[each["InstanceId"] for each in account.workers()])
    (worker,) = wait_for(account.workers, "another machine", account.logs)
    assert worker["InstanceType"] == "g6.12xlarge"
    subnets = {subnet["SubnetId"] for subnet in account.call("ec2", "describe_subnets")["Subnets"]}
    assert set(account.machine.read("~/sold_out.refused").split()) == subnets


@pytest.mark.cluster
@pytest.mark.slow
def test_each_fallback_has_the_resources_that_ray_expects_of_it(account):
    config = load("cluster.yaml")
    types = {kind["node_config"]["InstanceType"] for kind in config["available_node_types"].values()}
    for wanted, fallbacks in config["provider"]["fallbacks"].items():
        assert wanted in types
        assert [account.shape(each) for each in fallbacks] == [account.shape(wanted)] * len(fallbacks)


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
def test_the_head_may_do_what_its_autoscaler_did_and_a_worker_may_only_reach_the_runs_and_read_the_corpus(account):
    used = {f"ec2:{request['Action']}" for request in account.requests("head")}
    assert "ec2:RunInstances" in used
    head = account.allowed(HEAD)
    assert used <= {action for action, _ in head}
    corpus = {("s3:ListBucket", "arn:aws:s3:::texts"), ("s3:GetObject", "arn:aws:s3:::texts/europarl/*")}
    assert corpus <= head
    bucket = account.storage.replace("s3://", "arn:aws:s3:::")
    worker = account.allowed(WORKER)
    others = {(action, resource) for action, resource in worker if resource != f"{bucket}/runs/*"}
    assert others == corpus | {("s3:ListBucket", bucket)}


@pytest.mark.cluster
@pytest.mark.slow
def test_a_second_region_has_a_stack_of_its_own_which_by_default_reads_no_corpus(account):
    bucket = account.deploy_stack(OTHER_REGION).replace("s3://", "arn:aws:s3:::")
    resources = {resource for _, resource in account.allowed(f"raymt-worker-{OTHER_REGION}")}
    assert resources == {bucket, f"{bucket}/runs/*"}


@pytest.mark.cluster
@pytest.mark.slow
def test_ray_down_terminates_every_machine(account):
    assert account.instances()
    account.machine.run("cd ~/raymt && ray down ~/cluster.yaml --yes")
    assert account.instances() == []
