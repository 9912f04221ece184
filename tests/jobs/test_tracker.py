import pytest
from mlflow import MlflowClient
from small_corpora import grammar_pairs, prepared

from benchmarks.services import MlflowServer
from jobs.tracking import tracker as tracking
from jobs.tracking.data_report import data_report
from jobs.tracking.store import without_secrets
from jobs.training.progress import Record
from model.errors import UserError
from pipeline.loader.lanes import LaneConfig


def losses(steps):
    return [Record.now(step, {"train_loss": 1 / step}) for step in steps]


def test_metrics_arrive_after_an_outage_and_a_restart_makes_one_curve(tmp_path, monkeypatch):
    server = MlflowServer(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    first = tracking.Tracker("toy", "key", {})  # The server is not up yet.
    first.describe({"train.steps": 10})
    first.log(losses(range(1, 11)))
    with monkeypatch.context() as patch, pytest.raises(UserError, match="Nothing is lost"):
        patch.setattr(tracking, "PATIENCE_SECONDS", 0.2)
        first.wait()
    with server:
        run_id = first.wait()
        first.close("KILLED")
        second = tracking.Tracker("toy", "key", {})
        second.describe({"train.steps": 2000})
        second.log(losses(range(6, 2001)))
        second.close("FINISHED")

        client = MlflowClient(server.uri)
        [run] = client.search_runs([client.get_experiment_by_name("toy").experiment_id])
        assert (run.info.run_id, run.info.status) == (run_id, "FINISHED")
        assert (run.data.params["train.steps"], run.data.tags["now.train.steps"]) == ("10", "2000")
        assert sorted(point.step for point in client.get_metric_history(run_id, "train_loss")) == list(range(1, 2001))


def test_the_data_report_keeps_users_text_as_text(tmp_path):
    data = prepared(tmp_path, [*grammar_pairs(50), ("<script>alert(1)</script>", "<script>alert(1)</script>")])
    metrics, files = data_report(data, LaneConfig(2, 200, 1))
    assert (metrics["data/read"], metrics["data/kept"], metrics["data/dropped/copy"]) == (51, 50, 1)
    assert 0 < metrics["data/padding_share"] < 0.5 and metrics["data/tokens_per_word/target"] > 1
    assert "<script>" not in files["data/report.html"] and "&lt;script&gt;" in files["data/report.html"]


def test_addresses_lose_their_secrets():
    assert without_secrets("at https://me:pw@host/a.tsv?token=1 failed") == "at https://host/a.tsv failed"
