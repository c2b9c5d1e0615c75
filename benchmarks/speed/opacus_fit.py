"""Opacus's seconds for one full-batch private step. It runs in an environment of its own.

Arguments: rows, inputs, hidden units, outputs and threads. It prints the time with its default clipping and with
ghost clipping, each at its best size of physical batch.
"""

import sys
import time
import warnings

import torch
from opacus import PrivacyEngine

rows, inputs, units, outputs, threads = map(int, sys.argv[1:])
torch.set_num_threads(threads)
warnings.simplefilter("ignore")
X, y = torch.randn(rows, inputs), torch.randint(max(outputs, 2), (rows,))
y = y if outputs > 1 else y.float()


def seconds_per_step(mode: str, batch: int) -> float:
    network = torch.nn.Sequential(torch.nn.Linear(inputs, units), torch.nn.ReLU(), torch.nn.Linear(units, outputs))
    loss = torch.nn.CrossEntropyLoss() if outputs > 1 else torch.nn.BCEWithLogitsLoss()
    network, optimizer, *wrapped, _ = PrivacyEngine().make_private(
        module=network,
        optimizer=torch.optim.Adam(network.parameters()),
        criterion=loss,
        data_loader=torch.utils.data.DataLoader(torch.utils.data.TensorDataset(X, y), rows),
        noise_multiplier=10.0,
        max_grad_norm=1.0,
        poisson_sampling=False,
        grad_sample_mode=mode,
    )
    loss, times = wrapped[0] if wrapped else loss, []
    for _ in range(4):
        began = time.perf_counter()
        # Slices of tensors, since the loader would take longer to gather the rows than the step takes.
        for start in range(0, rows, batch):
            optimizer.signal_skip_step(start + batch < rows)
            loss(network(X[start : start + batch]).squeeze(1), y[start : start + batch]).backward()
            optimizer.step()
            optimizer.zero_grad()
        times.append(time.perf_counter() - began)
    return min(times)


print([min(seconds_per_step(mode, batch) for batch in (2048, 8192, 32768)) for mode in ("hooks", "ghost")])
