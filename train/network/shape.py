"""Everything needed to rebuild a network around its weights."""

from msgspec import Struct, field


class Shape(Struct, frozen=True):
    inputs: tuple[int, ...]
    """Each group's observation length."""
    outputs: tuple[int, ...]
    width: int
    heads: int
    head_width: int
    exchanges: int
    gru: bool = True
    skip: bool = True
    deep: bool = False
    """The encoder and the head have two layers each, where the paper's have one."""
    features: int = 0
    """How many hand-made input features the encoder reads in place of the observation; 0 for none."""
    spatial_width: int = field(default=0, name="note")
    """The length of a message's spatial part, which the receiver sums by the sender's position; 0 for none."""
    r_com: float = 1.0
    """How far the spatial bins reach: R_com, unless the world's hints say less."""
    belief: int = 0
    """How many facts about the true map are predicted from the GRU state."""
    norm: bool = True
    """A deep encoder has a LayerNorm."""
    hierarchy: bool = True
    """An agent attends to each group of neighbours apart, as HGAT does. Without this, one softmax spans them all."""
    normalised: bool = False
    """The network shifts and scales each input by statistics from training. Hand-made features need no such step."""

    @property
    def attention_groups(self) -> int:
        """How many softmaxes an agent takes over its neighbours."""
        return len(self.inputs) if self.hierarchy else 1

    @property
    def state_size(self) -> int:
        return self.width if self.gru else 0

    @property
    def attention_width(self) -> int:
        """The length of a query, a key or a value, with all heads side by side."""
        return self.heads * self.head_width

    @property
    def sends_keys_and_values(self) -> bool:
        """Messages hold keys and values if those are no longer than the embedding. At the paper's size they are 8×."""
        return 2 * self.attention_width <= self.width

    @property
    def message_size(self) -> int:
        size = 2 * self.attention_width if self.sends_keys_and_values else self.width
        if self.spatial_width:
            size += self.spatial_width + 2  # and the sender's position
        return size
