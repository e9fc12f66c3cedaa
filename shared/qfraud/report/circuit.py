"""A circuit as a diagram in SVG. Its colours come from the page's style sheet."""

from collections.abc import Iterator

from qfraud.circuits import Circuit, Gate
from qfraud.model_api.plan import Plan
from qfraud.model_api.spec import model_spec
from qfraud.report.document import Drawing

_MOST_COLUMNS = 120
_WIDEST_TO_FIT = 1800
_STEP, _ROW, _MARGIN = 42, 38, 32
_CONTROLS = {"CNOT": 1, "CZ": 2, "CRX": 1, "CRY": 1, "CRZ": 1, "CSWAP": 1, "Toffoli": 2}
_LABELS = {"Hadamard": "H", "CNOT": "X", "Toffoli": "X", "SWAP": "⇅", "CSWAP": "⇅", "MultiRZ": "ZZ"}


def circuit_of(plan: Plan) -> tuple[str, Drawing]:
    """A caption, and the diagram."""
    circuit = model_spec(plan.model).circuit(plan)
    drawing, shown = draw(circuit)
    caption = f"{circuit.wires} qubits and {len(circuit.gates):,} gates"
    if shown < len(circuit.gates):
        caption += f", of which {shown:,} are drawn"
    caption += ". Orange parts read the data, blue gates are trained, and green marks the readout."
    return f"{caption} {model_spec(plan.model).circuit_note}".strip(), drawing


def draw(circuit: Circuit) -> tuple[Drawing, int]:
    """With the number of gates that fit."""
    loaded = circuit.amplitude_wires
    free = [int(wire < loaded) for wire in range(circuit.wires)]  # each wire's next column
    parts, shown = [_box(0, 0, "|x⟩", "input", loaded)] if loaded else [], 0
    for gate in circuit.gates:
        span = slice(min(gate.wires), max(gate.wires) + 1)
        if (column := max(free[span])) >= _MOST_COLUMNS:
            break
        free[span] = [column + 1] * len(free[span])
        parts += _gate(gate, column)
        shown += 1
    end = max(free)
    if shown < len(circuit.gates):
        parts += [_box(end, wire, "…", "fixed") for wire in range(circuit.wires)]
        end += 1
    parts += [_box(end, wire, "⟨Z⟩", "readout") for wire in circuit.measured_wires]
    width, height = _x(end) + _STEP // 2, _ROW * circuit.wires
    wires = [
        f'<text x="10" y="{_y(wire)}">q{wire}</text><path d="M26 {_y(wire)}H{_x(end)}"/>'
        for wire in range(circuit.wires)
    ]
    # It shrinks a little if that may fit it into its card, and beyond that it scrolls.
    least = width * (0.6 if width < _WIDEST_TO_FIT else 0.8)
    size = f'viewBox="0 0 {width} {height}" style="max-width:{width}px;min-width:{least:.0f}px"'
    size += ' role="img" aria-label="The circuit"'
    return Drawing(f'<svg class="circuit" {size}>{"".join(wires + parts)}</svg>'), shown


def _gate(gate: Gate, column: int) -> Iterator[str]:
    x, controls = _x(column), _CONTROLS.get(gate.name, 0)
    if len(gate.wires) > 1:
        yield f'<path class="link" d="M{x} {_y(min(gate.wires))}V{_y(max(gate.wires))}"/>'
    for wire in gate.wires[:controls]:
        yield f'<circle cx="{x}" cy="{_y(wire)}" r="4"/>'
    name = gate.name.removeprefix("C").removeprefix("Ising").removeprefix("Pauli")
    kind = gate.angle.source if gate.angle else "fixed"
    for wire in gate.wires[controls:]:
        yield _box(column, wire, _LABELS.get(gate.name, name), kind)


def _box(column: int, wire: int, label: str, kind: str, wires: int = 1) -> str:
    x, y, height = _x(column), _y(wire), _ROW * (wires - 1) + 26
    return (
        f'<rect class="{kind}" x="{x - 16}" y="{y - 13}" width="32" height="{height}" rx="6"/>'
        f'<text x="{x}" y="{y - 13 + height // 2}">{label}</text>'
    )


def _x(column: int) -> int:
    return _MARGIN + _STEP * column + _STEP // 2


def _y(wire: int) -> int:
    return _ROW * wire + _ROW // 2
