"""A Celery application."""

import os
import sys

import work
from celery import Celery, signals

app = Celery(broker=os.environ["BROKER_URL"])
app.conf.update(task_default_queue=os.environ["QUEUE"], worker_enable_remote_control=False)
app.task(name="do")(work.do)
signals.worker_ready.connect(lambda **_: print("ready", file=sys.__stdout__, flush=True), weak=False)
