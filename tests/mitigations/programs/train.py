"""Train with a DataLoader until signalled, and stop after resuming: train.py START_METHOD LOOP."""

import os
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset

from slurmfault.mitigations import atomic_save, requeue


class Slow(Dataset):
    """Keeps the loop waiting for its workers, which is where their death is hardest to survive."""

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.1)
        return torch.full([4], index % 7.0)


def main(start_method, loop):
    path = f"model-{os.environ['SLURM_JOB_ID']}-{os.environ['SLURM_PROCID']}.pt"
    model, step, last_step = torch.nn.Linear(4, 1), 0, None
    if os.path.exists(path):
        saved = torch.load(path)
        model.load_state_dict(saved["model"])
        step, last_step = saved["step"], saved["step"] + 2
        print(f"resumed after step {step}")
    elif "SLURM_RESTART_COUNT" in os.environ:
        sys.exit("no checkpoint")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    loader = DataLoader(
        Slow(), num_workers=2, multiprocessing_context=start_method, persistent_workers=True
    )

    def save():
        state = {"model": model.state_dict(), "step": step}
        atomic_save.save(path, lambda file: torch.save(state, file))

    with requeue.on_signal(save) as safe_point:
        for batch in requeue.iterate(loader, safe_point) if loop == "iterate" else loader:
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
            step += 1
            print(f"step {step} done")
            safe_point()
            if step == last_step:
                break


if __name__ == "__main__":
    main(*sys.argv[1:])
