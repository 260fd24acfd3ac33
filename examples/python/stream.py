"""Streams scans in columns, and goes on after an outage with nothing stored twice."""

import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import grpc
from penstock.v1 import points_pb2 as pb
from penstock.v1.points_pb2_grpc import PointServiceStub

SCANS = 1000
SESSION = str(uuid.uuid4())


def scans(first: int) -> Iterator[pb.PushRequest]:
    for n in range(first, SCANS):
        columns = pb.Columns(
            names=["pump2/flow", "pump2/level"] if n == first else [],  # each call has its own table of names
            items=[0, 1],
            values=pb.Values(doubles=[n / 10, 0.7]),
            times_ns=[(1772352000 + n) * 10**9],
        )
        yield pb.PushRequest(columns=columns, session=SESSION, batch=n + 1)


def push(node: PointServiceStub, token: str) -> None:
    accepted = 0
    while accepted < SCANS:
        first = accepted
        try:
            for answer in node.PushStream(scans(first), metadata=[("authorization", "Bearer " + token)]):
                accepted = first + answer.requests
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(1)
    print(accepted, "scans accepted")


tls = grpc.ssl_channel_credentials(Path("ca.pem").read_bytes())
with grpc.secure_channel(os.environ["NODE"], tls) as channel:
    push(PointServiceStub(channel), os.environ["TOKEN"])
