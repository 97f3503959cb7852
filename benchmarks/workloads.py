"""The models that the benchmark trains, by megatrain's preset name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    family: str
    layers: int
    hidden: int
    heads: int
    seq_len: int

    def training_flops(self, length: int) -> int:
        """The GEMM and attention arithmetic of one sequence's forward and backward passes, with nothing recomputed."""
        return 6 * self.layers * length * self.hidden * (12 * self.hidden + 2 * length)


WORKLOADS = {
    "roberta-base": Workload("roberta", 12, 768, 12, 512),
    "esm2-8m": Workload("esm", 6, 320, 20, 1024),
    "esm2-35m": Workload("esm", 12, 480, 20, 1024),
    "esm2-150m": Workload("esm", 30, 640, 20, 1024),
    "esm2-650m": Workload("esm", 33, 1280, 20, 1024),
}
