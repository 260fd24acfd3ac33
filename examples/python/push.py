"""Pushes two points, and returns once they are on the node's disk."""

import os
from pathlib import Path

import grpc
from penstock.v1 import points_pb2 as pb
from penstock.v1.points_pb2_grpc import PointServiceStub

tls = grpc.ssl_channel_credentials(Path("ca.pem").read_bytes())
login = [("authorization", "Bearer " + os.environ["TOKEN"])]
points: list[pb.Point] = [
    pb.Point(item="pump1/flow", double_value=12.5),
    pb.Point(item="pump1/mode", string_value="auto"),
]
with grpc.secure_channel(os.environ["NODE"], tls) as channel:
    answer: pb.PushResponse = PointServiceStub(channel).Push(pb.PushRequest(points=points), metadata=login)
print(answer.points, "points accepted")
