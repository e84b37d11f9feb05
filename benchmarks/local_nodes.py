"""Finds the nodes of a flight that this process is running, for the other scripts."""

import psutil


def node_process(agent):
    descendants = psutil.Process().children(recursive=True)
    return next(process for process in descendants if process.name() == f"covey-node-{agent}")
