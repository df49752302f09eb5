"""A training step on a simulated GPU, against the same on the CPU: python benchmarks/gpus.py"""

from slurmfault import Cluster, Site

SOFTWARE = ["python=3.12", "pytorch * cpu_generic*", "lightning=2.6.6"]
ROUNDS = 5
# Width, batch and length. The smaller the tensors, the more the cost of each call shows.
SHAPES = ("128 16 64", "64 8 32")
STEPS = """
import sys, timeit, torch
from torch import nn

device, (width, batch, length) = sys.argv[1], map(int, sys.argv[2:])
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
model = nn.Sequential(
    nn.Embedding(256, width), nn.TransformerEncoder(layer, 2), nn.Linear(width, 256)
).to(device)
optimizer, words = torch.optim.AdamW(model.parameters()), torch.randint(256, (batch, length))

def step():
    given = words.to(device)
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(given).flatten(0, 1), given.flatten()).backward()
    optimizer.step()

print(min(timeit.repeat(step, number=5, repeat=6)) / 5)
"""


def seconds(cluster, device, shape):
    cluster.write_text("steps.py", STEPS)
    command = f"OMP_NUM_THREADS=1 srun --gres=gpu:1 python3 steps.py {device} {shape}"
    return float(cluster.run(command).stdout)


def main():
    with (
        Cluster(Site(conda=SOFTWARE)) as plain,
        Cluster(Site(conda=SOFTWARE, simulate_gpus=True)) as simulated,
    ):
        for shape in SHAPES:
            rounds = [
                (seconds(simulated, "cuda", shape), seconds(plain, "cpu", shape))
                for _ in range(ROUNDS)
            ]
            gpu, cpu = map(min, zip(*rounds, strict=True))
            print(
                f"width, batch and length {shape}, simulated / CPU: "
                f"{gpu * 1000:.1f} ms / {cpu * 1000:.1f} ms = {gpu / cpu:.2f}x (at most 2x)"
            )


if __name__ == "__main__":
    main()
