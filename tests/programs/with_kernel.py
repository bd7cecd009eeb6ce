"""Runs the cells in argv in a real IPython kernel, and prints what each shows. `restart` restarts it."""
import json
import sys

from jupyter_client.manager import KernelManager

manager = KernelManager(transport="ipc")
manager.start_kernel()
client = manager.client()
client.start_channels()
shown = []


def take(message):
    content = message["content"]
    if "interrupt me" in content.get("text", ""):
        manager.interrupt_kernel()
    if "data" in content or "ename" in content:
        shown[-1] = content.get("data") or {"error": content["ename"], "traceback": content["traceback"]}


for cell in sys.argv[1:]:
    shown.append(None)
    if cell == "restart":
        manager.restart_kernel()
    else:
        client.wait_for_ready()
        client.execute_interactive(cell, output_hook=take, stop_on_error=False)
manager.shutdown_kernel()
print(json.dumps(shown))
