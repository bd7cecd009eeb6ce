"""A small training that says which version of itself, and of each module that it imports, has run."""
import importlib
import json
import os
import sys

import torch

VERSION = "submitted"

torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=float(sys.argv[1]))
inputs = torch.randn(32, 4)
for _ in range(20):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
    loss.backward()
    optimizer.step()
versions = [VERSION] + [importlib.import_module(name).VERSION for name in sys.argv[2:]]
print("result", json.dumps({"attempt": int(os.environ["BERTH_ATTEMPT"]), "versions": versions, "loss": loss.item()}))
