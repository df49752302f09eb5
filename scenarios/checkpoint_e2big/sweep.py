"""Train three seeds as one submitit job array."""

import argparse
import functools

import submitit
import training

parser = argparse.ArgumentParser()
parser.add_argument("--atomic", action="store_true")
parser.add_argument("--shrink-environment", action="store_true")
options = parser.parse_args()

train = functools.partial(
    training.train,
    save=training.save_atomically if options.atomic else training.save_plainly,
    shrink_environment=options.shrink_environment,
)
executor = submitit.AutoExecutor(folder="logs", cluster="slurm")
executor.update_parameters(timeout_min=10, slurm_gres="gpu:1", slurm_mem_per_cpu="1G")
executor.map_array(train, range(3))
