"""The examples in the manual."""
import re

from harness.process import ROOT


def examples(page, language, section=None):
    text = (ROOT / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(f"(?ms)^```{language}\n(.*?)^```$", text)
