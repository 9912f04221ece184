"""docs/jobs.md: a user's folder, submitted to a plain `ray start --head` and a real `mlflow server`. In order."""

import json
import re
import time

import pytest
from machines import PROJECT, wait_for
from small_corpora import grammar_pairs

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

RECIPE = """
languages: [en, de]
glossary: terms.tsv
data: {{train: corpus/train.tsv, valid: corpus/valid.tsv, vocab_size: 400}}
model: {{encoder_layers: 1, decoder_layers: 1, d_model: 32, d_ff: 48, heads: 4}}
train: {{steps: {steps}, checkpoint_every: 1000000, tokens_per_update: 200, workers: 1}}
search: {{beam: 1}}
"""
RUN = "/shared/runs/mine"
CACHE = "runtime_resources"


class Team:
    """The head has raymt and both servers. The laptop has Ray's client, and a folder under git."""

    def __init__(self, network):
        self.head, self.laptop = network.add("head", {"/opt/raymt": PROJECT}), network.add("laptop")
        self.head.write("~/.bashrc", "export PYTHONPATH=/opt/raymt\n")
        for machine in (self.head, self.laptop):
            machine.write("~/.ray/auth_token", "0123456789abcdef" * 4)
        ray = self.head.start(
            f"ray start --head --node-ip-address {self.head.address} --dashboard-host 0.0.0.0", "/log"
        )
        self.head.serve("MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false mlflow server --workers 1", 5000)
        assert ray.wait() == 0, self.head.read("/log")
        self.laptop.write(
            "~/.bashrc", self.here("export RAY_AUTH_MODE=token RAY_API_SERVER_ADDRESS=http://ray.example.com:8265")
        )
        pairs = grammar_pairs(103)
        for name, lines in ("train", [*pairs[:100], ("Nothing beside it.", "")]), ("valid", pairs[100:]):
            self.laptop.write(f"~/work/corpus/{name}.tsv", "".join(f"{source}\t{target}\n" for source, target in lines))
        self.laptop.write("~/work/terms.tsv", "en\tde\ndog\tHund\n")
        self.shell("git init -q")
        self.first_commit = self.commit_recipe(steps=1000000)

    def here(self, command):
        """With this team's addresses for the manual's."""
        return command.replace("ray.example.com", self.head.address).replace("mlflow.example.com", "127.0.0.1")

    def shell(self, command, check=True):
        return self.laptop.run(f"cd work; exec 2>&1; {self.here(command)}", check=check)

    def commit_recipe(self, steps):
        self.laptop.write("~/work/mine.yaml", RECIPE.format(steps=steps))
        commit = "git -c user.name=test -c user.email=test@example.com commit -qm recipe"
        return self.shell(f"git add . && {commit} && git rev-parse HEAD").stdout.strip()

    def mlflow(self, request):
        url = f"http://127.0.0.1:5000/api/2.0/mlflow/{request}"
        return self.head.python(f"import requests; result = requests.get({url!r}, timeout=120).json()")


@pytest.fixture(scope="module")
def team(network):
    return Team(network)


@pytest.fixture(scope="module")
def refusal(team):
    return team.shell("ray job submit --working-dir . -- raymt run mine.yaml", check=False)


@pytest.fixture(scope="module")
def stopped(team):
    """The manual's command, stopped while its worker is frozen for longer than Ray waits by default."""
    command = re.search(r"```sh\n(.*?)```", (PROJECT / "docs/jobs.md").read_text(), re.DOTALL)[1]
    team.shell(command.replace("job submit", "job submit --no-wait --submission-id first"))

    def log():
        return team.head.run("cat /tmp/ray/session_latest/logs/job-driver-first.log", check=False).stdout

    wait_for(lambda: re.search("Training on|Error", log()), "training to start", log)
    assert "Training on" in log(), log()
    ((worker, niceness),) = team.head.python("""
        import psutil
        processes = psutil.process_iter(["cmdline"])
        result = [(p.pid, p.nice()) for p in processes if " ".join(p.info["cmdline"]).startswith("ray::RayTrainWorker")]
    """)
    team.head.run(f"kill -STOP {worker}")
    team.shell("ray job stop --no-wait first")
    time.sleep(5)
    team.head.run(f"kill -CONT {worker}")
    team.shell("ray job stop first")
    steps = [int(path.parent.name[5:]) for path in team.head.path(RUN).glob("checkpoints/*/checkpoint.json")]
    return {"niceness": niceness, "checkpoints": steps, "log": log()}


@pytest.fixture(scope="module")
def resumed(team, refusal, stopped):
    """After an edit, with the line that the refusal gave."""
    commit = team.commit_recipe(steps=stopped["checkpoints"][0] + 2)
    log = team.shell(re.search(r"Error: .*: (ray job submit .*)", refusal.stdout)[1]).stdout
    report = json.loads(team.head.read(f"{RUN}/report.json"))
    run = team.mlflow(f"runs/get?run_id={report['run_id']}")["run"]
    return {"commit": commit, "log": log, "report": report, "run": run}


def tags(listed):
    return {tag["key"]: tag["value"] for tag in listed}


def test_the_naive_command_is_refused_before_any_work(team, refusal):
    assert refusal.returncode != 0
    assert "runs and mlflow.db would be lost" in refusal.stdout
    assert "Traceback" not in refusal.stdout
    (copy,) = team.head.path("/tmp/ray").glob(f"session_2*/{CACHE}/working_dir_files/*/mine.yaml")
    assert {path.name for path in copy.parent.iterdir()} == {"corpus", "mine.yaml", "terms.tsv"}


def test_workers_do_not_stand_behind_other_processes(team, stopped):
    assert stopped["niceness"] == int(team.head.run("nice").stdout)


def test_ray_job_stop_waits_for_the_checkpoint(stopped):
    assert len(stopped["checkpoints"]) == 1, stopped["log"]
    assert "To resume" in stopped["log"]


def test_the_run_resumes_after_the_folder_is_edited(team, stopped, resumed):
    (step,) = stopped["checkpoints"]
    assert (resumed["report"]["resumed_from"], resumed["report"]["steps"]) == (step, step + 2)
    assert f"The prepared data in {RUN}/data is up to date" in resumed["log"]
    request = f"metrics/get-history?run_id={resumed['report']['run_id']}&metric_key=train_loss&max_results=25000"
    assert sorted(point["step"] for point in team.mlflow(request)["metrics"]) == list(range(1, step + 3))


def test_the_server_has_the_users_datasets_and_commits(team, resumed):
    sources = {json.loads(each["dataset"]["source"])["uri"] for each in resumed["run"]["inputs"]["dataset_inputs"]}
    assert sources == {"corpus/train.tsv", "corpus/valid.tsv"}
    of_run = tags(resumed["run"]["data"]["tags"])
    assert of_run["mlflow.source.git.commit"] == team.first_commit
    assert of_run["now.mlflow.source.git.commit"] == resumed["commit"]
    champion = team.mlflow("registered-models/alias?name=mine&alias=champion")["model_version"]
    assert tags(champion["tags"])["raymt.commit"] == resumed["commit"]


def test_nothing_stored_names_rays_copy(team, resumed):
    assert "corpus/train.tsv" in team.head.read(f"{RUN}/data/manifest.json")  # Where the dropped pair stood.
    stored = f"{RUN} ~/mlflow.db ~/mlartifacts"
    found = team.head.run(f"grep -rl --exclude=ray.log --exclude='*.py' {CACHE} {stored}", check=False)
    assert (found.returncode, found.stdout) == (1, "")
