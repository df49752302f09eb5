"""Saves in place at every step. Its output is buffered, unless it is run with -u."""

import os
import pickle
import time

step, weights = 0, [0] * 3000
if os.path.exists("model.pkl"):
    with open("model.pkl", "rb") as file:
        step, weights = pickle.load(file)
while step < 8:
    time.sleep(0.1)
    step += 1
    weights = [weight + step for weight in weights]
    print(f"step {step}")
    with open("model.pkl", "wb") as file:
        pickle.dump((step, weights), file)
with open("answer.txt", "w") as file:
    print(sum(weights), file=file)
