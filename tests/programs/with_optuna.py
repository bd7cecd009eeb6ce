"""Prints at which report Optuna's successive halving stops each of the curves on standard input, taken one at a time."""
import json
import sys

import optuna

optuna.logging.set_verbosity(optuna.logging.ERROR)
direction, first_step = sys.argv[1], int(sys.argv[2])
study = optuna.create_study(direction=direction, pruner=optuna.pruners.SuccessiveHalvingPruner(first_step, 3))
arrivals, verdicts = {}, []
for curve in json.load(sys.stdin):
    trial, verdict = study.ask(), None
    for report, value in enumerate(curve, 1):
        trial.report(value, report)
        arrivals[report] = arrivals.get(report, 0) + 1
        # The manual explains this difference: berth does not choose between the first two jobs at a step.
        if trial.should_prune() and arrivals[report] > 2:
            verdict = report
            break
    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    verdicts.append(verdict)
print(json.dumps(verdicts))
