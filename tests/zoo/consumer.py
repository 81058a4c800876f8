"""Queue consumers. The first argument chooses one."""

import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import work

BROKERS, QUEUE = os.environ["BROKERS"], os.environ["QUEUE"]


def ready():
    print("ready", flush=True)


def from_redis(batch=1, do=work.do):
    import redis

    connection = redis.Redis(BROKERS)
    ready()
    while True:
        messages = [connection.brpop(QUEUE)[1]]
        if batch > 1:
            messages += connection.rpop(QUEUE, batch - 1) or []
        for message in messages:
            do(message.decode())


def from_rabbitmq(queue=QUEUE, auto_ack=False, prefetch=10):
    import pika

    channel = pika.BlockingConnection(pika.ConnectionParameters(BROKERS)).channel()
    channel.queue_declare(queue)
    channel.basic_qos(prefetch_count=prefetch)
    ready()
    for delivery, _, body in channel.consume(queue, auto_ack=auto_ack):
        work.do(body.decode())
        if not auto_ack:
            channel.basic_ack(delivery.delivery_tag)


def from_mosquitto(qos, wakes_every=1):
    from paho.mqtt.client import Client

    client = Client()
    client.on_message = lambda _client, _data, message: work.do(message.payload.decode())
    client.connect(BROKERS)
    client.subscribe(QUEUE, qos)
    ready()
    client.loop_forever(timeout=wakes_every)


def from_postgres():
    import psycopg2

    connection = psycopg2.connect(host=BROKERS, user="postgres")
    connection.autocommit = True
    cursor = connection.cursor()
    ready()
    while True:
        cursor.execute(
            "delete from jobs where id = (select min(id) from jobs where queue = %s) returning body", [QUEUE]
        )
        if job := cursor.fetchone():
            work.do(job[0])
        else:
            time.sleep(0.2)


def into_one_worker():
    """The worker's next message is always waiting in its pipe, so under a backlog it never waits."""
    pool, room = ProcessPoolExecutor(1), threading.Semaphore(3)

    def hand_over(message):
        room.acquire()
        pool.submit(work.do, message).add_done_callback(lambda _: room.release())

    from_redis(do=hand_over)


def processes(*targets):
    import pika  # noqa: F401
    import redis  # noqa: F401

    for target in targets:
        multiprocessing.Process(target=target).start()


def with_health_thread():
    class Health(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")

    threading.Thread(target=HTTPServer(("", 8080), Health).serve_forever).start()
    from_redis()


CONSUMERS = {
    "redis": from_redis,
    "redis-batch": lambda: from_redis(batch=16),
    "redis-one-worker": into_one_worker,
    "redis-processes": lambda: processes(*[from_redis] * 3),
    "redis-health": with_health_thread,
    "amqp": from_rabbitmq,
    "amqp-unlimited": lambda: from_rabbitmq(prefetch=0),
    "amqp-no-ack": lambda: from_rabbitmq(auto_ack=True),
    "amqp-shards": lambda: processes(from_rabbitmq, lambda: from_rabbitmq(QUEUE + "b")),
    "mqtt": lambda: from_mosquitto(qos=1),
    "mqtt-no-ack": lambda: from_mosquitto(qos=0),
    "mqtt-timer": lambda: from_mosquitto(qos=1, wakes_every=0.005),
    "postgres": from_postgres,
}
CONSUMERS[sys.argv[1]]()
