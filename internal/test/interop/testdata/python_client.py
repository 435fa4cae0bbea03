"""Drives the Python package rocketmq for python_test.go.

    python_client.py consume NAME_SERVER GROUP TOPIC TAGS   prints each message that it gets, until its input ends
    python_client.py send NAME_SERVER GROUP TOPIC           sends each line of its input: a list of messages

A message is a JSON object. A list of more than one is sent as a batch.
"""

import json
import os
import sys
import threading

from rocketmq.client import Message, Producer, PushConsumer


def consume(name_server, group, topic, tags):
    printing = threading.Lock()

    def report(message):
        fields = {
            "body": message.body,
            "tag": message.tags,
            "key": message.keys,
            "color": message.get_property("color"),
        }
        with printing:
            print(json.dumps({name: value.decode() for name, value in fields.items()}), flush=True)

    consumer = PushConsumer(group)
    consumer.set_namesrv_addr(name_server)
    consumer.set_instance_name("python-%d" % os.getpid())
    consumer.subscribe(topic, report, tags)
    consumer.start()
    sys.stdin.read()
    consumer.shutdown()
    return consumer


def to_message(topic, fields):
    message = Message(topic)
    message.set_body(fields["body"])
    message.set_tags(fields["tag"])
    message.set_keys(fields["key"])
    message.set_property("color", fields["color"])
    return message


def send(name_server, group, topic):
    producer = Producer(group)
    producer.set_namesrv_addr(name_server)
    producer.start()
    for line in sys.stdin:
        messages = [to_message(topic, fields) for fields in json.loads(line)]
        if len(messages) == 1:
            producer.send_sync(messages[0])
        else:
            producer.send_batch(messages)
    producer.shutdown()
    return producer


client = {"consume": consume, "send": send}[sys.argv[1]](*sys.argv[2:])
os._exit(0)  # before the client's destructor, which would shut it down a second time
