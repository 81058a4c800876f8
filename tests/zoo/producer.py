"""Sends each line of its input, `PROTOCOL QUEUE BODY`, to the brokers on this host."""

import functools
import json
import socket
import sys
import uuid

import celery
import pika
import psycopg2
import redis
from paho.mqtt.client import Client

REDIS = redis.Redis("127.0.0.1")
RABBITMQ = pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", heartbeat=0)).channel()
MOSQUITTO = Client()
MOSQUITTO.connect("127.0.0.1")
MOSQUITTO.loop_start()
NATS = socket.create_connection(("127.0.0.1", 4222))
NATS.sendall(b'CONNECT {"verbose":false}\r\n')
POSTGRES = psycopg2.connect(host="127.0.0.1", user="postgres")
POSTGRES.autocommit = True
POSTGRES.cursor().execute("create unlogged table jobs (id serial primary key, queue text, body text)")


@functools.cache
def celery_app(broker):
    # A broker on a full machine can take longer than the usual 4 s.
    return celery.Celery(broker=broker, changes={"broker_connection_timeout": 60})


def to_sidekiq(queue, body):
    job = {"class": "Job", "args": [body], "queue": queue, "jid": uuid.uuid4().hex[:24], "retry": False}
    REDIS.lpush(f"queue:{queue}", json.dumps(job))


SENDERS = {
    "redis": REDIS.lpush,
    "amqp": lambda queue, body: RABBITMQ.basic_publish("", queue, body),
    "mqtt": lambda queue, body: MOSQUITTO.publish(queue, body, qos=1),
    "nats": lambda queue, body: NATS.sendall(f"PUB {queue} done {len(body)}\r\n{body}\r\n".encode()),
    "postgres": lambda *row: POSTGRES.cursor().execute("insert into jobs (queue, body) values (%s, %s)", row),
    "sidekiq": to_sidekiq,
    "celery-redis": lambda queue, body: celery_app("redis://127.0.0.1").send_task("do", [body], queue=queue),
    "celery-amqp": lambda queue, body: celery_app("amqp://127.0.0.1").send_task("do", [body], queue=queue),
}
SENDERS["celery-amqp"]("nobody", "ok")
print("ready", flush=True)
for line in sys.stdin:
    protocol, queue, body = line.rstrip().split(" ", 2)
    SENDERS[protocol](queue, body)
