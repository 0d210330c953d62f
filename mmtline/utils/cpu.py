"""The numbers of cores and worker threads available to this process."""

import os


def get_cpu_count() -> int:
    """Return OMP_NUM_THREADS, which torchrun sets for each process, or else the number of usable cores."""
    thread_limit = os.environ.get("OMP_NUM_THREADS", "")
    if thread_limit.isdigit() and int(thread_limit):
        return int(thread_limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_photo_worker_count() -> int:
    """Return how many photos to process concurrently: enough to overlap I/O with inference, at most 8 for memory."""
    return min(2 + (get_cpu_count() + 2) // 4, 8)
