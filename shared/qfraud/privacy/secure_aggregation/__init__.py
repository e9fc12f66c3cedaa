"""Secure aggregation: the server learns a sum, but none of its terms.

The protocol is that of "Practical Secure Aggregation for Privacy-Preserving Machine Learning"
(Bonawitz et al., 2017), on the sparse graph of "Secure Single-Server Aggregation with
(Poly)Logarithmic Overhead" (Bell et al., 2020). It has three steps, and knows nothing of Flower.

1. Deal: each member draws a mask key and a seed. Its neighbours get the public half of the key,
   and shares of the seed.
2. Mask: it adds to its vector a mask from its seed, and one for each neighbour. Those cancel.
3. Unmask: if every member's vector has come, it hands in its shares of the seeds.

Unlike in the papers, nobody holds shares of a mask key. So a sum opens over its whole circle or
not at all, and a member knows whom it is summed with before it works out its vector.

A padded sum is for the members alone. Each deals a secret with its shares, and from all of those
comes a pad for each member. The server unmasks the sum, and only the members can take off the pads.
"""

SMALLEST_GROUP = 3  # in a group of two, each could subtract its own vector from the sum
MAX_MEMBERS = 1024
MAX_NEIGHBOURS = 64
MAX_SHARING_BANKS = MAX_NEIGHBOURS + 1  # in a padded sum, each gets an envelope from every other
NUMBER_BYTES = 16
