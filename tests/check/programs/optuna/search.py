"""Both forms load the study. Without "resume", each start then spends the whole budget."""

import sys
import time

import optuna

TRIALS = 14
study = optuna.create_study(study_name="s", storage="sqlite:///study.db", load_if_exists=True)


def done():
    return len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE]))


def objective(trial):
    place = done() % TRIALS
    time.sleep(0.2)
    return (trial.suggest_int("x", place, place) - 9) ** 2


study.optimize(objective, n_trials=TRIALS - done() if sys.argv[1] == "resume" else TRIALS)
with open("answer.txt", "w") as file:
    print(study.best_params, file=file)
