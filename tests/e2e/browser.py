"""A page in headless Chromium. Selectors and methods are Playwright's, and wait for what they need."""
import json
import shutil
import subprocess
from pathlib import Path

from harness import PATIENCE


class Browser:
    def __init__(self):
        self.process = subprocess.Popen(["node", Path(__file__).with_suffix(".mjs"), shutil.which("chromium")], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __call__(self, selector, method, *arguments):
        print(json.dumps([selector, method, *arguments]), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        assert not reply["errors"], "\n".join(reply["errors"])
        return reply["result"]

    def visit(self, url):
        self(None, "goto", url)

    def sees(self, selector, text=""):
        self(f"{selector}:has-text({json.dumps(text)}) >> nth=0", "waitFor")

    def click(self, label):
        self(f'role=button[name="{label}"] >> nth=0', "click")

    def press(self, *keys):
        for key in keys:
            self("html", "press", key)

    def close(self):
        self.process.communicate(timeout=PATIENCE)
