"""A block's ITEMS: each row's length, and its items as codes into the block's dictionary of hashes.

A block that was put together from others has `pieces` of theirs instead, so that the codes are
copied only once, when they are translated.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.store.blocks import Block
from streamclust.util.arrays import Ints, Narrow, narrow, offsets_of, read_only
from streamclust.util.compiled import lean_kernel
from streamclust.util.hashes import Hashes

Codes = NDArray[np.int32]


class Piece(NamedTuple):
    """Some stretches of a block's codes."""

    codes: NDArray[Any]
    dictionary: Hashes
    firsts: Ints
    sizes: Ints
    targets: Ints  # where they begin among all codes


def decode(block: Block, code_of: Callable[[Hashes], Codes]) -> tuple[Ints, NDArray[np.uint32]]:
    """The offsets, and the items under other codes. Those whose code is -1 are left out."""
    offsets = offsets_of(block["lengths"])
    all_known = True
    items = np.empty(offsets[-1], np.int32)
    for codes, dictionary, firsts, sizes, targets in _pieces(block):
        new_codes = code_of(dictionary)
        if "pieces" in block and len(sizes) == 1:  # rows carried over as they are need no kernel
            items[targets[0] :][: sizes[0]] = new_codes.take(codes[firsts[0] :][: sizes[0]])
        else:
            _translate(read_only(codes), new_codes, firsts, sizes, targets, items)
        all_known &= not (new_codes < 0).any()
    if not all_known and not (known := items >= 0).all():
        offsets = offsets_of(known)[offsets]
        items = items[known]
    return offsets, items.view(np.uint32)


def counted(block: Block) -> tuple[Hashes, NDArray[np.uint32], Ints]:
    """A dictionary with each item once, the codes into it, and each item's count."""
    dictionary = np.unique(np.concatenate([piece.dictionary for piece in _pieces(block)]))
    _, codes = decode(block, lambda hashes: np.searchsorted(dictionary, hashes).astype(np.int32))
    return dictionary, codes, np.bincount(codes, minlength=len(dictionary))


def in_one_piece(block: Block) -> Block:
    """As it is stored, with only the items that its rows have."""
    dictionary, codes, counts = counted(block)
    new_codes = narrow((np.cumsum(counts > 0) - 1).clip(min=0))
    return block | {"dictionary": dictionary[counts > 0], "codes": new_codes.take(codes)}


def _pieces(block: Block) -> list[Piece]:
    if "pieces" in block:
        return list(block["pieces"])
    zero = np.zeros(1, np.int64)
    size = np.array([len(block["codes"])])
    return [Piece(block["codes"], block["dictionary"], zero, size, zero)]


@lean_kernel
def _translate(
    codes: Narrow, new_codes: Codes, firsts: Ints, sizes: Ints, targets: Ints, items: Codes
) -> None:
    for span in range(len(firsts)):
        first = np.uint64(firsts[span])
        target = np.uint64(targets[span])
        for at in range(np.uint64(sizes[span])):
            items[target + at] = new_codes[codes[first + at]]
