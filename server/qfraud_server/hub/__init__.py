"""The hub: the Fleet API that nodes dial, and no other part of a SuperLink."""
