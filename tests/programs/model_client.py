"""Asks the model at argv[1] about argv[2], once the file `pause` is gone. It makes no second try."""
import os
import sys
import time
import urllib.request

while os.path.exists("pause"):
    open(f"paused.{os.environ['BERTH_JOB_ID']}", "w").close()
    time.sleep(0.02)
with urllib.request.urlopen(sys.argv[1], f"[{sys.argv[2]}, 1]".encode()) as answer, open(os.environ["BERTH_RESULTS"], "wb") as results:
    results.write(answer.read())
