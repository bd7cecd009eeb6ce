"""Each folder of src/, at any depth, includes only the layers that CMakeLists.txt gives it."""
import graphlib
import re

from harness import ROOT

SOURCE = ROOT / "src"
LAYERS = {name: uses.split() for name, uses in
          re.findall(r"berth_layer\(([\w/]+)(?:\s+USES([a-z_/\s]+))?", (ROOT / "CMakeLists.txt").read_text())}


def files_in(layer):
    return [file for file in (SOURCE / layer).iterdir() if file.is_file()]


def test_every_folder_is_a_layer_and_uses_only_earlier_ones():
    assert set(LAYERS) == {str(folder.relative_to(SOURCE)) for folder in SOURCE.rglob("*") if folder.is_dir()}
    for position, (name, uses) in enumerate(LAYERS.items()):
        assert set(uses) <= set(list(LAYERS)[:position]), name


def test_no_layer_reaches_upward():
    for name, uses in LAYERS.items():
        for file in files_in(name):
            assert set(re.findall(r'#include "([\w/]+)/', file.read_text())) <= {name, *uses}, file
            assert name == "net" or not re.search("boost/(beast|asio)", file.read_text()), file


def test_no_two_files_of_the_core_need_each_other():
    needs = {}
    for file in (SOURCE / "core").rglob("*.*"):
        unit = str(file.relative_to(SOURCE).with_suffix(""))
        needs.setdefault(unit, set()).update(set(re.findall(r'#include "([\w/]+)\.h"', file.read_text())) - {unit})
    assert set(graphlib.TopologicalSorter(needs).static_order()) >= set(needs)
