import random

chance = random.Random(1)
genes = [chance.choices("ACGT", k=1500)]
while len(genes) < 16:
    parent = genes.pop(0)
    for _ in range(2):
        genes.append([chance.choice("ACGT") if chance.random() < 0.1 else b for b in parent])
print(len(genes), len(genes[0]))
for number, gene in enumerate(genes):
    print(f"taxon{number} {''.join(gene)}")
