"""How to ask each peer for the contest's model, at its fastest settings for a CPU."""

import random
import re
import subprocess
from pathlib import Path

import yaml

from .contest import PADDED, Command, Contest, Racer
from .corpus import write_pairs
from .environments import python_of
from .eole_settings import eole_settings

COUNT_TOKENS = Path(__file__).with_name("count_tokens.py")


def flags(options: dict[str, object]) -> list[str]:
    """A list gives a flag several values, or none."""
    listed = {name: value if isinstance(value, list) else [value] for name, value in options.items()}
    return [str(word) for name, values in listed.items() for word in (f"--{name}", *values)]


def write_yaml(path: Path, document: dict[str, object]) -> Path:
    path.write_text(yaml.safe_dump(document))
    return path


def detokenized(contest: Contest, command: Command, output: Path) -> list[str]:
    subprocess.run(command, check=True, capture_output=True)
    tokenizer = contest.data.tokenizer()
    ids = {piece: index for index, piece in enumerate(tokenizer.vocabulary())}
    lines = output.read_text().split("\n")[:-1]
    return [tokenizer.decode([ids[piece] for piece in line.split(" ") if piece in ids]) for line in lines]


class Eole(Racer):
    step_line = re.compile(r"bsz:\s*\d+/\s*(\d+)/")

    def __init__(self, name: str = "Eole", rotary: bool = False, **training: object) -> None:
        """`training` replaces settings of that section."""
        self.name, self.rotary, self.training = name, rotary, training

    def train(self, contest: Contest, out: Path) -> Command:
        settings = eole_settings(contest, out, self.rotary, **self.training)
        return [*self._program(contest), "train", "-config", write_yaml(out / "eole.yaml", settings)]

    def translate(self, contest: Contest, out: Path, step: int) -> list[str]:
        return self.predict(contest, out, step, contest.data.valid().sources, beam_size=1)

    def predict(self, contest: Contest, out: Path, step: int, sources: list[str], **search: object) -> list[str]:
        tokenizer, source, output = contest.data.tokenizer(), out / "sources.en", out / "translated.de"
        source.write_text("".join(" ".join(tokenizer.pieces(ids)) + "\n" for ids in tokenizer.encode(sources)))
        settings = {
            "model_path": f"{out}/model/step_{step}", "src": str(source), "output": str(output),
            "max_length": 150, "batch_size": 128, "batch_type": "sents", "compute_dtype": "fp32", **search,
        }  # fmt: skip
        command = [*self._program(contest), "predict", "-config", write_yaml(out / "predict.yaml", settings)]
        return detokenized(contest, command, output)

    def _program(self, contest: Contest) -> Command:
        return [python_of("Eole", contest.work).with_name("eole")]


class Sockeye(Racer):
    name = "Sockeye"

    def processes(self, contest: Contest) -> int:
        return contest.cores

    def lines_an_update(self, contest: Contest) -> int:
        return contest.cores

    def train(self, contest: Contest, out: Path) -> Command:
        size, text, python = contest.model, contest.pieces, python_of(self.name, contest.work)
        corpus = {
            "source": text / "train.en", "target": text / "train.de", "shared-vocab": [], "max-seq-len": 63,
            "source-vocab": text / "sockeye.json", "target-vocab": text / "sockeye.json", "bucket-width": 2,
        }  # fmt: skip
        if not (
            prepared := contest.work / contest.recipe / "sockeye-data"
        ).exists():  # Several processes need prepared data.
            command: Command = [python, "-m", "sockeye.prepare_data", *flags(corpus | {"output": prepared})]
            subprocess.run(command, check=True, capture_output=True)
        options = {
            "use-cpu": [], "dist": [], "output": out / "model", "prepared-data": prepared, "shared-vocab": [],
            "validation-source": text / "few.en", "validation-target": text / "few.de", "decode-and-evaluate": 0,
            "weight-tying-type": "src_trg_softmax", "num-layers": f"{size.encoder_layers}:{size.decoder_layers}",
            "transformer-model-size": size.d_model, "transformer-attention-heads": size.heads,
            "transformer-feed-forward-num-hidden": size.d_ff, "transformer-dropout-prepost": size.dropout,
            "transformer-dropout-attention": 0, "transformer-dropout-act": 0, "embed-dropout": 0,
            "label-smoothing": 0.1, "optimizer": "adam", "optimizer-betas": "0.9:0.98",
            "initial-learning-rate": contest.rate, "learning-rate-warmup": contest.warmup,
            "learning-rate-scheduler-type": "linear-decay", "batch-type": "word",
            "batch-size": contest.tokens // contest.cores, "batch-sentences-multiple-of": 1,
            "max-updates": contest.steps, "checkpoint-interval": contest.save_every,
        }  # fmt: skip
        return [*spread(python, contest.cores), COUNT_TOKENS, "sockeye", *flags(options)]

    def translate(self, contest: Contest, out: Path, step: int) -> list[str]:
        options = {
            "use-cpu": [], "models": out / "model", "checkpoints": -(-step // contest.save_every), "beam-size": 1,
            "batch-size": 128, "chunk-size": 2000, "input": contest.pieces / "valid.en", "output": out / "valid.de",
        }  # fmt: skip
        command: Command = [python_of(self.name, contest.work), "-m", "sockeye.translate", *flags(options)]
        return detokenized(contest, command, out / "valid.de")


def spread(python: Path, processes: int) -> Command:
    """torchrun, with its workers meeting on loopback."""
    meeting = {"rdzv-backend": "c10d", "rdzv-endpoint": "127.0.0.1:0", "local-addr": "127.0.0.1"}
    return [python, "-m", "torch.distributed.run", *flags({"nproc-per-node": processes, **meeting})]


class Marian(Racer):
    name = "Marian"
    step_line = re.compile(r"Cost \S+ \* ([\d,]+) @")

    def train(self, contest: Contest, out: Path) -> Command:
        size, text = contest.model, contest.pieces
        options = {
            "model": out / "model.npz", "type": "transformer", "train-sets": [text / "train.en", text / "train.de"],
            "vocabs": [text / "marian.txt"] * 2, "dim-emb": size.d_model, "transformer-heads": size.heads,
            "transformer-dim-ffn": size.d_ff, "enc-depth": size.encoder_layers, "dec-depth": size.decoder_layers,
            "transformer-ffn-activation": "relu", "tied-embeddings-all": [], "transformer-dropout": size.dropout,
            "label-smoothing": 0.1, "optimizer-params": [0.9, 0.98, 1e-9], "learn-rate": contest.rate, "clip-norm": 0,
            "max-length": 100, "mini-batch-words": contest.tokens, "mini-batch": 128, "maxi-batch": 1000,
            "shuffle-in-ram": [], "cpu-threads": contest.cores, "sync-sgd": [], "data-threads": 1,
            "workspace": 4 * size.d_model, "disp-freq": "1u", "after": f"{contest.steps}u",
            "transformer-preprocess": "n", "transformer-postprocess": "da", "transformer-postprocess-top": "n",
            "save-freq": f"{contest.save_every}u", "lr-warmup": contest.warmup, "seed": 1,
            # It has no decay to zero. This is a staircase over the second half, down to a tenth.
            "lr-decay": 0.8, "lr-decay-strategy": "batches", "lr-decay-start": contest.steps // 2,
            "lr-decay-freq": max(1, contest.steps // 20),
        }  # fmt: skip
        return [self._program(contest), "train", *flags(options)]

    def translate(self, contest: Contest, out: Path, step: int) -> list[str]:
        options = {
            "models": out / ("model.npz" if step == contest.steps else f"model.iter{step}.npz"),
            "vocabs": [contest.pieces / "marian.txt"] * 2, "input": contest.pieces / "valid.en",
            "output": out / "valid.de", "beam-size": 1, "mini-batch": 64, "cpu-threads": 1,
            "max-length": 80, "max-length-crop": [],
        }  # fmt: skip
        return detokenized(contest, [self._program(contest), "decode", *flags(options)], out / "valid.de")

    def _program(self, contest: Contest) -> Path:
        return python_of(self.name, contest.work).with_name("pymarian")


class JoeyNMT(Racer):
    name = "JoeyNMT"

    def train(self, contest: Contest, out: Path) -> Command:
        size, text, batch = contest.model, contest.pieces, round(contest.tokens * PADDED)
        self._group_by_length(text, out, batch)
        side = {"level": "word", "voc_file": f"{text}/pieces.txt"}
        stack = {
            "type": "transformer", "num_layers": size.encoder_layers, "num_heads": size.heads, "ff_size": size.d_ff,
            "hidden_size": size.d_model, "dropout": size.dropout, "layer_norm": "pre", "activation": "relu",
            "embeddings": {"embedding_dim": size.d_model, "scale": True},
        }  # fmt: skip
        settings = {
            "name": "peer", "joeynmt_version": "2.3.0", "model_dir": f"{out}/model", "use_cuda": False,
            "data": {
                "train": f"{out}/grouped", "dev": f"{text}/few", "test": f"{text}/valid", "dataset_type": "plain",
                "src": side | {"lang": "en"}, "trg": side | {"lang": "de"},
            },
            "testing": {"beam_size": 1, "eval_metrics": ["bleu"], "batch_size": 128, "max_output_length": 60},
            "training": {
                "optimizer": "adam", "adam_betas": [0.9, 0.98], "learning_rate": contest.rate, "label_smoothing": 0.1,
                # It has no decay to zero, and `warmupexponentialdecay` fails to start.
                "scheduling": "warmupinversesquareroot", "learning_rate_warmup": contest.warmup,
                "epochs": 1000, "keep_best_ckpts": 1000,
                "normalization": "tokens", "batch_type": "token", "batch_size": batch, "shuffle": False,
                "updates": contest.steps, "logging_freq": contest.save_every, "validation_freq": contest.save_every,
            },
            "model": {
                "initializer": "xavier_uniform", "embed_initializer": "normal", "embed_init_weight": size.d_model**-0.5,
                "tied_embeddings": True,
                "tied_softmax": True, "encoder": stack, "decoder": stack | {"num_layers": size.decoder_layers},
            },
        }  # fmt: skip
        arguments: Command = ["train", write_yaml(out / "joey.yaml", settings), "--skip-test"]
        return [python_of(self.name, contest.work), COUNT_TOKENS, "joeynmt", *arguments]

    def translate(self, contest: Contest, out: Path, step: int) -> list[str]:
        settings = yaml.safe_load((out / "joey.yaml").read_text())
        settings["testing"]["load_model"] = f"{out}/model/{step}.ckpt"
        arguments: Command = ["test", write_yaml(out / "test.yaml", settings), "--output-path", out / "translated"]
        command: Command = [python_of(self.name, contest.work), "-m", "joeynmt", *arguments]
        return detokenized(contest, command, out / "translated.test")

    def _group_by_length(self, text: Path, out: Path, batch: int) -> None:
        """It has no length buckets, so it gets its best case: a corpus whose batches need hardly any padding."""
        sides = [(text / f"train.{language}").read_text().split("\n")[:-1] for language in ("en", "de")]
        pairs = [[line.split(" ") for line in pair] for pair in zip(*sides, strict=True)]
        groups: list[list[list[list[str]]]] = [[]]
        for pair in sorted(pairs, key=lambda pair: max(map(len, pair))):
            groups[-1].append(pair)
            if (max(map(len, pair)) + 1) * len(groups[-1]) >= batch:
                groups.append([])
        *full, rest = groups
        random.Random(1).shuffle(full)
        write_pairs(out / "grouped", [pair for group in (*full, rest) for pair in group])
