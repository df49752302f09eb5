"""Train with DistributedDataParallel until signalled, and stop after resuming."""

import os

import torch
import torch.distributed as dist

from slurmfault.mitigations import atomic_save, requeue

rank = int(os.environ["SLURM_PROCID"])
port = 29500 + int(os.environ.get("SLURM_RESTART_COUNT", 0))
dist.init_process_group("gloo", init_method=f"tcp://c1:{port}", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
step, last_step = 0, None
if folder := atomic_save.latest(f"rank-{rank}"):
    model.load_state_dict(torch.load(folder / "model.pt"))
    step = int((folder / "step").read_text())
    last_step = step + 2
    print(f"resumed after step {step}\n", end="")


def write(folder):
    torch.save(model.state_dict(), folder / "model.pt")
    (folder / "step").write_text(str(step))


def largest(number):
    value = torch.tensor(number)
    dist.all_reduce(value, dist.ReduceOp.MAX)
    return int(value)


with requeue.on_signal(
    lambda: atomic_save.save_folder(f"rank-{rank}", write),
    progress=lambda: step,
    max_over_tasks=largest,
) as safe_point:
    while step != last_step:
        optimizer.zero_grad()
        model(torch.ones(4)).square().mean().backward()
        optimizer.step()
        step += 1
        if step <= 3:
            print(f"step {step} done\n", end="")
        safe_point()
dist.destroy_process_group()
