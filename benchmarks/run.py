"""`make bench`: every benchmark, or those named (`make bench ONLY="steps jumps"`), as Markdown tables."""

import importlib
import sys

SECTIONS = (
    "steps",
    "jumps",
    "many_axes",
    "samplers",
    "meeting",
    "processes",
    "posteriors",
    "one_number",
    "cliffs",
    "doors",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"unknown benchmark {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    for name in sys.argv[1:] or SECTIONS:
        importlib.import_module(name).run()
