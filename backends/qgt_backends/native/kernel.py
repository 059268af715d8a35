"""Compiled: the one entry point, which takes a range of rows through a program tile by tile."""

from typing import Any

from qgt_backends.native import packs as p
from qgt_backends.native.coefficients import drain, fill
from qgt_backends.native.compiling import helper, kernel
from qgt_backends.native.instructions import backward, forward, measure, unmeasure
from qgt_backends.native.program import ALWAYS


@helper
def _locate(
    layout: Any, axes: int, groups: int, index: Any, distance: int, starts: Any, lanes: int
) -> None:
    """Move `index` on by `distance` rows, and write where each group's data for it starts."""
    for axis in range(axes - 1, -1, -1):
        index[axis] += distance
        if index[axis] < layout[axis]:
            break
        distance, index[axis] = index[axis] // layout[axis], index[axis] % layout[axis]
    for group in range(groups):
        strides = p.at(layout, (group + 1) * (axes + 1))
        start = strides[axes]
        for axis in range(axes):
            start += index[axis] * strides[axis]
        starts[group * lanes] = start


@helper
def _run_on(before: Any, after: Any, stride: int, lanes: int) -> None:
    """Write the places that follow a tile's last one."""
    start = before[lanes - 1] + stride
    for lane in range(lanes):
        after[lane] = start + lane * stride


@kernel()
def simulate(
    program: Any,
    steps: Any,
    formulas: Any,
    terms: Any,
    constants: Any,
    coefficients: int,
    amplitudes: int,
    data: Any,
    layout: Any,
    chosen: Any,
    first: int,
    last: int,
    results: Any,
    gradient: Any,
    memory: Any,
    kept: Any,
    scratch: Any,
    like: Any,
    lanes: int,
) -> None:
    """Run rows `first` to `last`: add to `results`, or given a `gradient`, read them as upstream.

    Args:
        program, steps, formulas, terms, constants: The program's tables.
        coefficients, amplitudes: How many packs its coefficients and its states take.
        data: All groups, flat, the weights first. `gradient` is laid out alike, or empty.
        layout: The batch's shape; then for each group, its strides and its offset in `data`.
        chosen: The flat positions in the batch of the rows to run; empty for all.
        results: (rows, numbers a row).
        memory: Room for the packs, twice over for a gradient, and 64 bytes.
        kept: Room for every tile's state and 64 bytes, or empty. A forward pass leaves the
            states there, and a backward pass uses them up in place of preparing them again.
        scratch: Zeros: 2 (groups + 1) lanes, and one for each axis.
        like: The packs' `prototype`.
    """
    groups, differentiate = len(layout) - 1, len(gradient) > 0
    table = p.as_packs(memory, like)
    state = p.at(table, coefficients)
    pulls, adjoints = p.at(state, amplitudes), p.at(state, amplitudes + coefficients)
    starts, coming = p.at(scratch, 0), p.at(scratch, groups * lanes)
    outputs, index = p.at(coming, groups * lanes), p.at(coming, (groups + 2) * lanes)
    order, own = p.at(outputs, lanes), p.at(starts, lanes)  # Group -1 is before `own`.
    walks, fixed, out = p.at(steps, 0), p.at(constants, 0), p.at(results, 0)
    zero = p.number(table[0], 0.0, 0.0)
    for i in range(coefficients if differentiate else 0):
        pulls[i] = zero

    shape, axes, width, position = p.at(layout, 0), layout.shape[1] - 1, results.shape[1], 0
    for tile in range(first, last + lanes, lanes):
        changed = -1 if tile == first or tile >= last else 0
        whole = first < tile <= last - lanes and not len(chosen)
        if whole and index[axes - 1] + lanes < shape[axes - 1]:  # Straight on along the last axis.
            index[axes - 1], position = index[axes - 1] + lanes, position + lanes
            _run_on(outputs, outputs, width, lanes)
            for group in range(groups):
                at, stride = group * lanes, shape[(group + 2) * (axes + 1) - 2]
                _run_on(p.at(starts, at), p.at(coming, at), stride, lanes)
        elif tile < last:
            for lane in range(lanes):  # Spare lanes repeat the last row and count as zero.
                row = min(tile + lane, last - 1)
                outputs[lane], order[lane] = row * width, tile + lane < last
                step = (chosen[row] if len(chosen) else row) - position
                position += step
                if lane and axes and index[axes - 1] + step < shape[axes - 1]:
                    index[axes - 1] += step
                    for group in range(groups):
                        at, stride = group * lanes + lane, shape[(group + 2) * (axes + 1) - 2]
                        coming[at] = coming[at - 1] + step * stride
                else:
                    _locate(shape, axes, groups, index, step, p.at(coming, lane), lanes)
        for group in range(groups):
            moved = 0
            for at in range(group * lanes, (group + 1) * lanes):
                moved |= coming[at] ^ starts[at]
            changed |= (moved != 0) << group % 62
        for i in range(len(formulas) if differentiate and tile > first else 0):
            if formulas[i].groups & changed & ~ALWAYS:
                drain(formulas[i], terms, fixed, table, pulls, p.at(gradient, 0), own, lanes)
        if tile >= last:
            break
        for i in range(groups * lanes):
            starts[i] = coming[i]
        for i in range(len(formulas)):
            if formulas[i].groups & changed:
                fill(formulas[i], terms, fixed, table, p.at(data, 0), own, lanes)
        live = p.gather(zero, fixed, order, 0)  # The first two constants are 0 and 1.
        if len(kept):
            state = p.at(p.as_packs(kept, like), tile // lanes * amplitudes)
        if not (differentiate and len(kept)):
            state[0] = zero + 1.0
            forward(program, walks, table, state)
        if differentiate:
            unmeasure(program, walks, fixed, state, adjoints, out, outputs, live)
            backward(program, walks, table, pulls, state, adjoints)
        else:
            measure(program, walks, fixed, state, out, outputs, live)
