"""Decodes messages with clients that share no code with Penstock.

Reads a JSON list of jobs, and prints the decoded messages of each. Floats
become the hex of their bits, so that nothing is lost on the way back.
"""

import base64
import datetime
import decimal
import io
import json
import math
import struct
import sys
from collections.abc import Callable
from typing import Any

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Job = dict[str, Any]
Decoder = Callable[[bytes], Any]


def plain_json(_: Job) -> Decoder:
    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not JSON")

    return lambda data: json.loads(data, parse_constant=refuse)


def single_object(job: Job) -> Decoder:
    schema = fastavro.parse_schema(json.loads(job["schema"]))
    canonical = fastavro.schema.to_parsing_canonical_form(schema)
    header = b"\xc3\x01" + bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))

    def decode(data: bytes) -> Any:
        stream = io.BytesIO(data)
        assert stream.read(len(header)) == header, "wrong header"
        record = fastavro.schemaless_reader(stream, schema)
        assert not stream.read(), "bytes follow the record"
        return record

    return decode


def registry(job: Job) -> Decoder:
    """Also registers, looks up and is refused, to show that the fake registry suits this client."""
    client = SchemaRegistryClient({"url": job["url"], "basic.auth.user.info": job["login"]})
    context = SerializationContext("plant", MessageField.VALUE)
    latest = client.get_latest_version("plant-value")
    assert json.loads(latest.schema.schema_str) == json.loads(job["schema"])
    assert client.lookup_schema("plant-value", Schema(job["schema"], "AVRO")).schema_id == latest.schema_id
    try:
        client.register_schema("plant-value", Schema('"int"', "AVRO"))
        raise AssertionError("an incompatible schema was accepted")
    except SchemaRegistryError as error:
        assert error.http_status_code == 409, error
    deserialize = AvroDeserializer(client)
    other = SerializationContext("other", MessageField.VALUE)
    assert deserialize(AvroSerializer(client, '"string"')("text", other), other) == "text"
    return lambda data: deserialize(data, context)


def kura(_: Job) -> Decoder:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="kura.proto", syntax="proto2")
    messages = {
        "Metric": "1 name string required, 2 type int32 required, 3 double double, 4 float float, 5 long int64, "
        "6 int int32, 7 bool bool, 8 string string, 9 bytes bytes",
        "Position": "1 latitude double required, 2 longitude double required, 3 altitude double, 4 precision double, "
        "5 heading double, 6 speed double, 7 timestamp int64, 8 satellites int32, 9 status int32",
        "Payload": "1 timestamp int64, 2 position Position, 5000 metric Metric repeated, 5001 body bytes",
    }
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, member, kind, *label in map(str.split, fields.split(",")):
            added = message.field.add(name=member, number=int(number))
            added.label = field.Label.Value("LABEL_" + (label or ["optional"])[0].upper())
            if kind in messages:
                added.type, added.type_name = field.TYPE_MESSAGE, "." + kind
            else:
                added.type = field.Type.Value("TYPE_" + kind.upper())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    payload = message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))

    def members(value: Any) -> Any:
        if not hasattr(value, "ListFields"):
            return value
        return {f.name: [members(e) for e in v] if f.is_repeated else members(v) for f, v in value.ListFields()}

    def decode(data: bytes) -> Any:
        message = payload.FromString(data)
        assert message.IsInitialized(), "a required field is missing"
        assert message.SerializeToString() == data, "protobuf writes this differently"
        return members(message)

    return decode


def portable(value: Any) -> Any:
    match value:
        case float():
            return "NaN" if math.isnan(value) else struct.pack(">d", value).hex()
        case decimal.Decimal():
            return int(value) if value == int(value) else portable(float(value))
        case bytes():
            return base64.b64encode(value).decode()
        case datetime.date():
            return value.isoformat()
        case list():
            return [portable(element) for element in value]
        case dict():
            return {key: portable(member) for key, member in value.items()}
    return value


def main() -> None:
    decoders = {"json": plain_json, "single_object": single_object, "registry": registry, "kura": kura}
    results = []
    for job in json.load(sys.stdin):
        decode = decoders[job["decoder"]](job)
        results.append([portable(decode(base64.b64decode(message))) for message in job["messages"]])
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
