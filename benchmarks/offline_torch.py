"""The Dual Bandit paper's losses in dense PyTorch, minimised by L-BFGS. It runs in obp's environment.

offline_speed.py starts it with one job as JSON, and reads its answer as JSON.
"""

import json
import math
import sys
import time
from functools import partial

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

HISTORY, TRIALS = 10, 20
LOG_FLOOR = math.log(1e-10)
# Temporaries of this many rows stay in the cache, where those of a whole log would be paged in each time.
BLOCK_ROWS = 8192


class Loss:
    """`form` is how each row's own score is found, for the losses that model the clicks."""

    def __init__(self, job: dict, log: dict, form: str, dtype: torch.dtype) -> None:
        self.name, self.alpha, self.lam = job["loss"], job["alpha"], job["lam"]
        if form == "grouped":
            order = log["arms"].argsort(stable=True)
            log = {name: column[order] for name, column in log.items()}
        x, self.clicks, shares = (log[name].to(dtype) for name in ("contexts", "clicks", "propensities"))
        self.inverses, self.scores = 1 / shares, getattr(self, f"_{form}")
        sizes = log["arms"].bincount(minlength=x.shape[1]).tolist() if form == "grouped" else BLOCK_ROWS
        self.blocks = list(zip(x.split(sizes), log["arms"].split(sizes), strict=True))
        self.clicked = [column[self.clicks > 0] for column in (x, log["arms"], self.inverses)]

    def __call__(self, weights: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        if self.name.endswith("mle"):
            return self._value(weights, bias)
        if self.name.endswith("dual-bandit"):
            return (1 - self.alpha) * self._policy(weights) + self.alpha * self._value(weights, bias)
        return self._policy(weights)

    def _value(self, weights: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        row_weights = self.inverses if self.name == "ips-mle" else None
        return binary_cross_entropy_with_logits(
            torch.cat(self.scores(weights)) + bias, self.clicks, row_weights
        )

    def _policy(self, weights: torch.Tensor) -> torch.Tensor:
        x, arms, inverses = self.clicked
        logs = (x @ weights.T).log_softmax(1).gather(1, arms[:, None])[:, 0]
        ratios = logs.exp() * inverses
        loss = -(logs.clamp(min=LOG_FLOOR) * inverses if self.name.startswith("log-") else ratios).mean()
        return loss + self.lam * ratios.std() / math.sqrt(len(x)) if self.name.endswith("poem") else loss

    def _matmul(self, weights: torch.Tensor) -> list[torch.Tensor]:
        return [(x @ weights.T).gather(1, arms[:, None])[:, 0] for x, arms in self.blocks]

    def _gather(self, weights: torch.Tensor) -> list[torch.Tensor]:
        return [torch.linalg.vecdot(weights.index_select(0, arms), x) for x, arms in self.blocks]

    def _grouped(self, weights: torch.Tensor) -> list[torch.Tensor]:
        return [x @ own for (x, _), own in zip(self.blocks, weights.unbind(), strict=True)]


def start_for(products: int) -> list[torch.Tensor]:
    torch.manual_seed(0)
    bound = products**-0.5
    return [
        torch.empty(shape).uniform_(-bound, bound).requires_grad_() for shape in ((products, products), ())
    ]


def evaluated(loss: Loss, parameters: list[torch.Tensor]) -> torch.Tensor:
    for parameter in parameters:
        parameter.grad = None
    value = loss(*parameters)
    value.backward()
    return value.detach()


def fastest_form(job: dict, log: dict) -> str:
    """It doubles as the warm-up."""

    def seconds(form: str) -> float:
        loss, parameters = Loss(job, log, form, torch.float32), start_for(log["contexts"].shape[1])
        times = []
        for _ in range(3):
            start = time.perf_counter()
            evaluated(loss, parameters)
            times.append(time.perf_counter() - start)
        return min(times)

    return min(job["forms"], key=seconds)


def trained(job: dict) -> dict:
    """Only the optimiser is timed: making the tensors is free."""
    log = {name: torch.from_numpy(column) for name, column in np.load(job["log"]).items()}
    form = fastest_form(job, log)
    loss, parameters = Loss(job, log, form, torch.float32), start_for(log["contexts"].shape[1])
    optimiser = torch.optim.LBFGS(
        parameters,
        max_iter=job["iterations"],
        # The default would end the search after 1.25 evaluations for each iteration.
        max_eval=TRIALS * job["iterations"],
        history_size=HISTORY,
        line_search_fn="strong_wolfe",
    )
    start = time.perf_counter()
    optimiser.step(partial(evaluated, loss, parameters))
    seconds = time.perf_counter() - start
    with torch.no_grad():
        final = Loss(job, log, form, torch.float64)(*(parameter.double() for parameter in parameters))
    return {
        "seconds": seconds,
        "loss": float(final),
        "iterations": optimiser.state[parameters[0]]["n_iter"],
        "form": form if job["loss"].endswith(("mle", "dual-bandit")) else "",
    }


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    # A sharp softmax makes subnormal numbers, which are slow. Threads made after this inherit it.
    torch.set_flush_denormal(True)
    torch.set_num_threads(asked["threads"])
    print(json.dumps(trained(asked)))
