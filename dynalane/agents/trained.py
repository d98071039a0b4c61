"""Loading the networks that ``dynalane train`` saves."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

import msgspec

from dynalane import checkpoints
from dynalane.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor, nn

NETWORK = "network."
"""The prefix of the network's tensors in a checkpoint; the optimiser's are beside them."""


class HasNetwork(Protocol):
    @property
    def network(self) -> "nn.Module": ...


Agent = TypeVar("Agent", bound=HasNetwork)
S = TypeVar("S")


def load_weights(network: "nn.Module", tensors: Mapping[str, "Tensor"], folder: Path) -> None:
    """Put a checkpoint's weights in ``network``."""
    try:
        network.load_state_dict(
            {name.removeprefix(NETWORK): t for name, t in tensors.items() if name.startswith(NETWORK)}
        )
    except RuntimeError as error:
        raise InputError(
            f"The weights in {folder} do not fit the network that its settings describe: {error}"
        ) from None


def load_model(folder: Path, kinds: tuple[str, ...], settings: type[S], build: Callable[[S], Agent]) -> Agent:
    """Build an agent from a checkpoint's settings, and give it the checkpoint's weights."""
    tensors, record = checkpoints.load(folder, *kinds)
    try:
        agent = build(msgspec.convert(record.get("settings"), settings))
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / checkpoints.INDEX} has bad settings: {error}") from None
    load_weights(agent.network, tensors, folder)
    return agent
