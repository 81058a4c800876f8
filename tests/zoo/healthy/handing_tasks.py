"""A Celery task that uploads each row through a thread pool. Run as a program, it sends that task."""

import os
import sys

from celery import Celery, signals

app = Celery(broker=f"redis://{os.environ.get('BROKERS', '127.0.0.1')}")
app.conf.update(task_default_queue="handing", worker_enable_remote_control=False)
signals.worker_ready.connect(lambda **_: print("ready", file=sys.__stdout__, flush=True), weak=False)


@app.task(name="upload")
def upload():
    # Its threads would not outlive the fork of the worker.
    import handing_service

    handing_service.upload_rows()


if __name__ == "__main__":
    app.send_task("upload")
