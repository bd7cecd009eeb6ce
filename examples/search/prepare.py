"""Makes a data set once, for all the runs of a search."""
import os
from pathlib import Path

import torch

torch.manual_seed(0)
inputs = torch.randn(3000, 8)
targets = torch.sin(inputs[:, :1] * 2) + inputs[:, 1:2] * inputs[:, 2:3] + 0.1 * torch.randn(3000, 1)
for name, rows in {"train": slice(0, 2000), "validation": slice(2000, 2500), "test": slice(2500, 3000)}.items():
    torch.save((inputs[rows].clone(), targets[rows].clone()), Path(os.environ["BERTH_CHECKPOINT_DIR"], f"{name}.pt"))
