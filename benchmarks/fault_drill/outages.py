"""Long outages: in the middle of each stage of one `raymt run`, S3 fails for a minute. It must finish by itself.

python -m benchmarks.fault_drill.outages 503|refused [--mlflow]
"""

import argparse
import tempfile
import time
from pathlib import Path

from jobs.runs.stage import Stage

from .gate import Moment
from .trial import Trial, newest_checkpoint, site_in

STEPS = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fault", choices=["503", "refused"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--mlflow", action="store_true", help="MLflow fails at the same times.")
    options, settings = parser.parse_args(), [f"train.steps={STEPS}"]
    with tempfile.TemporaryDirectory() as scratch, site_in(Path(scratch), with_cluster=False) as site:
        with Trial("calm", site, settings) as calm:
            expected = calm.finish()
        failing = [site.s3, site.mlflow] if options.mlflow else [site.s3]
        with Trial("outages", site, settings, s3=True) as trial:
            for number, stage in enumerate(Stage):
                next_stage = Moment(number + 1, 0)
                if stage == Stage.TRAIN:
                    trial.gate.close_at(next_stage)
                    trial.go_on()
                    trial.run_until(lambda: newest_checkpoint(trial.out))
                    reached = not trial.gate.held()
                else:
                    reached = trial.hold_at(Moment(number, calm.gate.requests()[number] // 2)).stage == number
                if not reached:
                    raise SystemExit(f"The stage {stage} was over before its outage.")
                for proxy in failing:
                    proxy.fail(options.fault)
                trial.gate.close_at(next_stage)
                trial.go_on()
                time.sleep(options.seconds)
                for proxy in failing:
                    proxy.recover()
                print(f"{stage}: {options.fault} for {options.seconds:.0f} s", flush=True)
            outcome = trial.finish()
        print(trial.said())
    if (outcome, trial.starts) != (expected, 1):
        raise SystemExit("The run differs from the calm one.")
    print("Started once, it ended with the calm run's weights, curve and version.")


if __name__ == "__main__":
    main()
