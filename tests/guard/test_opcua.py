import json
import shutil
import subprocess
from pathlib import Path

import pytest
from asyncua import ua
from asyncua.sync import Client
from pymodbus.client import ModbusTcpClient

from specks.guard.handshake import GuardStatus
from specks.guard.verdicts import Fault, Verdict

NODE_CLIENT = Path(__file__).with_name("opcua_client")
OPC_UA = "[opcua]\nlisten = '127.0.0.1:0'\n"
ASKS = "deadline_ms = 9000\ngo_ms = 60000\nrequests_from = 'opcua'"


@pytest.fixture
def node_opcua(tmp_path):
    if not (shutil.which("node") and (NODE_CLIENT / "node_modules").exists()):
        pytest.skip(f"needs Node.js, and `npm install` in {NODE_CLIENT}")
    processes = []

    def begin(address):
        command = ["node", NODE_CLIENT / "plc.js", f"opc.tcp://{address}", tmp_path / "client"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(process := subprocess.Popen(command, encoding="utf-8", **pipes))

        def call(*words):
            print(json.dumps(words), file=process.stdin, flush=True)
            return json.loads(next(line for line in process.stdout if line.startswith("= "))[2:])

        return call

    yield begin
    for process in processes:
        with process:
            process.kill()


def test_node_opcua_asks_only_once_it_is_trusted_and_only_encrypted(
    start, frames, node_opcua, tmp_path
):
    live, _ = start(frames.dirty, frames.clean, top=ASKS, page=f"{OPC_UA}certificates = 'pki'")
    plc, folder = node_opcua(live.opcua), tmp_path / "pki"
    assert "BadCertificateUntrusted" in plc("connect", "SignAndEncrypt", "Basic256Sha256")
    (certificate,) = (folder / "rejected").iterdir()
    certificate = certificate.rename(folder / "read-only/plc.der")
    assert plc("connect", "SignAndEncrypt", "Aes128_Sha256_RsaOaep") == "connected"
    assert plc("write", {"request": 1}) == ["BadUserAccessDenied"]
    assert list(plc("when", "ready")) == list(GuardStatus._fields)

    certificate.rename(folder / "trusted/plc.der")
    assert plc("connect", "None", "None") != "connected"
    assert plc("connect", "Sign", "Basic256Sha256") != "connected"
    assert plc("connect", "SignAndEncrypt", "Aes256_Sha256_RsaPss") == "connected"
    answers = []
    for number, part_id in enumerate(["部品-1", "B", "C" * 33], 1):
        plc("write", {"request": 0})
        plc("when", "ready")
        assert plc("write", {"request": number, "part_id": part_id}) == ["Good"] * 2
        answers.append(GuardStatus(**plc("when", "verdict")))
    assert [(*each[:3], each.fault, each.part_id) for each in answers] == [
        (False, Verdict.REJECT, 1, Fault.NONE, "部品-1"),
        (True, Verdict.PASS, 2, Fault.NONE, "B"),
        (False, Verdict.FAULT, 3, Fault.BAD_PART_ID, ""),
    ]
    plc("write", {"confirm": True})
    assert (answers[-1].alarm, plc("status")["alarm"]) == (True, False)


def write(client, **values):
    nodes = [client.get_node_from_string(f"ns=2;s=Commands.{name}") for name in values]
    client.write_values(nodes, [ua.UInt16(v) if type(v) is int else v for v in values.values()])


def test_a_write_counts_whole_or_not_at_all_and_a_new_session_inherits_no_pass(start, frames):
    live, modbus = start(frames.clean, top=ASKS, page=OPC_UA)
    with ModbusTcpClient(live.plc.host, port=live.plc.port) as other:
        assert other.write_register(0, 1).exception_code == 1
    with Client(f"opc.tcp://{live.opcua}", 20) as plc:
        with pytest.raises(ua.uaerrors.BadTypeMismatch):
            write(plc, product=ua.Int32(5), request=1)
        with pytest.raises(ua.uaerrors.BadNotWritable):
            plc.get_node_from_string("ns=2;s=Status.go").write_value(True)
        assert modbus.wait_for("ready").verdict == Verdict.NONE
        write(plc, request=1, part_id="A")
        assert modbus.wait_for("verdict").go
        write(plc, request=1, part_id="A")
        assert plc.get_node_from_string("ns=2;s=Status.go").read_value()
    with Client(f"opc.tcp://{live.opcua}", 20) as restarted:
        write(restarted, request=1)
    assert (modbus.status().go, modbus.status().fault) == (0, Fault.STALE_REQUEST)


def test_beside_modbus_opc_ua_only_reads(start, frames):
    live, modbus = start(frames.clean, page=OPC_UA)
    with Client(f"opc.tcp://{live.opcua}", 20) as scada:
        for command in ({"request": 1}, {"confirm": True}, {"product": 1}):
            with pytest.raises(ua.uaerrors.BadUserAccessDenied):
                write(scada, **command)
        modbus.ask(part_id="M-1")
        assert scada.get_node_from_string("ns=2;s=Status.part_id").read_value() == "M-1"
