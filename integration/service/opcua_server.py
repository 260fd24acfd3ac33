"""An OPC UA server for tests, built on asyncua. A second port takes orders as lines of JSON."""

import argparse
import asyncio
import gc
import json
import logging
import math
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.monitored_item_service import MonitoredItemService
from asyncua.server.user_managers import UserManager
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

NAMESPACE = 2
APPLICATION = "urn:test:server"
THEN = datetime(2026, 3, 1, 8, 0, 0, 250001, tzinfo=UTC)
V = ua.VariantType

SCALARS: dict[ua.VariantType, Any] = {
    V.Boolean: True,
    V.SByte: -128,
    V.Byte: 255,
    V.Int16: -32768,
    V.UInt16: 65535,
    V.Int32: -(2**31),
    V.UInt32: 2**32 - 1,
    V.Int64: -(2**63),
    V.UInt64: 2**64 - 1,
    V.Float: 0.1,
    V.Double: 0.1,
    V.String: "größer",
    V.DateTime: THEN,
    V.ByteString: b"\x00\xff",
    V.Guid: uuid.UUID("01020304-0506-0708-090a-0b0c0d0e0f10"),
    V.XmlElement: ua.XmlElement("<a/>"),
    V.NodeId: ua.NodeId("x", 2),
    V.StatusCode: ua.StatusCode(ua.StatusCodes.BadTimeout),
    V.QualifiedName: ua.QualifiedName("x", 2),
    V.LocalizedText: ua.LocalizedText("Ein", "de"),
}

ODDITIES: dict[str, ua.Variant] = {
    "Null": ua.Variant(None, V.Null),
    "NaN": ua.Variant(math.nan, V.Double),
    "MinusZero": ua.Variant(-0.0, V.Double),
    "Empty": ua.Variant([], V.Int16, is_array=True),
    "Long": ua.Variant([7] * 70_000, V.Byte),
    "Matrix": ua.Variant([[1, 2, 3], [4, 5, 6]], V.Int32),
    "NoTime": ua.Variant(datetime(1601, 1, 1, tzinfo=UTC), V.DateTime),
    "FarTime": ua.Variant(datetime(2500, 1, 1, tzinfo=UTC), V.DateTime),
    "Structure": ua.Variant(ua.Range(0.0, 1.0), V.ExtensionObject),
}


class Users(UserManager):
    def get_user(
        self, iserver: Any, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> User | None:
        return User(role=UserRole.User) if username is None or (username, password) == ("ann", "sécret") else None


async def check_client(certificate: x509.Certificate, description: ua.ApplicationDescription) -> None:
    """Admits the certificates in the file trusted.der, under their own URI."""
    trusted = Path("trusted.der")
    if not trusted.exists() or certificate.public_bytes(Encoding.DER) not in trusted.read_bytes():
        raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    if description.ApplicationUri not in names.get_values_for_type(x509.UniformResourceIdentifier):
        raise ServiceError(ua.StatusCodes.BadCertificateUriInvalid)


def enforce(per_subscription: int, per_call: int) -> None:
    """Gives the server limits that it does not state, which asyncua has no settings for."""
    create = MonitoredItemService.create_monitored_items

    async def limited(
        self: MonitoredItemService, params: ua.CreateMonitoredItemsParameters
    ) -> list[ua.MonitoredItemCreateResult]:
        if len(params.ItemsToCreate) > per_call:
            raise ServiceError(ua.StatusCodes.BadTooManyOperations)
        room = per_subscription - len(self._monitored_items)
        refused = params.ItemsToCreate[room:]
        params.ItemsToCreate = params.ItemsToCreate[:room]
        full = ua.StatusCode(ua.StatusCodes.BadTooManyMonitoredItems)
        return await create(self, params) + [ua.MonitoredItemCreateResult(StatusCode=full) for _ in refused]

    MonitoredItemService.create_monitored_items = limited


class Plant:
    """The address space. A node's string id is its path, with dots."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.folders = {"": server.nodes.objects}

    async def add(self, path: str, value: ua.Variant, units: str = "") -> None:
        parent, _, name = path.rpartition(".")
        folder = await self.folder(parent)
        node = await folder.add_variable(ua.NodeId(path, NAMESPACE), ua.QualifiedName(name, NAMESPACE), value)
        await self.server.write_attribute_value(node.nodeid, ua.DataValue(value, SourceTimestamp=THEN))
        if units:
            information = ua.EUInformation(DisplayName=ua.LocalizedText(units))
            await node.add_property(ua.NodeId(path + "#units", NAMESPACE), "0:EngineeringUnits", information)

    async def folder(self, path: str) -> Any:
        if path not in self.folders:
            parent, _, name = path.rpartition(".")
            above = await self.folder(parent)
            self.folders[path] = await above.add_folder(ua.NodeId(path, NAMESPACE), ua.QualifiedName(name, NAMESPACE))
        return self.folders[path]

    async def fill(self, tags: int) -> None:
        for kind, value in SCALARS.items():
            await self.add(f"Types.{kind.name}", ua.Variant(value, kind))
            await self.add(f"Types.Arrays.{kind.name}", ua.Variant([value, value], kind))
        for name, variant in ODDITIES.items():
            await self.add(f"Types.{name}", variant)
        await self.add("Pump.Flow", ua.Variant(0.0), "m³/h")
        await self.add("Pump.In/Out", ua.Variant(0.0))
        await self.add("Pump.State", ua.Variant("off"))
        await self.folders["Pump"].add_reference(
            self.folders["Pump"].nodeid, ua.ObjectIds.Organizes, bidirectional=False
        )
        for number in (1, 2):
            await (await self.folder("Twins")).add_variable(ua.NodeId(number, NAMESPACE), "2:Twin", float(number))
        for tag in range(tags):
            await self.add(f"Tags.G{tag // 100}.T{tag}", ua.Variant(0.0))

    async def obey(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Writes each order's value, and first adds its node if that is new."""
        for order in json.loads(await reader.readline() or "[]"):
            raw = order["Value"]
            if raw is None:
                value = ua.Variant([], V.Double, Dimensions=[0, 0], is_array=True)
            else:
                value = ua.Variant(raw if isinstance(raw, str) else float(raw))
            node = ua.NodeId(order["Node"], NAMESPACE)
            if node not in self.server.iserver.aspace:
                await self.add(order["Node"], value)
            stamped = ua.DataValue(value, ua.StatusCode(order["Status"]), SourceTimestamp=datetime.now(UTC))
            await self.server.write_attribute_value(node, stamped)
        writer.write(b"done\n")
        writer.close()


async def main() -> None:
    parser = argparse.ArgumentParser()
    for flag in ("--port", "--orders", "--tags", "--per-subscription", "--per-call"):
        parser.add_argument(flag, type=int, default=0)
    parser.add_argument("--secure", action="store_true")
    options = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)

    server = Server(user_manager=Users())
    await server.init()
    await server.set_application_uri(APPLICATION)
    await server.register_namespace("urn:test:plant")
    server.set_endpoint(f"opc.tcp://127.0.0.1:{options.port}/plant")
    if options.secure:
        key, cert = Path("key.pem"), Path("server.der")
        uses = [ExtendedKeyUsageOID.SERVER_AUTH]
        await setup_self_signed_certificate(key, cert, APPLICATION, "localhost", uses, {"organizationName": "Test"})
        await server.load_certificate(cert)
        await server.load_private_key(key)
        server.set_certificate_validator(check_client)
        server.set_security_policy(list(ua.SecurityPolicyType))
    else:
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    if options.per_subscription:
        enforce(options.per_subscription, options.per_call)
    plant = Plant(server)
    await plant.fill(options.tags)
    async with server, await asyncio.start_server(plant.obey, "127.0.0.1", options.orders, limit=1 << 26) as orders:
        await orders.serve_forever()


if __name__ == "__main__":
    gc.disable()  # it would spend much of a short life scanning the address space
    asyncio.run(main())
