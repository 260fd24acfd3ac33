"""Talks to the broker with paho-mqtt over each transport and version, and prints what comes back."""

import itertools
import queue
import sys

from paho.mqtt import client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

PATIENCE = 60


def exchange(scheme, port, version, ca, token):
    transport = "websockets" if scheme.startswith("ws") else "tcp"
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=version, transport=transport)
    client.username_pw_set("admin", token)
    if scheme in ("tls", "wss"):
        client.tls_set(ca)
    events = queue.Queue()
    client.on_connect = lambda _client, _data, _flags, code, _properties: events.put(code)
    client.on_subscribe = lambda _client, _data, _id, codes, _properties: events.put(codes[0])
    client.on_message = lambda _client, _data, message: events.put(message)
    client.connect("127.0.0.1", port)
    client.loop_start()
    assert events.get(timeout=PATIENCE) == 0
    topic = f"paho/{scheme}/{int(version)}"
    client.subscribe(topic + "/#", qos=2)
    assert events.get(timeout=PATIENCE) == 2

    properties = None
    if version == mqtt.MQTTv5:
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = ("unit", "°C")
    payload = bytes(range(256)) * 1000
    for qos in range(3):
        client.publish(topic, payload, qos, properties=properties).wait_for_publish(PATIENCE)
        message = events.get(timeout=PATIENCE)
        assert (message.payload, message.qos) == (payload, qos)
    print(message.topic, *getattr(message.properties, "UserProperty", []))
    client.disconnect()
    client.loop_stop()


def main(ca, token, *urls):
    for url, version in itertools.product(urls, (mqtt.MQTTv311, mqtt.MQTTv5)):
        exchange(url.split(":")[0], int(url.rsplit(":", 1)[1]), version, ca, token)


main(*sys.argv[1:])
