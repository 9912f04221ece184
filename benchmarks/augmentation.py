"""What augmentation costs a worker's feed: `python -m benchmarks.augmentation RUN/data`.

A GPU waits for its feed only if the lanes are too slow, or keep the interpreter's lock from the thread that launches
kernels. So this reads lanes at a GPU's pace, and times updates that each need the lock many times.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from jobs.recipes.defaults import AUGMENT
from pipeline.loader.augmentation import Augmentation
from pipeline.loader.lanes import LaneConfig, LaneReader
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder

TOKENS, LANES = 25_000, 8
UPDATE_SECONDS, LAUNCHES = 0.04, 20  # The stand-in for a GPU's update sleeps, in this many parts.
UPDATES, ROUNDS = 300, 3


def measure(data: PreparedData, augmentation: Augmentation) -> tuple[float, float]:
    """Milliseconds for an update: on the clock, and of CPU."""
    with ThreadPoolExecutor() as ahead, ThreadPoolExecutor(1) as feed:
        reader = LaneReader(data, LaneConfig(LANES, TOKENS, seed=1, augmentation=augmentation), ahead=ahead)
        coming = [feed.submit(reader.next_pairs) for _ in range(4)]
        coming[-1].result()
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(UPDATES):
            coming.pop(0).result()
            coming.append(feed.submit(reader.next_pairs))
            for _ in range(LAUNCHES):
                time.sleep(UPDATE_SECONDS / LAUNCHES)
        return 1000 * (time.perf_counter() - wall) / UPDATES, 1000 * (time.process_time() - cpu) / UPDATES


def main(folder: str) -> None:
    if (data := PreparedData.open(Folder.at(folder))) is None:
        sys.exit(f"{folder} holds no prepared data. Give a run's data folder.")
    settings = {"plain": Augmentation(), "default": Augmentation(**dict(AUGMENT))}
    rounds = [{name: measure(data, each) for name, each in settings.items()} for _ in range(ROUNDS)]
    for name in settings:
        wall, cpu = (median(each[name][column] for each in rounds) for column in (0, 1))
        print(f"{name:8} {wall:5.1f} ms an update, {cpu:5.1f} ms of CPU")


if __name__ == "__main__":
    main(sys.argv[1])
