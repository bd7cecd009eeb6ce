"""A two-process Lightning fit with the default logger and checkpoints. Its argument is how many fits run at once."""
import json
import os
import sys

import pytorch_lightning as lightning
import torch
from torch.utils.data import DataLoader

import meeting

FITS = int(sys.argv[1])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.seen = []

    def on_train_start(self):
        meeting.meet("training", FITS)

    def training_step(self, batch, _):
        self.seen += batch.tolist()
        return self.layer(batch.float().unsqueeze(1)).square().mean()

    def on_save_checkpoint(self, checkpoint):
        checkpoint["job"] = os.environ["BERTH_JOB_ID"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-4)


# Lightning takes the first version number that has no folder yet, so fits that look in the same instant can still clash.
meeting.wait_for("training", int(os.environ["BERTH_INDEX"]))
model = Model()
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, enable_progress_bar=False)
trainer.fit(model, DataLoader(range(32), batch_size=4))
seen = [None] * trainer.world_size
torch.distributed.all_gather_object(seen, model.seen)
if trainer.is_global_zero:
    path = trainer.checkpoint_callback.best_model_path
    meeting.meet("fitted", FITS)
    print("result", json.dumps({"world": trainer.world_size, "seen": sorted(sum(seen, [])), "checkpoint": path,
                                "saved_by": torch.load(path)["job"]}))
