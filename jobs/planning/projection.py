"""Hardware that is not here: computed from the measurements and assumptions of docs/performance.md, and not timed."""

from model.config import ModelConfig

GPU = "NVIDIA H200"
GPU_BYTES = 141e9
GPU_FLOPS = 307e12  # A second, of the eager step of `big`.
LAUNCH_SECONDS_A_LAYER = 0.075 / 12  # An update of `base`, which launching its kernels is taken to limit.
GPUS_A_NODE = 8
INSIDE_A_NODE, BETWEEN_NODES, BETWEEN_CPU_NODES = 200e9, 40e9, 1e9  # Assumed bytes a second of an all-reduce.
DECODED_AT_ONCE = 500  # Sentences.


def all_reduce_seconds(parameters: int, workers: int, bytes_a_second: float) -> float:
    """Of fp32 gradients, in a ring."""
    return 2 * (workers - 1) / workers * 4 * parameters / bytes_a_second


def gpu_update_seconds(model: ModelConfig, parameters: int, tokens: int, gpus: int) -> float:
    """One GPU's share of the work, but no less than launching takes; and an all-reduce that overlaps with nothing."""
    computing = tokens / gpus * model.flops_per_token / GPU_FLOPS
    launching = LAUNCH_SECONDS_A_LAYER * (model.encoder_layers + model.decoder_layers)
    link = INSIDE_A_NODE if gpus <= GPUS_A_NODE else BETWEEN_NODES
    return max(computing, launching) + all_reduce_seconds(parameters, gpus, link)


def gpu_decoding_seconds(model: ModelConfig) -> float:
    """For each target token. A step launches the decoder's forward pass, which is about a third of an update's."""
    return LAUNCH_SECONDS_A_LAYER * model.decoder_layers / 3 / DECODED_AT_ONCE
