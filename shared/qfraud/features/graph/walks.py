"""Compiled walks around an account: its totals, its loops, and two of the samplers.

A walk sees an account's latest `REACH` transfers within a span of time, so a hub costs no more
than a busy account. Account numbers affect no choice, unless two accounts look the same from three
steps away. "Seeds" are the accounts of a scored entity, which is an account or a transfer.
"""

import math

import numpy as np

from qfraud.core.arrays import Floats, Integers
from qfraud.core.jit import kernel
from qfraud.data.graph import Adjacency
from qfraud.features.derivations import LOOPS, TOTALS

REACH = 128
LINKS = ("forward", "backward", "forward_count", "backward_count", "smallest", "first", "last")

_TOTALS, _LOOPS, _LINKS = len(TOTALS), len(LOOPS), len(LINKS)
_RESTART, _WALK_STEPS = 0.2, 16
_FEW = 12  # a signature follows paths only through accounts with this many transfers or fewer
_PAYS, _IS_PAID, _BOTH, _AGAIN = 1, 2, 3, 4
# What a walk notes for each account. All are reset to 0 after each scored entity.
_PLACE, _TO_SEEDS, _SHARED, _WAYS, _LISTED, _LINKED, _NOTES = range(7)


@kernel
def _span(events: Adjacency, account: int, times: Floats, reach: int) -> tuple[int, int, int]:
    """The range of the latest `reach` events, and the count of all. Ties are cut off together."""
    start = events.starts[account]
    moments = events.times[start : events.starts[account + 1]]
    first = start + np.searchsorted(moments, times[0], "right")
    end = start + np.searchsorted(moments, times[1], "right")
    if end - first <= reach:
        return first, end, end - first
    cut = events.tie_ends[end - reach - 1]
    return (cut if cut < end else end - reach), end, end - first


@kernel
def _note_ways(events: Adjacency, first: int, end: int, ways: Integers) -> None:
    for event in range(first, end):
        other = events.others[event]
        ways[other] |= (_PAYS if events.sent[event] else _IS_PAID) | (_AGAIN if ways[other] else 0)


@kernel
def _note_timing(events: Adjacency, first: int, end: int, latest: Floats, found: Floats) -> None:
    """Fill in the last three TOTALS. `latest` is NaN for every account, before and after."""
    received, largest = np.nan, 0.0
    for event in range(first, end):
        other, time = events.others[event], events.times[event]
        found[0] = np.fmin(found[0], time - latest[other])
        if not np.isnan(latest[other]):
            largest = max(largest, events.amounts[event])
        if events.sent[event]:
            found[2] = np.fmin(found[2], time - received)
        else:
            received = time
        latest[other] = time
    found[1] = largest
    for event in range(first, end):
        latest[events.others[event]] = np.nan


@kernel
def totals(events: Adjacency, accounts: Integers, times: Floats, reach: int) -> Floats:
    """(accounts, TOTALS). Counts and sums beyond `reach` are scaled up from those within it."""
    result = np.full((len(accounts), _TOTALS), np.nan)
    ways, latest = np.zeros(len(events.starts), np.int64), np.full(len(events.starts), np.nan)
    for row in range(len(accounts)):
        stats = result[row]
        stats[:8] = stats[16:19] = 0
        if accounts[row] < 0:
            continue
        first, end, count = _span(events, accounts[row], times[row], reach)
        if count == 0:
            continue
        _note_ways(events, first, end, ways)
        logs = squares = 0.0
        for event in range(first, end):
            side, amount = 0 if events.sent[event] else 1, events.amounts[event]
            stats[side] += 1
            stats[2 + side] += amount
            for smallest, largest in ((8 + side, 10 + side), (12, 13)):
                stats[smallest] = stats[smallest] if stats[smallest] < amount else amount
                stats[largest] = stats[largest] if stats[largest] > amount else amount
            log = math.log1p(amount)
            logs, squares = logs + log, squares + log * log
            stats[17] += event == first or events.times[event] != events.times[event - 1]
            way = ways[events.others[event]]
            ways[events.others[event]] = 0
            stats[4] += way & _PAYS != 0
            stats[5] += way & _IS_PAID != 0
            stats[6] += way != 0
            stats[7] += way & _BOTH == _BOTH
        _note_timing(events, first, end, latest, stats[19:])
        seen = end - first
        stats[14] = math.expm1(logs / seen)
        stats[15] = math.sqrt(max(squares / seen - (logs / seen) ** 2, 0))
        stats[16] = events.times[end - 1] - events.times[first]
        stats[18] = seen - stats[4] - stats[5]
        for column in range(8):
            stats[column] *= count / seen
    return result


@kernel
def _look_around(
    events: Adjacency,
    seeds: Integers,
    times: Floats,
    notes: Integers,
    touched: Integers,
    found: Floats,
) -> int:
    """Note the seeds' neighbours, and how many of them each account further out is linked to.

    Adds the LOOPS to `found`, and returns the number of accounts in `touched`.
    """
    count = 0
    for seed in seeds:
        first, end, _ = _span(events, seed, times, REACH)
        for event in range(first, end):
            other = events.others[event]
            if notes[_TO_SEEDS, other] == 0 and notes[_PLACE, other] == 0:
                touched[count] = other
                count += 1
            notes[_TO_SEEDS, other] |= _PAYS if events.sent[event] else _IS_PAID
    for neighbour in touched[:count]:
        first, end, _ = _span(events, neighbour, times, REACH)
        _note_ways(events, first, end, notes[_WAYS])
        corners, close = 0, False
        for event in range(first, end):
            other = events.others[event]
            way = notes[_WAYS, other]
            notes[_WAYS, other] = 0
            if way == 0 or notes[_PLACE, other]:
                continue
            if notes[_TO_SEEDS, other] == 0 and notes[_SHARED, other] == 0:
                touched[count] = other
                count += 1
            found[2] += notes[_SHARED, other]
            notes[_SHARED, other] += 1
            close |= way >= _AGAIN
            if notes[_TO_SEEDS, other]:
                corners += 1
                onward = notes[_TO_SEEDS, neighbour] & way & _PAYS
                found[1] += onward != 0 and notes[_TO_SEEDS, other] & _IS_PAID != 0
                found[3] += (way >= _AGAIN) / 2
        found[0] += corners / 2
        found[4] += close
        found[5] += close * corners
    return count


@kernel
def _forget(notes: Integers, accounts: Integers) -> None:
    for account in accounts:  # -1 is the spare last column
        for note in range(_NOTES):
            notes[note, account] = 0


@kernel
def loops(events: Adjacency, seeds: Integers, times: Floats) -> Floats:
    """(entities, LOOPS): the loops through each scored entity's accounts, taken as one node."""
    result = np.zeros((len(seeds), _LOOPS))
    notes = np.zeros((_NOTES, len(events.starts)), np.int64)
    touched = np.empty(len(events.starts), np.int64)
    for row in range(len(seeds)):
        for seed in seeds[row]:
            notes[_PLACE, seed] = 1
        count = _look_around(events, seeds[row], times[row], notes, touched, result[row])
        _forget(notes, touched[:count])
        _forget(notes, seeds[row])
    return result


@kernel
def _mix(state: int, value: int) -> int:
    """A hash of both, by the finaliser of SplitMix64."""
    bits = np.uint64(state) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(value) + np.uint64(1)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(8))  # type: ignore[return-value]


@kernel
def _signature(events: Adjacency, account: int, times: Floats, places: Integers) -> int:
    """A hash of all paths of up to three transfers from `account`, ending at chosen accounts."""
    total, paths = 0, [(account, 0, 0)]
    while paths:
        here, path, depth = paths.pop()
        first, end, count = _span(events, here, times, REACH)
        total = (total + _mix(path, count)) & (1 << 60) - 1
        if depth == 0 or (depth < 3 and count <= _FEW and places[here] == 0):
            for event in range(first, end):
                step = _mix(path, np.float64(events.amounts[event]).view(np.int64))  # type: ignore[arg-type]
                step = _mix(step, np.float64(events.times[event]).view(np.int64))  # type: ignore[arg-type]
                other = events.others[event]
                step = _mix(step, 2 * places[other] + events.sent[event])
                paths.append((other, step, depth + 1))
    return total


@kernel
def _greedy(
    events: Adjacency,
    members: Integers,
    seeds: Integers,
    times: Floats,
    oddness: Floats,
    notes: Integers,
    lists: Integers,
    merits: Floats,
) -> None:
    """Fill `members`, each time with the account that has the most and strongest ties to them."""
    touched = _look_around(events, seeds, times, notes, lists[0], np.zeros(_LOOPS))
    listed = 0
    for place in range(len(members)):
        if place >= len(seeds):
            best = _best(events, lists[1, :listed], times, notes, merits[0])
            if best < 0:
                break
            members[place], notes[_PLACE, best] = best, place + 1
        if members[place] < 0 or place == len(members) - 1:
            continue
        first, end, _ = _span(events, members[place], times, REACH)
        _note_ways(events, first, end, notes[_WAYS])
        for event in range(first, end):
            other = events.others[event]
            merits[1, other] = max(merits[1, other], oddness[event])
            # Between equal merits, the higher rank wins; see `_best`.
            notes[_LINKED, other] = max(notes[_LINKED, other], _rank(events, event, place))
        for event in range(first, end):
            other = events.others[event]
            if notes[_WAYS, other] and not notes[_LISTED, other]:
                notes[_LISTED, other], lists[1, listed] = 1, other
                closeness = 1.0 if notes[_TO_SEEDS, other] else 0.25
                merits[0, other] = min(notes[_SHARED, other], 2) * closeness
                listed += 1
            if notes[_WAYS, other]:
                link = 1 + (notes[_WAYS, other] >= _AGAIN) + 2 * merits[1, other]
                merits[0, other] += link if place < len(seeds) else link / 2
            notes[_WAYS, other] = merits[1, other] = 0
    _forget(notes, lists[0, :touched])
    _forget(notes, lists[1, :listed])


@kernel
def _rank(events: Adjacency, event: int, place: int) -> int:
    """Orders links by their member's place, then by time and amount. Equal events rank alike."""
    return (64 - place << 48) + int(events.tie_ends[event])


@kernel
def _best(
    events: Adjacency, listed: Integers, times: Floats, notes: Integers, merits: Floats
) -> int:
    best, signature = -1, -1
    for account in listed:
        if notes[_PLACE, account]:
            continue
        if best < 0:
            best = account
            continue
        rank = merits[account], notes[_LINKED, account]
        best_rank = merits[best], notes[_LINKED, best]
        if rank > best_rank:
            best, signature = account, -1
        elif rank == best_rank:
            if signature < 0:
                signature = _signature(events, best, times, notes[_PLACE])
            rival = _signature(events, account, times, notes[_PLACE])
            if rival > signature:
                best, signature = account, rival
    return best


@kernel
def _place_seeds(seeds: Integers, members: Integers, places: Integers) -> None:
    for place in range(len(seeds)):
        if places[seeds[place]] == 0:  # a self-transfer leaves its second qubit spare
            members[place], places[seeds[place]] = seeds[place], place + 1


@kernel
def greedy_members(
    events: Adjacency, seeds: Integers, times: Floats, size: int, oddness: Floats
) -> Integers:
    """(entities, size): each subgraph's accounts in qubit order, with -1 for a spare qubit.

    `oddness` says how unusual each event's amount is, from 0 to 1.
    """
    members, accounts = np.full((len(seeds), size), -1), len(events.starts)
    notes, lists = np.zeros((_NOTES, accounts), np.int64), np.empty((2, accounts), np.int64)
    merits = np.zeros((2, accounts))
    for row in range(len(seeds)):
        _place_seeds(seeds[row], members[row], notes[_PLACE])
        _greedy(events, members[row], seeds[row], times[row], oddness, notes, lists, merits)
        _forget(notes, members[row])
    return members


@kernel
def walked_members(
    events: Adjacency, seeds: Integers, times: Floats, size: int, seed: int
) -> Integers:
    """Like `greedy_members`, but by a random walk with restarts."""
    members, places = np.full((len(seeds), size), -1), np.zeros(len(events.starts), np.int64)
    for row in range(len(seeds)):
        _place_seeds(seeds[row], members[row], places)
        here, count = seeds[row, 0], seeds.shape[1]
        state = _mix(seed, _signature(events, here, times[row], places))
        for _ in range(_WALK_STEPS * size):
            if count == size:
                break
            state = _mix(state, state)
            first, end, _ = _span(events, here, times[row], REACH)
            if first == end or state % 1000 < 1000 * _RESTART:
                here = seeds[row, (state >> 20) % seeds.shape[1]]
                continue
            here = events.others[first + (state >> 20) % (end - first)]
            if places[here] == 0:
                members[row, count], places[here] = here, count + 1
                count += 1
        for account in members[row]:
            places[account] = 0
    return members


@kernel
def links(events: Adjacency, members: Integers, times: Floats) -> Floats:
    """(entities, pairs, LINKS), for pairs i < j in order; forward is from i to j."""
    entities, size = members.shape
    result = np.zeros((entities, size * (size - 1) // 2, _LINKS))
    places, spans = np.zeros(len(events.starts), np.int64), np.zeros((size, 3), np.int64)
    for row in range(entities):
        live = [place for place in range(size) if members[row, place] >= 0]
        for place in live:
            places[members[row, place]] = place + 1
            span = _span(events, members[row, place], times[row], REACH)
            spans[place, 0], spans[place, 1], spans[place, 2] = span
        for place in live:
            for event in range(spans[place, 0], spans[place, 1]):
                other = places[events.others[event]] - 1
                # The less busy of the two accounts sees more of their transfers.
                if other < 0 or (spans[other, 2], other) < (spans[place, 2], place):
                    continue
                low, high = min(place, other), max(place, other)
                link = result[row, low * (2 * size - low - 1) // 2 + high - low - 1]
                amount, way = events.amounts[event], int(events.sent[event] != (place == low))
                if link[2] + link[3] == 0:
                    link[4], link[5] = amount, events.times[event]
                link[way] += amount
                link[2 + way] += 1
                link[4], link[6] = min(link[4], amount), events.times[event]
        for place in live:
            places[members[row, place]] = 0
    return result
