"""Each folder of src/ includes only the layers that CMakeLists.txt gives it."""
import re

from harness import ROOT


def test_no_layer_reaches_upward():
    layers = re.findall(r"berth_layer\((\w+)(?:\s+USES([a-z\s]+))?", (ROOT / "CMakeLists.txt").read_text())
    assert {name for name, _ in layers} == {folder.name for folder in (ROOT / "src").iterdir() if folder.is_dir()}
    for name, uses in layers:
        for file in (ROOT / "src" / name).iterdir():
            assert set(re.findall(r'#include "(\w+)/', file.read_text())) <= {name, *uses.split()}, file
            assert name == "net" or not re.search("boost/(beast|asio)", file.read_text()), file
