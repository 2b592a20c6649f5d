"""Checks one FlashInfer operation against PyTorch, then prints the files that are mapped.

A program, as FlashInfer chooses its AOT directory on import and may live in another interpreter.
"""

import sys
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import Any

torch = import_module("torch")
flashinfer = import_module("flashinfer")

Q_HEADS, KV_HEADS, HEAD_DIM, PAGE_SIZE = 8, 2, 128, 16
KV_LENGTHS = [5, 64, 333, 2049]


def halves(*shape: int) -> Any:
    return torch.randn(*shape, device="cuda").half()


def integers(values: list[int]) -> Any:
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def offsets(lengths: list[int]) -> Any:
    return integers([0, *accumulate(lengths)])


def workspace() -> Any:
    return torch.zeros(256 << 20, dtype=torch.uint8, device="cuda")


def assert_close(actual: Any, expected: Any) -> None:
    torch.testing.assert_close(actual.float(), expected, rtol=5e-3, atol=5e-3)


class PagedCache:
    """Keys and values of KV_LENGTHS, in shuffled pages."""

    def __init__(self) -> None:
        counts = [-(-length // PAGE_SIZE) for length in KV_LENGTHS]
        indices = torch.randperm(sum(counts), device="cuda")
        last_lengths = [(length - 1) % PAGE_SIZE + 1 for length in KV_LENGTHS]
        self.data = halves(sum(counts), 2, PAGE_SIZE, KV_HEADS, HEAD_DIM)
        self.table = (offsets(counts), indices.int(), integers(last_lengths))
        self.pages = indices.split(counts)

    def attend(self, q: Any, q_lengths: list[int], causal: bool) -> Any:
        outputs = []
        for queries, pages, length in zip(q.split(q_lengths), self.pages, KV_LENGTHS, strict=True):
            k, v = (
                part.flatten(0, 1)[:length].float().repeat_interleave(Q_HEADS // KV_HEADS, dim=1)
                for part in self.data[pages].unbind(1)
            )
            scores = torch.einsum("qhd,khd->hqk", queries.float(), k) * HEAD_DIM**-0.5
            if causal:
                future = torch.ones_like(scores).triu(length - len(queries) + 1).bool()
                scores = scores.masked_fill(future, float("-inf"))
            outputs.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), v))
        return torch.cat(outputs)


def check_decode() -> None:
    cache, q = PagedCache(), halves(len(KV_LENGTHS), Q_HEADS, HEAD_DIM)
    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace(), "NHD")
    wrapper.plan(*cache.table, Q_HEADS, KV_HEADS, HEAD_DIM, PAGE_SIZE)
    assert_close(wrapper.run(q, cache.data), cache.attend(q, [1] * len(q), causal=False))


def check_prefill(backend: str) -> None:
    q_lengths = [5, 17, 200, 130]
    cache, q = PagedCache(), halves(sum(q_lengths), Q_HEADS, HEAD_DIM)
    wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace(), "NHD", backend=backend)
    # The two masks come from different units of the module.
    for causal in (False, True):
        shape = (Q_HEADS, KV_HEADS, HEAD_DIM, PAGE_SIZE)
        wrapper.plan(offsets(q_lengths), *cache.table, *shape, causal=causal)
        assert_close(wrapper.run(q, cache.data), cache.attend(q, q_lengths, causal))


def check_norm() -> None:
    x, weight = halves(37, 4096), halves(4096)
    expected = torch.nn.functional.rms_norm(x.float(), [4096], weight.float(), eps=1e-6)
    assert_close(flashinfer.norm.rmsnorm(x, weight, eps=1e-6), expected)


def check_sampling() -> None:
    logits = 2 * torch.randn(1, 500, device="cuda")
    probabilities = logits.softmax(-1)
    torch.testing.assert_close(
        flashinfer.sampling.softmax(logits), probabilities, rtol=1e-3, atol=1e-6
    )

    draws, k = 50_000, 10
    top = probabilities[0].topk(k)
    expected = torch.zeros_like(probabilities[0])
    expected[top.indices] = top.values / top.values.sum()
    tokens = flashinfer.sampling.top_k_sampling_from_probs(probabilities.repeat(draws, 1), k)
    frequencies = torch.bincount(tokens.long(), minlength=len(expected)) / draws
    assert torch.equal(frequencies > 0, expected > 0)
    # A frequency's standard deviation is at most 0.5 / sqrt(draws), which is 0.0023.
    torch.testing.assert_close(frequencies, expected, rtol=0, atol=0.012)


CHECKS = {
    "decode": check_decode,
    "prefill_fa2": lambda: check_prefill("fa2"),
    "prefill_fa3": lambda: check_prefill("fa3"),
    "norm": check_norm,
    "sampling": check_sampling,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    CHECKS[sys.argv[1]]()
    print(Path("/proc/self/maps").read_text())
