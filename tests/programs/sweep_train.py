"""Fits a line, and appends its loss to $BERTH_RESULTS after each epoch. A large learning rate diverges to NaN."""
import json
import os
import sys
from pathlib import Path

import torch

VERSION = "submitted"

lr, seed = float(sys.argv[1]), int(sys.argv[2])
checkpoint = Path(os.environ["BERTH_CHECKPOINT_DIR"], "last.pt")
torch.manual_seed(seed)
inputs = torch.randn(64, 8)
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=lr)
with open(os.environ["BERTH_RESULTS"], "a") as results:
    print(json.dumps({"version": VERSION, "resumed": checkpoint.exists(), "remark": "=1+1"}), file=results)
    for epoch in range(40):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
        loss.backward()
        optimizer.step()
        print(json.dumps({"epoch": epoch, "loss": loss.item()}), file=results, flush=True)
torch.save(model.state_dict(), checkpoint)
print("loss", repr(loss.item()))
