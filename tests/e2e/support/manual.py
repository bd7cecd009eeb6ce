import re
import textwrap

from harness import ROOT


def examples_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def blocks_in(page):
    """A page's code blocks in order, whether they are fenced or indented."""
    fenced, indented = r"^ *```\w*\n((?:.*\n)*?) *```", r"(?<=\n\n)((?: {4}.*\n)+)"
    found = re.findall(f"{fenced}|{indented}", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return [textwrap.dedent(either or other) for either, other in found]
