"""One run of the search benchmark: `search_job.py SEED LR DECAY WIDTH BATCH` trains a classifier for 27 epochs."""
import json
import os
import sys
from collections.abc import Iterator

import torch

EPOCHS = 27


def losses_of(seed: int, lr: float, decay: float, width: int, batch: int) -> Iterator[float]:
    """The labels come from a random network, and a tenth of them are wrong. Each seed has data of its own."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    inputs = torch.randn(5000, 20)
    labels = (torch.tanh(inputs @ torch.randn(20, 32) / 3) @ torch.randn(32, 10)).argmax(1)
    labels = torch.where(torch.rand(5000) < 0.1, torch.randint(10, (5000,)), labels)
    model = torch.nn.Sequential(torch.nn.Linear(20, width), torch.nn.ReLU(), torch.nn.Linear(width, 10))
    optimizer = torch.optim.AdamW(model.parameters(), lr, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for rows in torch.randperm(4000).split(batch):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            yield torch.nn.functional.cross_entropy(model(inputs[4000:]), labels[4000:]).item()


def run(words: list[str]) -> Iterator[float]:
    return losses_of(int(words[0]), float(words[1]), float(words[2]), int(words[3]), int(words[4]))


if __name__ == "__main__":
    # Without arguments it is the full search, which gives the last loss of each line and need not start PyTorch each time.
    if len(sys.argv) == 1:
        print(json.dumps([[*run(line.split())][-1] for line in sys.stdin]))
    else:
        for epoch, loss in enumerate(run(sys.argv[1:]), 1):
            with open(os.environ["BERTH_RESULTS"], "a") as results:
                print(json.dumps({"epoch": epoch, "loss": loss}), file=results)
