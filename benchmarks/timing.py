"""Time contenders in interleaved rounds, so that a busy moment slows all of them alike."""

import statistics
import time


def race(contenders, rounds=7, seconds=0.15, results=None, clock=time.perf_counter):
    """Return each contender's median milliseconds a call.

    Each is called once beforehand, and what it returns goes into the dict `results`. One that has
    used three seconds sits out the remaining rounds. For work on one thread, the clock
    `time.process_time` leaves out what other programs take.
    """
    first = {name: call() for name, call in contenders.items()}
    if results is not None:
        results.update(first)
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            if sum(samples[name]) > 3000:
                continue
            calls, start = 0, clock()
            while not calls or clock() - start < seconds:
                call()
                calls += 1
            samples[name].append(1e3 * (clock() - start) / calls)
    return {name: statistics.median(times) for name, times in samples.items()}


def table(header, rows):
    """Print a Markdown table, row by row as the rows arrive."""
    print("| " + " | ".join(header) + " |\n|---|" + "--:|" * (len(header) - 1), flush=True)
    for row in rows:
        cells = [f"{cell:.3g}" if isinstance(cell, float) and cell < 1000 else cell for cell in row]
        cells = [f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells]
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
