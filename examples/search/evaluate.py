"""Scores one trained run, whose checkpoint directory is its argument."""
import json
import os
import sys
from pathlib import Path

import torch

errors = torch.load(Path(sys.argv[1], "last.pt"), "cpu")["test_errors"].flatten()
Path(os.environ["BERTH_CHECKPOINT_DIR"], "errors.txt").write_text("\n".join(map(str, errors.tolist())))
Path(os.environ["BERTH_RESULTS"]).write_text(json.dumps({"test_error": errors.abs().mean().item()}))
