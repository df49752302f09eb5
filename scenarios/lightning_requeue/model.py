"""A small Lightning model, and a trainer that saves last.ckpt after each epoch."""

import time
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(1, 1)

    def train_dataloader(self):
        return torch.utils.data.DataLoader(torch.linspace(0, 1, 8).unsqueeze(1), batch_size=4)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.5)

    def on_train_epoch_start(self):
        print(f"epoch {self.current_epoch} starts")

    def training_step(self, x):
        time.sleep(0.2)  # stands for a real model's work
        return torch.nn.functional.mse_loss(self.layer(x), 3 * x + 1)

    def on_train_end(self):
        Path("slope.txt").write_text(f"{self.layer.weight.item():.6f}\n")


def trainer():
    return lightning.Trainer(
        max_epochs=8,
        accelerator="cpu",
        callbacks=[ModelCheckpoint("checkpoints", save_last=True)],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
