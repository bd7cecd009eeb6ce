"""Draws the errors of several evaluations in one plot. Its argument is a folder with a directory for each."""
import sys
from pathlib import Path

from matplotlib import pyplot

for file in sorted(Path(sys.argv[1]).glob("*/errors.txt")):
    pyplot.hist([float(line) for line in file.read_text().split()], 40, histtype="step", label=f"job {file.parent.name}")
pyplot.xlabel("error on the test set")
pyplot.legend()
pyplot.savefig("errors.svg")
