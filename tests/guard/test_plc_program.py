"""The Structured Text in deploy/ is parsed by blark, and then run against a station."""

import operator
from pathlib import Path
from types import SimpleNamespace

import pytest
from blark import transform as st
from blark.parse import parse_source_code
from pymodbus.client import ModbusTcpClient
from support import eventually

PROGRAM = Path(__file__).parents[2] / "deploy/AskSpecks.st"
OPERATORS = {
    "AND": operator.and_,
    "OR": operator.or_,
    "=": operator.eq,
    "<>": operator.ne,
    "+": operator.add,
    "*": operator.mul,
    "MOD": operator.mod,
}


class Plc:
    """Runs as much of the language as the block uses. Its clock moves only when a test says so."""

    def __init__(self, block):
        self.body, self.now_ms, self.values = block.body, 0, {}
        for item in (item for section in block.declarations for item in section.items):
            if isinstance(item, st.ArrayVariableInitDeclaration):
                start = [0] * (self.value(item.init.spec.subranges[0].stop) + 1)
            elif item.init.spec.type == "TON":
                start = SimpleNamespace(since_ms=0, Q=False)
            else:
                start = self.value(item.init.value) if item.init.value else 0
            self.values[str(item.variables[0])] = start

    def value(self, node):
        match node:
            case st.Boolean():
                return node.value == "TRUE"
            case st.Integer():
                return int(node.value)
            case st.Duration():
                return 1000 * int(node.seconds or 0) + int(node.milliseconds or 0)
            case st.MultiElementVariable(elements=[st.SubscriptList(subscripts=[index])]):
                return self.value(node.name)[self.value(index)]
            case st.MultiElementVariable(elements=[st.FieldSelector(field=field)]):
                return getattr(self.value(node.name), str(field))
            case st.SimpleVariable():
                return self.values[node.name]
            case st.ParenthesizedExpression():
                return self.value(node.expr)
            case st.UnaryOperation(op="NOT"):
                return not self.value(node.expr)
            case st.BinaryOperation():
                return OPERATORS[node.op](self.value(node.left), self.value(node.right))
            case st.FunctionCall() if str(node.name).endswith("_TO_UINT"):
                return int(self.value(node.parameters[0].value))
        raise NotImplementedError(node)

    def run(self, body):
        for node in body.statements:
            match node:
                case st.AssignmentStatement(variables=[st.MultiElementVariable() as target]):
                    index = self.value(target.elements[0].subscripts[0])
                    self.value(target.name)[index] = self.value(node.expression)
                case st.AssignmentStatement(variables=[target]) if target.name in self.values:
                    self.values[target.name] = self.value(node.expression)
                case st.IfStatement(else_ifs=[], else_clause=None):
                    if self.value(node.if_expression):
                        self.run(node.statements)
                case st.ForStatement(step=None):
                    for index in range(self.value(node.from_), self.value(node.to) + 1):
                        self.values[node.control.name] = index
                        self.run(node.statements)
                case st.FunctionCallStatement():
                    timer = self.value(node.name)
                    given = {str(each.name): self.value(each.value) for each in node.parameters}
                    timer.since_ms = timer.since_ms if given["IN"] else self.now_ms
                    timer.Q = self.now_ms - timer.since_ms >= given["PT"]
                case _:
                    raise NotImplementedError(node)

    def scan(self, **inputs):
        self.values |= inputs
        self.run(self.body)
        return "stop" if self.values["Stop"] else "go" if self.values["MayGo"] else None


@pytest.fixture(scope="module")
def block():
    parsed = parse_source_code(PROGRAM.read_text())
    assert parsed.exception is None
    return parsed.transform().items[0]


def test_the_block_goes_on_a_pass_alone_and_sends_its_product_and_id(
    block, start, station_model, frames
):
    products = "".join(f"[[products]]\nnumber = {n}\nmodel = '{station_model}'\n" for n in (1, 2))
    live, _ = start(frames.clean, frames.dirty, top=f"deadline_ms = 9000\n{products}")
    plc, outcomes = Plc(block), []
    with ModbusTcpClient(live.plc.host, port=live.plc.port) as link:

        def scan(**inputs):
            outcome = plc.scan(Status=link.read_input_registers(0, count=26).registers, **inputs)
            link.write_registers(100, plc.values["Command"])
            return outcome

        for product, part_id in ((1, b"A" * 32), (2, b"ODD\0AAAA"), (2, b"EVEN\0AAA")):
            plc.scan(Ask=False, Product=product, PartId=list(part_id.ljust(32, b"A")))
            outcomes.append(eventually(lambda: scan(Ask=True)))
    assert outcomes == ["go", "stop", "go"]
    assert [(each.product, each.part_id) for each in live.station.recorder.database.entries()] == [
        (1, "A" * 32),
        (2, "ODD"),
        (2, "EVEN"),
    ]


@pytest.mark.parametrize(
    ("register", "word", "later_ms", "outcome"),
    [
        (0, 1, 0, "go"),
        (0, 0, 0, None),  # The pass has run out.
        (2, 9, 0, None),  # It answers another request.
        (2, 9, 1000, "stop"),
        (3, 1, 300, "stop"),  # The heartbeat stands still.
        (9, 4, 0, "stop"),
        (25, 65, 0, "stop"),
    ],
)
def test_the_block_trusts_no_pass_that_is_old_or_for_something_else(
    block, register, word, later_ms, outcome
):
    plc, ready, passed = Plc(block), [0, 0, 0, 1, 1] + [0] * 21, [1, 1, 1, 2] + [0] * 22
    plc.scan(Ask=True, Status=ready)
    passed[register], plc.now_ms = word, later_ms
    assert plc.scan(Status=passed) == outcome
