"""Replay: fine-tuning mixes in a sample of the initial model's own training pairs, so that it does not forget them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from model.errors import UserError
from model.text.directions import Direction, direction_name
from model.text.language import same_direction
from pipeline.corpus import FLAWS, Generated, Row
from pipeline.shards import Manifest, PreparedData, write_table
from pipeline.storage.folder import Folder

REPLAY, PREFIX = "replay.parquet", "replay: "
UNKNOWN = "\u2047"  # As SentencePiece writes a character that an imported vocabulary lacks.
SAMPLED_PAIRS = 100_000
SEARCHED_PAIRS = 2_000_000  # Shards are shuffled, so the first ones are a fair sample.


def _shares(sizes: Mapping[str, float]) -> dict[str, float]:
    """By the square root, so that last month's small corpus is not lost beside a large general one."""
    total = sum(map(math.sqrt, sizes.values()))
    return {name: math.sqrt(size) / total for name, size in sizes.items() if size}


def _uses(manifest: Manifest, wanted: Sequence[Direction]) -> dict[str, list[tuple[int, bool]]]:
    """By corpus: each of the `wanted` directions that it serves, and whether backward."""
    uses = defaultdict(list)
    for corpus in manifest.corpora:
        for own, backward in manifest.served_by(corpus):
            for number, direction in enumerate(wanted):
                if same_direction(manifest.all_directions[own], direction):
                    uses[corpus].append((number, bool(backward)))
    return dict(uses)


def _quotas(sizes: Mapping[str, int]) -> Counter[str]:
    """What a small corpus cannot fill goes to the larger ones."""
    quotas, left = Counter[str](), {name: size for name, size in sizes.items() if size}
    for name in sorted(left, key=left.__getitem__):
        quotas[name] = min(left[name], round(_shares(left)[name] * (SAMPLED_PAIRS - quotas.total())))
        del left[name]
    return quotas


def _sampled_ids(data: PreparedData, corpora: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    lacking = _quotas({name: data.manifest.corpora[name]["kept"] for name in corpora})
    searched = 0
    for shard in data.shards():
        for name, count in (+lacking).items():
            rows = shard.filter(pc.equal(shard["corpus"], name)).slice(0, count)
            lacking[name] -= len(rows)
            yield name, rows
        searched += len(shard)
        if searched >= SEARCHED_PAIRS or not lacking.total():
            return


def _sample(data: PreparedData, wanted: Sequence[Direction]) -> list[dict[str, object]]:
    tokenizer, uses, rows = data.tokenizer(), _uses(data.manifest, wanted), list[dict[str, object]]()
    for corpus, ids in _sampled_ids(data, list(uses)):
        sources = tokenizer.source.decode_many(ids["source_ids"].to_pylist())
        targets = tokenizer.decode_many(ids["target_ids"].to_pylist())
        whole = [pair for pair in zip(sources, targets, strict=True) if UNKNOWN not in "".join(pair)]
        for turn, (number, backward) in enumerate(uses[corpus]):
            name = PREFIX + corpus.removeprefix(PREFIX)
            if len(wanted) > 1 and not name.endswith(suffix := f" {direction_name(wanted[number])}"):
                name += suffix
            own = whole[turn :: len(uses[corpus])]  # The same pair in both directions would be a duplicate.
            pairs = (pair[::-1] if backward else pair for pair in own)
            rows += ({"corpus": name, "direction": number, "source": a, "target": b} for a, b in pairs)
    return rows


def store_sample(data: PreparedData, directions: Sequence[Direction], kept: Folder) -> None:
    """Beside the run's copy of the model, so that the run needs neither once it has started."""
    if rows := _sample(data, directions):
        write_table(kept, REPLAY, pa.Table.from_pylist(rows))


def replayed_corpora(kept: Folder, directions: Sequence[Direction]) -> list[Generated]:
    """`directions` is empty unless the run's corpora have languages of their own."""
    if not kept.exists(REPLAY):
        return []
    content = kept.read(REPLAY)
    try:
        table = pq.read_table(pa.BufferReader(content), page_checksum_verification=True)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{kept / REPLAY} is damaged. Restore it, or add --overwrite to start again.") from error
    corpora = []
    for name in table["corpus"].unique().to_pylist():
        pairs = table.filter(pc.equal(table["corpus"], name))
        languages = directions[pairs["direction"][0].as_py()] if directions else None
        rows = partial(_rows, pairs, str(kept / REPLAY))
        digest = xxhash.xxh3_128_hexdigest(content)
        corpora.append(Generated(name, digest, rows, languages=languages, accept=FLAWS))  # Its own run accepted it.
    return corpora


def _rows(pairs: pa.Table, file: str) -> Iterator[Row]:
    for line, pair in enumerate(pairs.to_pylist(), 1):
        yield Row(pair["source"], pair["target"], file, line)


def replay_weights(manifest: Manifest, weights: Mapping[str, float], share: float) -> dict[str, float]:
    """Those that give the replayed corpora their `share` of an epoch's target tokens, but show no pair twice in it."""
    tokens = manifest.corpus_tokens
    weighted = {name: weights.get(manifest.parts_of.get(name, name)) for name in tokens}
    own = sum(weight * tokens[name] for name, weight in weighted.items() if weight)
    replayed = {name: tokens[name] for name, weight in weighted.items() if weight is None}
    wanted = own * share / (1 - share)
    return {name: round(min(1.0, wanted * part / replayed[name]), 6) for name, part in _shares(replayed).items()}
