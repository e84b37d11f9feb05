"""`covey view` and `load_flight` on flights of several sizes, and what `--watch` costs a flight.

The long records are simulated: one real episode of 100 nodes, written again for each of 10 or 100 episodes.

python benchmarks/viewer.py
"""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from commands import COVEY, covey
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from covey.onboard.record.reader import read_node, read_world
from covey.onboard.record.segment_writer import QueuedRecord, SegmentWriter
from covey.viewer import load_flight

EPISODE_TICKS = 103
"""An episode's 100 steps, and the pause before it."""
TICKS_IN_A_CHUNK = 4
"""As at 10 Hz, where a node flushes its record every 0.4 s. Small chunks are the slowest to read."""
FRAME_TIMES = """() => new Promise((done) => {
    const times = [];
    const gaps = () => times.slice(1).map((time, n) => time - times[n]);
    const next = (now) => (times.push(now) > 240 ? done(gaps()) : requestAnimationFrame(next));
    document.getElementById("play").click();
    requestAnimationFrame(next);
})"""


def lengthen(short, long, episodes):
    long.mkdir()
    shutil.copy(short / "policy.covey", long)
    header, _ = next(read_world(short / "world"))
    steps = [record for _, record in read_world(short / "world")]
    for episode in range(episodes):
        write_segment(long / "world", episode, header, [later_step(step, episode) for step in steps])
    for folder in short.glob("agent-*"):
        ticks = list(read_node(folder))
        for episode in range(episodes):
            records = [later_tick(tick.record, episode) for tick in ticks]
            write_segment(long / folder.name, episode, ticks[0].header, records, ticks[0].snapshot)


def later_step(record, episode):
    return replace(record, tick=record.tick + EPISODE_TICKS * episode, episode=episode)


def later_tick(record, episode):
    record = later_step(record, episode)
    heard = [[replace(message, tick=record.tick) for message in messages] for messages in record.heard]
    return replace(record, sensed=record.tick, heard=heard)


def write_segment(folder, number, header, records, snapshot=b""):
    folder.mkdir(exist_ok=True)
    queue = [QueuedRecord(index, 0, record, snapshot) for index, record in enumerate(records)]
    segment = SegmentWriter(folder / f"{number:06}.mcap", header, queue[0])
    for count, queued in enumerate(queue, start=1):
        segment.write(queued)
        if count % TICKS_IN_A_CHUNK == 0:
            segment.flush()
    segment.finish()


def measure_view(browser, flight, *flags):
    out = flight.with_suffix(".html")
    done = covey("view", flight, "--out", out, "--force", *flags)
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(out.as_uri())
    page.select_option("#agent", "7")
    frames_ms = sorted(page.evaluate(FRAME_TIMES))
    ticks = sum(map(int, page.locator("#nodes tbody td:first-of-type").all_inner_texts()))
    page.close()
    size = f"{ticks:,} node ticks, {out.stat().st_size / 1e6:.2f} MB"
    cost = f"in {done['seconds']:.1f} s, {done['peak_mb']:.0f} MB of memory"
    print(
        flight.name, *flags, f"{size} {cost}; frames of {frames_ms[120]:.1f} ms, p95 {frames_ms[228]:.1f}", flush=True
    )


def measure_load_flight(flight):
    began_s = time.perf_counter()
    began_cpu_s = time.process_time()
    tables = load_flight(flight)
    cost = f"{time.perf_counter() - began_s:.2f} s ({time.process_time() - began_cpu_s:.2f} CPU-seconds)"
    print(f"load_flight: {len(tables.ticks):,} ticks and {len(tables.messages):,} messages in {cost}", flush=True)


def fly_watched(browser, *flags):
    command = [*COVEY, "hil", "--watch", "--json", *flags]
    hil = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    page = browser.new_page()
    page.goto(hil.stderr.readline().split()[-1])
    flown = json.loads(hil.communicate()[0])
    page.close()
    return flown


def measure_watching(browser, *flags):
    for label, flown in ("alone", covey("hil", *flags)), ("watched", fly_watched(browser, *flags)):
        figures = f"{flown['ticks_per_s']:.1f} ticks a second, {flown['missed_deadlines']} missed"
        print(*flags, label, figures, flush=True)


def main(scratch, browser):
    for name, agents in ("default", 20), ("hundred", 100):
        covey("hil", "--agents", agents, "--out", scratch / name)
        measure_view(browser, scratch / name)
    measure_watching(browser, "--rate", "20", "--episodes", "2")
    measure_watching(browser, "--episodes", "10")
    lengthen(scratch / "hundred", scratch / "thousand", episodes=10)
    measure_load_flight(scratch / "thousand")
    lengthen(scratch / "hundred", scratch / "long", episodes=100)
    measure_view(browser, scratch / "long", "--window", "5000:5100")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        main(Path(folder), driver.chromium.launch(executable_path=shutil.which("chromium")))
