"""The demo's training: it fits a line by gradient descent, and gives berth its loss after each epoch."""
import argparse
import json
import os
import random
import time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--seed", type=int, required=True)
    options = parser.parse_args()
    random.seed(options.seed)
    points = [(x, 3 * x + random.gauss(0, 0.1)) for x in (random.gauss(0, 1) for _ in range(100))]
    slope = 0.0
    for epoch in range(20):
        for _ in range(20):
            slope -= options.lr * sum((slope * x - y) * x for x, y in points) / len(points)
        loss = sum((slope * x - y) * (slope * x - y) for x, y in points) / len(points)
        with open(os.environ["BERTH_RESULTS"], "a") as results:
            print(json.dumps({"epoch": epoch, "loss": loss}), file=results)
        time.sleep(0.1)  # so that the demo can show jobs that wait


if __name__ == "__main__":
    main()
