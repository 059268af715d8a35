"""A real orthogonal matrix as multiplexed RY rotations, by the cosine-sine decomposition."""

import numpy as np
from scipy import linalg


def rotation_targets(qubits: int, first: int = 0) -> list[int]:
    """Return the qubit that each rotation turns. All other qubits are its index.

    >>> rotation_targets(3)
    [2, 1, 2, 0, 2, 1, 2]
    """
    if first == qubits:
        return []
    inner = rotation_targets(qubits, first + 1)
    return [*inner, first, *inner]


def rotation_angles(blocks: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Write a block-diagonal matrix (blocks, size, size) as R1 R2 ... diag(signs).

    Returns:
        The angles of each rotation R, and the signs.
    """
    count, half = len(blocks), blocks.shape[-1] // 2
    if not half:
        return [], np.sign(blocks.ravel())
    factors = [linalg.cossin(block, half, half, separate=True) for block in blocks]
    left, angles, right = (np.array(part) for part in zip(*factors, strict=True))
    first, signs = rotation_angles(left.reshape(-1, half, half))
    turn = 2 * angles * signs.reshape(count, 2, half).prod(1)  # The signs pass through it.
    last, signs = rotation_angles(signs.reshape(-1, half, 1) * right.reshape(-1, half, half))
    return [*first, turn.ravel(), *last], signs
