"""`make coverage`: how often gridmix's stated errors cover an independent truth, on seeded models."""

import argparse
import os
import queue
import sys
from concurrent.futures import ThreadPoolExecutor

from execution import Worker
from families import FAMILIES, build_case, select_families
from scoring import MAX_MISS_FRACTION, MAX_MISS_RATIO, MAX_WITHHELD_FRACTION, score_answer, summarise_scores

ROW_FORMAT = "{:<26} {:>7} {:>8} {:>9} {:>9} {:>12} {:>16}"
HEADINGS = "family", "numbers", "outside", "worst", "withheld", "nonexistent", "imprecise truth"


def parse_arguments(command_line):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--only", nargs="*", default=[], metavar="FAMILY", help="families, or kinds such as jump"
    )
    parser.add_argument("--index", type=int, help="run only this case of each family")
    parser.add_argument(
        "--jobs", type=int, default=os.process_cpu_count(), help="processes (default: the cores)"
    )
    parser.add_argument("--timeout", type=float, default=60, help="seconds per case (default: 60)")
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="print each case, its numbers and seconds"
    )
    arguments = parser.parse_args(command_line)
    if min(arguments.seed, arguments.index or 0) < 0 or min(arguments.jobs, arguments.timeout) <= 0:
        parser.error("--seed and --index must be at least 0, and --jobs and --timeout positive")
    try:
        arguments.only = select_families(arguments.only)
    except ValueError as error:
        parser.error(str(error))
    return arguments


def generate_answers(seed, selection, job_count, timeout):
    """Yield (case, answer) for each (family, index) of `selection`, in order."""
    workers, idle_workers = [Worker() for _ in range(job_count)], queue.SimpleQueue()
    for worker in workers:
        idle_workers.put(worker)

    def run_selected_case(identifier):
        case, worker = build_case(seed, *identifier), idle_workers.get()
        try:
            return case, worker.run_case(case, timeout)
        finally:
            idle_workers.put(worker)

    threads = ThreadPoolExecutor(job_count)
    try:
        yield from threads.map(run_selected_case, selection)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()


def print_case(label, case, answer, scores, verbose):
    """Print a line for each miss and each withheld number; if `verbose`, for every number."""
    if verbose:
        print(f"{label} ({answer.seconds:.1f} s): {case}" + (f"\n  data = {case.data}" if case.data else ""))
    for score in scores:
        status = "MISS" if score.is_miss else "WITHHELD" if score.is_withheld else "ok"
        if verbose:
            print(f"  {status} {score}")
        elif status != "ok":
            print(f"{status} {label}: {score}; {case}")
    sys.stdout.flush()


def format_row(name, summary):
    return ROW_FORMAT.format(
        name,
        summary.number_count,
        f"{summary.miss_fraction:.1%}",
        f"{summary.worst_ratio:.3g}×",
        f"{summary.withheld_fraction:.1%}",
        summary.nonexistent_count,
        summary.imprecise_count,
    )


def main(command_line=None):
    arguments = parse_arguments(command_line)
    selection = [
        (family, index)
        for family in arguments.only
        for index in (range(FAMILIES[family][1]) if arguments.index is None else [arguments.index])
    ]
    family_scores = {family: [] for family in arguments.only}
    answers = generate_answers(arguments.seed, selection, arguments.jobs, arguments.timeout)
    for (family, index), (case, answer) in zip(selection, answers, strict=True):
        scores = score_answer(case.truths, answer)
        family_scores[family] += scores
        label = f"--seed {arguments.seed} --only {family} --index {index}"
        print_case(label, case, answer, scores, arguments.verbose)

    total = summarise_scores([score for scores in family_scores.values() for score in scores])
    print("\n" + ROW_FORMAT.format(*HEADINGS))
    for family, scores in family_scores.items():
        print(format_row(family, summarise_scores(scores)))
    print(format_row("total", total))
    print(
        f"\n{'passed' if total.passed else 'FAILED'}: seed {arguments.seed}, {len(selection)} cases"
        f"; the limits are {MAX_MISS_FRACTION:.0%} outside, {MAX_MISS_RATIO}× at worst "
        f"and {MAX_WITHHELD_FRACTION:.0%} withheld"
    )
    return 0 if total.passed else 1


if __name__ == "__main__":
    sys.exit(main())
