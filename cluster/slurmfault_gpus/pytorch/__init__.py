"""torch.cuda on the CPU.

A tensor on a GPU is a CPU tensor whose storage has a mark. `calls` answers the program's questions
by that mark, and `operators` hands it on to results. PyTorch's own Python code runs wherever it
can, on top of stand-ins for its C++, so that most errors are its own.
"""
