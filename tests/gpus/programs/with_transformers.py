"""Train a tiny GPT-2 for four steps, from the checkpoint that is named, if one is."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

set_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2))
texts = [{"input_ids": words, "labels": words} for words in torch.randint(50, (64, 8))]
options = TrainingArguments("out", max_steps=4, save_steps=2, bf16=True, disable_tqdm=True)
Trainer(model, options, train_dataset=texts).train(*sys.argv[1:])
weights = torch.cat([each.flatten() for each in model.parameters()])
sys.stdout.write(f"\non {weights.device}: {weights.double().sum().item()}\n")
