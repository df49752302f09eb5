import torch

weights = torch.ones(8, device="cuda", requires_grad=True)
for step in range(1, 6):
    weights.square().sum().backward()
    print(f"step {step} done")
