"""The tasks that preparing would run for a pair of plain files of any size, planned by its own code without any text.

python -m benchmarks.prepare_plan 1000000000
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.prepare import survey
from pipeline.prepare.chunks import packed
from pipeline.prepare.line_ranges import LineIndex, line_ranges
from pipeline.prepare.passes import SHARD_ROWS
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.shuffle import Partitioning, Slice, merging_tasks, partition_tasks
from pipeline.prepare.vocabulary_sample import enough_partitions
from pipeline.sources.files import File

LINE_BYTES = 140  # Of WMT's English-German, on average.


def _index(name: str, lines: int) -> LineIndex:
    size = lines * LINE_BYTES
    edges = np.append(np.arange(0, size, survey.BLOCK_BYTES), size)
    return LineIndex(File(name, name), size, np.diff(edges // LINE_BYTES).tolist(), ends_with_feed=True)


def _scattered(rows: int, partitions: range, width: int, name: str) -> list[Slice]:
    """Keys fall evenly."""
    slices = []
    for first in partitions[::width]:
        edges = first - partitions.start, min(first + width, partitions.stop) - partitions.start
        start, stop = (rows * edge // len(partitions) for edge in edges)
        size = (stop - start) * 2 * LINE_BYTES
        slices.append(Slice(first // width, name, 0, size, stop - start, size))
    return slices


def planned(pairs: int) -> dict[str, Sequence[Sequence[Any]]]:
    """Each pass's tasks, and what each task reads."""
    source, target = _index("corpus.en", pairs), _index("corpus.de", pairs)
    plan: dict[str, Sequence[Sequence[Any]]] = {}
    plan["survey"] = [[span] for side in (source, target) for span in survey.spans_of(side.file, side.size, True)]
    plan["clean"] = packed(line_ranges(source, target, corpus=0))
    partitioning = Partitioning.of(pairs, source.size + target.size, SHARD_ROWS)
    everything, widths = range(partitioning.partitions), partitioning.widths
    slices = [
        each
        for number, task in enumerate(plan["clean"])
        for each in _scattered(sum(chunk.rows for chunk in task), everything, widths[0], f"clean/{number}")
    ]
    for index, width in enumerate(widths[1:], 1):
        tasks = plan[f"shuffle{index}"] = merging_tasks(slices)
        slices, wide = [], widths[index - 1]
        for number, task in enumerate(tasks):
            bucket = everything[task[0].bucket * wide : (task[0].bucket + 1) * wide]
            slices += _scattered(sum(each.rows for each in task), bucket, width, f"shuffle{index}/{number}")
    partitions = partition_tasks(slices, partitioning)
    sampled = enough_partitions(partitions, 2 * PrepareConfig.vocab_sample)
    return plan | {"vocabulary": [[each for partition in sampled for each in partition]], "tokenize": partitions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pairs", type=int)
    print("| Pass | Tasks | Stretches read | Most in one task |\n| --- | --- | --- | --- |")
    for name, tasks in planned(parser.parse_args().pairs).items():
        print(f"| {name} | {len(tasks):,} | {sum(map(len, tasks)):,} | {max(map(len, tasks))} |")


if __name__ == "__main__":
    main()
