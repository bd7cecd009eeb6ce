"""Trains a small network. It reports and saves after each epoch, and goes on from a checkpoint if it finds one."""
import argparse
import json
import os
from pathlib import Path

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--data", type=Path, required=True)
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--epochs", type=int, default=10)
options = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
train, validation, test = (torch.load(options.data / f"{name}.pt", device) for name in ("train", "validation", "test"))
torch.manual_seed(options.seed)
model = torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.GELU(), torch.nn.Linear(64, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters(), options.lr)
checkpoint, epoch = Path(os.environ["BERTH_CHECKPOINT_DIR"], "last.pt"), 0
if checkpoint.exists():
    saved = torch.load(checkpoint, device)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    epoch = saved["epoch"]

for epoch in range(epoch + 1, options.epochs + 1):
    for rows in torch.randperm(len(train[0])).split(20):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(train[0][rows]), train[1][rows]).backward()
        optimizer.step()
    with torch.no_grad():
        loss, errors = torch.nn.functional.mse_loss(model(validation[0]), validation[1]).item(), model(test[0]) - test[1]
    # A job can be stopped at any moment, so a checkpoint gets its name only once it is whole.
    draft = checkpoint.with_suffix(".draft")
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch, "test_errors": errors}, draft)
    draft.replace(checkpoint)
    with open(os.environ["BERTH_RESULTS"], "a") as results:
        print(json.dumps({"epoch": epoch, "loss": loss}), file=results)
