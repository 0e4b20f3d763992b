import subprocess
import sys

EXITS_DURING_A_QUERY = """
import asyncio, threading
from loop_server.data.embedded import embedded
from loop_server.data.jobs import Job

job, started = Job(lambda path: False, lambda path: True), threading.Event()

def work():
    try:
        with embedded(job) as database:
            started.set()
            database.fetch("FROM (SELECT sum(hash(i)) FROM range(10000000000000) t(i))")
    finally:
        print("ended")

threading.Thread(target=lambda: asyncio.run(job.run(work, 60)), daemon=True).start()
started.wait()
"""


def test_a_query_is_stopped_and_waited_for_when_the_process_exits():
    process = subprocess.run([sys.executable, "-c", EXITS_DURING_A_QUERY], capture_output=True, text=True, timeout=30)
    assert (process.returncode, process.stdout) == (0, "ended\n")
