"""Time several calls fairly."""

from time import perf_counter

import numpy as np


def median_times(calls, seconds):
    """Take turns, so that a slow spell of the machine falls on both."""
    times, values, end = [[] for _ in calls], [None] * len(calls), perf_counter() + seconds
    while perf_counter() < end:
        for k, call in enumerate(calls):
            turn = perf_counter() + seconds / 20
            while (started := perf_counter()) < turn:
                values[k] = call()
                times[k].append(perf_counter() - started)
    return [np.median(own) for own in times], values
