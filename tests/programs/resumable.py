"""A training loop written as docs/jobs.md advises: on SIGTERM it finishes its step, saves and exits.

Each argument is a step at which one attempt goes on drawing batches, without learning from them, until it is stopped.
"""
import hashlib
import itertools
import os
import signal
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

STEPS = 60
BATCH = 8

torch.manual_seed(0)
inputs = torch.randn(STEPS * BATCH, 16)
data = TensorDataset(inputs, inputs.sum(1, keepdim=True))
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
checkpoint = Path(os.environ["BERTH_CHECKPOINT_DIR"], "last.pt")
step = 0
if checkpoint.exists():
    saved = torch.load(checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    step = saved["step"]
    print("resumed at", step)

stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
pause_at = next((int(word) for word in sys.argv[1:] if int(word) > step), None)


def indices():
    for number in itertools.count(step):
        yield [index % len(data) for index in range(number * BATCH, (number + 1) * BATCH)]


batches = iter(DataLoader(data, batch_sampler=indices(), num_workers=2))
while step < STEPS and not stopping:
    x, y = next(batches)
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
    step += 1
    if step == pause_at:
        print("waiting at", step)
        while not stopping:
            next(batches)

if stopping:
    # A real step or validation goes on drawing batches for a while after the signal.
    for _ in range(200):
        next(batches)
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, checkpoint)
    print("saved at", step)
else:
    print("weights", hashlib.sha256(b"".join(each.detach().numpy().tobytes() for each in model.parameters())).hexdigest())
