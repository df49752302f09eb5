"""Learn a slope of 2, with one GPU on each of two nodes."""

import lightning
import torch


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.line = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        loss = torch.nn.functional.mse_loss(self.line(batch), 2 * batch)
        self.log("loss", loss, sync_dist=True)
        return loss

    def validation_step(self, batch):
        self.log("error", (self.line(batch).double() - 2 * batch).abs().mean(), sync_dist=True)

    def on_train_end(self):
        print(f"slope {self.line.weight.item():.1f} on {self.line.weight.device}", flush=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


lightning.seed_everything(0)
trainer = lightning.Trainer(
    accelerator="gpu", num_nodes=2, precision="16-mixed", max_epochs=8, enable_progress_bar=False
)
batches = torch.utils.data.DataLoader(torch.randn(128, 1), 8, pin_memory=True)
trainer.fit(Line(), batches, batches)
trainer.validate(dataloaders=batches, ckpt_path="best")
